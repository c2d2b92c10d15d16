"""Regressions of limited rank when some targets have gaps, which have no closed form."""

import math

import numpy as np

from learnbounds.concepts.fit.descent import Objective, Solution
from learnbounds.concepts.fit.folds import Folds, equal_rows
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.support.arrays import Floats


class GaussianLoss:
    """Minus the log-density of the known targets, whose noise has covariance LLᵀ.

    With `free`, L is `root`·(I + Δ) for lower triangular Δ, whose entries are the loss's own
    parameters, each in about its standard error. Otherwise L is `root`, which must be diagonal.
    """

    def __init__(self, targets: Floats, counts: Floats, root: Floats, free: bool) -> None:
        self._known, self._targets, self._root = ~np.isnan(targets), np.nan_to_num(targets), root
        self._free, self._rows = free, counts.sum()
        self._labels = counts @ self._known
        self._lower = np.tril_indices(len(root) * free)
        self._steps = 1 / np.sqrt(self._labels[self._lower[0]])
        self.start = np.zeros(len(self._steps))
        if free:
            self._pattern = equal_rows(~self._known)
            known = self._known[np.unique(self._pattern, return_index=True)[1]]
            self._pairs = known[:, :, None] & known[:, None, :]
            self._counts = np.bincount(self._pattern, counts)

    def __call__(self, scores: Floats, others: Floats) -> tuple[float, Floats, Floats]:
        residuals = (scores - self._targets) * self._known
        value = self._labels.sum() * math.log(2 * math.pi) / 2
        if not self._free:
            deviations = np.diagonal(self._root)
            pulls = residuals / deviations**2
            value += self._labels @ np.log(deviations) + np.vdot(pulls, residuals) / 2
            return value, pulls, others
        root, precisions, log_dets = self._noise(others)
        pulls = np.einsum("ijk,ik->ij", precisions[self._pattern], residuals)
        value += (self._counts @ log_dets + np.vdot(pulls, residuals)) / 2
        by_root = (np.tensordot(self._counts, precisions, 1) - pulls.T @ pulls) @ root
        return value, pulls, (self._root.T @ by_root)[self._lower] * self._steps

    def curvature(self, others: Floats) -> Floats:
        if not self._free:
            return np.diag(self._labels / self._rows + 1e-6) / np.diagonal(self._root) ** 2
        return np.tensordot(self._counts, self._noise(others)[1], 1) / self._rows

    def root(self, others: Floats) -> Floats:
        change = np.eye(len(self._root))
        change[self._lower] += others * self._steps
        return self._root @ change

    def _noise(self, others: Floats) -> tuple[Floats, Floats, Floats]:
        """L, and for each pattern of gaps the known targets' precision and log-determinant."""
        root = self.root(others)
        # A fold can leave a concept with no noise, whose precision must stay finite.
        covariance = root @ root.T + 1e-14 * np.eye(len(root))
        padded = np.where(self._pairs, covariance, np.eye(len(root)))
        return root, np.linalg.inv(padded) * self._pairs, np.linalg.slogdet(padded)[1]


def search_ranks(
    rows: Folds, start: Floats, ranks: range, penalty: float, noise: Floats | None, tolerance: float
) -> list[Solution]:
    """The best weights of each rank, found from the full-rank weights `start` downwards.

    `noise` holds each target's standard deviation. If it is None, the covariance is fitted too.
    """
    design, targets = np.split(rows.values, [len(start)], axis=1)
    ones = design[:, :1]
    centre = ones.T @ design[:, 1:] / (np.vdot(ones, ones) or 1)
    left, strengths, axes = principal_axes(design[:, 1:] - ones @ centre)
    features = np.hstack([ones, left * strengths])
    weights = np.vstack([start[:1] + centre @ start[1:], axes @ start[1:]])
    if noise is None:
        complete = ~np.isnan(targets).any(axis=1)
        residuals = (targets - features @ weights)[complete] / rows.counts[complete].sum() ** 0.5
        root = np.linalg.qr(residuals).R.T
    else:
        root = np.diag(noise)
    solutions = []
    for rank in reversed(ranks):
        loss = GaussianLoss(targets, rows.counts, root, free=noise is None)
        penalties = np.full(len(root), penalty)
        objective = Objective(features, loss, loss.curvature(loss.start), penalties)
        found = objective.minimise(Solution(weights, loss.start), tolerance, rank)
        weights, root = found.weights, loss.root(found.others)
        slopes = axes.T @ weights[1:]
        solutions.append(found._replace(weights=np.vstack([weights[:1] - centre @ slopes, slopes])))
    return solutions[::-1]
