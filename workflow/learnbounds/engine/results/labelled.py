"""An array that a study has returned, in a form that needs no xarray, which is slow to import."""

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

# An array with this attribute has NaN entries by design, such as padding. Its text says why.
NAN_MEANS = "nan_means"


@dataclass(frozen=True, eq=False)
class Coordinate:
    """The labels along one or more dimensions of a returned array."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    attributes: Mapping[str, str]

    @cached_property
    def key(self) -> str:
        """A hash that equal coordinates share, so that they are held and stored only once."""
        content = hashlib.sha256(self.values.tobytes()).hexdigest()
        return key_of(self.dims, self.values.shape, self.values.dtype.str, content, self.attributes)


@dataclass(frozen=True, eq=False)
class ArrayLayout:
    """Everything about a result except its numbers.

    Each dimension has a coordinate of the same name, whose values all differ.
    """

    dims: tuple[str, ...]
    coordinates: Mapping[str, Coordinate]
    attributes: Mapping[str, str]

    @cached_property
    def key(self) -> str:
        """A hash that equal layouts share."""
        coordinate_keys = {name: coordinate.key for name, coordinate in self.coordinates.items()}
        return key_of(self.dims, coordinate_keys, self.attributes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.coordinates[dim].values.size for dim in self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def array(self, values: Floats, leading: tuple[str, ...] = ()) -> "xr.DataArray":
        """Label `values`, which lie along the `leading` dimensions and then along this layout's."""
        import xarray as xr

        coordinates = {
            name: (coordinate.dims, coordinate.values, coordinate.attributes)
            for name, coordinate in self.coordinates.items()
        }
        return xr.DataArray(values, coordinates, (*leading, *self.dims), attrs=self.attributes)


@dataclass(frozen=True, eq=False)
class LabelledArray:
    """One result of one row. Other rows may have a plain number for the same result."""

    values: Floats
    layout: ArrayLayout


# The layout of a single number.
NUMBER = ArrayLayout((), {}, {})


def as_labelled(result: LabelledArray | float) -> LabelledArray:
    return result if isinstance(result, LabelledArray) else LabelledArray(np.array(result), NUMBER)


def is_absent(result: LabelledArray | float) -> bool:
    """Whether the result is a single NaN, which also stands for a whole missing array."""
    result = as_labelled(result)
    return not result.layout.dims and bool(np.isnan(result.values))
