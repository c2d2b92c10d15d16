"""The built-in loss "cross_entropy", for one prediction in each row or for many.

A *position* is one prediction within a row, such as a token or a pixel. As in PyTorch, the loss is
the mean over all the positions that count, so a row with more of them weighs more.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from learnbounds.measure.class_targets import (
    IGNORED,
    SUM_TOLERANCE,
    LogitSample,
    aligned_with_predictions,
    classes_are_second,
)
from learnbounds.measure.model import Model
from learnbounds.measure.trees import Tree, logits_of, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

# Outputs that are not negative and sum to 1 this closely are a softmax, and not logits by chance.
_SOFTMAX_TOLERANCE = 1e-4
# A class with no chance may have a logit of −∞, and 0 times that would be NaN.
_LOWEST_LOG_PROBABILITY = -1e30
# This keeps the weights finite if no position counts.
_MIN_POSITIONS = 1e-9


class ClassTargets(NamedTuple):
    """The class or the probabilities at each position, and the weight of each position.

    If all the positions count, `position_weights` is an empty tuple.
    """

    truth: Array
    position_weights: Tree


@dataclass(frozen=True)
class CrossEntropy:
    """Maps a model's outputs and `ClassTargets` to each row's loss.

    `shape` is that of one row's logits, with the classes last. With `soft_targets`, the targets are
    probabilities.
    """

    model: Model
    shape: tuple[int, ...]
    classes_second: bool
    soft_targets: bool
    all_positions_count: bool

    def __call__(self, outputs: Tree, targets: ClassTargets) -> Array:
        if self.soft_targets:
            logs = self._log_probabilities(outputs).clip(_LOWEST_LOG_PROBABILITY)
            losses = -(targets.truth.reshape(logs.shape) * logs).sum(-1)
        elif len(self.shape) == 1 and self.all_positions_count:
            # A plain classifier needs no reshaping, which would slow down a small model.
            return self.model.cross_entropy(logits_of(outputs), targets.truth)
        else:
            logits = self._logits(outputs).reshape(-1, self.shape[-1])
            losses = self.model.cross_entropy(logits, targets.truth.reshape(-1))
            losses = losses.reshape(-1, _count_positions(self.shape))
        if self.all_positions_count:
            return losses.mean(-1)
        return (losses * targets.position_weights).sum(-1)

    def probabilities(self, outputs: Tree) -> Array:
        """Return the model's predictions, as (rows, positions, classes)."""
        return math.e ** self._log_probabilities(outputs)

    def _logits(self, outputs: Tree) -> Array:
        logits = logits_of(outputs)
        return self.model.classes_last(logits) if self.classes_second else logits

    def _log_probabilities(self, outputs: Tree) -> Array:
        logs = self.model.log_softmax(self._logits(outputs))
        return logs.reshape(-1, _count_positions(self.shape), self.shape[-1])


def cross_entropy_for(
    model: Model, inputs: Tree, logits: Array, targets: Tree, own_labels: bool
) -> tuple[CrossEntropy, ClassTargets]:
    """Work out how the targets line up with the `logits` of the first rows, and check both.

    With `own_labels` the targets only say which positions count, and the caller replaces `truth`.
    """
    sample = LogitSample(model, inputs, logits)
    classes_second = classes_are_second(sample, targets)
    if classes_second:
        if getattr(targets, "ndim", 0) == logits.ndim:
            targets = model.classes_last(targets)
        sample.move_classes_last()
        logits = model.classes_last(logits)
    _check_logits(logits)

    shape = tuple(logits.shape[1:])
    target_shape = row_shape(targets)
    position_weights: Tree = ()
    all_count = True
    if target_shape == shape:
        if not own_labels:
            _check_probabilities(model.numpy(targets.sum(-1)))
    elif target_shape in (shape[:-1], (*shape[:-1], 1)):
        classes = model.numpy(targets).reshape(-1, _count_positions(shape))
        _check_classes(classes, n_classes=shape[-1])
        classes = aligned_with_predictions(sample, classes, only_as_mask=own_labels)
        counted = classes != IGNORED
        classes = np.where(counted, classes, 0)
        targets = model.load(classes.astype(np.int64).reshape(-1, *shape[:-1]))
        all_count = bool(counted.all())
        if not all_count:
            position_weights = model.load(_position_weights(counted))
    elif target_shape is not None or not own_labels:
        raise InputError(
            f"data: a row's targets have the shape {target_shape}, and its logits {shape}; "
            "cross_entropy needs a class or probabilities for each position, with the classes "
            "first or last"
        )
    soft_targets = own_labels or target_shape == shape
    loss = CrossEntropy(model, shape, classes_second, soft_targets, all_count)
    return loss, ClassTargets(targets, position_weights)


def _count_positions(shape: tuple[int, ...]) -> int:
    return math.prod(shape[:-1])


def _position_weights(counted: Bools) -> Floats:
    """Return weights that make the mean over the rows a mean over the positions that count."""
    weights: Floats = counted / max(counted.sum(axis=1).mean(), _MIN_POSITIONS)
    return weights


def _check_logits(logits: Array) -> None:
    if logits.ndim < 2 or logits.shape[-1] < 2:
        raise InputError(
            "loss: cross_entropy needs a logit for each of two or more classes; for one logit, "
            "give binary cross-entropy as a function, with one loss a row"
        )
    if logits.min() >= 0 and abs(logits.sum(-1) - 1).max() < _SOFTMAX_TOLERANCE:
        raise InputError(
            "model: it returns probabilities, and cross_entropy needs logits; leave out its "
            "softmax, or give the loss as a function"
        )


def _check_probabilities(sums: Floats) -> None:
    if abs(sums - 1).max() > SUM_TOLERANCE:
        raise InputError(
            "data: the targets have the logits' shape, but do not sum to 1 by class; give "
            "probabilities, or the number of the class at each position"
        )


def _check_classes(classes: Floats, n_classes: int) -> None:
    unknown = ~np.isin(classes, [IGNORED, *range(n_classes)])
    if unknown.any():
        row, position = np.unravel_index(unknown.argmax(), unknown.shape)
        raise InputError(
            f"data: row {row:,} has the class {classes[row, position]:g}; the model has "
            f"{n_classes} outputs, so give whole numbers from 0 to {n_classes - 1}"
        )
