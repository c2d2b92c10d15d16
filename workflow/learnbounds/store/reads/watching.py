"""Forks a process for users' code, and keeps the record of all that it reads."""

import ast
import json
import mmap
import os
import re
import select
import socket
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from learnbounds.engine.discovery.plugin_source import reachable_tree
from learnbounds.engine.discovery.plugins import module_name
from learnbounds.store.reads import file_calls
from learnbounds.store.reads.environment import Environment, WorkerUsage
from learnbounds.store.reads.file_calls import FileCall
from learnbounds.store.reads.file_uses import FileUses
from learnbounds.store.reads.input_paths import InputPaths
from learnbounds.store.reads.inputs import Folders, Header, Read, left_of
from learnbounds.support.child_site import sitecustomize
from learnbounds.support.files import content_digest, remember_digests, stamp
from learnbounds.support.processes import die_with_parent

# The values of `Watcher.row` before the first cell and after the last.
LOADING, FINISHED = -1, 2**62
_READING = ("read", "run", "look", "list")
# A Python notes its own variables, and libraries run the others to learn about the machine.
_NEEDS_NO_VARIABLES = re.compile(r"python.*|uname|lscpu|ldconfig|ld|gcc|file|nvidia-smi")
_BYTECODE = re.compile(r"__pycache__/(\w+)\.[^/]+\.pyc$")


