"""Matches the rows of stored shards with the rows that a sweep needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.cubes.stacking import SimulatedRows
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store.reads.inputs import Changes, Header, Shards, depends_on
from learnbounds.store.shards import ROW, Shard, read_header
from learnbounds.store.withdrawals import withdrawn_rows
from learnbounds.support.arrays import Bools, Ints

# Making a set of a longer column would cost more than the quick test saves.
_MAX_LISTED_VALUES = 10_000
# The distinct values of each axis of a table.
ValueSets = dict[str, set[Any]]


class Coverage:
    """The shards that hold rows of a sweep, and the rows that are still `missing`."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.missing = sweep.possible(sweep.rows)
        self.shards: dict[str, Changes] = {}
        # The positions of the missing rows that `--keep` would take from possibly stale shards,
        # and why those shards are not used.
        self.stale_positions: list[Ints] = []
        self.stale_reasons: set[str] = set()
        # The reasons that `--keep` has accepted, for the shards that are used.
        self.kept_reasons: set[str] = set()
        self._values = value_sets({axis: sweep.rows.values[axis] for axis in sweep.simulated_axes})

    def may_want(self, values: ValueSets) -> bool:
        """False if a table surely has none of the sweep's rows. This spares it most shards."""
        shared_axes = self._values.keys() & values.keys()
        return not any(self._values[axis].isdisjoint(values[axis]) for axis in shared_axes)

    def take(self, rows: CellTable, arguments: Mapping[str, Any]) -> tuple[Ints, Ints]:
        """Mark these rows as covered.

        Returns the indices of those that were missing, and their positions in the sweep.
        """
        found, positions = self.sweep.locate(rows, arguments)
        is_new: Bools = self.missing.flat[positions]
        self.missing.flat[positions] = False
        return np.flatnonzero(found)[is_new], positions[is_new]


def value_sets(table: CellTable) -> ValueSets:
    return {
        axis: set(column.ravel().tolist())
        for axis, column in table.items()
        if column.size <= _MAX_LISTED_VALUES
    }


def usable_rows(
    study: Study, shard: Shard, header: Header, changes: Changes
) -> tuple[Ints, CellTable]:
    """The indices of a shard's rows that still count, and those rows.

    A row counts unless the study has withdrawn it, or it depends on a file that has changed.
    """
    count = shard.row_count
    rows: dict[str, Any] = dict(shard.coordinates)
    # Format 1 had no replicates, so its rows are first ones.
    rows.setdefault(REPLICATE, np.zeros(count, dtype=np.int64))
    usable = np.ones(count, dtype=bool)
    for withdrawn in withdrawn_rows(study, shard, header).values():
        usable &= ~withdrawn
    if changes.reads:
        numbers = shard.values(ROW) if ROW in shard.names else np.arange(count)
        usable &= ~depends_on(header, changes.reads, numbers)
    for axis, changed in changes.paths.items():
        usable &= ~np.isin(rows[axis], changed)
    if not usable.all():
        rows = {axis: column[usable] for axis, column in rows.items()}
    return np.flatnonzero(usable), rows


def read_simulated(sweep: Sweep, results: Path, shards: Shards) -> list[SimulatedRows]:
    """The rows that each shard gives to a sweep. Where two have a row, the first one gives it."""
    coverage = Coverage(sweep)

    def rows_of(name: str) -> SimulatedRows:
        shard = Shard(results / name)
        header = read_header(results / name)
        usable, rows = usable_rows(sweep.study, shard, header, shards[name])
        taken, positions = coverage.take(rows, header["arguments"])
        chosen = usable[taken]
        return SimulatedRows(positions, shard.names, lambda column: shard.values(column)[chosen])

    return [rows_of(name) for name in shards]
