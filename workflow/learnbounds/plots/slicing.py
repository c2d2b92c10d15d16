"""Choosing the part of a cube that a figure shows, whatever the cube's size.

Several functions take `possible`, a boolean array over the axes that is true where a cell has a
value, such as `cube.rlct_exact.notnull()`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from learnbounds.engine.axes.kinds import Boolean, Kind, Number, OrNone
from learnbounds.engine.axes.labels import value_label
from learnbounds.engine.axes.nones import OTHER_VALUES, as_given, distinct, is_none
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.lookup import Cell, cell_at
from learnbounds.support.errors import InputError

Item = TypeVar("Item")
# The most lines that a reader can tell apart.
MAX_LINES = 10
# A message quotes this many of an axis's values.
_QUOTED_VALUES = 8


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of `items`, evenly spaced, with the first and the last."""
    return [items[i] for i in _spread_indices(len(items), count)]


def spread_cells(possible: xr.DataArray, count: int) -> list[Cell]:
    """At most `count` possible cells, evenly spaced from the grid's first to its last."""
    positions = np.flatnonzero(possible.to_numpy())
    return [cell_at(possible, positions[i]) for i in _spread_indices(len(positions), count)]


def middle_cells(possible: xr.DataArray, count: int) -> list[Cell]:
    """The middle one of each of at most `count` equal parts of the possible cells."""
    positions = np.flatnonzero(possible.to_numpy())
    parts = np.array_split(positions, min(count, len(positions)))
    return [cell_at(possible, part[len(part) // 2]) for part in parts]


def preferably(possible: xr.DataArray, *wishes: xr.DataArray) -> xr.DataArray:
    """Narrow `possible` by each condition in turn, skipping any that would leave no cell."""
    for wish in wishes:
        narrowed = possible & wish
        possible = narrowed if narrowed.any() else possible
    return possible


def fullest_slice(possible: xr.DataArray, free: Sequence[str]) -> Cell:
    """Values for the axes outside `free` that leave the most possible cells along `free`.

    Among equals it takes the one nearest the middle of the grid.
    """
    counts = possible.sum(list(free))
    if not counts.dims:
        return {}
    positions = np.flatnonzero((counts == counts.max()).to_numpy())
    indices = np.unravel_index(positions, counts.shape)
    offsets = ((i + 0.5) / size - 0.5 for i, size in zip(indices, counts.shape, strict=True))
    distance = sum(offset**2 for offset in offsets)
    return cell_at(counts, positions[np.argmin(distance)])


def count_known(variables: Sequence[xr.DataArray]) -> xr.DataArray:
    """Return how many of the variables have a value in each cell."""
    known = sum(values.notnull() for values in variables)
    assert isinstance(known, xr.DataArray)
    return known


def informative_slice(variables: Sequence[xr.DataArray], x: Any, hue: Any) -> Cell:
    """The fullest slice along `x` and `hue`, not counting lines that are 0 throughout.

    A model with nothing to learn gives such a line, and a figure of it shows nothing.
    """
    known = count_known(variables)
    nonzero = sum(abs(values) > 0 for values in variables)
    assert isinstance(nonzero, xr.DataArray)
    if nonzero.any():
        line_is_nonzero = nonzero.any([x] if x in nonzero.dims else [])
        known = known.where(line_is_nonzero, 0)
    return fullest_slice(known, [dim for dim in (x, hue) if dim in known.dims])


def choose_x_and_hue(known: xr.DataArray, x: Any = None, hue: Any = None) -> tuple[Any, Any]:
    """The dimensions of the horizontal axis and of the lines, where they have not been chosen."""

    # Each of these lists what is preferred, the most important thing first.
    def as_x(dim: Any) -> tuple[int, ...]:
        is_quantity = is_numeric(known[dim]) and dim != "seed"
        return known.sizes[dim] > 1, is_quantity, dim == "n_samples", known.sizes[dim]

    def as_hue(dim: Any) -> tuple[int, ...]:
        return not is_numeric(known[dim]), known.sizes[dim]

    x = x or max((dim for dim in known.dims if dim != hue), key=as_x, default=None)
    others = [dim for dim in known.dims if dim != x and known.sizes[dim] > 1]
    return x, hue or max(others, key=as_hue, default=None)


def is_numeric(values: xr.DataArray) -> bool:
    """An axis that holds None is drawn as categories, since None has no place on a scale."""
    return values.dtype.kind in "iuf" and OTHER_VALUES not in values.attrs


def describe(cell: Mapping[str, Any], symbols: Mapping[str, str]) -> str:
    """Write a cell in the papers' symbols, such as "p = 16, d = 2", leaving out 0 classes."""
    return ", ".join(
        f"{symbol} = {cell[axis]:.7g}"
        for axis, symbol in symbols.items()
        if axis in cell and (axis != "output_classes" or cell[axis])
    )


def _spread_indices(length: int, count: int) -> list[int]:
    return np.linspace(0, length - 1, min(length, count)).round().astype(int).tolist()


def read_values(coordinate: xr.DataArray, written: Any) -> list[Any]:
    """Values of a returned array's coordinate, as a config or a command writes them."""
    if coordinate.dtype.kind in "UO":
        return list(map(str, np.ravel(written)))
    kinds: dict[str, Kind] = {"b": Boolean(), "i": Number(-(2**62), 2**62, whole=True)}
    any_float = Number(-1e308, 1e308)
    return OrNone(kinds.get(coordinate.dtype.kind, any_float)).written(written)


def _among(coordinate: xr.DataArray, wanted: Any) -> xr.DataArray:
    """Return where the coordinate has a wanted value. None may be asked for as None or as NaN."""
    values = np.ravel(wanted).tolist()
    known = [value for value in values if value is not None and value == value]  # NaN != NaN.
    kept = coordinate.isin(known)
    if len(known) < len(values):
        kept = kept | coordinate.isnull() | is_none(as_given(coordinate))
    return kept


def sliced(cube: xr.Dataset, chosen: Mapping[str, Any]) -> xr.Dataset:
    """The cube at these values, lists or slices of its coordinates. No dimension is dropped."""
    for key, wanted in chosen.items():
        if key not in cube.coords:
            raise InputError(unknown_key(key, map(str, cube.coords)))
        coordinate = cube[key]
        if isinstance(wanted, slice):
            kept = xr.ones_like(coordinate, bool)
            if wanted.start is not None:
                kept = kept & (coordinate >= wanted.start)
            if wanted.stop is not None:
                kept = kept & (coordinate <= wanted.stop)
        else:
            kept = _among(coordinate, wanted)
        if not kept.any():
            some = ", ".join(
                map(value_label, spread(distinct(as_given(coordinate)), _QUOTED_VALUES))
            )
            raise InputError(f"{key}: the cube has no {wanted!r}; its values include {some}")
        if kept.ndim > 1:
            dims = " and ".join(map(str, kept.dims))
            raise InputError(f"{key} is derived from several axes; choose values of {dims} instead")
        cube = cube.isel(dict.fromkeys(kept.dims, kept.to_numpy()))
    return cube
