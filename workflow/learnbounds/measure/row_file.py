"""Collects batches of rows in a temporary file, so that there can be more than fit in memory."""

import math
from bisect import bisect_right
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.measure.lazy_rows import LazyRows, memory_limit
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError


class _StoredBatch(NamedTuple):
    first_row: int
    first_byte: int
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]


class RowFile:
    """The batches of one array. Their rows may differ in length, which is their first axis.

    Shorter rows are extended with `padding` when they are read.
    """

    def __init__(self, file: IO[bytes], padding: int) -> None:
        self._file = file
        self._padding = padding
        self._batches: list[_StoredBatch] = []
        self._n_rows = 0

    def append(self, batch: NDArray[Any]) -> None:
        stored = _StoredBatch(self._n_rows, self._file.tell(), batch.shape[1:], batch.dtype)
        self._batches.append(stored)
        self._file.write(batch.tobytes())
        self._n_rows += len(batch)

    @property
    def is_ragged(self) -> bool:
        return len({batch.row_shape for batch in self._batches}) > 1

    def as_array(self) -> NDArray[Any] | LazyRows:
        """Return all the rows, in memory if they are few enough. No more can be appended."""
        shapes = {batch.row_shape for batch in self._batches}
        if len({(len(shape), shape[1:]) for shape in shapes}) > 1:
            raise InputError("data: its batches differ in shape; pad all rows to one length")
        self._row_shape = max(shapes)
        self._dtype = np.result_type(*{batch.dtype for batch in self._batches})
        self._first_rows = [batch.first_row for batch in self._batches]
        rows = LazyRows(self._n_rows, self._read)
        return rows if rows.nbytes > memory_limit() else rows[:]

    def _read(self, rows: Ints) -> NDArray[Any]:
        values = np.full((len(rows), math.prod(self._row_shape)), self._padding, self._dtype)
        for place, row in zip(values, rows.tolist(), strict=True):
            batch = self._batches[bisect_right(self._first_rows, row) - 1]
            size = math.prod(batch.row_shape)
            row_bytes = size * batch.dtype.itemsize
            self._file.seek(batch.first_byte + (row - batch.first_row) * row_bytes)
            place[:size] = np.frombuffer(self._file.read(row_bytes), batch.dtype)
        return values.reshape(len(rows), *self._row_shape)
