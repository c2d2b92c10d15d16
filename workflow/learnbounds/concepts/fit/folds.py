"""Compresses each fold of a table to a few rows that have the same cross-products.

A regression needs nothing else of the rows, so its memory does not grow with their number.
"""

from dataclasses import dataclass, replace

import numpy as np

from learnbounds.concepts.fit.factor import RunningFactor
from learnbounds.support.arrays import Bools, Floats, Ints

# New rows are compressed in batches of at least this many values, since each batch has a cost.
_BUFFERED_VALUES = 1 << 19


def pattern_numbers(flags: Bools) -> Ints:
    """Numbers the distinct rows of `flags` from 0 up, and gives each row's number."""
    if not flags.any():
        return np.zeros(len(flags), dtype=np.int64)
    # Sorting each row as one string of bytes is much quicker than `np.unique(axis=0)`.
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    strings = packed.view(f"V{packed.shape[1]}").ravel()
    _, numbers = np.unique(strings, return_inverse=True)
    return numbers


@dataclass(frozen=True)
class CompressedRows:
    """A few rows that have the same cross-products as the table's, fold by fold.

    The first column of `values` stands for the intercept's ones. Rows of one fold that lack the
    same concepts are replaced by their triangular factor, and keep their NaNs. `counts` says how
    many of the table's rows each stands for.
    """

    values: Floats
    counts: Floats
    fold: Ints

    def where(self, chosen: Bools) -> "CompressedRows":
        return CompressedRows(self.values[chosen], self.counts[chosen], self.fold[chosen])

    def compressed(self) -> "CompressedRows":
        """The same table in as few rows as possible."""
        n_folds = self.fold.max(initial=0) + 1
        group = pattern_numbers(np.isnan(self.values)) * n_folds + self.fold
        # A factor is square, so it saves nothing on a group that has fewer rows than columns.
        large = np.flatnonzero(np.bincount(group) > self.values.shape[1])
        factors = [self._factor_of(np.flatnonzero(group == number)) for number in large]
        return _joined([self.where(~np.isin(group, large)), *factors])

    def pooled(self) -> "CompressedRows":
        """The same table as a single fold, which takes fewer rows."""
        return replace(self, fold=np.zeros_like(self.fold)).compressed()

    def _factor_of(self, rows: Ints) -> "CompressedRows":
        """The triangular factor of rows that are in one fold and lack the same columns."""
        known = ~np.isnan(self.values[rows[0]])
        size = int(known.sum())
        factor = RunningFactor(size, centred=False)
        factor.add(self.values[rows] if known.all() else self.values[np.ix_(rows, known)])
        values = np.full((size, len(known)), np.nan)
        values[:, known] = factor.triangle
        counts = np.full(size, self.counts[rows].sum() / size)
        return CompressedRows(values, counts, np.full(size, self.fold[rows[0]]))


def _joined(parts: list[CompressedRows]) -> CompressedRows:
    return CompressedRows(
        values=np.vstack([part.values for part in parts]),
        counts=np.concatenate([part.counts for part in parts]),
        fold=np.concatenate([part.fold for part in parts]),
    )


class FoldCompressor:
    """Builds `CompressedRows` from blocks of rows, after subtracting `origin` from each row."""

    def __init__(self, columns: int, intercept: bool) -> None:
        self.rows = 0
        self.origin = np.zeros(columns)
        self._intercept = intercept
        self._compressed = CompressedRows(
            values=np.empty((0, columns + 1)), counts=np.empty(0), fold=np.empty(0, dtype=np.int64)
        )
        self._buffer: list[CompressedRows] = []
        self._n_buffered = 0

    def add(self, block: Floats, fold: Ints) -> None:
        """Take in one or more rows, and the fold of each."""
        n_rows, columns = block.shape
        if self._intercept and not self.rows:
            # Subtracting a row first removes a large offset with no rounding error.
            first_known = np.isnan(block).argmin(axis=0)
            self.origin = np.nan_to_num(block[first_known, np.arange(columns)])
        values = np.empty((n_rows, columns + 1))
        values[:, 0] = 1 if self._intercept else 0
        np.subtract(block, self.origin, out=values[:, 1:])
        self._buffer.append(CompressedRows(values, np.ones(n_rows), fold))
        self._n_buffered += values.size
        if self._n_buffered > max(_BUFFERED_VALUES, 2 * self._compressed.values.size):
            self._compressed = self.result()
            self._buffer = []
            self._n_buffered = 0
        self.rows += n_rows

    def result(self) -> CompressedRows:
        """All the rows that have been added so far."""
        return _joined([self._compressed, *self._buffer]).compressed()
