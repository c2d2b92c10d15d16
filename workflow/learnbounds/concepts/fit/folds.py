"""A table's folds in brief: few rows, with the same sums of squares."""

from dataclasses import dataclass

import numpy as np

from learnbounds.concepts.fit.linear import RunningFactor
from learnbounds.support.arrays import Bools, Floats, Ints

_BUFFERED_VALUES = 1 << 19


def equal_rows(flags: Bools) -> Ints:
    """A number for each row, the same for equal rows, from 0 up."""
    if not flags.any():
        return np.zeros(len(flags), dtype=np.int64)
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]


@dataclass(frozen=True)
class Folds:
    """Rows that give the same sums of squares as the table's, fold by fold, but are few.

    The first column of `values` stands for the intercept's ones. Rows of one fold that lack the
    same concepts are replaced by their triangular factor, and keep their NaNs. `counts` says how
    many of the table's rows each stands for.
    """

    values: Floats
    counts: Floats
    fold: Ints

    def where(self, chosen: Bools) -> "Folds":
        return Folds(self.values[chosen], self.counts[chosen], self.fold[chosen])

    def compressed(self) -> "Folds":
        gaps = np.isnan(self.values)
        group = equal_rows(gaps) * (self.fold.max(initial=0) + 1) + self.fold
        columns = self.values.shape[1]
        large = np.flatnonzero(np.bincount(group) > columns)
        parts = [self.where(~np.isin(group, large))]
        for rows in (np.flatnonzero(group == number) for number in large):
            known = ~gaps[rows[0]]
            factor = RunningFactor(size := int(known.sum()), centred=False)
            factor.add(self.values[rows] if size == columns else self.values[np.ix_(rows, known)])
            values = np.full((size, columns), np.nan)
            values[:, known] = factor.triangle
            counts = np.full(size, self.counts[rows].sum() / size)
            parts.append(Folds(values, counts, np.full(size, self.fold[rows[0]])))
        return joined(parts)

    def pooled(self) -> "Folds":
        """The same rows as one fold, which takes fewer."""
        return Folds(self.values, self.counts, np.zeros_like(self.fold)).compressed()


def joined(parts: list[Folds]) -> Folds:
    return Folds(
        np.vstack([part.values for part in parts]),
        np.concatenate([part.counts for part in parts]),
        np.concatenate([part.fold for part in parts]),
    )


class FoldGatherer:
    """Gathers `Folds` of the rows less `origin`."""

    def __init__(self, columns: int, intercept: bool) -> None:
        self.rows = 0
        self.origin = np.zeros(columns)
        self._intercept = intercept
        self._parts = [Folds(np.empty((0, columns + 1)), np.empty(0), np.empty(0, dtype=np.int64))]
        self._waiting = 0

    def add(self, block: Floats, fold: Ints) -> None:
        """Take in one or more rows."""
        if self._intercept and not self.rows:
            # Subtracting a row first removes a large offset with no rounding error.
            first_known = np.isnan(block).argmin(axis=0)
            self.origin = np.nan_to_num(block[first_known, np.arange(block.shape[1])])
        values = np.empty((len(block), block.shape[1] + 1))
        values[:, 0] = self._intercept
        np.subtract(block, self.origin, out=values[:, 1:])
        self._parts.append(Folds(values, np.ones(len(block)), fold))
        self._waiting += values.size
        if self._waiting > max(_BUFFERED_VALUES, 2 * self._parts[0].values.size):
            self._parts, self._waiting = [self.folds()], 0
        self.rows += len(block)

    def folds(self) -> Folds:
        return joined(self._parts).compressed()
