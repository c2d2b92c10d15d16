"""A user's table as a fit reads it."""

from collections.abc import Iterator, Mapping

import numpy as np

from learnbounds.concepts.fit.coding import concept_positions, first_levels
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.table import Table

_SAMPLED_TIMES = 50_000


class EvenSample:
    """Evenly spaced rows of all that are added: `most`, or at least half as many."""

    def __init__(self, columns: int, most: int) -> None:
        self._parts, self._most = [np.empty((0, columns))], most
        self._added, self._stride = 0, 1

    def add(self, block: Floats) -> None:
        self._parts.append(block[-self._added % self._stride :: self._stride].copy())
        self._added += len(block)
        while self._added / self._stride > self._most:
            self._parts, self._stride = [self.rows()[::2].copy()], 2 * self._stride

    def rows(self) -> Floats:
        return np.vstack(self._parts)


def fitted_positions(positions: Mapping[str, Ints]) -> list[Ints]:
    """Each concept's places among the columns that are fitted, from those among a model's."""
    kept = ~first_levels(positions)
    return [np.cumsum(kept)[own[kept[own]]] - 1 for own in positions.values()]


class FitTable:
    """The table's roles are inputs, then outputs or a label, then any concepts, groups and time.

    `concepts` leaves out the first level of a text concept, which the other levels determine.
    `positions` gives the place there of each of the table's concepts.
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self.inputs, self.responses, *_ = table.names.values()
        self.groups, self.time = (
            next(iter(table.names.get(r, [])), None) for r in ("groups", "time")
        )
        every = table.names.get("concepts", [])
        for name in table.columns.get("concepts", []):
            if len(table.levels.get(name, [])) == 1:
                raise InputError(f"column {name!r} is constant, so it tells nothing; leave it out")
        positions = concept_positions(every, table.levels)
        kept = ~first_levels(positions)
        self.concepts = [name for name, keep in zip(every, kept, strict=True) if keep]
        self.positions = fitted_positions(positions)
        self.required = len(self.inputs) + len(self.responses)
        self._kept = np.append(np.ones(self.required, dtype=bool), kept)
        self.n_dropped, self.gaps = 0, np.zeros(self._kept.sum(), dtype=np.int64)

    def blocks(self) -> Iterator[tuple[Floats, Floats]]:
        """The values, and any group and time, of the rows that lack nothing but concepts.

        Once they are read, `n_dropped` counts the other rows, and `gaps` each column's.
        """
        self.n_dropped, self.gaps = 0, np.zeros_like(self.gaps)
        for block in self._table.blocks():
            values, keys = np.split(block, [len(self._kept)], axis=1)
            values = values if self._kept.all() else values[:, self._kept]
            if np.isnan(block).any():
                missing = np.isnan(values)
                usable = ~(missing[:, : self.required].any(axis=1) | np.isnan(keys).any(axis=1))
                self.gaps += missing.sum(axis=0)
                self.n_dropped += int(np.sum(~usable))
                values, keys = values[usable], keys[usable]
            if len(values):
                yield values, keys

    def splitter(self, folds: int) -> Splitter:
        """With a time, this reads the table once to find the periods."""
        if self.time is None:
            return Splitter(folds, self.groups is not None)
        times = EvenSample(1, _SAMPLED_TIMES)
        for _, keys in self.blocks():
            times.add(keys[:, -1:])
        return Splitter(folds, self.groups is not None, times.rows()[:, 0])
