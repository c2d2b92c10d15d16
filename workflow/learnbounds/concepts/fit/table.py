"""A user's table as a fit reads it."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from learnbounds.concepts.fit.coding import concept_positions, first_levels
from learnbounds.concepts.fit.groupings import STRETCHES, Grouping, Neighbours
from learnbounds.concepts.fit.rows import Block, Sample, scrambled
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.table import Table

_SAMPLED_TIMES = 50_000


def fitted_positions(positions: Mapping[str, Ints]) -> list[Ints]:
    """Each concept's places among the columns that are fitted, from those among a model's."""
    kept = ~first_levels(positions)
    return [np.cumsum(kept)[own[kept[own]]] - 1 for own in positions.values()]


class FitTable:
    """The table's roles are inputs, then outputs or a label, then any concepts, groups and time.

    `concepts` leaves out the first level of a text concept, which the other levels determine.
    `positions` gives the place there of each of the table's concepts. A `grouping` stands in for
    a column of groups. Blocks have the keys of the `spare` columns, and a `watcher` sees each.
    """

    def __init__(
        self,
        table: Table,
        grouping: Grouping | None = None,
        spare: Sequence[int] = (),
        watcher: Callable[[Block], None] | None = None,
    ) -> None:
        self._table, self._watcher = table, watcher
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
        self.n_read = self.n_dropped = 0
        self.gaps = np.zeros(self._kept.sum(), dtype=np.int64)
        self.grouping, self._spare = grouping, grouping.spare if grouping else spare
        if isinstance(grouping, Neighbours):
            self.grouping = Neighbours(self._edges())
        if grouping:
            self.groups = grouping.name

    @property
    def is_series(self) -> bool:
        """Whether the rows follow each other in `time`, or else as the table has them."""
        in_order = isinstance(self.grouping, Neighbours) and not self.grouping.by_class
        return self.time is not None or in_order

    def places(self, block: Block) -> Floats | Ints:
        """What orders the rows of a series."""
        return block.numbers if self.time is None else block.times

    def blocks(self) -> Generator[Block, None, None]:
        """The rows that lack nothing but concepts.

        Once they are read, `n_dropped` counts the others of all `n_read`, and `gaps` each column's.
        """
        self.n_read, self.n_dropped, self.gaps = 0, 0, np.zeros_like(self.gaps)
        for cells in self._table.blocks(self._spare):
            block = self._block(cells, self.n_read + np.arange(len(cells)))
            self.n_read += len(block)
            if np.isnan(cells).any():
                missing = np.isnan(block.values)
                dropped = missing[:, : self.required].any(axis=1)
                dropped |= np.isnan(block.groups) | np.isnan(block.times)
                self.gaps += missing.sum(axis=0)
                self.n_dropped += int(dropped.sum())
                block = block.where(~dropped)
            if len(block):
                if self._watcher:
                    self._watcher(block)
                yield block

    def splitter(self, folds: int) -> Splitter:
        """With a time, this reads the table once to find the periods."""
        times = None if self.time is None else self._sampled_times()
        if isinstance(self.grouping, Neighbours):
            return Splitter(STRETCHES, grouped=True, times=times, stretches=True)
        return Splitter(folds, self.groups is not None, times)

    def _block(self, cells: Floats, numbers: Ints) -> Block:
        chosen = cells.shape[1] - len(self._spare)
        values, keys, spare = np.split(cells, [len(self._kept), chosen], axis=1)
        groups = times = np.zeros(len(cells))
        if self.grouping:
            groups = self.grouping.groups(numbers, spare)
        elif self.groups is not None:
            groups = keys[:, 0]
        if self.time is not None:
            times = keys[:, -1]
        values = values if self._kept.all() else values[:, self._kept]
        return Block(values, numbers, groups, times, spare)

    def _sampled_times(self) -> Floats:
        sample, rows = Sample(_SAMPLED_TIMES), 0
        for block in self.blocks():
            sample.add(replace(block, values=block.values[:, :0]), scrambled(block.numbers))
            rows += len(block)
        return sample.rows().times if rows else np.empty(0)

    def _edges(self) -> tuple[int, ...]:
        """Reads the table once, for the `edges` of `Neighbours`."""
        classes, rows, last = len(self._table.classes), 0, np.nan
        starts: list[int] = []
        for cells in self._table.blocks():
            labels = cells[:, len(self.inputs)]
            known = np.flatnonzero(~np.isnan(labels))
            if len(known) and len(starts) <= classes:
                changes = known[np.diff(labels[known], prepend=last) != 0]
                starts += (rows + changes).tolist()
                last = labels[known[-1]]
            rows += len(cells)
        is_sorted_by_class = len(starts) <= classes
        return (0, *starts[1:], rows) if is_sorted_by_class else (0, rows)
