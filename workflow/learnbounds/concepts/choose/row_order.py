"""What the order of a table's rows suggests: strata, a period, or waves of uneven length."""

from itertools import pairwise

import numpy as np
from numpy import fft

from learnbounds.concepts.choose.likeness import FEWEST_GROUPS, standardised
from learnbounds.support.arrays import Floats, Ints

_KNOTS = 8
_MOST_COLUMNS, _FEWEST_EVENTS = 20, 25
# Standard errors beyond chance. One side's lag is the best of many, and the other confirms it.
_CLEAR_PEAK, _CONFIRMED_PEAK, _CLEAR_SLIP = 1.0, 2.0, 1.0
_LONGEST_SLIP = 3
# Fewer lags do not show how large a peak can be by chance.
_FEWEST_LAGS = 30
# Of the inputs' correlation, summed over the peak's lags. Less hardly moves a weight's variance.
_LEAST_PEAK = 0.25
_PEAK_WIDTHS = (1, 3, 7)


def sorting_curves(columns: Floats) -> Floats:
    """A basis of broken lines in the column that the table is sorted by, if there is one.

    A relation that is not straight would otherwise make the errors of neighbours alike.
    """
    steps = np.diff(columns, axis=0)
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    found = columns[:, is_sorted & (np.count_nonzero(steps, axis=0) >= _KNOTS)][:, :1]
    if not found.size:
        return found
    return np.maximum(found - np.quantile(found, np.arange(_KNOTS) / _KNOTS), 0)


def sorted_strata(columns: Floats, strata: int) -> Floats:
    """Indicators of so many stretches as explain most of the columns, by binary segmentation."""
    rows = len(columns)
    sums = np.vstack([np.zeros(columns.shape[1]), np.cumsum(columns, axis=0)])
    edges = [0, rows]
    while len(edges) <= strata:
        explained = np.zeros(rows)
        for start, stop in pairwise(edges):
            shares = np.arange(1, stop - start) / (stop - start)
            surplus = sums[start + 1 : stop] - sums[start]
            surplus -= np.outer(shares, sums[stop] - sums[start])
            squares = np.einsum("ij,ij->i", surplus, surplus)
            explained[start + 1 : stop] = squares / (shares * (1 - shares) * (stop - start))
        edges = sorted([*edges, int(explained.argmax())])
    return (np.arange(rows)[:, None] >= np.array(edges[1:-1])).astype(float)


def alternations(numbers: Ints, period: int = 12) -> Floats:
    """Indicators of the few strata that alternate within a period, as sexes or seasons do.

    Every such alternation fits into the default period.
    """
    steps = [step for step in range(2, FEWEST_GROUPS) if period % step == 0]
    found = [numbers[:, None] % step == np.arange(1, step) for step in steps]
    return np.hstack([np.empty((len(numbers), 0)), *found])


def autocorrelations(columns: Floats, numbers: Ints) -> Floats:
    """The columns' mean correlation at each lag from 0 up, for rows that have these numbers."""
    span = numbers[-1] - numbers[0] + 1
    length = 2 ** (2 * int(span)).bit_length()

    def lagged_products(values: Floats) -> Floats:
        placed = np.zeros((values.shape[1], span))
        placed[:, numbers - numbers[0]] = values.T
        return np.asarray(fft.irfft(np.sum(np.abs(fft.rfft(placed, length)) ** 2, axis=0), length))

    products = lagged_products(standardised(columns))[:span]
    pairs = np.maximum(lagged_products(np.ones((len(columns), 1)))[:span], 1)
    return products / pairs / max(products[0] / pairs[0], 1e-300)


