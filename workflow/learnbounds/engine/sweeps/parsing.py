"""Turns a section of a config into a sweep, or refuses it with a message that names the key."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.keys import REQUIRED, SWEEP_KEYS, Key
from learnbounds.engine.axes.kinds import SEED, Number, Paths, Text, is_many
from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.axes.nones import distinct, is_none
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.sweeps.arithmetic import evaluate, names_in
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.errors import InputError

MAX_CELLS = 20_000_000
MAX_SIMULATED_MODELS = 10**6
# Each choice of settings has jobs of its own.
MAX_VARIANTS = 1000
MAX_CELL_DAYS = 30
_REPLICATES = Number(1, MAX_CELLS, whole=True)


def parse_sweep(
    study: Study, data: Any, seed: int = 0, name: str = "", folder: Path | None = None
) -> Sweep:
    """`seed` serves unless `data` has its own. Messages name keys under `name`, if there is one.

    Paths are looked for in `folder`. With none they are taken as written, as a cube has them.
    """
    keys = study.keys
    known = [*keys, *(SWEEP_KEYS if study.simulation else SWEEP_KEYS[:2])]
    with _under(name):
        if not isinstance(data, Mapping):
            raise ValueError(f"give `key: value` lines, with keys from {', '.join(keys)}")
        for key in data:
            if key in SWEEP_KEYS and key not in known:
                raise ValueError(f"{study.name} simulates nothing, so it has no {key}; remove it")
            if key not in known:
                raise ValueError(unknown_key(key, known))
    with _under(name, "replicates"):
        replicates = int(_REPLICATES.one(data.get("replicates", 1)))
    parser = _Parser(name, keys | {"seed": Key(SEED, seed)}, data, folder)
    grid = parser.grid(replicates)
    section = {key: parser.resolved(key, grid) for key in grid.spans if key in (*keys, *data)}
    if parser.zips:
        section["zip"] = parser.zips if len(parser.zips) > 1 else parser.zips[0]
    if replicates > 1:
        section["replicates"] = replicates
    sweep = Sweep(name or study.name, study, grid, replicates, section, folder or Path())
    with _under(name):
        _check_settings(sweep)
        _check_some_cell_is_possible(sweep)
        if study.simulation:
            _check_simulation(sweep)
    return sweep


def parse_cell(study: Study, data: Mapping[str, Any]) -> dict[str, Any]:
    """One value for each of these keys, checked as a sweep's are."""
    cell = {}
    for key, value in data.items():
        with _under(key):
            cell[key] = study.keys[key].values.one(value)
    if study.limits:
        with _under():
            study.limits({key: [v] if key in study.axes else v for key, v in cell.items()})
    return cell


