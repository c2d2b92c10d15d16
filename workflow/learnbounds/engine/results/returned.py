"""Checks what a study's function returns, and converts each result to a float or a labelled array.

Each error's message follows words like "probe failed at width=4:".
"""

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
    NAN_MEANS,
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
# The most numbers in the arrays of one call, which reach the job as one message.
MAX_CALL_NUMBERS = 10_000_000

_KEPT_ATTRIBUTES = ("long_name", "units", NAN_MEANS, OTHER_VALUES)
# NumPy's codes for booleans, signed and unsigned integers, and floats.
_REAL_KINDS = "biuf"
# A letter, and then letters, digits and underscores.
_NAME = re.compile(r"[^\W\d_]\w*")
_NAMING_ADVICE = (
    "use letters, digits and underscores, and a name that no axis or key of a sweep has"
)


def checked_results(
    returned: Any, cell: Cells, declared: Mapping[str, bool], along: str | None
) -> dict[str, Any]:
    """Convert what the function returned to a float or a `LabelledArray` for each name.

    If the call had all the values `along` an axis, each name gets a column with one result for
    each value. `declared` has the study's variables, if it declares any, and says of each whether
    it must be returned.
    """
    results = _without_repeated_keys(_by_name(returned), cell)
    _check_names(results, cell, declared)
    if along:
        return _columns_along(results, cell, along)
    # Plain numbers are the usual case, and trivial calls must stay quick.
    numbers = {name: float(v) for name, v in results.items() if isinstance(v, int | float)}
    return numbers if len(numbers) == len(results) else _one_row(results, cell)


def _by_name(returned: Any) -> Mapping[Any, Any]:
    """A lone result is called `value`, unless it is an array with dimensions and a name."""
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if isinstance(returned, Mapping):
        return returned
    if _is_data_array(returned) and returned.dims and returned.name:
        return {returned.name: returned}
    return {"value": returned}


def _without_repeated_keys(results: Mapping[Any, Any], cell: Cells) -> Mapping[Any, Any]:
    """Drop each number that only repeats the cell's own value of a key, as `nbeta` may."""
    repeated = [name for name in results if name in cell]
    for key in repeated:
        is_single = np.ndim(results[key]) == 0 and np.ndim(cell[key]) == 0
        if not (is_single and results[key] == cell[key]):
            raise InputError(
                f"{key!r} cannot name a result that differs from the study's key {key}; rename "
                f"one, as with `.rename({key}=...)`"
            )
    if not repeated:
        return results
    return {name: value for name, value in results.items() if name not in repeated}


def _check_names(results: Mapping[Any, Any], cell: Cells, declared: Mapping[str, bool]) -> None:
    if not 0 < len(results) <= MAX_RESULTS:
        raise InputError(f"it returned {len(results):,} results; return 1 to {MAX_RESULTS:,}")
    for name in results:
        if not _is_valid_name(name) or f"{name}_se" in cell:
            raise InputError(f"{name!r} cannot name a result; {_NAMING_ADVICE}")
        if declared and name not in declared:
            raise InputError(f"the result {name} is not among its variables=; add it")
    for name, is_required in declared.items():
        if is_required and name not in results:
            raise InputError(f"{name} is not returned; return it, as NaN if need be")


@functools.cache
def _is_valid_name(name: Any) -> bool:
    return isinstance(name, str) and name not in RESERVED and bool(_NAME.fullmatch(name))


def _is_data_array(value: Any) -> bool:
    """This does not import xarray, which a study that returns numbers never needs."""
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def _columns_along(results: Mapping[str, Any], cell: Cells, along: str) -> dict[str, Any]:
    """A column for each result, with an entry for each of the call's values of the axis."""
    axis = cell[along]
    columns = {}
    arrays = {}
    for name, values in results.items():
        if _is_data_array(values) and values.sizes.get(along) == len(axis):
            if along in values.coords and np.isin(axis, values[along]).all():
                values = values.sel({along: axis})
            arrays[name] = values
        elif np.shape(values) != axis.shape or np.asarray(values).dtype.kind not in _REAL_KINDS:
            raise InputError(
                f"the result {name} is {reprlib.repr(values)}; return {len(axis)} numbers, or an "
                f"array that has them along {along}"
            )
        columns[name] = values
    if arrays:
        rows = []
        for index in range(len(axis)):
            slices = {name: array.isel({along: index}) for name, array in arrays.items()}
            rows.append(_one_row(slices, cell))
        for name in arrays:
            columns[name] = [row[name] for row in rows]
    return columns


def _one_row(results: Mapping[str, Any], cell: Cells) -> dict[str, Any]:
    given = dict(results)  # A Dataset would build each of its arrays anew at every look-up.
    arrays = {name: value for name, value in given.items() if _is_data_array(value)}
    if not arrays:
        return {name: _as_float(name, value) for name, value in given.items()}
    count = sum(array.size for array in arrays.values())
    if count > MAX_CALL_NUMBERS:
        raise InputError(
            f"it returned {count:,} numbers, past the limit of {MAX_CALL_NUMBERS:,} for a call; "
            "return smaller arrays, or make one of their dimensions an axis"
        )
    shared: dict[str, Coordinate] = {}
    row: dict[str, LabelledArray | float] = {}
    for name, value in given.items():
        if name in arrays:
            row[name] = _from_array(name, value, cell, shared)
        else:
            row[name] = _as_float(name, value)
    _check_results_fit_together(row)
    return row


