"""Hands out batches of a network's rows, with their targets and the loss that each has at w*."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from learnbounds.measure.lazy_rows import chunks
from learnbounds.measure.model import MODEL_ERRORS, Loss, LossBatch, Model, take_rows
from learnbounds.measure.objective import Objective
from learnbounds.measure.tokens import TARGET_TEXT_KEYS, TokenLayout
from learnbounds.measure.trees import Tree, count_rows, leaves, map_leaves
from learnbounds.samplers.kinetic.deadline import Deadline
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# The model's own labels are kept up to this size. Beyond it, as with a large vocabulary, they are
# computed again for each batch, which costs a forward pass.
_MAX_KEPT_LABEL_BYTES = 2**26
# The data stay on an accelerator if they fit in this share of its free memory.
_SHARE_OF_DEVICE = 1 / 4
# Whether padding changes a row's loss is tried on this many rows, of different lengths.
_PADDING_TRIALS = 3
# It does if the loss changes by this share. Less is rounding.
_PADDING_CHANGE = 1e-4


class BatchSource:
    """Makes one pass over all the rows at w*, and then gives any batch of them.

    Attributes
    ----------
    losses
        Each row's loss at w*.
    first_pass
        The first rows. Every walk over all the rows needs them, so they stay on the device.
    """

    def __init__(
        self,
        model: Model,
        objective: Objective,
        layout: TokenLayout | None,
        ragged_keys: tuple[str, ...],
        pass_rows: int,
        deadline: Deadline,
    ) -> None:
        self._model = model
        self._objective = objective
        self._pass_rows = pass_rows
        self._deadline = deadline
        self._n_rows = count_rows(objective.inputs)
        self._layout = self._layout_for_cutting(layout, ragged_keys)
        self.losses = self._pass_at_centre()
        _check_finite(self.losses)
        self._trained_losses = model.load(self.losses)
        if model.is_accelerated:
            self._move_to_device()
        self.first_pass = self.batch(slice(0, pass_rows), model.outputs)

    def inputs(self, rows: Ints | slice) -> Tree:
        """Return the inputs of some rows, with all their padding."""
        return take_rows(self._model, self._objective.inputs, rows)

    def batch(self, rows: Ints | slice, predict: Callable[[Tree], Tree]) -> LossBatch:
        """Return some rows. `predict` gives outputs at w*, if the model's own labels need them."""
        inputs, targets = self._rows(rows, self._layout)
        relabel = self._objective.relabel
        if relabel is not None:
            parts = [
                relabel(predict(_slice_of(inputs, part)), _slice_of(targets, part))
                for part in self._passes(count_rows(inputs))
            ]
            targets = self._joined(parts)
        return LossBatch(inputs, targets, self._model.take(self._trained_losses, rows))

    def in_passes(self, rows: Ints | None = None) -> Iterator[LossBatch]:
        """Yield some rows, or all, a pass at a time. The model must have been prepared."""
        for part in self._passes(self._n_rows if rows is None else len(rows)):
            self._deadline.check()
            if rows is None and part.start == 0:
                yield self.first_pass
            else:
                yield self.batch(part if rows is None else rows[part], self._model.trained_outputs)

    def losses_at(self, x: Array, loss: Loss, rows: Ints | None = None) -> Array:
        """Return a loss on some rows, or on all, at w* + x, as (values, chains)."""
        return self._joined([self._model.losses(x, batch, loss) for batch in self.in_passes(rows)])

    def _passes(self, n_rows: int) -> Iterator[slice]:
        for start in range(0, n_rows, self._pass_rows):
            yield slice(start, start + self._pass_rows)

    def _joined(self, parts: list[Tree]) -> Tree:
        if len(parts) == 1:
            return parts[0]
        return map_leaves(lambda *arrays: self._model.join(arrays), *parts)

    def _rows(self, rows: Ints | slice, layout: TokenLayout | None) -> tuple[Tree, Tree]:
        """Take inputs and targets. With a layout, they end at the last real token of any row."""
        inputs = self.inputs(rows)
        targets = take_rows(self._model, self._objective.targets, rows)
        if layout is None:
            return inputs, targets
        length = int(layout.lengths[rows].max())
        return layout.cut_inputs(inputs, length), layout.cut_targets(targets, length)

    def _plain_losses(self, rows: Ints | slice, layout: TokenLayout | None) -> tuple[Floats, Tree]:
        """Return the rows' losses at w*, and the targets that the loss was given."""
        inputs, targets = self._rows(rows, layout)
        outputs = self._model.outputs(inputs)
        if self._objective.relabel is not None:
            targets = self._objective.relabel(outputs, targets)
        return self._model.numpy(self._objective.function(outputs, targets)), targets

    def _pass_at_centre(self) -> Floats:
        """Return each row's loss, and keep the model's own labels if they are few."""
        # Labels of passes that are cut to different lengths could not be joined.
        keeps_labels = self._objective.relabel is not None and self._layout is None
        all_losses = []
        all_labels = []
        for rows in self._passes(self._n_rows):
            self._deadline.check()
            losses, targets = self._plain_losses(rows, self._layout)
            all_losses.append(losses)
            row_bytes = sum(array.nbytes for array in leaves(targets)) / len(losses)
            if row_bytes * self._n_rows > _MAX_KEPT_LABEL_BYTES:
                keeps_labels = False
            if keeps_labels:
                all_labels.append(targets)
        if keeps_labels:
            labels = map_leaves(self._model.load, self._joined(all_labels))
            self._objective = replace(self._objective, targets=labels, relabel=None)
        return np.concatenate(all_losses)

    def _layout_for_cutting(
        self, layout: TokenLayout | None, ragged_keys: tuple[str, ...]
    ) -> TokenLayout | None:
        """Return the layout if passes can be cut short. Refuse a loss that counts our padding."""
        # A decoder is causal, so the padding after its text changes nothing.
        unchecked = {key for key in ragged_keys if not key.startswith(TARGET_TEXT_KEYS)}
        if layout is not None and unchecked - set(layout.keys):
            raise InputError(
                f"data: {min(unchecked - set(layout.keys))!r} differs in length between the "
                "batches, and not as their attention_mask does; give it one length"
            )
        if layout is not None and not self._depends_on_padding(layout):
            has_padding = layout.lengths.min() < layout.width
            return layout if has_padding and not self._model.compiles_each_shape else None
        if ragged_keys:
            raise InputError(
                "data: its batches differ in length, and a row's loss changes with the padding "
                "after it; have the model and the loss skip the padding, which has an "
                "attention_mask of 0 and labels of −100, or pad all rows to one length"
            )
        return None

    def _depends_on_padding(self, layout: TokenLayout) -> bool:
        padded = np.flatnonzero(layout.lengths < layout.width)
        by_length = padded[np.argsort(layout.lengths[padded])]
        for rows in np.array_split(by_length, _PADDING_TRIALS):
            if len(rows) == 0:
                continue
            # A model may fail on a single row, by squeezing its first axis away.
            trial = np.repeat(rows[0], min(2, self._pass_rows))
            with_padding, _ = self._plain_losses(trial, None)
            try:
                without, _ = self._plain_losses(trial, layout)
            except MODEL_ERRORS:
                return True
            if not math.isclose(
                with_padding[0], without[0], rel_tol=_PADDING_CHANGE, abs_tol=_PADDING_CHANGE
            ):
                return True
        return False

    def _move_to_device(self) -> None:
        model = self._model

        def on_device(array: Array) -> Array:
            return model.join([take_rows(model, array, rows) for rows in chunks(array)])

        self._trained_losses = on_device(self._trained_losses)
        data = (self._objective.inputs, self._objective.targets)
        if sum(array.nbytes for array in leaves(data)) <= _SHARE_OF_DEVICE * model.free_bytes():
            inputs, targets = map_leaves(on_device, data)
            self._objective = replace(self._objective, inputs=inputs, targets=targets)


def _slice_of(tree: Tree, rows: slice) -> Tree:
    return map_leaves(lambda array: array[rows], tree)


def _check_finite(losses: Floats) -> None:
    bad_rows = np.flatnonzero(~np.isfinite(losses))
    if bad_rows.size:
        row = bad_rows.min()
        raise InputError(
            f"loss: it is {losses[row]} at the given weights on row {row:,} ({len(bad_rows):,} of "
            f"{len(losses):,} rows); look for NaN in the data and the weights"
        )
