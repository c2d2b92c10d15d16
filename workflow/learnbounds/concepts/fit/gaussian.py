"""Fits regressions of limited rank when some targets are missing, which have no closed form.

L-BFGS searches from the fit of full rank downwards, and may find only a local maximum.
"""

import math
from typing import NamedTuple

import numpy as np

from learnbounds.concepts.fit.descent import NO_PARAMETERS, LossValue, PenalisedLoss, Solution
from learnbounds.concepts.fit.folds import CompressedRows, pattern_numbers
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.support.arrays import Floats

# Keeps the curvature positive for a target that no training row has.
_LEAST_KNOWN_SHARE = 1e-6
# A fold can leave a concept with no noise, whose precision must stay finite.
_LEAST_VARIANCE = 1e-14


class _GaussianLoss:
    """Minus the log-density of the known targets, whose noise has covariance LLᵀ.

    Each row stands for `counts` of the table's. `root` is L, or a first guess at it.
    """

    #: Where a search for the loss's own parameters starts.
    start = NO_PARAMETERS

    def __init__(self, targets: Floats, counts: Floats, root: Floats) -> None:
        self._known = ~np.isnan(targets)
        self._targets = np.nan_to_num(targets)
        self._root = root
        self._n_rows = counts.sum()
        self._n_known = counts @ self._known
        self._constant = self._n_known.sum() * math.log(2 * math.pi) / 2

    def root(self, parameters: Floats) -> Floats:
        return self._root

    def _residuals(self, scores: Floats) -> Floats:
        return np.where(self._known, scores - self._targets, 0)


class _FixedNoiseLoss(_GaussianLoss):
    """The loss when L is `root`, which must be diagonal."""

    def __call__(self, scores: Floats, parameters: Floats) -> LossValue:
        residuals = self._residuals(scores)
        deviations = np.diagonal(self._root)
        gradient = residuals / deviations**2
        value = self._n_known @ np.log(deviations) + np.vdot(gradient, residuals) / 2
        return LossValue(self._constant + value, gradient)

    def curvature(self) -> Floats:
        known_shares = self._n_known / self._n_rows + _LEAST_KNOWN_SHARE
        return np.diag(known_shares) / np.diagonal(self._root) ** 2


class _PatternNoise(NamedTuple):
    """L, and for each pattern of missing targets the known ones' precision and log-determinant."""

    root: Floats
    precisions: Floats
    log_determinants: Floats


class _FittedNoiseLoss(_GaussianLoss):
    """The loss when L is `root`·(I + Δ), for a lower triangular Δ that is fitted too.

    The loss's own parameters are the entries of Δ, each in units of about its standard error.
    """

    def __init__(self, targets: Floats, counts: Floats, root: Floats) -> None:
        super().__init__(targets, counts, root)
        self._lower = np.tril_indices(len(root))
        row_of_entry, _ = self._lower
        self._units = 1 / np.sqrt(self._n_known[row_of_entry])
        self.start = np.zeros(len(self._units))
        self._pattern = pattern_numbers(~self._known)
        _, first_rows = np.unique(self._pattern, return_index=True)
        known = self._known[first_rows]
        self._both_known = known[:, :, None] & known[:, None, :]
        self._pattern_counts = np.bincount(self._pattern, counts)

    def __call__(self, scores: Floats, parameters: Floats) -> LossValue:
        residuals = self._residuals(scores)
        noise = self._noise(parameters)
        gradient = np.einsum("ijk,ik->ij", noise.precisions[self._pattern], residuals)
        value = (self._pattern_counts @ noise.log_determinants + np.vdot(gradient, residuals)) / 2
        total_precision = np.tensordot(self._pattern_counts, noise.precisions, 1)
        root_gradient = (total_precision - gradient.T @ gradient) @ noise.root
        parameter_gradient = (self._root.T @ root_gradient)[self._lower] * self._units
        return LossValue(self._constant + value, gradient, parameter_gradient)

    def curvature(self) -> Floats:
        precisions = self._noise(self.start).precisions
        return np.tensordot(self._pattern_counts, precisions, 1) / self._n_rows

    def root(self, parameters: Floats) -> Floats:
        change = np.eye(len(self._root))
        change[self._lower] += parameters * self._units
        return self._root @ change

    def _noise(self, parameters: Floats) -> _PatternNoise:
        root = self.root(parameters)
        identity = np.eye(len(root))
        covariance = root @ root.T + _LEAST_VARIANCE * identity
        # With the identity in the missing targets' place, all the patterns are inverted at once.
        padded = np.where(self._both_known, covariance, identity)
        precisions = np.where(self._both_known, np.linalg.inv(padded), 0)
        return _PatternNoise(root, precisions, np.linalg.slogdet(padded).logabsdet)


def search_ranks(
    rows: CompressedRows,
    start: Floats,
    ranks: range,
    penalty: float,
    noise: Floats | None,
    tolerance: float,
) -> list[Solution]:
    """The best weights of each rank, found from the full-rank weights `start` downwards.

    `noise` holds each target's standard deviation. If it is None, the covariance is fitted too.
    """
    # The search runs on the centred inputs' principal components, since it is quickest there.
    design, targets = np.split(rows.values, [len(start)], axis=1)
    ones = design[:, :1]
    centre = ones.T @ design[:, 1:] / (np.vdot(ones, ones) or 1)
    left, singular_values, axes = principal_axes(design[:, 1:] - ones @ centre)
    components = np.hstack([ones, left * singular_values])
    weights = np.vstack([start[:1] + centre @ start[1:], axes @ start[1:]])

    loss_class: type[_FittedNoiseLoss | _FixedNoiseLoss]
    if noise is None:
        loss_class = _FittedNoiseLoss
        complete = ~np.isnan(targets).any(axis=1)
        residuals = (targets - components @ weights)[complete]
        root = np.linalg.qr(residuals / rows.counts[complete].sum() ** 0.5).R.T
    else:
        loss_class = _FixedNoiseLoss
        root = np.diag(noise)

    solutions = []
    for rank in reversed(ranks):
        loss = loss_class(targets, rows.counts, root)
        objective = PenalisedLoss(components, loss, loss.curvature(), np.full(len(root), penalty))
        found = objective.minimise(Solution(weights, loss.start), tolerance, rank)
        weights = found.weights
        root = loss.root(found.parameters)
        slopes = axes.T @ weights[1:]
        intercepts = weights[:1] - centre @ slopes
        solutions.append(found._replace(weights=np.vstack([intercepts, slopes])))
    return solutions[::-1]
