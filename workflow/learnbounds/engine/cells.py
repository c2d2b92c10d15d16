"""Calls a study's simulation on a table of rows."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np

from learnbounds.engine.grid import Coordinates
from learnbounds.engine.streams import GLOBAL_GENERATORS
from learnbounds.engine.study import Simulation, cell_label
from learnbounds.engine.sweep import REPLICATE
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.paths import user_path

# The column of measured times. No variable's name starts with an underscore.
SECONDS = "_seconds"
_MANY_CALLS, _QUICK_SECONDS = 1000, 2e-4


class Columns:
    """The values of a table's rows, which fill in model by model."""

    def __init__(self, rows: Coordinates) -> None:
        self.columns: dict[str, Floats] = {}
        self.done = np.zeros(len(rows[REPLICATE]), dtype=bool)

    def record(self, rows: Any, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if name not in self.columns:
                self.columns[name] = np.full(len(self.done), np.nan)
            self.columns[name][rows] = value
        self.done[rows] = True

    def record_each(self, rows: Sequence[int], values: Sequence[Mapping[str, Any]]) -> None:
        """Many single rows. Neighbours with the same results are recorded together, for speed."""
        for names, group in groupby(range(len(rows)), lambda index: values[index].keys()):
            indices = list(group)
            part = slice(indices[0], indices[-1] + 1)
            self.record(np.array(rows[part]), {n: [v[n] for v in values[part]] for n in names})


class Outcomes(Columns):
    """`folders` are those of the `Path` axes, whose values the function gets as whole paths."""

    def __init__(
        self,
        simulation: Simulation,
        rows: Coordinates,
        arguments: Mapping[str, Any],
        folders: Mapping[str, Path] | None = None,
    ) -> None:
        super().__init__(rows)
        self.simulation, self.rows, self.arguments = simulation, rows, arguments
        self.folders = folders or {}
        self._items = [(a, column.item) for a, column in rows.items() if a != simulation.along]
        self._quick_calls = 0.0
        self._function = simulation.function

    def models(self) -> Iterator[slice]:
        return models(self.rows, self.simulation.along, self.done)

    def simulate(self, model: slice) -> None:
        self.record(model, self.call(model))

    def call(self, model: slice) -> Mapping[str, Any]:
        """Seeding the global generators would be half the time of a trivial call.

        So it stops after many quick calls, if the last did not use them. Should a later one, it is
        made again, and it and all after it are seeded.
        """
        keywords = {axis: item(model.start) for axis, item in self._items}
        keywords |= self.arguments
        for axis, folder in self.folders.items():
            keywords[axis] = folder / user_path(keywords[axis])
        if self._quick_calls > _MANY_CALLS:
            is_valid = True
            try:
                values = self._timed(keywords, model)
            except Exception:
                if is_valid := GLOBAL_GENERATORS.are_unused():
                    raise
            if is_valid and GLOBAL_GENERATORS.are_unused():
                return values
            self._quick_calls = -math.inf
        GLOBAL_GENERATORS.seed(keywords, self.simulation.as_written)
        if is_last := self._quick_calls == _MANY_CALLS:
            GLOBAL_GENERATORS.mark()
        start = time.perf_counter()
        values = self._timed(keywords, model)
        self._quick_calls += time.perf_counter() - start < _QUICK_SECONDS
        if is_last and not GLOBAL_GENERATORS.are_unused():
            self._quick_calls = -math.inf
        return values

    def _timed(self, keywords: dict[str, Any], model: slice) -> Mapping[str, Any]:
        if (along := self.simulation.along) and along in self.rows:
            keywords = {**keywords, along: self.rows[along][model]}
        start = time.perf_counter()
        values: dict[str, Any] = self._function(**keywords)
        if self.simulation.seconds is None:
            values[SECONDS] = time.perf_counter() - start
        return values

    def label(self, row: int) -> str:
        return row_label(self.rows, row)


def models(rows: Coordinates, along: str | None, done: Bools) -> Iterator[slice]:
    """The runs of rows that one call computes, less those that are `done`."""
    changes = done[1:] != done[:-1]
    for axis, column in rows.items():
        if axis != along:
            changes |= column[1:] != column[:-1]
    bounds = [0, *(np.flatnonzero(changes) + 1).tolist(), len(done)]
    return (slice(start, stop) for start, stop in pairwise(bounds) if not done[start])


def row_values(columns: Mapping[str, Floats], row: int) -> dict[str, float]:
    """Each number that the study returned for a row, by a name, for comparing two calls."""
    return {name: column.item(row) for name, column in columns.items() if not name.startswith("_")}


def row_label(rows: Coordinates, row: SupportsIndex) -> str:
    cell = {axis: column[row] for axis, column in rows.items()}
    return cell_label({axis: value for axis, value in cell.items() if axis != REPLICATE or value})
