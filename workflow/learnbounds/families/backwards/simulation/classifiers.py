"""The risk of a classifier when y = ±1 is uniform and x | y ~ N(y·w, Σ)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

MAX_POINTS = 1 << 24
# The linear approximation of a classifier is fitted to its predictions at this many points.
_PILOT_POINTS = 1 << 13
# Fewer points could miss a region of errors that is worth 10⁻⁴, and report no spread.
_MIN_POINTS = 1 << 15
_BLOCK_VALUES = 1 << 17


class RiskEstimate(NamedTuple):
    """A classifier's chance of error, with its standard error.

    Attributes
    ----------
    risk
        The chance that the classifier mislabels a fresh sample.
    risk_se
        Its standard error, which is 0 if the risk is exact.
    """

    risk: float
    risk_se: float


def is_classifier(candidate: object) -> bool:
    return hasattr(candidate, "predict") or callable(candidate)


def linear_risk(mean: Floats, covariance: Floats, weights: Floats, offset: float = 0.0) -> float:
    """The exact risk of predicting +1 where vᵀx + b > 0, and −1 elsewhere."""
    if not weights.any():
        return 0.5
    size = np.abs(weights).max()  # Dividing by it keeps vᵀΣv in range.
    v = weights / size
    b = offset / size
    signal = v @ mean
    spread = np.sqrt(v @ covariance @ v)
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
    """Return a classifier's risk, which is exact for a linear model and otherwise estimated.

    Points are drawn until the standard error is `tolerance`, or that `share` of the excess risk
    over the best classifier, or until `max_points` are spent. Two things reduce the variance.
    Labels are never drawn, since E[y | x] is known. And a linear approximation of the classifier,
    whose risk is exact, serves as a control variate, so only the difference from it is sampled.
    """
    width = len(mean)
    root = np.linalg.cholesky(covariance)
    center = np.linalg.solve(root, mean)
    block = max(2, _BLOCK_VALUES // width)
    predicts_plus = _predictor(classifier, width)

    def draw(count: int) -> Floats:
        """Draw whitened points, whose labels alternate."""
        points = rng.standard_normal((count, width))
        points[0::2] += center
        points[1::2] -= center
        return points

    pilot = draw(_PILOT_POINTS)
    inputs = pilot @ root.T
    pilot_predictions = predicts_plus(inputs)
    if (rule := _declared_rule(classifier, inputs, pilot_predictions)) is not None:
        return RiskEstimate(linear_risk(mean, covariance, *rule), 0.0)

    design = np.column_stack([pilot, np.ones(len(pilot))])
    signs = np.where(pilot_predictions, 1.0, -1.0)
    coefficients, *_ = np.linalg.lstsq(design.T @ design, design.T @ signs)
    weights = coefficients[:-1]
    offset = coefficients[-1]
    approximation_risk = linear_risk(center, np.eye(width), weights, offset)
    bayes_risk = ndtr(-np.linalg.norm(center))

    count = 0
    total = 0.0
    squares = 0.0
    while True:
        points = draw(block)
        plus = predicts_plus(points @ root.T)
        differs = plus != (points @ weights + offset > 0)
        # Saying +1 in place of −1 lowers the chance of error by E[y | x].
        costs = np.where(plus[differs], -1, 1) * np.tanh(points[differs] @ center)
        count += block
        total += costs.sum()
        squares += costs @ costs
        risk = approximation_risk + total / count
        error = np.sqrt(max(squares - total**2 / count, 0)) / count
        precise = count >= _MIN_POINTS and error <= max(tolerance, share * (risk - bayes_risk))
        if precise or count >= max_points:
            return RiskEstimate(float(np.clip(risk, 0, 1)), float(error))


def _predictor(classifier: Any, width: int) -> Callable[[Floats], Bools]:
    """Check the classifier, and return a function that is true where it predicts +1."""
    known = getattr(classifier, "n_features_in_", width)
    if known != width:
        raise InputError(f"classifier: it takes {known} inputs; fit it to this network's {width}")
    labels = set(np.ravel(getattr(classifier, "classes_", [])).tolist())
    if not (labels <= {-1, 1} or labels <= {0, 1}):
        raise InputError("classifier: fit it to the labels −1 and 1, or 0 and 1")
    predict = getattr(classifier, "predict", classifier)

    def predicts_plus(inputs: Floats) -> Bools:
        scores = np.asarray(predict(inputs))
        if scores.shape not in ((len(inputs),), (len(inputs), 1)):
            raise InputError(
                f"classifier: given {len(inputs):,} rows it returned the shape {scores.shape}; "
                "return one label or score for each row"
            )
        if scores.dtype.kind not in "biuf" or np.isnan(scores).any():
            raise InputError("classifier: it returned NaN or text; return numbers, above 0 for +1")
        return scores.ravel() > 0

    return predicts_plus


def _declared_rule(
    classifier: Any, inputs: Floats, predictions: Bools
) -> tuple[Floats, float] | None:
    """Return a linear model's `coef_` and `intercept_`, if they reproduce its predictions."""
    weights = np.ravel(getattr(classifier, "coef_", []))
    offset = np.ravel(getattr(classifier, "intercept_", 0.0))
    if weights.shape != inputs.shape[1:] or offset.size != 1:
        return None
    agrees = np.array_equal(inputs @ weights + offset > 0, predictions)
    return (weights.astype(np.float64), float(offset.item())) if agrees else None
