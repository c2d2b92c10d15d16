"""The linear algebra that the tests for groups and for series share."""

import numpy as np

from learnbounds.support.arrays import Floats

#: A sum of squares below this share of another is only rounding error.
ROUNDING = 1e-9


def standardised(columns: Floats) -> Floats:
    """The columns that vary, with mean 0 and variance 1."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    centred = varying - varying.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)  # The squares then neither overflow nor vanish.
    return centred / centred.std(axis=0)


def leading_basis(columns: Floats, most: int | None = None, scale: float | None = None) -> Floats:
    """An orthonormal basis of the columns, or of their `most` leading principal components.

    A direction is left out if its sum of squares is only rounding error, beside `scale` or else
    beside the largest.
    """
    is_wide = columns.shape[1] > len(columns)
    squares, axes = np.linalg.eigh(columns @ columns.T if is_wide else columns.T @ columns)
    least = ROUNDING * (scale or squares.max(initial=0))
    kept = np.flatnonzero(squares > least)[::-1][:most]
    if is_wide:
        return axes[:, kept]
    return columns @ (axes[:, kept] / np.sqrt(squares[kept]))


def residuals_on(columns: Floats, basis: Floats) -> Floats:
    """The residuals of a regression of the columns on an orthonormal `basis`."""
    return columns - basis @ (basis.T @ columns)
