"""Hashes of settings, files and source code, from which stored work takes its name."""

import ast
import atexit
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from learnbounds.support.caches import cache_folder, save_cache

PACKAGE_DIR = Path(__file__).resolve().parents[1]
_PACKAGE = "learnbounds"
_KEY_LENGTH = 20
# The cache of scans keeps the latest this many, which is several versions of every module.
_MAX_SCANS = 2000


class _Scan(NamedTuple):
    """The hash of one file's syntax tree, and the learnbounds modules that it imports."""

    key: str
    imports: frozenset[str]


def key_of(*parts: Any) -> str:
    """A short hash of JSON values, the same whatever the order of their keys."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:_KEY_LENGTH]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_key(*modules: str) -> str:
    """A hash of these modules and of every learnbounds module that they import, at any depth.

    It is taken over syntax trees, so comments, docstrings, layout, line endings and file times
    do not count. Nothing is imported.
    """
    return key_of({module: _scan_module(module).key for module in imported_modules(*modules)})


def script_key(script: Path) -> str:
    """A hash like that of `source_key`, for a script outside the package."""
    scan = _scan(script, script.stem)
    return key_of(scan.key, source_key(*scan.imports))


def documented_key(path: Path) -> str:
    """A hash of one file's code and docstrings, since those title a user's figures and claims."""
    tree = ast.parse(path.read_bytes(), path)
    docstrings = [ast.unparse(node) for node in ast.walk(tree) if _is_docstring(node)]
    return key_of(tree_key(tree), docstrings)


def imported_modules(*modules: str) -> set[str]:
    """The modules themselves and the learnbounds modules that they import, at any depth."""
    found: set[str] = set()
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in found:
            found.add(module)
            waiting.extend(_scan_module(module).imports)
    return found


@cache
def source_file(module: str) -> Path:
    """Where a learnbounds module of this name would be."""
    _package, *parts = module.split(".")
    return PACKAGE_DIR.joinpath(*parts).with_suffix(".py")


def _scan_module(module: str) -> _Scan:
    return _scan(source_file(module), module)


@cache
def _scan(path: Path, module: str) -> _Scan:
    content = path.read_bytes()
    remembered = _remembered_scans()
    digest = hashlib.sha256(module.encode() + content).hexdigest()[:_KEY_LENGTH]
    if digest not in remembered:
        tree = ast.parse(content, path)
        names = {name for name in imported_names(tree, module) if name.startswith(f"{_PACKAGE}.")}
        remembered[digest] = [tree_key(tree), sorted(names)]
    key, names = remembered[digest]
    return _Scan(key, frozenset(name for name in names if source_file(name).is_file()))


@cache
def _remembered_scans() -> dict[str, Any]:
    """Parsing would be most of an unchanged run, so scans are kept between processes."""
    scans: dict[str, Any] = {}
    if folder := cache_folder():
        path = folder / f"scans-{file_digest(Path(__file__))[:_KEY_LENGTH]}.json"
        with suppress(OSError, ValueError):
            checksum, stored = json.loads(path.read_bytes())
            scans = stored if checksum == key_of(stored) else {}
        atexit.register(_save_scans, path, scans, len(scans))
    return scans


def _save_scans(path: Path, scans: dict[str, Any], loaded: int) -> None:
    if len(scans) > loaded:
        latest = dict(list(scans.items())[-_MAX_SCANS:])
        save_cache(path, [key_of(latest), latest])


def tree_key(tree: ast.AST) -> str:
    """A hash of a syntax tree without its docstrings."""
    return key_of(_canonical(tree))


def imported_names(tree: ast.AST, module: str) -> Iterator[str]:
    """Every dotted name that the imports in `module` could mean."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = module.split(".")[: -node.level] if node.level else []
            base = ".".join([*parents, *filter(None, [node.module])])
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _canonical(node: Any) -> Any:
    """The tree as nested lists. Unlike `ast.dump`, it is the same on every Python version."""
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        # Some versions of Python 3.12 pad f-strings with empty pieces.
        return ["f", *(piece for piece in _canonical(node.values) if piece != "''")]
    if isinstance(node, ast.AST):
        fields = ast.iter_fields(node)
        filled = {name: _canonical(value) for name, value in fields if value not in (None, [])}
        return [type(node).__name__, filled]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
