"""The stored rows of a simulated study, and which of them a sweep can use."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.cubes.stacking import SimulatedRows
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.results.columns import SECONDS
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store import layout
from learnbounds.store.decisions import Decisions
from learnbounds.store.reads.inputs import (
    Changes,
    Folders,
    Header,
    Inputs,
    generation_of,
    reads_of,
    rests_on,
)
from learnbounds.store.shards import ROW, DamagedShardError, Shard, is_intact, read_header
from learnbounds.store.staleness import UNSEEN, Doubt, Doubts
from learnbounds.store.withdrawals import withdrawn_rows
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.fingerprint import key_of
from learnbounds.support.wording import counted

_MAX_TIMED_SHARDS, _MAX_LISTED_VALUES, _SHOWN_DOUBTS = 64, 10_000, 3
# The shards of a sweep, in the order in which they give it rows.
Shards = Mapping[str, Changes]


def recipe(study: Study, arguments: Mapping[str, Any]) -> str:
    """What a shard's name starts with: a hash of its study, revision and settings."""
    assert study.simulation is not None
    return key_of(study.name, study.simulation.revision, arguments)


def usable_rows(
    study: Study, shard: Shard, header: Header, changes: Changes
) -> tuple[Ints, CellTable]:
    """The indices of the rows that still count, and those rows.

    A row counts unless the study has withdrawn it, or it rests on a changed file.
    """
    count = len(next(iter(shard.coordinates.values())))
    # Format 1 had no replicates, so its rows are first ones.
    rows: dict[str, Any] = dict(shard.coordinates)
    rows.setdefault(REPLICATE, np.zeros(count, dtype=np.int64))
    usable = np.ones(count, dtype=bool)
    for withdrawn in withdrawn_rows(study, shard, header).values():
        usable &= ~withdrawn
    if changes.reads:
        numbers = shard.values(ROW) if ROW in shard.names else np.arange(count)
        usable &= ~rests_on(header, changes.reads, numbers)
    for axis, changed in changes.paths.items():
        usable &= ~np.isin(rows[axis], changed)
    if not usable.all():
        rows = {axis: column[usable] for axis, column in rows.items()}
    return np.flatnonzero(usable), rows


class Coverage:
    """The shards that hold rows of a sweep, and the rows that none holds.

    `doubted` are the positions of the missing rows that `--keep` would take from stored shards, and
    `doubts` says why those are not used. `kept` says what was accepted of the shards that are.
    """

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, self.missing = sweep, sweep.possible(sweep.rows)
        self.shards: dict[str, Changes] = {}
        self.doubted: list[Ints] = []
        self.doubts: set[str] = set()
        self.kept: set[str] = set()
        self._values = value_sets({axis: sweep.rows.values[axis] for axis in sweep.simulated_axes})

    def may_want(self, values: Mapping[str, set[Any]]) -> bool:
        """A quick test of a table's `value_sets`, which spares many sweeps most shards."""
        return not any(a in values and own.isdisjoint(values[a]) for a, own in self._values.items())

    def take(self, rows: CellTable, arguments: Mapping[str, Any]) -> tuple[Ints, Ints]:
        """The indices of the `rows` that were missing, and their positions in the sweep."""
        found, positions = self.sweep.locate(rows, arguments)
        is_new: Bools = self.missing.flat[positions]
        self.missing.flat[positions] = False
        return np.flatnonzero(found)[is_new], positions[is_new]


def value_sets(table: CellTable) -> dict[str, set[Any]]:
    short = {axis: column for axis, column in table.items() if column.size <= _MAX_LISTED_VALUES}
    return {axis: set(column.ravel().tolist()) for axis, column in short.items()}


def read_simulated(sweep: Sweep, results: Path, shards: Shards) -> list[SimulatedRows]:
    coverage = Coverage(sweep)

    def table(name: str) -> SimulatedRows:
        shard, header = Shard(results / name), read_header(results / name)
        usable, rows = usable_rows(sweep.study, shard, header, shards[name])
        taken, positions = coverage.take(rows, header["arguments"])
        chosen = usable[taken]
        return SimulatedRows(positions, shard.names, lambda name: shard.values(name)[chosen])

    return list(map(table, shards))


@dataclass
class ShardUse:
    """Rows of a shard that a sweep takes, by index, and how its files differ for that sweep."""

    name: str
    sweep: Sweep
    changes: Changes
    rows: Ints = field(repr=False)


