"""Finds and loads the built-in studies.

Each folder `families/*/studies/NAME/` whose study.py declares the function NAME is one. A study is
imported by its name and only when it is wanted, so that no study's hash takes in another's code.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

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


def _find_packages() -> dict[str, str]:
    """The package of each study. Within a family, those of its `READING_ORDER` come first."""
    packages = {}
    for folder in sorted(PACKAGE_DIR.glob("families/*/studies")):
        family = f"learnbounds.families.{folder.parent.name}"
        found = sorted(file.parent.name for file in folder.glob("*/study.py"))
        first = [name for name in import_module(family).READING_ORDER if name in found]
        for name in (*first, *found):
            packages[name] = f"{family}.studies.{name}"
    return packages


_PACKAGES = _find_packages()
STUDY_NAMES = tuple(_PACKAGES)


class _FigureSource(NamedTuple):
    """The definition of a function that draws a figure, and the module that has it."""

    module: str
    function: ast.FunctionDef


@cache
def load_built_in(name: str) -> Study:
    """Import a study. Its plots.py is only read, since a config must not wait for Matplotlib."""
    package = _PACKAGES[name]
    study: Study = getattr(import_module(f"{package}.study"), name)
    plots = list(study.plots)
    if source_file(f"{package}.plots").exists():
        plots += map(_as_plot, _figures_in(f"{package}.plots"))
    report = f"{package}.report"
    return replace(
        study,
        plots=plots,
        modules=(f"{package}.study",),
        reports=(report,) if source_file(report).exists() else (),
        plain_figures=True,
        hash_source=lambda: _simulation_key(name),
    )


def simulation_modules(name: str) -> list[str]:
    """The modules of this package that a built-in study's function imports or uses."""
    imported = imported_names(_simulation_tree(name), f"{_PACKAGES[name]}.study")
    return [
        module
        for module in imported
        if module.startswith("learnbounds.") and source_file(module).is_file()
    ]


def _simulation_key(name: str) -> str:
    return key_of(tree_key(_simulation_tree(name)), source_key(*simulation_modules(name)))


@cache
def _simulation_tree(name: str) -> ast.Module:
    """The function's body and what it uses of its study.py, which leaves out the theory there."""
    statements = _statements_of(f"{_PACKAGES[name]}.study")
    (function,) = (s for s in statements if isinstance(s, ast.FunctionDef) and s.name == name)
    tree = ast.Module(body=list(function.body), type_ignores=[])
    while True:
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        needed = [s for s in statements if used & _names_defined_by(s) and s not in tree.body]
        if not needed:
            return tree
        tree.body += needed


def _names_defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _figures_in(module: str) -> Iterator[_FigureSource]:
    """The public functions of a plots.py.

    It shares a figure of another study by writing `from that_module import figure as figure`.
    """
    for statement in _statements_of(module):
        if isinstance(statement, ast.FunctionDef) and not statement.name.startswith("_"):
            yield _FigureSource(module, statement)
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                if alias.asname == alias.name:
                    figures = _figures_in(statement.module)
                    yield from (each for each in figures if each.function.name == alias.name)


def _as_plot(source: _FigureSource) -> Plot:
    module, function = source
    first_line, _, _ = (ast.get_docstring(function) or function.name).partition("\n")
    automatic = "on_request" not in map(ast.unparse, function.decorator_list)

    def draw(cubes: Mapping[str, Any]) -> Any:
        return getattr(import_module(module), function.name)(cubes)

    return Plot(function.name, first_line.rstrip("."), draw, automatic=automatic, modules=(module,))


def _statements_of(module: str) -> list[ast.stmt]:
    return ast.parse(source_file(module).read_bytes()).body
