"""The losses of `measure_llc`, one value a row, and the model's own labels. For any framework."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from learnbounds.measure.class_targets import (
    IGNORED,
    SUM_ERROR,
    Sample,
    as_predicted,
    classes_are_second,
)
from learnbounds.measure.model import MODEL_ERRORS, Loss, Model
from learnbounds.measure.trees import Tree, each, leaves, logits_of
from learnbounds.samplers.kinetic.kernel import Array
from learnbounds.support.errors import InputError

NAMES = ("cross_entropy", "squared_error")


def loss_and_targets(
    model: Model,
    loss: str | Loss,
    labels: str,
    inputs: Tree,
    targets: Tree,
    outputs: Callable[[], Iterator[tuple[slice, Tree]]],
) -> tuple[Loss, Tree]:
    """The loss as a function, and its targets. `outputs` makes a pass over the rows at w*."""
    rows, first = next(outputs())
    own = labels == "model"
    if callable(loss):
        function, predict = _one_a_row(loss), lambda out: out
        if own:
            function, predict = _own_labels(model, function, first)
    elif loss == "squared_error":
        function, predict = _squared_error, logits_of
        if not own:
            _check_squared_error(logits_of(first), targets)
    else:
        function, predict, targets = _cross_entropy(model, inputs, logits_of(first), targets, own)
    if own:
        predicted = each(lambda *parts: model.join(parts), *(predict(out) for _, out in outputs()))
        # Cross-entropy keeps the marks of the positions that count.
        targets = (predicted, targets) if loss == "cross_entropy" else predicted
    given = each(lambda array: model.take(array, rows), targets)
    try:
        values = function(first, given)
        shape = tuple(np.shape(values))
        broadcasts = callable(loss) and _broadcasts(model, function, first, given, values)
    except MODEL_ERRORS as error:
        raise InputError(f"loss: it fails on the outputs and targets: {error}") from error
    if broadcasts:
        raise InputError(
            f"loss: it compares each row with all the others, since the outputs have the shape "
            f"{tuple(first.shape)} and the targets {tuple(given.shape)}; give them the same shape"
        )
    if shape != (count := len(leaves(inputs)[0][rows]),):
        raise InputError(
            f"loss: it gave the shape {shape} for {count} rows; return one loss a row, as with "
            "reduction='none' and a mean over any other axes"
        )
    return function, targets


def _one_a_row(loss: Loss) -> Loss:
    def function(outputs: Tree, targets: Tree) -> Array:
        values = loss(outputs, targets)
        return values[:, 0] if np.shape(values)[1:] == (1,) else values

    return function


def _broadcasts(model: Model, loss: Loss, outputs: Tree, targets: Tree, values: Array) -> bool:
    """Whether `values` came of a column meeting a vector, which a mean over an axis would hide."""
    shapes = sorted(tuple(getattr(array, "shape", ())) for array in (outputs, targets))
    if len(shapes[0]) != 1 or shapes[1] != (*shapes[0], 1):
        return False
    half = slice(len(outputs) // 2 + 1)
    whole, part = model.numpy(values), model.numpy(loss(outputs[half], targets[half]))
    if not whole.ndim:
        return False
    return whole.ndim > 1 or bool(abs(whole[half] - part).max() > 1e-4 * abs(whole).max())


def _own_labels(model: Model, loss: Loss, first: Tree) -> tuple[Loss, Callable[[Tree], Tree]]:
    """The outputs, their softmax or their sigmoid: the targets at which this loss is least."""
    candidates = (
        lambda out: out,
        lambda out: math.e ** model.log_softmax(out),
        lambda out: 1 / (1 + math.e**-out),
        lambda out: math.e ** model.log_softmax(out, 1),
    )
    for predict in candidates:
        try:
            out, targets = logits_of(first), predict(logits_of(first))
            move = (
                model.normal((1, math.prod(out.shape))).reshape(out.shape) * abs(out).mean() / 100
            )
            low, middle, high = (model.numpy(loss(out + s * move, targets)) for s in (-1, 0, 1))
        except MODEL_ERRORS:
            continue
        if abs(high - low).sum() < 0.2 * (high + low - 2 * middle).sum():
            return loss, predict
    raise InputError(
        "labels: this loss is not least where the targets are the outputs, their softmax or their "
        "sigmoid; name a built-in loss, or put the model's predictions in `data` yourself"
    )


def _squared_error(outputs: Tree, targets: Array) -> Array:
    outputs = logits_of(outputs)
    errors = outputs - targets.reshape(outputs.shape)
    errors = errors if errors.ndim == 2 else errors.reshape(len(errors), -1)
    squares = errors.real**2 + errors.imag**2 if "complex" in str(errors.dtype) else errors**2
    return squares.sum(-1) * 0.5


def _check_squared_error(outputs: Array, targets: Tree) -> None:
    ours, theirs = (tuple(getattr(array, "shape", (0, 0))[1:]) for array in (outputs, targets))
    if [size for size in ours if size != 1] != [size for size in theirs if size != 1]:
        raise InputError(
            f"data: a row's targets have the shape {theirs}, and its outputs {ours}; "
            "squared_error needs them equal"
        )


def _cross_entropy(
    model: Model, inputs: Tree, logits: Array, targets: Tree, own: bool
) -> tuple[Loss, Callable[[Tree], Tree], Tree]:
    """A row's loss is the mean over its positions that count."""
    sample = Sample(model, inputs, logits)
    second = classes_are_second(sample, targets)

    def classes_last(outputs: Tree) -> Array:
        return model.classes_last(logits_of(outputs)) if second else logits_of(outputs)

    if second and getattr(targets, "ndim", 0) == logits.ndim:
        targets = model.classes_last(targets)
    if second:
        sample.move_classes_last()
    logits = classes_last(logits)
    shape = tuple(logits.shape[1:])
    if not shape or shape[-1] < 2:
        raise InputError(
            "loss: cross_entropy needs a logit for each of two or more classes; for one logit, "
            "give binary cross-entropy as a function, with one loss a row"
        )
    if logits.min() >= 0 and abs(logits.sum(-1) - 1).max() < 1e-4:
        raise InputError(
            "model: it returns probabilities, and cross_entropy needs logits; leave out its "
            "softmax, or give the loss as a function"
        )
    classes, positions = shape[-1], math.prod(shape[:-1])
    given = tuple(targets.shape[1:]) if hasattr(targets, "shape") else None
    soft = given == shape
    if soft or (own and given is None):
        counted = np.ones((len(targets) if soft else 0, positions))
    elif given in (shape[:-1], (*shape[:-1], 1)):
        values = model.numpy(targets).reshape(-1, positions)
        if (bad := ~np.isin(values, [IGNORED, *range(classes)])).any():
            raise InputError(
                f"data: row {bad.any(1).argmax():,} has the class {values[bad][0]:g}; the model "
                f"has {classes} outputs, so give whole numbers from 0 to {classes - 1}"
            )
        values = as_predicted(sample, values, only_marks=own)
        counted = values != IGNORED
        targets = model.load(np.where(counted, values, 0).astype(np.int64).reshape(-1, *shape[:-1]))
    else:
        raise InputError(
            f"data: a row's targets have the shape {given}, and its logits {shape}; cross_entropy "
            "needs a class or probabilities for each position, with the classes first or last"
        )
    if soft and not own and abs(model.numpy(targets.sum(-1)) - 1).max() > SUM_ERROR:
        raise InputError("data: the targets have the logits' shape, but do not sum to 1 by class")
    # As in PyTorch, the mean is over all the positions that count, so long rows weigh more.
    shares = () if counted.all() else (model.load(counted / max(counted.sum(1).mean(), 1e-9)),)

    def log_chances(outputs: Tree) -> Array:
        return model.log_softmax(classes_last(outputs)).reshape(-1, positions, classes)

    def function(outputs: Tree, both: Tree) -> Array:
        truth, shares = both
        if own or soft:
            # A class with no chance may have a logit of −∞.
            logs = log_chances(outputs).clip(-1e30)
            values = -(truth.reshape(logs.shape) * logs).sum(-1)
        elif len(shape) == 1 and not shares:
            return model.cross_entropy(logits_of(outputs), truth)
        else:
            flat = model.cross_entropy(
                classes_last(outputs).reshape(-1, classes), truth.reshape(-1)
            )
            values = flat.reshape(-1, positions)
        return (values * shares[0]).sum(-1) if shares else values.mean(-1)

    return function, lambda out: math.e ** log_chances(out), shares if own else (targets, shares)
