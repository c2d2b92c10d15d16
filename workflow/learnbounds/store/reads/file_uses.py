"""Turns a worker's file calls into the reads that its rows rest on.

A row rests on all that its worker has read so far, since any of it may have been kept in memory.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from learnbounds.store.reads.input_paths import InputPaths
from learnbounds.store.reads.inputs import Folders, Kind, Read, is_sqlites, state_of
from learnbounds.support.files import stamp

# The state of a file that the study has seen in two states. No file ever has it.
SPOILT = ""


class _Seen(NamedTuple):
    state: str | None
    row: int


@dataclass
class _File:
    """`seen` has what each kind of read found first, which is None for a file the study made."""

    is_relative: bool
    seen: dict[Kind, _Seen] = field(default_factory=dict)
    stamp: list[int] | None = None
    made_in: int | None = None
    is_open_to_write: bool = False
    is_written: bool = False
    is_scratch: bool = False  # It is overwritten unread, so what it held before does not matter.


class FileUses:
    def __init__(self, paths: InputPaths, folders: Folders) -> None:
        self._paths, self._folders = paths, folders
        self._files: dict[str, _File] = {}
        # For each folder, its listings less those that were only a search for modules.
        self.listings = Counter[str]()
        # Folders in which something was used. That they exist says nothing more.
        self.entered: set[str] = set()

    def note(self, action: str, place: str, is_relative: bool, row: int) -> None:
        """Call it before the action happens. The actions are those of `file_calls.FileCall`."""
        file = self._file(place, is_relative)
        if is_sqlites(place, self._files):
            self._note_beside_database(file, place, action, row)
            return
        if action == "create" and not os.path.lexists(place):
            action = "append"
        if action in ("read", "run", "update", "create"):
            self._see(file, place, "file" if os.path.isfile(place) else "size", row)  # noqa: PTH113
            file.is_open_to_write |= action in ("update", "create")
        elif action in ("look", "list"):
            self._see(file, place, "names" if action == "list" else "size", row)
        elif action != "nothing":
            self._write(file, place, action, row)

    def spoil(self, place: str, row: int) -> None:
        self._file(place, False).seen["file"] = _Seen(SPOILT, row)

    def forget(self, row: int) -> bool:
        """Drop what this row was the first to read, and say whether there was any."""
        has_read = False
        for file in self._files.values():
            others = {kind: seen for kind, seen in file.seen.items() if seen.row != row}
            if others != file.seen and not file.is_written:
                file.seen, has_read = others, True
        return has_read

    def reads(self) -> tuple[dict[Read, int], list[Read]]:
        """Each read with the first row that rests on it, and how the study has left its files."""
        reads, left = dict[Read, int](), list[Read]()
        entered = {str(folder) for inner in self.entered for folder in Path(inner, "_").parents}
        for place, file in self._files.items():
            for kind, (state, row) in file.seen.items():
                if kind == "size" and self._says_nothing(place, file, entered):
                    continue
                if kind == "names" and self.listings[os.path.realpath(place)] <= 0:
                    continue
                if file.is_scratch:
                    left += self._paths.named(place, file.is_relative, None, "scratch")[:1]
                    continue
                if file.is_written or file.is_open_to_write:
                    now = state_of(place, kind, self._folders)
                    if now != state:
                        left += self._paths.named(place, file.is_relative, now, kind)
                    elif file.made_in is not None:
                        continue  # A temporary file.
                reads |= dict.fromkeys(self._paths.named(place, file.is_relative, state, kind), row)
        return reads, left

    def _file(self, place: str, is_relative: bool) -> _File:
        if place not in self._files:
            self._files[place] = _File(is_relative)
        return self._files[place]

    def _note_beside_database(self, file: _File, place: str, action: str, row: int) -> None:
        """SQLite opens a database for writing, and makes files beside it, even to read it."""
        database = self._files[place.rpartition("-")[0]]
        database.is_open_to_write = False
        if place.endswith("-wal"):  # Of those, only the write-ahead log holds data.
            self._see(file, place, "file", row)
            if action == "edit" or (action == "remove" and file.seen["file"].state):
                file.is_written = database.is_written = True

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
            # A cell that waits for a file to come or go rests on what it has seen last.
            if file.seen[kind].row == row and not file.is_written:
                file.seen[kind] = _Seen(state_of(place, kind, self._folders), row)
        elif not (file.is_written or file.is_open_to_write):
            first, now = file.seen[kind], stamp(place)
            if now != file.stamp and state_of(place, kind, self._folders) != first.state:
                file.seen[kind] = _Seen(SPOILT, first.row)
            file.stamp = now

    def _write(self, file: _File, place: str, action: str, row: int) -> None:
        """A change is the study's own, unless an earlier cell has taken the file for an input."""
        read = file.seen.get("file")
        if read and file.made_in is None and read.row != row and not file.is_open_to_write:
            file.is_written |= action == "edit"
        elif not os.path.lexists(place):
            if action != "remove":
                file.is_written = True
                self._file(str(Path(place).parent), file.is_relative).is_written = True
                if read is None:
                    file.made_in = row
        elif action == "append" and Path(place).is_dir():
            self.entered.add(place)
        elif action in ("replace", "remove") and file.made_in != row:
            # HDF5 opens a file once before it overwrites it.
            was_probed = file.is_open_to_write and action == "replace"
            file.is_scratch |= read is None or file.made_in is not None or was_probed
            file.is_written, file.stamp = True, stamp(place)
        else:
            file.is_written = True

    def _says_nothing(self, place: str, file: _File, entered: set[str]) -> bool:
        """Whether a look at a path adds nothing: it is an output, or another read covers it."""
        if file.is_written or place in self._paths.on_the_way:
            return True
        if os.path.islink(place):  # noqa: PTH114
            return False
        if file.seen["size"].state == "folder":
            return place in entered
        return "file" in file.seen
