"""What only Python can tell of a study's reads. It needs the standard library alone.

A worker imports this. Every Python that a study starts runs it as `sitecustomize`, so that it can
import the study's plugin and take the same notes.
"""

# ruff: noqa: PTH100, PTH120, PTH123 - pathlib would slow the start of every Python.

import json
import os
import site
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from types import CodeType, FrameType
from typing import Any

# This variable holds the arguments of `take_notes`, as JSON.
SETTINGS = "LEARNBOUNDS_WORKER"
# The events in a journal. The last two are noted only where the kernel does not report file calls.
USER_VARIABLE = "variable"
LIBRARY_VARIABLE = "library's variable"
ALL_VARIABLES = "all variables"
MODULE_SEARCH = "search"
OPEN = "open"
LIST = "list"
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
# These list folders in search of modules, which is no read of the user's.
_IMPORTERS = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources")
# These look up a variable for their caller, as `os.getenv` and `os.path.expandvars` do.
_GO_BETWEENS = ("os", "collections.abc", "_collections_abc", "posixpath", "string")
_cached_code = SourceFileLoader.get_code


@cache
def is_library(path: str) -> bool:
    """Whether a path belongs to Python, to an installed package or to learnbounds."""
    place = os.path.realpath(path) + os.sep
    return f"{os.sep}site-packages{os.sep}" in place or place.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return tuple(os.path.realpath(folder) + os.sep for folder in (*folders, _PACKAGE))


def ignore_local_bytecode() -> None:
    """Have Python always compile a user's modules from their source.

    It would trust bytecode by the source's size and time, which `cp -p` can leave as they are.
    """

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_library(os.path.dirname(loader.path)):
            return _cached_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    _library_folders()  # It imports a module, which must not come through the hook.
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def take_notes(journal: str, plugins: dict[str, str], is_reported: bool) -> None:
    """Append `[event, name, flags]` to the journal for each variable and each search for modules.

    `plugins` are the user's files by their modules' names. Unless the kernel reports file calls,
    the files that Python opens and the folders that it lists are noted too.
    """
    descriptor = os.open(journal, os.O_WRONLY | os.O_APPEND)

    def note(event: str, name: str, flags: int = 0) -> None:
        os.write(descriptor, json.dumps([event, name, flags]).encode() + b"\n")

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.listdir", "os.scandir"):
            (path,) = arguments
            if isinstance(path, int):  # A descriptor.
                return
            folder = os.path.abspath(os.fsdecode(path or "."))
            if sys._getframe(1).f_globals.get("__name__", "").startswith(_IMPORTERS):
                note(MODULE_SEARCH, folder)
            if not is_reported:
                note(LIST, folder)
        elif event == "open" and not is_reported:
            path, _mode, flags = arguments
            if not isinstance(path, int):
                note(OPEN, os.path.abspath(os.fsdecode(path)), flags)

    sys.addaudithook(audit)
    _follow_variables(cache(note), set(plugins.values()))


def _follow_variables(note: Any, own_files: set[str]) -> None:
    """Replace two methods of `os.environ` with ones that note who reads which variable."""
    environ: Any = type(os.environ)
    get = environ.__getitem__
    iterate = environ.__iter__
    # The instruction that last went through all variables, as `dict(os.environ)` does. Its look-ups
    # of each one are no reads of their own.
    copying = None

    @cache
    def is_users(file: str) -> bool:
        return file in own_files or not (file.startswith("<frozen") or is_library(file))

    def caller() -> FrameType:
        """The frame that wants the variable. `expanduser` reads HOME for its own sake."""
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in _GO_BETWEENS:
            if frame.f_code.co_name == "expanduser":
                break
            frame = frame.f_back
        return frame

    def noting_get(self: Any, name: Any) -> Any:
        frame = caller()
        if copying != (frame.f_code, frame.f_lasti) and isinstance(name, (str, bytes)):
            by_user = is_users(frame.f_code.co_filename)
            note(USER_VARIABLE if by_user else LIBRARY_VARIABLE, os.fsdecode(name))
        return get(self, name)

    def noting_iterate(self: Any) -> Any:
        nonlocal copying
        frame = caller()
        copying = frame.f_code, frame.f_lasti
        if is_users(frame.f_code.co_filename):
            note(ALL_VARIABLES, "")
        return iterate(self)

    environ.__getitem__ = noting_get
    environ.__iter__ = noting_iterate


class _PluginFinder:
    """Lets a new Python import a plugin by name, as a "spawn" pool must."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return spec_from_file_location(name, self._files[name]) if name in self._files else None


def _start_child() -> None:
    with suppress(KeyError, OSError):  # On another machine there may be no journal.
        journal, plugins, is_reported = json.loads(os.environ[SETTINGS])
        sys.meta_path.append(_PluginFinder(plugins))
        ignore_local_bytecode()
        with open(journal, "a", encoding="ascii") as file:
            # Python has searched these before it came here.
            for folder, finder in list(sys.path_importer_cache.items()):
                if is_reported and isinstance(finder, FileFinder):
                    print(json.dumps([MODULE_SEARCH, os.path.abspath(folder), 0]), file=file)
        take_notes(journal, plugins, is_reported)


def _run_hidden_sitecustomize() -> None:
    """This file comes first on the path, so it hides any other of its name."""
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    if (hidden := PathFinder.find_spec(__name__, others)) and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _start_child()
    _run_hidden_sitecustomize()
