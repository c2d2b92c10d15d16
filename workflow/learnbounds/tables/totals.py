"""Finds a closing row of totals, which would outweigh all the data. Subtotals are not detected."""

import numpy as np

from learnbounds.support.arrays import Floats

# Published totals are rounded, and so are the rows above them.
_SUM_TOLERANCE = 0.01
# A last value this close to twice the one before is taken for part of a series that doubles.
_DOUBLING_TOLERANCE = 0.05
# With fewer rows, small whole numbers add up by chance.
_FEWEST_ROWS = 4
# A single column can add up by chance.
_FEWEST_COLUMNS = 2


class ColumnSums:
    """Keeps the sums of a table's columns and its last two rows, as its blocks are read.

    Only the columns that `is_number` marks are judged.
    """

    def __init__(self, is_number: list[bool]) -> None:
        self.rows = 0
        self._is_number = is_number
        self._sums = np.zeros(len(is_number))
        self._last_two_rows = np.empty((0, len(is_number)))

    def add(self, block: Floats) -> None:
        self.rows += len(block)
        self._last_two_rows = np.vstack([self._last_two_rows, block[-2:]])[-2:]
        with np.errstate(over="ignore", invalid="ignore"):
            sums = block.sum(axis=0)
            # Skipping NaN is several times slower, so it is done only in the columns that have any.
            has_missing = np.isnan(sums)
            sums[has_missing] = np.nansum(block[:, has_missing], axis=0)
            self._sums += sums

    def ends_in_total(self) -> bool:
        """Whether the last row is the sum of the others in at least half of the columns."""
        if self.rows < _FEWEST_ROWS:
            return False
        is_judged = self._is_number & np.isfinite(self._last_two_rows[-1]) & np.isfinite(self._sums)
        before, last = self._last_two_rows[:, is_judged]
        sum_of_others = self._sums[is_judged] - last
        adds_up = np.isclose(last, sum_of_others, rtol=_SUM_TOLERANCE, atol=0) & (last != 0)
        # In a series that doubles, as sizes often do, each value is about the sum of those before.
        doubles = np.isclose(last / 2, before, rtol=_DOUBLING_TOLERANCE, atol=0)
        totals = (adds_up & ~doubles).sum()
        return bool(totals >= max(_FEWEST_COLUMNS, is_judged.sum() / 2))
