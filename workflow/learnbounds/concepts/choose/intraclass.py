"""How much alike the rows of a group are, and what that does to the variance of a weight.

Groups of g rows raise a weight's variance by the design effect 1 + (g − 1)·ρₓ·ρₑ, which is
Moulton's factor. The two intraclass correlations come from an analysis of covariance: of the inputs
given the outputs, and of the outputs given the inputs. Each must pass an F test and a shuffle test.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from learnbounds.concepts.choose.projections import (
    ROUNDING,
    leading_basis,
    residuals_on,
    standardised,
)
from learnbounds.support.arrays import Floats, Ints

#: Fewer groups are strata, such as the sexes: they are all that there are, and none is held out.
FEWEST_GROUPS = 5
# The p-value that shows a correlation. Independent rows must pass it on both sides, so they all but
# never do, however many groupings are tried.
_SIGNIFICANCE = 1e-3
# A grouping is tested in full only if a quick first test gives a p-value below this.
_SUSPICION = 1e-2
# A regression on more principal components would be slow.
_MOST_COMPONENTS = 100
# With fewer rows per component than this, too few rows would be left to test.
_ROWS_PER_COMPONENT = 4
# Controls that leave a smaller share of the groups' indicators unexplained can hide a correlation.
_LEAST_UNEXPLAINED = 0.25
# The shuffle test takes as many shuffles as fit into this many values, within the limits below.
_SHUFFLED_VALUES = 500_000
_FEWEST_SHUFFLES = 20
_MOST_SHUFFLES = 500


@dataclass(frozen=True)
class TableSide:
    """The inputs, or else the outputs, of some rows.

    `columns` are standardised. Their principal `components` stand for them in a regression, and
    `indicators` are those columns that have only two values.
    """

    columns: Floats
    components: Floats
    indicators: Floats

    @classmethod
    def of(cls, values: Floats) -> "TableSide":
        columns = standardised(values)
        most = min(_MOST_COMPONENTS, len(columns) // _ROWS_PER_COMPONENT)
        is_extreme = (columns == columns.min(axis=0)) | (columns == columns.max(axis=0))
        return cls(columns, leading_basis(columns, most), columns[:, is_extreme.all(axis=0)])


class RowGroups:
    """The groups of rows that have equal `keys`. `codes` numbers each row's group."""

    def __init__(self, keys: Floats | Ints) -> None:
        _, self.codes, self.sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.count = len(self.sizes)
        n_rows = len(keys)
        self._members = sparse.csr_array((np.ones(n_rows), (self.codes, np.arange(n_rows))))
        #: The size of a row's group, on average over the rows.
        self.usual_size = float(np.sum(self.sizes**2.0) / n_rows)

    @property
    def can_be_held_out(self) -> bool:
        """Whether enough groups have several rows, and none holds over half of the table."""
        enough = np.count_nonzero(self.sizes > 1) >= FEWEST_GROUPS
        return bool(enough and self.sizes.max() <= len(self.codes) / 2)

    def sums(self, columns: Floats) -> Floats:
        """The columns' sums in each group."""
        return np.asarray(self._members @ columns)

    def demeaned(self, columns: Floats) -> Floats:
        """The columns less their groups' means."""
        return columns - (self.sums(columns) / self.sizes[:, None])[self.codes]

    def are_nested_in(self, other: "RowGroups") -> bool:
        """Whether each of these groups lies within one of the other groups."""
        return not self.demeaned(other.codes[:, None].astype(float)).any()


@dataclass(frozen=True)
class DesignEffect:
    """The factor by which groups raise the variance of a weight: on average, and at most."""

    mean: float
    largest: float


@dataclass(frozen=True)
class _IntraclassCorrelations:
    """The correlations within groups of those `columns` that the controls do not determine.

    `unexplained_share` is the share of the groups' indicators that the controls leave unexplained.
    """

    columns: Ints
    values: Floats
    p_values: Floats
    unexplained_share: float

    def are_clear(self, tries: int) -> bool:
        """Whether any is significant, after Bonferroni's correction for columns and `tries`."""
        tests = len(self.p_values) * tries
        return bool(tests and self.p_values.min() * tests < _SIGNIFICANCE)


