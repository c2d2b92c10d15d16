"""Calls a study's simulation on a table of rows."""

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

# The column of measured times. No variable's name starts with an underscore.
SECONDS = "_seconds"


class ResultColumns:
    """The values of a table's rows, which fill in model by model.

    A column holds floats, or objects once a row has a `LabelledArray` there.
    """

    def __init__(self, rows: CellTable) -> None:
        self.columns: dict[str, NDArray[Any]] = {}
        self.with_arrays: list[str] = []
        self._layouts: dict[str, ArrayLayout] = {}
        self._array_numbers = 0
        self.done = np.zeros(len(rows[REPLICATE]), dtype=bool)

    def record(self, rows: Any, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name not in self.columns:
                self.columns[name] = np.full(len(self.done), np.nan)
            if type(value) is not float and _has_arrays(value):
                value = self._arrays(name, value)
            self.columns[name][rows] = value
        self.done[rows] = True

    def _arrays(self, name: str, value: Any) -> NDArray[Any]:
        """One result or several, ready for their column. Equal layouts become one object."""
        results = np.array(value, dtype=object, ndmin=1)
        for index, result in enumerate(results):
            if isinstance(result, LabelledArray):
                layout = self._layouts.setdefault(result.layout.key, result.layout)
                results[index] = LabelledArray(result.values, layout)
                if name not in self.with_arrays:
                    self.with_arrays.append(name)
                    self.columns[name] = self.columns[name].astype(object)
                    self._array_numbers += len(self.done) * layout.size
                    check_size(name, self._array_numbers)
        return results

    def record_each(self, rows: Sequence[int], values: Sequence[Mapping[str, Any]]) -> None:
        """Many single rows. Neighbours with the same results are recorded together, for speed."""
        for names, group in groupby(range(len(rows)), lambda index: values[index].keys()):
            indices = list(group)
            part = slice(indices[0], indices[-1] + 1)
            self.record(np.array(rows[part]), {n: [v[n] for v in values[part]] for n in names})


def _has_arrays(value: Any) -> bool:
    if isinstance(value, list):
        return LabelledArray in map(type, value)
    return isinstance(value, LabelledArray) or (
        isinstance(value, np.ndarray) and value.dtype == object
    )


def row_values(columns: Mapping[str, NDArray[Any]], row: int) -> dict[str, float]:
    """Each number that the study returned for a row, by a name, for comparing two calls."""
    values: dict[str, float] = {}
    for name, column in columns.items():
        if not name.startswith("_"):
            values |= named_entries(name, column.item(row))
    return values