@contextmanager
def _under(*names: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        where = ".".join(filter(None, names))
        raise InputError(f"{where}: {error}" if where else str(error)) from None


class _Parser:
    def __init__(
        self, name: str, keys: dict[str, Key], data: Mapping[str, Any], folder: Path | None
    ) -> None:
        self.name, self.axes = name, [k for k, key in keys.items() if key.is_axis]
        self.kinds = {
            k: key.kind for k, key in keys.items() if k in data or key.default is not None
        }
        self.readers = {key: keys[key].values for key in self.kinds}
        self.written = {k: data.get(k, keys[k].default) for k in self.kinds}
        for key, value in self.written.items():
            with _under(name, key):
                if value is REQUIRED:
                    raise ValueError("this key is missing; add it")
                if folder and isinstance(kind := self.kinds[key], Paths):
                    self.written[key] = kind.found(self.readers[key].written(value), folder)
        self.sources = {
            key: names
            for key, value in self.written.items()
            if isinstance(self.kinds[key], Number) and (names := names_in(value))
        }
        with _under(name, "zip"):
            self.zips = self._zips(data.get("zip", []))

    def grid(self, replicates: int) -> Grid:
        leaders = {key: group[0] for group in self.zips for key in group}
        listed = [
            key
            for key in self.kinds
            if key not in self.sources and (key in self.axes or is_many(self.written[key]))
        ]
        spans: dict[str, tuple[str, ...]]
        spans = {key: (leaders.get(key, key),) if key in listed else () for key in self.kinds}
        dims = tuple(key for key in listed if spans[key] == (key,))
        lengths = {key: self._read(key, "declared_length") for key in listed}
        with _under(self.name):
            _check_size({dim: lengths[dim] for dim in dims}, replicates)

        columns = {key: column for group in self.zips for key, column in self._paired(group)}
        for key in listed:
            if key not in columns:
                column = np.array(distinct(np.array(self._read(key, "written"))))
                columns[key] = column[self.readers[key].order(column)]
        for key in self.kinds.keys() - columns.keys() - self.sources.keys():
            columns[key] = np.array(self._read(key, "one"))
        values = {
            key: column.reshape([-1 if dim in spans[key] else 1 for dim in dims])
            for key, column in columns.items()
        }
        grid = Grid(dims, values, spans)
        for key in self._derivation_order():
            spans[key] = grid.span(self.sources[key])
            with _under(self.name, key):
                values[key] = self._derived(key, grid)
        return grid

    def resolved(self, key: str, grid: Grid) -> Any:
        """The key as a config would give it, with its default filled in and ranges written out."""
        if key in self.sources:
            return self.written[key]
        values = grid.values[key].ravel().tolist()
        return list(map(_plain, values)) if grid.spans[key] else values[0]

    def _read(self, key: str, method: str) -> Any:
        with _under(self.name, key):
            return getattr(self.readers[key], method)(self.written[key])

    def _zips(self, written: Any) -> list[list[str]]:
        nested = isinstance(written, list | tuple) and all(map(is_many, written))
        groups, seen = written if nested else [written], set()
        for group in groups:
            if not isinstance(group, list | tuple) or len(group) < 2:
                raise ValueError("give two or more keys, like [depth, sigma]")
            for key in group:
                if not isinstance(key, str) or key not in self.kinds:
                    raise ValueError(unknown_key(key, self.kinds))
                if key in seen:
                    raise ValueError(f"{key} is zipped twice; name it once")
                if key in self.sources or not (key in self.axes or is_many(self.written[key])):
                    raise ValueError(f"{key} is not a list; give it one, or take it out of zip")
                seen.add(key)
        return [list(group) for group in groups]

    def _paired(self, group: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
        """The group's columns, in the ascending order of the first."""
        columns = [np.array(self._read(key, "written")) for key in group]
        with _under(self.name, "zip"):
            if len(set(map(len, columns))) > 1:
                lengths = (f"{k} has {len(c)}" for k, c in zip(group, columns, strict=True))
                raise ValueError(f"{' and '.join(lengths)} values; give lists of the same length")
            if len(distinct(columns[0])) < len(columns[0]):
                raise ValueError(
                    f"{group[0]} repeats a value, and the first key is the dimension; put a key "
                    "whose values all differ first, or make two sweeps"
                )
        order = self.readers[group[0]].order(columns[0])
        return zip(group, (column[order] for column in columns), strict=True)

    def _derivation_order(self) -> list[str]:
        usable = [k for k, kind in self.kinds.items() if not isinstance(kind, Text) and k != "seed"]
        for key, names in self.sources.items():
            for source in set(names) - set(usable):
                others = ", ".join(k for k in usable if k != key)
                with _under(self.name, key):
                    raise ValueError(
                        f"{self.written[key]!r} is not allowed, as {source} is no numeric key; "
                        f"give numbers, or arithmetic on {others}"
                    )
        try:
            return [k for k in TopologicalSorter(self.sources).static_order() if k in self.sources]
        except CycleError as error:
            cycle = error.args[1][::-1]
            with _under(self.name, cycle[0]):
                raise ValueError(
                    f"the arithmetic is circular ({' needs '.join(cycle)}); give one of them values"
                ) from None

    def _derived(self, key: str, grid: Grid) -> NDArray[Any]:
        for source in self.sources[key]:
            if is_none(grid.values[source]).any():
                raise ValueError(
                    f"{self.written[key]!r} has no value where {source} is null; list the values, "
                    f"and zip them with {source}"
                )
        computed = evaluate(self.written[key], grid.values)
        unique, first, places = np.unique(computed, return_index=True, return_inverse=True)
        checked = []
        for value, position in zip(unique.tolist(), first, strict=True):
            try:
                checked.append(self.kinds[key].one(_plain(value)))
            except ValueError as error:
                shape, names = computed.shape, self.sources[key]
                cell = {n: np.broadcast_to(grid.values[n], shape).flat[position] for n in names}
                hint = "; //, round, min and max help"
                raise ValueError(
                    f"{self.written[key]} at {cell_label(cell)}: {error}{hint}"
                ) from None
        return np.array(checked)[places].reshape(computed.shape)


def _plain(value: Any) -> Any:
    """1000 and not 1000.0, but 1e300 and not its 301 digits."""
    whole = isinstance(value, float) and math.isfinite(value) and value.is_integer()
    return int(value) if whole and abs(value) < 1e15 else value


def _check_size(lengths: Mapping[str, int], replicates: int) -> None:
    """Called with the lengths as written, before any axis is built."""
    lengths = {**lengths, "replicates": replicates}
    if (cells := math.prod(lengths.values())) > MAX_CELLS:
        sizes = " × ".join(f"{length:,} {name}" for name, length in lengths.items() if length > 1)
        raise ValueError(
            f"the grid has {cells:,} cells ({sizes}), past the limit of {MAX_CELLS:,}; "
            "shorten an axis"
        )


def _check_settings(sweep: Sweep) -> None:
    grid = sweep.grid
    varying = grid.span(sweep.settings)
    if (count := grid.within(varying).size) > MAX_VARIANTS:
        raise ValueError(
            f"the settings and seeds change along {' and '.join(varying)}, {count:,} times, past "
            f"the limit of {MAX_VARIANTS:,}; give fewer, and use replicates for independent repeats"
        )
    if limits := sweep.study.limits:
        settings = [key for key in sweep.settings if key != "seed"]
        for slices in grid.steps(grid.span(settings)):
            values = grid.part(slices).values
            axes = {axis: distinct(values[axis]) for axis in sweep.axes}
            limits(axes | {key: values[key].item() for key in settings})


def _check_some_cell_is_possible(sweep: Sweep) -> None:
    constraints = [c for c in sweep.study.constraints if set(c.axes) <= set(sweep.axes)]
    grid = sweep.grid.within(sweep.grid.span(axis for c in constraints for axis in c.axes))
    if not sweep.possible(grid).any():
        broken = [c for c in constraints if not np.any(c.holds(*map(grid.values.get, c.axes)))]
        needs = " and ".join(c.wording for c in broken or constraints)
        raise ValueError(f"no cell is possible; give values with {needs}")


def _check_simulation(sweep: Sweep) -> None:
    cells, simulation = sweep.simulated, sweep.simulation
    for dim in set(cells.dims) - {*sweep.simulated_axes, *sweep.settings}:
        raise ValueError(
            f"{dim} is no input of the simulation, so no other key can follow it; derive or zip "
            "from another key"
        )
    if simulation.along in cells.values and is_none(cells.values[simulation.along]).any():
        raise ValueError(
            f"the values of {simulation.along} come in one array, which cannot hold null; remove it"
        )
    models = cells.within(tuple(dim for dim in cells.dims if dim != simulation.along)).size
    if models > MAX_SIMULATED_MODELS:
        raise ValueError(
            f"the grid has {models:,} models, past the limit of {MAX_SIMULATED_MODELS:,} for a "
            "simulation; shorten an axis"
        )
    if simulation.seconds is None:
        return
    first_replicate = sweep.possible(sweep.rows)
    first_replicate[1:] = False
    for arguments, positions in sweep.variants(first_replicate):
        rows = sweep.table(positions)
        days = declared_cost(simulation.seconds, rows, arguments) / 86_400
        if days.max() > MAX_CELL_DAYS:
            worst = cell_label({axis: rows[axis][days.argmax()] for axis in sweep.simulated_axes})
            raise ValueError(
                f"the cell {worst} would take about {days.max():,.0f} days on one core, past the "
                f"limit of {MAX_CELL_DAYS}; make it smaller, or change the settings "
                f"({cell_label(arguments)})"
            )
