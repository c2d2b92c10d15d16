"""Imports users' studies, from files and from installed packages."""

import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.plugin_source import plugin_files, study_source
from learnbounds.engine.randomness.unseeded import repeatable_entropy
from learnbounds.support.child_site.sitecustomize import ignore_local_bytecode
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of

ENTRY_POINT_GROUP = "learnbounds.studies"
# The plugins that are being imported right now.
IMPORTING: list[str] = []
# Where each study that `lb.run` has run from this process came from, for `lb.plot`.
RUN_ORIGINS: dict[str, str] = {}
# The environment variables that importing a plugin has set, with what they held before.
_REPLACED: dict[str, str | None] = {}


def environment_before_plugins() -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **_REPLACED}.items() if value is not None}


def installed_origins() -> list[str]:
    return sorted({entry.value for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)})


def is_file(origin: str) -> bool:
    return Path(origin).is_absolute()


def load_plugin(origin: str) -> list[Study]:
    """The studies of a file, given by its absolute path, or of an entry point."""
    ignore_local_bytecode()
    with _importing(origin), repeatable_entropy(package=re.split("[.:]", origin)[0]):
        if is_file(origin):
            holder: Any = _run_file(Path(origin))
            module = holder
        else:
            entry = metadata.EntryPoint("", origin, ENTRY_POINT_GROUP)
            holder, module = entry.load(), importlib.import_module(entry.module)
        members = vars(holder).values() if isinstance(holder, ModuleType) else [holder]
        functions = dict.fromkeys(m for m in members if isinstance(m, Study))
        studies = [_located(origin, module, f) for f in functions]
    if not studies:
        raise InputError(f"{origin} defines no study; put @lb.study on a function")
    return studies


def _located(origin: str, module: ModuleType, function: Study) -> Study:
    homes = filter(None, (module, sys.modules.get(inspect.unwrap(function).__module__)))
    modules = {home.__name__: Path(home.__file__).resolve() for home in homes if home.__file__}
    paths = tuple(sorted({str(path) for path in plugin_files(modules).values()}))
    source = study_source(modules, function.name)
    return replace(function, place=origin, files=paths, hash_source=lambda: source)


def module_name(path: Path) -> str:
    return f"learnbounds_plugin_{key_of(str(path))}"


def _run_file(path: Path) -> ModuleType:
    """Import a file afresh, with its folder first on the path, as Python does for a script."""
    folder = str(path.parent)
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    importlib.invalidate_caches()
    module = ModuleType(module_name(path))
    imported = plugin_files({module.__name__: path})
    del imported[module.__name__]
    for name, found in imported.items():
        stem = path.parent.joinpath(*name.split("."))
        beside = [
            file for file in (stem / "__init__.py", stem.with_suffix(".py")) if file.is_file()
        ]
        if beside and beside[0].resolve() != found:
            raise InputError(f"{beside[0]} and {found} are both the module {name}; rename one")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _importing(origin: str) -> Iterator[None]:
    IMPORTING.append(origin)
    before = os.environ.copy()
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        where = f" at line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(
            f"{origin} fails to import{where} ({reason}); mend it, or install what it needs"
        ) from None
    finally:
        IMPORTING.pop()
        for name, _ in before.items() ^ os.environ.copy().items():
            _REPLACED.setdefault(name, before.get(name))
