"""A grid of cells: the values of each key, laid along dimensions."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.support.arrays import Bools, Ints

# A list of cells, as a column of values for each key.
CellTable = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Grid:
    """Every combination of the values along `dims`.

    `values` holds an array for each key, shaped to broadcast along `dims`. `spans` says which
    dimensions each key lies along. A dimension is a key that spans itself, and its values are
    distinct. A zipped or derived key spans other keys, and a setting with one value spans none.

    The position of a cell is its index in the flattened grid.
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

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each dimension, by its name."""
        return dict(zip(self.dims, self.shape, strict=True))

    @property
    def varying_keys(self) -> list[str]:
        """The keys that lie along some dimension."""
        return [key for key, span in self.spans.items() if span]

    def span(self, keys: Iterable[str]) -> tuple[str, ...]:
        """The dimensions that any of `keys` lies along. Keys that the grid lacks are ignored."""
        spanned = {dim for key in keys for dim in self.spans.get(key, ())}
        return tuple(dim for dim in self.dims if dim in spanned)

    def is_free(self, key: str) -> bool:
        """Whether `key` is a dimension along which no other key changes."""
        return [other for other, span in self.spans.items() if key in span] == [key]

    def broadcast_shape(self, dims: tuple[str, ...]) -> list[int]:
        """The shape that an array along `dims` needs in order to broadcast along the grid."""
        return [size if dim in dims else 1 for dim, size in self.sizes.items()]

    def on(self, dims: tuple[str, ...], array: Any) -> NDArray[Any]:
        """Drop the other dimensions from an array that broadcasts and varies only along `dims`."""
        sizes = self.sizes
        filled = np.broadcast_to(array, self.broadcast_shape(dims))
        return filled.reshape([sizes[dim] for dim in dims])

    def within(self, dims: tuple[str, ...]) -> "Grid":
        """The grid of these dimensions, with the keys that lie along no other."""
        spans = {key: span for key, span in self.spans.items() if set(span) <= set(dims)}
        index = tuple(slice(None) if dim in dims else 0 for dim in self.dims)
        # The ellipsis keeps a single value an array.
        return Grid(dims, {key: self.values[key][(*index, ...)] for key in spans}, spans)

    def part(self, slices: Mapping[str, slice]) -> "Grid":
        """The block of the grid that these slices of its dimensions select."""
        values = {}
        for key, array in self.values.items():
            own_slices = {dim: slices[dim] for dim in self.spans[key] if dim in slices}
            values[key] = array[self.index(own_slices)]
        return Grid(self.dims, values, self.spans)

    def index(self, slices: Mapping[str, slice]) -> tuple[slice, ...]:
        """The same slices as an index into an array of the grid's shape."""
        return tuple(slices.get(dim, slice(None)) for dim in self.dims)

    def steps(self, dims: tuple[str, ...]) -> Iterator[dict[str, slice]]:
        """Go through the combinations of `dims`, as slices that take one value of each."""
        for indices in product(*(range(self.values[dim].size) for dim in dims)):
            yield {dim: slice(i, i + 1) for dim, i in zip(dims, indices, strict=True)}

    def with_first(self, dim: str, values: NDArray[Any]) -> "Grid":
        """The grid with one more dimension, in front of the others."""
        arrays = {key: array[np.newaxis] for key, array in self.values.items()}
        arrays[dim] = values.reshape(-1, *(1 for _ in self.dims))
        return Grid((dim, *self.dims), arrays, self.spans | {dim: (dim,)})

    def cells(self, positions: Ints, keys: Iterable[str]) -> dict[str, NDArray[Any]]:
        """A table of the values that `keys` have at these positions."""
        indices = np.unravel_index(positions, self.shape) if self.dims else ()
        return {key: np.broadcast_to(self.values[key], self.shape)[indices] for key in keys}

    def locate(self, cells: Mapping[str, Any]) -> tuple[Bools, Ints]:
        """Say which rows of a table lie on this grid, and give the positions of those that do.

        The table has a column, or one value, for each dimension and for any other keys.
        """
        columns = dict(zip(cells, np.broadcast_arrays(*cells.values()), strict=True))
        indices = tuple(nearest(self.values[dim].ravel(), columns[dim]) for dim in self.dims)
        found = np.ones(len(indices[0]), dtype=bool)
        for key, column in columns.items():
            found &= np.broadcast_to(self.values[key], self.shape)[indices] == column
        return found, np.ravel_multi_index(tuple(index[found] for index in indices), self.shape)


def nearest(axis: NDArray[Any], values: NDArray[Any]) -> Ints:
    """The index of each of `values` on a dimension. A value that is not there gets any index."""
    if object in (axis.dtype, values.dtype):  # None cannot be sorted.
        indices = {value: index for index, value in enumerate(axis.tolist())}
        return np.array([indices.get(value, 0) for value in values.tolist()], dtype=np.int64)
    last = len(axis) - 1
    if axis.dtype.kind == "U":  # Numbers ascend along a dimension, but paths are in natural order.
        order = np.argsort(axis)
        return order[np.searchsorted(axis, values, sorter=order).clip(max=last)]
    return np.searchsorted(axis, values).clip(max=last)
