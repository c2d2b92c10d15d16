"""Random streams that depend on a cell's own coordinates and on nothing else."""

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
    return _stream(" ".join([*parts, f"#{replicate}"] if replicate else parts))


def cell_stream(seed: int, cell: Mapping[str, Any], replicate: int) -> np.random.Generator:
    """The same for a user's study, whose cell is named values of any kind, in any order."""
    return _stream(ascii([seed, cell_identity(cell), replicate]))


def cell_identity(cell: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """A file counts by its content, so that moving it changes no draw."""
    return sorted([(k, content_digest(v) if isinstance(v, Path) else v) for k, v in cell.items()])


def _stream(label: str) -> np.random.Generator:
    entropy = int.from_bytes(hashlib.sha256(label.encode()).digest())
    return np.random.Generator(np.random.PCG64(entropy))
