"""Calls a study's simulation on a table of rows."""

import math
import time
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.declaration.parts import Simulation
from learnbounds.engine.randomness.global_generators import GLOBAL_GENERATORS
from learnbounds.engine.results.columns import SECONDS, ResultColumns
from learnbounds.support.arrays import Bools
from learnbounds.support.paths import user_path

_MANY_CALLS, _QUICK_SECONDS = 1000, 2e-4


class Simulator(ResultColumns):
    """`folders` are those of the `Path` axes, whose values the function gets as whole paths."""

    def __init__(
        self,
        simulation: Simulation,
        rows: CellTable,
        arguments: Mapping[str, Any],
        folders: Mapping[str, Path] | None = None,
    ) -> None:
        super().__init__(rows)
        self.simulation, self.rows, self.arguments = simulation, rows, arguments
        self.folders = folders or {}
        self._items = [(a, column.item) for a, column in rows.items() if a != simulation.along]
        self._optional = [axis for axis in simulation.optional if axis in rows]
        self._quick_calls = 0.0
        self._function = simulation.function

    def models(self) -> Iterator[slice]:
        return pending_calls(self.rows, self.simulation.along, self.done)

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
            if keywords.get(axis) is not None:
                keywords[axis] = folder / user_path(keywords[axis])
        for axis in self._optional:
            if keywords.get(axis) is None:
                keywords.pop(axis, None)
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


def pending_calls(rows: CellTable, along: str | None, done: Bools) -> Iterator[slice]:
    """The runs of rows that one call computes, less those that are `done`."""
    changes = done[1:] != done[:-1]
    for axis, column in rows.items():
        if axis != along:
            changes |= column[1:] != column[:-1]
    bounds = [0, *(np.flatnonzero(changes) + 1).tolist(), len(done)]
    return (slice(start, stop) for start, stop in pairwise(bounds) if not done[start])
