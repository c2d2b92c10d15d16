"""Which of a user's code decides a study's values, and a hash of it. Nothing is run."""

import ast
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

from learnbounds.support.child_site.sitecustomize import is_library
from learnbounds.support.fingerprint import imported_names, key_of, tree_key

_HOOKS = ("study", "closed_form", "summary", "plot", "claim", "finding")
# Code that uses these can reach a function without naming it.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "getattr", "modules", "__dict__"}


def plugin_files(modules: dict[str, Path]) -> dict[str, Path]:
    """`modules`, and the local modules that they import at any depth."""
    return {name: path for name, (path, _) in _followed(modules, None).items()}


def study_source(modules: dict[str, Path], function: str) -> str:
    """A hash of `function`, what it can reach in `modules`, and the local modules they import.

    Comments and layout do not count, nor do figures, claims and other studies in the same file.
    """
    trees = _followed(modules, function).items()
    return key_of(sorted(("" if name in modules else name, tree_key(t)) for name, (_, t) in trees))


def reachable_tree(path: Path, function: str) -> ast.Module:
    """A plugin without its figures, claims and other studies."""
    return ast.Module(_reachable(ast.parse(path.read_bytes(), path).body, function, set()), [])


def _followed(modules: dict[str, Path], function: str | None) -> dict[str, tuple[Path, ast.AST]]:
    packages = {name.split(".")[0] for name in modules}
    found: dict[str, tuple[Path, ast.AST]] = {}
    waiting = list(modules.items())
    while waiting:
        name, path = waiting.pop()
        if name not in found:
            tree = ast.parse(path.read_bytes(), path)
            if function and name in modules:
                tree.body = _reachable(tree.body, function, packages)
            found[name] = path, tree
            place = f"{name}.__init__" if path.name == "__init__.py" else name
            for imported in imported_names(tree, place):
                waiting += _local_modules(imported, packages)
    return found


def _local_modules(dotted: str, packages: set[str]) -> Iterator[tuple[str, Path]]:
    """The user's files that importing `dotted` runs. Installed ones count only in `packages`."""
    top, *parts = dotted.split(".")
    try:
        spec = find_spec(top) if top and top != "learnbounds" else None
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    found = [(top, Path(spec.origin or ""))]
    for depth, part in enumerate(parts, 1):
        files = (
            f for folder in folders for f in (folder / part / "__init__.py", folder / f"{part}.py")
        )
        found += [(".".join([top, *parts[:depth]]), file) for file in files]
        folders = [folder / part for folder in folders]
    for name, path in found:
        if (
            path.suffix == ".py"
            and path.is_file()
            and (top in packages or not is_library(str(path)))
        ):
            yield name, path.resolve()


def _reachable(body: list[ast.stmt], function: str, packages: set[str]) -> list[ast.stmt]:
    """The statements that can affect `function`. When in doubt, a statement is kept."""
    body = [statement for statement in body if not _is_main_guard(statement)]
    for statement in body:
        if isinstance(statement, ast.FunctionDef):
            others = (d for d in statement.decorator_list if _last_name(d) not in _HOOKS)
            statement.decorator_list = list(others)
    bound = [_only_binds(statement, packages) for statement in body]
    used, kept = {function}, list[ast.stmt]()
    while True:
        reached = [s for s, names in zip(body, bound, strict=True) if not names or names & used]
        if len(reached) == len(kept):
            return body if used & _REFLECTION else kept
        kept = reached
        used |= _names(kept)


def _only_binds(statement: ast.stmt, packages: set[str]) -> set[str]:
    """The names that a statement defines, if it has no other effect."""
    match statement:
        case ast.FunctionDef(name, decorator_list=[]):
            return {name}
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            calls = value and any(isinstance(node, ast.Call) for node in ast.walk(value))
            return set() if calls else {name}
        case ast.Import(aliases) | ast.ImportFrom(_, aliases, 0):
            names = {(alias.asname or alias.name).split(".")[0] for alias in aliases}
            imported = imported_names(statement, "")
            local = any(list(_local_modules(module, packages)) for module in imported)
            return set() if local or "*" in names else names
    return set()


def _names(statements: Iterable[ast.stmt]) -> set[str]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} | attributes & _REFLECTION


def _last_name(decorator: ast.expr) -> str:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    return ast.unparse(called).split(".")[-1]


def _is_main_guard(statement: ast.stmt) -> bool:
    guarded = isinstance(statement, ast.If) and not statement.orelse
    return guarded and ast.unparse(statement.test) == "__name__ == '__main__'"  # type: ignore[attr-defined]
