"""Follows what a user's formulas, summaries, claims and figures read.

Their outputs are named before they run, so each has a record beside it, like a shard's header.
"""

import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from learnbounds.store import layout
from learnbounds.store.atomic import write_bytes
from learnbounds.store.reads.environment import Environment
from learnbounds.store.reads.file_calls import can_report
from learnbounds.store.reads.inputs import Files, Folders, reads_of, writes_of
from learnbounds.store.reads.watching import Watcher
from learnbounds.support.processes import SIGNALLED_STATUS, exit_status

# How often the watching process looks whether the job has ended.
_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class DerivedReads:
    """The record of the job that makes `output`. `code` are the user's files behind its name."""

    folders: Folders
    code: tuple[str, ...]
    environment: Environment
    output: str

    @property
    def path(self) -> Path:
        name = layout.product("reads", f"{PurePosixPath(self.output).stem}.json")
        return self.folders.results / name

    def change(self, files: Files) -> str | None:
        """Why a stored output must be made again, or None if it need not be."""
        try:
            record = json.loads(self.path.read_bytes())
        except (OSError, ValueError):
            record = {"is_complete": False}
        if not record["is_complete"]:
            return "what it read is not known"
        writes = {(write.path, write.kind): write for write in writes_of(record)}
        for read in reads_of(record):
            # A file that the job itself changed may be as it found it, or as it left it.
            as_left = writes.get((read.path, read.kind), read)
            if files.has_changed(read) and files.has_changed(as_left):
                return f"{read} has changed"
        return next(iter(self.environment.changes(record).values()), None)

    def watch(self, scratch: Path) -> None:
        """Fork, and return only in the child. The parent records its reads, and exits with it."""
        self.path.unlink(missing_ok=True)
        if not can_report():
            return
        watcher = Watcher(self.folders, self.code, self.environment, scratch)
        sys.stdout.flush()
        child = watcher.fork()
        if child == 0:
            return
        signal.signal(signal.SIGINT, lambda number, _frame: os.kill(child, number))
        while (status := exit_status(child, wait=False)) is None:
            watcher.serve(_POLL_SECONDS)
        if status == 0:
            write_bytes(self.path, json.dumps(watcher.record()).encode())
        os._exit(status if status >= 0 else SIGNALLED_STATUS - status)
