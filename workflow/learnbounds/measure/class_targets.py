"""Works out how a model's logits line up with the targets of "cross_entropy".

There are two questions: which axis has the classes, and whether a position predicts its own target
or the next one. Each is settled by the shapes if they can tell, then by the model's own code, and
then by which reading gives a clearly lower loss.
"""

import math

import numpy as np

from learnbounds.measure.model import MODEL_ERRORS, Model, take_rows
from learnbounds.measure.trees import Tree, leaves, logits_of, map_leaves, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# PyTorch's target for a position that does not count.
IGNORED = -100
# Probabilities may miss a sum of 1 by this much, since they may have been rounded.
SUM_TOLERANCE = 0.01
# Readings are compared on this many rows, because the comparison runs in NumPy.
_SAMPLE_ROWS = 64
# There are fewer rows if they would have more logits than this, as with a large vocabulary.
_MAX_SAMPLE_LOGITS = 2**22
# One reading clearly fits better if its loss is at most this share of the other's.
_CLEARLY_LOWER = 0.8
# The loss must also be lower by this many standard errors, so that chance cannot decide.
_STANDARD_ERRORS = 4
# Targets are a copy of the tokens if more than this share agrees. Padding and masks may differ.
_COPY_AGREEMENT = 0.9
# They are shifted already if more than this share are the next token, and fewer are the same one.
_SHIFTED_AGREEMENT = 0.5


class LogitSample:
    """The first few rows of the inputs, and the model's logits on them in NumPy.

    `shape` is that of one row's logits.
    """

    def __init__(self, model: Model, inputs: Tree, first_logits: Array) -> None:
        self.model = model
        self.all_inputs = inputs
        self.shape = tuple(first_logits.shape[1:])
        rows_that_fit = math.ceil(_MAX_SAMPLE_LOGITS / math.prod(self.shape))
        self.rows = slice(min(len(first_logits), _SAMPLE_ROWS, rows_that_fit))
        self.logits = model.numpy(first_logits[self.rows])
        self.inputs = take_rows(model, inputs, self.rows)
        self._class_axis = -1

    def move_classes_last(self) -> None:
        """Move the classes from the second axis to the last, here and in `logits_for`."""
        self._class_axis = 1
        self.logits = np.moveaxis(self.logits, 1, -1)
        self.shape = self.logits.shape[1:]

    def logits_for(self, inputs: Tree) -> Floats:
        logits = self.model.numpy(logits_of(self.model.outputs(inputs)))
        return np.moveaxis(logits, self._class_axis, -1)


def classes_are_second(sample: LogitSample, targets: Tree) -> bool:
    """Return whether the classes lie on the logits' second axis, as in PyTorch, or on the last."""
    model = sample.model
    shape = sample.shape
    if len(shape) < 2:
        return False
    by_shapes = _second_by_shapes(sample, targets)
    if by_shapes is not None:
        return by_shapes
    axis = model.class_axis(sample.inputs)
    if axis is not None:
        return axis == 1
    if row_shape(targets) not in (None, shape):
        classes = model.numpy(targets[sample.rows]).reshape(-1, *shape[1:])
        losses_if_second = _losses(np.moveaxis(sample.logits, 1, -1), classes)
        by_losses = _first_fits_better(losses_if_second, _losses(sample.logits, classes))
        if by_losses is not None:
            return by_losses
    # Sequences have their classes last, as a rule. For images there is no such rule.
    if model.classes_come_last or len(shape) == 2:
        return False
    raise InputError(
        f"loss: a row's logits have the shape {shape}, and nothing shows whether the classes are "
        "first or last in it; give one-hot targets, or the loss as a function"
    )


def _second_by_shapes(sample: LogitSample, targets: Tree) -> bool | None:
    """Return whether the targets put the classes on the second axis, or None if they don't tell."""
    shape = sample.shape
    target_shape = row_shape(targets)
    if target_shape is None:
        # An axis of length 1 cannot hold the classes.
        return shape[0] > 1 if 1 in (shape[0], shape[-1]) else None
    if target_shape == shape:
        probabilities = sample.model.numpy(targets[sample.rows])
        fits_last = _sum_to_one(probabilities, axis=-1)
        fits_second = _sum_to_one(probabilities, axis=1)
    else:
        fits_last = target_shape in (shape[:-1], (*shape[:-1], 1))
        fits_second = target_shape in (shape[1:], (1, *shape[1:]))
        if not (fits_last or fits_second):
            return False  # The loss reports shapes that fit neither way.
    return None if fits_last == fits_second else fits_second


def _sum_to_one(probabilities: Floats, axis: int) -> bool:
    return bool(abs(probabilities.sum(axis) - 1).max() < SUM_TOLERANCE)


def next_classes(classes: Floats) -> Floats:
    """Give each position of (rows, positions) the class of the one after it."""
    return np.pad(classes[:, 1:], [(0, 0), (0, 1)], constant_values=IGNORED)


