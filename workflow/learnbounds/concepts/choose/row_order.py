"""What the order of a table's rows suggests: strata, a period, or waves of uneven length."""

from itertools import pairwise

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from learnbounds.concepts.choose.likeness import FEWEST_GROUPS, standardised
from learnbounds.support.arrays import Floats, Ints

_KNOTS = 9
_MOST_COLUMNS = 20
# In standard errors. The inputs' lag is the best of very many, and the outputs only confirm it.
_CLEAR_PEAK, _CONFIRMED_PEAK = 4.5, 3.0
# Of the inputs' correlation, summed over the peak's lags. Less hardly moves a weight's variance.
_LEAST_PEAK = 0.25
_PEAK_WIDTHS = (1, 3, 7)


def sorting_curves(columns: Floats) -> Floats:
    """A basis of curves along the rows if the table is sorted by one of these columns; else none.

    A relation that is not straight would otherwise make the errors of neighbours alike.
    """
    steps = np.diff(columns, axis=0)
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    if not np.any(is_sorted & (np.count_nonzero(steps, axis=0) >= _KNOTS)):
        return columns[:, :0]
    places = np.linspace(0, _KNOTS - 1, len(columns))
    return np.maximum(1 - np.abs(places[:, None] - np.arange(_KNOTS)), 0)


def sorted_strata(columns: Floats) -> Floats:
    """Indicators of the few stretches that explain most of the columns, by binary segmentation.

    Independent rows that are sorted by sex or species fall into fewer stretches than make groups.
    """
    rows = len(columns)
    sums = np.vstack([np.zeros(columns.shape[1]), np.cumsum(columns, axis=0)])
    edges = [0, rows]
    while len(edges) < FEWEST_GROUPS:
        explained = np.zeros(rows)
        for start, stop in pairwise(edges):
            shares = np.arange(1, stop - start) / (stop - start)
            surplus = sums[start + 1 : stop] - sums[start]
            surplus -= np.outer(shares, sums[stop] - sums[start])
            squares = np.einsum("ij,ij->i", surplus, surplus)
            explained[start + 1 : stop] = squares / (shares * (1 - shares) * (stop - start))
        edges = sorted([*edges, int(explained.argmax())])
    return (np.arange(rows)[:, None] >= np.array(edges[1:-1])).astype(float)


def autocorrelations(columns: Floats, numbers: Ints) -> Floats:
    """The columns' mean correlation at each lag from 0 up, for rows that have these numbers."""
    spaced = np.unique(np.linspace(0, columns.shape[1] - 1, _MOST_COLUMNS).astype(int))
    span = numbers[-1] - numbers[0] + 1
    length = fft.next_fast_len(2 * span, real=True)

    def lagged_products(values: Floats) -> Floats:
        placed = np.zeros((values.shape[1], span))
        placed[:, numbers - numbers[0]] = values.T
        return np.asarray(fft.irfft(np.sum(np.abs(fft.rfft(placed, length)) ** 2, axis=0), length))

    # Two outliers would otherwise make a peak at their distance.
    clipped = np.clip(columns[:, spaced], *np.quantile(columns[:, spaced], [0.05, 0.95], axis=0))
    products = lagged_products(standardised(clipped))[:span]
    pairs = np.maximum(lagged_products(np.ones((len(columns), 1)))[:span], 1)
    return products / pairs / max(products[0] / pairs[0], 1e-300)


def likely_periods(correlations: Floats) -> set[int]:
    """The lag that stands out most, and its divisors, since a period's multiples stand out too."""
    peak = int(_weighed_rises(correlations)[: len(correlations) // 2 + 1].argmax())
    return {length for length in range(FEWEST_GROUPS, peak + 1) if peak % length == 0}


def uneven_lag(inputs: Floats, outputs: Floats, period: int | None) -> int | None:
    """A lag at which rows are clearly alike on both sides, and that is no multiple of `period`.

    The arguments are autocorrelations. People who miss a wave leave such a peak, and blur it.
    """
    lags = np.arange(FEWEST_GROUPS, 3 * len(inputs) // 4)
    if period:
        lags = lags[lags % period != 0]
    for width in _PEAK_WIDTHS[: 1 if period else None]:
        own, other = (_standing_out(side, width)[lags] for side in (inputs, outputs))
        peak = int(own.argmax())
        is_large = width * uniform_filter1d(inputs, width)[lags[peak]] > _LEAST_PEAK
        if is_large and own[peak] > _CLEAR_PEAK and other[peak] > _CONFIRMED_PEAK:
            return int(lags[peak])
    return None


def _weighed_rises(correlations: Floats) -> Floats:
    """How far each lag's correlation lies above half that lag's, which a series' never does."""
    lags = np.arange(len(correlations))
    rises = correlations - np.maximum(correlations[lags // 2], 0)
    rises[:FEWEST_GROUPS] = 0
    return np.asarray(rises * np.sqrt(len(lags) - lags))


def _standing_out(correlations: Floats, width: int) -> Floats:
    """The rises, smoothed over `width` lags, in standard errors that are taken from themselves."""
    rises = uniform_filter1d(_weighed_rises(correlations), width)
    rises -= np.median(rises)
    # The median size of a standard normal is 0.674.
    return np.asarray(rises / max(np.median(np.abs(rises)) / 0.674, 1e-9))
