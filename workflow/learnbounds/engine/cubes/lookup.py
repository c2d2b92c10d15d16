"""Reads settings and cells back out of a finished cube."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.engine.axes.nones import OTHER_VALUES, with_none

if TYPE_CHECKING:
    import xarray as xr

    from learnbounds.engine.declaration.study import Study


Cell = dict[str, Any]
RESULT_DIMS = "result_dimensions"


def result_dims(cube: xr.Dataset) -> list[str]:
    """The dimensions that came from the arrays which the study returned, and not from the sweep."""
    return [dim for dim in str(cube.attrs.get(RESULT_DIMS, "")).split() if dim in cube.dims]


def section_of(cube: xr.Dataset) -> dict[str, Any]:
    """The resolved config section that made the cube."""
    section: dict[str, Any] = json.loads(cube.attrs["config"])
    return section


def with_settings(cube: xr.Dataset) -> xr.Dataset:
    """The cube with every setting, and `replicates`, as a coordinate, whether it varies or not."""
    section = {"replicates": 1} | section_of(cube)
    alone = {key: value for key, value in section.items() if not isinstance(value, list)}
    none = (), np.nan, {OTHER_VALUES: "float"}
    added = {k: none if v is None else v for k, v in alone.items() if k not in cube.variables}
    return cube.assign_coords(added)


def is_free(cube: xr.Dataset, key: str) -> bool:
    """Whether `key` is a dimension along which no other coordinate changes."""
    return [name for name, values in cube.coords.items() if key in values.dims] == [key]


def possible_cells(study: Study, cube: xr.Dataset) -> xr.DataArray:
    import xarray as xr

    possible = xr.DataArray(True)
    for constraint in study.constraints:
        if all(axis in cube.coords for axis in constraint.axes):
            axes = [cube[axis] for axis in constraint.axes]
            options = {"holds": constraint.holds, "attributes": [axis.attrs for axis in axes]}
            possible = possible & xr.apply_ufunc(_holds, *axes, kwargs=options)
    return possible


def _holds(*arrays: Any, holds: Callable[..., Any], attributes: list[Any]) -> Any:
    return holds(*map(with_none, arrays, attributes))


def plain_cubes(study: Study, cube: xr.Dataset) -> Iterator[tuple[Cell, xr.Dataset]]:
    """Each choice of settings, with the cube that a sweep of just that choice would give.

    There is none if an axis is zipped or derived, or if a setting follows an axis.
    """
    if not study.plain_figures:  # Its author knows the sweep, and gets it whole.
        yield {}, cube
        return
    axes = [axis for axis in study.axes if axis in cube.coords]
    if not all(is_free(cube, axis) for axis in axes):
        return
    sizes = {dim: size for dim, size in cube.sizes.items() if dim not in axes}
    for indices in np.ndindex(*sizes.values()):
        part = cube.isel(dict(zip(sizes, indices, strict=True)))
        settings = {str(name): part[name].item() for name in part.coords if name not in axes}
        config = json.dumps(section_of(cube) | settings)
        yield settings, part.drop_vars(list(settings)).assign_attrs(config=config)


def headline(cube: xr.Dataset, study: Study | None) -> list[str]:
    """The variables to show when nobody has chosen."""
    names = [str(name) for name in cube.data_vars]
    chosen = [name for name in (study.headline if study else ()) if name in names]
    if study and study.variables:
        chosen = chosen or [name for name in names if f"{name}_se" in names]
    beside = {"converged", *(f"{name}_se" for name in names)}
    return chosen or [name for name in names if name not in beside] or names


def cell_at(array: xr.DataArray, position: int | np.integer[Any]) -> Cell:
    """The coordinates at a flat position of `array`."""
    indices = np.unravel_index(position, array.shape)
    return {str(dim): array[dim][i].item() for dim, i in zip(array.dims, indices, strict=True)}


def given_cell(cube: xr.Dataset, cell: Cell) -> Cell:
    """Coordinates of the cube as the study's function got them, for a label."""
    attributes = {key: cube[key].attrs if key in cube.coords else {} for key in cell}
    return {key: with_none(value, attributes[key]).item() for key, value in cell.items()}


def largest_cell(values: xr.DataArray) -> Cell:
    return cell_at(values, np.nanargmax(values.to_numpy()))


def count(values: xr.DataArray) -> int:
    """How many cells have a value."""
    return int(values.notnull().sum())
