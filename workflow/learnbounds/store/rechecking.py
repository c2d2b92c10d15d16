"""Computes a few stored cells again, to catch a change that no hash has seen.

Code that has changed under a fixed revision must agree with its stored cells, or the run stops. If
a user's cells disagree for any other reason, the run computes them again.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.cubes.metadata import package_versions
from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.results.agreement import compare, processor_key
from learnbounds.engine.results.columns import SECONDS, row_values
from learnbounds.store import layout
from learnbounds.store.decisions import FailedRecheck
from learnbounds.store.reads.inputs import generation_of
from learnbounds.store.simulations import ShardUse, Store, recipe, usable_rows
from learnbounds.store.supervisor import CellRequest, Supervisor, request_for
from learnbounds.support.fingerprint import key_of

_MAX_CELLS, _CHEAP_SECONDS = 6, 1.0
# With no cheap cell, the cheapest may take this long, or this share of the run's new work.
_LONGEST_SECONDS, _SHARE = 60, 0.1
_NUMERICS = ("numpy", "scipy", "numba", "scikit-learn")
Values = dict[str, float]


class StoredCell(NamedTuple):
    """A stored row, and the sweeps that have rows which were made as it was.

    `cause` is what is known to differ since, and may be empty.
    """

    request: CellRequest
    stored: Values
    shard: str
    sweeps: list[str]
    may_redraw: bool
    cause: str
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Recheck:
    """`key` names its outcome, and is the same once the run's new shards are stored.

    `groups` hold rows that were made alike.
    """

    store: Store
    is_strict: bool
    key: str
    groups: list[list[ShardUse]]
    new_seconds: float = 0

    @property
    def output(self) -> str:
        return layout.product("recheck", self.key)

    @property
    def rejection(self) -> str:
        """Where a strict check that fails leaves its reason."""
        return layout.product("rejected", self.key)

    def concerns(self, sweep: str) -> bool:
        return any(use.sweep.name == sweep for uses in self.groups for use in uses)

    def at_stake(self) -> dict[str, str]:
        """The shards that a disagreement rules out, by checksum, each with its circumstances.

        They include those of the same settings that would take the place of the ones in use.
        """
        store = self.store
        used = (store.headers[use.name] for uses in self.groups for use in uses)
        names = store.made_with({recipe(store.study, header["arguments"]) for header in used})
        return {
            store.shard(name).seal: store.doubts.circumstances(store.headers[name])
            for name in names
            if not store.is_kept(name)
        }

    def samples(self) -> tuple[list[StoredCell], list[str]]:
        """Cheap rows of each group, and warnings for the groups that have none."""
        chosen, warnings, store = [], [], self.store
        groups = self.groups if self.is_strict else _spread(self.groups, _MAX_CELLS)
        for uses in groups:
            sweeps = sorted({use.sweep.name for use in uses})
            candidates = [row for use in uses for row in _cheap_rows(store, use)]
            least = min(candidates, key=lambda row: row.seconds)
            cheap = [row for row in candidates if row.seconds <= _CHEAP_SECONDS] or [least]
            if self.is_strict or least.seconds <= max(_LONGEST_SECONDS, _SHARE * self.new_seconds):
                count = _MAX_CELLS if self.is_strict else max(_MAX_CELLS // 2 // len(groups), 1)
                chosen += [_sample(store, row, sweeps) for row in _spread(cheap, count)]
            elif cause := store.doubts.cause(store.headers[least.use.name]):
                warnings += [
                    f"{sweep}: stored cells were made with {cause}, and none is cheap enough to "
                    f"check; {_remedy(sweep)}"
                    for sweep in sweeps
                ]
        return chosen, warnings


def code_check(store: Store) -> Recheck | None:
    """Of the rows that other source made under this revision, if there are any."""
    source = store.study.source
    uses = [use for use in store.uses if store.headers[use.name]["source"] != source]
    key = key_of({"source": source, "shards": sorted({use.name for use in uses})})
    groups = _grouped(uses, lambda use: store.headers[use.name]["source"])
    return Recheck(store, True, key, groups) if uses else None


def environment_check(store: Store, new: Mapping[str, float]) -> Recheck | None:
    """Of a user's rows, if they are of several runs or something around them has changed.

    `new` has the estimated seconds of each shard that the run will add.
    """
    if not store.study.files:
        return None
    headers = {use.name: store.headers[use.name] for use in store.uses}
    generations = set(map(generation_of, headers.values()))
    if new:
        generations.add(store.generation)
    earlier = {
        name: header
        for name, header in headers.items()
        if generation_of(header) != store.generation and not store.is_kept(name)
    }
    changed = {store.doubts.circumstances(h) for h in earlier.values() if store.doubts.cause(h)}
    if not earlier or not (len(generations) > 1 or changed):
        return None
    key = key_of(store.study.source, sorted({*headers, *new}), sorted(changed))
    uses = [use for use in store.uses if use.name in earlier]
    groups = _grouped(uses, lambda use: generation_of(headers[use.name]))
    return Recheck(store, False, key, groups, sum(new.values()))


class RecheckResult(NamedTuple):
    """`difference` says how the sample disagrees, and is empty if it does not."""

    sample: StoredCell
    line: str
    difference: str = ""
    is_unsteady: bool = False
    has_failed: bool = False

    def refusal(self, results: Path) -> str:
        return (
            f"{self.sample.request.address[0]}: the code has changed and its revision has not, but "
            f"{self.difference}, in {results / self.sample.shard}. Undo the change, or simulate "
            "afresh by raising the study's revision or with --recompute. If only the machine has "
            "changed, set `recheck: false`"
        )

    def warning(self, sweep: str) -> str:
        return f"{sweep}: stored cells cannot be checked: {self.difference}; {_remedy(sweep)}"

    def disagreement(self, circumstances: str) -> FailedRecheck:
        """If a library, a variable or a machine may explain it, it holds only while they do."""
        reason = f"a check found that {self.difference}"
        if self.sample.cause:
            return FailedRecheck(f"{reason}, with {self.sample.cause}", circumstances)
        return FailedRecheck(reason, circumstances if self.has_failed else None)


class Rechecker:
    """`left` is as in a shard's header, for the cells that it has computed."""

    def __init__(self, scratch: Path, timeout: float | None) -> None:
        self._scratch, self._timeout = scratch, timeout
        self.left: list[Any] = []

    def verdicts(self, samples: Sequence[StoredCell]) -> list[RecheckResult]:
        fresh = self._computed(samples)
        verdicts = [_verdict(s, values, set()) for s, values in zip(samples, fresh, strict=True)]
        if not any(verdict.difference for verdict in verdicts):
            return verdicts
        # A result that does not repeat itself shows nothing. A rounded time may do so by chance in
        # one cell, so all are tried.
        unsteady: set[str] = set()
        for once, again in zip(fresh, self._computed(samples), strict=True):
            if not (isinstance(once, str) or isinstance(again, str)):
                again = dict.fromkeys(once, np.nan) | again
                unsteady.update(compare(once, again, (), False).differing)
        return [_verdict(s, values, unsteady) for s, values in zip(samples, fresh, strict=True)]

    def _computed(self, samples: Sequence[StoredCell]) -> list[Values | str]:
        """Each sample's values, or why it failed. Neighbours share a worker if they can."""
        computed: list[Values | str] = []
        requests = (sample.request for sample in samples)
        for _, group in groupby(requests, lambda r: (r.arguments, r.paths, set(r.rows))):
            alike = list(group)
            rows = {axis: np.concatenate([r.rows[axis] for r in alike]) for axis in alike[0].rows}
            request = replace(alike[0], rows=rows)
            supervisor = Supervisor(request, self._scratch, self._timeout, singly=True)
            for _ in supervisor.run():
                pass
            if supervisor.watcher:
                self.left += supervisor.watcher.record()["left"]
            for row in range(len(alike)):
                failure = supervisor.failures.get(row_label(rows, row))
                values = row_values(supervisor.results.columns, row)
                computed.append(failure.message if failure else values)
        return computed


