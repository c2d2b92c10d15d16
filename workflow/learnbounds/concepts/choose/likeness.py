"""How much alike the rows of a group are, and what that does to the variance of a weight."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from learnbounds.support.arrays import Floats, Ints

#: Fewer groups are strata, such as the sexes: they are all that there are, and none is held out.
FEWEST_GROUPS = 5
# The p-value that shows a likeness. Independent rows must pass it on both sides, so they all but
# never do, however many groupings are tried.
_SIGNIFICANCE, _SUSPICION = 1e-3, 1e-2
# A regression on more principal components would be slow, or would leave too few rows to test.
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 100, 4
# Controls that leave less of the groups' indicators unexplained can hide any likeness.
_LEAST_EXPOSURE = 0.25
_SHUFFLED_VALUES, _FEWEST_SHUFFLES, _MOST_SHUFFLES = 500_000, 20, 500
# Of a column's sum of squares: less than this is rounding.
_ROUNDING = 1e-9


def standardised(columns: Floats) -> Floats:
    """The columns that vary, with mean 0 and variance 1."""
    varying = columns[:, np.ptp(columns, axis=0) > 0]
    centred = varying - varying.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)
    return centred / centred.std(axis=0)


def leading_basis(columns: Floats, most: int | None = None, scale: float | None = None) -> Floats:
    """An orthonormal basis of the columns, or of their `most` leading principal components.

    A direction is left out if its sum of squares is only rounding, beside `scale` or the largest.
    """
    is_wide = columns.shape[1] > len(columns)
    squares, axes = np.linalg.eigh(columns @ columns.T if is_wide else columns.T @ columns)
    least = _ROUNDING * (scale or squares.max(initial=0))
    kept = np.flatnonzero(squares > least)[::-1][:most]
    return axes[:, kept] if is_wide else columns @ (axes[:, kept] / np.sqrt(squares[kept]))


def without(columns: Floats, basis: Floats) -> Floats:
    """What a regression on the orthonormal `basis` leaves of the columns."""
    return columns - basis @ (basis.T @ columns)


@dataclass(frozen=True)
class Side:
    """The inputs or the outputs of some rows.

    `components` stand for the `columns` in a regression, and `flags` are those of two values.
    """

    columns: Floats
    components: Floats
    flags: Floats

    @classmethod
    def of(cls, values: Floats) -> "Side":
        columns = standardised(values)
        most = min(_MOST_COMPONENTS, len(columns) // _ROWS_A_COMPONENT)
        is_extreme = (columns == columns.min(axis=0)) | (columns == columns.max(axis=0))
        return cls(columns, leading_basis(columns, most), columns[:, is_extreme.all(axis=0)])


class Groups:
    """Rows with equal `keys`."""

    def __init__(self, keys: Floats | Ints) -> None:
        _, self.codes, self.sizes = np.unique(keys, return_inverse=True, return_counts=True)
        rows = len(keys)
        self._members = sparse.csr_array((np.ones(rows), (self.codes, np.arange(rows))))
        #: The size of a row's group, on average over the rows.
        self.usual_size = float(np.sum(self.sizes**2.0) / rows)

    @property
    def can_be_held_out(self) -> bool:
        """Whether enough groups have several rows, and none holds half of the table."""
        enough = np.count_nonzero(self.sizes > 1) >= FEWEST_GROUPS
        return bool(enough and self.sizes.max() <= len(self.codes) / 2)

    def sums(self, columns: Floats) -> Floats:
        return np.asarray(self._members @ columns)

    def within(self, columns: Floats) -> Floats:
        """The columns less their groups' means."""
        return columns - (self.sums(columns) / self.sizes[:, None])[self.codes]

    def lie_within(self, other: "Groups") -> bool:
        return not self.within(other.codes[:, None].astype(float)).any()


@dataclass(frozen=True)
class DesignEffect:
    """The factor by which groups raise the variance of a weight: on average, and at most."""

    mean: float
    largest: float


