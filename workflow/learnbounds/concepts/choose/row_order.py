"""What the order of a table's rows suggests: strata, a period, or waves of uneven length.

A *wave* is one round of a panel study, in which each person has one row. In a table that is sorted
by wave, a person's rows recur with a period, which shows as a peak in the autocorrelations.

A row's *number* is its position in the table, so a dropped row leaves a gap in the numbers. The
thresholds here were set by trial, as `group_search` describes.
"""

from itertools import pairwise

import numpy as np
from numpy import fft

from learnbounds.concepts.choose.intraclass import FEWEST_GROUPS
from learnbounds.concepts.choose.projections import standardised
from learnbounds.support.arrays import Floats, Ints

# The knots of a broken line in the column that a table is sorted by.
_KNOTS = 8
# Every alternation of two, three or four strata fits into this period.
_COMMON_PERIOD = 12
# To save time, autocorrelations are averaged over at most this many columns.
_MOST_COLUMNS = 20
# A column is one of rare events if fewer rows than this differ from its median. In a short table,
# a third of the rows is enough.
_FEWEST_EVENTS = 25
# A divisor of the best lag may be the period if its correlation is at most this many times lower.
_WEAKEST_DIVISOR = 3
# The best of many lags must stand out by this many standard errors more than chance would make it.
_CLEAR_PEAK = 1.0
# The other side of the table must then confirm that one lag, by this many standard errors.
_CONFIRMED_PEAK = 2.0
# Another step must match better than the period, by this many standard errors more than chance.
_CLEAR_SLIP = 1.0
# Steps are tried that differ from the period by up to this many rows.
_LONGEST_SLIP = 3
# Fewer lags do not show how large a peak can be by chance.
_FEWEST_LAGS = 30
# The inputs' correlation, summed over a peak's lags. Less hardly moves a weight's variance.
_LEAST_PEAK = 0.25
# The numbers of lags over which a blurred peak may be spread.
_PEAK_WIDTHS = (1, 3, 7)
# The median of the absolute value of a standard normal.
_MEDIAN_ABSOLUTE_NORMAL = 0.674


def sorting_curves(columns: Floats) -> Floats:
    """A basis of broken lines in the column that the table is sorted by, if there is one.

    A relation that is not straight would otherwise make the errors of neighbours alike.
    """
    steps = np.diff(columns, axis=0)
    is_sorted = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    has_enough_values = np.count_nonzero(steps, axis=0) >= _KNOTS
    column = columns[:, is_sorted & has_enough_values][:, :1]
    if not column.size:
        return column
    knots = np.quantile(column, np.arange(_KNOTS) / _KNOTS)
    return np.maximum(column - knots, 0)


def sorted_strata(columns: Floats, strata: int) -> Floats:
    """Cut the rows into the `strata` that explain most of the columns, by binary segmentation.

    The result has a column for each cut, which is 0 before it and 1 from it on.
    """
    n_rows = len(columns)
    sums = np.vstack([np.zeros(columns.shape[1]), np.cumsum(columns, axis=0)])
    edges = [0, n_rows]
    while len(edges) <= strata:
        # The sum of squares that one more cut would explain, before each row.
        explained = np.zeros(n_rows)
        for start, stop in pairwise(edges):
            shares = np.arange(1, stop - start) / (stop - start)
            surplus = sums[start + 1 : stop] - sums[start]
            surplus -= np.outer(shares, sums[stop] - sums[start])
            squares = np.einsum("ij,ij->i", surplus, surplus)
            explained[start + 1 : stop] = squares / (shares * (1 - shares) * (stop - start))
        edges = sorted([*edges, int(explained.argmax())])
    return (np.arange(n_rows)[:, None] >= np.array(edges[1:-1])).astype(float)


def alternating_strata(numbers: Ints, period: int = _COMMON_PERIOD) -> Floats:
    """Indicators of the few strata that can alternate within a period, as sexes or seasons do."""
    steps = [step for step in range(2, FEWEST_GROUPS) if period % step == 0]
    indicators = [numbers[:, None] % step == np.arange(1, step) for step in steps]
    return np.hstack([np.empty((len(numbers), 0)), *indicators])


def autocorrelations(columns: Floats, numbers: Ints) -> Floats:
    """The columns' mean correlation at each lag from 0 up, for rows that have these numbers."""
    span = numbers[-1] - numbers[0] + 1
    # Padding to over twice the span keeps the transform from wrapping round.
    length = 2 ** (2 * int(span)).bit_length()

    def lagged_products(values: Floats) -> Floats:
        placed = np.zeros((values.shape[1], span))
        placed[:, numbers - numbers[0]] = values.T
        power = np.sum(np.abs(fft.rfft(placed, length)) ** 2, axis=0)
        return np.asarray(fft.irfft(power, length)[:span])

    products = lagged_products(standardised(columns))
    pairs = np.maximum(lagged_products(np.ones((len(columns), 1))), 1)
    return products / pairs / max(products[0] / pairs[0], 1e-300)


