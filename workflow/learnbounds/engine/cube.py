"""Assembles a sweep's cube from simulated rows, closed forms, checks and summaries."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from learnbounds.engine import metadata
from learnbounds.engine.cells import row_label
from learnbounds.engine.checks import Check, failures, passed
from learnbounds.engine.lookup import with_settings
from learnbounds.engine.study import Estimate, Summary, Variable
from learnbounds.engine.sweep import Sweep
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Arrays = Iterable[tuple[Variable, Floats]]
NamedArrays = Mapping[str, tuple[Variable, Floats]]
Reader = Callable[[str], Floats]
_POOLS: dict[str, Callable[..., Floats]] = {
    "mean": np.mean,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
}


class Simulated(NamedTuple):
    """Rows of a sweep, at flat `positions`. `read` gives the column for one of `names`."""

    positions: Ints
    names: Collection[str]
    read: Callable[[str], Floats]


def finished_cells(sweep: Sweep, tables: Sequence[Simulated]) -> Bools:
    """Where `tables` hold every replicate of a simulated cell."""
    found = np.zeros(sweep.rows.shape, dtype=bool)
    for table in tables:
        found.flat[table.positions] = True
    finished: Bools = np.asarray(found.all(axis=0))
    return finished


def cube_arrays(sweep: Sweep, tables: Sequence[Simulated]) -> dict[str, tuple[Variable, Floats]]:
    """Every variable, NaN in cells that `tables` do not finish.

    Theory and summaries are added here, so that correcting a formula never costs a simulation.
    """
    arrays = {v.name: (v, values) for v, values in _simulated(sweep, tables)}
    for formula in sweep.study.closed_forms:
        for name in arrays.keys() & {variable.name for variable in formula.variables}:
            raise InputError(f"{sweep.name}: {name} is a closed form and also a result; rename one")
        computed = sweep.closed_form(formula.name, sweep.grid)
        arrays |= {v.name: (v, computed[v.name]) for v in formula.variables}
    if not sweep.study.simulation:
        return arrays
    finished = finished_cells(sweep, tables)
    failed = _failures(sweep, arrays) if sweep.study.flags and finished.any() else {}
    for name, flag in sweep.study.flags.items():
        arrays[name] = flag, np.where(finished, passed(name, failed), np.nan)
    for summary in sweep.study.summaries:
        cube = to_dataset(sweep, arrays.values())
        arrays |= {v.name: (v, a) for v, a in _summarised(sweep, summary, cube, finished)}
    return arrays


def to_dataset(sweep: Sweep, arrays: Arrays) -> "xr.Dataset":
    import xarray as xr

    variables = {v.name: (sweep.dims_of(v), a, metadata.variable_attributes(v)) for v, a in arrays}
    return xr.Dataset(variables, metadata.coordinates(sweep), metadata.cube_attributes(sweep))


def warning_lines(sweep: Sweep, arrays: NamedArrays, each: bool = False) -> list[str]:
    """A line for each check that fails, or for `each` cell that fails it."""
    if not sweep.study.simulation:
        return []
    grid, lines = sweep.simulated, []
    for check, fails in _failures(sweep, arrays, warned=True).items():
        positions = np.flatnonzero(fails)
        cells = grid.cells(positions, (key for key, span in grid.spans.items() if span))
        others = f" and {len(positions) - 1:,} more" * (len(positions) > 1 and not each)
        for row in range(len(positions))[: None if each else 1]:
            lines.append(f"{sweep.name} at {row_label(cells, row)}{others}: {check}")
    return lines


def _failures(sweep: Sweep, arrays: NamedArrays, warned: bool = False) -> dict[Check, Bools]:
    grid, results = sweep.simulated, {}
    for name, (variable, array) in arrays.items():
        if set(dims := sweep.dims_of(variable)) <= set(grid.dims):
            shape = [grid.values[dim].size if dim in dims else 1 for dim in grid.dims]
            results[name] = array.reshape(shape)
    values = grid.values | {"replicates": np.array(sweep.replicates)}
    return failures(sweep.study, replace(grid, values=values), results, warned)


def _simulated(sweep: Sweep, tables: Sequence[Simulated]) -> Iterator[tuple[Variable, Floats]]:
    def read(name: str) -> Floats:
        values = np.full(sweep.rows.shape, np.nan)
        for table in tables:
            values.flat[table.positions] = table.read(name) if name in table.names else np.nan
        return values

    if sweep.study.simulation:
        names = (n for table in tables for n in table.names if not n.startswith("_"))
        finished = finished_cells(sweep, tables)
        for variable, values in _pooled(sweep, dict.fromkeys(names), read):
            yield variable, np.where(finished, values, np.nan)


def _summarised(
    sweep: Sweep, summary: Summary, cube: "xr.Dataset", finished: Bools
) -> Iterator[tuple[Variable, Floats]]:
    import xarray as xr

    usable = summary.along is None or sweep.grid.is_free(summary.along)
    computed = summary.function(with_settings(cube)) if usable else {}
    simulated = sweep.simulated
    pending = xr.Variable(simulated.dims, sweep.possible(simulated) & ~finished)
    for variable in summary.variables:
        dims = sweep.dims_of(variable)
        known = xr.Variable(dims, sweep.possible(sweep.grid.within(dims)))
        known = known & ~pending.any([dim for dim in pending.dims if dim not in dims])
        values = xr.DataArray(computed[variable.name] if usable else np.nan).variable
        yield variable, values.astype(np.float64).where(known).transpose(*dims).to_numpy()


def _pooled(
    sweep: Sweep, names: Collection[str], read: Reader
) -> Iterator[tuple[Variable, Floats]]:
    """`names` were stored, and `read` gives one's rows, with the replicate as first dimension."""
    if not sweep.simulation.variables:
        yield from _as_returned(sweep, list(names), read)
    for variable in sweep.simulation.variables:
        values = read(variable.name)
        if sweep.replicates == 1:
            yield variable, values[0]
        elif variable.pooling != "error":
            yield variable, _POOLS[variable.pooling](values, axis=0)
        elif variable.name not in names:
            yield variable, _scatter(read(variable.name.removesuffix("_se")))
        elif variable.draws:
            means, draws = (
                read(variable.name.removesuffix("_se")),
                sweep.rows.values[variable.draws],
            )
            yield variable, _error_of_all_draws(means, values, draws[0] * 1.0)
        else:
            yield variable, _error_of_mean(values)


