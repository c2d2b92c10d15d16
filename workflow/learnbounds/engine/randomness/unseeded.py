"""Seeds the generators that a user's module makes with no seed, as in `RNG = default_rng()`.

Each job imports the module again. Without a fixed seed, whatever the import draws, such as the
weights of a teacher network, would differ from job to job.

This replaces `numpy.random.bit_generator.randbits`, which is not public. It is the one place where
`default_rng()`, `RandomState()`, `SeedSequence()` and every bit generator get their entropy, and
NumPy has no public hook there. It is a reference to `secrets.randbits` that NumPy took on import,
so replacing that public name has no effect. Wrapping each constructor would miss the names that
were imported earlier, and seeding after the import would be too late for what the import drew.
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
    """Surround an import. Installed code outside `package` still gets its seeds from the system."""
    system_randbits = bit_generator.randbits  # type: ignore[attr-defined]
    original_init = random.Random.__init__
    generators_made = Counter[FrameType]()

    def next_seed(caller: FrameType) -> str:
        """The name of the file that is being imported, and a count within that import."""
        module_frame = _importing_frame(caller)
        generators_made[module_frame] += 1
        parent = module_frame.f_globals.get("__package__") or ""
        file = Path(module_frame.f_code.co_filename).name
        return f"{parent} {file} {generators_made[module_frame]}"

    def repeatable_randbits(count: int) -> Any:
        caller = sys._getframe(1)  # NumPy's compiled functions have no frames of their own.
        if not is_users(caller.f_globals, package):
            return system_randbits(count)
        return random.Random(next_seed(caller)).getrandbits(count)

    def repeatable_init(self: random.Random, x: Any = None) -> None:
        caller = sys._getframe(1)
        if x is None and is_users(caller.f_globals, package):
            x = next_seed(caller)
        original_init(self, x)

    with (
        replaced(bit_generator, "randbits", repeatable_randbits),
        replaced(random.Random, "__init__", repeatable_init),
    ):
        yield


def _importing_frame(caller: FrameType) -> FrameType:
    """The innermost frame that runs the top level of a module, or else `caller` itself."""
    for frame, _line in traceback.walk_stack(caller):
        if frame.f_code.co_name == "<module>":
            return frame
    return caller
