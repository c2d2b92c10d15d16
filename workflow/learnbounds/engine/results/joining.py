"""Matches the arrays of different rows by their coordinates, and refuses those that disagree.

A shard keeps each row's arrays with that row's own coordinates, and rows are matched only when a
cube is made. So rows that disagree are stored like any others, and sweeps that separate them need
not compute them again.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.results.labelled import (
    NAN_MEANS,
    NUMBER,
    ArrayLayout,
    Coordinate,
    LabelledArray,
)
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# The most numbers in the arrays of all of a sweep's rows. Pooling holds a few copies of a variable
# in memory, at 8 bytes a number.
MAX_SWEEP_NUMBERS = 200_000_000


def check_size(name: str, numbers: int) -> None:
    """Refuse a sweep whose arrays hold too many `numbers` once the result `name` is counted."""
    if numbers > MAX_SWEEP_NUMBERS:
        raise InputError(
            f"with {name}, the arrays of all cells and replicates hold at least {numbers:,} "
            f"numbers, past the limit of {MAX_SWEEP_NUMBERS:,}; return smaller arrays, or split "
            "the sweep"
        )


class _Occurrence(NamedTuple):
    """The result and the row in which something was seen."""

    name: str
    row: int


class _FirstSeen(NamedTuple):
    """A coordinate, or a result's dimensions or units, as the first row that had it gave it."""

    value: Any
    where: _Occurrence


