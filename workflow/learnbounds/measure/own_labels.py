"""Puts a model's own predictions in place of the targets, for a loss that the user has written.

The loss may take targets like the outputs, which are then the outputs at w*, their softmax or their
sigmoid. Or it may take the numbers of classes, as a language model's does. Cross-entropy depends on
those only through a term that is linear in the logits. So taking away the loss's slope at w* leaves
its mean over labels that are drawn from the model, however it shifts, masks and scales them.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from learnbounds.measure.model import MODEL_ERRORS, Loss, Model
from learnbounds.measure.trees import Tree, holds_whole_numbers, logits_of, with_logits
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.errors import InputError

# Maps some rows' outputs at w* and their given targets to the targets that the loss gets.
Relabel: TypeAlias = Callable[[Tree, Tree], Tree]

# To see whether a loss is at its minimum, the outputs are moved by one part in this many.
_OUTPUT_PARTS = 100
# At a minimum, the loss's first difference is less than this share of its second difference.
_MAX_SLOPE_PER_CURVATURE = 0.2
# A loss does not depend on the labels if other ones change it by less than this share.
_LABEL_TOLERANCE = 1e-3
# A class with no chance may have a logit of −∞, and a slope of 0 times that would be NaN.
_LOWEST_LOGIT = -1e30


class MaskedTargets(NamedTuple):
    """Targets, and 1 or 0 for each token that is real or padding. Without a mask that is ()."""

    values: Tree
    mask: Tree


class _SlopedLabels(NamedTuple):
    labels: Array
    slope: Array


def with_own_labels(
    model: Model, loss: Loss, outputs: Tree, given: MaskedTargets
) -> tuple[Loss, Relabel]:
    """Return a loss that is least at w*, and the function that makes its targets from `given`.

    `outputs` and `given` are those of a few rows.
    """
    predictors: list[Callable[[Array], Array]] = [
        lambda logits: logits,
        lambda logits: math.e ** model.log_softmax(logits),
        lambda logits: 1 / (1 + math.e**-logits),
        lambda logits: math.e ** model.log_softmax(logits, axis=1),
    ]
    for predict in predictors:
        try:
            if _is_at_minimum(model, loss, outputs, predict(logits_of(outputs))):
                return _on_predictions(loss, predict)
        except MODEL_ERRORS:
            continue
    function, relabel = _without_slope(model, loss)
    try:
        if _ignores_the_classes(model, function, relabel, outputs, given):
            return function, relabel
    except MODEL_ERRORS:
        pass
    raise InputError(
        "labels: this loss is not least where the targets are the outputs, their softmax or their "
        "sigmoid, and is no cross-entropy of the classes in `data`; name a built-in loss, or put "
        "the model's predictions in `data` yourself"
    )


def _on_predictions(loss: Loss, predict: Callable[[Array], Array]) -> tuple[Loss, Relabel]:
    """On padding, both the logits and the targets are 0, so that nothing changes there."""

    def function(outputs: Tree, targets: MaskedTargets) -> Array:
        if hasattr(targets.mask, "shape"):
            outputs = with_logits(outputs, _masked(logits_of(outputs), targets.mask))
        return loss(outputs, targets.values)

    def relabel(outputs: Tree, given: MaskedTargets) -> MaskedTargets:
        return MaskedTargets(_masked(predict(logits_of(outputs)), given.mask), given.mask)

    return function, relabel


def _masked(array: Array, mask: Tree) -> Array:
    if not hasattr(mask, "shape"):
        return array
    return array * mask.reshape(*mask.shape, *[1] * (array.ndim - mask.ndim))


def _without_slope(model: Model, loss: Loss) -> tuple[Loss, Relabel]:
    def function(outputs: Tree, targets: _SlopedLabels) -> Array:
        linear = targets.slope * logits_of(outputs).clip(_LOWEST_LOGIT)
        return loss(outputs, targets.labels) - linear.reshape(len(linear), -1).sum(1)

    def relabel(outputs: Tree, given: MaskedTargets) -> _SlopedLabels:
        def total(logits: Array) -> Array:
            return loss(with_logits(outputs, logits), given.values).sum()

        return _SlopedLabels(given.values, model.slope(total, logits_of(outputs)))

    return function, relabel


def _is_at_minimum(model: Model, loss: Loss, outputs: Tree, targets: Array) -> bool:
    """Return whether the loss rises about equally on both sides, along a random direction."""
    logits = logits_of(outputs)
    move = _noise_like(model, logits) * abs(logits).mean() / _OUTPUT_PARTS
    behind, here, ahead = (
        model.numpy(loss(with_logits(outputs, logits + sign * move), targets))
        for sign in (-1, 0, 1)
    )
    slope = abs(ahead - behind).sum()
    curvature = (ahead + behind - 2 * here).sum()
    return bool(slope < _MAX_SLOPE_PER_CURVATURE * curvature)


def _ignores_the_classes(
    model: Model, function: Loss, relabel: Relabel, outputs: Tree, given: MaskedTargets
) -> bool:
    """Return whether the loss without its slope is the same for other classes, away from w*."""
    if not holds_whole_numbers(given.values):
        return False
    classes = model.numpy(given.values).astype(np.int64)
    # Each class gives way to the one before it, and 0 to 1. What is ignored stays so.
    others = np.where(classes < 0, classes, abs(classes - 1))
    changed = given._replace(values=model.take(model.load(others), slice(None)))
    moved = with_logits(outputs, logits_of(outputs) + _noise_like(model, logits_of(outputs)))
    first, second = (
        model.numpy(function(moved, relabel(outputs, targets))) for targets in (given, changed)
    )
    return bool(abs(first - second).max() < _LABEL_TOLERANCE * abs(first).max())


def _noise_like(model: Model, array: Array) -> Array:
    return model.normal((1, math.prod(array.shape))).reshape(array.shape)