def _as_returned(sweep: Sweep, names: list[str], read: Reader) -> Iterator[tuple[Variable, Floats]]:
    """Means, with errors from the replicates' scatter or the function's own if larger."""
    for name in names:
        if name.endswith("_se") and name.removesuffix("_se") in names:
            continue
        mean = Estimate(name, name.replace("_", " "), f"{sweep.study.name}()", sweep.simulated_axes)
        error, values = mean.error, read(name)
        errors = [_error_of_mean(read(error.name))] if error.name in names else []
        with np.errstate(invalid="ignore", over="ignore"):
            means = values.mean(axis=0)
        if sweep.replicates > 1:
            errors.append(_scatter(values))
        yield mean, means
        if errors:
            yield error, np.fmax.reduce(errors)


def _scatter(values: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        error: Floats = _norm(values - values.mean(axis=0))
    return error / np.sqrt(len(values) * (len(values) - 1.0))


def _error_of_mean(errors: Floats) -> Floats:
    return _norm(errors) / len(errors)


def _error_of_all_draws(means: Floats, errors: Floats, draws: Floats) -> Floats:
    """What one run of all the replicates' draws would report."""
    within = np.where(draws > 1, _norm(errors) * np.sqrt(draws - 1), 0)
    between, count = _norm(means - means.mean(axis=0)), len(means)
    error: Floats = np.hypot(within, between) / np.sqrt(count * (count * draws - 1))
    return error


def _norm(values: Floats) -> Floats:
    """By hypot, since risks of 1e-200 underflow when they are squared."""
    norm: Floats = np.hypot.reduce(np.abs(values), axis=0)
    return norm
