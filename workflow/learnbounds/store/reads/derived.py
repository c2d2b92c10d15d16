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
from learnbounds.store.reads.inputs import Files, Folders, left_of, reads_of
from learnbounds.store.reads.watching import Watcher

_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class DerivedReads:
    """Of one job. `code` are the user's files that name its output."""

    folders: Folders
    code: tuple[str, ...]
    surroundings: Environment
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
        left = {(read.path, read.kind): read for read in left_of(record)}
        for read in reads_of(record):
            if files.has_changed(read) and files.has_changed(
                left.get((read.path, read.kind), read)
            ):
                return f"{read} has changed"
        return next(iter(self.surroundings.changes(record).values()), None)

    def watch(self, scratch: Path) -> None:
        """Return in a child, whose reads this process records. It exits when the child has."""
        self.path.unlink(missing_ok=True)
        if not can_report():
            return
        watcher = Watcher(self.folders, self.code, self.surroundings, scratch)
        sys.stdout.flush()
        if (child := watcher.fork()) == 0:
            return
        signal.signal(signal.SIGINT, lambda number, _frame: os.kill(child, number))
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            watcher.serve(_POLL_SECONDS)
        if (status := os.waitstatus_to_exitcode(ended[1])) == 0:
            write_bytes(self.path, json.dumps(watcher.record()).encode())
        os._exit(status if status >= 0 else 128 - status)
