"""A user's table as a fit reads it."""

from collections.abc import Callable, Generator, Sequence

import numpy as np

from learnbounds.concepts.fit.coding import concept_positions, first_levels, fitted_positions
from learnbounds.concepts.fit.groupings import NEIGHBOUR_BLOCKS, Grouping, Neighbours
from learnbounds.concepts.fit.rows import Reservoir, TableRows
from learnbounds.concepts.fit.shuffling import scrambled
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.table import Table

# The periods are cut at quantiles of a sample of this many times.
_SAMPLED_TIMES = 50_000


class FitTable:
    """Reads a table's usable rows, with their groups and times.

    The table's roles must be inputs, then outputs or a label, then any concepts, groups and time.

    Parameters
    ----------
    grouping : optional
        Stands in for a column of groups.
    spare : optional
        The positions of any unused columns to read as well.
    watcher : optional
        Is called with each block of rows as it is read.

    Attributes
    ----------
    inputs, responses, concepts : lists
        The names of the columns of each block's `values`. `concepts` leaves out the first level of
        a text concept, which the other levels determine.
    positions : list
        Each of the table's concepts' positions in `concepts`.
    n_required : int
        The number of inputs and responses. A row that lacks one of those is dropped.
    groups, time : str or None
        The names of what keeps rows together.
    n_read, n_dropped, n_missing
        Once the rows are read: how many there were, how many were dropped, and how many values
        each column lacked.
    """

    def __init__(
        self,
        table: Table,
        grouping: Grouping | None = None,
        spare: Sequence[int] = (),
        watcher: Callable[[TableRows], None] | None = None,
    ) -> None:
        _refuse_single_levels(table)
        self._table = table
        self._watcher = watcher
        self.inputs, self.responses, *_ = table.names.values()
        self.n_required = len(self.inputs) + len(self.responses)

        all_concepts = table.names.get("concepts", [])
        positions = concept_positions(all_concepts, table.levels)
        is_fitted = ~first_levels(positions)
        self.concepts = [name for name, kept in zip(all_concepts, is_fitted, strict=True) if kept]
        self.positions = fitted_positions(positions)
        self._is_fitted = np.append(np.ones(self.n_required, dtype=bool), is_fitted)
        self.n_columns = self.n_required + len(self.concepts)

        self.groups = grouping.name if grouping else _column_in_role(table, "groups")
        self.time = _column_in_role(table, "time")
        self._spare = grouping.spare if grouping else spare
        self.grouping = grouping
        if isinstance(grouping, Neighbours):
            self.grouping = Neighbours(self._edges())
        self._reset_counts()

    @property
    def is_series(self) -> bool:
        """Whether the rows follow each other, either in `time` or as the table has them."""
        in_order = isinstance(self.grouping, Neighbours) and not self.grouping.by_class
        return self.time is not None or in_order

    def series_keys(self, rows: TableRows) -> Floats | Ints:
        """The values that put the rows of a series in order."""
        return rows.numbers if self.time is None else rows.times

    def blocks(self) -> Generator[TableRows, None, None]:
        """Read the table from its start, and give the rows that lack nothing but concepts."""
        self._reset_counts()
        for cells in self._table.blocks(self._spare):
            block = self._as_rows(cells, numbers=self.n_read + np.arange(len(cells)))
            self.n_read += len(block)
            if np.isnan(cells).any():
                block = self._drop_incomplete(block)
            if len(block):
                if self._watcher:
                    self._watcher(block)
                yield block

    def splitter(self, folds: int) -> Splitter:
        """A splitter for these rows. If there is a time, this reads the table to find periods."""
        times = None if self.time is None else self._sampled_times()
        if isinstance(self.grouping, Neighbours):
            return Splitter(NEIGHBOUR_BLOCKS, grouped=True, times=times, blocked=True)
        return Splitter(folds, grouped=self.groups is not None, times=times)

    def _reset_counts(self) -> None:
        self.n_read = 0
        self.n_dropped = 0
        self.n_missing = np.zeros(self.n_columns, dtype=np.int64)

    def _as_rows(self, cells: Floats, numbers: Ints) -> TableRows:
        first_spare = cells.shape[1] - len(self._spare)
        values, keys, spare = np.split(cells, [len(self._is_fitted), first_spare], axis=1)
        groups = times = np.zeros(len(cells))
        if self.grouping:
            groups = self.grouping.groups(numbers, spare)
        elif self.groups is not None:
            groups = keys[:, 0]
        if self.time is not None:
            times = keys[:, -1]
        if not self._is_fitted.all():
            values = values[:, self._is_fitted]
        return TableRows(values, numbers, groups, times, spare)

    def _drop_incomplete(self, block: TableRows) -> TableRows:
        missing = np.isnan(block.values)
        dropped = missing[:, : self.n_required].any(axis=1)
        dropped |= np.isnan(block.groups) | np.isnan(block.times)
        self.n_missing += missing.sum(axis=0)
        self.n_dropped += int(dropped.sum())
        return block.where(~dropped)

    def _sampled_times(self) -> Floats:
        sample = Reservoir(_SAMPLED_TIMES)
        for block in self.blocks():
            sample.add(block.without_values(), scrambled(block.numbers))
        if self.n_dropped == self.n_read:
            return np.empty(0)
        return sample.rows().times

    def _edges(self) -> tuple[int, ...]:
        """The `edges` of `Neighbours`, which take one reading of the table."""
        n_classes = len(self._table.classes)
        n_rows = 0
        last_label = np.nan
        # The rows at which the label changes. A table that is sorted by class has one per class.
        starts: list[int] = []
        for cells in self._table.blocks():
            labels = cells[:, len(self.inputs)]
            known = np.flatnonzero(~np.isnan(labels))
            if len(known) and len(starts) <= n_classes:
                changes = known[np.diff(labels[known], prepend=last_label) != 0]
                starts += (n_rows + changes).tolist()
                last_label = labels[known[-1]]
            n_rows += len(cells)
        if len(starts) <= n_classes:
            return (0, *starts[1:], n_rows)
        return (0, n_rows)


def _column_in_role(table: Table, role: str) -> str | None:
    names = table.names.get(role)
    return names[0] if names else None


def _refuse_single_levels(table: Table) -> None:
    for name in table.columns.get("concepts", []):
        if len(table.levels.get(name, [])) == 1:
            raise InputError(f"column {name!r} is constant, so it tells nothing; leave it out")
