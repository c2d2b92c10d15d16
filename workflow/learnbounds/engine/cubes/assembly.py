"""Assembles a sweep's cube from simulated rows, closed forms, checks and summaries.

Only the rows are stored. The rest is computed each time, so correcting it costs no simulation.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.cubes import metadata
from learnbounds.engine.cubes.failures import failures, passed
from learnbounds.engine.cubes.pooling import CubeArray, pooled
from learnbounds.engine.cubes.stacking import SimulatedRows, StackedRows
from learnbounds.engine.cubes.summaries import summarised
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Variable, layout_of, with_layout
from learnbounds.engine.results.labelled import ArrayLayout
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# Variables with their values, as a `CubeArray` holds them.
Arrays = Iterable[tuple[Variable, Floats]]


def finished_cells(sweep: Sweep, tables: Sequence[SimulatedRows]) -> Bools:
    """The simulated cells of which `tables` hold every replicate."""
    is_stored = np.zeros(sweep.rows.shape, dtype=bool)
    for table in tables:
        is_stored.flat[table.positions] = True
    finished: Bools = np.asarray(is_stored.all(axis=0))
    return finished


def cube_arrays(sweep: Sweep, tables: Sequence[SimulatedRows]) -> dict[str, CubeArray]:
    """Compute every variable, by name. Each is NaN in the cells that `tables` do not finish."""
    if not sweep.study.simulation:
        return _with_closed_forms(sweep, {})
    finished = finished_cells(sweep, tables)
    arrays = _by_name(_simulated_arrays(sweep, tables, finished))
    layouts = [layout_of(array.variable) for array in arrays.values()]
    _check_names(sweep, arrays, layouts)
    arrays = _with_closed_forms(sweep, arrays)
    arrays |= _by_name(_flags(sweep, arrays, finished))
    for summary in sweep.study.summaries:
        cube = to_dataset(sweep, arrays.values())
        arrays |= _by_name(summarised(sweep, summary, cube, finished, layouts))
    return arrays


def to_dataset(sweep: Sweep, arrays: Arrays) -> "xr.Dataset":
    import xarray as xr

    variables = {}
    coordinates = metadata.coordinates(sweep)
    layouts = []
    for variable, values in arrays:
        attributes = metadata.variable_attributes(variable)
        variables[variable.name] = (sweep.dims_of(variable), values, attributes)
        layout = layout_of(variable)
        coordinates |= metadata.result_coordinates(layout)
        layouts.append(layout)
    cube_attributes = metadata.cube_attributes(sweep) | metadata.result_attributes(layouts)
    return xr.Dataset(variables, coordinates, cube_attributes)


def warning_lines(sweep: Sweep, arrays: Mapping[str, CubeArray], each: bool = False) -> list[str]:
    """A line for each check that fails, or with `each` a line for each cell that fails it."""
    if not sweep.study.simulation:
        return []
    grid = sweep.simulated
    lines = []
    for check, where in _failures(sweep, arrays, warned=True).items():
        positions = np.flatnonzero(where)
        cells = grid.cells(positions, grid.varying_keys)
        count = len(positions)
        if each or count == 1:
            places = [row_label(cells, row) for row in range(count)]
        else:
            places = [f"{row_label(cells, 0)} and {count - 1:,} more"]
        lines += [f"{sweep.name} at {place}: {check}" for place in places]
    return lines


def _by_name(arrays: Iterable[CubeArray]) -> dict[str, CubeArray]:
    return {array.variable.name: array for array in arrays}


def _simulated_arrays(
    sweep: Sweep, tables: Sequence[SimulatedRows], finished: Bools
) -> Iterator[CubeArray]:
    names = (name for table in tables for name in table.names if not name.startswith("_"))
    rows = StackedRows(sweep, tables)
    # Every result is read first, since the layouts are complete only then.
    arrays = list(pooled(sweep, dict.fromkeys(names), rows.read))
    for variable, pooled_values in arrays:
        layout = rows.layout(variable.name)
        if not sweep.simulation.variables:
            variable = replace(
                variable,
                long_name=layout.attributes.get("long_name", variable.long_name),
                units=layout.attributes.get("units", variable.units),
            )
        values = np.asarray(pooled_values)
        values[~finished] = np.nan
        yield CubeArray(with_layout(variable, layout), values)


def _check_names(sweep: Sweep, results: Collection[str], layouts: Iterable[ArrayLayout]) -> None:
    """Refuse the clashes that a cell cannot see, as it knows only its own keys and results."""
    coordinates = {name for layout in layouts for name in layout.coordinates}
    if clashes := coordinates & {*sweep.grid.spans, *sweep.study.derived, *results}:
        raise InputError(
            f"{sweep.name}: {min(clashes)} is a coordinate of a returned array, and also a key or "
            "a variable; rename one"
        )
    if clashes := set(results) & set(sweep.axes):
        raise InputError(f"{sweep.name}: {min(clashes)} is an axis and also a result; rename one")


def _with_closed_forms(sweep: Sweep, arrays: Mapping[str, CubeArray]) -> dict[str, CubeArray]:
    arrays = dict(arrays)
    for formula in sweep.study.closed_forms:
        if clashes := arrays.keys() & {variable.name for variable in formula.variables}:
            raise InputError(
                f"{sweep.name}: {min(clashes)} is a closed form and also a result; rename one"
            )
        computed = sweep.closed_form(formula.name, sweep.grid)
        for variable in formula.variables:
            arrays[variable.name] = CubeArray(variable, computed[variable.name])
    return arrays


def _flags(sweep: Sweep, arrays: Mapping[str, CubeArray], finished: Bools) -> list[CubeArray]:
    flags = sweep.study.flags
    failed = _failures(sweep, arrays) if flags and finished.any() else {}
    return [
        CubeArray(flag, np.where(finished, passed(name, failed), np.nan))
        for name, flag in flags.items()
    ]


def _failures(
    sweep: Sweep, arrays: Mapping[str, CubeArray], warned: bool = False
) -> dict[Check, Bools]:
    """Run the checks on the variables that lie along the simulated cells."""
    grid = sweep.simulated
    results: dict[str, Any] = {}
    for name, (variable, values) in arrays.items():
        layout = layout_of(variable)
        sweep_dims = tuple(dim for dim in sweep.dims_of(variable) if dim not in layout.dims)
        if not set(sweep_dims) <= set(grid.dims):
            continue
        if layout.dims:
            results[name] = layout.array(values, sweep_dims)
        else:
            results[name] = values.reshape(grid.broadcast_shape(sweep_dims))
    keys = grid.values | {"replicates": np.array(sweep.replicates)}
    return failures(sweep.study, replace(grid, values=keys), results, warned)