def likely_periods(correlations: Floats) -> set[int]:
    """The lag that stands out most, and its divisors that do too, since it may be a multiple."""
    peak = int(_weighed_rises(correlations)[: 2 * len(correlations) // 3].argmax())
    divisors = (length for length in range(FEWEST_GROUPS, peak + 1) if peak % length == 0)
    return {length for length in divisors if correlations[length] >= correlations[peak] / 3}


def slips(columns: Floats, numbers: Ints, period: int) -> bool:
    """Whether some wave clearly matches the next one better at another step than the `period`.

    One missing row does that, and puts every later row in the wrong group.
    """
    placed = np.zeros((numbers[-1] - numbers[0] + 1, columns.shape[1]))
    placed[numbers - numbers[0]] = columns
    starts = len(placed) - period - _LONGEST_SLIP
    if starts < 1:
        return False

    def likeness(lag: int) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", placed[:starts], placed[lag : lag + starts]))

    usual = likeness(period)
    for lag in range(period - _LONGEST_SLIP, period + _LONGEST_SLIP + 1):
        surplus = likeness(lag) - usual
        totals = np.append(0, np.cumsum(surplus))
        # A row that is missed in the first or the last wave shifts only a part of a wave.
        for window in min(period, starts), min(period // 3, starts):
            most = np.max(totals[window:] - totals[:-window])
            error = surplus.std() * np.sqrt(window)
            if most > (_by_chance(starts / window) + _CLEAR_SLIP) * error:
                return True
    return False


def likeness_near(correlations: Floats, lag: int) -> float:
    """The correlation of two rows of a group, if the groups' steps scatter round this lag."""
    reach = max(_PEAK_WIDTHS) // 2
    # Neighbours that are alike widen the peak by their own correlations.
    widening = 2 * max(correlations[1 : reach + 1].sum(), 0)
    return float(np.clip(correlations[lag - reach : lag + reach + 1].sum() - widening, 0, 1))


def uneven_lag(inputs: Floats, outputs: Floats, blurred: bool) -> int | None:
    """A lag at which rows are clearly alike on both sides, from their autocorrelations.

    People who miss waves leave a peak that is `blurred` over several lags.
    """
    lags = np.arange(FEWEST_GROUPS, len(inputs) // 2 + 1)
    if len(lags) < _FEWEST_LAGS:
        return None
    for width in _PEAK_WIDTHS if blurred else (1,):
        sides = [_standing_out(side, width)[lags] for side in (inputs, outputs)]
        for own, other in sides, sides[::-1]:
            peak = int(own.argmax())
            is_large = _summed(inputs, width)[lags[peak]] > _LEAST_PEAK
            if (
                is_large
                and own[peak] > _by_chance(len(lags)) + _CLEAR_PEAK
                and other[peak] > _CONFIRMED_PEAK
            ):
                return int(lags[peak])
    return None


def without_rare(columns: Floats) -> Floats:
    """Leaves out columns of rare events, a few of which may lie evenly spaced by chance."""
    unusual = np.count_nonzero(columns != np.median(columns, axis=0), axis=0)
    return columns[:, unusual >= min(_FEWEST_EVENTS, len(columns) / 3)]


def ranked(columns: Floats) -> Floats:
    """Some of the columns, as standardised ranks: any two outliers would seem alike."""
    spaced = np.unique(np.linspace(0, columns.shape[1] - 1, _MOST_COLUMNS).astype(int))
    ranks = []
    for column in columns[:, spaced].T:
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks.append((np.cumsum(counts) - counts / 2)[places])
    return standardised(np.column_stack(ranks))


def _summed(values: Floats, width: int) -> Floats:
    return np.convolve(values, np.ones(width), mode="same")


def _by_chance(tries: float) -> float:
    """About how many standard errors the best of so many tries stands out by."""
    return float(np.sqrt(2 * np.log(tries)))


def _weighed_rises(correlations: Floats) -> Floats:
    """How far each lag's correlation lies above half that lag's, which a series' never does."""
    lags = np.arange(len(correlations))
    rises = correlations - np.maximum(correlations[lags // 2], 0)
    rises[:FEWEST_GROUPS] = 0
    return np.asarray(rises * np.sqrt(len(lags) - lags))


def _standing_out(correlations: Floats, width: int) -> Floats:
    """The rises, summed over `width` lags, in standard errors that are taken from themselves."""
    rises = _summed(_weighed_rises(correlations), width)
    rises -= np.median(rises)
    # The median size of a standard normal is 0.674.
    return np.asarray(rises / max(np.median(np.abs(rises)) / 0.674, 1e-9))
