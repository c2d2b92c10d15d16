"""Reasons to read an answer with care, each a sentence or two."""

import math
from collections.abc import Iterator

import numpy as np

from learnbounds.concepts.choose.noise_floor import noise_gains, rank_above_noise
from learnbounds.concepts.fit.checks import dropped_rows
from learnbounds.concepts.fit.linear import ReducedRankRegression, RunningFactor, first_dependence
from learnbounds.concepts.fit.scan import Statistics, Tally
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools
from learnbounds.support.wording import counted
from learnbounds.tables.names import listed
from learnbounds.tables.options import option

# Of a column's spread: what rounding to six or seven digits leaves of an exact sum.
_NEARLY_COLLINEAR = 1e-6
_ROWS_PER_LEVEL = 3
_FEW_PARTS = 5


def column_warnings(tally: Tally, used: Bools) -> Iterator[str]:
    """Warnings about any table, of whose inputs only some are `used`."""
    if tally.n_dropped:
        yield dropped_rows(tally)
    if unused := [name for name, is_used in zip(tally.inputs, used, strict=True) if not is_used]:
        yield f"Constant inputs have no weight and are not counted in λ: {listed(unused)}."
    for position, name in enumerate(tally.names):
        lowest, highest = tally.lowest[position], tally.highest[position]
        if lowest == highest and position >= len(used):
            yield f"Column {name!r} is constant, so it tells nothing."


def few_parts_warnings(splits: Splits) -> Iterator[str]:
    if not splits.independent and (parts := len(splits.sizes)) < _FEW_PARTS:
        yield (
            f"Only {parts} groups or periods could be held out, so a tacit unit must be very "
            "strong to be found, and the intervals are wide."
        )


def level_warnings(statistics: Statistics) -> Iterator[str]:
    """A regression takes class numbers for measurements."""
    few = [
        position
        for position, count in statistics.levels.items()
        if 1 < count <= (statistics.n_samples - statistics.gaps[position]) / _ROWS_PER_LEVEL
    ]
    if few:
        names = [statistics.names[position] for position in few]
        classes = [name for name in names if name in statistics.outputs]
        flag = option("label", classes[0]) if classes else ""
        yield (
            f"{listed(names)} {'looks' if len(few) == 1 else 'look'} categorical, with no more "
            f"than {max(statistics.levels[p] for p in few)} distinct values. The likelihood is "
            "Gaussian, so treat the result as approximate."
        ) + (f" To predict a class, give {flag} in place of the outputs." if flag else "")


def likelihood_warnings(statistics: Statistics, options: FitOptions) -> Iterator[str]:
    """Warnings about a regression whose likelihood has a maximum."""
    if options.noise == "unit":
        yield from _unit_noise_warnings(statistics, options.intercept)
    # With hardly more rows than columns, some combination is small by chance.
    if statistics.factor.rows >= 2 * len(statistics.names):
        scales = statistics.spreads * math.sqrt(statistics.factor.rows)
        tied = first_dependence(statistics.factor.triangle, scales, _NEARLY_COLLINEAR)
        if tied:
            *others, name = (statistics.names[position] for position in tied)
            yield (
                f"Column {name!r} is collinear with {listed(others)} to six digits. If it was "
                "computed from them, leave one out, or its rounding error counts as data."
            )
    yield from _concept_warnings(statistics, options)


def _unit_noise_warnings(statistics: Statistics, intercept: bool) -> Iterator[str]:
    inputs = len(statistics.inputs)
    freedom = statistics.factor.rows - inputs - intercept
    if freedom > 0:
        variances = np.sum(statistics.factor.triangle[inputs:, inputs:] ** 2, axis=0) / freedom
        # The cube root of a sample variance is close to normal (Wilson and Hilferty).
        distances = np.abs(np.cbrt(variances) - 1)
        worst = int(distances.argmax())
        if distances[worst] > max(0.1, 4.5 * math.sqrt(2 / (9 * freedom))):
            yield (
                f"Unit noise is assumed, but the residuals of {statistics.names[inputs + worst]!r} "
                f"have variance {variances[worst]:.3g}. Use full noise, or divide each column by "
                "its noise's standard deviation."
            )


def _concept_warnings(statistics: Statistics, options: FitOptions) -> Iterator[str]:
    """The coefficients assume that the map from inputs to concepts has full rank."""
    inputs, concepts = len(statistics.inputs), len(statistics.concepts)
    if concepts == 0:
        return
    triangle = statistics.factor.triangle
    alone = np.hstack([triangle[:, :inputs], triangle[:, -concepts:]])
    factor = RunningFactor(inputs + concepts, centred=False)
    factor.add(alone)
    n, unit = statistics.factor.rows, options.noise == "unit"
    gains = ReducedRankRegression(factor.triangle, n, inputs, unit).gains
    rank = rank_above_noise(gains, noise_gains(inputs, concepts, n, options.intercept, unit))
    if rank < min(inputs, concepts):
        yield (
            f"The inputs clearly predict only {counted(rank, 'independent direction')} of "
            f"{counted(concepts, 'concept')}. The concept weights are then unreliable, and a spare "
            "concept can stand in for a tacit unit. Leave out concepts that the inputs do not "
            "predict or that repeat others."
        )