def _check_results_fit_together(row: Mapping[str, LabelledArray | float]) -> None:
    matcher = LayoutMatcher(describe_row=lambda _row: "")
    for name, result in row.items():
        layout = as_labelled(result).layout
        matcher.add(name, layout, row=0)
        for coordinate in layout.coordinates:
            if coordinate in row or coordinate.removesuffix("_se") in row:
                raise InputError(
                    f"{coordinate} names a result and a coordinate of {name}; rename one"
                )
        error = row.get(f"{name}_se", np.nan)
        if not is_absent(error) and set(as_labelled(error).layout.dims) != set(layout.dims):
            raise InputError(
                f"{name}_se and {name} have different dimensions; give each number its error, as "
                "`broadcast_like` does"
            )


def _as_float(name: str, value: Any) -> float:
    if isinstance(value, int | float):
        return float(value)
    if hasattr(value, "__float__") and np.ndim(value) == 0:
        kind = np.asarray(value).dtype.kind
        if kind in _REAL_KINDS or kind == "O":  # NumPy holds a Fraction as an object.
            return float(value)
    raise InputError(
        f"the result {name} is {reprlib.repr(value)}, which is not a number; return a dict of "
        "single real numbers or of xarray DataArrays, or a Dataset"
    )


def _from_array(
    name: str, array: "xr.DataArray", cell: Cells, shared: dict[str, Coordinate]
) -> LabelledArray | float:
    """`shared` has the call's coordinates by key, so that its results hold each only once."""
    array = _without_keys_as_dims(name, array, cell)
    values = _real_numbers(name, array)
    if not array.size or len(set(array.dims)) < array.ndim:
        raise InputError(
            f"the result {name} has the dimensions {array.dims} and the shape {array.shape}; give "
            "each dimension a name of its own and at least one value"
        )
    coordinates = _coordinates_of(name, array, cell, shared)
    layout = ArrayLayout(tuple(map(str, array.dims)), coordinates, _attributes(array))
    if layout.dims or layout.attributes:
        return LabelledArray(values, layout)
    return float(values)


def _coordinates_of(
    name: str, array: "xr.DataArray", cell: Cells, shared: dict[str, Coordinate]
) -> dict[str, Coordinate]:
    # A coordinate with no dimension, as `sel` leaves behind, labels nothing.
    along_dims = [key for key, coordinate in array.coords.items() if coordinate.dims]
    coordinates = {}
    for key in dict.fromkeys([*array.dims, *along_dims]):
        if not _is_valid_name(key) or key in cell:
            raise InputError(
                f"{key!r} cannot name a dimension or coordinate of {name}; {_NAMING_ADVICE}"
            )
        given = array[key]  # xarray numbers a dimension that has no coordinate.
        labels = _storable_labels(given.to_numpy())
        coordinate = Coordinate(tuple(map(str, given.dims)), labels, _attributes(given))
        is_new_dimension = key in array.dims and coordinate.key not in shared
        if is_new_dimension and np.unique(labels).size < given.size:
            raise InputError(
                f"the coordinate {key} of {name} repeats a value; give values that differ, or "
                f"number them with `drop_vars({key!r})`"
            )
        coordinates[str(key)] = shared.setdefault(coordinate.key, coordinate)
    return coordinates


def _without_keys_as_dims(name: str, array: "xr.DataArray", cell: Cells) -> "xr.DataArray":
    """Drop each dimension that only repeats the cell's own value of a key."""
    for dim in [dim for dim in array.dims if dim in cell]:
        own_value = str(cell[dim]) if isinstance(cell[dim], Path) else cell[dim]
        has_own_value = dim not in array.coords or as_given(array[dim]).tolist() == [own_value]
        if array.sizes[dim] != 1 or not has_own_value:
            raise InputError(
                f"{dim} is a key of the study, and also a dimension of {name} with other values "
                f"than the cell's; rename one, as with `.rename({dim}=...)`"
            )
        array = array.isel({dim: 0})
    return array


def _real_numbers(name: str, array: "xr.DataArray") -> NDArray[np.float64]:
    """Copy the array's numbers, since the function may fill the same array in its next call."""
    values = array.to_numpy()
    if values.dtype == object and all(hasattr(value, "__float__") for value in values.flat):
        values = values.astype(np.float64)
    if values.dtype.kind not in _REAL_KINDS:
        raise InputError(
            f"the result {name} holds {array.dtype.name}, which is not a number; return real "
            f"numbers, and leave the rest out, as with `drop_vars({name!r})`"
        )
    return values.astype(np.float64)


def _storable_labels(values: NDArray[Any]) -> NDArray[Any]:
    """Copy a coordinate as booleans, int64, float64 or texts, which a shard and netCDF can hold."""
    if values.dtype == object and all(isinstance(v, int | float | np.number) for v in values.flat):
        values = np.array(values.tolist())
    if values.dtype.kind in "iu":
        return values.astype(np.int64)
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "auto")
    if values.dtype in (np.float16, np.float32):  # By way of text, so that 0.1 stays 0.1.
        return values.astype(str).astype(np.float64)
    if values.dtype in (np.bool_, np.float64) or values.dtype.kind == "U":
        return values.copy()
    texts = [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values.flat]
    return np.array(texts).reshape(values.shape)


def _attributes(array: "xr.DataArray") -> dict[str, str]:
    return {key: str(array.attrs[key]) for key in _KEPT_ATTRIBUTES if key in array.attrs}
