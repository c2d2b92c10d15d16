"""The built-in loss "squared_error", and the checks that any loss gives one value for each row."""

import numpy as np

from learnbounds.measure.model import (
    INPUT_DERIVATIVE_ADVICE,
    MODEL_ERRORS,
    Loss,
    Model,
    is_about_derivatives,
)
from learnbounds.measure.trees import Tree, logits_of, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.errors import InputError

LOSS_NAMES = ("cross_entropy", "squared_error")

# A row's loss depends on the other rows if it changes by this share without them. Less is rounding.
_BROADCAST_CHANGE = 1e-4


def check_loss(
    model: Model, loss: Loss, outputs: Tree, targets: Tree, n_rows: int, is_users_own: bool
) -> None:
    try:
        values = loss(outputs, targets)
        shape = tuple(np.shape(values))
        broadcasts = is_users_own and _broadcasts(model, loss, outputs, targets, values)
    except MODEL_ERRORS as error:
        advice = f" {INPUT_DERIVATIVE_ADVICE}" if is_about_derivatives(error) else ""
        raise InputError(f"loss: it fails on the outputs and targets: {error}.{advice}") from error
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


def without_column_axis(loss: Loss) -> Loss:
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


def squared_error(outputs: Tree, targets: Array) -> Array:
    outputs = logits_of(outputs)
    errors = outputs - targets.reshape(outputs.shape)
    if errors.ndim != 2:
        errors = errors.reshape(len(errors), -1)
    squares = errors.real**2 + errors.imag**2 if "complex" in str(errors.dtype) else errors**2
    return squares.sum(-1) * 0.5


def check_same_shape(outputs: Array, targets: Tree) -> None:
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
