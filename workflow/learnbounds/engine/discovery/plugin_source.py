"""Finds the code that decides the values of a user's study, and hashes it. None of it is run.

The hash names the study's stored shards, so any change to how it is made would make users compute
their results again. It covers the study's function, the statements of its file that the function
can reach, and the whole of each local module that those import. When in doubt, a statement counts.
"""

import ast
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from learnbounds.support.child_site.sitecustomize import is_library
from learnbounds.support.fingerprint import imported_names, key_of, tree_key

# These decorators only declare things, and do not change what a function computes.
_OUR_DECORATORS = ("study", "closed_form", "summary", "plot", "claim", "finding")
# Code that uses one of these names can reach a function without naming it.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "getattr", "modules", "__dict__"}


class _ParsedModule(NamedTuple):
    path: Path
    tree: ast.Module


def plugin_files(modules: dict[str, Path]) -> dict[str, Path]:
    """Return `modules` and the local modules that they import at any depth, each with its file."""
    return {name: parsed.path for name, parsed in _follow_imports(modules, None).items()}


def study_source(modules: dict[str, Path], function: str) -> str:
    """Hash `function`, what it can reach in `modules`, and the local modules that they import.

    Comments and layout do not count, nor do figures, claims and other studies in the same file.
    """
    parts = []
    for name, parsed in _follow_imports(modules, function).items():
        # A plugin's module is named after its path, and moving a project must change nothing.
        hashed_name = "" if name in modules else name
        parts.append((hashed_name, tree_key(parsed.tree)))
    return key_of(sorted(parts))


def reachable_tree(path: Path, function: str) -> ast.Module:
    """The syntax tree of a plugin, without its figures, claims and other studies."""
    statements = ast.parse(path.read_bytes(), path).body
    return ast.Module(body=_reachable(statements, function, set()), type_ignores=[])


def _follow_imports(modules: dict[str, Path], function: str | None) -> dict[str, _ParsedModule]:
    """If `function` is given, `modules` are first cut down to what it can reach."""
    packages = {_top_name(name) for name in modules}
    found: dict[str, _ParsedModule] = {}
    waiting = list(modules.items())
    while waiting:
        name, path = waiting.pop()
        if name in found:
            continue
        tree = ast.parse(path.read_bytes(), path)
        if function and name in modules:
            tree.body = _reachable(tree.body, function, packages)
        found[name] = _ParsedModule(path, tree)
        # Relative imports in a package's __init__.py start from that package.
        importer = f"{name}.__init__" if path.name == "__init__.py" else name
        for imported in imported_names(tree, importer):
            waiting += _local_modules(imported, packages)
    return found


def _local_modules(dotted: str, packages: set[str]) -> Iterator[tuple[str, Path]]:
    """The name and file of each of the user's modules that importing `dotted` runs.

    An installed module counts as the user's only if it is in one of `packages`.
    """
    is_in_packages = _top_name(dotted) in packages
    for name, path in _candidate_files(dotted):
        is_source = path.suffix == ".py" and path.is_file()
        if is_source and (is_in_packages or not is_library(str(path))):
            yield name, path.resolve()


def _candidate_files(dotted: str) -> Iterator[tuple[str, Path]]:
    """Where each part of a dotted name could lie. `find_spec` would import the parents to say."""
    name, *parts = dotted.split(".")
    if name in ("", "learnbounds"):
        return
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    yield name, Path(spec.origin or "")
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    for part in parts:
        name = f"{name}.{part}"
        for folder in folders:
            yield name, folder / part / "__init__.py"
            yield name, folder / f"{part}.py"
        folders = [folder / part for folder in folders]


def _reachable(body: list[ast.stmt], function: str, packages: set[str]) -> list[ast.stmt]:
    """The statements that can affect `function`: those with effects, and the definitions in use."""
    body = [statement for statement in body if not _is_main_guard(statement)]
    for statement in body:
        if isinstance(statement, ast.FunctionDef):
            statement.decorator_list = [d for d in statement.decorator_list if not _is_ours(d)]
    definitions = [_names_only_defined_by(statement, packages) for statement in body]
    used = {function}
    kept: list[ast.stmt] = []
    while True:
        reached = [
            statement
            for statement, defined in zip(body, definitions, strict=True)
            if not defined or defined & used
        ]
        if len(reached) == len(kept):
            return body if used & _REFLECTION else kept
        kept = reached
        used |= _names_used_by(kept)


def _names_only_defined_by(statement: ast.stmt, packages: set[str]) -> set[str]:
    """The names that a statement defines, or none if it may have any other effect."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=[]):
            return {name}
        case (
            ast.Assign(targets=[ast.Name(name)], value=value)
            | ast.AnnAssign(target=ast.Name(name), value=value)
        ):
            has_call = value and any(isinstance(node, ast.Call) for node in ast.walk(value))
            return set() if has_call else {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases, level=0):
            names = {_top_name(alias.asname or alias.name) for alias in aliases}
            imported = imported_names(statement, "")
            runs_users_code = any(list(_local_modules(module, packages)) for module in imported)
            return set() if runs_users_code or "*" in names else names
    return set()


def _names_used_by(statements: Iterable[ast.stmt]) -> set[str]:
    """Every plain name, and those attributes that are a means of reflection."""
    names = set()
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.Attribute) and node.attr in _REFLECTION:
                names.add(node.attr)
    return names


def _is_ours(decorator: ast.expr) -> bool:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    _, _, last_name = ast.unparse(called).rpartition(".")
    return last_name in _OUR_DECORATORS


def _is_main_guard(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    return ast.unparse(statement.test) == "__name__ == '__main__'"


def _top_name(dotted: str) -> str:
    return dotted.partition(".")[0]
