"""Turns the arguments `loss` and `labels` into a function with one loss a row, and its targets."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.measure.cross_entropy import CrossEntropy, cross_entropy_for
from learnbounds.measure.data import NetworkData
from learnbounds.measure.lazy_rows import chunks, derived
from learnbounds.measure.losses import (
    check_loss,
    check_same_shape,
    squared_error,
    without_column_axis,
)
from learnbounds.measure.model import MODEL_ERRORS, Loss, Model, first_line, take_rows
from learnbounds.measure.own_labels import MaskedTargets, Relabel, with_own_labels
from learnbounds.measure.tokens import ignoring_padding
from learnbounds.measure.trees import Tree, count_rows, leaves, logits_of, main_output, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    from learnbounds.measure.torch_own_loss import OwnLossSample

_NO_LABELS = (
    "data: it has no 'labels', and the model is no causal language model that could take its "
    'input_ids; add them, as a collator does, or give labels="model"'
)


@dataclass(frozen=True)
class Objective:
    """A checked loss function, with the inputs and the targets of all the rows.

    Attributes
    ----------
    relabel
        With `labels="model"`, it makes the targets that the function gets out of `targets`.
    row_by_row
        Whether a pass can take only one row.
    n_predictions
        The number of tokens or other positions that count, if the loss is a cross-entropy.
    """

    function: Loss
    inputs: Tree
    targets: Tree
    relabel: Relabel | None = None
    row_by_row: bool = False
    n_predictions: int | None = None


class ObjectiveBuilder:
    """Tries a loss on the model's outputs for the first `pass_rows` rows.

    `mask` says which of the outputs belong to real tokens, or is None if they all count.
    """

    def __init__(
        self, model: Model, data: NetworkData, mask: Array | None, own_labels: bool, pass_rows: int
    ) -> None:
        self._model = model
        self._data = data
        self._mask = mask
        self._own_labels = own_labels
        self._first_rows = slice(0, pass_rows)
        self._pass_rows = pass_rows
        self._outputs = model.outputs(take_rows(model, data.inputs, self._first_rows))
        self._targets = ignoring_padding(model, data.targets, mask)

    def build(self, loss: str | Loss | None) -> Objective:
        if loss is None:
            objective = self._models_own_loss()
        elif callable(loss):
            objective = self._function(without_column_axis(loss))
        elif loss == "squared_error":
            objective = self._squared_error()
        else:
            objective = self._named_cross_entropy()
        return self._checked(objective, is_users_own=callable(loss))

    def build_like(self, known: Objective) -> Objective:
        """Give these rows the loss that was worked out for others, and guess nothing anew."""
        function = known.function
        inputs = self._data.inputs
        if isinstance(function, CrossEntropy):
            tokens_may_stand_in = function.shifted or self._own_labels
            targets = self._classes() if tokens_may_stand_in else self._given_targets()
            return self._cross_entropy(targets, function.shifted, function.classes_second)
        if known.row_by_row:
            if "labels" in known.inputs and not leaves(self._targets):
                raise InputError(_NO_LABELS)
            return self._weighted_own_loss(np.ones(count_rows(inputs)))
        if function is squared_error:
            return self._squared_error()
        targets = self._masked_targets() if self._own_labels else self._given_targets()
        return self._checked(replace(known, inputs=inputs, targets=targets), is_users_own=True)

    def _checked(self, objective: Objective, is_users_own: bool) -> Objective:
        if not objective.row_by_row:
            targets = take_rows(self._model, objective.targets, self._first_rows)
            if objective.relabel is not None:
                targets = objective.relabel(self._outputs, targets)
            n_rows = min(self._pass_rows, count_rows(objective.inputs))
            check_loss(
                self._model, objective.function, self._outputs, targets, n_rows, is_users_own
            )
        return objective

    def _masked_targets(self) -> MaskedTargets:
        return MaskedTargets(self._targets, () if self._mask is None else self._mask)

    def _function(self, loss: Loss) -> Objective:
        if not self._own_labels:
            return Objective(loss, self._data.inputs, self._given_targets())
        given = self._masked_targets()
        first = take_rows(self._model, given, self._first_rows)
        function, relabel = with_own_labels(self._model, loss, self._outputs, first)
        return Objective(function, self._data.inputs, given, relabel)

    def _squared_error(self) -> Objective:
        if self._mask is not None:
            if not self._own_labels:
                raise InputError(
                    "loss: squared_error would count the padding; give the loss as a function, "
                    "and mark the padding in the labels"
                )
            return self._function(squared_error)
        if self._own_labels:
            return Objective(squared_error, self._data.inputs, (), _outputs_as_targets)
        check_same_shape(logits_of(self._outputs), self._given_targets())
        return Objective(squared_error, self._data.inputs, self._targets)

    def _named_cross_entropy(self) -> Objective:
        if not self._data.is_dict:
            return self._cross_entropy(self._targets, shifted=None)
        classes = self._classes()
        if self._model.takes_labels:
            shifted = self._cross_entropy_shift(self._sample(classes))
            if shifted is not None:
                return self._cross_entropy(classes, shifted)
        if self._own_labels and not leaves(self._targets):
            return self._cross_entropy(classes, shifted=False)
        return self._cross_entropy(self._given_targets(), shifted=None)

    def _models_own_loss(self) -> Objective:
        if not self._model.takes_labels:
            raise InputError("loss: a JAX function needs one; name it, or give a function")
        classes = self._classes()
        sample = self._sample(classes)
        shifted = self._cross_entropy_shift(sample)
        if shifted is not None:
            return self._cross_entropy(classes, shifted)
        if classes is not self._targets:
            sample = self._sample(self._targets)
        if (formula := sample.other_formula()) is not None:
            return self._function(formula)
        if not sample.has_loss and not leaves(self._targets) and not self._own_labels:
            raise InputError(_NO_LABELS)
        if not sample.has_loss:
            raise InputError(
                f"loss: the model {self._own_loss_failure()}; mend the labels, name a loss such "
                "as 'cross_entropy', or give a function"
            )
        return self._row_by_row(sample)

    def _row_by_row(self, sample: "OwnLossSample") -> Objective:
        weights = sample.row_weights()
        if weights is None or self._own_labels:
            purpose = "take the model's own labels" if self._own_labels else "be split into rows"
            raise InputError(
                f"loss: the model's own is of no kind that can {purpose}; name one, such as "
                "'cross_entropy', or give a function with one loss a row"
            )
        return self._weighted_own_loss(weights)

    def _weighted_own_loss(self, weights: Floats) -> Objective:
        from learnbounds.measure.torch_own_loss import weighted_own_loss

        inputs = self._data.inputs
        if leaves(self._targets):
            inputs = inputs | {"labels": self._targets}
        return Objective(weighted_own_loss, inputs, self._model.load(weights), row_by_row=True)

    def _cross_entropy(
        self, targets: Tree, shifted: bool | None, classes_second: bool = False
    ) -> Objective:
        inputs = self._data.inputs
        logits = logits_of(self._outputs)
        function, class_targets = cross_entropy_for(
            self._model,
            inputs,
            logits,
            targets,
            self._own_labels,
            shifted,
            self._mask,
            classes_second,
        )
        relabel = function.own_labels if self._own_labels else None
        return Objective(
            function, inputs, class_targets, relabel, n_predictions=function.n_predictions
        )

    def _given_targets(self) -> Tree:
        if self._data.is_dict and not leaves(self._targets):
            raise InputError(_NO_LABELS)
        return self._targets

    def _classes(self) -> Tree:
        """Return the labels, or classes that may stand in for them if there are none."""
        inputs = self._data.inputs
        if leaves(self._targets) or not self._data.is_dict:
            return self._targets
        if self._own_labels:
            # Any class will do, since it only says that its position counts.
            positions = getattr(main_output(self._outputs), "shape", ())[1:-1]
            first_input, *_ = leaves(inputs)
            classes = derived(
                lambda rows: self._model.load(np.zeros((len(rows), *positions), np.int64)),
                first_input,
            )
        elif self._predicts_tokens():
            classes = inputs["input_ids"]
        else:
            return self._targets
        return ignoring_padding(self._model, classes, self._mask)

    def _predicts_tokens(self) -> bool:
        """The tokens must be classes of the model, or as labels they would crash a GPU."""
        tokens = self._data.inputs.get("input_ids")
        shape = row_shape(main_output(self._outputs))
        if tokens is None or not shape or shape[:-1] != row_shape(tokens):
            return False
        return all(tokens[rows].max() < shape[-1] for rows in chunks(tokens))

    def _own_loss_failure(self) -> str:
        """Say why the model gives no loss of its own."""
        if self._data.is_dict and leaves(self._targets):
            inputs = self._data.inputs | {"labels": self._targets}
            try:
                self._model.outputs(take_rows(self._model, inputs, self._first_rows))
            except MODEL_ERRORS as error:
                return f"fails when it is given `labels` ({first_line(error)})"
        return "returns no loss of its own when it is given `labels`"

    def _sample(self, labels: Tree) -> "OwnLossSample":
        from learnbounds.measure.torch_own_loss import OwnLossSample

        return OwnLossSample(self._model, self._data.inputs, labels, self._pass_rows)

    def _cross_entropy_shift(self, sample: "OwnLossSample") -> bool | None:
        shifted = sample.cross_entropy_shift()
        tokens_stand_in = not (leaves(self._targets) or self._own_labels)
        if tokens_stand_in and shifted is False:
            return None  # The model would be scored on tokens that it can see.
        return shifted


def _outputs_as_targets(outputs: Tree, targets: Tree) -> Array:
    return logits_of(outputs)


def with_labels_if_needed(model: Model, data: NetworkData) -> NetworkData:
    """Put the labels among the inputs if the model cannot run without, as a translator cannot."""
    if not (data.is_dict and model.takes_labels and leaves(data.targets)):
        return data
    with_labels = data.inputs | {"labels": data.targets}
    if _runs_on(model, data.inputs) or not _runs_on(model, with_labels):
        return data
    return replace(data, inputs=with_labels)


def _runs_on(model: Model, inputs: Tree) -> bool:
    try:
        model.outputs(take_rows(model, inputs, slice(2)))
    except Exception:  # If it fails either way, the next call reports that.
        return False
    return True
