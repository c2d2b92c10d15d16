"""Arrays that are too large to hold in memory, and are read by rows when they are needed."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import psutil

from learnbounds.support.arrays import Ints

# An array is held in memory up to this size. Reading a larger one by rows costs little, since the
# operating system caches its file.
_MAX_BYTES_IN_MEMORY = 2**30
# It may also take only this share of the free memory, because there are several, and copies.
_SHARE_OF_MEMORY = 0.1
# Work on a whole array takes about this many of its numbers at a time.
_CHUNK_NUMBERS = 2**22


def memory_limit() -> int:
    """Return the size in bytes of the largest array of data that is held in memory."""
    return int(min(_MAX_BYTES_IN_MEMORY, _SHARE_OF_MEMORY * psutil.virtual_memory().available))


class LazyRows:
    """An array of which only rows can be taken. `read` returns those with the given numbers."""

    def __init__(self, n_rows: int, read: Callable[[Ints], Any]) -> None:
        self._read = read
        first_row = read(np.arange(1))
        self.shape = (n_rows, *first_row.shape[1:])
        self.ndim = first_row.ndim
        self.dtype = first_row.dtype
        self.nbytes = n_rows * first_row.nbytes

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Ints | slice) -> Any:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        return self._read(rows)


def chunks(array: Any) -> Iterator[slice]:
    """Divide an array's rows into stretches that are small enough to work on."""
    rows = math.ceil(_CHUNK_NUMBERS / max(1, math.prod(array.shape[1:])))
    for start in range(0, len(array), rows):
        yield slice(start, start + rows)


def derived(function: Callable[..., Any], *arrays: Any) -> Any:
    """Apply a function that treats each row by itself: at once, or lazily if an array is lazy."""
    if not any(isinstance(array, LazyRows) for array in arrays):
        return function(*arrays)
    return LazyRows(len(arrays[0]), lambda rows: function(*(array[rows] for array in arrays)))
