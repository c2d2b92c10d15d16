"""Forks a process for a user's code, and keeps the record of all that it reads.

The record has two sources. The kernel reports each file call. The child's Python adds to a journal
what the kernel cannot see: the variables that it reads, and its searches for modules.
"""

import ast
import json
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
from learnbounds.store.reads.environment import Environment, EnvironmentUse
from learnbounds.store.reads.file_calls import READS_CONTENT, FileCall
from learnbounds.store.reads.file_uses import FileUses
from learnbounds.store.reads.input_paths import InputPaths
from learnbounds.store.reads.inputs import Folders, Header, Read, writes_of
from learnbounds.support.child_site import sitecustomize
from learnbounds.support.files import content_digest, remember_digests, stamp
from learnbounds.support.processes import die_with_parent, shared_integer

# The values of `Watcher.row` before the first cell and after the last.
LOADING = -1
FINISHED = 2**62
_ONLY_READS = ("read", "run", "look", "list")
# A Python notes its own variables, and libraries run the other programs to learn about the machine.
_NEEDS_NO_VARIABLES = re.compile(r"python.*|uname|lscpu|ldconfig|ld|gcc|file|nvidia-smi")
_BYTECODE = re.compile(r"__pycache__/(\w+)\.[^/]+\.pyc$")


