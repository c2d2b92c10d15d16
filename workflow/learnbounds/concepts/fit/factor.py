"""A QR factor that is updated as rows arrive, and the collinear columns that it reveals."""

from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from learnbounds.support.arrays import Floats

# LAPACK's block size, which is the number of columns that it updates at once.
_PANEL_COLUMNS = 16


class RunningFactor:
    """R of the QR decomposition of all the rows added so far, centred on request.

    RᵀR is the matrix of cross-products, but R is made by orthogonal steps alone, so it keeps the
    digits that forming RᵀR would lose on nearly collinear columns.
    """

    def __init__(self, columns: int, centred: bool) -> None:
        self.rows = 0
        self._centred = centred
        # To centre the columns, a column of ones is put before them and projected out.
        self._first = 1 if centred else 0
        self._origin = np.zeros(columns)
        size = self._first + columns
        self._upper = np.zeros((size, size), order="F")

    @classmethod
    def from_compressed(cls, rows: int, values: Floats, origin: Floats, centred: bool) -> Self:
        """The factor of a table that has this many `rows`, from a matrix that stands for them.

        `values` must have the same cross-products as the table's [ones, row − origin].
        """
        factor = cls(len(origin), centred)
        factor._origin = origin
        if rows:
            columns = values if centred else values[:, 1:]
            factor._absorb(np.array(columns, order="F"), rows)
        return factor

    def add(self, block: Floats) -> None:
        """Take in one or more rows."""
        if self._centred and not self.rows:
            # Subtracting a row first removes a large offset with no rounding error.
            self._origin = block[0].copy()
        work = np.ones((len(block), len(self._upper)), order="F")
        np.subtract(block, self._origin, out=work[:, self._first :])
        self._absorb(work, len(block))

    def _absorb(self, work: Floats, rows: int) -> None:
        panel = min(_PANEL_COLUMNS, len(self._upper))
        self._upper, *_ = lapack.dtpqrt(
            0, panel, self._upper, work, overwrite_a=True, overwrite_b=True
        )
        self.rows += rows

    @property
    def triangle(self) -> Floats:
        """R, without the column of ones."""
        return self._upper[self._first :, self._first :]

    @property
    def centre(self) -> Floats:
        """The columns' means, or zeros if they are not centred."""
        if not self._centred:
            return self._origin.copy()
        return self._origin + self._upper[0, 1:] / self._upper[0, 0]


def first_dependence(triangle: Floats, scales: Floats, tolerance: float) -> list[int]:
    """The positions of the first set of collinear columns, or an empty list if there is none.

    Columns are collinear if, once they are divided by `scales`, some combination of them with
    coefficients of norm 1 has a norm below `tolerance`. The last position is that of the column
    which the others explain.
    """
    scaled = triangle / scales
    diagonal = np.diagonal(scaled)
    np.fill_diagonal(scaled, np.where(np.abs(diagonal) < tolerance / 2, tolerance / 2, diagonal))
    # Column j of the inverse combines the first j + 1 columns into a vector of norm 1.
    inverse = np.abs(solve_triangular(scaled, np.eye(len(scaled)), check_finite=False))
    with np.errstate(over="ignore", invalid="ignore"):
        is_independent = np.linalg.norm(inverse, axis=0) < 1 / tolerance
    if is_independent.all():
        return []
    last = int(np.flatnonzero(~is_independent)[0])
    shares = inverse[:last, last] / inverse[:, last].max()
    return [*np.flatnonzero(shares > tolerance**0.5).tolist(), last]
