"""Writes the loss that a PyTorch module computes from its `labels` as one loss for each row.

Such a module returns only a mean over its batch. So each usual formula is tried on a few rows, and
one is accepted if it gives the module's own value, both at w* and at other weights. If none does,
the module is called on one row at a time, which is slow.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from learnbounds.measure.class_targets import IGNORED
from learnbounds.measure.lazy_rows import chunks
from learnbounds.measure.model import Loss, Model, take_rows
from learnbounds.measure.torch_probes import loss_among
from learnbounds.measure.trees import Tree, count_rows, logits_of
from learnbounds.measure.weight_norms import localization_from_norms
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# The formulas are tried on this many rows, or on as many as fit in a pass, but on two at least.
_SAMPLE_ROWS = 8
# The other weights lie this far from w*, as a multiple of the weights' own size. Formulas that
# happen to agree at w*, as all do where the logits are 0, then differ.
_DISTANCE = 0.3
# Two ways to compute one mean in float32 differ by less than this share.
_TOLERANCE = 1e-5


class OwnLossSample:
    """A few rows, with the module's own loss on them at w* and at other weights."""

    def __init__(self, model: Model, inputs: Tree, labels: Tree, pass_rows: int) -> None:
        self._model = model
        self._all_labels = labels
        self._n_rows = count_rows(inputs)
        self._rows = self._telling_rows(min(_SAMPLE_ROWS, max(2, pass_rows)))
        self._inputs = take_rows(model, inputs, self._rows)
        self._labels = take_rows(model, labels, self._rows) if hasattr(labels, "shape") else None
        sd = _DISTANCE / math.sqrt(localization_from_norms(model.centre()))
        (offset,) = sd * model.normal((1, sum(model.sizes)))
        self._offsets = (None, offset)
        self._own = [model.own_loss(self._inputs, self._labels, at) for at in self._offsets]

    @property
    def has_loss(self) -> bool:
        return None not in self._own

    def cross_entropy_shift(self) -> bool | None:
        """Return whether the loss is the cross-entropy of the next label or of the same one.

        None means that it is neither.
        """
        for shifted in (False, True):
            if self._is_formula(partial(_cross_entropy, shifted=shifted)):
                return shifted
        return None

    def other_formula(self) -> Loss | None:
        """Return the loss of a regression, or that of several labels for each row, if it is one."""
        for loss in (_mean_squared_error, _binary_cross_entropy):
            if self._is_formula(lambda logits, labels: loss(logits, labels).mean()):  # noqa: B023
                return loss
        return None

    def row_weights(self) -> Floats | None:
        """Return weights that make the module's loss a mean of its losses on single rows.

        Rows may weigh the same, or by their number of labels, with or without the first.
        """
        if not (self.has_loss and isinstance(self._inputs, Mapping)):
            return None
        alone = np.array([self._losses_alone(offset) for offset in self._offsets])
        for weights in (np.ones(self._n_rows), self._counts(0), self._counts(1)):
            if not weights[self._rows].any():
                continue
            means = np.average(np.nan_to_num(alone), axis=1, weights=weights[self._rows])
            if all(map(_agree, means, self._own)):
                return weights / weights.mean()
        return None

    def _losses_alone(self, offset: Tensor | None) -> list[float]:
        losses = []
        for row in range(len(self._rows)):
            one = slice(row, row + 1)
            labels = None if self._labels is None else self._labels[one]
            loss = self._model.own_loss(take_rows(self._model, self._inputs, one), labels, offset)
            losses.append(math.nan if loss is None else loss)
        return losses

    def _is_formula(self, formula: Callable[[Tensor, Tensor], Tensor]) -> bool:
        if self._labels is None:
            return False
        for offset, own in zip(self._offsets, self._own, strict=True):
            outputs = self._model.outputs(self._inputs, offset)
            try:
                value = float(formula(logits_of(outputs), self._labels))
            except (RuntimeError, ValueError, IndexError):
                return False
            if not _agree(value, own):
                return False
        return True

    def _counts(self, first: int) -> Floats:
        """Return each row's number of labels that count, from the position `first` on."""
        labels = self._all_labels
        if getattr(labels, "ndim", 0) == 0:
            return np.ones(self._n_rows)
        parts = (self._model.numpy(labels[rows]) != IGNORED for rows in chunks(labels))
        return np.concatenate([part.reshape(len(part), -1)[:, first:].sum(1) for part in parts])

    def _telling_rows(self, count: int) -> Ints:
        """Choose rows from those with the most labels to those with the fewest.

        A mean over the labels and a mean over the rows then differ.
        """
        counts = self._counts(0)
        if not counts.any():
            raise InputError("data: all its labels are −100, so none counts; give some that do")
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return order[np.linspace(0, len(order) - 1, count).astype(int)]


def weighted_own_loss(outputs: Tree, row_weights: Tensor) -> Tensor:
    """The loss of a pass of one row. A row with no label that counts has a mean of NaN."""
    return torch.where(row_weights > 0, loss_among(outputs), 0) * row_weights


def _agree(value: float, own: float | None) -> bool:
    return own is not None and math.isclose(value, own, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _cross_entropy(logits: Tensor, labels: Tensor, shifted: bool) -> Tensor:
    if labels.is_floating_point():
        if shifted or labels.shape != logits.shape or logits.shape[-1] < 2:
            raise ValueError("these are no probabilities of the classes")
        return functional.cross_entropy(logits.flatten(0, -2), labels.flatten(0, -2))
    # On a GPU, a class that does not exist would end the process.
    if labels.max() >= logits.shape[-1]:
        raise ValueError("the classes are not on the last axis")
    if shifted:
        labels = functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten().long())


def _mean_squared_error(outputs: Tree, labels: Tensor) -> Tensor:
    logits = logits_of(outputs)
    return (logits - labels.reshape(logits.shape)).square().reshape(len(logits), -1).mean(1)


def _binary_cross_entropy(outputs: Tree, labels: Tensor) -> Tensor:
    logits = logits_of(outputs)
    losses = functional.softplus(logits) - labels.reshape(logits.shape) * logits
    return losses.reshape(len(logits), -1).mean(1)
