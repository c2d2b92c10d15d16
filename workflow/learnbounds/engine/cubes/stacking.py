"""Gathers one result from all the stored rows of a sweep into a single array."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.results.joining import LayoutMatcher, check_size
from learnbounds.engine.results.labelled import ArrayLayout, LabelledArray, as_labelled, is_absent
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError


class SimulatedRows(NamedTuple):
    """Some rows of a sweep, such as those of a shard, and their `positions` in `Sweep.rows`.

    `read` returns the column of one of the results in `names`.
    """

    positions: Ints
    names: Collection[str]
    read: Callable[[str], NDArray[Any]]


class _StoredColumn(NamedTuple):
    positions: Ints
    results: NDArray[Any]


class StackedRows:
    """All the rows of a sweep, which `tables` hold in parts."""

    def __init__(self, sweep: Sweep, tables: Sequence[SimulatedRows] = ()) -> None:
        self._sweep = sweep
        self._tables = tables
        self._matcher = LayoutMatcher(self._describe_row)
        self._numbers_by_name: dict[str, int] = {}

    def layout(self, name: str) -> ArrayLayout:
        """The layout of a result, which is known once that result has been read."""
        return self._matcher.layout(name)

    def read(self, name: str) -> Floats:
        """Return a result along the replicate, the sweep's dimensions and then its own.

        It is NaN in the rows that are not stored.
        """
        tables = [table for table in self._tables if name in table.names]
        columns = [_StoredColumn(table.positions, table.read(name)) for table in tables]
        if self.layout(name).dims or any(column.results.dtype == object for column in columns):
            return self._stack_arrays(name, columns)
        values = np.full(self._sweep.rows.shape, np.nan)
        for column in columns:
            values.flat[column.positions] = column.results
        return values

    def add(self, name: str, result: LabelledArray, position: int) -> None:
        """Refuse a row's result if it disagrees with earlier ones, or makes the cube too large."""
        if is_absent(result):
            return
        layout = result.layout
        try:
            self._matcher.add(name, layout, position)
            if layout.dims and name not in self._numbers_by_name:
                self._numbers_by_name[name] = self._sweep.rows.size * layout.size
                check_size(name, sum(self._numbers_by_name.values()))
        except InputError as error:
            raise InputError(f"{self._sweep.name}: {error}") from None

    def _stack_arrays(self, name: str, columns: list[_StoredColumn]) -> Floats:
        results = {}
        for column in columns:
            pairs = zip(column.positions.tolist(), column.results.tolist(), strict=True)
            for position, result in pairs:
                if isinstance(result, LabelledArray) or not is_absent(result):
                    results[position] = as_labelled(result)
        # In the grid's order, so that the cube does not depend on which shard has which row.
        for position in sorted(results):
            self.add(name, results[position], position)
        rows = self._sweep.rows
        shape = self.layout(name).shape
        values = np.full((rows.size, *shape), np.nan)
        for position, result in results.items():
            if not is_absent(result):
                values[position] = self._matcher.values(name, result)
        return values.reshape(*rows.shape, *shape)

    def _describe_row(self, position: int) -> str:
        rows = self._sweep.rows
        table = rows.cells(np.array([position]), rows.varying_keys)
        label = row_label(table, 0)
        # Two replicates of one cell may disagree, so even the first is named.
        if self._sweep.replicates > 1 and table[REPLICATE].item() == 0:
            label = f"{label} {REPLICATE}=0".strip()
        return f" at {label}" if label else ""
