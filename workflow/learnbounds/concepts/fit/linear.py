"""Linear fits in closed form: a running QR factor, and reduced rank and ridge regression."""

import math
from typing import Self

import numpy as np
from scipy.linalg import lapack, solve_triangular

from learnbounds.support.arrays import Floats

_PANEL_COLUMNS = 16

_PENALTIES_A_DECADE = 3
_BATCH_VALUES = 1 << 21


class RunningFactor:
    """R of the QR decomposition of all the rows added so far, centred on request.

    RᵀR is the matrix of cross-products, but R is made by orthogonal steps alone, so it keeps the
    digits that forming RᵀR would lose on nearly collinear columns.
    """

    def __init__(self, columns: int, centred: bool) -> None:
        self.rows = 0
        # Centring is projection off a leading column of ones.
        self._ones = int(centred)
        self._origin = np.zeros(columns)
        self._upper = np.zeros((columns + self._ones,) * 2, order="F")

    @classmethod
    def standing_for(cls, rows: int, values: Floats, origin: Floats, centred: bool) -> Self:
        """The factor of `rows` rows whose [ones, row − origin] have `values`' cross-products."""
        factor = cls(len(origin), centred)
        factor._origin = origin
        if rows:
            factor._absorb(np.array(values[:, 1 - centred :], order="F"), rows)
        return factor

    def add(self, block: Floats) -> None:
        """Take in one or more rows."""
        if self._ones and not self.rows:
            # Subtracting a row first removes a large offset with no rounding error.
            self._origin = block[0].copy()
        work = np.ones((len(block), len(self._upper)), order="F")
        np.subtract(block, self._origin, out=work[:, self._ones :])
        self._absorb(work, len(block))

    def _absorb(self, work: Floats, rows: int) -> None:
        panel = min(_PANEL_COLUMNS, len(self._upper))
        self._upper = lapack.dtpqrt(
            0, panel, self._upper, work, overwrite_a=True, overwrite_b=True
        )[0]
        self.rows += rows

    @property
    def triangle(self) -> Floats:
        return self._upper[self._ones :, self._ones :]

    @property
    def centre(self) -> Floats:
        """The columns' means, or zeros if they are not centred."""
        return self._origin + (self._upper[0, 1:] / self._upper[0, 0] if self._ones else 0)


def first_dependence(triangle: Floats, scales: Floats, tolerance: float) -> list[int]:
    """The first columns with a combination that vanishes, in order; or none.

    A combination vanishes if its norm is below `tolerance`, once the columns are divided by
    `scales` and its coefficients have norm 1. Its last column is the one that the others explain.
    """
    scaled = triangle / scales
    diagonal = np.diagonal(scaled)
    np.fill_diagonal(scaled, np.where(np.abs(diagonal) < tolerance / 2, tolerance / 2, diagonal))
    # Column j of the inverse combines the first j + 1 columns into a vector of norm 1.
    inverse = np.abs(solve_triangular(scaled, np.eye(len(scaled)), check_finite=False))
    with np.errstate(over="ignore", invalid="ignore"):
        dependent = np.flatnonzero(~(np.linalg.norm(inverse, axis=0) < 1 / tolerance))
    if not len(dependent):
        return []
    last = int(dependent[0])
    shares = inverse[:last, last] / inverse[:, last].max()
    return [*np.flatnonzero(shares > tolerance**0.5).tolist(), last]


