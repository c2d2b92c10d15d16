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


class Handle(ABC):
    """A user's generator, and the state in which it was found."""

    def __init__(self, generator: Any) -> None:
        self.generator = generator
        self.found = self.state()
        text = json.dumps(self.found, sort_keys=True, default=lambda a: np.asarray(a).tolist())
        self._found_digest = hashlib.sha256(text.encode()).digest()

    def seed_for(self, row_digest: bytes) -> None:
        """Two generators then draw alike only if they would have done so as they were found."""
        self._seed(int.from_bytes(hashlib.sha256(row_digest + self._found_digest).digest()))

    @abstractmethod
    def state(self) -> Any: ...

    @abstractmethod
    def restore(self, state: Any) -> None: ...

    @abstractmethod
    def _seed(self, entropy: int) -> None: ...

    @abstractmethod
    def mark(self) -> Callable[[], bool]:
        """A quick test that nothing else has drawn from it since now. The test itself may."""


class _BitGenerator(Handle):
    """It has all the state of the `Generator` that holds it."""

    def state(self) -> Any:
        return self.generator.state

    def restore(self, state: Any) -> None:
        self.generator.state = state

    def _seed(self, entropy: int) -> None:
        self.restore(type(self.generator)(entropy).state)

    def mark(self) -> Callable[[], bool]:
        draw, draw_from_copy = self.generator.random_raw, copy.deepcopy(self.generator).random_raw
        return lambda: draw() == draw_from_copy()


class _RandomState(Handle):
    """Its bit generator has a handle of its own. That leaves the normal draw that it keeps back."""

    def state(self) -> Any:
        return self.generator.get_state(legacy=False)

    def restore(self, state: Any) -> None:
        self.generator.set_state(state)

    def _seed(self, entropy: int) -> None:
        if (state := self.state())["has_gauss"]:
            self.restore(state | {"has_gauss": 0})

    def mark(self) -> Callable[[], bool]:
        return lambda: True


class _SeedSequence(Handle):
    """Only what it spawns changes. As a seed, it stays as constant as a number would."""

    def state(self) -> Any:
        return self.generator.state

    def restore(self, state: Any) -> None:
        pool = self.generator.pool
        np.random.SeedSequence.__init__(self.generator, **state)  # Its fields are read-only.
        self.generator.pool[:] = pool

    def _seed(self, entropy: int) -> None:
        self.restore(self.found | {"spawn_key": (entropy,)})

    def mark(self) -> Callable[[], bool]:
        children = self.generator.n_children_spawned
        return lambda: self.generator.n_children_spawned == children


class _Random(Handle):
    def state(self) -> Any:
        return random.Random.getstate(self.generator)

    def restore(self, state: Any) -> None:
        random.Random.setstate(self.generator, state)

    def _seed(self, entropy: int) -> None:
        random.Random.seed(self.generator, entropy)

    def mark(self) -> Callable[[], bool]:
        twin = random.Random()
        twin.setstate(self.state())
        return lambda: random.Random.random(self.generator) == twin.random()


class _TorchGenerator(Handle):
    def state(self) -> Any:
        return self.generator.get_state()

    def restore(self, state: Any) -> None:
        self.generator.set_state(state)

    def _seed(self, entropy: int) -> None:
        self.generator.manual_seed(entropy % 2**64)

    def mark(self) -> Callable[[], bool]:
        return lambda: False  # It has no quick test.


def handle_types() -> dict[type, type[Handle]]:
    """By the type of the generator. PyTorch is not imported for this."""
    types: dict[type, type[Handle]] = {
        np.random.BitGenerator: _BitGenerator,
        np.random.RandomState: _RandomState,
        np.random.SeedSequence: _SeedSequence,
        random.Random: _Random,
    }
    if torch := sys.modules.get("torch._C"):
        types[torch.Generator] = _TorchGenerator
    return types


def handle_for(generator: Any) -> Handle:
    kinds = handle_types().items()
    return next(handle(generator) for kind, handle in kinds if issubclass(type(generator), kind))


def global_generators() -> list[Any]:
    """Those behind `random.random`, `np.random.normal` and `torch.randn`, and their parts."""
    python, numpy = vars(random)["_inst"], np.random.mtrand._rand
    shared: list[Any] = [python, numpy, numpy._bit_generator, numpy._bit_generator.seed_seq]
    if torch := sys.modules.get("torch._C"):
        shared.append(torch.default_generator)
    if cuda := sys.modules.get("torch.cuda"):
        shared += cuda.default_generators
    return shared
