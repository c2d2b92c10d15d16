"""Searches the objects that a user's code holds for those of some types.

The search never runs the user's code. That is why it avoids `isinstance`, `vars` and `getattr`,
which a proxy or a lazily loaded module can intercept.
"""

import gc
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from learnbounds.support.child_site.sitecustomize import is_library

# The globals of a module, a script or a notebook.
Namespace = dict[str, Any]

# These types hold no other objects, and make up most of a data set.
_LEAF_TYPES = frozenset({str, bytes, int, float, complex, bool, NoneType, CodeType})
# These lead to the whole process: a frame to its callers, and a logger to every handler.
_SKIPPED_TYPES = (FrameType, logging.Logger)
# A container with more items is taken for a data set, which would be slow to search in full.
_MAX_SEARCHED_ITEMS = 10_000
# So many of its first items are searched, to decide whether the rest are worth it.
_SAMPLED_ITEMS = 100


def is_users(namespace: Namespace, package: str = "") -> bool:
    """Whether these are the globals of a user's file. An installed one must be in `package`."""
    file = namespace.get("__file__")
    if not isinstance(file, str):
        return False
    is_in_package = str(namespace.get("__name__")).partition(".")[0] == package
    return is_in_package or not is_library(os.path.dirname(file))  # noqa: PTH120 - Path is slow.


def users_modules(package: str) -> list[Namespace]:
    """The globals of each imported module of the user's, apart from the running script."""
    imported = (_imported_globals(name) for name in list(sys.modules))
    return [namespace for namespace in imported if is_users(namespace, package)]


class ReferenceSearch:
    """Follows references as the garbage collector does, but not into the code of libraries.

    It does not enter an imported module, since the caller knows which of those are of interest.
    Of a notebook's globals it takes only those that a function names. With `by_name`, it takes
    the named globals from every file of the user's, and never all of them.
    """

    def __init__(self, types: tuple[type, ...], package: str, by_name: bool = False) -> None:
        self._types = types
        self._package = package
        self._by_name = by_name
        # The ids of the large containers whose samples are being searched. A sample's search
        # follows no globals, which would lead to what the container does not hold itself.
        self._being_sampled: set[int] = set()

    def among(self, roots: Iterable[Any]) -> Iterator[Any]:
        """Yield each object of the types that is one of `roots`, or that they hold at any depth."""
        waiting = list(roots)
        seen: dict[int, Any] = {}  # It keeps each object alive, so that no id is used twice.
        while waiting:
            item = waiting.pop()
            if id(item) in seen or id(item) in self._being_sampled:
                continue
            seen[id(item)] = item
            if issubclass(type(item), self._types):
                yield item
            held = self._held_by(item)
            if len(held) > _MAX_SEARCHED_ITEMS and not _is_namespace(item):
                held = self._worth_searching(item, held)
            waiting += [each for each in held if type(each) not in _LEAF_TYPES]

    def _held_by(self, item: Any) -> list[Any]:
        item_type = type(item)
        if issubclass(item_type, _SKIPPED_TYPES):
            return []
        if issubclass(item_type, type) and not self._is_users_class(item):
            return []
        if _is_namespace(item):
            return list(item.values()) if self._takes_all_of(item) else []
        if item_type is FunctionType:
            return gc.get_referents(item) + self._globals_named_by(item)
        if item_type is np.ndarray and item.dtype == object:
            return list(item.flat)  # The garbage collector does not look inside arrays.
        return gc.get_referents(item)

    def _worth_searching(self, container: Any, items: list[Any]) -> list[Any]:
        """A sample of a large container's items, or all of them if the sample holds a match."""
        one_of_each_type = dict(zip(map(type, items), items, strict=True))
        sample = [*items[:_SAMPLED_ITEMS], *one_of_each_type.values()]
        self._being_sampled.add(id(container))
        has_match = next(self.among(sample), None) is not None
        self._being_sampled.remove(id(container))
        return items if has_match else sample

    def _takes_all_of(self, namespace: Namespace) -> bool:
        """This is true of a user's script, and of a file that was run without being imported."""
        if self._by_name or self._being_sampled:
            return False
        is_imported = _imported_globals(namespace.get("__name__")) is namespace
        return not is_imported and is_users(namespace, self._package)

    def _globals_named_by(self, function: FunctionType) -> list[Any]:
        namespace = function.__globals__
        is_notebook = "__file__" not in namespace
        is_wanted = is_notebook or (self._by_name and is_users(namespace, self._package))
        if self._being_sampled or not is_wanted:
            return []
        names = list(_names_in(function.__code__))
        named = [namespace[name] for name in names if name in namespace]
        # As in `helper.RNG`, whether `helper` was imported at the top or inside the function.
        modules = [*map(_globals_of, named), *map(_imported_globals, names)]
        for module in modules:
            if is_users(module, self._package):
                named += [module[name] for name in names if name in module]
        return named

    def _is_users_class(self, cls: type) -> bool:
        module_name = type.__getattribute__(cls, "__dict__").get("__module__", "builtins")
        module = _imported_globals(module_name)
        # A class with no imported module comes from a script or a notebook.
        return not module or is_users(module, self._package)


def _is_namespace(item: Any) -> bool:
    return type(item) is dict and ("__builtins__" in item or "__spec__" in item)


def _imported_globals(name: Any) -> Namespace:
    """The globals of the imported module of this name, or an empty dict, as for `__main__`."""
    if not isinstance(name, str) or sys.modules.get(name) is sys.modules.get("__main__"):
        return {}
    return _globals_of(sys.modules.get(name))


def _globals_of(module: Any) -> Namespace:
    if not issubclass(type(module), ModuleType):
        return {}
    namespace: Namespace = object.__getattribute__(module, "__dict__")
    return namespace


def _names_in(code: CodeType) -> Iterator[str]:
    """The global names and attribute names that the code uses, also in its inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
