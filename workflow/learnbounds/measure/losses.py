"""The losses of `measure_llc`, with one value for each row, and the model's own labels."""

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from learnbounds.measure.cross_entropy import cross_entropy_for
from learnbounds.measure.model import MODEL_ERRORS, Loss, Model, take_rows
from learnbounds.measure.trees import Tree, count_rows, logits_of, map_leaves, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.errors import InputError

LOSS_NAMES = ("cross_entropy", "squared_error")

# Maps a model's outputs to the targets at which the loss is least.
Predictor: TypeAlias = Callable[[Tree], Tree]

# A row's loss depends on the other rows if it changes by this share without them. Less is rounding.
_BROADCAST_CHANGE = 1e-4
# To see whether a loss is at its minimum, the outputs are moved by one part in this many.
_OUTPUT_PARTS = 100
# At a minimum, the loss's first difference is less than this share of its second difference.
_MAX_SLOPE_PER_CURVATURE = 0.2


def loss_and_targets(
    model: Model,
    loss: str | Loss,
    labels: str,
    inputs: Tree,
    targets: Tree,
    passes: Callable[[], Iterator[tuple[slice, Tree]]],
) -> tuple[Loss, Tree]:
    """Return the loss as a checked function, and the targets to give it.

    `passes()` goes through the data at w*, and yields the rows and the outputs of each pass.
    """
    first_rows, first_outputs = next(passes())
    own_labels = labels == "model"

    def predictions(predict: Predictor) -> Tree:
        predicted = [predict(outputs) for _, outputs in passes()]
        return map_leaves(lambda *parts: model.join(parts), *predicted)

    function: Loss
    if callable(loss):
        function = _without_column_axis(loss)
        if own_labels:
            targets = predictions(_find_predictor(model, function, first_outputs))
    elif loss == "squared_error":
        function = _squared_error
        if own_labels:
            targets = predictions(logits_of)
        else:
            _check_same_shape(logits_of(first_outputs), targets)
    else:
        logits = logits_of(first_outputs)
        function, targets = cross_entropy_for(model, inputs, logits, targets, own_labels)
        if own_labels:
            targets = targets._replace(truth=predictions(function.probabilities))

    n_first_rows = min(first_rows.stop, count_rows(inputs))
    first_targets = take_rows(model, targets, first_rows)
    _check_loss(model, function, first_outputs, first_targets, n_first_rows, callable(loss))
    return function, targets


def _check_loss(
    model: Model, loss: Loss, outputs: Tree, targets: Tree, n_rows: int, is_users_own: bool
) -> None:
    try:
        values = loss(outputs, targets)
        shape = tuple(np.shape(values))
        broadcasts = is_users_own and _broadcasts(model, loss, outputs, targets, values)
    except MODEL_ERRORS as error:
        raise InputError(f"loss: it fails on the outputs and targets: {error}") from error
    if broadcasts:
        raise InputError(
            f"loss: it compares each row with all the others, since the outputs have the shape "
            f"{tuple(outputs.shape)} and the targets {tuple(targets.shape)}; give them the same "
            "shape"
        )
    if shape != (n_rows,):
        raise InputError(
            f"loss: it gave the shape {shape} for {n_rows} rows; return one loss a row, as with "
            "reduction='none' and a mean over any other axes"
        )


def _without_column_axis(loss: Loss) -> Loss:
    """Let a user's loss return a column as well as a vector."""

    def function(outputs: Tree, targets: Tree) -> Array:
        values = loss(outputs, targets)
        return values[:, 0] if np.shape(values)[1:] == (1,) else values

    return function


def _broadcasts(model: Model, loss: Loss, outputs: Tree, targets: Tree, values: Array) -> bool:
    """Return whether the loss has broadcast a column against a vector, making a square matrix.

    A mean over one axis would hide that, so the loss is computed again on half of the rows.
    """
    shorter, longer = sorted(tuple(getattr(array, "shape", ())) for array in (outputs, targets))
    if len(shorter) != 1 or longer != (*shorter, 1):
        return False
    half = slice(len(outputs) // 2 + 1)
    on_all = model.numpy(values)
    on_half = model.numpy(loss(outputs[half], targets[half]))
    if on_all.ndim != 1:
        return on_all.ndim > 1
    return bool(abs(on_all[half] - on_half).max() > _BROADCAST_CHANGE * abs(on_all).max())


def _find_predictor(model: Model, loss: Loss, outputs: Tree) -> Predictor:
    """Find the targets that minimize a user's loss: the outputs, their softmax or their sigmoid."""
    candidates: list[Predictor] = [
        lambda logits: logits,
        lambda logits: math.e ** model.log_softmax(logits),
        lambda logits: 1 / (1 + math.e**-logits),
        lambda logits: math.e ** model.log_softmax(logits, axis=1),
    ]
    for predict in candidates:
        try:
            logits = logits_of(outputs)
            if _is_at_minimum(model, loss, logits, predict(logits)):
                return predict
        except MODEL_ERRORS:
            continue
    raise InputError(
        "labels: this loss is not least where the targets are the outputs, their softmax or their "
        "sigmoid; name a built-in loss, or put the model's predictions in `data` yourself"
    )


def _is_at_minimum(model: Model, loss: Loss, outputs: Array, targets: Array) -> bool:
    """Return whether the loss rises about equally on both sides, along a random direction."""
    direction = model.normal((1, math.prod(outputs.shape))).reshape(outputs.shape)
    move = direction * abs(outputs).mean() / _OUTPUT_PARTS
    behind, here, ahead = (model.numpy(loss(outputs + sign * move, targets)) for sign in (-1, 0, 1))
    slope = abs(ahead - behind).sum()
    curvature = (ahead + behind - 2 * here).sum()
    return bool(slope < _MAX_SLOPE_PER_CURVATURE * curvature)


def _squared_error(outputs: Tree, targets: Array) -> Array:
    outputs = logits_of(outputs)
    errors = outputs - targets.reshape(outputs.shape)
    if errors.ndim != 2:
        errors = errors.reshape(len(errors), -1)
    squares = errors.real**2 + errors.imag**2 if "complex" in str(errors.dtype) else errors**2
    return squares.sum(-1) * 0.5


def _check_same_shape(outputs: Array, targets: Tree) -> None:
    """Axes of length 1 do not count."""
    output_shape = tuple(outputs.shape[1:])
    target_shape = row_shape(targets)
    if target_shape is None:
        raise InputError(
            "data: the targets are not one array, which squared_error needs; join them, or give "
            "the loss as a function"
        )
    if [size for size in output_shape if size != 1] != [size for size in target_shape if size != 1]:
        raise InputError(
            f"data: a row's targets have the shape {target_shape}, and its outputs {output_shape}; "
            "squared_error needs them equal"
        )