def principal_axes(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The singular value decomposition, without the values that are only rounding."""
    left, strengths, right = np.linalg.svd(matrix, full_matrices=False)
    kept = strengths > 1e-13 * max(strengths.max(initial=0), 1)
    return left[:, kept], strengths[kept], right[kept]


def untuned_penalty(grid: Floats, inputs: int) -> float:
    """For rows that cannot be split. It expects the inputs to explain half of the variance."""
    return float(grid[np.argmin(np.abs(grid - inputs))])


class ReducedRankRegression:
    """The maximum-likelihood fits of targets Z on inputs X, from the factor R of [X, Z].

    With R = [[Rxx, Rxz], [0, Rzz]], Rxz holds the least-squares fit in an orthonormal basis of
    the inputs, and Rzz its residuals. The fit of rank r keeps the r leading singular directions
    of Rxz for unit noise, and of Rxz·Rzz⁻¹ for an unknown covariance. The singular values s of
    the latter give the canonical correlations as 1 − ρ² = 1/(1 + s²), with no cancellation.
    """

    def __init__(self, triangle: Floats, n_samples: int, inputs: int, unit_noise: bool) -> None:
        self.n_samples = n_samples
        self._design = triangle[:inputs, :inputs]
        self._fitted = triangle[:inputs, inputs:]
        residual = triangle[inputs:, inputs:]
        values = n_samples * len(residual)
        if unit_noise:
            self._basis, strengths, _ = np.linalg.svd(self._fitted, full_matrices=False)
            gains = strengths**2 / 2
            misfit = np.sum(residual**2) / 2
        else:
            whitened = solve_triangular(residual, self._fitted.T, trans="T").T
            self._basis, strengths, _ = np.linalg.svd(whitened, full_matrices=False)
            gains = n_samples / 2 * np.log1p(strengths**2)
            deviations = np.abs(np.diagonal(residual)) / math.sqrt(n_samples)
            misfit = n_samples * np.log(deviations).sum() + values / 2
        #: The log-likelihood of the fit of full rank.
        self.full_log_likelihood = float(-misfit - values / 2 * math.log(2 * math.pi))
        #: What each rank from 1 up adds to the log-likelihood.
        self.gains: Floats = gains
        #: How far below the full fit each rank from 0 up falls, summed from the small end.
        self.shortfall: Floats = np.append(np.cumsum(gains[::-1])[::-1], 0.0)

    def fitted(self, rank: int) -> Floats:
        """The fitted targets at `rank`, in the orthonormal basis of the inputs."""
        kept = self._basis[:, :rank]
        return kept @ (kept.T @ self._fitted)

    def input_weights(self, fitted: Floats) -> Floats:
        """The weights on the inputs, a row for each column of `fitted`."""
        weights: Floats = solve_triangular(self._design, fitted).T
        return weights


class RidgePath:
    """The fits of targets on inputs, from rows [ones, inputs, targets] with no gaps.

    The fit at penalty α and rank r minimises ‖Z − XW‖² + α‖W‖² among weights of that rank, with
    free intercepts (Mukherjee and Zhu 2011). With X = USVᵀ it keeps the r leading singular
    directions of S(S² + α)^(−1/2)·UᵀZ. At α = 0 it is the least-squares fit of least norm.

    A `metric` Ω measures the residuals as (Z − XW)Ω instead.
    """

    def __init__(self, rows: Floats, inputs: int) -> None:
        ones, self._inputs = rows[:, 0], inputs
        self._centre = ones @ rows[:, 1:] / (ones @ ones or 1)
        x, z = self._centred(rows)
        left, self.strengths, self.axes = principal_axes(x)
        self._projected = left.T @ z
        self._residuals = z - left @ self._projected

    def penalties(self) -> Floats:
        """A grid, from a penalty that changes nothing to one that leaves nothing."""
        logs = 2 * np.log10(self.strengths if len(self.strengths) else np.ones(1))
        steps = np.round(np.array([logs[-1] - 2, logs[0] + 3]) * _PENALTIES_A_DECADE)
        grid = 10 ** (np.arange(steps[0], steps[1] + 1) / _PENALTIES_A_DECADE)
        return np.concatenate([grid[0] * np.array([1e-6, 1e-3, 1e-2, 1e-1]), grid])

    def noise_metric(self) -> Floats | None:
        """The Ω that makes the unpenalised fit the maximum-likelihood one, if there is any."""
        _, strengths, right = principal_axes(self._residuals)
        return right.T / strengths if len(strengths) == right.shape[1] else None

    def weights(
        self, penalty: float, rank: int | None = None, metric: Floats | None = None
    ) -> Floats:
        """The intercepts, then a row for each input."""
        scales = 1 / np.sqrt(self.strengths**2 + penalty)[:, None]
        fitted = scales * self.strengths[:, None] * self._projected
        if rank is not None:
            kept = np.linalg.svd(fitted if metric is None else fitted @ metric, False)[0][:, :rank]
            fitted = kept @ (kept.T @ fitted)
        slopes = self.axes.T @ (scales * fitted)
        x_centre, z_centre = np.split(self._centre, [self._inputs])
        return np.vstack([z_centre - x_centre @ slopes, slopes])

    def errors(self, rows: Floats, penalties: Floats, metric: Floats | None = None) -> Floats:
        """The sums of squared errors on `rows`, by penalty, rank from 0 up, and target."""
        x, z = self._centred(rows)
        x = x @ self.axes.T
        batches = -(-len(penalties) * (x.size + z.size + self._projected.size) // _BATCH_VALUES)
        parts = np.array_split(penalties, np.clip(batches, 1, len(penalties)))
        return np.concatenate([self._errors(x, z, part, metric) for part in parts])

    def _errors(self, x: Floats, z: Floats, penalties: Floats, metric: Floats | None) -> Floats:
        scales = 1 / np.sqrt(self.strengths**2 + penalties[:, None])[..., None]
        fitted = scales * self.strengths[:, None] * self._projected
        basis = np.linalg.svd(fitted if metric is None else fitted @ metric, False)[0]
        scores, loadings = x @ (scales * basis), basis.mT @ fitted
        residuals = z - scores @ loadings
        # Taking ranks off the full fit, last first, loses no digits when its errors are tiny.
        gram = scores.mT @ scores
        later = (np.triu(gram) + np.triu(gram, 1)) @ loadings
        rises = loadings * (2 * scores.mT @ residuals + later)
        steps = np.zeros((len(penalties), z.shape[1] + 1, z.shape[1]))
        steps[:, : rises.shape[1]], steps[:, -1] = rises, np.sum(residuals**2, axis=1)
        return np.maximum(np.cumsum(steps[:, ::-1], axis=1)[:, ::-1], 0)

    def _centred(self, rows: Floats) -> list[Floats]:
        return np.split(rows[:, 1:] - np.outer(rows[:, 0], self._centre), [self._inputs], axis=1)
