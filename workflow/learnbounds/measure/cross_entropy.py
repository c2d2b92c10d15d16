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
    classes_are_second,
    next_classes,
    predicts_next_class,
)
from learnbounds.measure.lazy_rows import chunks, derived
from learnbounds.measure.model import Model
from learnbounds.measure.trees import Tree, count_rows, logits_of, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# Outputs that are not negative and sum to 1 this closely are a softmax, and not logits by chance.
_SOFTMAX_TOLERANCE = 1e-4
# A class with no chance may have a logit of −∞, and 0 times that would be NaN.
_LOWEST_LOG_PROBABILITY = -1e30
# Whether the targets are the tokens themselves is seen from this many rows.
_ALIGNMENT_ROWS = 4096


class ClassTargets(NamedTuple):
    """The class or the probabilities at each position, and the weight of each position.

    If all the positions count, `position_weights` is an empty tuple.
    """

    truth: Array
    position_weights: Tree


@dataclass(frozen=True)
class CrossEntropy:
    """Maps a model's outputs and `ClassTargets` to each row's loss.

    With `soft_targets`, the targets are probabilities. If `shifted`, each position predicts the
    next token. A row has `positions` of them, unless its padding was cut off, and `n_predictions`
    count in all the rows.
    """

    model: Model
    classes_second: bool
    shifted: bool
    soft_targets: bool
    all_positions_count: bool
    n_predictions: int
    positions: int

    def __call__(self, outputs: Tree, targets: ClassTargets) -> Array:
        logits = self._logits(outputs)
        if logits.ndim == 2 and self.all_positions_count and not self.soft_targets:
            # A plain classifier needs no reshaping, which would slow down a small model.
            return self.model.cross_entropy(logits, targets.truth)
        losses = self.by_position(outputs, targets)
        if self.all_positions_count:
            return losses.mean(-1)
        return (losses * targets.position_weights).sum(-1)

    def by_position(self, outputs: Tree, targets: ClassTargets) -> Array:
        """Return the losses as (rows, positions), including those that do not count."""
        logits = self._logits(outputs)
        if self.soft_targets:
            logs = self._log_probabilities(logits).clip(_LOWEST_LOG_PROBABILITY)
            return -(targets.truth.reshape(logs.shape) * logs).sum(-1)
        matrix = logits.reshape(-1, logits.shape[-1])
        return self.model.cross_entropy(matrix, targets.truth.reshape(-1)).reshape(len(logits), -1)

    def by_row(self, outputs: Tree, targets: ClassTargets) -> Array:
        """Return each row's mean over its own positions, which no other row has a bearing on."""
        if self.all_positions_count:
            return self(outputs, targets)
        return self(outputs, targets) / targets.position_weights.sum(-1)

    def own_labels(self, outputs: Tree, targets: ClassTargets) -> ClassTargets:
        """Replace the truth by the model's predictions, as (rows, positions, classes)."""
        return targets._replace(truth=math.e ** self._log_probabilities(self._logits(outputs)))

    def _logits(self, outputs: Tree) -> Array:
        logits = logits_of(outputs)
        return self.model.classes_last(logits) if self.classes_second else logits

    def _log_probabilities(self, logits: Array) -> Array:
        return self.model.log_softmax(logits).reshape(len(logits), -1, logits.shape[-1])


