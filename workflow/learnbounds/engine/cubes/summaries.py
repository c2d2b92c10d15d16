"""Calls a study's summary on the pooled cube, and fits what it returns into that cube."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.cubes.lookup import explaining_missing_se, with_settings
from learnbounds.engine.cubes.pooling import CubeArray
from learnbounds.engine.declaration.parts import Summary
from learnbounds.engine.declaration.variables import with_layout
from learnbounds.engine.results.labelled import ArrayLayout
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def summarised(
    sweep: Sweep,
    summary: Summary,
    cube: "xr.Dataset",
    finished: Bools,
    layouts: Sequence[ArrayLayout],
) -> Iterator[CubeArray]:
    """Yield the summary's variables. `layouts` are those of the simulated results.

    A value is NaN if its cell is impossible, or if it rests on a cell that is not `finished`.
    """
    import xarray as xr

    if finished.any() and _can_look_along(summary.along, sweep, layouts):
        with explaining_missing_se(f"{sweep.name}: a summary", cube):
            computed = summary.function(with_settings(cube))
    else:
        computed = {variable.name: np.nan for variable in summary.variables}
    pending = xr.Variable(sweep.simulated.dims, sweep.possible(sweep.simulated) & ~finished)
    for variable in summary.variables:
        dims = sweep.dims_of(variable)
        possible = xr.Variable(dims, sweep.possible(sweep.grid.within(dims)))
        known = possible & ~pending.any([dim for dim in pending.dims if dim not in dims])
        returned = xr.DataArray(computed[variable.name])
        layout = _layout_along(returned.dims, layouts)
        labels = {dim: layout.coordinates[dim].values for dim in layout.dims}
        for dim in returned.dims:
            if not _fits(returned, dim, dims, labels):
                raise InputError(
                    f"{sweep.name}: the summary {variable.name} has values of {dim} that it cannot "
                    f"have; return it along {', '.join((*dims, *labels))}, as the cube has them"
                )
        # A summary may sort a returned dimension, or lose some of it, as `diff` does.
        values = returned.astype(np.float64).reindex(labels).variable.where(known)
        ordered = values.transpose(*dims, *layout.dims).to_numpy()
        yield CubeArray(with_layout(variable, layout), ordered)


def _can_look_along(along: str | None, sweep: Sweep, layouts: Sequence[ArrayLayout]) -> bool:
    if along is None or sweep.grid.is_free(along):
        return True
    return any(along in layout.dims for layout in layouts)


def _layout_along(dims: Collection[Any], layouts: Sequence[ArrayLayout]) -> ArrayLayout:
    """The layout of an array along those of `dims` that the simulated results have."""
    own_dims = tuple(dim for dim in dims if any(dim in layout.dims for layout in layouts))
    coordinates = {}
    for layout in layouts:
        for name, coordinate in layout.coordinates.items():
            if set(coordinate.dims) <= set(own_dims):
                coordinates[name] = coordinate
    return ArrayLayout(own_dims, coordinates, {})


def _fits(
    returned: "xr.DataArray", dim: Any, sweep_dims: tuple[str, ...], labels: dict[str, Any]
) -> bool:
    """Whether a dimension is one of the sweep's, or a result's with no labels that it lacks."""
    if dim not in labels:
        return dim in sweep_dims
    if dim in returned.coords:
        return bool(returned[dim].to_index().isin(labels[dim]).all())
    return returned.sizes[dim] == len(labels[dim])
