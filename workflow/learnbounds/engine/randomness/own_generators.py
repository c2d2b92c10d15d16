"""Gives each row its own draws from the generators that a user's modules keep.

Left alone, such a generator would start afresh in each process and run on from call to call. A
row's draws would depend on the rows before it, and the first rows of two shards would be equal.
So each generator is seeded in place before each call, from the row and from the state in which it
was found.

Two kinds of draw serve many rows, and so must not depend on the row that happens to come first:
those of a module that a cell imports, and those of a function under `functools.cache`. Both are
made with the row's own states set aside.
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
    GeneratorHandle,
    handle_for,
    handle_types,
    library_generators,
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
# Arguments whose `repr` is the same in every job. That of another may hold an address in memory.
_REPEATABLE_TYPES = (Number, str, Path, NoneType)


class OwnGenerators(ExitStack):
    """The generators in a user's modules, for the length of a `with` block.

    They are found before the study's first call, and restored when the block ends.
    """

    def __init__(self) -> None:
        super().__init__()
        self._study: Callable[..., Any] | None = None
        self._package = ""
        self._row_digest = b""
        self._handles: list[GeneratorHandle] = []
        # The handles that were found in each file that a cell imported.
        self._handles_by_file: dict[str, list[GeneratorHandle]] = {}
        # Where the latest import left each generator, and where the next one goes on.
        self._states_after_imports: dict[GeneratorHandle, Any] = {}
        # The function that stands in for each cached function.
        self._cache_replacements: dict[Any, Any] = {}
        self._unused_tests: list[Callable[[], bool]] = []
        self._is_importing = False
        self._has_ended = False

    def seed(self, study: Callable[..., Any], row_digest: bytes) -> None:
        """Seed them all for a row. `study` is the function as the user wrote it."""
        if self._study is None:
            self._start(study)
        self._seed_all(row_digest)

    def mark(self) -> None:
        """Note their states, so that `are_unused` can tell whether anything draws from them."""
        self._unused_tests = [handle.mark() for handle in self._handles]
        # Code that names a generator may copy it or jump from it, which leaves no trace.
        if self._handles and self._generators_among([self._study], by_name=True):
            self._count_as_used()

    def are_unused(self) -> bool:
        """Whether nothing has drawn from them since `mark`."""
        for is_unused in self._unused_tests:  # noqa: SIM110 - `all` would slow trivial calls.
            if not is_unused():
                return False
        return True

    def _count_as_used(self) -> None:
        self._unused_tests = [lambda: False]

    def _start(self, study: Callable[..., Any]) -> None:
        self._study = study
        function = inspect.unwrap(study)
        self._package = str(function.__module__).partition(".")[0]
        if self._package == "learnbounds":  # A built-in study keeps no generator.
            return
        # Any of the user's modules may count: a cell can import one that is loaded already.
        modules = users_modules(self._package)
        module_values = (value for namespace in modules for value in namespace.values())
        self._add_generators_among([study, *module_values])
        self.callback(self._restore_all)
        self.enter_context(self._following_imports())
        # A plugin's module is named after its path, so that name must not decide a draw.
        self._replace_caches(getattr(function, "__globals__", {}), module_name="")
        for namespace in modules:
            self._replace_caches(namespace, namespace.get("__name__", ""))

    def _seed_all(self, row_digest: bytes) -> None:
        self._row_digest = row_digest
        for handle in self._handles:
            handle.seed_for(row_digest)

    def _restore_all(self) -> None:
        self._has_ended = True
        for handle in self._handles:
            handle.restore(handle.first_state)
        self._handles = []

    def _generators_among(self, roots: Iterable[Any], by_name: bool = False) -> list[Any]:
        """Leaves out the libraries' global generators, and `SystemRandom`, which has no state."""
        global_ids = {id(generator) for generator in library_generators()}
        search = ReferenceSearch(tuple(handle_types()), self._package, by_name)
        return [
            generator
            for generator in search.among(roots)
            if id(generator) not in global_ids and not isinstance(generator, random.SystemRandom)
        ]

    def _add_generators_among(self, roots: Iterable[Any]) -> list[GeneratorHandle]:
        """Return the handles of the generators that were not known before."""
        known_ids = {id(handle.generator) for handle in self._handles}
        generators = self._generators_among(roots)
        new = [handle_for(generator) for generator in generators if id(generator) not in known_ids]
        if new:
            self._handles += new
            self._count_as_used()
        return new

    @contextmanager
    def _following_imports(self) -> Iterator[None]:
        """Search each module as soon as a cell imports it, since the cell may draw at once."""
        execute = SourceFileLoader.exec_module

        def execute_and_search(loader: SourceFileLoader, module: ModuleType) -> None:
            # Sweeps in two threads may end in an order that leaves this function in place.
            if self._has_ended or not is_users(vars(module), self._package):
                execute(loader, module)
                return
            # A file that each cell runs again must not pile up generators.
            outdated = self._handles_by_file.pop(loader.path, [])
            self._handles = [handle for handle in self._handles if handle not in outdated]
            with self._drawing_as_on_import():
                execute(loader, module)
                found = self._add_generators_among(vars(module).values())
                self._handles_by_file[loader.path] = found
            self._replace_caches(vars(module), loader.name)

        with replaced(SourceFileLoader, "exec_module", execute_and_search):
            yield

    def _replace_caches(self, namespace: Namespace, module_name: str) -> None:
        """Replace, until the block ends, each cached function that may draw and has not run yet."""
        for name, value in list(namespace.items()):
            if type(value) is not _CACHED_FUNCTION or value in self._cache_replacements.values():
                continue
            is_empty = value.cache_info().currsize == 0
            if is_empty and self._generators_among([value], by_name=True):
                replacement = self._cache_with_own_draws(value, f"{module_name}.{name}")
                namespace[name] = self._cache_replacements.setdefault(value, replacement)
                self.callback(namespace.__setitem__, name, value)

    def _cache_with_own_draws(self, cached: Any, name: str) -> Any:
        """Another cache of the function, whose draws depend on its name and arguments alone."""
        function = cached.__wrapped__

        @functools.lru_cache(**cached.cache_parameters())
        @functools.wraps(function)
        def with_own_draws(*arguments: Any, **keywords: Any) -> Any:
            values = [*arguments, *keywords.values()]
            if values and all(isinstance(value, _REPEATABLE_TYPES) for value in values):
                call = ascii([name, arguments, keywords])
                drawing = self._drawing_as_another_row(hashlib.sha256(call.encode()).digest())
            else:
                drawing = self._drawing_as_on_import()
            with drawing:
                return function(*arguments, **keywords)

        return with_own_draws

    @contextmanager
    def _drawing_as_on_import(self) -> Iterator[None]:
        """Make the block draw what it would have drawn if no cell had run."""
        if self._is_importing:  # An import within an import goes on with the same states.
            yield
            return
        with self._drawing_as_another_row(b""), repeatable_entropy(self._package):
            for handle in self._handles:
                handle.restore(self._states_after_imports.get(handle, handle.first_state))
            self._is_importing = True
            try:
                yield
            finally:
                self._is_importing = False
                self._states_after_imports = self._states()

    @contextmanager
    def _drawing_as_another_row(self, row_digest: bytes) -> Iterator[None]:
        """Seed the generators for the block. Afterwards the present row goes on where it was."""
        present_digest = self._row_digest
        present_states = self._states()
        self._seed_all(row_digest)
        try:
            yield
        finally:
            self._seed_all(present_digest)  # For the generators that the block has added.
            for handle, state in present_states.items():
                handle.restore(state)

    def _states(self) -> dict[GeneratorHandle, Any]:
        return {handle: handle.state() for handle in self._handles}
