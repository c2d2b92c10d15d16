"""A study's checks. Its flags, its warnings and the report's caveats all come from this list."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.keys import Cells, as_arrays
from learnbounds.engine.axes.nones import with_none
from learnbounds.engine.cubes.conditions import true_anywhere
from learnbounds.engine.cubes.lookup import result_dims, with_settings
from learnbounds.engine.declaration.checks import Check
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from learnbounds.engine.declaration.study import Study


def failures(study: Study, grid: Grid, results: Cells, warned: bool = False) -> dict[Check, Bools]:
    """The checks that some possible cell fails, each with those cells.

    `results` broadcast along the grid, or are DataArrays with dimensions of their own. Only
    failures that are `warned` of count, if that is set.
    """
    derived = study.derived.keys() - study.flags.keys()
    cells, checks = as_arrays(study.keys, grid.values) | dict(results), [*study.checks]
    has_arrays = any(hasattr(result, "dims") for result in results.values())

    def fails(check: Check) -> Any:
        if not has_arrays:
            return check.fails(cells)
        sizes = dict(zip(grid.dims, grid.shape, strict=True))
        try:
            return true_anywhere(check.fails, cells, sizes, check.along if warned else None)
        except ValueError as error:
            raise InputError(f"{study.name}: the check {check.reason!r} fails: {error}") from None

    names, possible = [name for name in results if name not in derived], study.possible(grid)
    if not (study.variables and checks):  # Or its own checks say what a NaN means.
        checks += [_is_nan(name) for name in names if not name.endswith("_se")]
    failed = {}
    for check in checks:
        try:
            failed[check] = possible & fails(check)
        except KeyError as error:
            raise InputError(
                f"{study.name}: the check {check.reason!r} reads {error}, which is no key or result"
            ) from None
    if "converged" in names:  # The function's own verdict, where no check explains it.
        verdict = Check("", "", lambda cells: cells["converged"] < 1)
        failed[verdict] = possible & fails(verdict) & passed("converged", failed)
    for check in failed:
        if warned and check.along and grid.is_free(check.along):
            reached = np.where(possible, cells[check.along], -np.inf)
            largest = np.fmax.reduce(reached, grid.dims.index(check.along), keepdims=True)
            failed[check] &= (reached == largest) | np.isnan(reached)  # None is not early.
    return {check: where for check, where in failed.items() if where.any()}


def _is_nan(name: str) -> Check:
    return Check(f"{name} is NaN", "", lambda cells: np.isnan(cells[name]), None)


def passed(flag: str, failed: Mapping[Check, Any]) -> Any:
    """Where no check of this flag fails."""
    where = (fails for check, fails in failed.items() if check.flag == flag)
    return np.logical_not(reduce(np.logical_or, where, False))


def failed_checks(
    study: Study, cube: xr.Dataset, warned: bool = False
) -> dict[Check, xr.DataArray]:
    """`failures`, of a finished cube or a slice of it."""
    simulated = next((v for name, v in cube.items() if name not in study.derived), None)
    if not study.simulation or simulated is None:
        return {}
    # A diagnostic that was added later is absent from an older file.
    absent = {v.name: np.nan for v in study.simulation.variables if v.name not in cube}
    own = result_dims(cube)
    simulated = simulated.isel(dict.fromkeys(own, 0), drop=True, missing_dims="ignore")
    whole, dims = with_settings(cube).assign(absent), tuple(map(str, simulated.dims))
    within = {str(k): v for k, v in whole.variables.items() if set(v.dims) <= set(dims)}
    arrays: dict[str, Any] = {name: v.set_dims(dims).to_numpy() for name, v in within.items()}
    for name, array in whole.items():
        if name not in within and set(array.dims) <= {*dims, *own}:
            of_the_sweep = [key for key in array.coords if key in within]
            arrays[str(name)] = array.drop_vars(of_the_sweep)
    spans = {key: tuple(map(str, within[key].dims)) for key in within if key in whole.coords}
    grid = Grid(dims, {key: with_none(arrays.pop(key), within[key].attrs) for key in spans}, spans)
    failed = failures(study, grid, arrays, warned)
    return {check: simulated.copy(data=fails) for check, fails in failed.items()}


def with_flags(study: Study, cube: xr.Dataset) -> xr.Dataset:
    """The cube with `near_limit`, which the oldest files lack."""
    if "near_limit" in cube or "near_limit" not in study.flags or "converged" not in cube:
        return cube
    near = cube.converged * 0 + 1
    for check, fails in failed_checks(study, cube).items():
        near = near.where(~fails, 0) if check.flag == "near_limit" else near
    return cube.assign(near_limit=near)
