"""Linear fits that have a closed form: reduced rank regression, with or without a ridge penalty."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from learnbounds.support.arrays import Floats

# A singular value below this share of the largest is only rounding error.
_ROUNDING = 1e-13
_PENALTIES_PER_DECADE = 3
# The grid of penalties reaches this many decades beyond the squared singular values. At its low
# end a penalty changes almost nothing, and at its high end it leaves almost nothing.
_DECADES_BELOW = 2
_DECADES_ABOVE = 3
# A few more penalties, as shares of the lowest, serve tables that have almost no noise.
_TINY_PENALTIES = (1e-6, 1e-3, 1e-2, 1e-1)
# Penalties are scored in batches of about this many values, to limit the memory.
_BATCH_VALUES = 1 << 21


class PrincipalAxes(NamedTuple):
    """A singular value decomposition: the matrix is `left`·diag(`singular_values`)·`axes`."""

    left: Floats
    singular_values: Floats
    axes: Floats


def principal_axes(matrix: Floats) -> PrincipalAxes:
    """The singular value decomposition, without the values that are only rounding error."""
    left, singular_values, axes = np.linalg.svd(matrix, full_matrices=False)
    kept = singular_values > _ROUNDING * max(singular_values.max(initial=0), 1)
    return PrincipalAxes(left[:, kept], singular_values[kept], axes[kept])


def untuned_penalty(grid: Floats, inputs: int) -> float:
    """The penalty to use when the rows are too few to be split for tuning.

    It is the one of the `grid` that suits inputs which explain half of the variance.
    """
    return float(grid[np.argmin(np.abs(grid - inputs))])


class ReducedRankRegression:
    """The maximum-likelihood fits of targets Z on inputs X, from the factor R of [X, Z].

    With R = [[Rxx, Rxz], [0, Rzz]], Rxz holds the least-squares fit in an orthonormal basis of
    the inputs, and Rzz its residuals. The fit of rank r keeps the r leading singular directions
    of Rxz for unit noise, and of Rxz·Rzz⁻¹ for an unknown covariance. The singular values s of
    the latter give the canonical correlations as 1 − ρ² = 1/(1 + s²), with no cancellation.
    """

    def __init__(self, triangle: Floats, n_samples: int, inputs: int, unit_noise: bool) -> None:
        self._design = triangle[:inputs, :inputs]
        self._fitted = triangle[:inputs, inputs:]
        residual = triangle[inputs:, inputs:]
        n_values = n_samples * len(residual)
        if unit_noise:
            self._basis, singular_values, _ = np.linalg.svd(self._fitted, full_matrices=False)
            gains = singular_values**2 / 2
            misfit = np.sum(residual**2) / 2
        else:
            whitened = solve_triangular(residual, self._fitted.T, trans="T").T
            self._basis, singular_values, _ = np.linalg.svd(whitened, full_matrices=False)
            gains = n_samples / 2 * np.log1p(singular_values**2)
            deviations = np.abs(np.diagonal(residual)) / math.sqrt(n_samples)
            misfit = n_samples * np.log(deviations).sum() + n_values / 2
        #: The log-likelihood of the fit of full rank.
        self.full_log_likelihood = float(-misfit - n_values / 2 * math.log(2 * math.pi))
        #: What each rank from 1 up adds to the log-likelihood.
        self.gains: Floats = gains
        #: How far below the full fit each rank from 0 up falls, summed from the small end.
        self.shortfall: Floats = np.append(np.cumsum(gains[::-1])[::-1], 0.0)

    def fitted(self, rank: int) -> Floats:
        """The fitted targets at `rank`, in the orthonormal basis of the inputs."""
        kept = self._basis[:, :rank]
        return kept @ (kept.T @ self._fitted)

    def input_weights(self, fitted: Floats) -> Floats:
        """The weights on the inputs, with a row for each column of `fitted`."""
        weights: Floats = solve_triangular(self._design, fitted).T
        return weights


class RidgePath:
    """The ridge fits at every penalty and rank, from rows [ones, inputs, targets] with no NaN.

    The fit at penalty α and rank r minimises ‖Z − XW‖² + α‖W‖² among weights of that rank, with
    free intercepts (Mukherjee and Zhu 2011). With X = USVᵀ it keeps the r leading singular
    directions of S(S² + α)^(−1/2)·UᵀZ. At α = 0 it is the least-squares fit of least norm.

    If a method is given a `metric` Ω, it measures the residuals as (Z − XW)Ω instead.
    """

    def __init__(self, rows: Floats, inputs: int) -> None:
        self._inputs = inputs
        # In a model with no intercept, the ones are all 0, and so is the centre.
        ones = rows[:, 0]
        self._centre = ones @ rows[:, 1:] / (ones @ ones or 1)
        x, z = self._centred(rows)
        left, self.singular_values, self.axes = principal_axes(x)
        self._projected = left.T @ z
        self._residuals = z - left @ self._projected

    def penalties(self) -> Floats:
        """A rising grid, from a penalty that changes nothing to one that leaves nothing."""
        values = self.singular_values if len(self.singular_values) else np.ones(1)
        log_squares = 2 * np.log10(values)
        first = np.round((log_squares[-1] - _DECADES_BELOW) * _PENALTIES_PER_DECADE)
        last = np.round((log_squares[0] + _DECADES_ABOVE) * _PENALTIES_PER_DECADE)
        grid = 10 ** (np.arange(first, last + 1) / _PENALTIES_PER_DECADE)
        return np.concatenate([grid[0] * np.array(_TINY_PENALTIES), grid])

    @cached_property
    def noise_metric(self) -> Floats | None:
        """The Ω that makes the unpenalised fit the maximum-likelihood one, if there is any."""
        _, singular_values, axes = principal_axes(self._residuals)
        if len(singular_values) < self._residuals.shape[1]:
            return None
        return axes.T / singular_values

    def weights(
        self, penalty: float, rank: int | None = None, metric: Floats | None = None
    ) -> Floats:
        """The fit's weights: a row of intercepts, and then a row for each input."""
        scales = 1 / np.sqrt(self.singular_values**2 + penalty)[:, None]
        fitted = scales * self.singular_values[:, None] * self._projected
        if rank is not None:
            kept = _leading_directions(fitted, metric)[:, :rank]
            fitted = kept @ (kept.T @ fitted)
        slopes = self.axes.T @ (scales * fitted)
        x_centre, z_centre = np.split(self._centre, [self._inputs])
        return np.vstack([z_centre - x_centre @ slopes, slopes])

    def errors(self, rows: Floats, penalties: Floats, metric: Floats | None = None) -> Floats:
        """The sums of squared errors on `rows`, by penalty, rank from 0 up, and target."""
        x, z = self._centred(rows)
        x = x @ self.axes.T
        n_values = len(penalties) * (x.size + z.size + self._projected.size)
        n_batches = np.clip(math.ceil(n_values / _BATCH_VALUES), 1, len(penalties))
        batches = np.array_split(penalties, n_batches)
        return np.concatenate([self._errors(x, z, batch, metric) for batch in batches])

    def _errors(self, x: Floats, z: Floats, penalties: Floats, metric: Floats | None) -> Floats:
        scales = 1 / np.sqrt(self.singular_values**2 + penalties[:, None])[..., None]
        fitted = scales * self.singular_values[:, None] * self._projected
        basis = _leading_directions(fitted, metric)
        scores = x @ (scales * basis)
        loadings = basis.mT @ fitted
        residuals = z - scores @ loadings
        # Each error is the full fit's, plus the rises from taking its ranks off, last first.
        # That loses no digits when the errors are tiny.
        gram = scores.mT @ scores
        overlap_with_later = (np.triu(gram) + np.triu(gram, 1)) @ loadings
        rises = loadings * (2 * scores.mT @ residuals + overlap_with_later)
        targets = z.shape[1]
        steps = np.zeros((len(penalties), targets + 1, targets))
        steps[:, : rises.shape[1]] = rises
        steps[:, -1] = np.sum(residuals**2, axis=1)
        return np.maximum(np.cumsum(steps[:, ::-1], axis=1)[:, ::-1], 0)

    def _centred(self, rows: Floats) -> list[Floats]:
        """The centred inputs and the centred targets."""
        return np.split(rows[:, 1:] - np.outer(rows[:, 0], self._centre), [self._inputs], axis=1)


def _leading_directions(fitted: Floats, metric: Floats | None) -> Floats:
    """The left singular vectors of the fitted targets, as the `metric` measures them."""
    measured = fitted if metric is None else fitted @ metric
    return np.linalg.svd(measured, full_matrices=False).U
