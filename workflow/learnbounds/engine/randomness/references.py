"""Finds the objects of some types that a user's code holds. None of that code is run."""

import gc
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from learnbounds.support.child_site.sitecustomize import is_library

Namespace = dict[str, Any]

# Most of a data set is of these types, which hold nothing.
_PLAIN = frozenset({str, bytes, int, float, complex, bool, type(None), CodeType})
# These lead to the whole process: a frame to its callers, and a logger to every handler.
_DEAD_ENDS = (FrameType, logging.Logger)
# A container with more items is taken for a data set, of which only a sample is searched.
_MOST_ITEMS, _SAMPLED_ITEMS = 10_000, 100


def is_users(namespace: Namespace, package: str = "") -> bool:
    """Whether these are the globals of a user's file. An installed one must be in `package`."""
    file = namespace.get("__file__")
    if not isinstance(file, str):
        return False
    is_in_package = str(namespace.get("__name__")).partition(".")[0] == package
    return is_in_package or not is_library(os.path.dirname(file))  # noqa: PTH120 - Path is slow.


def users_modules(package: str) -> list[Namespace]:
    """The globals of each that is imported, but for the script or notebook that is running."""
    imported = (_imported(name) for name in list(sys.modules))
    return [namespace for namespace in imported if is_users(namespace, package)]


class ReferenceSearch:
    """Follows references as the garbage collector does, but not into libraries' code.

    It enters no imported module, since the caller knows which of those are of interest. Of a
    notebook it takes only what a function names. With `by_name`, it does so for every module.
    """

    def __init__(self, types: tuple[type, ...], package: str, by_name: bool = False) -> None:
        self._types, self._package, self._by_name = types, package, by_name
        self._being_sampled: set[int] = set()

    def among(self, roots: Iterable[Any]) -> Iterator[Any]:
        """Each object of the types that is one of `roots`, or that they hold at any depth."""
        waiting = list(roots)
        seen: dict[int, Any] = {}  # It keeps each object alive, so that no id is used twice.
        while waiting:
            item = waiting.pop()
            if id(item) in seen or id(item) in self._being_sampled:
                continue
            seen[id(item)] = item
            if issubclass(type(item), self._types):  # `isinstance` would run a proxy's code.
                yield item
            held = self._held_by(item)
            if len(held) > _MOST_ITEMS and not _is_namespace(item):
                held = self._thinned(item, held)
            waiting += [each for each in held if type(each) not in _PLAIN]

    def _held_by(self, item: Any) -> list[Any]:
        kind = type(item)
        if issubclass(kind, _DEAD_ENDS):
            return []
        if issubclass(kind, type) and not self._is_users_class(item):
            return []
        if _is_namespace(item):
            return list(item.values()) if self._takes_all_of(item) else []
        if kind is FunctionType:
            return gc.get_referents(item) + self._named_by(item)
        if kind is np.ndarray and item.dtype == object:  # The collector does not look in arrays.
            return list(item.flat)
        return gc.get_referents(item)

    def _thinned(self, container: Any, items: list[Any]) -> list[Any]:
        """The first items and one of each type, or all if those hold what is sought."""
        one_of_each_type = dict(zip(map(type, items), items, strict=True))
        sample = [*items[:_SAMPLED_ITEMS], *one_of_each_type.values()]
        self._being_sampled.add(id(container))
        is_fruitful = next(self.among(sample), None) is not None
        self._being_sampled.remove(id(container))
        return items if is_fruitful else sample

    def _takes_all_of(self, namespace: Namespace) -> bool:
        """True of a script, and of a file that was run without being imported."""
        if self._by_name or self._being_sampled:
            return False
        is_imported = _imported(namespace.get("__name__")) is namespace
        return not is_imported and is_users(namespace, self._package)

    def _named_by(self, function: FunctionType) -> list[Any]:
        namespace = function.__globals__
        is_notebook = "__file__" not in namespace
        is_wanted = is_notebook or (self._by_name and is_users(namespace, self._package))
        if self._being_sampled or not is_wanted:
            return []
        names = list(_names_in(function.__code__))
        named = [namespace[name] for name in names if name in namespace]
        # As in `helper.RNG`, whether `helper` was imported at the top or inside the function.
        modules = [*map(_globals_of, named), *map(_imported, names)]
        for module in modules:
            if is_users(module, self._package):
                named += [module[name] for name in names if name in module]
        return named

    def _is_users_class(self, kind: type) -> bool:
        name = type.__getattribute__(kind, "__dict__").get("__module__", "builtins")
        module = _imported(name)
        return not module or is_users(module, self._package)


def _is_namespace(item: Any) -> bool:
    return type(item) is dict and ("__builtins__" in item or "__spec__" in item)


def _imported(name: Any) -> Namespace:
    """The globals of the module of this name, or none. `__main__` is run and not imported."""
    if not isinstance(name, str) or sys.modules.get(name) is sys.modules.get("__main__"):
        return {}
    return _globals_of(sys.modules.get(name))


def _globals_of(module: Any) -> Namespace:
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: Namespace = object.__getattribute__(module, "__dict__")  # `vars` wakes a lazy one.
    return namespace


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
