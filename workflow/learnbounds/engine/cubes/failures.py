"""Finds the cells that fail a study's checks, both during a run and in a finished cube."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.keys import Cells, as_arrays
from learnbounds.engine.axes.nones import with_none
from learnbounds.engine.cubes.conditions import true_anywhere
from learnbounds.engine.cubes.lookup import result_dims, with_settings
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.results.labelled import NAN_MEANS
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


def failures(study: Study, grid: Grid, results: Cells, warned: bool = False) -> dict[Check, Bools]:
    """Return each check that some possible cell fails, with the cells that fail it.

    `results` broadcast along the grid, or are DataArrays with dimensions of their own. With
    `warned`, only the failures that a run warns of count.
    """
    cells = as_arrays(study.keys, grid.values) | dict(results)
    has_arrays = any(hasattr(result, "dims") for result in results.values())
    possible = study.possible(grid)

    def failing_cells(check: Check) -> Any:
        try:
            if has_arrays:
                return possible & _fails_in_any_entry(study, check, grid, cells, warned)
            return possible & check.fails(cells)
        except KeyError as error:
            raise InputError(
                f"{study.name}: the check {check.reason!r} reads {error}, which is no key or result"
            ) from None

    formulas_and_summaries = study.derived.keys() - study.flags.keys()
    names = [name for name in results if name not in formulas_and_summaries]
    failed = {check: failing_cells(check) for check in _checks_of(study, names, grid.dims)}
    if "converged" in names:
        # The function may itself return that a cell has not converged, where no check says why.
        verdict = Check("", "", lambda cells: cells["converged"] < 1)
        failed[verdict] = failing_cells(verdict) & passed("converged", failed)
    if warned:
        for check in failed:
            if check.along and grid.is_free(check.along):
                dim = grid.dims.index(check.along)
                failed[check] &= _is_largest(cells[check.along], dim, possible)
    return {check: where for check, where in failed.items() if where.any()}


def passed(flag: str, failed: Mapping[Check, Any]) -> Any:
    """The cells in which no check of this flag fails."""
    fails_any: Any = False
    for check, where in failed.items():
        if check.flag == flag:
            fails_any = np.logical_or(fails_any, where)
    return np.logical_not(fails_any)


def failed_checks(
    study: Study, cube: xr.Dataset, warned: bool = False
) -> dict[Check, xr.DataArray]:
    """Return the `failures` of a finished cube, or of a slice of one."""
    derived = study.derived
    simulated = [name for name in cube.data_vars if name not in derived]
    if not study.simulation or not simulated:
        return {}
    # One number for each simulated cell, whose dimensions and coordinates the answers take.
    first_entry = dict.fromkeys(result_dims(cube), 0)
    template = cube[simulated[0]].isel(first_entry, drop=True, missing_dims="ignore")
    # A diagnostic that a later release added is absent from an older file.
    absent = {v.name: np.nan for v in study.simulation.variables if v.name not in cube}
    complete = with_settings(cube).assign(absent)
    dims = tuple(map(str, template.dims))
    failed = failures(study, _grid_of(complete, dims), _results_of(complete, dims), warned)
    return {check: template.copy(data=where) for check, where in failed.items()}


def with_flags(study: Study, cube: xr.Dataset) -> xr.Dataset:
    """Add the flag `near_limit` to a cube from the oldest files, which lack it."""
    if "near_limit" in cube or "near_limit" not in study.flags or "converged" not in cube:
        return cube
    near_limit = cube.converged * 0 + 1  # It is NaN in the same cells as `converged`.
    for check, where in failed_checks(study, cube).items():
        if check.flag == "near_limit":
            near_limit = near_limit.where(~where, 0)
    return cube.assign(near_limit=near_limit)


def _checks_of(study: Study, names: list[str], sweep_dims: tuple[str, ...]) -> list[Check]:
    """The study's own checks, and a check that each result is not NaN.

    A study that declares both its variables and its checks says for itself what a NaN means.
    """
    if study.variables and study.checks:
        return list(study.checks)
    nan_checks = [_nan_check(name, sweep_dims) for name in names if not name.endswith("_se")]
    return [*study.checks, *nan_checks]


def _nan_check(name: str, sweep_dims: tuple[str, ...]) -> Check:
    """An array that says what its NaN entries mean fails only if it has no other entry."""

    def is_nan(cells: Cells) -> Any:
        result = cells[name]
        if NAN_MEANS in getattr(result, "attrs", {}):
            return result.isnull().all([dim for dim in result.dims if dim not in sweep_dims])
        return np.isnan(result)

    return Check(f"{name} is NaN", "", is_nan, flag=None)


def _fails_in_any_entry(
    study: Study, check: Check, grid: Grid, cells: Cells, warned: bool
) -> Bools:
    try:
        return true_anywhere(check.fails, cells, grid.sizes, check.along if warned else None)
    except ValueError as error:
        raise InputError(f"{study.name}: the check {check.reason!r} fails: {error}") from None


def _is_largest(axis: Any, dim: int, possible: Bools) -> Any:
    """The cells at the axis's largest possible value, and those at None, which is never small."""
    values = np.where(possible, axis, -np.inf)
    largest = np.fmax.reduce(values, axis=dim, keepdims=True)
    return (values == largest) | np.isnan(values)


def _grid_of(cube: xr.Dataset, dims: tuple[str, ...]) -> Grid:
    """The grid of the cube's coordinates that lie along no other dimensions than `dims`."""
    values = {}
    spans = {}
    for name, variable in cube.variables.items():
        if name in cube.coords and set(variable.dims) <= set(dims):
            values[str(name)] = with_none(variable.set_dims(dims).to_numpy(), variable.attrs)
            spans[str(name)] = tuple(map(str, variable.dims))
    return Grid(dims, values, spans)


def _results_of(cube: xr.Dataset, dims: tuple[str, ...]) -> dict[str, Any]:
    """The cube's variables along `dims`, in the form that `failures` gets them during a run."""
    own_dims = result_dims(cube)
    numbers = {}
    arrays = {}
    for name, array in cube.items():
        if set(array.dims) <= set(dims):
            numbers[str(name)] = array.variable.set_dims(dims).to_numpy()
        elif set(array.dims) <= {*dims, *own_dims}:
            keys = [key for key in array.coords if set(cube.variables[key].dims) <= set(dims)]
            arrays[str(name)] = array.drop_vars(keys)
    return numbers | arrays
