"""Finds a closing row of totals, which would outweigh all the data."""

import numpy as np

from learnbounds.support.arrays import Floats

# Published totals are rounded, and so are the rows above them.
_TOLERANCE = 0.01
# With fewer rows, small whole numbers add up by chance.
_FEWEST_ROWS = 4


class ColumnSums:
    """The sums of the blocks' columns, and their last two rows. Only `is_number` columns count."""

    def __init__(self, is_number: list[bool]) -> None:
        self.rows, self._is_number = 0, is_number
        self._sums, self._closing = np.zeros(len(is_number)), np.empty((0, len(is_number)))

    def add(self, block: Floats) -> None:
        self.rows += len(block)
        self._closing = np.vstack([self._closing, block[-2:]])[-2:]
        with np.errstate(over="ignore", invalid="ignore"):
            sums = block.sum(axis=0)
            # Skipping gaps is several times slower, so only the columns that have any pay for it.
            has_gaps = np.isnan(sums)
            sums[has_gaps] = np.nansum(block[:, has_gaps], axis=0)
            self._sums += sums

    def ends_in_total(self) -> bool:
        """Whether the last row is the sum of the others in two columns, and in at least half."""
        if self.rows < _FEWEST_ROWS:
            return False
        known = self._is_number & np.isfinite(self._closing[1]) & np.isfinite(self._sums)
        before, last = self._closing[:, known]
        adds_up = np.isclose(last, self._sums[known] - last, _TOLERANCE, 0) & (last != 0)
        # In a series that doubles, as sizes often do, each value is about the sum of those before.
        adds_up &= ~np.isclose(last / 2, before, 5 * _TOLERANCE, 0)
        return bool(adds_up.sum() >= max(2, known.sum() / 2))
