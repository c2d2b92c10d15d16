"""Values laid along dimensions, and the tables of cells that they make."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.support.arrays import Bools, Ints

# A table of cells: a column for each key.
CellTable = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Grid:
    """`values` holds an array for each key, shaped to broadcast along `dims`.

    `spans` says which dimensions a key lies along. A dimension is a key that spans itself, with
    distinct values. A zipped or derived key spans others, and a lone setting spans none.
    """

    dims: tuple[str, ...]
    values: dict[str, NDArray[Any]]
    spans: dict[str, tuple[str, ...]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values[dim].size for dim in self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def span(self, keys: Iterable[str]) -> tuple[str, ...]:
        """The dimensions that any of `keys` lies along. Absent keys are ignored."""
        spanned = {dim for key in keys for dim in self.spans.get(key, ())}
        return tuple(dim for dim in self.dims if dim in spanned)

    def is_free(self, key: str) -> bool:
        """Whether `key` is a dimension along which nothing else changes."""
        return [other for other, span in self.spans.items() if key in span] == [key]

    def on(self, dims: tuple[str, ...], array: Any) -> NDArray[Any]:
        """An array that broadcasts along the grid and varies only along `dims`, on those alone."""
        sizes = dict(zip(self.dims, self.shape, strict=True))
        spread = np.broadcast_to(array, [sizes[dim] if dim in dims else 1 for dim in self.dims])
        return spread.reshape([sizes[dim] for dim in dims])

    def within(self, dims: tuple[str, ...]) -> "Grid":
        """The grid of these dimensions, with the keys that lie along no other."""
        spans = {key: span for key, span in self.spans.items() if set(span) <= set(dims)}
        index = tuple(slice(None) if dim in dims else 0 for dim in self.dims)
        return Grid(dims, {key: self.values[key][(*index, ...)] for key in spans}, spans)

    def part(self, slices: Mapping[str, slice]) -> "Grid":
        values = {
            key: array[self.index({d: s for d, s in slices.items() if d in self.spans[key]})]
            for key, array in self.values.items()
        }
        return Grid(self.dims, values, self.spans)

    def index(self, slices: Mapping[str, slice]) -> tuple[slice, ...]:
        return tuple(slices.get(dim, slice(None)) for dim in self.dims)

    def steps(self, dims: tuple[str, ...]) -> Iterator[dict[str, slice]]:
        """The slices that take one value of each of `dims`."""
        for indices in product(*(range(self.values[dim].size) for dim in dims)):
            yield {dim: slice(i, i + 1) for dim, i in zip(dims, indices, strict=True)}

    def with_first(self, dim: str, values: NDArray[Any]) -> "Grid":
        """The grid with one more dimension, in front."""
        added = {dim: values.reshape(-1, *(1 for _ in self.dims))}
        others = {key: array[None] for key, array in self.values.items()}
        return Grid((dim, *self.dims), others | added, self.spans | {dim: (dim,)})

    def cells(self, positions: Ints, keys: Iterable[str]) -> dict[str, NDArray[Any]]:
        """A table of `keys` at these flat positions."""
        indices = np.unravel_index(positions, self.shape) if self.dims else ()
        return {key: np.broadcast_to(self.values[key], self.shape)[indices] for key in keys}

    def locate(self, cells: Mapping[str, Any]) -> tuple[Bools, Ints]:
        """Which rows of a table lie on this grid, and their flat positions.

        The table has a column, or one value, for each dimension and for any other keys.
        """
        columns = dict(zip(cells, np.broadcast_arrays(*cells.values()), strict=True))
        indices = tuple(nearest(self.values[dim].ravel(), columns[dim]) for dim in self.dims)
        found = np.ones(len(indices[0]), dtype=bool)
        for key, column in columns.items():
            found &= np.broadcast_to(self.values[key], self.shape)[indices] == column
        return found, np.ravel_multi_index(tuple(index[found] for index in indices), self.shape)


def nearest(axis: NDArray[Any], values: NDArray[Any]) -> Ints:
    """The index of each of `values` on a dimension, or any index if it is not there."""
    if object in (axis.dtype, values.dtype):  # None cannot be sorted.
        indices = {value: index for index, value in enumerate(axis.tolist())}
        return np.array([indices.get(value, 0) for value in values.tolist()], dtype=np.int64)
    # Numbers ascend along a dimension, but paths are in natural order.
    order = np.argsort(axis) if axis.dtype.kind == "U" else None
    places = np.searchsorted(axis, values, sorter=order).clip(max=len(axis) - 1)
    return places if order is None else order[places]
