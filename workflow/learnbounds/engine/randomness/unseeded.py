"""Seeds the generators that a user's module makes with no seed, as in `RNG = default_rng()`.

Each job imports the module again, and would otherwise have other draws and another fixed teacher.
"""

import random
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from numpy.random import bit_generator

from learnbounds.engine.randomness.references import is_users
from learnbounds.support.patching import replaced


@contextmanager
def repeatable_entropy(package: str) -> Iterator[None]:
    """For an import. Installed code outside `package` still gets its seeds from the system."""
    system_bits, initialise = bit_generator.randbits, random.Random.__init__  # type: ignore[attr-defined]
    generators_made = Counter[FrameType]()

    def next_seed(caller: FrameType) -> str:
        """From the name of the file that is being imported, and a count within that import."""
        stack = (frame for frame, _ in traceback.walk_stack(caller))
        top = next((frame for frame in stack if frame.f_code.co_name == "<module>"), caller)
        generators_made[top] += 1
        parent, file = top.f_globals.get("__package__") or "", Path(top.f_code.co_filename).name
        return f"{parent} {file} {generators_made[top]}"

    def numpy_bits(count: int) -> Any:
        caller = sys._getframe(1)  # NumPy's compiled functions have no frames.
        if not is_users(caller.f_globals, package):
            return system_bits(count)
        return random.Random(next_seed(caller)).getrandbits(count)

    def initialise_random(self: random.Random, x: Any = None) -> None:
        caller = sys._getframe(1)
        if x is None and is_users(caller.f_globals, package):
            x = next_seed(caller)
        initialise(self, x)

    with (
        replaced(bit_generator, "randbits", numpy_bits),
        replaced(random.Random, "__init__", initialise_random),
    ):
        yield
