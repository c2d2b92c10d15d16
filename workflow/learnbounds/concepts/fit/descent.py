"""Minimises a convex loss of linear scores, with a ridge penalty and a limit on the rank."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from learnbounds.support.arrays import Floats

NO_PARAMETERS = np.empty(0)

# Keeps the intercept finite for a class or concept that a fold's training rows lack.
_INTERCEPT_PENALTY = 0.01
_MOST_STEPS = 1000

#: From the scores and any other parameters, to the loss and its gradients in both.
Loss = Callable[[Floats, Floats], tuple[float, Floats, Floats]]


class Solution(NamedTuple):
    """`weights` has the intercepts as its first row. `others` are the loss's own parameters."""

    weights: Floats
    others: Floats = NO_PARAMETERS
    value: float = np.nan


@dataclass(frozen=True)
class Objective:
    """loss(design·W) + Σⱼ penaltyⱼ·‖Wⱼ‖²/2, whose first column of `design` is the intercept's.

    The search is quick if the design's columns are nearly orthogonal, and `curvature` is near the
    mean Hessian of one row's loss. Neither changes the minimum.
    """

    design: Floats
    loss: Loss
    curvature: Floats
    penalties: Floats

    def minimise(self, start: Solution, tolerance: float, rank: int | None = None) -> Solution:
        """Run L-BFGS until a step gains less than `tolerance` of the value.

        `rank` limits the weights but for the intercepts. The search then starts from the nearest
        such weights to `start`, and finds a local minimum.
        """
        penalties = np.tile(self.penalties, (self.design.shape[1], 1))
        penalties[0] = np.minimum(penalties[0], _INTERCEPT_PENALTY)
        # In the coordinates V, with W = scales·V·mix, the Hessian is near the identity.
        values, vectors = np.linalg.eigh(self.curvature)
        mix = (vectors / np.sqrt(np.maximum(values, 1e-12 * values[-1] + 1e-100))).T
        energies = np.einsum("ij,ij->j", self.design, self.design, dtype=np.float64)
        energies += penalties @ np.mean(mix**2, axis=0)
        scales = 1 / np.sqrt(np.where(energies > 0, energies, 1))[:, None]
        origin = np.linalg.solve(mix.T, (start.weights / scales).T).T
        chart = _Free(origin)
        if rank is not None and rank < min(origin[1:].shape):
            chart = _LowRank(origin, rank)

        def solution(point: Floats) -> Solution:
            moved, others = np.split(point, [chart.size])
            return Solution(scales * chart.weights(moved) @ mix, start.others + others)

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            weights, others, _ = solution(point)
            scores = self.design @ weights.astype(self.design.dtype)
            value, by_scores, by_others = self.loss(scores, others)
            shrinking = penalties * weights
            gradient = scales * ((by_scores.T @ self.design).T + shrinking) @ mix.T
            by_point = chart.pull_back(point[: chart.size], gradient)
            return value + np.vdot(shrinking, weights) / 2, np.concatenate([by_point, by_others])

        options = {"ftol": tolerance, "gtol": 1e-7, "maxiter": _MOST_STEPS}
        zeros = np.zeros(chart.size + len(start.others))
        found = scipy.optimize.minimize(
            value_and_gradient, zeros, jac=True, method="L-BFGS-B", options=options
        )
        return solution(found.x)._replace(value=found.fun)


class _Free:
    """Coordinates for any weights, with 0 at `origin`."""

    def __init__(self, origin: Floats) -> None:
        self._origin, self.size = origin, origin.size

    def weights(self, point: Floats) -> Floats:
        return self._origin + point.reshape(self._origin.shape)

    def pull_back(self, point: Floats, gradient: Floats) -> Floats:
        return gradient.ravel()


class _LowRank(_Free):
    """Coordinates for intercepts and a product of two factors, with 0 nearest to `origin`."""

    def __init__(self, origin: Floats, rank: int) -> None:
        left, strengths, right = np.linalg.svd(origin[1:], full_matrices=False)
        self._parts = origin[0], left[:, :rank] * strengths[:rank], right[:rank]
        # A step in the right factor then moves the product as far as one in the left does.
        self._damping = 1 / np.maximum(strengths[:rank, None], 1)
        *self._ends, self.size = np.cumsum([part.size for part in self._parts])

    def _factors(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        (intercepts, left, right), steps = self._parts, np.split(point, self._ends)
        return (
            intercepts + steps[0],
            left + steps[1].reshape(left.shape),
            right + steps[2].reshape(right.shape) * self._damping,
        )

    def weights(self, point: Floats) -> Floats:
        intercepts, left, right = self._factors(point)
        return np.vstack([intercepts, left @ right])

    def pull_back(self, point: Floats, gradient: Floats) -> Floats:
        _, left, right = self._factors(point)
        parts = gradient[0], gradient[1:] @ right.T, left.T @ gradient[1:] * self._damping
        return np.concatenate([part.ravel() for part in parts])
