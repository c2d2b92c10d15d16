"""Notices, inside a worker, which files each cell rests on.

A cell rests on the files that it opens, and on those that an earlier cell may have kept for it in a
cache. A file counts as kept if the cell that read it left anything behind in the user's modules, or
if the later cell does not come to the line of code that read it.
"""

import gc
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from learnbounds.engine.plugins import module_name
from learnbounds.store.inputs import Folders, Read, listing_digest
from learnbounds.support.child_site import sitecustomize
from learnbounds.support.files import content_digest, remember_digests, stamp

_SYSTEM = (
    "/proc",
    "/sys",
    "/dev/fd",
    "/etc",
    "/usr/lib",
    "/usr/share/fonts",
    "/usr/share/zoneinfo",
)
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR", "NUMBA_CACHE_DIR")
_CACHES = {"__pycache__", ".cache", "joblib"}
_METADATA = (".dist-info", ".egg-info")
_MAX_OBJECTS = 20_000


class _Opened(NamedTuple):
    reads: list[Read]
    stamp: list[int] | None
    may_write: bool


class Watcher:
    """`code` are the files that the study's source hash covers."""

    def __init__(self, folders: Folders, code: Collection[str], journal: Path) -> None:
        self.folders, self._journal = folders, journal
        self._code = {file: content_digest(file) for file in code}
        self._source = b"".join(Path(file).read_bytes() for file in code)
        hidden = (os.environ.get(name) for name in _CACHE_VARIABLES)
        self._foreign = tuple(f"{folder}/" for folder in (*_SYSTEM, *hidden, Path.home()) if folder)
        self._temporary = (f"{tempfile.gettempdir()}/", "/dev/shm/")
        self._pid, self._began = os.getpid(), time.time_ns()
        # Of this cell: the files, the lines of code that opened them, and the folders it listed.
        self._opened: dict[str, _Opened] = {}
        self._lines: dict[Any, set[str]] = {}
        self._listed: dict[str, tuple[str, Any]] = {}
        self._own: Mapping[str, str] = {}
        self._home, self._has_moved = folders.working, False
        # Of all cells so far.
        self._written: set[str] = set()
        self._kept: set[Read] = set()
        self._by_line: dict[Any, set[Read]] = {}
        self._state: list[Any] | None = None
        self._last: set[Read] = set()
        self._is_unchanged = False

        journal.touch()
        self._children = journal.open("rb", buffering=0)
        self._unread = b""
        plugins = {module_name(Path(file)): file for file in code}
        os.environ[sitecustomize.SETTINGS] = json.dumps([str(journal), plugins])
        paths = (str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        sitecustomize.watch(self._hear, code)

    def loaded(self) -> None:
        """What was read while the plugin was imported is there for every cell."""
        self._home = Path.cwd()
        self._kept |= self._close_cell()[0]
        self._state = self._user_state()

    def begin(self, own_files: Mapping[str, str]) -> None:
        """`own_files` has the planned digests of the cell's own files, those of its `Path` axes."""
        self._own, self._began = own_files, time.time_ns()
        for path in own_files:
            self._note("own", path, self.folders.working, "own")

    def end(self) -> tuple[set[Read], set[Read]] | None:
        """The reads that this cell rests on and the last did not, and the reverse."""
        if text := self._children.read(1):
            *lines, self._unread = (self._unread + text + self._children.read()).split(b"\n")
            for action, path, working in map(json.loads, dict.fromkeys(lines)):
                with suppress(OSError, ValueError):
                    self._note(action, path, Path(working), None)
        if self._is_unchanged and not self._lines and not self._has_moved:
            return None
        self._is_unchanged = not self._lines
        own = {read for path in self._own for read in self._opened[path].reads}
        planned = set(self._own.values())
        opened, by_line = self._close_cell()
        if opened - self._kept:
            before, self._state = self._state, self._user_state()
            if _differ(before, self._state):
                self._kept |= opened
        self._kept |= by_line.pop(None, set())
        reads = opened | self._kept
        reads.update(*(found for line, found in self._by_line.items() if line not in by_line))
        for line, found in by_line.items():
            self._by_line.setdefault(line, set()).update(found)
        reads -= {read for read in own if read.digest in planned}
        changes, self._last = (reads - self._last, self._last - reads), reads
        return changes

    def _hear(self, action: str, path: str, line: Any) -> None:
        if os.getpid() != self._pid:
            sitecustomize.note_in_journal(str(self._journal), action, path)
        elif action == "enter":
            self._has_moved = True
        elif line or threading.current_thread() is not threading.main_thread():
            self._note(action, path, Path.cwd(), None if action == "import" else line)

    def _note(self, action: str, path: str, working: Path, line: Any) -> None:
        place = os.path.normpath(working / path)
        name = path if working == self.folders.working else place
        if action == "write":
            # A folder that the study writes into is no input either.
            self._written.update((place, *map(str, Path(place).parents)))
        elif action == "list":
            self._listed[place] = name, line
        elif action == "own" or (action != "enter" and self._is_input(place)):
            self._lines.setdefault(line, set()).add(place)
            if place not in self._opened:
                self._opened[place] = self._open(action, name, place)

    def _is_input(self, place: str) -> bool:
        if place in self._written or place.startswith(tuple(f"{p}/" for p in self._own)):
            return False
        path = Path(place)
        if path.is_relative_to(self.folders.project):
            inner = path.relative_to(self.folders.project).parts[:-1]
        else:
            *others, home = self._foreign
            if place.startswith((*others, f"{home}.", f"{home}Library/Caches/")):
                return False
            inner = path.parts[:-1]
        return _CACHES.isdisjoint(inner) and not path.parent.name.endswith(_METADATA)

    def _open(self, action: str, name: str, place: str) -> _Opened:
        before = stamp(place)
        if action == "load":
            # A folder that holds the project would hold the results too.
            is_whole = Path(place).is_dir() and not self.folders.project.is_relative_to(place)
            action = "read"
        else:
            is_whole = action == "own"
        if not is_whole and not Path(place).is_file():
            is_ours = not Path(name).is_absolute() or self.folders.project in Path(place).parents
            is_absent = before is None and action == "read" and is_ours
            return _Opened(self._named(name, place, None) * is_absent, before, False)
        digest = content_digest(place)
        if self._code.get(os.path.realpath(place)) == digest:
            return _Opened([], before, False)
        is_new = action == "read" and before is not None and before[-1] > self._began
        reads = self._named(name, place, digest, "new" if is_new else "file")
        return _Opened(reads, before, action == "update")

    def _named(self, name: str, place: str, digest: str | None, kind: Any = "file") -> list[Read]:
        """By where the study will look for the file once the project has moved."""
        project, beside = self.folders.project, os.path.relpath(place, self.folders.plugin)
        if not Path(name).is_absolute():
            return [Read(str(Path(name)), "working", digest, kind)]
        if project in Path(place).parents and os.fsencode(f"{project}/") not in self._source:
            return [Read(beside, "plugin", digest, kind)]
        if kind != "file":
            return [Read(place, "working", digest, kind)]
        # A copy that is staged on a cluster's node cannot be seen from elsewhere.
        is_staged = place.startswith(self._temporary) and project not in Path(place).parents
        here = Read(place, "working", digest, "optional" if is_staged else "file")
        return [here, Read(beside, "plugin", digest, "optional")]

    def _close_cell(self) -> tuple[set[Read], dict[Any, set[Read]]]:
        """The cell's reads, and the same by line."""
        opened, lines, listed = self._opened, self._lines, self._listed
        self._opened, self._lines, self._listed = {}, {}, {}
        if self._has_moved:
            os.chdir(self._home)
            self._has_moved = False
        final = {place: self._settled(place, file) for place, file in opened.items()}
        by_line = {
            line: {read for place in places for read in final[place]}
            for line, places in lines.items()
        }
        files = [Path(place) for place, reads in final.items() if reads and listed]
        steps = (step for file in files for step in (file, *file.parents[:-1]))
        for pattern in {s.with_name(f"*{s.suffix}") for s in steps if str(s.parent) in listed}:
            name, line = listed[str(pattern.parent)]
            with suppress(OSError):
                found = str(Path(name, pattern.name)), str(pattern), listing_digest(pattern)
                by_line.setdefault(line, set()).update(self._named(*found, "listing"))
        remember_digests()
        return set().union(*by_line.values()), by_line

    def _settled(self, place: str, file: _Opened) -> list[Read]:
        """Nothing for a file that the study writes. One that changed under the cell spoils it."""
        if place in self._written or not file.reads:
            return []
        if (after := stamp(place)) == file.stamp:
            return file.reads
        if file.may_write or file.stamp is None or (after is None and file.reads[0].kind == "new"):
            return []
        is_same = content_digest(place) == file.reads[0].digest
        return file.reads if is_same else [file.reads[0]._replace(digest="", kind="file")]

    def _user_state(self) -> list[Any] | None:
        """Every object that the user's modules hold, or None if there are too many."""
        files = {
            name: vars(m).get("__file__")
            for name, m in list(sys.modules.items())
            if type(m) is ModuleType
        }
        local = {
            name
            for name, file in files.items()
            if file
            and name not in ("__main__", "__mp_main__")
            and (file in self._code or not sitecustomize.is_library(file))
        }
        found: list[Any] = [vars(sys.modules[name]) for name in sorted(local)]
        seen = {id(vars(sys.modules["builtins"]))}
        for item in found:
            is_code = isinstance(item, type | FunctionType) and item.__module__ not in local
            if id(item) not in seen and not is_code and not isinstance(item, ModuleType | CodeType):
                seen.add(id(item))
                found += gc.get_referents(item)
                if len(found) > _MAX_OBJECTS:
                    return None
        return found


def _differ(before: list[Any] | None, after: list[Any] | None) -> bool:
    return before is None or after is None or list(map(id, before)) != list(map(id, after))
