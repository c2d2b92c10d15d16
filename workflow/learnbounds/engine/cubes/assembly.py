"""Assembles a sweep's cube from simulated rows, closed forms, checks and summaries."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.cubes import metadata
from learnbounds.engine.cubes.failures import failures, passed
from learnbounds.engine.cubes.lookup import with_settings
from learnbounds.engine.cubes.pooling import pooled
from learnbounds.engine.cubes.stacking import SimulatedRows, StackedRows
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.parts import Summary
from learnbounds.engine.declaration.variables import Variable, layout_of, with_layout
from learnbounds.engine.results.labelled import ArrayLayout
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


Arrays = Iterable[tuple[Variable, Floats]]
NamedArrays = Mapping[str, tuple[Variable, Floats]]


def finished_cells(sweep: Sweep, tables: Sequence[SimulatedRows]) -> Bools:
    """Where `tables` hold every replicate of a simulated cell."""
    found = np.zeros(sweep.rows.shape, dtype=bool)
    for table in tables:
        found.flat[table.positions] = True
    finished: Bools = np.asarray(found.all(axis=0))
    return finished


def cube_arrays(
    sweep: Sweep, tables: Sequence[SimulatedRows]
) -> dict[str, tuple[Variable, Floats]]:
    """Every variable, NaN in cells that `tables` do not finish.

    Theory and summaries are added here, so that correcting a formula never costs a simulation.
    """
    arrays = {v.name: (v, values) for v, values in _simulated(sweep, tables)}
    layouts = [layout_of(variable) for variable, _ in arrays.values()]
    _check_names(sweep, arrays, layouts)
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
        arrays |= {v.name: (v, a) for v, a in _summarised(sweep, summary, cube, finished, layouts)}
    return arrays


def _check_names(sweep: Sweep, results: Collection[str], layouts: Iterable[ArrayLayout]) -> None:
    """A cell knows only its own keys and results, and so cannot see every clash."""
    coordinates = {name for layout in layouts for name in layout.coordinates}
    taken = {*sweep.grid.spans, *sweep.study.derived, *results}
    for name in sorted(coordinates & taken):
        raise InputError(
            f"{sweep.name}: {name} is a coordinate of a returned array, and also a key or a "
            "variable; rename one"
        )
    for name in sorted(set(results) & set(sweep.axes)):
        raise InputError(f"{sweep.name}: {name} is an axis and also a result; rename one")


def to_dataset(sweep: Sweep, arrays: Arrays) -> "xr.Dataset":
    import xarray as xr

    variables, coordinates, layouts = {}, metadata.coordinates(sweep), []
    for variable, values in arrays:
        attributes = metadata.variable_attributes(variable)
        variables[variable.name] = sweep.dims_of(variable), values, attributes
        layouts.append(layout_of(variable))
        coordinates |= metadata.result_coordinates(layouts[-1])
    described = metadata.cube_attributes(sweep) | metadata.result_attributes(layouts)
    return xr.Dataset(variables, coordinates, described)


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
    grid, results = sweep.simulated, dict[str, Any]()
    for name, (variable, array) in arrays.items():
        dims, layout = sweep.dims_of(variable), layout_of(variable)
        if not set(dims) <= {*grid.dims, *layout.dims}:
            continue
        if layout.dims:
            results[name] = layout.array(array, dims[: -len(layout.dims)])
        else:
            shape = [grid.values[dim].size if dim in dims else 1 for dim in grid.dims]
            results[name] = array.reshape(shape)
    values = grid.values | {"replicates": np.array(sweep.replicates)}
    return failures(sweep.study, replace(grid, values=values), results, warned)


def _simulated(sweep: Sweep, tables: Sequence[SimulatedRows]) -> Iterator[tuple[Variable, Floats]]:
    if sweep.study.simulation:
        names = (n for table in tables for n in table.names if not n.startswith("_"))
        finished, stack = finished_cells(sweep, tables), StackedRows(sweep, tables)
        variables = list(pooled(sweep, dict.fromkeys(names), stack.read))
        for variable, values in variables:
            layout = stack.layout(variable.name)
            if not sweep.simulation.variables:
                variable = replace(
                    variable,
                    long_name=layout.attributes.get("long_name", variable.long_name),
                    units=layout.attributes.get("units", variable.units),
                )
            values = np.array(values, copy=None)
            values[~finished] = np.nan
            yield with_layout(variable, layout), values


def _summarised(
    sweep: Sweep,
    summary: Summary,
    cube: "xr.Dataset",
    finished: Bools,
    layouts: Sequence[ArrayLayout],
) -> Iterator[tuple[Variable, Floats]]:
    import xarray as xr

    usable = finished.any() and (
        summary.along is None
        or sweep.grid.is_free(summary.along)
        or any(summary.along in layout.dims for layout in layouts)
    )
    computed = summary.function(with_settings(cube)) if usable else {}
    simulated = sweep.simulated
    pending = xr.Variable(simulated.dims, sweep.possible(simulated) & ~finished)
    for variable in summary.variables:
        dims = sweep.dims_of(variable)
        known = xr.Variable(dims, sweep.possible(sweep.grid.within(dims)))
        known = known & ~pending.any([dim for dim in pending.dims if dim not in dims])
        given = xr.DataArray(computed[variable.name] if usable else np.nan)
        layout = _layout_along(given.dims, layouts)
        labels = {dim: layout.coordinates[dim].values for dim in layout.dims}
        for dim in given.dims:
            if dim in labels and dim in given.coords:
                fits = bool(given[dim].to_index().isin(labels[dim]).all())
            else:
                fits = dim in dims or (dim in labels and given.sizes[dim] == len(labels[dim]))
            if not fits:
                raise InputError(
                    f"{sweep.name}: the summary {variable.name} has values of {dim} that it cannot "
                    f"have; return it along {', '.join((*dims, *labels))}, as the cube has them"
                )
        # A summary may sort a returned dimension, or lose some of it, as `diff` does.
        values = given.astype(np.float64).reindex(labels).variable.where(known)
        yield with_layout(variable, layout), values.transpose(*dims, *layout.dims).to_numpy()


def _layout_along(dims: Collection[Any], layouts: Sequence[ArrayLayout]) -> ArrayLayout:
    """That of an array along those of `dims` that the results have."""
    own = tuple(dim for dim in dims if any(dim in layout.dims for layout in layouts))
    coordinates = {
        name: coordinate
        for layout in layouts
        for name, coordinate in layout.coordinates.items()
        if set(coordinate.dims) <= set(own)
    }
    return ArrayLayout(own, coordinates, {})
