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
_GRADIENT_TOLERANCE = 1e-7
# A flat direction is taken to have this share of the largest curvature, so that it can be scaled.
_LEAST_CURVATURE_SHARE = 1e-12


class LossValue(NamedTuple):
    """A loss, and its gradients in the scores and in the loss's own parameters."""

    value: float
    score_gradient: Floats
    parameter_gradient: Floats = NO_PARAMETERS


#: A function of the scores and of any parameters of its own, such as a noise covariance.
Loss = Callable[[Floats, Floats], LossValue]


class Solution(NamedTuple):
    """Weights whose first row is the intercepts, the loss's own parameters, and the objective."""

    weights: Floats
    parameters: Floats = NO_PARAMETERS
    value: float = np.nan


@dataclass(frozen=True)
class PenalisedLoss:
    """The objective loss(design·W) + Σⱼ penaltyⱼ·‖Wⱼ‖²/2.

    The first column of `design` is the intercept's. The search is quick if the design's columns are
    nearly orthogonal, and `curvature` is near the mean Hessian of one row's loss. Neither changes
    the minimum.
    """

    design: Floats
    loss: Loss
    curvature: Floats
    penalties: Floats

    def minimise(self, start: Solution, tolerance: float, rank: int | None = None) -> Solution:
        """Run L-BFGS until a step gains less than `tolerance` of the value.

        `rank` limits the weights other than the intercepts. The search then starts from the nearest
        such weights to `start`, and finds a local minimum.
        """
        penalties = np.tile(self.penalties, (self.design.shape[1], 1))
        penalties[0] = np.minimum(penalties[0], _INTERCEPT_PENALTY)
        scales, mix = self._preconditioner(penalties)
        origin = np.asarray(np.linalg.solve(mix.T, (start.weights / scales).T).T, dtype=np.float64)
        coordinates: _FullRank | _LowRank = _FullRank(origin)
        if rank is not None and rank < min(origin[1:].shape):
            coordinates = _LowRank(origin, rank)

        def solution_at(point: Floats) -> Solution:
            weight_steps, parameter_steps = np.split(point, [coordinates.size])
            weights = scales * coordinates.weights(weight_steps) @ mix
            return Solution(weights, start.parameters + parameter_steps)

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            weights, parameters, _ = solution_at(point)
            loss = self.loss(self.design @ weights.astype(self.design.dtype), parameters)
            penalty_gradient = penalties * weights
            weight_gradient = (loss.score_gradient.T @ self.design).T + penalty_gradient
            gradient = coordinates.gradient(
                point[: coordinates.size], scales * weight_gradient @ mix.T
            )
            value = loss.value + np.vdot(penalty_gradient, weights) / 2
            return value, np.concatenate([gradient, loss.parameter_gradient])

        found = scipy.optimize.minimize(
            value_and_gradient,
            np.zeros(coordinates.size + len(start.parameters)),
            jac=True,
            method="L-BFGS-B",
            options={"ftol": tolerance, "gtol": _GRADIENT_TOLERANCE, "maxiter": _MOST_STEPS},
        )
        return solution_at(found.x)._replace(value=found.fun)

    def _preconditioner(self, penalties: Floats) -> tuple[Floats, Floats]:
        """`scales` and `mix` for which, with W = scales·V·mix, the Hessian in V is near 1."""
        values, vectors = np.linalg.eigh(self.curvature)
        least = _LEAST_CURVATURE_SHARE * values[-1] + 1e-100
        mix = (vectors / np.sqrt(np.maximum(values, least))).T
        diagonal = np.einsum("ij,ij->j", self.design, self.design, dtype=np.float64)
        diagonal += penalties @ np.mean(mix**2, axis=0)
        scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))[:, None]
        return scales, mix


class _FullRank:
    """Coordinates for weights of any rank. The point 0 stands for `origin`."""

    def __init__(self, origin: Floats) -> None:
        self._origin = origin
        self.size = origin.size

    def weights(self, point: Floats) -> Floats:
        return self._origin + point.reshape(self._origin.shape)

    def gradient(self, point: Floats, weight_gradient: Floats) -> Floats:
        return weight_gradient.ravel()


class _Factors(NamedTuple):
    intercepts: Floats
    left: Floats
    right: Floats


class _LowRank:
    """Coordinates for intercepts and a product of two factors. The point 0 is nearest `origin`."""

    def __init__(self, origin: Floats, rank: int) -> None:
        left, singular_values, right = np.linalg.svd(origin[1:], full_matrices=False)
        self._start = _Factors(origin[0], left[:, :rank] * singular_values[:rank], right[:rank])
        # A step in the right factor then moves the product as far as one in the left does.
        self._damping = 1 / np.maximum(singular_values[:rank, None], 1)
        *self._ends, self.size = np.cumsum([part.size for part in self._start])

    def weights(self, point: Floats) -> Floats:
        factors = self._factors(point)
        return np.vstack([factors.intercepts, factors.left @ factors.right])

    def gradient(self, point: Floats, weight_gradient: Floats) -> Floats:
        factors = self._factors(point)
        gradients = _Factors(
            intercepts=weight_gradient[0],
            left=weight_gradient[1:] @ factors.right.T,
            right=factors.left.T @ weight_gradient[1:] * self._damping,
        )
        return np.concatenate([part.ravel() for part in gradients])

    def _factors(self, point: Floats) -> _Factors:
        start = self._start
        steps = _Factors(*np.split(point, self._ends))
        return _Factors(
            intercepts=start.intercepts + steps.intercepts,
            left=start.left + steps.left.reshape(start.left.shape),
            right=start.right + steps.right.reshape(start.right.shape) * self._damping,
        )
