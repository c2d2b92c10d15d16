"""Reads settings and cells back out of a finished cube."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.axes.nones import OTHER_VALUES, with_none
from learnbounds.engine.declaration.checks import FLAGS
from learnbounds.engine.declaration.study import Study
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# A value for each of some keys.
Cell = dict[str, Any]
# The attribute of a cube that lists the dimensions of the arrays which its study returned.
RESULT_DIMS = "result_dimensions"


def result_dims(cube: xr.Dataset) -> list[str]:
    """The dimensions that came from the arrays which the study returned, and not from the sweep."""
    return [dim for dim in str(cube.attrs.get(RESULT_DIMS, "")).split() if dim in cube.dims]


def section_of(cube: xr.Dataset) -> dict[str, Any]:
    """The resolved section of the config that made the cube."""
    section: dict[str, Any] = json.loads(cube.attrs["config"])
    return section


def with_settings(cube: xr.Dataset) -> xr.Dataset:
    """The cube with every setting, and `replicates`, as a coordinate, whether it varies or not."""
    added: dict[str, Any] = {}
    for key, value in ({"replicates": 1} | section_of(cube)).items():
        if isinstance(value, list) or key in cube.variables:
            continue
        if value is None:
            added[key] = ((), np.nan, {OTHER_VALUES: "float"})
        else:
            added[key] = value
    return cube.assign_coords(added)


def is_free(cube: xr.Dataset, key: str) -> bool:
    """Whether `key` is a dimension along which no other coordinate changes."""
    return [name for name, values in cube.coords.items() if key in values.dims] == [key]


def possible_cells(study: Study, cube: xr.Dataset) -> xr.DataArray:
    """Where the cube's cells meet the study's constraints."""
    import xarray as xr

    possible = xr.DataArray(True)
    for constraint in study.constraints:
        if all(axis in cube.coords for axis in constraint.axes):
            axes = [cube[axis] for axis in constraint.axes]
            options = {"holds": constraint.holds, "attributes": [axis.attrs for axis in axes]}
            possible = possible & xr.apply_ufunc(_holds_with_none, *axes, kwargs=options)
    return possible


def _holds_with_none(*arrays: Any, holds: Callable[..., Any], attributes: list[Any]) -> Any:
    return holds(*map(with_none, arrays, attributes))


def plain_cubes(study: Study, cube: xr.Dataset) -> Iterator[tuple[Cell, xr.Dataset]]:
    """Yield each choice of settings, with the cube that a sweep of just that choice would give.

    Nothing is yielded if an axis is zipped or derived, or if a setting follows an axis. A user's
    study gets its cube whole, since its author knows the sweep.
    """
    if not study.plain_figures:
        yield {}, cube
        return
    axes = [axis for axis in study.axes if axis in cube.coords]
    if not all(is_free(cube, axis) for axis in axes):
        return
    setting_sizes = {dim: size for dim, size in cube.sizes.items() if dim not in axes}
    for indices in np.ndindex(*setting_sizes.values()):
        part = cube.isel(dict(zip(setting_sizes, indices, strict=True)))
        settings = {str(name): part[name].item() for name in part.coords if name not in axes}
        config = json.dumps(section_of(cube) | settings)
        yield settings, part.drop_vars(list(settings)).assign_attrs(config=config)


def headline(cube: xr.Dataset, study: Study | None) -> list[str]:
    """The variables to show when nobody has chosen any."""
    names = [str(name) for name in cube.data_vars]
    if study:
        declared = [name for name in study.headline if name in names]
        if declared:
            return declared
        estimates = [name for name in names if f"{name}_se" in names]
        if estimates and study.variables:
            return estimates
    auxiliary = {*FLAGS, *(f"{name}_se" for name in names)}
    return [name for name in names if name not in auxiliary] or names


@contextmanager
def explaining_missing_se(reader: str, cube: xr.Dataset) -> Iterator[None]:
    """Say what to do if the user's function, named `reader`, asks for an absent standard error."""
    try:
        yield
    except (AttributeError, KeyError) as error:
        missing = re.search(r"'(?P<name>(?P<estimate>\w+)_se)'", str(error))
        if not missing or missing["name"] in cube or missing["estimate"] not in cube:
            raise
        raise InputError(
            f"{reader} reads {missing['name']}, which the cube lacks; a standard error needs "
            "`replicates: 2` or more"
        ) from None


def cell_at(array: xr.DataArray, position: int | np.integer[Any]) -> Cell:
    """The coordinates at a position of the flattened `array`."""
    indices = np.unravel_index(position, array.shape)
    return {str(dim): array[dim][i].item() for dim, i in zip(array.dims, indices, strict=True)}


def given_cell(cube: xr.Dataset, cell: Cell) -> Cell:
    """Turn coordinates of the cube into the values that the study's function got, for a label."""
    given = {}
    for key, value in cell.items():
        attributes = cube[key].attrs if key in cube.coords else {}
        given[key] = with_none(value, attributes).item()
    return given


def largest_cell(values: xr.DataArray) -> Cell:
    """The coordinates of the largest value."""
    return cell_at(values, np.nanargmax(values.to_numpy()))


def count(values: xr.DataArray) -> int:
    """How many cells have a value."""
    return int(values.notnull().sum())
