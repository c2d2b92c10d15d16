"""Reads what a study's function returns: numbers, and xarray's arrays of numbers."""

import functools
import re
import reprlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.keys import RESERVED, Cells
from learnbounds.engine.axes.nones import OTHER_VALUES, as_given
from learnbounds.engine.results.joining import LayoutMatcher
from learnbounds.engine.results.labelled import (
    ArrayLayout,
    Coordinate,
    LabelledArray,
    as_labelled,
    is_absent,
)
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


MAX_RESULTS = 1000
# In the arrays of one call, which reach the job as one message.
MAX_CALL_NUMBERS = 10_000_000
_KEPT_ATTRIBUTES = ("long_name", "units", OTHER_VALUES)
_NAMING = "use letters, digits and underscores, and a name that no axis or key of a sweep has"


def checked_results(
    returned: Any, cell: Cells, declared: Mapping[str, bool], along: str | None
) -> dict[str, Any]:
    """What the function returned, as a float or an array by name, or one a row `along` an axis.

    A lone number is called `value`. `declared` says of each variable, if there are any, whether it
    must be there.
    """
    returned = returned._asdict() if hasattr(returned, "_asdict") else returned
    results = returned if isinstance(returned, Mapping) else {_lone_name(returned): returned}
    if not 0 < len(results) <= MAX_RESULTS:
        raise InputError(f"it returned {len(results):,} results; return 1 to {MAX_RESULTS:,}")
    for name in results:
        if not _is_name(name) or name in cell or f"{name}_se" in cell:
            raise InputError(f"{name!r} cannot name a result; {_NAMING}")
        if declared and name not in declared:
            raise InputError(f"the result {name} is not among its variables=; add it")
    for name, is_needed in declared.items():
        if is_needed and name not in results:
            raise InputError(f"{name} is not returned; return it, as NaN if need be")
    if along:
        return _rows_along(results, cell, along)
    numbers = {name: float(v) for name, v in results.items() if isinstance(v, int | float)}
    return numbers if len(numbers) == len(results) else _one_row(results, cell)


@functools.cache
def _is_name(name: Any) -> bool:
    return (
        isinstance(name, str) and name not in RESERVED and bool(re.fullmatch(r"[^\W\d_]\w*", name))
    )


def _is_array(value: Any) -> bool:
    """Without importing xarray, which a study that returns numbers never needs."""
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def _lone_name(value: Any) -> Any:
    return value.name if _is_array(value) and value.dims and value.name else "value"


def _one_row(results: Mapping[str, Any], cell: Cells) -> dict[str, Any]:
    given = dict(results)
    arrays = {name: value for name, value in given.items() if _is_array(value)}
    if not arrays:
        return {name: _as_float(name, value) for name, value in given.items()}
    if (count := sum(array.size for array in arrays.values())) > MAX_CALL_NUMBERS:
        raise InputError(
            f"it returned {count:,} numbers, past the limit of {MAX_CALL_NUMBERS:,} for a call; "
            "return smaller arrays, or make one of their dimensions an axis"
        )
    shared: dict[str, Coordinate] = {}
    row = {
        name: _from_array(name, value, cell, shared) if name in arrays else _as_float(name, value)
        for name, value in given.items()
    }
    _check_together(row)
    return row


def _check_together(row: Mapping[str, LabelledArray | float]) -> None:
    joined = LayoutMatcher(lambda _: "")
    for name, result in row.items():
        layout = as_labelled(result).layout
        joined.add(name, layout, 0)
        for taken in layout.coordinates:
            if taken in row or taken.removesuffix("_se") in row:
                raise InputError(f"{taken} names a result and a coordinate of {name}; rename one")
        error = row.get(f"{name}_se", np.nan)
        if not is_absent(error) and set(as_labelled(error).layout.dims) != set(layout.dims):
            raise InputError(
                f"{name}_se and {name} have different dimensions; give each number its error, as "
                "`broadcast_like` does"
            )


def _as_float(name: str, value: Any) -> float:
    if isinstance(value, int | float):
        return float(value)
    if (
        hasattr(value, "__float__")
        and np.ndim(value) == 0
        and np.asarray(value).dtype.kind in "biufO"
    ):
        return float(value)
    raise InputError(
        f"the result {name} is {reprlib.repr(value)}, which is not a number; return a dict of "
        "single real numbers or of xarray DataArrays, or a Dataset"
    )


