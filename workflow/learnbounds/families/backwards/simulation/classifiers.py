"""The risk of a classifier when y = ±1 is uniform and x | y ~ N(y·w, Σ)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

MAX_POINTS = 1 << 24
_PILOT_POINTS = 1 << 13
# Fewer points could miss a region of errors that is worth 10⁻⁴, and report no spread.
_MIN_POINTS = 1 << 15
_BLOCK_VALUES = 1 << 17


class RiskEstimate(NamedTuple):
    """A classifier's chance of error, and its standard error, which is 0 if the risk is exact."""

    risk: float
    risk_se: float


def is_classifier(candidate: object) -> bool:
    return hasattr(candidate, "predict") or callable(candidate)


def linear_risk(mean: Floats, covariance: Floats, weights: Floats, offset: float = 0.0) -> float:
    """The exact risk of predicting +1 where vᵀx + b > 0, and −1 elsewhere."""
    if not weights.any():
        return 0.5
    size = np.abs(weights).max()
    v, b = weights / size, offset / size
    signal, spread = v @ mean, np.sqrt(v @ covariance @ v)
    return float(ndtr(-(signal + b) / spread) + ndtr(-(signal - b) / spread)) / 2


def classifier_risk(
    mean: Floats,
    covariance: Floats,
    classifier: Any,
    rng: np.random.Generator,
    tolerance: float,
    share: float = 0.0,
    max_points: int = MAX_POINTS,
) -> RiskEstimate:
    """Exact for a linear model. Otherwise estimated, until the standard error is `tolerance` or
    that `share` of the excess over the best classifier, or `max_points` are spent.

    Labels are never drawn, since E[y | x] is known. And only the difference from a linear
    imitation of the classifier is sampled, since the imitation's risk is exact.
    """
    width = len(mean)
    root = np.linalg.cholesky(covariance)
    center = np.linalg.solve(root, mean)
    block = max(2, _BLOCK_VALUES // width)
    says_plus = _predictor(classifier, width)

    def draw(count: int) -> Floats:
        """Whitened points, of each label in turn."""
        points = rng.standard_normal((count, width))
        points[0::2] += center
        points[1::2] -= center
        return points

    pilot = draw(_PILOT_POINTS)
    inputs = pilot @ root.T
    votes = says_plus(inputs)
    if (rule := _declared_rule(classifier, inputs, votes)) is not None:
        return RiskEstimate(linear_risk(mean, covariance, *rule), 0.0)

    design = np.column_stack([pilot, np.ones(len(pilot))])
    fit = np.linalg.lstsq(design.T @ design, design.T @ (2.0 * votes - 1))[0]
    weights, offset = fit[:-1], fit[-1]
    imitated = linear_risk(center, np.eye(width), weights, offset)
    best = ndtr(-np.linalg.norm(center))

    count, total, squares = 0, 0.0, 0.0
    while True:
        points = draw(block)
        plus = says_plus(points @ root.T)
        differs = plus != (points @ weights + offset > 0)
        # Saying +1 in place of −1 lowers the chance of error by E[y | x].
        costs = np.where(plus[differs], -1, 1) * np.tanh(points[differs] @ center)
        count, total, squares = count + block, total + costs.sum(), squares + costs @ costs
        risk = imitated + total / count
        error = np.sqrt(max(squares - total**2 / count, 0)) / count
        precise = count >= _MIN_POINTS and error <= max(tolerance, share * (risk - best))
        if precise or count >= max_points:
            return RiskEstimate(float(np.clip(risk, 0, 1)), float(error))


def _predictor(classifier: Any, width: int) -> Callable[[Floats], Bools]:
    """A function that tells where the classifier says +1."""
    if (known := getattr(classifier, "n_features_in_", width)) != width:
        raise InputError(f"classifier: it takes {known} inputs; fit it to this network's {width}")
    labels = set(np.ravel(getattr(classifier, "classes_", [])).tolist())
    if not (labels <= {-1, 1} or labels <= {0, 1}):
        raise InputError("classifier: fit it to the labels −1 and 1, or 0 and 1")
    predict = getattr(classifier, "predict", classifier)

    def says_plus(inputs: Floats) -> Bools:
        scores = np.asarray(predict(inputs))
        if scores.shape not in ((len(inputs),), (len(inputs), 1)):
            raise InputError(
                f"classifier: given {len(inputs):,} rows it returned the shape {scores.shape}; "
                "return one label or score for each row"
            )
        if scores.dtype.kind not in "biuf" or np.isnan(scores).any():
            raise InputError("classifier: it returned NaN or text; return numbers, above 0 for +1")
        return scores.ravel() > 0

    return says_plus


def _declared_rule(classifier: Any, inputs: Floats, votes: Bools) -> tuple[Floats, float] | None:
    """The `coef_` and `intercept_` of a linear model, if they do give its predictions."""
    weights = np.ravel(getattr(classifier, "coef_", []))
    offset = np.ravel(getattr(classifier, "intercept_", 0.0))
    if weights.shape != inputs.shape[1:] or offset.size != 1:
        return None
    agrees = np.array_equal(inputs @ weights + offset > 0, votes)
    return (weights.astype(np.float64), float(offset[0])) if agrees else None