class Watcher:
    """`code` are the user's files behind the source hash, and `study` is an address.

    The child keeps `row[0]` at the row that it computes. `own_files(row)` has the planned digest of
    each file of that row's `Path` axes, on which no other row rests.
    """

    def __init__(
        self,
        folders: Folders,
        code: Collection[str],
        surroundings: Environment,
        scratch: Path,
        study: tuple[str, str | None] = ("", None),
        own_files: Callable[[int], dict[str, str]] = lambda _row: {},
    ) -> None:
        self._code, self._surroundings, self._own_files = code, surroundings, own_files
        self._working = str(folders.working)
        self._paths = InputPaths(folders, code, surroundings.host != socket.gethostname())
        name, plugin = study
        trees = [
            reachable_tree(Path(file), name)
            if file == plugin
            else ast.parse(Path(file).read_bytes())
            for file in code
        ]
        self._uses, self._usage = FileUses(self._paths, folders), WorkerUsage(trees)
        self.row = memoryview(mmap.mmap(-1, 8)).cast("q")
        self._is_complete = file_calls.can_report()
        self._listener: int | None = None
        self._journal, self._noted = scratch / uuid.uuid4().hex, 0
        self._journal.touch()
        self._began = time.time_ns()
        self._own_row, self._own = LOADING, list[str]()
        # The folder that each thread is listing, and the name that each was reached by.
        self._listing: dict[int, str] = {}
        self._linked_folders: dict[str, str] = {}
        self._made_links: tuple[str, ...] = ()

    def fork(self) -> int:
        """As `os.fork`. The child's file calls wait until the parent calls `serve`."""
        self.stop()
        self.row[0] = LOADING
        is_reported = file_calls.can_report()
        pid, self._listener = file_calls.fork_reporting() if is_reported else (os.fork(), None)
        if pid:
            self._is_complete &= self._listener is not None
            return pid
        die_with_parent()
        plugins = {module_name(Path(file)): file for file in self._code}
        os.environ[sitecustomize.SETTINGS] = json.dumps([str(self._journal), plugins, is_reported])
        paths = (str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        sitecustomize.take_notes(str(self._journal), plugins, is_reported)
        return 0

    def serve(self, seconds: float, until_readable: Collection[int] = ()) -> None:
        """Note the child's calls for this long, or until one of the descriptors is readable."""
        deadline, waiting = time.monotonic() + seconds, select.poll()
        for descriptor in (*until_readable, *filter(None, [self._listener])):
            waiting.register(descriptor, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0:
            for descriptor, event in waiting.poll(1000 * left):
                if descriptor != self._listener:
                    deadline = 0
                elif event & select.POLLIN:
                    self._answer(descriptor)
                else:  # The child and all its children have ended.
                    waiting.unregister(descriptor)
                    self.stop()
        if not self._is_complete:
            self._read_journal()

    def forget(self, row: int) -> bool:
        """For a row that has failed. If this is true, no later row may use the same child."""
        return self._uses.forget(row)

    def stop(self) -> None:
        if self._listener is not None:
            os.close(self._listener)
            self._listener = None

    def record(self, earlier: Header | None = None) -> dict[str, Any]:
        """Part of a shard's header. `earlier` is that of a checkpoint that it goes on from."""
        self._read_journal()
        first_rows, left = self._uses.reads()
        remember_digests()
        if earlier:
            self._usage.add(earlier)
            self._is_complete &= earlier["is_complete"]
            left = [*left_of(earlier), *left]
            for fields, [(row, _)] in earlier["reads"]:
                first_rows[Read(*fields)] = min(row, first_rows.get(Read(*fields), row))
        return {
            "reads": [[read, [[max(row, 0), FINISHED]]] for read, row in first_rows.items()],
            "left": left,
            "is_complete": self._is_complete,
            **self._surroundings.record(self._usage),
        }

    def _answer(self, listener: int) -> None:
        # The caller may have died or given a bad path, and then its call fails anyway.
        with suppress(OSError, ValueError):
            notification = file_calls.receive(listener)
            try:
                for call in file_calls.calls_of(notification):
                    self._hear(call, self.row[0])
            except PermissionError:
                self._is_complete = False
            finally:
                file_calls.let_go_on(listener, notification)

    def _hear(self, call: FileCall, row: int) -> None:
        action, place = call.action, self._place_of(call)
        was_listing = self._listing.pop(call.thread, None)
        if action == "list":
            self._listing[call.thread] = place
            if was_listing == place:  # A listing takes several calls.
                return
            self._uses.listings[place] += 1
            place = self._linked_folders.get(place, place)
        if row == FINISHED and action in _READING:
            return
        if action == "run" and not _NEEDS_NO_VARIABLES.fullmatch(Path(place).name):
            self._usage.has_all_variables = True
        if (library := self._paths.library_of(place)) is not None:
            if action == "read":
                self._usage.installed.add(library)
            return
        if action == "read":  # A Python that trusts its bytecode opens no source.
            place = _BYTECODE.sub(r"\1.py", place)
        self._uses.entered.add(place.rpartition("/")[0])
        if not self._paths.counts(place, action in ("read", "run", "update", "create")):
            return
        if action in _READING and self._is_own(place, row):
            action = "nothing"
        if action == "link":
            self._made_links += (f"{place}/",)
        elif action in ("look", "read") and os.path.isdir(place):  # noqa: PTH112
            self._linked_folders[os.path.realpath(place)] = place
        is_relative = call.folder == self._working and not call.path.startswith("/")
        self._uses.note(action, place, is_relative, row)

    def _place_of(self, call: FileCall) -> str:
        place = os.path.join(call.folder, call.path)  # noqa: PTH118 - pathlib is slow.
        if ".." in place:  # It leads out of a link's target, and not out of the link's folder.
            before, dots, after = place.rpartition("/../")
            place = f"{os.path.realpath(before + dots)}/{after}" if dots else place
        place = os.path.normpath(place)
        if call.action in ("read", "look") and f"{place}/".startswith(self._made_links):
            return os.path.realpath(place)  # The link may be gone by the next run.
        return place

    def _is_own(self, place: str, row: int) -> bool:
        """Whether it is among the files of the row's `Path` axes, which must be as planned."""
        if row != self._own_row and row != LOADING:
            self._own_row, self._own = row, []
            for path, planned in self._own_files(row).items():
                if content_digest(path) != planned:
                    self._uses.spoil(path, row)
                self._own += [f"{path}/", f"{os.path.realpath(path)}/"]
        return row != LOADING and f"{place}/".startswith(tuple(self._own))

    def _read_journal(self) -> None:
        with self._journal.open("rb") as journal:
            journal.seek(self._noted)
            lines = journal.read().split(b"\n")[:-1]
        self._noted += sum(len(line) + 1 for line in lines)
        for what, name, flags in map(json.loads, lines):
            if what == "search":
                self._uses.listings[os.path.realpath(name)] -= 1
            elif what in ("open", "list"):
                action = file_calls.opening_action(flags) if what == "open" else "list"
                if action == "read" and (now := stamp(name)) and now[-1] > self._began:
                    action = "replace"  # The study has most likely written it, unseen.
                self._listing.clear()
                self._hear(FileCall(action, name, "/", 0), LOADING)
            else:
                self._usage.note_variable(what, name)