class LayoutMatcher:
    """Collects the layouts of rows, and checks that they can share a cube.

    The first row decides the order of the dimensions and of the labels along each. For messages,
    `describe_row` says where a row is, as in " at width=4".
    """

    def __init__(self, describe_row: Callable[[int], str]) -> None:
        self._describe_row = describe_row
        self._coordinates: dict[str, _FirstSeen] = {}
        # These four are by the name of the result.
        self._dims: dict[str, _FirstSeen] = {}
        self._units: dict[str, _FirstSeen] = {}
        self._long_names: dict[str, set[str]] = {}
        self._nan_meanings: dict[str, str] = {}
        # By a coordinate's key, the indices that put its labels in the first row's order.
        self._reorderings: dict[str, Ints] = {}
        self._accepted: set[tuple[str, str]] = set()

    def add(self, name: str, layout: ArrayLayout, row: int) -> None:
        """Take in the layout of the result `name` in a row, or raise an `InputError`."""
        if (name, layout.key) in self._accepted:
            return
        here = _Occurrence(name, row)
        self._match_dims(layout.dims, here)
        for dim in layout.dims:
            self._match_dimension_labels(dim, layout.coordinates[dim], here)
        for coordinate in layout.coordinates:
            if coordinate not in layout.dims:
                self._match_other_coordinate(coordinate, layout, here)
        if "units" in layout.attributes:
            self._match_units(layout.attributes["units"], here)
        if "long_name" in layout.attributes:
            self._long_names.setdefault(name, set()).add(layout.attributes["long_name"])
        if NAN_MEANS in layout.attributes:
            self._nan_meanings.setdefault(name, layout.attributes[NAN_MEANS])
        self._accepted.add((name, layout.key))

    def layout(self, name: str) -> ArrayLayout:
        """The layout that a result has in the cube. A standard error lies along its estimate."""
        estimate = name.removesuffix("_se")
        if name not in self._dims and estimate not in self._dims:
            return NUMBER
        dims = self._dims_of(name)
        coordinates = {
            coordinate: first.value
            for coordinate, first in self._coordinates.items()
            if set(first.value.dims) <= set(dims)
        }
        attributes = {}
        if units := self._units.get(name) or self._units.get(estimate):
            attributes["units"] = units.value
        # If the cells give different long names, any one of them would misdescribe the others.
        long_names = self._long_names.get(name, set())
        if len(long_names) == 1:
            (attributes["long_name"],) = long_names
        if name in self._nan_meanings:
            attributes[NAN_MEANS] = self._nan_meanings[name]
        return ArrayLayout(dims, coordinates, attributes)

    def values(self, name: str, result: LabelledArray) -> Floats:
        """The numbers of a result whose layout has been added, in the order of the cube."""
        dims = result.layout.dims
        values: Floats = self._reordered(result.values, dims, result.layout)
        return values.transpose([dims.index(dim) for dim in self._dims_of(name)])

    def _dims_of(self, name: str) -> tuple[str, ...]:
        first = self._dims.get(name.removesuffix("_se")) or self._dims[name]
        return tuple(first.value)

    def _reordered(self, values: Any, dims: tuple[str, ...], layout: ArrayLayout) -> Any:
        for axis, dim in enumerate(dims):
            order = self._reorderings.get(layout.coordinates[dim].key)
            if order is not None:
                values = values.take(order, axis)
        return values

    def _match_dims(self, dims: tuple[str, ...], here: _Occurrence) -> None:
        first = self._dims.setdefault(here.name, _FirstSeen(dims, here))
        if set(first.value) != set(dims):
            raise InputError(
                f"{self._describe(first.where)} {_lies_along(first.value)}, but "
                f"{self._describe(here)} {_lies_along(dims)}; give it the same dimensions in "
                "every cell"
            )

    def _match_units(self, units: str, here: _Occurrence) -> None:
        first = self._units.setdefault(here.name, _FirstSeen(units, here))
        if first.value != units:
            raise InputError(
                f"{self._describe(first.where)} is in {first.value!r}, but {self._describe(here)} "
                f"is in {units!r}; return the same units in every cell"
            )

    def _match_dimension_labels(self, dim: str, own: Coordinate, here: _Occurrence) -> None:
        common: Coordinate = self._coordinates.setdefault(dim, _FirstSeen(own, here)).value
        if common.dims != own.dims:
            raise self._disagreement(dim, _lies_along(common.dims), "is a dimension", here)
        if own.key == common.key or own.key in self._reorderings:
            return
        wanted, given = _labels(common.values), _labels(own.values)
        if len(wanted) != len(given):
            raise self._disagreement(
                dim, f"has length {len(wanted):,}", f"has length {len(given):,}", here
            )
        indices = {label: index for index, label in enumerate(given)}
        for label in wanted:
            if label not in indices:
                instead = min(set(given) - set(wanted), key=indices.__getitem__)
                raise self._disagreement(dim, f"has {label!r}", f"has {instead!r}", here)
        self._reorderings[own.key] = np.array([indices[label] for label in wanted])

    def _match_other_coordinate(self, name: str, layout: ArrayLayout, here: _Occurrence) -> None:
        """Match a coordinate that is not a dimension, such as the token at each position."""
        given = layout.coordinates[name]
        own = replace(given, values=self._reordered(given.values, given.dims, layout))
        common: Coordinate = self._coordinates.setdefault(name, _FirstSeen(own, here)).value
        if set(common.dims) != set(own.dims):
            raise self._disagreement(name, _lies_along(common.dims), _lies_along(own.dims), here)
        transposed = own.values.transpose([own.dims.index(dim) for dim in common.dims])
        for wanted, label in zip(_labels(common.values), _labels(transposed), strict=True):
            if wanted != label:
                raise self._disagreement(name, f"has {wanted!r}", f"has {label!r}", here)

    def _disagreement(
        self, coordinate: str, in_first_row: str, in_this_row: str, here: _Occurrence
    ) -> InputError:
        first = self._coordinates[coordinate].where
        return InputError(
            f"the coordinates of {coordinate} disagree: it {in_first_row} in "
            f"{self._describe(first)}, but {in_this_row} in {self._describe(here)}; return the "
            f"same {coordinate} everywhere, padded with `reindex` if need be, or give those cells "
            "sweeps of their own"
        )

    def _describe(self, occurrence: _Occurrence) -> str:
        return occurrence.name + self._describe_row(occurrence.row)


def _labels(values: NDArray[Any]) -> list[Any]:
    """The values as a flat list, with None in place of NaN, which does not equal even itself."""
    return [label if label == label else None for label in values.ravel().tolist()]


def _lies_along(dims: tuple[str, ...]) -> str:
    return f"lies along {' and '.join(dims)}" if dims else "is a single number"
