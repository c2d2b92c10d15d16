"""Reasons to read an answer with care, each in a sentence or two."""

import math
from collections.abc import Iterator

import numpy as np

from learnbounds.concepts.choose.noise_floor import noise_gains, rank_above_noise
from learnbounds.concepts.fit.checks import dropped_rows_sentence
from learnbounds.concepts.fit.class_rows import ClassRows
from learnbounds.concepts.fit.factor import RunningFactor, first_dependence
from learnbounds.concepts.fit.linear import ReducedRankRegression
from learnbounds.concepts.fit.scan import ColumnSummary, RegressionSummary
from learnbounds.concepts.fit.splits import Splits, clearly_positive
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Ints
from learnbounds.support.wording import counted
from learnbounds.tables.names import listed
from learnbounds.tables.options import option

# As a share of a column's spread. Rounding to six or seven digits leaves this of an exact sum.
_NEARLY_COLLINEAR = 1e-6
# With fewer rows per column than this, some combination of columns is small by chance.
_ROWS_PER_COLUMN = 2
# A column looks categorical if it has few distinct values, and this many rows for each.
_ROWS_PER_LEVEL = 3
# Fewer groups or periods than this give tests little power.
_FEW_PARTS = 5
# The cube root of a variance is far from 1 if it is off by this much, and by this many standard
# errors. The first spares a large table a warning about a slight difference.
_FAR_FROM_UNIT = 0.1
_FAR_FROM_UNIT_ERRORS = 4.5


def column_warnings(summary: ColumnSummary, used: Bools) -> Iterator[str]:
    """Warnings about dropped rows and constant columns. `used` marks the inputs that are fitted."""
    if summary.n_dropped:
        yield dropped_rows_sentence(summary)
    unused = [name for name, is_used in zip(summary.inputs, used, strict=True) if not is_used]
    if unused:
        yield f"Constant inputs have no weight and are not counted in λ: {listed(unused)}."
    for position in range(len(summary.inputs), len(summary.names)):
        if summary.lowest[position] == summary.highest[position]:
            yield f"Column {summary.names[position]!r} is constant, so it tells nothing."


def few_parts_warnings(splits: Splits) -> Iterator[str]:
    if not splits.independent and len(splits.part_sizes) < _FEW_PARTS:
        yield (
            f"Only {len(splits.part_sizes)} groups or periods could be held out, so a tacit unit "
            "must be very strong to be found, and the intervals are wide."
        )


def level_warnings(summary: RegressionSummary) -> Iterator[str]:
    """A warning about categorical columns, whose codes a regression takes for measurements."""
    categorical = {
        position: count
        for position, count in summary.n_levels.items()
        if 1 < count <= (summary.n_samples - summary.n_missing[position]) / _ROWS_PER_LEVEL
    }
    if not categorical:
        return
    names = [summary.names[position] for position in categorical]
    warning = (
        f"{listed(names)} {'looks' if len(names) == 1 else 'look'} categorical, with no more "
        f"than {max(categorical.values())} distinct values. The likelihood is Gaussian, so treat "
        "the result as approximate."
    )
    outputs = [name for name in names if name in summary.outputs]
    if outputs:
        flag = option("label", outputs[0])
        warning += f" To predict a class, give {flag} in place of the outputs."
    yield warning


def class_warnings(data: ClassRows, predicted: Ints) -> Iterator[str]:
    """Warnings about a classifier that gives the held-out rows these `predicted` classes."""
    splits = data.splits
    names = np.array(data.classes, dtype=object)
    with_one_row = names[np.bincount(data.codes) == 1].tolist()
    if with_one_row:
        yield f"A class with one row cannot be predicted when held out: {listed(with_one_row)}."

    counts = np.bincount(data.codes[splits.tested], minlength=len(names))
    commonest = counts.argmax()
    right = splits.totals(predicted == data.codes)
    right_by_base_rate = splits.totals(data.codes == commonest)
    if not clearly_positive(right - right_by_base_rate, splits.part_sizes):
        base_rate = 1 - counts.max() / counts.sum()
        yield (
            f"The error rate is not clearly below the base rate, {base_rate:.4g}, which is that "
            f"of always answering {names[commonest]!r}."
        )

    times_predicted = np.bincount(predicted[splits.tested], minlength=len(names))
    never = names[(times_predicted == 0) & (counts > 1)].tolist()
    if never:
        yield (
            f"{listed(never)} {'is' if len(never) == 1 else 'are'} never predicted on held-out "
            "rows. To find such a class, rank the rows by its probability."
        )


def likelihood_warnings(summary: RegressionSummary, options: FitOptions) -> Iterator[str]:
    """Warnings about a regression whose likelihood has a maximum."""
    if options.noise == "unit":
        yield from _unit_noise_warnings(summary, options.intercept)
    if summary.n_complete >= _ROWS_PER_COLUMN * len(summary.names):
        yield from _collinearity_warnings(summary)
    if summary.concepts:
        yield from _concept_warnings(summary, options)


def _unit_noise_warnings(summary: RegressionSummary, intercept: bool) -> Iterator[str]:
    inputs = len(summary.inputs)
    freedom = summary.n_complete - inputs
    if intercept:
        freedom -= 1
    if freedom <= 0:
        return
    variances = np.sum(summary.factor.triangle[inputs:, inputs:] ** 2, axis=0) / freedom
    # The cube root of a sample variance is close to normal (Wilson and Hilferty).
    distances = np.abs(np.cbrt(variances) - 1)
    standard_error = math.sqrt(2 / (9 * freedom))
    worst = int(distances.argmax())
    if distances[worst] > max(_FAR_FROM_UNIT, _FAR_FROM_UNIT_ERRORS * standard_error):
        yield (
            f"Unit noise is assumed, but the residuals of {summary.names[inputs + worst]!r} "
            f"have variance {variances[worst]:.3g}. Use full noise, or divide each column by "
            "its noise's standard deviation."
        )


def _collinearity_warnings(summary: RegressionSummary) -> Iterator[str]:
    scales = summary.spreads * math.sqrt(summary.n_complete)
    collinear = first_dependence(summary.factor.triangle, scales, _NEARLY_COLLINEAR)
    if collinear:
        *others, name = (summary.names[position] for position in collinear)
        yield (
            f"Column {name!r} is collinear with {listed(others)} to six digits. If it was "
            "computed from them, leave one out, or its rounding error counts as data."
        )


def _concept_warnings(summary: RegressionSummary, options: FitOptions) -> Iterator[str]:
    """The learning coefficients assume that the map from inputs to concepts has full rank."""
    inputs = len(summary.inputs)
    concepts = len(summary.concepts)
    n_rows = summary.n_complete
    unit_noise = options.noise == "unit"
    triangle = summary.factor.triangle
    without_outputs = RunningFactor(inputs + concepts, centred=False)
    without_outputs.add(np.hstack([triangle[:, :inputs], triangle[:, -concepts:]]))
    gains = ReducedRankRegression(without_outputs.triangle, n_rows, inputs, unit_noise).gains
    floor = noise_gains(inputs, concepts, n_rows, options.intercept, unit_noise)
    rank = rank_above_noise(gains, floor)
    if rank < min(inputs, concepts):
        yield (
            f"The inputs clearly predict only {counted(rank, 'independent direction')} of "
            f"{counted(concepts, 'concept')}. The concept weights are then unreliable, and a spare "
            "concept can stand in for a tacit unit. Leave out concepts that the inputs do not "
            "predict or that repeat others."
        )
