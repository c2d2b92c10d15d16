"""Collects the results of a table of rows, as a column for each result."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.results.entries import named_entries
from learnbounds.engine.results.joining import check_size
from learnbounds.engine.results.labelled import ArrayLayout, LabelledArray

# The column of measured times. No result's name starts with an underscore.
SECONDS = "_seconds"


class ResultColumns:
    """The results of a table of rows, which are filled in call by call.

    A column holds floats, or objects once some row has a `LabelledArray` there. It is NaN in the
    rows that lack the result. `with_arrays` names the columns of objects, and `done` marks the
    rows that have been recorded.
    """

    def __init__(self, rows: CellTable) -> None:
        self.columns: dict[str, NDArray[Any]] = {}
        self.with_arrays: list[str] = []
        self.done = np.zeros(len(rows[REPLICATE]), dtype=bool)
        self._layouts_by_key: dict[str, ArrayLayout] = {}
        self._numbers_in_arrays = 0

    def record(self, rows: Any, values: Mapping[str, Any]) -> None:
        """Record the results of the rows that a slice or an array of indices selects."""
        for name, value in values.items():
            if name not in self.columns:
                self.columns[name] = np.full(len(self.done), np.nan)
            if type(value) is not float and _has_arrays(value):
                value = self._as_objects(name, value)
            self.columns[name][rows] = value
        self.done[rows] = True

    def record_each(self, rows: Sequence[int], values: Sequence[Mapping[str, Any]]) -> None:
        """Record many single rows. For speed, neighbours with the same names go in together."""
        start = 0
        for names, group in groupby(values, key=lambda results: results.keys()):
            neighbours = list(group)
            stop = start + len(neighbours)
            columns = {name: [results[name] for results in neighbours] for name in names}
            self.record(np.array(rows[start:stop]), columns)
            start = stop

    def _as_objects(self, name: str, value: Any) -> NDArray[Any]:
        """Prepare one result or several for their column. Equal layouts become one object."""
        results = np.array(value, dtype=object, ndmin=1)
        for index, result in enumerate(results):
            if isinstance(result, LabelledArray):
                layout = self._layouts_by_key.setdefault(result.layout.key, result.layout)
                results[index] = LabelledArray(result.values, layout)
                if name not in self.with_arrays:
                    self._make_column_of_arrays(name, layout)
        return results

    def _make_column_of_arrays(self, name: str, layout: ArrayLayout) -> None:
        self.with_arrays.append(name)
        self.columns[name] = self.columns[name].astype(object)
        self._numbers_in_arrays += len(self.done) * layout.size
        check_size(name, self._numbers_in_arrays)


def _has_arrays(value: Any) -> bool:
    if isinstance(value, list):
        return LabelledArray in map(type, value)
    if isinstance(value, np.ndarray):
        return bool(value.dtype == object)
    return isinstance(value, LabelledArray)


def row_values(columns: Mapping[str, NDArray[Any]], row: int) -> dict[str, float]:
    """Each number that the study returned for a row, under a name, for comparing two calls."""
    values: dict[str, float] = {}
    for name, column in columns.items():
        if not name.startswith("_"):
            values |= named_entries(name, column.item(row))
    return values
