"""The studies that a config may name: built in, from its plugins, or installed."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from learnbounds.engine.declaration.parts import Plot
from learnbounds.engine.declaration.study import Study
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


@cache
def load_built_in(name: str) -> Study:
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
