"""How to save, restore and seed each kind of random generator in place."""

import copy
import hashlib
import json
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np


class GeneratorHandle(ABC):
    """Controls one of a user's generators, and remembers the state in which it was found."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.first_state = self.state()
        text = json.dumps(self.first_state, sort_keys=True, default=_as_list)
        self._first_state_digest = hashlib.sha256(text.encode()).digest()

    def seed_for(self, row_digest: bytes) -> None:
        """Seed it for a row. Two generators draw alike only if they were found in one state."""
        digest = hashlib.sha256(row_digest + self._first_state_digest).digest()
        self._seed(int.from_bytes(digest))

    @abstractmethod
    def state(self) -> Any: ...

    @abstractmethod
    def restore(self, state: Any) -> None: ...

    @abstractmethod
    def _seed(self, entropy: int) -> None: ...

    @abstractmethod
    def mark(self) -> Callable[[], bool]:
        """Return a quick test of whether it is still unused. The test itself may draw from it."""


class _BitGeneratorHandle(GeneratorHandle):
    """A NumPy `Generator` needs no handle, since its bit generator has all of its state."""

    def state(self) -> Any:
        return self.generator.state

    def restore(self, state: Any) -> None:
        self.generator.state = state

    def _seed(self, entropy: int) -> None:
        self.restore(type(self.generator)(entropy).state)

    def mark(self) -> Callable[[], bool]:
        draw = self.generator.random_raw
        draw_from_copy = copy.deepcopy(self.generator).random_raw
        return lambda: draw() == draw_from_copy()


class _RandomStateHandle(GeneratorHandle):
    """A `RandomState` makes normal draws in pairs, and seeding it only discards the spare one.

    The rest of its state lies in its bit generator, which has a handle of its own.
    """

    def state(self) -> Any:
        return self.generator.get_state(legacy=False)

    def restore(self, state: Any) -> None:
        self.generator.set_state(state)

    def _seed(self, entropy: int) -> None:
        state = self.state()
        if state["has_gauss"]:
            self.restore(state | {"has_gauss": 0})

    def mark(self) -> Callable[[], bool]:
        return lambda: True


class _SeedSequenceHandle(GeneratorHandle):
    """Seeding a `SeedSequence` changes only what it spawns. Used as a seed, it stays constant."""

    def state(self) -> Any:
        return self.generator.state

    def restore(self, state: Any) -> None:
        pool = self.generator.pool
        np.random.SeedSequence.__init__(self.generator, **state)  # Its fields are read-only.
        self.generator.pool[:] = pool

    def _seed(self, entropy: int) -> None:
        self.restore(self.first_state | {"spawn_key": (entropy,)})

    def mark(self) -> Callable[[], bool]:
        children = self.generator.n_children_spawned
        return lambda: self.generator.n_children_spawned == children


class _RandomHandle(GeneratorHandle):
    """The methods of `random.Random` are called directly, since a subclass may override them."""

    def state(self) -> Any:
        return random.Random.getstate(self.generator)

    def restore(self, state: Any) -> None:
        random.Random.setstate(self.generator, state)

    def _seed(self, entropy: int) -> None:
        random.Random.seed(self.generator, entropy)

    def mark(self) -> Callable[[], bool]:
        duplicate = random.Random()
        duplicate.setstate(self.state())
        return lambda: random.Random.random(self.generator) == duplicate.random()


class _TorchGeneratorHandle(GeneratorHandle):
    def state(self) -> Any:
        return self.generator.get_state()

    def restore(self, state: Any) -> None:
        self.generator.set_state(state)

    def _seed(self, entropy: int) -> None:
        self.generator.manual_seed(entropy % 2**64)

    def mark(self) -> Callable[[], bool]:
        return lambda: False  # There is no quick test, so it always counts as used.


def handle_types() -> dict[type, type[GeneratorHandle]]:
    """The handle for each type of generator. PyTorch's is there only if it is imported already."""
    types: dict[type, type[GeneratorHandle]] = {
        np.random.BitGenerator: _BitGeneratorHandle,
        np.random.RandomState: _RandomStateHandle,
        np.random.SeedSequence: _SeedSequenceHandle,
        random.Random: _RandomHandle,
    }
    if torch := sys.modules.get("torch._C"):
        types[torch.Generator] = _TorchGeneratorHandle
    return types


def handle_for(generator: Any) -> GeneratorHandle:
    for generator_type, handle_type in handle_types().items():
        if issubclass(type(generator), generator_type):
            return handle_type(generator)
    raise TypeError(f"{type(generator).__name__} is not a random generator")


def library_generators() -> list[Any]:
    """The generators behind `random.random`, `np.random.normal` and `torch.randn`."""
    bit_generator = np.random.mtrand.get_bit_generator()
    shared = [vars(random)["_inst"], np.random.mtrand._rand, bit_generator, bit_generator.seed_seq]
    if torch := sys.modules.get("torch._C"):
        shared.append(torch.default_generator)
    if cuda := sys.modules.get("torch.cuda"):
        shared += cuda.default_generators
    return shared


def _as_list(array: Any) -> Any:
    return np.asarray(array).tolist()
