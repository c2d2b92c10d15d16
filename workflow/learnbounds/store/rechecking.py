"""Chooses a few stored cells to compute again, to catch a change that no hash has seen.

There are two kinds of recheck, and `recheck: false` in the config turns both off.

The *code check* is due when a study's source has changed and its revision has not. It takes up to
six cells of about a second each, or else the cheapest one, for each earlier source. It is strict:
if they disagree, the run stops before anything new is simulated, and `export` refuses those cells.

The *environment check* is for a user's study. It is due when a run adds cells to stored ones, or
when Python or a variable that only a library or a program had has changed. It takes about three
cells, and none if the cheapest would take over a minute and over a tenth of the new work. If they
disagree, the same run computes the study's stored cells again. Where such a change or another
processor may explain the difference, they are only possibly stale, so a costly run asks first.

`store.rechecker` computes the chosen cells and compares them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.cubes.metadata import package_versions
from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.results.agreement import processor_key
from learnbounds.engine.results.columns import SECONDS, row_values
from learnbounds.store import layout
from learnbounds.store.cell_requests import CellRequest, request_for
from learnbounds.store.coverage import usable_rows
from learnbounds.store.reads.inputs import Header, generation_of
from learnbounds.store.simulations import ShardUse, Store, recipe
from learnbounds.support.fingerprint import key_of

# The cells that a code check takes from each group, and the groups that an environment check takes.
_MAX_CELLS = 6
# The cells that an environment check shares among its groups. Each group gets at least one.
_ENVIRONMENT_CELLS = 3
# A cell that takes no longer than this is cheap.
_CHEAP_SECONDS = 1.0
# With no cheap cell, an environment check may take this long for the cheapest one,
_LONGEST_SECONDS = 60
# or this share of the run's new work.
_SHARE_OF_NEW_WORK = 0.1
# Another version of one of these may lead to other random draws.
_NUMERICAL_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn")


class StoredCell(NamedTuple):
    """A stored row that is to be computed again."""

    request: CellRequest
    values: dict[str, float]
    shard: str
    # The sweeps that have rows which were made as this one was.
    sweeps: list[str]
    # Whether unchanged code could draw other random numbers here than it did then.
    may_redraw: bool
    # What is known to have changed since, in words, or "".
    drift: str
    seconds: float
    megabytes: float


@dataclass(frozen=True)
class Recheck:
    """One check of a study's stored rows."""

    store: Store
    is_strict: bool
    # This names the outcome. It stays the same once the run's new shards are stored.
    key: str
    # Each group holds rows that were made alike: by the same source, or in the same run.
    groups: list[list[ShardUse]]
    # The estimated time of the rows that the run will add.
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
        """The checksum of each shard that a disagreement rules out, with its `drift_key`.

        They include those of the same settings that would take the place of the ones in use.
        """
        store = self.store
        used = (store.headers[use.name] for uses in self.groups for use in uses)
        names = store.made_with({recipe(store.study, header["arguments"]) for header in used})
        return {
            store.shard(name).seal: store.staleness.drift_key(store.headers[name])
            for name in names
            if not store.is_kept(name)
        }

    def choose_cells(self) -> tuple[list[StoredCell], list[str]]:
        """Cheap rows of each group, and warnings for the groups that have none."""
        store = self.store
        if self.is_strict:
            groups = self.groups
            cells_per_group = _MAX_CELLS
        else:
            groups = _evenly_spaced(self.groups, _MAX_CELLS)
            cells_per_group = max(_ENVIRONMENT_CELLS // len(groups), 1)
        affordable_seconds = max(_LONGEST_SECONDS, _SHARE_OF_NEW_WORK * self.new_seconds)
        cells: list[StoredCell] = []
        warnings: list[str] = []
        for uses in groups:
            sweeps = sorted({use.sweep.name for use in uses})
            candidates = [row for use in uses for row in _cheapest_rows(store, use)]
            cheapest = min(candidates, key=lambda row: row.seconds)
            if self.is_strict or cheapest.seconds <= affordable_seconds:
                cheap = [row for row in candidates if row.seconds <= _CHEAP_SECONDS]
                for row in _evenly_spaced(cheap or [cheapest], cells_per_group):
                    cells.append(_stored_cell(store, row, sweeps))
            elif drift := store.staleness.drift(store.headers[cheapest.use.name]):
                warnings += [
                    f"{sweep}: stored cells were made with {drift}, and none is cheap enough to "
                    f"check; {recompute_advice(sweep)}"
                    for sweep in sweeps
                ]
        return cells, warnings


def code_check(store: Store) -> Recheck | None:
    """The check of the rows that other source made under this revision, if there are any."""
    source = store.study.source
    uses = [use for use in store.uses if store.headers[use.name]["source"] != source]
    if not uses:
        return None
    key = key_of({"source": source, "shards": sorted({use.name for use in uses})})
    groups = _grouped(uses, lambda use: store.headers[use.name]["source"])
    return Recheck(store, is_strict=True, key=key, groups=groups)


def environment_check(store: Store, new: Mapping[str, float]) -> Recheck | None:
    """The check of a user's rows, if they are of several runs or something around them has changed.

    `new` has the estimated seconds of each shard that the run will add.
    """
    if not store.study.files:
        return None
    headers = {use.name: store.headers[use.name] for use in store.uses}
    generations = {generation_of(header) for header in headers.values()}
    if new:
        generations.add(store.generation)
    earlier = {
        name: header
        for name, header in headers.items()
        if generation_of(header) != store.generation and not store.is_kept(name)
    }
    drifted = (header for header in earlier.values() if store.staleness.drift(header))
    drift_keys = {store.staleness.drift_key(header) for header in drifted}
    if not earlier or (len(generations) == 1 and not drift_keys):
        return None
    key = key_of(store.study.source, sorted({*headers, *new}), sorted(drift_keys))
    uses = [use for use in store.uses if use.name in earlier]
    groups = _grouped(uses, lambda use: generation_of(headers[use.name]))
    return Recheck(store, is_strict=False, key=key, groups=groups, new_seconds=sum(new.values()))


def recompute_advice(sweep: str) -> str:
    return f"`learnbounds run --recompute {sweep}` simulates them afresh"


class _CostedRow(NamedTuple):
    """A row of a shard, by its index there, with its estimated cost."""

    use: ShardUse
    number: int
    seconds: float
    megabytes: float


def _cheapest_rows(store: Store, use: ShardUse) -> list[_CostedRow]:
    """A few of the cheap rows in use, or of the cheapest if none is cheap."""
    shard = store.shard(use.name)
    arguments = store.headers[use.name]["arguments"]
    simulation = use.sweep.simulation
    rows = _table(store, use, use.rows)
    megabytes = declared_cost(simulation.megabytes, rows, arguments)
    if simulation.seconds:
        seconds = declared_cost(simulation.seconds, rows, arguments)
    elif SECONDS in shard.names:
        seconds = shard.values(SECONDS)[use.rows]
    else:
        seconds = np.full(len(use.rows), _CHEAP_SECONDS)
    cheap = np.flatnonzero(seconds <= max(_CHEAP_SECONDS, seconds.min()))
    return [
        _CostedRow(use, use.rows[index], seconds[index], megabytes[index])
        for index in _evenly_spaced(cheap, _MAX_CELLS)
    ]


def _table(store: Store, use: ShardUse, numbers: Any) -> CellTable:
    """The rows that have these indices in the shard."""
    header = store.headers[use.name]
    usable, rows = usable_rows(store.study, store.shard(use.name), header, use.changes)
    return {axis: column[np.searchsorted(usable, numbers)] for axis, column in rows.items()}


def _stored_cell(store: Store, row: _CostedRow, sweeps: list[str]) -> StoredCell:
    use = row.use
    simulation = use.sweep.simulation
    shard = store.shard(use.name)
    header = store.headers[use.name]
    names = [variable.name for variable in simulation.variables] or shard.names
    columns = {name: shard.values(name) for name in names if name in shard.names}
    table = _table(store, use, [row.number])
    is_other_processor = header.get("processor") != processor_key()
    drift = store.staleness.drift(header)
    if is_other_processor and not drift:
        drift = "another processor"
    return StoredCell(
        request=request_for(use.sweep, store.inputs, table, header["arguments"]),
        values=row_values(columns, row.number),
        shard=use.name,
        sweeps=sweeps,
        may_redraw=_has_other_numerics(header) or (simulation.chaotic and is_other_processor),
        drift=drift,
        seconds=row.seconds,
        megabytes=row.megabytes,
    )


def _has_other_numerics(header: Header) -> bool:
    then = header["versions"]
    now = package_versions()
    return any(name in then and then[name] != now[name] for name in _NUMERICAL_PACKAGES)


def _grouped(uses: Iterable[ShardUse], key: Callable[[ShardUse], Any]) -> list[list[ShardUse]]:
    return [list(group) for _, group in groupby(sorted(uses, key=key), key)]


def _evenly_spaced(items: Any, count: int) -> list[Any]:
    """Up to `count` of the items, from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(len(items), count), dtype=int)
    return [items[index] for index in indices]