def likely_periods(correlations: Floats) -> set[int]:
    """The lag that stands out most, and its divisors that do too, since it may be a multiple."""
    longest = 2 * len(correlations) // 3  # Longer lags have too few pairs of rows.
    peak = int(_weighted_rises(correlations)[:longest].argmax())
    divisors = [length for length in range(FEWEST_GROUPS, peak + 1) if peak % length == 0]
    least = correlations[peak] / _WEAKEST_DIVISOR
    return {length for length in divisors if correlations[length] >= least}


def period_slips(columns: Floats, numbers: Ints, period: int) -> bool:
    """Whether some wave clearly matches the next one better at another step than the `period`.

    One missing row does that, and puts every later row in the wrong group.
    """
    placed = np.zeros((numbers[-1] - numbers[0] + 1, columns.shape[1]))
    placed[numbers - numbers[0]] = columns
    n_pairs = len(placed) - period - _LONGEST_SLIP
    if n_pairs < 1:
        return False

    def products(lag: int) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", placed[:n_pairs], placed[lag : lag + n_pairs]))

    at_period = products(period)
    for lag in range(period - _LONGEST_SLIP, period + _LONGEST_SLIP + 1):
        surplus = products(lag) - at_period
        totals = np.append(0, np.cumsum(surplus))
        # A row that is missed in the first or the last wave shifts only a part of a wave.
        for window in min(period, n_pairs), min(period // 3, n_pairs):
            largest = np.max(totals[window:] - totals[:-window])
            error = surplus.std() * np.sqrt(window)
            if largest > (_by_chance(n_pairs / window) + _CLEAR_SLIP) * error:
                return True
    return False


def correlation_near(correlations: Floats, lag: int) -> float:
    """The correlation of two rows of a group, if the groups' steps scatter round this lag."""
    reach = max(_PEAK_WIDTHS) // 2
    # Neighbours that are alike widen the peak by their own correlations.
    widening = 2 * max(correlations[1 : reach + 1].sum(), 0)
    return float(np.clip(correlations[lag - reach : lag + reach + 1].sum() - widening, 0, 1))


def shared_peak(inputs: Floats, outputs: Floats, blurred: bool) -> int | None:
    """A lag at which rows are clearly alike on both sides, given the sides' autocorrelations.

    People who miss waves leave a peak that is `blurred` over several lags.
    """
    lags = np.arange(FEWEST_GROUPS, len(inputs) // 2 + 1)
    if len(lags) < _FEWEST_LAGS:
        return None
    threshold = _by_chance(len(lags)) + _CLEAR_PEAK
    for width in _PEAK_WIDTHS if blurred else (1,):
        of_inputs = _standardised_rises(inputs, width)[lags]
        of_outputs = _standardised_rises(outputs, width)[lags]
        for side, other_side in (of_inputs, of_outputs), (of_outputs, of_inputs):
            peak = int(side.argmax())
            is_large = _moving_sum(inputs, width)[lags[peak]] > _LEAST_PEAK
            if is_large and side[peak] > threshold and other_side[peak] > _CONFIRMED_PEAK:
                return int(lags[peak])
    return None


def without_rare_events(columns: Floats) -> Floats:
    """Leaves out columns of rare events, a few of which may lie evenly spaced by chance."""
    n_events = np.count_nonzero(columns != np.median(columns, axis=0), axis=0)
    return columns[:, n_events >= min(_FEWEST_EVENTS, len(columns) / 3)]


def ranked(columns: Floats) -> Floats:
    """Some of the columns, as standardised ranks, since any two outliers would seem alike."""
    chosen = np.unique(np.linspace(0, columns.shape[1] - 1, _MOST_COLUMNS).astype(int))
    ranks = []
    for column in columns[:, chosen].T:
        _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        midranks = np.cumsum(counts) - counts / 2
        ranks.append(midranks[which])
    return standardised(np.column_stack(ranks))


def _moving_sum(values: Floats, width: int) -> Floats:
    return np.convolve(values, np.ones(width), mode="same")


def _by_chance(tries: float) -> float:
    """About how many standard errors the best of so many tries stands out by."""
    return float(np.sqrt(2 * np.log(tries)))


def _weighted_rises(correlations: Floats) -> Floats:
    """How far each lag's correlation lies above that at half the lag, which a series' never does.

    Each rise is weighted by the root of its number of pairs.
    """
    lags = np.arange(len(correlations))
    rises = correlations - np.maximum(correlations[lags // 2], 0)
    rises[:FEWEST_GROUPS] = 0
    return np.asarray(rises * np.sqrt(len(lags) - lags))


def _standardised_rises(correlations: Floats, width: int) -> Floats:
    """The rises, summed over `width` lags, in standard errors that come from their own spread."""
    rises = _moving_sum(_weighted_rises(correlations), width)
    rises -= np.median(rises)
    standard_error = np.median(np.abs(rises)) / _MEDIAN_ABSOLUTE_NORMAL
    return np.asarray(rises / max(standard_error, 1e-9))
