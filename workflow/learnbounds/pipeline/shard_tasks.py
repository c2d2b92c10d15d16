"""Decides which shards the sweeps need, reusing every stored row."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds import FORMAT_VERSION
from learnbounds.engine.axes.grid import CellTable, Grid
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.discovery.registry import sweep_spec
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.engine.sweeps.timing import fitted_seconds
from learnbounds.pipeline.outdated import Followed
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout, shards
from learnbounds.store.reads.inputs import Changes
from learnbounds.store.shard_columns import as_json
from learnbounds.store.simulations import Coverage, Store, value_sets
from learnbounds.store.supervisor import request_for
from learnbounds.store.withdrawals import MADE_AFTER
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of
from learnbounds.support.wording import counted

BLOCK_CELLS = 500_000
_CLOSED_FORM_SECONDS = 2e-6
# For rows of which none could be timed: long enough to part them, up to this much in all.
_GUESSED_SECONDS, _GUESSED_TOTAL = 300, 256 * 3600


@dataclass
class SweepShards:
    """A sweep's shards, stored or not. `pending` are those that no earlier sweep computes.

    `doubted_seconds` is the CPU time of the rows that are to do only because of the `doubts`.
    `kept` are the doubts that were accepted.
    """

    cells: int = 0
    stored_cells: int = 0
    rows: int = 0
    stored_rows: int = 0
    shards: dict[str, Changes] = field(default_factory=dict)
    pending: list[Task] = field(default_factory=list)
    is_timed: bool = True
    doubted_seconds: float = 0
    doubts: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    def warnings(self, sweep: str) -> list[str]:
        return [f"{sweep}: stored cells were kept with --keep, although {it}" for it in self.kept]


class ShardPlanner:
    """Plans sweeps in turn. Those of one study share its stored shards and its pending ones.

    `recompute` names the sweeps to simulate afresh. A run that plans twice keeps its `generations`.
    `keep` names those whose stored cells are accepted under today's libraries and environment.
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
        self._keep, self._trusts_unseen = keep, trusts_unseen
        self.results, self.packing, self.recompute = results, packing, recompute
        self.stores: dict[str, Store] = {}
        self.pending: dict[str, Task] = {}
        self._generations = generations or {}
        self._pending_rows = defaultdict[str, list[tuple[Task, dict[str, set[Any]]]]](list)
        self._damaged_blocks: list[str] = []
        self.followed = Followed(results)

    @property
    def damaged(self) -> list[str]:
        return [
            *self._damaged_blocks,
            *(n for store in self.stores.values() for n in store.damaged),
        ]

    def add(self, sweep: Sweep) -> SweepShards:
        return self._simulation(sweep) if sweep.study.simulation else self._closed_forms(sweep)

    def task(
        self, sweep: Sweep, rows: CellTable, arguments: Mapping[str, Any], seconds: float = 1
    ) -> Task:
        study, store = sweep.study, self.stores[sweep.study.name]
        request = request_for(sweep, store.inputs, rows, arguments)
        header = {
            "study": study.name,
            "revision": store.revision,
            "arguments": arguments,
            "source": request.source,
            "generation": store.generation,
            "inputs": store.inputs.declared,
            "paths": request.paths,
            MADE_AFTER: list(sweep.simulation.withdrawn),
        } | ({"recomputed": sweep.name} if sweep.name in self.recompute else {})
        count, columns = len(rows[REPLICATE]), len(sweep.simulation.variables) + 3 * len(rows)
        megabytes = declared_cost(sweep.simulation.megabytes, rows, arguments).max()
        return Task(
            stage=study.name,
            label=f"{study.name}: {counted(count, 'cell')}",
            output=store.new_name(arguments, _table_key(rows)),
            code=Code("simulate.py"),
            spec={"sweep": sweep.name, "request": request, "header": header},
            seconds=float(seconds),
            megabytes=float(megabytes) + 8e-6 * count * columns,
            threads=sweep.simulation.threads,
            gpus=sweep.simulation.gpus,
            study=study.name,
            cells=count,
        )

    def _simulation(self, sweep: Sweep) -> SweepShards:
        name, coverage = sweep.study.name, Coverage(sweep)
        if name not in self.stores:
            self.stores[name] = Store(
                self.results, sweep, self._generations.get(name), self._trusts_unseen
            )
        possible = coverage.missing.copy()
        for task, values in self._pending_rows[name]:
            request = task.spec["request"]
            if coverage.may_want(values) and coverage.take(request.rows, request.arguments)[0].size:
                coverage.shards[task.output] = Changes()
        shared = possible & ~coverage.missing
        self.stores[name].cover(coverage, sweep.name in self.recompute, sweep.name in self._keep)
        cells, rows, to_do = int(possible[0].sum()), int(possible.sum()), shared | coverage.missing
        stored = cells - int(to_do.any(axis=0).sum()), rows - int(to_do.sum())
        needs = SweepShards(cells, stored[0], rows, stored[1], coverage.shards)
        needs.doubts, needs.kept = sorted(coverage.doubts), sorted(coverage.kept)
        doubted = np.concatenate(coverage.doubted) if coverage.doubted else None
        for arguments, positions in sweep.variants(coverage.missing):
            if sweep.simulation.seconds is None:  # Mixed, so that a wrong estimate harms all alike.
                positions = np.random.default_rng(0).permutation(positions)
            table = sweep.table(positions)
            seconds = self._seconds(sweep, table, arguments, needs)
            if doubted is not None:
                is_doubted = np.isin(positions, doubted)
                needs.doubted_seconds += seconds[is_doubted].sum() * sweep.simulation.threads
            packing = self.packing.for_jobs_with(sweep.simulation.threads, sweep.simulation.gpus)
            for part in packing.shards(seconds):
                task = self.task(sweep, _rows(table, part), arguments, seconds[part].sum())
                self.pending[task.output], needs.shards[task.output] = task, Changes()
                self._pending_rows[name].append((task, value_sets(_rows(table, part))))
                needs.pending.append(task)
        return needs

    def _seconds(
        self, sweep: Sweep, rows: CellTable, arguments: Mapping[str, Any], needs: SweepShards
    ) -> Floats:
        if sweep.simulation.seconds is None:
            if timings := self.stores[sweep.study.name].timings:
                return fitted_seconds(*timings, rows)
            needs.is_timed, count = False, len(rows[REPLICATE])
            total = 1 if sweep.study.name in self.packing.failing else _GUESSED_TOTAL
            return np.full(count, min(_GUESSED_SECONDS, total / count))
        seconds, limit = (
            declared_cost(sweep.simulation.seconds, rows, arguments),
            self.packing.max_runtime,
        )
        if limit and seconds.max() > 60 * limit:
            raise InputError(
                f"{sweep.name}: the cell {row_label(rows, int(seconds.argmax()))} would take about "
                f"{seconds.max() / 60:,.0f} minutes, and a job may run for {limit:,}; choose a "
                "longer partition or max_runtime, or split the cell's work into replicates"
            )
        return seconds

    def _closed_forms(self, sweep: Sweep) -> SweepShards:
        study, needs = sweep.study, SweepShards()
        code = Code("closed_form.py", study.modules, study.cube_files)
        for slices in _blocks(sweep.grid):
            block, is_stored = sweep.grid.part(slices), True
            axes = _table_key({axis: block.values[axis] for axis in sweep.axes})
            for form in study.closed_forms:
                key = key_of(FORMAT_VERSION, code.key, form.name, axes, block.spans)
                output = layout.shard(form.name, key)
                needs.shards[output] = Changes()
                reads = self.followed.reads_of(code, output, sweep.folder)
                if not shards.is_intact(self.results / output):
                    if (self.results / output).exists():
                        self._damaged_blocks.append(output)
                elif not self.followed.is_outdated(reads, form.name):
                    continue
                is_stored = False
                if output not in self.pending:
                    spec = {
                        "sweep": sweep_spec(sweep),
                        "form": form.name,
                        "slices": slices,
                        "reads": reads,
                    }
                    label = f"{form.name}: {counted(block.size, 'cell')}"
                    cost = 0.5 + _CLOSED_FORM_SECONDS * block.size, 4e-4 * block.size
                    self.pending[output] = Task(form.name, label, output, code, spec, (), (), *cost)
                    needs.pending.append(self.pending[output])
            possible = int(sweep.possible(block).sum())
            needs.cells += possible
            needs.stored_cells += possible * is_stored
        return needs


def _rows(table: CellTable, part: slice) -> CellTable:
    return {axis: column[part] for axis, column in table.items()}


def _blocks(grid: Grid, slices: Mapping[str, slice] | None = None) -> Iterator[dict[str, slice]]:
    """Halve the grid's longest dimension until each part is small enough."""
    slices = dict(slices or zip(grid.dims, (slice(0, size) for size in grid.shape), strict=True))
    if grid.part(slices).size <= BLOCK_CELLS:
        yield slices
        return
    longest = max(slices, key=lambda dim: slices[dim].stop - slices[dim].start)
    start, stop = slices[longest].start, slices[longest].stop
    for half in (slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)):
        yield from _blocks(grid, slices | {longest: half})


def _table_key(table: CellTable) -> str:
    table = {name: as_json(c) if c.dtype == object else c for name, c in table.items()}
    digests = {name: hashlib.sha256(column.tobytes()).hexdigest() for name, column in table.items()}
    return key_of(digests, {name: column.shape for name, column in table.items()})
