"""Turns a worker's file calls into the reads that its rows depend on.

- If a cell reads or runs a file, its content counts, with any write-ahead log of SQLite.
- If it looks at a file without opening it, the file's size or absence counts, and where a link
  leads. Its times do not. A cell that waits for a file depends on what it saw last.
- If it lists a folder, as a glob does, all the names in that folder count.
- If it writes a file and never reads it, or overwrites it before it reads it, nothing counts.
- If it makes a file once and reads it, as a download does, or changes a file that it reads, the
  file must stay as some job of the study has left it. Otherwise the cells are possibly stale.

A row depends on all that its worker has read so far, since any of it may have been kept in memory.
The exceptions are the other rows' `Path` files, and what only a failed cell read. So an edit costs
at most the rest of each shard. A file that changes during a run stops that run before it publishes,
unless a cell has it open for writing.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from learnbounds.store.reads.file_calls import READS_CONTENT
from learnbounds.store.reads.input_paths import InputPaths, folders_along
from learnbounds.store.reads.inputs import Folders, Kind, Read, is_sqlite_sidecar, state_of
from learnbounds.support.files import Stamp, stamp

# The state of a file that the study has seen in two states. No file ever has it, so the rows that
# depend on it are always computed again.
_INCONSISTENT = ""


class _Seen(NamedTuple):
    """What a read found, which is None for a file that the study made, and the row that read it."""

    state: str | None
    row: int


@dataclass
class _File:
    """What the worker has done with one path."""

    # The study named it relative to the working folder.
    is_relative: bool
    # The first read of each kind.
    seen: dict[Kind, _Seen] = field(default_factory=dict)
    stamp: Stamp | None = None
    # The row that created it, if the study did.
    made_in: int | None = None
    is_open_to_write: bool = False
    is_written: bool = False
    # It is overwritten unread, so what it held before does not matter.
    is_scratch: bool = False


class FileUses:
    """What a worker has done with each path. A `place` is an absolute path."""

    def __init__(self, paths: InputPaths, folders: Folders) -> None:
        self._paths = paths
        self._folders = folders
        self._files: dict[str, _File] = {}
        # How often each folder was listed, less the listings that were only a search for modules.
        self.listings = Counter[str]()
        # Folders in which something was used. That they exist says nothing more.
        self.entered: set[str] = set()

    def note(self, action: str, place: str, is_relative: bool, row: int) -> None:
        """Call this before the action happens. The actions are those of `FileCall`, or "ignore"."""
        file = self._file(place, is_relative)
        if is_sqlite_sidecar(place, self._files):
            self._note_sqlite_sidecar(file, place, action, row)
            return
        if action == "create" and not os.path.lexists(place):
            action = "append"
        if action in READS_CONTENT:
            self._see(file, place, "file" if os.path.isfile(place) else "size", row)  # noqa: PTH113
            if action in ("update", "create"):
                file.is_open_to_write = True
        elif action == "look":
            self._see(file, place, "size", row)
        elif action == "list":
            self._see(file, place, "names", row)
        elif action != "ignore":
            self._write(file, place, action, row)

    def mark_inconsistent(self, place: str, row: int) -> None:
        """Record that a file is not as it was planned, so that no row from here on is reused."""
        self._file(place, is_relative=False).seen["file"] = _Seen(_INCONSISTENT, row)

    def forget(self, row: int) -> bool:
        """Drop what this row was the first to read, and say whether there was anything."""
        has_read = False
        for file in self._files.values():
            others = {kind: seen for kind, seen in file.seen.items() if seen.row != row}
            if others != file.seen and not file.is_written:
                file.seen = others
                has_read = True
        return has_read

    def reads_and_writes(self) -> tuple[dict[Read, int], list[Read]]:
        """Each read with the first row that depends on it, and how the study has left its files."""
        reads: dict[Read, int] = {}
        writes: list[Read] = []
        entered = folders_along(self.entered)
        for place, file in self._files.items():
            for kind, seen in file.seen.items():
                if kind == "size" and self._is_redundant_look(place, file, entered):
                    continue
                if kind == "names" and self.listings[os.path.realpath(place)] <= 0:
                    continue
                if file.is_scratch:
                    writes += self._paths.named(place, file.is_relative, None, "scratch")
                    continue
                if file.is_written or file.is_open_to_write:
                    now = state_of(place, kind, self._folders)
                    if now != seen.state:
                        writes += self._paths.named(place, file.is_relative, now, kind)
                    elif file.made_in is not None:
                        continue  # The study made it and removed it again.
                for read in self._paths.named(place, file.is_relative, seen.state, kind):
                    reads[read] = seen.row
        return reads, writes

    def _file(self, place: str, is_relative: bool) -> _File:
        if place not in self._files:
            self._files[place] = _File(is_relative)
        return self._files[place]

    def _note_sqlite_sidecar(self, file: _File, place: str, action: str, row: int) -> None:
        """SQLite opens a database for writing, and makes files beside it, even to read it."""
        database = self._files[place.rpartition("-")[0]]
        database.is_open_to_write = False
        if place.endswith("-wal"):  # Of those files, only the write-ahead log holds data.
            self._see(file, place, "file", row)
            if action == "edit" or (action == "remove" and file.seen["file"].state):
                file.is_written = True
                database.is_written = True

    def _see(self, file: _File, place: str, kind: Kind, row: int) -> None:
        if file.is_scratch and stamp(place) == file.stamp:
            file.is_scratch = False  # The overwriting has failed.
        if file.made_in is not None or file.is_scratch:
            file.seen.setdefault(kind, _Seen(None, row))
        elif kind not in file.seen:
            if kind == "file":
                file.stamp = stamp(place)
            file.seen[kind] = _Seen(state_of(place, kind, self._folders), row)
        elif kind != "file":
            # A cell that waits for a file to come or go depends on what it has seen last.
            if file.seen[kind].row == row and not file.is_written:
                file.seen[kind] = _Seen(state_of(place, kind, self._folders), row)
        elif not (file.is_written or file.is_open_to_write):
            self._compare_with_first_read(file, place)

    def _compare_with_first_read(self, file: _File, place: str) -> None:
        first = file.seen["file"]
        now = stamp(place)
        if now != file.stamp and state_of(place, "file", self._folders) != first.state:
            file.seen["file"] = _Seen(_INCONSISTENT, first.row)
        file.stamp = now

    def _write(self, file: _File, place: str, action: str, row: int) -> None:
        """A change is the study's own, unless an earlier cell has taken the file for an input."""
        read = file.seen.get("file")
        is_made_by_study = file.made_in is not None
        if read and read.row != row and not is_made_by_study and not file.is_open_to_write:
            if action == "edit":
                file.is_written = True
        elif not os.path.lexists(place):
            if action != "remove":
                file.is_written = True
                self._file(str(Path(place).parent), file.is_relative).is_written = True
                if read is None:
                    file.made_in = row
        elif action == "append" and Path(place).is_dir():
            self.entered.add(place)  # A `mkdir` of a folder that exists.
        elif action in ("replace", "remove") and file.made_in != row:
            # HDF5 opens a file once before it overwrites it.
            was_only_opened = file.is_open_to_write and action == "replace"
            if read is None or is_made_by_study or was_only_opened:
                file.is_scratch = True
            file.is_written = True
            file.stamp = stamp(place)
        else:
            file.is_written = True

    def _is_redundant_look(self, place: str, file: _File, entered: set[str]) -> bool:
        """Whether a look at a path adds nothing: it is an output, or another read covers it."""
        if file.is_written or place in self._paths.on_the_way:
            return True
        if os.path.islink(place):  # noqa: PTH114
            return False
        if file.seen["size"].state == "folder":
            return place in entered
        return "file" in file.seen