def _verdict(sample: StoredCell, fresh: Values | str, unsteady: set[str]) -> RecheckResult:
    cell, stored = row_label(sample.request.rows, 0), sample.stored
    where = f"{sample.request.address[0]} at {cell}"
    if isinstance(fresh, str):
        return RecheckResult(
            sample, f"{where} fails", f"the cell {cell} now fails ({fresh})", has_failed=True
        )
    for name in (name for name in stored if name not in fresh and not np.isnan(stored[name])):
        return RecheckResult(sample, f"{where} differs", f"{name} at {cell} is no longer returned")
    fresh = dict.fromkeys(stored, np.nan) | fresh
    differing, other_draws = compare(stored, fresh, stored, sample.may_redraw)
    for name in (name for name in differing if name not in unsteady):
        text = f"{name} at {cell} is now {fresh[name]:.10g} and was stored as {stored[name]:.10g}"
        return RecheckResult(sample, f"{where} differs", text)
    if differing and unsteady >= stored.keys():
        text = f"{differing[0]} at {cell} differs from one call to the next"
        return RecheckResult(sample, f"{where} does not repeat itself", text, is_unsteady=True)
    outcome = "drew other numbers, within sampling error" if other_draws else "agrees"
    return RecheckResult(sample, f"{where} {outcome}")