def design_effect(
    inputs: Side, outputs: Side, groups: Groups, strata: Floats, tries: int = 1
) -> DesignEffect | None:
    """Moulton's factor, 1 + (size − 1)·ρₓ·ρₑ, or None unless both correlations are clear.

    Each side is taken given the other, and given the columns of `strata`. So rows that are only
    sorted or grouped by their outputs, or by their inputs, do not count as alike. The groups were
    the most suspect of as many as `tries`.
    """
    # A first look without the inputs is quick, and clears nearly every harmless grouping.
    suspects = np.hstack([outputs.columns, without(outputs.columns, inputs.components)])
    if _correlations(suspects, strata, groups).p_values.min(initial=1) > _SUSPICION:
        return None
    mean = largest = groups.usual_size - 1
    for own, other in (outputs, inputs), (inputs, outputs):
        found = _correlations(own.columns, np.hstack([strata, other.components]), groups)
        if not found.are_clear(tries) and found.exposure < _LEAST_EXPOSURE:
            # Many measurements tell few groups apart by chance. Only indicators really name them.
            found = _correlations(own.columns, np.hstack([strata, other.flags]), groups)
        if not found.are_clear(tries):
            return None
        clearest = own.columns[:, [found.columns[found.p_values.argmin()]]]
        if not any(
            _beats_shuffles(c, groups) for c in (clearest, without(clearest, other.components))
        ):
            return None
        mean *= max(float(found.values.mean()), 0)
        largest *= float(found.values.max())
    return DesignEffect(1 + mean, 1 + largest)


def _beats_shuffles(column: Floats, groups: Groups) -> bool:
    """Whether the groups' means differ more than in every shuffle. One outlier fools an F test."""
    shuffles = int(np.clip(_SHUFFLED_VALUES // len(column), _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    shuffled = np.random.default_rng(0).permuted(np.tile(np.sort(column, axis=0), shuffles), axis=0)
    own, *others = (1 / groups.sizes) @ groups.sums(np.hstack([column, shuffled])) ** 2
    return bool(own > max(others))


@dataclass(frozen=True)
class _Correlations:
    """Those of the `columns` that the controls do not determine.

    `exposure` is the share of the groups' indicators that the controls leave unexplained.
    """

    columns: Ints
    values: Floats
    p_values: Floats
    exposure: float

    def are_clear(self, tries: int) -> bool:
        tests = len(self.p_values) * tries
        return bool(tests and self.p_values.min() * tests < _SIGNIFICANCE)


def _correlations(columns: Floats, controls: Floats, groups: Groups) -> _Correlations:
    """Each column's correlation within groups, given the controls.

    This is an analysis of covariance, with Henderson's third estimate of the groups' variance. The
    residuals of a plain regression would not serve: many inputs can fit each group's own error.
    """
    rows = len(columns)
    overall = leading_basis(standardised(controls))
    inner = leading_basis(groups.within(overall), scale=1)
    between_freedom = len(groups.sizes) - 1 + inner.shape[1] - overall.shape[1]
    within_freedom = rows - len(groups.sizes) - inner.shape[1]
    if between_freedom < 1 or within_freedom < 1:
        return _Correlations(np.arange(0), np.empty(0), np.empty(0), exposure=0)
    residuals = without(columns, overall)
    total = np.sum(residuals**2, axis=0)
    within = np.sum(without(groups.within(residuals), inner) ** 2, axis=0)
    has_noise = total > _ROUNDING * rows
    total, within = total[has_noise], np.maximum(within, _ROUNDING * total)[has_noise]
    between_square = np.maximum(total - within, 0) / between_freedom
    within_square = within / within_freedom
    indicators = rows - groups.usual_size
    unexplained = indicators - float(np.sum(groups.sums(overall) ** 2))
    shared = (between_square - within_square) * between_freedom / unexplained
    return _Correlations(
        np.flatnonzero(has_noise),
        shared / (np.maximum(shared, 0) + within_square),
        fdtrc(between_freedom, within_freedom, between_square / within_square),
        exposure=unexplained / indicators,
    )
