"""Seeds, before each call of a study, every generator that it was not given as an argument."""

import hashlib
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from learnbounds.engine.randomness.own_generators import OwnGenerators
from learnbounds.engine.randomness.streams import cell_identity

# The user's generators in the innermost sweep, since a cell may run a sweep of its own.
_OWN_GENERATORS = ContextVar[OwnGenerators | None]("own generators", default=None)

# The bytes of a row's digest that seed each library.
_PYTHON_BYTES = slice(0, 16)
_NUMPY_BYTES = slice(16, 20)
_TORCH_BYTES = slice(24, 32)


class _TorchSeeder:
    """An import hook that seeds PyTorch as soon as it is imported, which may be inside a cell."""

    def __init__(self) -> None:
        self.seed = 0
        self._is_finding = False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "torch" or self._is_finding:
            return None
        self._is_finding = True  # The search below asks this hook again.
        try:
            spec = find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                module.manual_seed(self.seed)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


class GlobalGenerators:
    """The global generators of `random`, NumPy and PyTorch, and those in the user's modules."""

    def __init__(self) -> None:
        self._torch_seeder = _TorchSeeder()
        self._python_copy = random.Random()
        self._numpy_copy = np.random.RandomState()
        self._has_forked = False
        os.register_at_fork(before=self._note_fork)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Surround the calls of a sweep. Afterwards the caller's generators are as they were."""
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        torch = sys.modules.get("torch")
        torch_state = torch.get_rng_state() if torch else None
        sys.meta_path.insert(0, self._torch_seeder)
        own = OwnGenerators()
        token = _OWN_GENERATORS.set(own)
        try:
            with own:
                yield
        finally:
            _OWN_GENERATORS.reset(token)
            sys.meta_path.remove(self._torch_seeder)
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
            if torch:
                torch.set_rng_state(torch_state)

    def seed(self, row: Mapping[str, Any], study: Callable[..., Any] | None = None) -> None:
        """Seed them all from `row`, which has the cell, the settings, the seed and the replicate.

        The generators that the modules of `study` keep are seeded only inside `borrowed`.
        """
        digest = hashlib.sha256(ascii(cell_identity(row)).encode()).digest()
        random.seed(int.from_bytes(digest[_PYTHON_BYTES]))
        np.random.seed(int.from_bytes(digest[_NUMPY_BYTES]))  # noqa: NPY002
        self._torch_seeder.seed = int.from_bytes(digest[_TORCH_BYTES])
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self._torch_seeder.seed)
        own = _OWN_GENERATORS.get()
        if study and own:
            own.seed(study, digest)

    def mark(self) -> None:
        """Copy their states, so that `are_unused` can tell whether anything draws from them."""
        if own := _OWN_GENERATORS.get():
            own.mark()
        self._python_copy.setstate(random.getstate())
        self._numpy_copy.set_state(np.random.get_state())  # noqa: NPY002
        self._has_forked = False

    def are_unused(self) -> bool:
        """Whether nothing has drawn from them since `mark`, so they draw what their copies do.

        Draws in a forked process or by PyTorch cannot be seen in this way, and so count as a use.
        """
        own = _OWN_GENERATORS.get()
        return (
            random.random() == self._python_copy.random()
            and np.random.random() == self._numpy_copy.random()  # noqa: NPY002
            and not self._has_forked
            and "torch" not in sys.modules
            and (own is None or own.are_unused())
        )

    def _note_fork(self) -> None:
        self._has_forked = True


GLOBAL_GENERATORS = GlobalGenerators()
