"""Random generators that depend on a cell's own coordinates and on nothing else.

Each generator is seeded by the hash of a text. A change to those texts would change every draw.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.support.files import content_digest


def random_stream(
    seed: int, purpose: str, *coordinates: float, replicate: int = 0
) -> np.random.Generator:
    """An independent generator for each seed, purpose, tuple of coordinates and replicate."""
    parts = [str(int(seed)), purpose, *(float(value).hex() for value in coordinates)]
    if replicate:
        parts.append(f"#{replicate}")
    return _generator_from(" ".join(parts))


def cell_stream(seed: int, cell: Mapping[str, Any], replicate: int) -> np.random.Generator:
    """The `rng` of a user's study, whose cell has named values of any kind, in any order."""
    return _generator_from(ascii([seed, cell_identity(cell), replicate]))


def cell_identity(cell: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The cell's sorted items. A file counts by its content, so moving it changes no draw."""
    items = [
        (key, content_digest(value) if isinstance(value, Path) else value)
        for key, value in cell.items()
    ]
    return sorted(items)


def _generator_from(text: str) -> np.random.Generator:
    entropy = int.from_bytes(hashlib.sha256(text.encode()).digest())
    return np.random.Generator(np.random.PCG64(entropy))
