"""Gathers one result from all the stored rows of a sweep."""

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
    """Rows of a sweep, at flat `positions`. `read` gives the column for one of `names`."""

    positions: Ints
    names: Collection[str]
    read: Callable[[str], NDArray[Any]]


class StackedRows:
    """The rows of a sweep. A result's `layout` is known once it has been read."""

    def __init__(self, sweep: Sweep, tables: Sequence[SimulatedRows] = ()) -> None:
        self._sweep, self._tables = sweep, tables
        self._joined = LayoutMatcher(self._place)
        self._sizes: dict[str, int] = {}

    def layout(self, name: str) -> ArrayLayout:
        return self._joined.layout(name)

    def read(self, name: str) -> Floats:
        """Along the replicate, the sweep's dimensions and the result's own. NaN if not stored."""
        rows = self._sweep.rows
        columns = [(t.positions, t.read(name)) for t in self._tables if name in t.names]
        if not any(column.dtype == object for _, column in columns) and not self.layout(name).dims:
            values = np.full(rows.shape, np.nan)
            for positions, column in columns:
                values.flat[positions] = column
            return values
        results = {
            position: as_labelled(result)
            for positions, column in columns
            for position, result in zip(positions.tolist(), column.tolist(), strict=True)
            if isinstance(result, LabelledArray) or not is_absent(result)
        }
        # In the grid's order, so that the cube does not depend on which shard has which row.
        for position in sorted(results):
            self.add(name, results[position], position)
        shape = self.layout(name).shape
        values = np.full((rows.size, *shape), np.nan)
        for position, result in results.items():
            if not is_absent(result):
                values[position] = self._joined.values(name, result)
        return values.reshape(*rows.shape, *shape)

    def add(self, name: str, result: LabelledArray, position: int) -> None:
        """Refuse a row's result unless it fits those before it, and the cube."""
        if is_absent(result):
            return
        sweep, layout = self._sweep, result.layout
        try:
            self._joined.add(name, layout, position)
            if layout.dims and name not in self._sizes:
                self._sizes[name] = sweep.rows.size * layout.size
                check_size(name, sum(self._sizes.values()))
        except InputError as error:
            raise InputError(f"{sweep.name}: {error}") from None

    def _place(self, position: int) -> str:
        rows = self._sweep.rows
        keys = [key for key, span in rows.spans.items() if span]
        cell = rows.cells(np.array([position]), keys)
        label = row_label(cell, 0)
        if rows.shape[0] > 1 and not cell[REPLICATE][0]:
            label = f"{label} {REPLICATE}=0".strip()
        return f" at {label}" if label else ""
