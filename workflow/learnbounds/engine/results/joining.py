"""Matches the arrays of different rows by their coordinates, and refuses those that disagree."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.results.labelled import NUMBER, ArrayLayout, Coordinate, LabelledArray
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# In all the arrays of a sweep's rows. Pooling holds a few copies of a variable, at 8 bytes each.
MAX_SWEEP_NUMBERS = 200_000_000


def check_size(name: str, numbers: int) -> None:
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


class LayoutMatcher:
    """What the rows of a sweep have in common. The first row decides each order.

    `place(row)` says where a row is, such as " at width=4".
    """

    def __init__(self, place: Callable[[int], str]) -> None:
        self._place = place
        self._coordinates: dict[str, tuple[Coordinate, _Occurrence]] = {}
        self._dims: dict[str, tuple[tuple[str, ...], _Occurrence]] = {}
        self._units: dict[str, tuple[str, _Occurrence]] = {}
        self._long_names: dict[str, set[str]] = {}
        # For a coordinate, by its key, the index there of each of the common values.
        self._orders: dict[str, Ints] = {}
        self._seen: set[tuple[str, str]] = set()

    def add(self, name: str, layout: ArrayLayout, row: int) -> None:
        if (name, layout.key) in self._seen:
            return
        source = _Occurrence(name, row)
        dims, first = self._dims.setdefault(name, (layout.dims, source))
        if set(dims) != set(layout.dims):
            raise InputError(
                f"{self._named(first)} {_extent(dims)}, but {self._named(source)} "
                f"{_extent(layout.dims)}; give it the same dimensions in every cell"
            )
        for dim in layout.dims:
            self._add_dimension(dim, layout.coordinates[dim], source)
        for other in (other for other in layout.coordinates if other not in layout.dims):
            self._add_coordinate(other, layout, source)
        if "units" in layout.attributes:
            units, first = self._units.setdefault(name, (layout.attributes["units"], source))
            if units != layout.attributes["units"]:
                raise InputError(
                    f"{self._named(first)} is in {units!r}, but {self._named(source)} is in "
                    f"{layout.attributes['units']!r}; return the same units in every cell"
                )
        if "long_name" in layout.attributes:
            self._long_names.setdefault(name, set()).add(layout.attributes["long_name"])
        self._seen.add((name, layout.key))

    def layout(self, name: str) -> ArrayLayout:
        """That of a result in the cube. A standard error lies along its estimate."""
        estimate = name.removesuffix("_se")
        if not self._dims.keys() & {name, estimate}:
            return NUMBER
        dims = self._dims_of(name)
        within = {n: c for n, (c, _) in self._coordinates.items() if set(c.dims) <= set(dims)}
        attributes = {}
        if units := self._units.get(name) or self._units.get(estimate):
            attributes["units"] = units[0]
        # One that only some cells gave would misdescribe the others.
        if len(long_names := self._long_names.get(name, set())) == 1:
            (attributes["long_name"],) = long_names
        return ArrayLayout(dims, within, attributes)

    def values(self, name: str, result: LabelledArray) -> Floats:
        """Those of a result whose layout was added, in the common order."""
        dims = result.layout.dims
        values: Floats = self._aligned(result.values, dims, result.layout)
        return values.transpose([dims.index(dim) for dim in self._dims_of(name)])

    def _dims_of(self, name: str) -> tuple[str, ...]:
        dims, _ = self._dims.get(name.removesuffix("_se")) or self._dims[name]
        return dims

    def _aligned(self, values: Any, dims: tuple[str, ...], layout: ArrayLayout) -> Any:
        for axis, dim in enumerate(dims):
            if (order := self._orders.get(layout.coordinates[dim].key)) is not None:
                values = values.take(order, axis)
        return values

    def _add_dimension(self, dim: str, own: Coordinate, source: _Occurrence) -> None:
        common, first = self._coordinates.setdefault(dim, (own, source))
        if common.dims != own.dims:
            raise self._disagreement(dim, first, source, _extent(common.dims), "is a dimension")
        if own.key == common.key or own.key in self._orders:
            return
        wanted, given = _labels(common.values), _labels(own.values)
        indices = {label: index for index, label in enumerate(given)}
        if len(wanted) != len(given):
            counts = (f"has length {len(labels):,}" for labels in (wanted, given))
            raise self._disagreement(dim, first, source, *counts)
        for label in wanted:
            if label not in indices:
                instead = min(set(given) - set(wanted), key=indices.__getitem__)
                raise self._disagreement(dim, first, source, f"has {label!r}", f"has {instead!r}")
        self._orders[own.key] = np.array([indices[label] for label in wanted])

    def _add_coordinate(self, name: str, layout: ArrayLayout, source: _Occurrence) -> None:
        """One that is not a dimension, such as the token at each position."""
        given = layout.coordinates[name]
        own = replace(given, values=self._aligned(given.values, given.dims, layout))
        common, first = self._coordinates.setdefault(name, (own, source))
        if set(common.dims) != set(own.dims):
            raise self._disagreement(name, first, source, _extent(common.dims), _extent(own.dims))
        turned = own.values.transpose([own.dims.index(dim) for dim in common.dims])
        for wanted, label in zip(_labels(common.values), _labels(turned), strict=True):
            if wanted != label:
                raise self._disagreement(name, first, source, f"has {wanted!r}", f"has {label!r}")

    def _disagreement(
        self, coordinate: str, first: _Occurrence, second: _Occurrence, *facts: str
    ) -> InputError:
        return InputError(
            f"the coordinates of {coordinate} disagree: it {facts[0]} in {self._named(first)}, but "
            f"{facts[1]} in {self._named(second)}; return the same {coordinate} everywhere, padded "
            "with `reindex` if need be, or give those cells sweeps of their own"
        )

    def _named(self, source: _Occurrence) -> str:
        return source.name + self._place(source.row)


def _labels(values: NDArray[Any]) -> list[Any]:
    """With None for NaN, which equals nothing."""
    return [label if label == label else None for label in values.ravel().tolist()]


def _extent(dims: tuple[str, ...]) -> str:
    return f"lies along {' and '.join(dims)}" if dims else "is a single number"
