"""Decides which shards the sweeps need, reusing every stored row.

Simulated rows are reused one by one. Closed forms are stored by blocks of the grid, and are
computed afresh for a new grid, which takes seconds.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnbounds import FORMAT_VERSION
from learnbounds.engine.axes.grid import CellTable, Grid
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.discovery.registry import sweep_spec
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.engine.sweeps.timing import fitted_seconds
from learnbounds.pipeline.outdated import OutdatedOutputs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout, shards
from learnbounds.store.cell_requests import request_for
from learnbounds.store.coverage import Coverage, ValueSets, value_sets
from learnbounds.store.reads.derived import DerivedReads
from learnbounds.store.reads.inputs import Changes
from learnbounds.store.shard_columns import as_json
from learnbounds.store.simulations import Store
from learnbounds.store.withdrawals import MADE_AFTER
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of
from learnbounds.support.wording import counted

# The most cells in one block of closed forms. At the cost below, it needs 200 MB.
BLOCK_CELLS = 500_000
# Rough costs of a block, from which a cluster job's requests are made.
_BLOCK_START_SECONDS = 0.5
_BLOCK_SECONDS_PER_CELL = 2e-6
_BLOCK_MEGABYTES_PER_CELL = 4e-4
# A simulating job holds a float for each result, and about three numbers for each axis.
_MEGABYTES_PER_NUMBER = 8e-6
_NUMBERS_PER_AXIS = 3
# Rows of which none could be timed are taken to be slow enough to be spread over many shards,
_GUESSED_SECONDS = 300
# but to take no more than this in all, which is 256 shards of an hour.
_GUESSED_TOTAL_SECONDS = 256 * 3600
# Where the timed rows failed, the others will probably fail at once, so they go in one shard.
_FAILING_TOTAL_SECONDS = 1


@dataclass
class SweepShards:
    """What a sweep has stored, and what it still needs. A cell has a row for each replicate."""

    cells: int = 0
    stored_cells: int = 0
    rows: int = 0
    stored_rows: int = 0
    # All its shards, stored or not, and the tasks of those that no earlier sweep computes.
    shards: dict[str, Changes] = field(default_factory=dict)
    pending: list[Task] = field(default_factory=list)
    # False if its study declares no cost, and has no stored row that shows one.
    is_timed: bool = True
    # The CPU time of the rows that are to do only because their shards are possibly stale.
    stale_seconds: float = 0
    stale_reasons: list[str] = field(default_factory=list)
    # The reasons to be stale that `--keep` has accepted.
    kept_reasons: list[str] = field(default_factory=list)

    def warnings(self, sweep: str) -> list[str]:
        return [
            f"{sweep}: stored cells were kept with --keep, although {reason}"
            for reason in self.kept_reasons
        ]


class _PendingShard(NamedTuple):
    task: Task
    values: ValueSets


class ShardPlanner:
    """Plans sweeps in turn. Those of one study share its stored shards and its pending ones.

    `recompute` names the sweeps to simulate afresh, and `keep` those whose possibly stale cells are
    accepted. A run that plans twice gives the `generations` of its first plan, by study.
    `trusts_unseen` is as for `Store`.
    """

    def __init__(
        self,
        results: Path,
        packing: Packing,
        recompute: Collection[str] = (),
        generations: Mapping[str, int] | None = None,
        keep: Collection[str] = (),
        trusts_unseen: bool = False,
    ) -> None:
        self.results = results
        self.packing = packing
        self.recompute = recompute
        self._generations = generations or {}
        self._keep = keep
        self._trusts_unseen = trusts_unseen
        # `add` fills these in.
        self.stores: dict[str, Store] = {}
        self.pending: dict[str, Task] = {}
        self.outdated = OutdatedOutputs(results)
        self._pending_by_study = defaultdict[str, list[_PendingShard]](list)
        self._damaged_blocks: list[str] = []

    @property
    def damaged(self) -> list[str]:
        simulated = (name for store in self.stores.values() for name in store.damaged)
        return [*self._damaged_blocks, *simulated]

    def add(self, sweep: Sweep) -> SweepShards:
        if sweep.study.simulation:
            return self._plan_simulation(sweep)
        return self._plan_closed_forms(sweep)

    def task(
        self, sweep: Sweep, rows: CellTable, arguments: Mapping[str, Any], seconds: float = 1
    ) -> Task:
        """The task that simulates these rows into a new shard."""
        study = sweep.study
        simulation = sweep.simulation
        store = self.stores[study.name]
        request = request_for(sweep, store.inputs, rows, arguments)
        header: dict[str, Any] = {
            "study": study.name,
            "revision": store.revision,
            "arguments": arguments,
            "source": request.source,
            "generation": store.generation,
            "inputs": store.inputs.declared,
            "paths": request.paths,
            MADE_AFTER: list(simulation.withdrawn),
        }
        if sweep.name in self.recompute:
            header["recomputed"] = sweep.name
        count = len(rows[REPLICATE])
        columns = len(simulation.variables) + _NUMBERS_PER_AXIS * len(rows)
        call_megabytes = declared_cost(simulation.megabytes, rows, arguments).max()
        return Task(
            stage=study.name,
            label=f"{study.name}: {counted(count, 'cell')}",
            output=store.new_name(arguments, _table_key(rows)),
            code=Code("simulate.py"),
            spec={"sweep": sweep.name, "request": request, "header": header},
            seconds=float(seconds),
            megabytes=float(call_megabytes) + _MEGABYTES_PER_NUMBER * count * columns,
            threads=simulation.threads,
            gpus=simulation.gpus,
            study=study.name,
            cells=count,
            has_replicates=sweep.replicates > 1,
        )

    def _plan_simulation(self, sweep: Sweep) -> SweepShards:
        study = sweep.study.name
        if study not in self.stores:
            generation = self._generations.get(study)
            self.stores[study] = Store(self.results, sweep, generation, self._trusts_unseen)
        coverage = Coverage(sweep)
        # These masks have the replicates as their first axis.
        possible = coverage.missing.copy()
        self._share_pending_rows(coverage)
        shared = possible & ~coverage.missing
        self.stores[study].cover(
            coverage, recompute=sweep.name in self.recompute, keep=sweep.name in self._keep
        )
        to_do = shared | coverage.missing
        cells = int(possible[0].sum())
        rows = int(possible.sum())
        plan = SweepShards(
            cells=cells,
            stored_cells=cells - int(to_do.any(axis=0).sum()),
            rows=rows,
            stored_rows=rows - int(to_do.sum()),
            shards=coverage.shards,
            stale_reasons=sorted(coverage.stale_reasons),
            kept_reasons=sorted(coverage.kept_reasons),
        )
        self._pack_missing_rows(coverage, plan)
        return plan

    def _share_pending_rows(self, coverage: Coverage) -> None:
        """Give a sweep the rows that earlier sweeps of its study are going to compute."""
        for pending in self._pending_by_study[coverage.sweep.study.name]:
            if coverage.may_want(pending.values):
                request = pending.task.spec["request"]
                taken, _positions = coverage.take(request.rows, request.arguments)
                if taken.size:
                    coverage.shards[pending.task.output] = Changes()

    def _pack_missing_rows(self, coverage: Coverage, plan: SweepShards) -> None:
        sweep = coverage.sweep
        simulation = sweep.simulation
        stale = np.concatenate(coverage.stale_positions) if coverage.stale_positions else None
        for arguments, positions in sweep.variants(coverage.missing):
            if simulation.seconds is None:
                # The rows are shuffled, so that a wrong estimate harms all shards alike.
                positions = np.random.default_rng(0).permutation(positions)
            table = sweep.table(positions)
            seconds = self._estimated_seconds(sweep, table, arguments)
            if seconds is None:
                plan.is_timed = False
                seconds = self._guessed_seconds(sweep, len(table[REPLICATE]))
            if stale is not None:
                plan.stale_seconds += seconds[np.isin(positions, stale)].sum() * simulation.threads
            packing = self.packing.for_jobs_with(simulation.threads, simulation.gpus)
            for part in packing.shards(seconds):
                rows = {axis: column[part] for axis, column in table.items()}
                task = self.task(sweep, rows, arguments, seconds[part].sum())
                self.pending[task.output] = task
                self._pending_by_study[task.study].append(_PendingShard(task, value_sets(rows)))
                plan.shards[task.output] = Changes()
                plan.pending.append(task)

    def _estimated_seconds(
        self, sweep: Sweep, rows: CellTable, arguments: Mapping[str, Any]
    ) -> Floats | None:
        """Each row's time, as declared or else as stored rows suggest. None if there is neither."""
        if sweep.simulation.seconds is None:
            timings = self.stores[sweep.study.name].timings
            return fitted_seconds(*timings, rows) if timings else None
        seconds = declared_cost(sweep.simulation.seconds, rows, arguments)
        limit = self.packing.max_runtime
        if limit and seconds.max() > 60 * limit:
            raise InputError(
                f"{sweep.name}: the cell {row_label(rows, int(seconds.argmax()))} would take about "
                f"{seconds.max() / 60:,.0f} minutes, and a job may run for {limit:,}; choose a "
                "longer partition or max_runtime, or split the cell's work into replicates"
            )
        return seconds

    def _guessed_seconds(self, sweep: Sweep, count: int) -> Floats:
        is_failing = sweep.study.name in self.packing.failing
        total = _FAILING_TOTAL_SECONDS if is_failing else _GUESSED_TOTAL_SECONDS
        return np.full(count, min(_GUESSED_SECONDS, total / count))

    def _plan_closed_forms(self, sweep: Sweep) -> SweepShards:
        study = sweep.study
        plan = SweepShards()
        code = Code("closed_form.py", study.modules, study.cube_files)
        for slices in _blocks(sweep.grid):
            block = sweep.grid.part(slices)
            axes = _table_key({axis: block.values[axis] for axis in sweep.axes})
            is_stored = True
            for form in study.closed_forms:
                key = key_of(FORMAT_VERSION, code.key, form.name, axes, block.spans)
                output = layout.shard(form.name, key)
                plan.shards[output] = Changes()
                reads = self.outdated.reads_of(code, output, sweep.folder)
                if self._has_block(output, reads, form.name):
                    continue
                is_stored = False
                if output not in self.pending:
                    self.pending[output] = Task(
                        stage=form.name,
                        label=f"{form.name}: {counted(block.size, 'cell')}",
                        output=output,
                        code=code,
                        spec={
                            "sweep": sweep_spec(sweep),
                            "form": form.name,
                            "slices": slices,
                            "reads": reads,
                        },
                        seconds=_BLOCK_START_SECONDS + _BLOCK_SECONDS_PER_CELL * block.size,
                        megabytes=_BLOCK_MEGABYTES_PER_CELL * block.size,
                    )
                    plan.pending.append(self.pending[output])
            cells = int(sweep.possible(block).sum())
            plan.cells += cells
            if is_stored:
                plan.stored_cells += cells
        return plan

    def _has_block(self, output: str, reads: DerivedReads | None, label: str) -> bool:
        """Whether a block is stored, intact and up to date."""
        path = self.results / output
        if shards.is_intact(path):
            return not self.outdated.check(reads, label)
        if path.exists():
            self._damaged_blocks.append(output)
        return False


def _blocks(grid: Grid, slices: dict[str, slice] | None = None) -> Iterator[dict[str, slice]]:
    """Halve the grid's longest dimension until each part is small enough."""
    if slices is None:
        slices = {dim: slice(0, size) for dim, size in zip(grid.dims, grid.shape, strict=True)}
    if grid.part(slices).size <= BLOCK_CELLS:
        yield slices
        return
    longest = max(slices, key=lambda dim: slices[dim].stop - slices[dim].start)
    span = slices[longest]
    middle = (span.start + span.stop) // 2
    for half in (slice(span.start, middle), slice(middle, span.stop)):
        yield from _blocks(grid, slices | {longest: half})


def _table_key(table: CellTable) -> str:
    digests = {}
    for name, column in table.items():
        plain = as_json(column) if column.dtype == object else column
        digests[name] = hashlib.sha256(plain.tobytes()).hexdigest()
    return key_of(digests, {name: column.shape for name, column in table.items()})