def _from_array(
    name: str, array: "xr.DataArray", cell: Cells, shared: dict[str, Coordinate]
) -> LabelledArray | float:
    """`shared` has the call's coordinates by key, so that its results hold each only once."""
    array = _within_cell(name, array, cell)
    values = _real_numbers(name, array)
    if not array.size or len(set(array.dims)) < array.ndim:
        raise InputError(
            f"the result {name} has the dimensions {array.dims} and the shape {array.shape}; give "
            "each dimension a name of its own and at least one value"
        )
    coordinates = {}
    # A coordinate with no dimension, as `sel` leaves behind, labels nothing.
    others = (key for key, coordinate in array.coords.items() if coordinate.dims)
    for key in dict.fromkeys([*array.dims, *others]):
        if not _is_name(key) or key in cell:
            raise InputError(f"{key!r} cannot name a dimension or coordinate of {name}; {_NAMING}")
        given = array[key]
        own = Coordinate(tuple(map(str, given.dims)), _labels(given.to_numpy()), _attributes(given))
        if key in array.dims and own.key not in shared and np.unique(own.values).size < given.size:
            raise InputError(
                f"the coordinate {key} of {name} repeats a value; give values that differ, or "
                f"number them with `drop_vars({key!r})`"
            )
        coordinates[str(key)] = shared.setdefault(own.key, own)
    layout = ArrayLayout(tuple(map(str, array.dims)), coordinates, _attributes(array))
    return LabelledArray(values, layout) if layout.dims or layout.attributes else float(values)


def _within_cell(name: str, array: "xr.DataArray", cell: Cells) -> "xr.DataArray":
    """Without a dimension that only repeats the cell's own value of a key."""
    for dim in (dim for dim in array.dims if dim in cell):
        own = str(cell[dim]) if isinstance(cell[dim], Path) else cell[dim]
        is_own = dim not in array.coords or as_given(array[dim]).tolist() == [own]
        if array.sizes[dim] != 1 or not is_own:
            raise InputError(
                f"{dim} is a key of the study, and also a dimension of {name} with other values "
                f"than the cell's; rename one, as with `.rename({dim}=...)`"
            )
        array = array.isel({dim: 0})
    return array


def _real_numbers(name: str, array: "xr.DataArray") -> NDArray[np.float64]:
    """A copy, since the function may fill the same array in its next call."""
    values = array.to_numpy()
    if values.dtype == object and all(hasattr(value, "__float__") for value in values.flat):
        values = values.astype(np.float64)
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"the result {name} holds {array.dtype.name}, which is not a number; return real "
            f"numbers, and leave the rest out, as with `drop_vars({name!r})`"
        )
    return values.astype(np.float64)


def _labels(values: NDArray[Any]) -> NDArray[Any]:
    """A copy as booleans, int64, float64 or texts, which a shard and netCDF can hold."""
    if values.dtype == object and all(isinstance(v, int | float | np.number) for v in values.flat):
        values = np.array(values.tolist())
    if values.dtype.kind in "iu":
        return values.astype(np.int64)
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "auto")
    if values.dtype in (np.float16, np.float32):  # So that 0.1 can be selected as 0.1.
        return values.astype(str).astype(np.float64)
    if values.dtype in (np.bool_, np.float64) or values.dtype.kind == "U":
        return values.copy()
    texts = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.flat]
    return np.array(texts).reshape(values.shape)


def _attributes(array: "xr.DataArray") -> dict[str, str]:
    return {key: str(array.attrs[key]) for key in _KEPT_ATTRIBUTES if key in array.attrs}


def _rows_along(results: Mapping[str, Any], cell: Cells, along: str) -> dict[str, Any]:
    """A column for each result, with an entry for each of the call's values of the axis."""
    axis, columns, arrays = cell[along], {}, {}
    for name, values in results.items():
        if _is_array(values) and along in values.dims and values.sizes[along] == len(axis):
            if along in values.coords and np.isin(axis, values[along]).all():
                values = values.sel({along: axis})
            arrays[name] = values
        elif np.shape(values) != axis.shape or np.asarray(values).dtype.kind not in "biuf":
            raise InputError(
                f"the result {name} is {reprlib.repr(values)}; return {len(axis)} numbers, or an "
                f"array that has them along {along}"
            )
        columns[name] = values
    if arrays:
        rows = [
            _one_row({name: array.isel({along: i}) for name, array in arrays.items()}, cell)
            for i in range(len(axis))
        ]
        columns |= {name: [row[name] for row in rows] for name in arrays}
    return columns