def cross_entropy_for(
    model: Model,
    inputs: Tree,
    logits: Array,
    targets: Tree,
    own_labels: bool,
    shifted: bool | None,
    mask: Array | None,
    classes_second: bool = False,
) -> tuple[CrossEntropy, ClassTargets]:
    """Work out how the targets line up with the `logits` of the first rows, and check both.

    With `own_labels` the targets only say which positions count. `mask` is 0 for the positions
    that are padding. `shifted` says whether each position predicts the next target. If it is None,
    both it and `classes_second` are worked out from the model.
    """
    sample = LogitSample(model, inputs, logits) if shifted is None else None
    if sample is not None:
        classes_second = classes_are_second(sample, targets)
    if classes_second:
        if getattr(targets, "ndim", 0) == logits.ndim:
            targets = derived(model.classes_last, targets)
        if sample is not None:
            sample.move_classes_last()
        logits = model.classes_last(logits)
    _check_logits(logits)

    shape = tuple(logits.shape[1:])
    target_shape = row_shape(targets)
    if target_shape in (shape[:-1], (*shape[:-1], 1)):
        _check_classes(model, targets, n_classes=shape[-1])
        if sample is not None:
            first = _as_positions(model, targets[:_ALIGNMENT_ROWS])
            shifted = predicts_next_class(sample, first, only_as_mask=own_labels)
        classes = _aligned_classes(model, targets, bool(shifted), mask)
        truth = derived(lambda part: _without_ignored(model, part, shape[:-1]), classes)
        counted = derived(lambda part: part != IGNORED, classes)
    elif target_shape == shape or (target_shape is None and own_labels):
        if not own_labels:
            _check_probabilities(model, targets)
        truth = targets
        counted = None if mask is None else derived(lambda part: model.numpy(part) != 0, mask)
    else:
        raise InputError(
            f"data: a row's targets have the shape {target_shape}, and its logits {shape}; "
            "cross_entropy needs a class or probabilities for each position, with the classes "
            "first or last"
        )
    positions = math.prod(shape[:-1])
    n_positions = count_rows(inputs) * positions
    n_counted = n_positions if counted is None else _count(counted)
    all_count = n_counted == n_positions
    position_weights: Tree = ()
    if not all_count:
        # These make the mean over the rows a mean over the positions that count.
        weight = count_rows(inputs) / n_counted
        position_weights = derived(lambda part: model.load(part * weight), counted)
    soft_targets = own_labels or target_shape == shape
    loss = CrossEntropy(
        model, classes_second, bool(shifted), soft_targets, all_count, n_counted, positions
    )
    return loss, ClassTargets(truth, position_weights)


def _as_positions(model: Model, classes: Array) -> Floats:
    return model.numpy(classes).reshape(len(classes), -1)


def _aligned_classes(model: Model, targets: Array, shifted: bool, mask: Array | None) -> Array:
    """Return the class that each position predicts, in NumPy, as (rows, positions)."""
    classes = derived(lambda part: _as_positions(model, part), targets)
    if shifted:
        classes = derived(next_classes, classes)
    if mask is None:
        return classes
    # After padding on the left, the first token would be predicted from padding.
    return derived(
        lambda part, real: np.where(model.numpy(real) != 0, part, IGNORED), classes, mask
    )


def _without_ignored(model: Model, classes: Floats, positions: tuple[int, ...]) -> Array:
    """Any class will do where a position does not count, because its weight is 0."""
    known = np.where(classes == IGNORED, 0, classes)
    return model.load(known.astype(np.int64).reshape(-1, *positions))


def _count(counted: Array) -> int:
    total = sum(int(counted[rows].sum()) for rows in chunks(counted))
    if total == 0:
        raise InputError("data: none of its targets counts; give some that are not −100 or padding")
    return total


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


def _check_probabilities(model: Model, targets: Array) -> None:
    for rows in chunks(targets):
        if abs(model.numpy(targets[rows].sum(-1)) - 1).max() > SUM_TOLERANCE:
            raise InputError(
                "data: the targets have the logits' shape, but do not sum to 1 by class; give "
                "probabilities, or the number of the class at each position"
            )


def _check_classes(model: Model, targets: Array, n_classes: int) -> None:
    for rows in chunks(targets):
        classes = _as_positions(model, targets[rows])
        unknown = ~np.isin(classes, [IGNORED, *range(n_classes)])
        if unknown.any():
            row, position = np.unravel_index(unknown.argmax(), unknown.shape)
            raise InputError(
                f"data: row {rows.start + row:,} has the class {classes[row, position]:g}; the "
                f"model has {n_classes} outputs, so give whole numbers from 0 to {n_classes - 1}"
            )
