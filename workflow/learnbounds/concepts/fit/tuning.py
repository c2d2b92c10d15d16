"""Chooses a head's penalty and calibration, for all the rows and again within each split.

The penalty α adds α‖W‖²/2 to the loss, and is chosen by held-out log loss. The α that classifies
best leaves a class's probabilities too flat. So its logits are then multiplied by a *scale*, which
is the inverse of the temperature in temperature scaling, and shifted.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from learnbounds.concepts.fit.linear import untuned_penalty
from learnbounds.concepts.fit.logistic import (
    FINAL_TOLERANCE,
    FINE_TOLERANCE,
    ROUGH_TOLERANCE,
    GaussianHead,
    Head,
    SoftmaxHead,
    fit_head,
)
from learnbounds.concepts.fit.splits import Splits
from learnbounds.support.arrays import Floats

# Each penalty of the grid is this many times the next.
_PENALTY_STEP = 4
# The grid starts this many times above the largest squared singular value, where a fit is nearly
# constant, and ends this many times below the least, where the penalty hardly matters.
_GRID_ABOVE = 30
_GRID_BELOW = 1000
# Inputs that are nearly collinear must not make the grid endless.
_LEAST_SQUARED_SINGULAR_VALUE = 1e-6

_LARGEST_SCALE = 16
# A scale as near 1 as this is not worth a search.
_NEGLIGIBLE_SCALE = 1.001
_CALIBRATION_TOLERANCE = 1e-5
# This is added to the scores' spread, so that what is only rounding error is never scaled far.
_LEAST_SPREAD = 1e-6

# Once the held-out loss is this many times its least, and this many nats more, smaller penalties
# only overfit more.
_OVERFIT_RATIO = 1.02
_OVERFIT_NATS = 1
# Below the weakest input's sum of squares over this, no input is left to come into play. A rise of
# this many nats is then enough to stop.
_BELOW_WEAKEST_INPUT = 10
_SLIGHT_RISE_NATS = 0.1


@dataclass(frozen=True)
class TunedFit:
    """A head's full-rank fit to some rows, whose `weights` are not yet calibrated.

    A class whose penalty was chosen has the `scale` that calibrates its held-out logits. Real
    concepts have held-out `variances`.
    """

    penalty: float
    weights: Floats
    scale: float | None = None
    variances: Floats | None = None


@dataclass(frozen=True)
class NestedFits:
    """A head's fits to the `whole` table and to each split's training rows.

    `calibrated_weights` are each split's. They give the `held_out_scores`, of rows that the split's
    tuning did not see either.
    """

    whole: TunedFit
    by_split: list[TunedFit]
    calibrated_weights: list[Floats]
    held_out_scores: Floats


def penalty_grid(singular_values: Floats) -> Floats:
    """Falling penalties for inputs that have these singular values."""
    largest = singular_values.max(initial=1) ** 2
    least = max(singular_values.min(initial=1) ** 2, _LEAST_SQUARED_SINGULAR_VALUE)
    logs = np.log([largest * _GRID_ABOVE, least / _GRID_BELOW])
    first, last = np.round(logs / np.log(_PENALTY_STEP))
    return _PENALTY_STEP ** np.arange(first, last, -1.0)


def nested_fits(design: Floats, head: Head, splits: Splits, grid: Floats, tune: bool) -> NestedFits:
    """Fit with the best penalty of the `grid` if `tune` is true, and else with its last."""
    by_split = []
    weights = []
    for split, train in enumerate(splits.train):
        own_design = design[train]
        own_head = head.where(train)
        fit = _tuned_fit(own_design, own_head, splits.inner(split), grid, tune, FINE_TOLERANCE)
        by_split.append(fit)
        weights.append(calibrated(own_design, own_head, fit.weights, fit))
    whole = _tuned_fit(design, head, splits.for_tuning(), grid, tune, FINAL_TOLERANCE)
    return NestedFits(whole, by_split, weights, splits.scores(design, weights))


def calibrated(design: Floats, head: Head, weights: Floats, full: TunedFit) -> Floats:
    """The weights, with the class's scaled up until these rows are calibrated.

    The class's weights are the first columns. Rows flatter their own fit, so the logits may grow
    no larger than tuning made those of the fit of `full` rank.
    """
    if full.scale is None:
        return weights
    assert isinstance(head, SoftmaxHead)
    of_class = slice(head.width)
    weights = weights.copy()
    scores = design @ weights[:, of_class].astype(design.dtype)
    full_scores = design @ full.weights.astype(design.dtype)
    largest_scale = full.scale * _spread(full_scores) / _spread(scores)
    if largest_scale > _NEGLIGIBLE_SCALE:
        scale, shift = _calibration(head, scores, _has_intercept(design), largest_scale)
        weights[:, of_class] *= scale
        weights[0, of_class] += shift
    return weights


def _has_intercept(design: Floats) -> bool:
    """Without an intercept, its column is 0."""
    return bool(design[0, 0])


def _spread(scores: Floats) -> float:
    """How much the scores vary from row to row."""
    return float(np.sqrt(scores.var(axis=0, dtype=np.float64).mean())) + _LEAST_SPREAD


def _tuned_fit(
    design: Floats, head: Head, splits: Splits, grid: Floats, tune: bool, tolerance: float
) -> TunedFit:
    if not len(splits):
        penalty = untuned_penalty(grid, design.shape[1] - 1) if tune else float(grid[-1])
        return TunedFit(penalty, fit_head(design, head, penalty, tolerance).weights)
    best = _search_grid(design, head, splits, grid, tune)
    penalty = best.penalty
    if tune:
        # The penalty per row stays the same, so that the calibration holds for the last fit.
        penalty /= float(splits.training_shares.mean())
    weights = fit_head(design, head, penalty, tolerance, best.weights).weights
    return replace(best, penalty=penalty, weights=weights)


def _search_grid(design: Floats, head: Head, splits: Splits, grid: Floats, tune: bool) -> TunedFit:
    """Go down the `grid`, starting each fit from the last, until the held-out loss rises.

    Unless `tune` is true, this goes on to the end. The result has the mean of the splits' weights.
    """
    training = [(design[rows], head.where(rows)) for rows in splits.train]
    weights = [np.zeros((design.shape[1], head.width))] * len(training)
    tested = head.where(splits.tested)
    last_useful_penalty = np.sum(design[:, -1] ** 2) / _BELOW_WEAKEST_INPUT
    least_loss = np.inf
    for penalty in grid:
        weights = [
            fit_head(own_design, own_head, penalty, ROUGH_TOLERANCE, start).weights
            for (own_design, own_head), start in zip(training, weights, strict=True)
        ]
        scores = splits.scores(design, weights)[splits.tested]
        scale = None
        if tune and isinstance(tested, SoftmaxHead):
            scale, shift = _calibration(tested, scores, _has_intercept(design), _LARGEST_SCALE)
            loss, _ = _smoothed_loss(tested, scale * scores + shift)
        else:
            loss = tested.evaluate(scores).total
        if loss < least_loss or not tune:
            least_loss = loss
            variances = tested.squared_errors(scores) if isinstance(tested, GaussianHead) else None
            best = TunedFit(float(penalty), np.mean(weights, axis=0), scale, variances)
            continue
        is_overfit = loss > _OVERFIT_RATIO * least_loss + _OVERFIT_NATS
        is_rising = loss > least_loss + _SLIGHT_RISE_NATS
        if is_overfit or (is_rising and penalty < last_useful_penalty):
            break
    return best


def _smoothed_loss(head: SoftmaxHead, scores: Floats) -> tuple[float, Floats]:
    """The loss and its gradient, as if one of the rows had a class drawn at random.

    Without this label smoothing, rows that are all classed right would call for certainty
    (Platt 1999).
    """
    plain = head.evaluate(scores)
    smoothing = head.indicators / len(scores)
    loss = plain.losses.sum(dtype=np.float64) + np.vdot(smoothing, scores)
    return float(loss), plain.gradient + smoothing


def _calibration(
    head: SoftmaxHead, scores: Floats, intercept: bool, largest_scale: float
) -> tuple[float, Floats]:
    """The scale, from 1 to `largest_scale`, and the shift that give the scores the least loss."""
    centre = scores.mean(axis=0, dtype=np.float64) if intercept else np.zeros(head.width)
    centred = scores - centre
    size = np.sqrt(np.mean(centred**2)) + 1e-12

    # A point of the search is the scores' new size, followed by their new centre.
    def loss(point: Floats) -> tuple[float, Floats]:
        new_size, new_centre = point[0], point[1:]
        value, gradient = _smoothed_loss(head, new_size / size * centred + new_centre)
        return value, np.append(np.vdot(gradient, centred) / size, gradient.sum(axis=0))

    centre_bounds = (None, None) if intercept else (0, 0)
    bounds = [(size, largest_scale * size), *[centre_bounds] * head.width]
    found = scipy.optimize.minimize(
        loss, np.append(size, centre), jac=True, bounds=bounds, tol=_CALIBRATION_TOLERANCE
    )
    new_size, new_centre = found.x[0], found.x[1:]
    scale = new_size / size
    return float(scale), new_centre - scale * centre