class Watcher:
    """Watches one child at a time, and keeps one record for them all.

    `code` are the user's files behind the source hash, and `study` is the study's address. The
    child keeps `row.value` at the row that it computes. `own_files(row)` gives the planned digest
    of each file of that row's `Path` axes, on which no other row depends.
    """

    def __init__(
        self,
        folders: Folders,
        code: Collection[str],
        environment: Environment,
        scratch: Path,
        study: tuple[str, str | None] = ("", None),
        own_files: Callable[[int], dict[str, str]] = lambda _row: {},
    ) -> None:
        self.row = shared_integer()
        self._code = code
        self._environment = environment
        self._own_files = own_files
        self._working = str(folders.working)
        self._paths = InputPaths(folders, code, is_on_node=environment.host != socket.gethostname())
        self._file_uses = FileUses(self._paths, folders)
        self._environment_use = EnvironmentUse([_parsed(file, *study) for file in code])
        # Whether the kernel has reported every file call so far.
        self._is_complete = file_calls.can_report()
        self._listener: int | None = None
        self._journal = scratch / uuid.uuid4().hex
        self._journal.touch()
        self._journal_offset = 0
        self._start_ns = time.time_ns()
        # The row whose own files were last checked, and those files as prefixes of paths.
        self._checked_row = LOADING
        self._own_prefixes: list[str] = []
        # The folder that each thread is in the middle of listing.
        self._listing: dict[int, str] = {}
        # The name by which the child reached each folder, by the folder's real path.
        self._folder_names: dict[str, str] = {}
        # The links that the child has made, as prefixes of paths.
        self._made_links: tuple[str, ...] = ()

    def fork(self) -> int:
        """As `os.fork`. The child's file calls wait until the parent calls `serve`."""
        self.stop()
        self.row.value = LOADING
        is_reported = file_calls.can_report()
        if is_reported:
            pid, self._listener = file_calls.fork_reporting()
        else:
            pid = os.fork()
        if pid == 0:
            self._prepare_child(is_reported)
        elif self._listener is None:
            self._is_complete = False
        return pid

    def serve(self, seconds: float, until_readable: Collection[int] = ()) -> None:
        """Note the child's calls for this long, or until one of the descriptors is readable."""
        deadline = time.monotonic() + seconds
        waiting = select.poll()
        for descriptor in until_readable:
            waiting.register(descriptor, select.POLLIN)
        if self._listener is not None:
            waiting.register(self._listener, select.POLLIN)
        is_readable = False
        while not is_readable and (seconds_left := deadline - time.monotonic()) > 0:
            for descriptor, event in waiting.poll(1000 * seconds_left):
                if descriptor != self._listener:
                    is_readable = True
                elif event & select.POLLIN:
                    self._answer(descriptor)
                else:  # The child and all its children have ended.
                    waiting.unregister(descriptor)
                    self.stop()
        if not self._is_complete:
            self._read_journal()

    def forget(self, row: int) -> bool:
        """Drop what only a failed row has read. If this is true, the next row needs a new child."""
        return self._file_uses.forget(row)

    def stop(self) -> None:
        """Stop listening to the current child."""
        if self._listener is not None:
            os.close(self._listener)
            self._listener = None

    def record(self, earlier: Header | None = None) -> dict[str, Any]:
        """The part of a shard's header that says what was read.

        `earlier` is the header of a checkpoint that this job goes on from.
        """
        self._read_journal()
        first_rows, writes = self._file_uses.reads_and_writes()
        remember_digests()
        if earlier:
            self._environment_use.add(earlier)
            self._is_complete = self._is_complete and earlier["is_complete"]
            writes = [*writes_of(earlier), *writes]
            for fields, [(row, _stop)] in earlier["reads"]:
                read = Read(*fields)
                first_rows[read] = min(row, first_rows.get(read, row))
        # Each read has one span of rows, from the first that depends on it to the end.
        return {
            "reads": [[read, [[max(row, 0), FINISHED]]] for read, row in first_rows.items()],
            "left": writes,
            "is_complete": self._is_complete,
            **self._environment.record(self._environment_use),
        }

    def _prepare_child(self, is_reported: bool) -> None:
        """Have this process, and every Python that it starts, write to the journal."""
        die_with_parent()
        plugins = {module_name(Path(file)): file for file in self._code}
        os.environ[sitecustomize.SETTINGS] = json.dumps([str(self._journal), plugins, is_reported])
        paths = (str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        sitecustomize.take_notes(str(self._journal), plugins, is_reported)

    def _answer(self, listener: int) -> None:
        # The caller may have died or given a bad path, and then its call fails anyway.
        with suppress(OSError, ValueError):
            notification = file_calls.receive(listener)
            try:
                for call in file_calls.calls_of(notification):
                    self._note(call, self.row.value)
            except PermissionError:
                self._is_complete = False
            finally:
                file_calls.let_go_on(listener, notification)

    def _note(self, call: FileCall, row: int) -> None:
        action = call.action
        place = self._place_of(call)
        was_listing = self._listing.pop(call.thread, None)
        if action == "list":
            self._listing[call.thread] = place
            if was_listing == place:  # One listing takes several calls.
                return
            self._file_uses.listings[place] += 1
            place = self._folder_names.get(place, place)
        if row == FINISHED and action in _ONLY_READS:
            return
        if action == "run" and not _NEEDS_NO_VARIABLES.fullmatch(Path(place).name):
            self._environment_use.has_all_variables = True
        library = self._paths.library_of(place)
        if library is None:
            self._note_file(call, place, row)
        elif action == "read":
            self._environment_use.installed.add(library)

    def _note_file(self, call: FileCall, place: str, row: int) -> None:
        """Note a call on a file that belongs to no installed library."""
        action = call.action
        if action == "read":  # A Python that trusts its bytecode opens no source.
            place = _BYTECODE.sub(r"\1.py", place)
        folder, _, _name = place.rpartition("/")
        self._file_uses.entered.add(folder)
        if not self._paths.counts(place, is_content=action in READS_CONTENT):
            return
        if action in _ONLY_READS and self._is_own(place, row):
            action = "ignore"
        if action == "link":
            self._made_links += (f"{place}/",)
        elif action in ("look", "read") and os.path.isdir(place):  # noqa: PTH112
            self._folder_names[os.path.realpath(place)] = place
        is_relative = call.folder == self._working and not call.path.startswith("/")
        self._file_uses.note(action, place, is_relative, row)

    def _place_of(self, call: FileCall) -> str:
        """The absolute path of a call. Links in it are kept, so that repointing one is a change."""
        place = os.path.join(call.folder, call.path)  # noqa: PTH118 - pathlib is slow.
        if "/../" in place:  # This leads out of a link's target, and not out of the link's folder.
            before, dots, after = place.rpartition("/../")
            place = f"{os.path.realpath(before + dots)}/{after}"
        place = os.path.normpath(place)
        if call.action in ("read", "look") and f"{place}/".startswith(self._made_links):
            return os.path.realpath(place)  # The study's own link may be gone by the next run.
        return place

    def _is_own(self, place: str, row: int) -> bool:
        """Whether a path is among the files of the row's `Path` axes."""
        if row == LOADING:
            return False
        if row != self._checked_row:
            self._check_own_files(row)
        return f"{place}/".startswith(tuple(self._own_prefixes))

    def _check_own_files(self, row: int) -> None:
        self._checked_row = row
        self._own_prefixes = []
        for path, planned in self._own_files(row).items():
            if content_digest(path) != planned:
                self._file_uses.mark_inconsistent(path, row)
            self._own_prefixes += [f"{path}/", f"{os.path.realpath(path)}/"]

    def _read_journal(self) -> None:
        with self._journal.open("rb") as journal:
            journal.seek(self._journal_offset)
            *lines, _unfinished = journal.read().split(b"\n")
        self._journal_offset += sum(len(line) + 1 for line in lines)
        for event, name, flags in map(json.loads, lines):
            if event == sitecustomize.MODULE_SEARCH:
                self._file_uses.listings[os.path.realpath(name)] -= 1
            elif event == sitecustomize.OPEN:
                self._note_unreported(file_calls.opening_action(flags), name)
            elif event == sitecustomize.LIST:
                self._note_unreported("list", name)
            else:
                self._environment_use.note_variable(event, name)

    def _note_unreported(self, action: str, place: str) -> None:
        """Note a call that only Python has told of. Its row is unknown, so all depend on it."""
        if action == "read" and (now := stamp(place)) and now.changed_ns > self._start_ns:
            action = "replace"  # The study has most likely written it, unseen.
        self._listing.clear()
        self._note(FileCall(action, place, folder="/", thread=0), LOADING)


def _parsed(file: str, study: str, plugin: str | None) -> ast.AST:
    """A file's syntax tree. Of the plugin itself, it has only what the study can reach."""
    if file == plugin:
        return reachable_tree(Path(file), study)
    return ast.parse(Path(file).read_bytes())
