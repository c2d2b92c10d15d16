"""How a model's logits line up with the targets: along which axis, and at which position.

Each question is put to the shapes, then to the model's own code, and then to its predictions.
"""

import math

import numpy as np

from learnbounds.measure.model import MODEL_ERRORS, Model
from learnbounds.measure.trees import Tree, each, leaves, logits_of
from learnbounds.samplers.kinetic.kernel import Array
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# PyTorch's mark for a position that does not count.
IGNORED = -100
# Probabilities may miss a sum of 1 by this much.
SUM_ERROR = 0.01
# Predictions are compared on this many rows, or fewer if that would be too many logits.
_ROWS, _MOST_LOGITS = 64, 2**22
# One reading of the targets clearly fits better if its loss is at most this share of the other's,
# and lower by so many standard errors.
_CLEARLY_LOWER, _STANDARD_ERRORS = 0.8, 4
# Targets are a copy of the tokens if this share agrees. Padding and masks may differ.
_AGREEMENT = 0.9
# They are shifted already if more than this share are the next token, and fewer the same one.
_MOST = 0.5


class Sample:
    """The first few rows, and the model's logits on them."""

    def __init__(self, model: Model, inputs: Tree, first: Array) -> None:
        self.model, self.all_inputs, self.shape = model, inputs, tuple(first.shape[1:])
        self.rows = slice(min(len(first), _ROWS, math.ceil(_MOST_LOGITS / math.prod(self.shape))))
        self.logits = model.numpy(first[self.rows])
        self.inputs = each(lambda array: model.take(array, self.rows), inputs)
        self._class_axis = -1

    def move_classes_last(self) -> None:
        self._class_axis = 1
        self.logits = np.moveaxis(self.logits, 1, -1)
        self.shape = self.logits.shape[1:]

    def logits_for(self, inputs: Tree) -> Floats:
        logits = self.model.numpy(logits_of(self.model.outputs(inputs)))
        return np.moveaxis(logits, self._class_axis, -1)


def classes_are_second(sample: Sample, targets: Tree) -> bool:
    """Whether the classes lie on the logits' second axis, as in PyTorch, and not on the last."""
    model, shape = sample.model, sample.shape
    if len(shape) < 2:
        return False
    given = tuple(targets.shape[1:]) if hasattr(targets, "shape") else None
    last, second = given in (shape[:-1], (*shape[:-1], 1)), given in (shape[1:], (1, *shape[1:]))
    values = None if given is None else model.numpy(targets[sample.rows])
    if values is not None and given == shape:
        last, second = (abs(values.sum(axis) - 1).max() < SUM_ERROR for axis in (-1, 1))
    elif given is None and 1 in (shape[0], shape[-1]):
        return shape[0] > 1
    if last != second:
        return bool(second)
    if given is not None and given != shape and not last:
        return False  # The shapes fit neither way, which the loss reports.

    if (axis := model.class_axis(sample.inputs)) is not None:
        return axis == 1
    if values is not None and given != shape:
        classes = values.reshape(len(values), *shape[1:])
        by_second = _losses(np.moveaxis(sample.logits, 1, -1), classes)
        by_last = _losses(sample.logits, classes)
        if _clearly_lower(by_second, by_last) or _clearly_lower(by_last, by_second):
            return _clearly_lower(by_second, by_last)
    # Sequences have their classes last, as a rule. For images there is no such rule.
    if model.classes_come_last or len(shape) == 2:
        return False
    raise InputError(
        f"loss: a row's logits have the shape {shape}, and nothing shows whether the classes are "
        "first or last in it; give one-hot targets, or the loss as a function"
    )


def as_predicted(sample: Sample, classes: Floats, *, only_marks: bool) -> Floats:
    """The class that each position predicts. `classes` has a row for each row of the data.

    A causal language model is given its own tokens as labels, and predicts the next at each.
    With `only_marks`, the classes serve only to say which positions count.
    """
    if len(sample.shape) != 2 or sample.shape[0] < 2:
        return classes
    shifted = np.pad(classes[:, 1:], [(0, 0), (0, 1)], constant_values=IGNORED)
    return shifted if _needs_shift(sample, classes, shifted, only_marks) else classes


