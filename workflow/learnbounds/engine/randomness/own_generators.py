"""Gives each row its own draws from the generators that a user's modules keep.

Left alone, such a generator would start afresh in each process and run on from call to call. A
row's draws would depend on the rows before it, and the first rows of two shards would be equal.
"""

import functools
import hashlib
import inspect
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import SourceFileLoader
from numbers import Number
from pathlib import Path
from types import ModuleType, NoneType
from typing import Any

from learnbounds.engine.randomness.handles import (
    Handle,
    global_generators,
    handle_for,
    handle_types,
)
from learnbounds.engine.randomness.references import (
    Namespace,
    ReferenceSearch,
    is_users,
    users_modules,
)
from learnbounds.engine.randomness.unseeded import repeatable_entropy
from learnbounds.support.patching import replaced

_CACHED_FUNCTION = type(functools.cache(len))
# The text of another argument may hold an address in memory.
_SAME_IN_EVERY_JOB = (Number, str, Path, NoneType)


class OwnGenerators(ExitStack):
    """Finds them before a study's first call, and puts them back when its block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._study: Callable[..., Any] | None = None
        self._package = ""
        self._row_digest = b""
        self._handles: list[Handle] = []
        self._late_handles: dict[str, list[Handle]] = {}  # By the file that a cell imported.
        self._after_imports: dict[Handle, Any] = {}
        self._detached: dict[Any, Any] = {}  # What stands in for each cached function.
        self._is_importing = self._has_ended = False
        self._tests_of_disuse: list[Callable[[], bool]] = []

    def seed(self, study: Callable[..., Any], row_digest: bytes) -> None:
        """`study` is the function as it was written."""
        if self._study is None:
            self._start(study)
        self._seed_all(row_digest)

    def mark(self) -> None:
        self._tests_of_disuse = [handle.mark() for handle in self._handles]
        # Code that names a generator may copy it or jump from it, which leaves no trace.
        if self._handles and self._generators_among([self._study], by_name=True):
            self._tests_of_disuse = [_never]

    def are_unused(self) -> bool:
        """Since `mark`."""
        for is_unused in self._tests_of_disuse:  # noqa: SIM110 - `all` would slow trivial calls.
            if not is_unused():
                return False
        return True

    def _start(self, study: Callable[..., Any]) -> None:
        self._study = study
        self._package = str(inspect.unwrap(study).__module__).partition(".")[0]
        if self._package == "learnbounds":
            return
        # Any of the user's modules may count: a cell can import one that is loaded already.
        modules = users_modules(self._package)
        self._add([study, *(value for module in modules for value in module.values())])
        self.callback(self._put_back)
        self.enter_context(self._following_imports())
        # A plugin's name depends on where it lies, so it must not decide a draw.
        self._detach_caches(getattr(inspect.unwrap(study), "__globals__", {}), module_name="")
        for namespace in modules:
            self._detach_caches(namespace, namespace.get("__name__", ""))

    def _seed_all(self, row_digest: bytes) -> None:
        self._row_digest = row_digest
        for handle in self._handles:
            handle.seed_for(row_digest)

    def _put_back(self) -> None:
        self._has_ended = True
        for handle in self._handles:
            handle.restore(handle.found)
        self._handles = []

    def _generators_among(self, roots: Iterable[Any], by_name: bool = False) -> list[Any]:
        shared = set(map(id, global_generators()))
        found = ReferenceSearch(tuple(handle_types()), self._package, by_name).among(roots)
        return [g for g in found if id(g) not in shared and not isinstance(g, random.SystemRandom)]

    def _add(self, roots: Iterable[Any]) -> list[Handle]:
        known = {id(handle.generator) for handle in self._handles}
        new = [handle_for(g) for g in self._generators_among(roots) if id(g) not in known]
        if new:
            self._handles += new
            self._tests_of_disuse = [_never]
        return new

    @contextmanager
    def _following_imports(self) -> Iterator[None]:
        """A cell may draw as soon as it has imported a module, so that cannot wait for its end."""
        execute = SourceFileLoader.exec_module

        def execute_and_search(loader: SourceFileLoader, module: ModuleType) -> None:
            # Sweeps in two threads may end in an order that leaves this function in place.
            if self._has_ended or not is_users(vars(module), self._package):
                return execute(loader, module)
            # A file that each cell runs again must not pile up generators.
            outdated = self._late_handles.pop(loader.path, [])
            self._handles = [handle for handle in self._handles if handle not in outdated]
            with self._as_on_import():
                execute(loader, module)
                self._late_handles[loader.path] = self._add(vars(module).values())
            self._detach_caches(vars(module), loader.name)

        with replaced(SourceFileLoader, "exec_module", execute_and_search):
            yield

    def _detach_caches(self, namespace: Namespace, module_name: str) -> None:
        """What a cached function draws serves many rows, so it must not be the first row's."""
        for name, cached in list(namespace.items()):
            if type(cached) is _CACHED_FUNCTION and cached not in self._detached.values():
                is_empty = not cached.cache_info().currsize
                if is_empty and self._generators_among([cached], by_name=True):
                    detached = self._detach(cached, f"{module_name}.{name}")
                    namespace[name] = self._detached.setdefault(cached, detached)
                    self.callback(namespace.__setitem__, name, cached)

    def _detach(self, cached: Any, name: str) -> Any:
        """Another cache of the function, whose draws depend on its name and arguments alone."""

        @functools.lru_cache(**cached.cache_parameters())
        @functools.wraps(cached.__wrapped__)
        def detached(*arguments: Any, **keywords: Any) -> Any:
            values = [*arguments, *keywords.values()]
            if values and all(isinstance(value, _SAME_IN_EVERY_JOB) for value in values):
                call = ascii([name, arguments, keywords])
                aside = self._as_another_row(hashlib.sha256(call.encode()).digest())
            else:
                aside = self._as_on_import()
            with aside:
                return cached.__wrapped__(*arguments, **keywords)

        return detached

    @contextmanager
    def _as_on_import(self) -> Iterator[None]:
        """The block draws as if no cell had run."""
        if self._is_importing:
            yield
            return
        with self._as_another_row(b""), repeatable_entropy(self._package):
            for handle in self._handles:
                handle.restore(self._after_imports.get(handle, handle.found))
            self._is_importing = True
            try:
                yield
            finally:
                self._is_importing = False
                self._after_imports = {handle: handle.state() for handle in self._handles}

    @contextmanager
    def _as_another_row(self, row_digest: bytes) -> Iterator[None]:
        """Afterwards this row draws on where it left off, and also from newly found generators."""
        own_digest, states = self._row_digest, {handle: handle.state() for handle in self._handles}
        self._seed_all(row_digest)
        try:
            yield
        finally:
            self._seed_all(own_digest)
            for handle, state in states.items():
                handle.restore(state)


def _never() -> bool:
    return False
