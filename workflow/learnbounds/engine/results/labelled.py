"""A result that a study returned as an xarray array, in a form that needs no xarray."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.support.arrays import Floats
from learnbounds.support.fingerprint import key_of

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Coordinate:
    dims: tuple[str, ...]
    values: NDArray[Any]
    attributes: Mapping[str, str]

    @cached_property
    def key(self) -> str:
        """The same for equal coordinates, which are then held and stored once."""
        content = hashlib.sha256(self.values.tobytes()).hexdigest()
        return key_of(self.dims, self.values.shape, self.values.dtype.str, content, self.attributes)


@dataclass(frozen=True, eq=False)
class ArrayLayout:
    """All of a result but its numbers. Each dimension has a coordinate, whose values differ."""

    dims: tuple[str, ...]
    coordinates: Mapping[str, Coordinate]
    attributes: Mapping[str, str]

    @cached_property
    def key(self) -> str:
        return key_of(self.dims, {n: c.key for n, c in self.coordinates.items()}, self.attributes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.coordinates[dim].values.size for dim in self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def array(self, values: Floats, leading: tuple[str, ...] = ()) -> "xr.DataArray":
        """`values` lie along the `leading` dimensions, and then along this layout's."""
        import xarray as xr

        coordinates = {n: (c.dims, c.values, c.attributes) for n, c in self.coordinates.items()}
        return xr.DataArray(values, coordinates, (*leading, *self.dims))


@dataclass(frozen=True, eq=False)
class LabelledArray:
    """A column that has one of these holds objects, and its other rows may hold plain numbers."""

    values: Floats
    layout: ArrayLayout


NUMBER = ArrayLayout((), {}, {})


def as_labelled(result: LabelledArray | float) -> LabelledArray:
    return result if isinstance(result, LabelledArray) else LabelledArray(np.array(result), NUMBER)


def is_absent(result: LabelledArray | float) -> bool:
    """One NaN stands for a whole array, as it does in a row that lacks the result."""
    result = as_labelled(result)
    return not result.layout.dims and bool(np.isnan(result.values))