class _Row(NamedTuple):
    use: ShardUse
    number: int
    seconds: float
    megabytes: float


def _cheap_rows(store: Store, use: ShardUse) -> list[_Row]:
    shard, arguments = store.shard(use.name), store.headers[use.name]["arguments"]
    simulation, rows = use.sweep.simulation, _table(store, use, use.rows)
    megabytes = declared_cost(simulation.megabytes, rows, arguments)
    if simulation.seconds:
        seconds = declared_cost(simulation.seconds, rows, arguments)
    else:
        seconds = shard.values(SECONDS)[use.rows] if SECONDS in shard.names else megabytes * 0 + 1
    cheap = np.flatnonzero(seconds <= max(_CHEAP_SECONDS, seconds.min()))
    return [_Row(use, use.rows[i], seconds[i], megabytes[i]) for i in _spread(cheap, _MAX_CELLS)]


def _table(store: Store, use: ShardUse, numbers: Any) -> CellTable:
    shard, header = store.shard(use.name), store.headers[use.name]
    usable, rows = usable_rows(store.study, shard, header, use.changes)
    return {axis: column[np.searchsorted(usable, numbers)] for axis, column in rows.items()}


def _sample(store: Store, row: _Row, sweeps: list[str]) -> StoredCell:
    use, simulation = row.use, row.use.sweep.simulation
    shard, header = store.shard(use.name), store.headers[use.name]
    names = [v.name for v in simulation.variables] or shard.names
    stored = row_values({n: shard.values(n) for n in names if n in shard.names}, row.number)
    request = request_for(
        use.sweep, store.inputs, _table(store, use, [row.number]), header["arguments"]
    )
    has_moved = header.get("processor") != processor_key()
    cause = store.doubts.cause(header) or ("another processor" if has_moved else "")
    # Whether unchanged code could have drawn other random numbers there than here.
    then, now = header["versions"], package_versions()
    may_redraw = any(then.get(name, now[name]) != now[name] for name in _NUMERICS) or (
        simulation.chaotic and has_moved
    )
    return StoredCell(
        request, stored, use.name, sweeps, may_redraw, cause, row.seconds, row.megabytes
    )


def _remedy(sweep: str) -> str:
    return f"`learnbounds run --recompute {sweep}` simulates them afresh"


def _grouped(uses: Iterable[ShardUse], key: Any) -> list[list[ShardUse]]:
    return [list(group) for _, group in groupby(sorted(uses, key=key), key)]


def _spread(items: Any, count: int) -> list[Any]:
    return [items[i] for i in np.linspace(0, len(items) - 1, min(len(items), count), dtype=int)]
