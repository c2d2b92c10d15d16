"""Hooks into Python's imports and its opening of files. It needs the standard library alone.

A worker imports this. Every Python that a study starts runs it as `sitecustomize`, so that it can
import the study's plugin, and tells the worker what it opens.
"""

# ruff: noqa: PTH100, PTH109, PTH120, PTH123, PTH207 - pathlib is slow for a hook on every `open`.

import glob
import json
import os
import re
import site
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import takewhile
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

# In a child's environment: the journal's path, and each plugin's file by its module's name.
SETTINGS = "LEARNBOUNDS_WORKER"
_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
# For each audit event, what is done to a path, and which argument that is.
_EVENTS = {
    "open": ("read", 0),
    "import": ("import", 1),  # Only a compiled module has a path here.
    "ctypes.dlopen": ("import", 0),
    "sqlite3.connect": ("update", 0),
    "os.listdir": ("list", 0),
    "os.scandir": ("list", 0),
    "os.rename": ("write", 1),
    "os.chdir": ("enter", 0),
    # Our own, for what Python does not audit. Unlike "read", "load" takes a folder too.
    **{f"learnbounds.{action}": (action, 0) for action in ("read", "load", "write", "update")},
}
# These open files in compiled code, so the function that was called must tell what it does.
_DATA_LIBRARIES = ("h5py", "pandas", "polars", "pyarrow", "xarray")
_WRITES = re.compile(r"(^|\.)(write|sink_|to_(hdf|netcdf|parquet)|ParquetWriter|mode=[wx])")
_READS = re.compile(r"(^|\.)(read|scan_|open_|dataset|Parquet(File|Dataset)|mode=r$)")
_cached_code = SourceFileLoader.get_code


@cache
def is_library(path: str) -> bool:
    place = os.path.realpath(path) + os.sep
    return f"{os.sep}site-packages{os.sep}" in place or place.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return tuple(os.path.realpath(folder) + os.sep for folder in (*folders, _PACKAGE))


def ignore_local_bytecode() -> None:
    """Python trusts bytecode by its source's size and time, which `cp -p` can leave as they are."""

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_library(os.path.dirname(loader.path)):
            return _cached_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    _library_folders()  # It imports a module, which must not come through the hook.
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def watch(note: Callable[[str, str, Any], None], own_files: Collection[str] = ()) -> None:
    """From now on, call `note(action, path, line)` before each use of a path outside libraries.

    `line` is the place in the user's code that led to it, if there is one.
    """
    busy = threading.local()
    callers = {frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())}

    @cache
    def is_users(file: str) -> bool:
        return file in own_files or not (
            file in callers or file.startswith("<") or is_library(file)
        )

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and not vars(busy):
            busy.is_noting = True
            try:
                with suppress(OSError, TypeError, ValueError):  # Such as a descriptor for a path.
                    report(event, arguments)
            finally:
                del busy.is_noting

    def report(event: str, arguments: tuple[Any, ...]) -> None:
        action, index = _EVENTS[event]
        path = os.fsdecode(arguments[index] or "." if action == "list" else arguments[index])
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC):
            action = "write"
        elif event == "open" and arguments[2] & os.O_RDWR:
            action = "update"
        if action != "enter" and is_library(os.path.dirname(os.path.abspath(path))):
            return
        if path.endswith(".py") and _is_for_a_traceback(sys._getframe(2)):
            return
        line, is_importing = _caller(sys._getframe(2), is_users)
        if action == "import" or (is_importing and path.endswith((".py", ".zip", ".whl", ".egg"))):
            note("import", path, line)
        elif not is_importing or action in ("write", "enter"):
            note(action, path, line)

    _library_folders()
    sys.addaudithook(hook)

    def note_absence(path: Any, is_there: bool, frame: FrameType) -> None:
        if not is_there and is_users(frame.f_code.co_filename):
            sys.audit("learnbounds.read", path)

    for owner, name in (
        (os.path, "exists"),
        (os.path, "isfile"),
        (Path, "exists"),
        (Path, "is_file"),
    ):
        _overhear(owner, name, note_absence)
    # What those libraries do to a path before their compiled code gets it.
    _overhear(os.path, "expanduser", _note_handover)
    _overhear(os, "fsencode", _note_handover)


def _overhear(owner: Any, name: str, hear: Callable[[Any, Any, FrameType], None]) -> None:
    """After each call of that function, `hear` its path, its result and its caller."""
    function = getattr(owner, name)

    @wraps(function)
    def overheard(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        if arguments:
            hear(arguments[0], result, sys._getframe(1))
        return result

    for holder in (owner, *(m for m in list(sys.modules.values()) if type(m) is ModuleType)):
        if vars(holder).get(name) is function or holder is owner:
            setattr(holder, name, overheard)


def _note_handover(_given: Any, result: str | bytes, frame: FrameType) -> None:
    if (library := _library_of(frame)) not in _DATA_LIBRARIES:
        return
    path, calls = os.fsdecode(result), []
    stack = (caller for caller, _ in traceback.walk_stack(frame))
    for caller in takewhile(lambda caller: _library_of(caller) in _DATA_LIBRARIES, stack):
        # A study may start a Python older than 3.11.
        calls.append(getattr(caller.f_code, "co_qualname", caller.f_code.co_name))
        if calls[-1] in ("File.__init__", "HDFStore.__init__"):
            calls.append(f"mode={caller.f_locals.get('mode')}")
    if any(map(_WRITES.search, calls)):
        sys.audit("learnbounds.write", path)
    elif not any(map(_READS.search, calls)):
        if library in ("h5py", "pyarrow"):
            sys.audit("learnbounds.update", path)
    elif library == "xarray":  # A Zarr folder may be vast, and Python opens the parts that count.
        sys.audit("learnbounds.read", path)
    else:
        is_glob = library == "polars" and not os.path.lexists(path)
        for match in (is_glob and glob.glob(path, recursive=True)) or [path]:
            sys.audit("learnbounds.load", match)


def _library_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _caller(frame: FrameType | None, is_users: Callable[[str], bool]) -> tuple[Any, bool]:
    """The nearest line of the user's code, and whether an import lies between it and `frame`."""
    is_importing = False
    while frame:
        file = frame.f_code.co_filename
        if is_users(file):
            return (file, frame.f_lineno), is_importing
        is_importing |= file.startswith("<frozen importlib")
        frame = frame.f_back
    return None, is_importing


def _is_for_a_traceback(frame: FrameType) -> bool:
    """A warning, or PyTorch's look at the stack, reads the source of whatever is running."""
    return bool(frame.f_back and frame.f_back.f_globals.get("__name__") == "linecache")


def note_in_journal(journal: str, action: str, path: str) -> None:
    with open(journal, "a", encoding="ascii") as file:
        file.write(json.dumps([action, path, os.getcwd()]) + "\n")


class _PluginFinder:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return spec_from_file_location(name, self._files[name]) if name in self._files else None


def _start_child() -> None:
    if SETTINGS in os.environ:
        journal, plugins = json.loads(os.environ[SETTINGS])
        sys.meta_path.append(_PluginFinder(plugins))
        ignore_local_bytecode()
        watch(lambda action, path, _line: note_in_journal(journal, action, path))
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    if (hidden := PathFinder.find_spec(__name__, others)) and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _start_child()
