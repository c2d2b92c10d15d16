"""Converts between the two forms that None has as a value of a key.

A grid or a table holds such a key's values as Python objects, so a cell gets them as they were
given. netCDF and arithmetic have no None. So in a cube, and in the arrays that a user's function
gets, None is NaN among numbers and booleans, and the text "None" among texts and paths. CF allows
no NaN in a dimension, so a cube that has one does not pass a CF check.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.kinds import NONE_TEXT, Boolean, Kind, Number, Text

# The attribute of a cube's coordinate that holds None. It names the type of the other values.
OTHER_VALUES = "none_or"
_TYPES: dict[str, type] = {"float": float, "int": int, "bool": bool, "str": str}


def is_none(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.equal(values.astype(object), np.array(None)))


def without_none(kind: Kind, values: Any) -> Any:
    """Replace None by NaN or "None", in one value or in an array."""
    array = np.asarray(values)
    if array.dtype != object:
        return values
    return array.astype(str if isinstance(kind, Text) else np.float64)


def none_attributes(kind: Kind) -> dict[str, str]:
    """The attributes of a coordinate that `without_none` has changed."""
    if isinstance(kind, Text):
        return {OTHER_VALUES: "str", "comment": f'"{NONE_TEXT}" stands for None'}
    if isinstance(kind, Boolean):
        type_name = "bool"
    elif isinstance(kind, Number) and kind.gives_int:
        type_name = "int"
    else:
        type_name = "float"
    return {OTHER_VALUES: type_name, "comment": "NaN stands for None"}


def with_none(values: Any, attributes: Mapping[Any, Any]) -> NDArray[Any]:
    """Undo `without_none`, given the values and the attributes of a cube's coordinate."""
    array = np.asarray(values)
    if OTHER_VALUES not in attributes:
        return array
    value_type = _TYPES[attributes[OTHER_VALUES]]
    has_value = array != NONE_TEXT if value_type is str else ~np.isnan(array)
    given = np.full(array.shape, None)
    given[has_value] = array[has_value].astype(value_type)
    return given


def as_given(coordinate: Any) -> NDArray[Any]:
    """The values of a cube's coordinate as the study's function got them."""
    return with_none(coordinate, coordinate.attrs)


def distinct(values: NDArray[Any]) -> list[Any]:
    """The values without repeats, in ascending order and with None last."""
    if values.dtype != object:
        return list(np.unique(values).tolist())
    return sorted(set(values.ravel().tolist()), key=lambda value: (value is None, value))