def predicts_next_class(sample: LogitSample, classes: Floats, *, only_as_mask: bool) -> bool:
    """Return whether to shift `classes`, which are those of the first rows as (rows, positions).

    A causal language model is given its own tokens as labels, and predicts the next one at each
    position. With `only_as_mask`, the classes serve only to say which positions count.
    """
    is_sequence = len(sample.shape) == 2 and sample.shape[0] >= 2
    if not is_sequence:
        return False
    shifted = next_classes(classes)
    candidates = [
        array for array in leaves(sample.all_inputs) if array.shape[1:] == classes.shape[1:]
    ]
    if any(
        _are_next_tokens(classes, sample.model.numpy(array[: len(classes)])) for array in candidates
    ):
        return False
    tokens = _copied_tokens(sample.model, classes, candidates)
    model_shifts = _shifts_its_own_labels(sample, classes)
    if model_shifts is False or (model_shifts is None and tokens is None):
        return False
    if model_shifts and tokens is not None:
        return True

    losses_if_shifted = _losses(sample.logits, shifted[sample.rows])
    by_losses = _first_fits_better(losses_if_shifted, _losses(sample.logits, classes[sample.rows]))
    if by_losses is not None:
        return by_losses
    if model_shifts:
        # Targets at the last position alone are an answer to the whole row, and stay there.
        return bool((classes[:, :-1] != IGNORED).any())
    if not only_as_mask and _is_causal(sample, tokens):
        raise InputError(
            "data: the targets repeat the tokens of a causal model, which does not say whether it "
            "predicts the next one; give (tokens[:, :-1], tokens[:, 1:]), or the loss as a function"
        )
    return False


def _are_next_tokens(classes: Floats, tokens: Floats) -> bool:
    """Return whether the user has shifted the targets already."""
    with_next = _agreement(classes[:, :-1], tokens[:, 1:])
    return with_next > max(_agreement(classes, tokens), _SHIFTED_AGREEMENT)


def _copied_tokens(model: Model, classes: Floats, candidates: list[Array]) -> Array | None:
    """Return the array among the inputs of which the targets are a copy, if there is one."""
    tokens = None
    best_agreement = _COPY_AGREEMENT
    for array in candidates:
        agreement = _agreement(classes, model.numpy(array[: len(classes)]))
        if agreement > best_agreement:
            tokens = array
            best_agreement = agreement
    return tokens


def _agreement(classes: Floats, tokens: Floats) -> float:
    counted = classes != IGNORED
    return float((classes == tokens)[counted].mean()) if counted.any() else 0.0


def _shifts_its_own_labels(sample: LogitSample, classes: Floats) -> bool | None:
    """Return whether the model's own loss shifts its labels, or None if that cannot be seen.

    After a shift nothing predicts the first label, so the loss ignores that but not the second.
    """
    labels = classes[sample.rows].clip(0).astype(np.int64)
    first_matters = _label_matters(sample, labels, position=0)
    if first_matters is None:
        return None
    if first_matters:
        return False
    return True if _label_matters(sample, labels, position=1) else None


def _label_matters(sample: LogitSample, labels: Array, position: int) -> bool | None:
    """Return whether the model's own loss depends on a label, or None if it has no such loss."""
    model = sample.model

    def loss_with(label: Array) -> float | None:
        changed = labels.copy()
        changed[:, position] = label
        return model.own_loss(sample.inputs, model.take(model.load(changed), slice(None)))

    with_likeliest = loss_with(sample.logits[:, 0].argmax(axis=-1))
    with_least_likely = loss_with(sample.logits[:, 0].argmin(axis=-1))
    if with_likeliest is None or with_least_likely is None:
        return None
    return with_likeliest != with_least_likely


def _is_causal(sample: LogitSample, tokens: Array) -> bool:
    """Return whether the last position's logits depend on the first token, but not the reverse."""
    model = sample.model

    def affects(source: int, target: int) -> bool:
        values = model.numpy(tokens[sample.rows]).astype(np.int64)
        values[:, source] = np.where(values[:, source] == values.min(), values.max(), values.min())
        changed = model.load(values)
        inputs = map_leaves(lambda array: changed if array is tokens else array, sample.all_inputs)
        logits = sample.logits_for(take_rows(model, inputs, sample.rows))
        return not np.allclose(logits[:, target], sample.logits[:, target], rtol=1e-5, atol=1e-6)

    first = 0
    last = -1
    try:
        # A decoder that shifts its inputs itself never sees the token that it predicts.
        return affects(first, last) and affects(last, last) and not affects(last, first)
    except MODEL_ERRORS:
        return False


def _losses(logits: Floats, classes: Floats) -> Floats:
    """Return the cross-entropy at each position that counts, for logits with the classes last."""
    counted = np.isin(classes, np.arange(logits.shape[-1]))
    logits = logits[counted]
    picked = logits[np.arange(len(logits)), classes[counted].astype(np.int64)]
    losses: Floats = np.logaddexp.reduce(logits, axis=-1) - picked
    return losses


def _first_fits_better(first: Floats, second: Floats) -> bool | None:
    """Compare the losses of two readings. Return None if neither is clearly lower."""
    if _clearly_lower(first, second):
        return True
    if _clearly_lower(second, first):
        return False
    return None


def _clearly_lower(losses: Floats, others: Floats) -> bool:
    if not (losses.size and others.size):
        return False
    se = math.sqrt(losses.var() / losses.size + others.var() / others.size)
    threshold = min(_CLEARLY_LOWER * others.mean(), others.mean() - _STANDARD_ERRORS * se)
    return bool(losses.mean() < threshold)
