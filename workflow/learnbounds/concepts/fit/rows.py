"""Some rows of a table, and a sample of bounded size from a stream of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.support.arrays import Bools, Floats, Ints

# A reservoir may grow to this multiple of its size before it is trimmed, since trimming sorts it.
_OVERFILL = 1.5


@dataclass(frozen=True)
class TableRows:
    """Some rows of a table. `numbers` are their positions in it, from 0.

    Rows with equal `groups` belong together. Groups and times are 0 in a table that has none.
    `spare` holds any unused columns that were asked for, with a number for each distinct value.
    """

    values: Floats
    numbers: Ints
    groups: Floats
    times: Floats
    spare: Floats

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, chosen: Bools | Ints | slice) -> "TableRows":
        return TableRows(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def without_values(self) -> "TableRows":
        """The same rows with no columns of `values`, which are then cheap to copy."""
        return replace(self, values=self.values[:, :0])

    @classmethod
    def joined(cls, blocks: Sequence["TableRows"]) -> "TableRows":
        arrays = {
            field.name: np.concatenate([getattr(block, field.name) for block in blocks])
            for field in fields(cls)
        }
        return cls(**arrays)


class Reservoir:
    """Keeps the `size` rows of lowest priority among all that are added.

    With random priorities, those rows are a uniform sample.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._n_held = 0
        self._threshold = np.inf
        self._blocks: list[TableRows] = []
        self._priorities: list[NDArray[Any]] = []

    def add(self, block: TableRows, priorities: NDArray[Any]) -> None:
        wanted = priorities < self._threshold
        if self._blocks and not wanted.any():
            return
        self._blocks.append(block.where(wanted))
        self._priorities.append(priorities[wanted])
        self._n_held += len(self._blocks[-1])
        if self._n_held > _OVERFILL * self._size:
            self._trim()

    def rows(self) -> TableRows:
        """The rows that are kept, by rising priority. At least one block must have been added."""
        self._trim()
        return self._blocks[0]

    def _trim(self) -> None:
        priorities = np.concatenate(self._priorities)
        kept = np.argsort(priorities, kind="stable")[: self._size]
        self._blocks = [TableRows.joined(self._blocks).where(kept)]
        self._priorities = [priorities[kept]]
        self._n_held = len(kept)
        if len(kept) == self._size:
            self._threshold = priorities[kept[-1]]


def evenly_spaced(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """Every so many of the rows, from the first on, so that there are at `most` this many."""
    return rows[:: math.ceil(len(rows) / most)]