class Store:
    """A study's folder of shards. It only reads. Names are relative to the results folder.

    New shards will be of `generation`, which is by default the next. Shards whose reads are not all
    known are used only by the run that made them, or by a reader that `trusts_unseen` ones.
    """

    def __init__(
        self,
        results: Path,
        sweep: Sweep,
        generation: int | None = None,
        trusts_unseen: bool = False,
    ) -> None:
        study, self._trusts_unseen = sweep.study, trusts_unseen
        self.results, self.study, self.revision = results, study, sweep.simulation.revision
        self.inputs = Inputs(study, Folders.of(sweep, results))
        self.inputs.declared  # noqa: B018 - A missing input is refused before any job.
        paths = layout.hashed(results, layout.shard(study.name, "*"))
        headers = {layout.shard(study.name, path.stem): read_header(path) for path in paths}
        self.headers = dict(sorted(headers.items(), key=lambda item: -generation_of(item[1])))
        self._current = {n: h for n, h in self.headers.items() if self._is_current(h)}
        latest = (generation_of(h) for n, h in self._current.items() if is_intact(results / n))
        self.generation = generation or next(latest, 0) + 1
        self.decisions = Decisions.of(results, study.name)
        self.doubts = Doubts(self.inputs, self._current, self.decisions)
        self.uses: list[ShardUse] = []
        self.damaged: list[str] = []
        self._by_recipe = defaultdict[str, list[str]](list)
        self._recomputed: dict[str, int] = {}
        for name, header in self.headers.items():
            own = Path(name).name.split("-")[0]
            key = recipe(study, header["arguments"]) if name in self._current else own
            self._by_recipe[key].append(name)
            if name in self._current and "recomputed" in header:
                self._recomputed.setdefault(header["recomputed"], generation_of(header))
        self._opened: dict[str, tuple[Shard, dict[str, set[Any]]] | None] = {}
        self._arguments: dict[str, dict[str, Any]] = {}
        self._reasons: dict[str, str] = {}
        self._doubted: dict[str, list[Doubt]] = {}

    def cover(self, coverage: Coverage, recompute: bool = False, keep: bool = False) -> None:
        """A sweep that is or has been recomputed takes nothing from earlier generations.

        To `keep` is to accept the doubts about the shards that it needs, unless one is certain.
        """
        sweep = coverage.sweep
        first = self.generation if recompute else self._recomputed.get(sweep.name, 0)
        variants = {recipe(self.study, a): a for a, _ in sweep.variants(coverage.missing)}
        self._arguments |= variants
        candidates = []
        for name in (name for key in variants for name in self._by_recipe[key]):
            header, opened = self.headers[name], self._open(name)
            if opened is None or not coverage.may_want(opened[1]):
                continue
            if generation_of(header) < first:
                self._reasons[name] = f"made before --recompute {sweep.name}"
            elif changed := self.inputs.changed_declarations(header):
                self._reasons[name] = f"{changed[0]} has changed, or was not yet among inputs="
            else:
                candidates.append((name, self.inputs.changes(header, sweep, self.doubts.scratch)))
        refused = []
        for name, changes in sorted(candidates, key=lambda pair: bool(self._doubts_of(pair[0]))):
            kept = self.decisions.kept[self.shard(name).seal]
            unsettled = [doubt for doubt in self._doubts_of(name) if doubt.key not in kept]
            if any(doubt.is_certain or not keep for doubt in unsettled):
                refused.append((name, changes, unsettled))
            elif self._take(coverage, name, changes):
                kept += [doubt.key for doubt in unsettled if doubt.key != UNSEEN]
                coverage.kept.update(doubt.reason for doubt in self._doubts_of(name))
        for name, changes in candidates:
            self._explain(sweep, coverage, name, changes)
        for name, changes, unsettled in refused:
            self._refuse(coverage, name, changes, unsettled)

    def made_with(self, recipes: Collection[str]) -> list[str]:
        return [name for key in recipes for name in self._by_recipe[key] if self._open(name)]

    def is_kept(self, name: str) -> bool:
        """Whether a shard is in use only because `--keep` has accepted a change."""
        return any(doubt.key != UNSEEN for doubt in self._doubts_of(name))

    def new_name(self, arguments: Mapping[str, Any], rows_key: str) -> str:
        """One that no shard has, since the same rows may be stored for other inputs."""
        while True:
            key = f"{recipe(self.study, arguments)}-{rows_key}"
            names = [layout.shard(self.study.name, key + ending) for ending in ("", "-0")]
            if all(name not in self.headers or name in self.damaged for name in names):
                return names[0]
            rows_key = key_of(rows_key)

    def shard(self, name: str) -> Shard:
        opened = self._open(name)
        assert opened is not None
        return opened[0]

    @cached_property
    def timings(self) -> tuple[CellTable, Floats] | None:
        """Stored rows with the time that each took, if any were timed."""
        axes = {*self.study.simulated_axes, REPLICATE}
        tables = []
        for shard, _ in filter(None, map(self._open, list(self._current)[:_MAX_TIMED_SHARDS])):
            if SECONDS in shard.names and set(shard.coordinates) == axes:
                table = shard.coordinates | {SECONDS: shard.values(SECONDS)}
                # A job's first call also pays for imports and compilation.
                tables.append({n: c[1:1000] if len(c) > 1 else c for n, c in table.items()})
        if not tables:
            return None
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        return columns, columns.pop(SECONDS)

    def unused(self) -> Iterator[str]:
        """Why stored shards are not used, or only in part."""
        used = {use.name for use in self.uses}
        reasons = Counter(
            ("used only in part" if name in used else "not used", self._reason(name))
            for name in self.headers
            if name not in self.damaged and (name not in used or name in self._reasons)
        )
        for (extent, reason), count in reasons.most_common():
            yield f"{counted(count, 'stored shard')} {extent}: {reason}"

    def _doubts_of(self, name: str) -> list[Doubt]:
        if name not in self._doubted:
            header = self.headers[name]
            doubts = self.doubts.of(header, self.shard(name).seal)
            is_trusted = self._trusts_unseen or generation_of(header) == self.generation
            self._doubted[name] = [d for d in doubts if not (d.key == UNSEEN and is_trusted)]
        return self._doubted[name]

    def _take(self, coverage: Coverage, name: str, changes: Changes) -> bool:
        header = self.headers[name]
        usable, rows = usable_rows(self.study, self.shard(name), header, changes)
        if (taken := coverage.take(rows, header["arguments"])[0]).size:
            coverage.shards[name] = changes
            self.uses.append(ShardUse(name, coverage.sweep, changes, usable[taken]))
        return bool(taken.size)

    def _refuse(self, coverage: Coverage, name: str, changes: Changes, doubts: list[Doubt]) -> None:
        header = self.headers[name]
        self._reasons[name] = "; ".join(doubt.reason for doubt in doubts[:_SHOWN_DOUBTS])
        if not any(doubt.is_certain for doubt in doubts):
            rows = usable_rows(self.study, self.shard(name), header, changes)[1]
            positions = coverage.sweep.locate(rows, header["arguments"])[1]
            if coverage.missing.flat[positions].any():
                coverage.doubted.append(positions)
                coverage.doubts.update(doubt.reason for doubt in doubts[:_SHOWN_DOUBTS])

    def _open(self, name: str) -> tuple[Shard, dict[str, set[Any]]] | None:
        if name not in self._opened:
            try:
                shard = Shard(self.results / name)
                self._opened[name] = shard, value_sets(shard.coordinates)
            except DamagedShardError:
                self._opened[name] = None
                self.damaged.append(name)
        return self._opened[name]

    def _explain(self, sweep: Sweep, coverage: Coverage, name: str, changes: Changes) -> None:
        if name in coverage.shards and not coverage.missing.any():
            return
        reads = reads_of(self.headers[name]) if changes.reads else []
        changed = [str(reads[index]) for index in changes.reads]
        for axis, paths in changes.paths.items():
            changed += [path for path in paths if path in self.inputs.paths(sweep, axis)]
        if changed:
            others = f", and so have {len(changed) - 1:,} more" * (len(changed) > 1)
            self._reasons[name] = f"{changed[0]} has changed{others}"
        elif withdrawn := withdrawn_rows(self.study, self.shard(name), self.headers[name]):
            self._reasons[name] = f"the study has withdrawn rows: {'; '.join(withdrawn)}"

    def _is_current(self, header: Header) -> bool:
        return header.get("revision") == self.revision and "arguments" in header

    def _reason(self, name: str) -> str:
        header = self.headers[name]
        revision = header.get("revision")
        if name in self._reasons:
            return self._reasons[name]
        if "arguments" not in header:
            return "damaged, or not made by learnbounds"
        if revision is None:
            return "made by code that was never released, whose revision is unknown"
        if revision != self.revision and revision == header.get("source"):
            return (
                "the function or a module that it imports has changed since; if the values have "
                f'not, keep them with @lb.study(revision="{revision}")'
            )
        if revision != self.revision:
            return f"made by revision {revision}, and the study is now at {self.revision}"
        if recipe(self.study, header["arguments"]) in self._arguments:
            return "the config has none of their cells, or has them from other shards"
        made, wanted = header["arguments"].items(), self._arguments.values()
        changes = ({k: v for k, v in made if arguments.get(k) != v} for arguments in wanted)
        return f"made with {cell_label(min(changes, key=len))}"