def _needs_shift(sample: Sample, classes: Floats, shifted: Floats, only_marks: bool) -> bool:
    model, repeats, tokens = sample.model, 0.0, None
    for array in leaves(sample.all_inputs):
        if tuple(array.shape) == classes.shape:
            values = model.numpy(array)
            same = _agreement(classes, values)
            if _agreement(classes[:, :-1], values[:, 1:]) > max(same, _MOST):
                return False  # The user has shifted them.
            if same > max(repeats, _AGREEMENT):
                repeats, tokens = same, array
    shifts = _shifts_its_own_labels(sample, classes)
    if shifts is False or (shifts is None and tokens is None):
        return False
    if shifts and tokens is not None:
        return True

    as_given = _losses(sample.logits, classes[sample.rows])
    as_shifted = _losses(sample.logits, shifted[sample.rows])
    if _clearly_lower(as_shifted, as_given) or _clearly_lower(as_given, as_shifted):
        return _clearly_lower(as_shifted, as_given)
    if shifts:
        # An answer that follows the whole row can only stand at its last position.
        return bool((classes[:, :-1] != IGNORED).any())
    if not only_marks and _is_causal(sample, tokens):
        raise InputError(
            "data: the targets repeat the tokens of a causal model, which does not say whether it "
            "predicts the next one; give (tokens[:, :-1], tokens[:, 1:]), or the loss as a function"
        )
    return False


def _agreement(classes: Floats, tokens: Floats) -> float:
    counted = classes != IGNORED
    return float((classes == tokens)[counted].mean()) if counted.any() else 0.0


def _shifts_its_own_labels(sample: Sample, classes: Floats) -> bool | None:
    """Whether its own loss ignores the first label, which nothing predicts after a shift."""
    model, logits = sample.model, sample.logits
    labels = classes[sample.rows].clip(0).astype(np.int64)

    def matters(position: int) -> bool | None:
        losses = []
        for pick in (np.argmax, np.argmin):
            changed = labels.copy()
            changed[:, position] = pick(logits[:, 0], axis=-1)
            losses.append(
                model.own_loss(sample.inputs, model.take(model.load(changed), slice(None)))
            )
        return None if None in losses else losses[0] != losses[1]

    first = matters(0)
    if first is None:
        return None
    if first:
        return False
    return matters(1) or None


def _is_causal(sample: Sample, tokens: Array) -> bool:
    """Whether the last position's logits depend on the first token, and not the reverse."""
    model = sample.model

    def reaches(source: int, target: int) -> bool:
        values = model.numpy(tokens[sample.rows]).astype(np.int64)
        values[:, source] = np.where(values[:, source] == values.min(), values.max(), values.min())
        changed = model.load(values)
        inputs = each(
            lambda array: model.take(changed if array is tokens else array, sample.rows),
            sample.all_inputs,
        )
        logits = sample.logits_for(inputs)
        return not np.allclose(logits[:, target], sample.logits[:, target], 1e-5, 1e-6)

    try:
        # A decoder that shifts its inputs itself never sees the token that it predicts.
        return reaches(0, -1) and reaches(-1, -1) and not reaches(-1, 0)
    except MODEL_ERRORS:
        return False


def _losses(logits: Floats, classes: Floats) -> Floats:
    """The cross-entropy at each position that counts, with the classes last."""
    counted = np.isin(classes, np.arange(logits.shape[-1]))
    logits = logits[counted]
    picked = logits[np.arange(len(logits)), classes[counted].astype(np.int64)]
    losses: Floats = np.logaddexp.reduce(logits, axis=-1) - picked
    return losses


def _clearly_lower(losses: Floats, others: Floats) -> bool:
    if not (losses.size and others.size):
        return False
    se = math.sqrt(losses.var() / losses.size + others.var() / others.size)
    return bool(
        losses.mean() < min(_CLEARLY_LOWER * others.mean(), others.mean() - _STANDARD_ERRORS * se)
    )
