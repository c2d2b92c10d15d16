"""The studies that a config may name: built in, from its plugins, or installed."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from learnbounds.engine.parsing import parse_sweep
from learnbounds.engine.study import Plot, Study
from learnbounds.engine.sweep import Sweep
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import (
    PACKAGE_DIR,
    imported_names,
    key_of,
    source_file,
    source_key,
    tree_key,
)


def _packages() -> Iterator[tuple[str, str]]:
    """Each folder families/*/studies/NAME/ whose study.py declares NAME is a built-in study."""
    for studies in sorted(PACKAGE_DIR.glob("families/*/studies")):
        family = f"learnbounds.families.{studies.parent.name}"
        found = sorted(file.parent.name for file in studies.glob("*/study.py"))
        first = [name for name in import_module(family).READING_ORDER if name in found]
        yield from ((name, f"{family}.studies.{name}") for name in (*first, *found))


BUILT_IN = dict(_packages())
STUDY_NAMES = tuple(BUILT_IN)


class Registry:
    """Installed packages are imported only when a config has plugins or names an unknown study."""

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._files = files
        self.import_faults: list[str] = []
        if files:
            self.own  # noqa: B018 - A fault in a plugin is refused even if no sweep uses it.

    @property
    def names(self) -> list[str]:
        return [*STUDY_NAMES, *self.own]

    def find(self, name: str) -> Study | None:
        return load_study(name) if name in STUDY_NAMES else self.own.get(name)

    @cached_property
    def own(self) -> dict[str, Study]:
        from learnbounds.engine.plugins import installed_origins, load_plugin

        studies = [study for path in self._files for study in load_plugin(str(path))]
        for origin in installed_origins():
            try:
                studies += load_plugin(origin)
            except InputError as error:  # It matters only if the config needs that package.
                self.import_faults.append(str(error))
        found: dict[str, Study] = {}
        for study in studies:
            if study.name.casefold() in STUDY_NAMES:
                raise InputError(
                    f"{study.place}: {study.name} is a built-in study; rename the function"
                )
            first = found.setdefault(study.name.casefold(), study)
            if (first.name, first.source) != (study.name, study.source):
                raise InputError(
                    f"{study.place}: {study.name} is also a study of {first.place}; rename one"
                )
        return {study.name: study for study in found.values()}


def load_study(name: str, place: str | None = None) -> Study:
    """The study at an address. It is imported by name, so that no hash takes in another's."""
    for study in _plugin_studies(place) if place else [_built_in(name)]:
        if study.name == name:
            return study
    raise InputError(f"{place} no longer defines the study {name}; run again")


@cache
def _built_in(name: str) -> Study:
    """plots.py and report.py are read and not imported: a config must not wait for Matplotlib."""
    package = BUILT_IN[name]
    plots, report = f"{package}.plots", f"{package}.report"
    study: Study = getattr(import_module(f"{package}.study"), name)
    figures = _figures_in(plots) if source_file(plots).exists() else ()
    return replace(
        study,
        plots=[*study.plots, *(_plot(module, function) for module, function in figures)],
        modules=(f"{package}.study",),
        reports=(report,) if source_file(report).exists() else (),
        plain_figures=True,
        hash_source=lambda: key_of(tree_key(_reached(name)), source_key(*simulation_modules(name))),
    )


def simulation_modules(name: str) -> list[str]:
    """The modules that a built-in study's function runs."""
    imported = imported_names(_reached(name), f"{BUILT_IN[name]}.study")
    return [m for m in imported if m.startswith("learnbounds.") and source_file(m).is_file()]


@cache
def _reached(name: str) -> ast.Module:
    """The function's body and what it uses of its study.py, which leaves out the theory there."""
    others = ast.parse(source_file(f"{BUILT_IN[name]}.study").read_bytes()).body
    (function,) = (s for s in others if isinstance(s, ast.FunctionDef) and s.name == name)
    reached = ast.Module([*function.body], [])
    while True:
        used = {node.id for node in ast.walk(reached) if isinstance(node, ast.Name)}
        if not (more := [s for s in others if used & _bound(s) and s not in reached.body]):
            return reached
        reached.body += more


def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    names = {(n.asname or n.name).split(".")[0] for n in nodes if isinstance(n, ast.alias)}
    return names | {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _figures_in(module: str) -> Iterator[tuple[str, ast.FunctionDef]]:
    """The public functions of a plots.py, each with its module, which may be another study's."""
    for node in ast.parse(source_file(module).read_bytes()).body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            yield module, node
        elif isinstance(node, ast.ImportFrom) and node.module:
            for shared in (alias.name for alias in node.names if alias.asname == alias.name):
                yield from (found for found in _figures_in(node.module) if found[1].name == shared)


def _plot(module: str, function: ast.FunctionDef) -> Plot:
    title = (ast.get_docstring(function) or function.name).partition("\n")[0].rstrip(".")
    automatic = "on_request" not in map(ast.unparse, function.decorator_list)

    def draw(cubes: Mapping[str, Any]) -> Any:
        return getattr(import_module(module), function.name)(cubes)

    return Plot(function.name, title, draw, automatic=automatic, modules=(module,))


@cache
def _plugin_studies(origin: str) -> list[Study]:
    from learnbounds.engine.plugins import load_plugin

    return load_plugin(origin)


def sweep_spec(sweep: Sweep) -> dict[str, Any]:
    """What `load_sweep` needs to rebuild the sweep in another process."""
    seed = sweep.grid.values["seed"].item(0)
    return {
        "name": sweep.name,
        "study": sweep.study.address,
        "section": sweep.section,
        "seed": seed,
    }


def load_sweep(name: str, study: Sequence[Any], section: Mapping[str, Any], seed: int) -> Sweep:
    return parse_sweep(load_study(*study), section, seed, name)
