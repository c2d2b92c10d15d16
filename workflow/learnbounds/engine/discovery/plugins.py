"""Imports users' studies, from files and from installed packages.

A plugin's *origin* is the absolute path of its file, or its entry point, like `lab.studies:probe`.
"""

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

from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.plugin_source import plugin_files, study_source
from learnbounds.engine.randomness.unseeded import repeatable_entropy
from learnbounds.support.child_site.sitecustomize import ignore_local_bytecode
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of

ENTRY_POINT_GROUP = "learnbounds.studies"
# The origins of the plugins that are being imported at this moment.
IMPORTING: list[str] = []
# The origin of each study that `lb.run` has run from this process, for `lb.plot`.
RUN_ORIGINS: dict[str, str] = {}
# The environment variables that importing a plugin has changed, with what they held before.
_EARLIER_VALUES: dict[str, str | None] = {}


def environment_before_plugins() -> dict[str, str]:
    """The environment variables, without the changes that importing plugins has made."""
    earlier = {**os.environ, **_EARLIER_VALUES}
    return {name: value for name, value in earlier.items() if value is not None}


def installed_origins() -> list[str]:
    return sorted({entry.value for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)})


def module_name(path: Path) -> str:
    """The name under which a plugin file is imported, which no other module has."""
    return f"learnbounds_plugin_{key_of(str(path))}"


def load_plugin(origin: str) -> list[Study]:
    """Import a plugin, and return its studies."""
    ignore_local_bytecode()
    top_package = re.split("[.:]", origin)[0]
    with _importing(origin), repeatable_entropy(top_package):
        if Path(origin).is_absolute():
            module = _run_file(Path(origin))
            declared = _studies_in(module)
        else:
            entry_point = metadata.EntryPoint("", origin, ENTRY_POINT_GROUP)
            declared = _studies_in(entry_point.load())
            module = importlib.import_module(entry_point.module)
        studies = [_with_its_source(study, origin, module) for study in declared]
    if not studies:
        raise InputError(f"{origin} defines no study; put @lb.study on a function")
    return studies


def _studies_in(loaded: object) -> list[Study]:
    """The studies of a module, each once. An entry point may also name a single study."""
    members = vars(loaded).values() if isinstance(loaded, ModuleType) else [loaded]
    return list(dict.fromkeys(member for member in members if isinstance(member, Study)))


def _with_its_source(study: Study, origin: str, plugin: ModuleType) -> Study:
    """Copy the study, with its origin, its files and the hash of its code filled in."""
    # The plugin may only import the study from the module that defines it.
    defining_module = sys.modules.get(inspect.unwrap(study.function).__module__)
    modules = {
        module.__name__: Path(module.__file__).resolve()
        for module in (plugin, defining_module)
        if module and module.__file__
    }
    files = tuple(sorted({str(path) for path in plugin_files(modules).values()}))
    source = study_source(modules, study.name)
    return replace(study, place=origin, files=files, hash_source=lambda: source)


def _run_file(path: Path) -> ModuleType:
    """Import a file afresh, with its folder first on the path, as Python does for a script."""
    folder = str(path.parent)
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    importlib.invalidate_caches()
    module = ModuleType(module_name(path))
    _check_no_module_is_shadowed(module.__name__, path)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _check_no_module_is_shadowed(plugin_name: str, path: Path) -> None:
    """Refuse a module beside the plugin if Python would import another one under its name."""
    for name, found in plugin_files({plugin_name: path}).items():
        if name == plugin_name:
            continue
        stem = path.parent.joinpath(*name.split("."))
        candidates = (stem / "__init__.py", stem.with_suffix(".py"))
        beside = next((file for file in candidates if file.is_file()), None)
        if beside and beside.resolve() != found:
            raise InputError(f"{beside} and {found} are both the module {name}; rename one")


@contextmanager
def _importing(origin: str) -> Iterator[None]:
    """Turn any error of the import into one line, and note the variables that it changes."""
    IMPORTING.append(origin)
    before = os.environ.copy()
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(_import_failure(origin, error)) from None
    finally:
        IMPORTING.pop()
        after = os.environ.copy()
        for name in before.keys() | after.keys():
            if before.get(name) != after.get(name):
                _EARLIER_VALUES.setdefault(name, before.get(name))


def _import_failure(origin: str, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    top_levels = [frame for frame in frames if frame.name == "<module>"]
    where = ""
    if top_levels:
        innermost = top_levels[-1]
        where = f" at line {innermost.lineno} of {innermost.filename}"
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    return f"{origin} fails to import{where} ({reason}); fix it, or install what it needs"
