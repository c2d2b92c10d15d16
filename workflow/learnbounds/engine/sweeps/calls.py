"""Calls a study's simulation on the rows of a table.

One call computes one row. If the study takes an axis whole (its option `along`), one call computes
the neighbouring rows that differ only in that axis.
"""

import time
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.declaration.parts import Simulation
from learnbounds.engine.randomness.global_generators import GLOBAL_GENERATORS
from learnbounds.engine.results.columns import SECONDS
from learnbounds.support.arrays import Bools
from learnbounds.support.paths import user_path

# A call that takes less than this is so quick that seeding is a large share of its time.
_QUICK_SECONDS = 2e-4
# After so many quick calls, it is worth testing whether the study needs that seeding.
_MANY_CALLS = 1000


def pending_calls(rows: CellTable, along: str | None, done: Bools) -> Iterator[slice]:
    """Yield the rows of each call that is still needed, which leaves out those that are `done`."""
    starts_call = done[1:] != done[:-1]
    for axis, column in rows.items():
        if axis != along:
            starts_call |= column[1:] != column[:-1]
    bounds = [0, *(np.flatnonzero(starts_call) + 1).tolist(), len(done)]
    return (slice(start, stop) for start, stop in pairwise(bounds) if not done[start])


class Simulator:
    """Computes rows of a table, all with the settings and the seed in `arguments`.

    `folders` has the folder of each `Path` axis, whose values the function gets as whole paths.

    The global generators are seeded before each call, but that would be half the time of a trivial
    call. So after many quick calls, the seeding stops if the last one did not use them. Should a
    later call use them, it is made again with seeding, and so is every call after it.
    """

    def __init__(
        self,
        simulation: Simulation,
        rows: CellTable,
        arguments: Mapping[str, Any],
        folders: Mapping[str, Path] | None = None,
    ) -> None:
        self._simulation = simulation
        self._rows = rows
        self._arguments = arguments
        self._folders = folders or {}
        self._single_columns = {
            axis: column for axis, column in rows.items() if axis != simulation.along
        }
        self._optional_axes = [axis for axis in simulation.optional if axis in rows]
        self._quick_calls = 0
        self._needs_seeding = False

    def call(self, rows: slice) -> Mapping[str, Any]:
        """Return the results of one of the `pending_calls`."""
        keywords = self._keywords(rows.start)
        if self._needs_seeding or self._quick_calls <= _MANY_CALLS:
            return self._seeded_call(keywords, rows)
        try:
            results = self._timed_call(keywords, rows)
        except Exception:
            if GLOBAL_GENERATORS.are_unused():
                raise
        else:
            if GLOBAL_GENERATORS.are_unused():
                return results
        self._needs_seeding = True
        return self._seeded_call(keywords, rows)

    def _keywords(self, row: int) -> dict[str, Any]:
        """The arguments of the call that starts at this row, except an axis that comes whole."""
        keywords = {axis: column.item(row) for axis, column in self._single_columns.items()}
        keywords |= self._arguments
        for axis, folder in self._folders.items():
            if keywords.get(axis) is not None:
                keywords[axis] = folder / user_path(keywords[axis])
        for axis in self._optional_axes:
            if keywords.get(axis) is None:
                keywords.pop(axis, None)
        return keywords

    def _seeded_call(self, keywords: dict[str, Any], rows: slice) -> Mapping[str, Any]:
        GLOBAL_GENERATORS.seed(keywords, self._simulation.as_written)
        is_test = self._quick_calls == _MANY_CALLS and not self._needs_seeding
        if is_test:
            GLOBAL_GENERATORS.mark()
        start = time.perf_counter()
        results = self._timed_call(keywords, rows)
        if time.perf_counter() - start < _QUICK_SECONDS:
            self._quick_calls += 1
        if is_test and not GLOBAL_GENERATORS.are_unused():
            self._needs_seeding = True
        return results

    def _timed_call(self, keywords: dict[str, Any], rows: slice) -> Mapping[str, Any]:
        """Call the function, and add its time to the results if the study declares none."""
        simulation = self._simulation
        if simulation.along and simulation.along in self._rows:
            keywords = {**keywords, simulation.along: self._rows[simulation.along][rows]}
        start = time.perf_counter()
        results: dict[str, Any] = simulation.function(**keywords)
        if simulation.seconds is None:
            results[SECONDS] = time.perf_counter() - start
        return results