def design_effect(
    inputs: TableSide, outputs: TableSide, groups: RowGroups, strata: Floats, tries: int = 1
) -> DesignEffect | None:
    """Moulton's factor, or None unless the correlations on both sides are clear.

    Each side is taken given the other, and given the columns of `strata`. So rows that are only
    sorted or grouped by their outputs, or by their inputs, do not count as alike. `tries` is the
    number of groupings among which these groups were the most suspect.
    """
    # A first look without the inputs is quick, and clears nearly every harmless grouping.
    suspects = np.hstack([outputs.columns, residuals_on(outputs.columns, inputs.components)])
    if _correlations(suspects, strata, groups).p_values.min(initial=1) > _SUSPICION:
        return None
    mean = largest = groups.usual_size - 1
    for side, other_side in (outputs, inputs), (inputs, outputs):
        correlations = _clear_correlations(side, other_side, groups, strata, tries)
        if correlations is None:
            return None
        mean *= max(float(correlations.mean()), 0)
        largest *= float(correlations.max())
    return DesignEffect(1 + mean, 1 + largest)


def _clear_correlations(
    side: TableSide, other_side: TableSide, groups: RowGroups, strata: Floats, tries: int
) -> Floats | None:
    """One side's correlations given the other side, or None unless they pass both tests."""
    found = _correlations(side.columns, np.hstack([strata, other_side.components]), groups)
    if not found.are_clear(tries) and found.unexplained_share < _LEAST_UNEXPLAINED:
        # Many measurements tell few groups apart by chance. Only indicators really name them.
        found = _correlations(side.columns, np.hstack([strata, other_side.indicators]), groups)
    if not found.are_clear(tries):
        return None
    clearest = side.columns[:, [found.columns[found.p_values.argmin()]]]
    residuals = residuals_on(clearest, other_side.components)
    if _beats_shuffles(clearest, groups) or _beats_shuffles(residuals, groups):
        return found.values
    return None


def _beats_shuffles(column: Floats, groups: RowGroups) -> bool:
    """Whether the groups' means differ more than in every shuffle. One outlier fools an F test."""
    shuffles = int(np.clip(_SHUFFLED_VALUES // len(column), _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    # Sorting first makes the shuffles independent of the rows' order.
    copies = np.tile(np.sort(column, axis=0), shuffles)
    shuffled = np.random.default_rng(0).permuted(copies, axis=0)
    observed, *by_chance = (1 / groups.sizes) @ groups.sums(np.hstack([column, shuffled])) ** 2
    return bool(observed > max(by_chance))


def _correlations(columns: Floats, controls: Floats, groups: RowGroups) -> _IntraclassCorrelations:
    """Each column's correlation within groups, given the controls.

    This is an analysis of covariance, with Henderson's third estimate of the groups' variance. The
    residuals of a plain regression would not serve: many inputs can fit each group's own error.
    """
    n_rows = len(columns)
    overall_basis = leading_basis(standardised(controls))
    within_basis = leading_basis(groups.demeaned(overall_basis), scale=1)
    between_freedom = groups.count - 1 + within_basis.shape[1] - overall_basis.shape[1]
    within_freedom = n_rows - groups.count - within_basis.shape[1]
    if between_freedom < 1 or within_freedom < 1:
        return _IntraclassCorrelations(np.arange(0), np.empty(0), np.empty(0), unexplained_share=0)

    residuals = residuals_on(columns, overall_basis)
    total = np.sum(residuals**2, axis=0)
    within = np.sum(residuals_on(groups.demeaned(residuals), within_basis) ** 2, axis=0)
    has_noise = total > ROUNDING * n_rows
    within = np.maximum(within, ROUNDING * total)[has_noise]
    total = total[has_noise]
    between_mean_square = np.maximum(total - within, 0) / between_freedom
    within_mean_square = within / within_freedom

    # The groups' indicators have these sums of squares, about their means and given the controls.
    of_indicators = n_rows - groups.usual_size
    unexplained = of_indicators - float(np.sum(groups.sums(overall_basis) ** 2))
    group_variance = (between_mean_square - within_mean_square) * between_freedom / unexplained
    return _IntraclassCorrelations(
        columns=np.flatnonzero(has_noise),
        values=group_variance / (np.maximum(group_variance, 0) + within_mean_square),
        p_values=fdtrc(between_freedom, within_freedom, between_mean_square / within_mean_square),
        unexplained_share=unexplained / of_indicators,
    )
