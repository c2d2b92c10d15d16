"""Random streams that depend on a cell's own coordinates and on nothing else."""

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

# Those of the innermost sweep, since a cell may run a sweep of its own.
_OWN_GENERATORS = ContextVar[OwnGenerators | None]("own generators", default=None)


class GlobalGenerators:
    """Those of `random`, NumPy and PyTorch, and those at the top of the user's modules."""

    def __init__(self) -> None:
        self._torch_seed, self._is_finding, self._has_forked = 0, False, False
        self._python, self._numpy = random.Random(), np.random.RandomState()
        os.register_at_fork(before=lambda: setattr(self, "_has_forked", True))

    def seed(self, row: Mapping[str, Any], study: Callable[..., Any] | None = None) -> None:
        """`row` has the seed and the replicate too. Those of `study` count inside `borrowed`."""
        digest = hashlib.sha256(ascii(cell_identity(row)).encode()).digest()
        random.seed(int.from_bytes(digest[:16]))
        np.random.seed(int.from_bytes(digest[16:20]))  # noqa: NPY002
        self._torch_seed = int.from_bytes(digest[24:])
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self._torch_seed)
        if study and (own := _OWN_GENERATORS.get()):
            own.seed(study, digest)

    def mark(self) -> None:
        if own := _OWN_GENERATORS.get():
            own.mark()
        self._python.setstate(random.getstate())
        self._numpy.set_state(np.random.get_state())  # noqa: NPY002
        self._has_forked = False

    def are_unused(self) -> bool:
        """Since `mark`: whether they still draw what their copies do."""
        own = _OWN_GENERATORS.get()
        return (
            random.random() == self._python.random()
            and np.random.random() == self._numpy.random()  # noqa: NPY002
            and not (self._has_forked or "torch" in sys.modules)
            and (own is None or own.are_unused())
        )

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Leave the caller's generators as they were, and seed a PyTorch that a cell imports."""
        python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        torch = sys.modules.get("torch")
        state = torch and torch.get_rng_state()
        sys.meta_path.insert(0, self)
        outer = _OWN_GENERATORS.set(own := OwnGenerators())
        try:
            with own:
                yield
        finally:
            _OWN_GENERATORS.reset(outer)
            sys.meta_path.remove(self)
            random.setstate(python)
            np.random.set_state(numpy)  # noqa: NPY002
            if torch:
                torch.set_rng_state(state)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "torch" or self._is_finding:
            return None
        self._is_finding = True
        try:
            spec = find_spec(name)
        finally:
            self._is_finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                module.manual_seed(self._torch_seed)

            spec.loader.exec_module = execute_and_seed  # type: ignore[method-assign]
        return spec


GLOBAL_GENERATORS = GlobalGenerators()
