"""Chooses a head's penalty and calibration, for all the rows and again within each split."""

from dataclasses import dataclass

import numpy as np
import scipy

from learnbounds.concepts.fit.linear import untuned_penalty
from learnbounds.concepts.fit.logistic import (
    FINAL_TOLERANCE,
    FOLD_TOLERANCE,
    Head,
    Normal,
    Softmax,
    fit_head,
)
from learnbounds.concepts.fit.splits import Splits
from learnbounds.support.arrays import Floats

_PENALTY_STEP = 4
_NO_STRETCH, _MOST_STRETCH = 1.001, 16
# Once the held-out loss is this far above its least, smaller penalties only overfit more.
_OVERFIT = 1.02


@dataclass(frozen=True)
class Tuned:
    """A head's full-rank fit to some rows, whose `weights` are not yet calibrated.

    A class whose penalty was chosen has the `stretch` that calibrates its held-out logits. Real
    concepts have held-out `variances`.
    """

    penalty: float
    weights: Floats
    stretch: float | None = None
    variances: Floats | None = None


@dataclass(frozen=True)
class Nested:
    """A head's fits to the `whole` table and to each split's training rows.

    Each split's calibrated `weights` give the `scores` of rows that its tuning did not see either.
    """

    whole: Tuned
    by_split: list[Tuned]
    weights: list[Floats]
    scores: Floats


def penalty_grid(strengths: Floats) -> Floats:
    """Falling penalties for inputs with these singular values."""
    largest, least = strengths.max(initial=1), strengths.min(initial=1)
    logs = np.log([largest**2 * 30, max(least**2, 1e-6) / 1000])
    first, last = np.round(logs / np.log(_PENALTY_STEP))
    return _PENALTY_STEP ** np.arange(first, last, -1.0)


def nested(design: Floats, head: Head, splits: Splits, grid: Floats, choose: bool) -> Nested:
    """Fits with the best penalty of the `grid`, or unless it may `choose`, with its last."""
    by_split, weights = [], []
    for split, train in enumerate(splits.train):
        rows = design[train], head.where(train)
        tuned = _tuned(*rows, splits.inner(split), grid, choose, FOLD_TOLERANCE / 100)
        by_split.append(tuned)
        weights.append(calibrated(*rows, tuned.weights, tuned))
    whole = _tuned(design, head, splits.for_tuning(), grid, choose, FINAL_TOLERANCE)
    return Nested(whole, by_split, weights, splits.scores(design, weights))


def calibrated(design: Floats, head: Head, weights: Floats, full: Tuned) -> Floats:
    """The weights, with the class's, which come first, stretched until these rows are calibrated.

    Rows flatter their own fit, so the logits grow no larger than tuning made the `full` fit's.
    """
    if full.stretch is None:
        return weights
    assert isinstance(head, Softmax)
    own, weights = slice(head.width), weights.copy()
    scores = design @ weights[:, own].astype(design.dtype)
    size, full_size = _size(scores), _size(design @ full.weights.astype(design.dtype))
    most = full.stretch * full_size / size
    if most > _NO_STRETCH:
        stretch, shift = _calibration(head, scores, bool(design[0, 0]), most)
        weights[:, own] *= stretch
        weights[0, own] += shift
    return weights


def _size(scores: Floats) -> float:
    """How much the scores vary from row to row. What is only rounding is never stretched far."""
    return float(np.sqrt(scores.var(axis=0, dtype=np.float64).mean())) + 1e-6


def _tuned(
    design: Floats, head: Head, splits: Splits, grid: Floats, choose: bool, tolerance: float
) -> Tuned:
    if not len(splits):
        penalty = untuned_penalty(grid, design.shape[1] - 1) if choose else float(grid[-1])
        return Tuned(penalty, fit_head(design, head, penalty, tolerance).weights)
    best = _walk(design, head, splits, grid, choose)
    # A chosen penalty stays the same for each row, so the calibration holds for the last fit.
    penalty = best.penalty / float(splits.shares.mean()) if choose else best.penalty
    weights = fit_head(design, head, penalty, tolerance, best.weights).weights
    return Tuned(penalty, weights, best.stretch, best.variances)


def _walk(design: Floats, head: Head, splits: Splits, grid: Floats, choose: bool) -> Tuned:
    """Walks down `grid`. The weights that it finds are the mean of the splits'."""
    training = [(design[rows], head.where(rows)) for rows in splits.train]
    weights = [np.zeros((design.shape[1], head.width))] * len(training)
    tested = head.where(splits.tested)
    # Below this penalty no weak input is left to come into play.
    least, weakest = np.inf, np.sum(design[:, -1] ** 2) / 10
    for penalty in grid:
        weights = [
            fit_head(*rows, penalty, FOLD_TOLERANCE, start).weights
            for rows, start in zip(training, weights, strict=True)
        ]
        scores, stretch = splits.scores(design, weights)[splits.tested], None
        if choose and isinstance(tested, Softmax):
            stretch, shift = _calibration(tested, scores, bool(design[0, 0]), _MOST_STRETCH)
            loss = _cautious_loss(tested, stretch * scores + shift)[0]
        else:
            loss = float(tested.evaluate(scores)[0].sum(dtype=np.float64))
        if loss < least or not choose:
            variances = tested.squared_errors(scores) if isinstance(tested, Normal) else None
            least, best = loss, Tuned(float(penalty), np.mean(weights, axis=0), stretch, variances)
        elif loss > _OVERFIT * least + 1 or (penalty < weakest and loss > least + 0.1):
            break
    return best


def _cautious_loss(head: Softmax, scores: Floats) -> tuple[float, Floats]:
    """The loss and its gradient, as if one of the rows had a class drawn at random.

    Without it, rows that are all classed right would call for certainty (Platt 1999).
    """
    losses, pulls = head.evaluate(scores)
    doubt = head.basis.T[head.codes] / len(scores)
    return float(losses.sum(dtype=np.float64) + np.vdot(doubt, scores)), pulls + doubt


def _calibration(
    head: Softmax, scores: Floats, intercept: bool, most: float
) -> tuple[float, Floats]:
    """The stretch, from 1 to `most`, and the shift that give the scores the least loss.

    The penalty that classifies best leaves the probabilities too flat. Undoing that lets the loss
    choose such a penalty.
    """
    centre = scores.mean(axis=0, dtype=np.float64) * intercept
    centred = scores - centre
    size = np.sqrt(np.mean(centred**2)) + 1e-12

    def loss(point: Floats) -> tuple[float, Floats]:
        value, pulls = _cautious_loss(head, point[0] / size * centred + point[1:])
        return value, np.append(np.vdot(pulls, centred) / size, pulls.sum(axis=0))

    bounds = [(size, most * size), *[(None, None) if intercept else (0, 0)] * head.width]
    start = np.append(size, centre)
    point = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-5).x
    return float(point[0] / size), point[1:] - point[0] / size * centre
