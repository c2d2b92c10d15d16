"""The queries, rows or probes whose losses are recorded along the chains.

They get the loss that was worked out for the data. An *entry* is a row, or with `per_token` one
position of a row. An entry that does not count, such as padding, is NaN in a result.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from learnbounds.measure.batches import BatchSource
from learnbounds.measure.cross_entropy import CrossEntropy
from learnbounds.measure.data import NetworkData, load_data
from learnbounds.measure.lazy_rows import chunks
from learnbounds.measure.model import Loss
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.objective import Objective, ObjectiveBuilder, with_labels_if_needed
from learnbounds.measure.row_arguments import reported_as
from learnbounds.measure.tokens import find_layout, token_mask
from learnbounds.measure.trees import Tree, count_rows, leaves, map_leaves, row_shape
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError


@dataclass(frozen=True)
class Entries:
    """Which entries count, along rows or along (rows, positions).

    Attributes
    ----------
    first_position
        The position of the first token that is predicted, which is 1 for a causal model.
    tokens
        The class that each position predicts, if that is known.
    """

    counted: Bools
    first_position: int = 0
    tokens: Floats | None = None

    @property
    def by_token(self) -> bool:
        return self.counted.ndim > 1


# A result has these if the time ran out before its rows were read.
NO_ENTRIES = Entries(np.zeros(0, bool))


class ScoredRows:
    """Rows that `read_like` has read. With `per_token=None`, they go by token if they have any.

    Attributes
    ----------
    n_values
        The number of values that `losses` gives for each chain.
    counted_values
        The indices of those that belong to the entries that count, in the order of `entries`.
    """

    def __init__(
        self, network: NetworkLoss, data: NetworkData, name: str, per_token: bool | None
    ) -> None:
        self._model = network.model
        with reported_as(name):
            self._load(network, data)
        function = self._objective.function
        has_tokens = isinstance(function, CrossEntropy) and function.positions > 1
        if per_token and not has_tokens:
            raise InputError(
                "per_token: the loss has one value a row; by token it must be a cross-entropy over "
                "several positions, either 'cross_entropy' or the model's own"
            )
        self._loss: Loss = function
        if not isinstance(function, CrossEntropy):
            self._go_by_row(np.ones(self.n_rows, bool))
        elif has_tokens and per_token is not False:
            self._go_by_token(function)
        else:
            self._loss = function.by_row
            self._go_by_row(self._rows_with_predictions(function))

    def losses(self, position: Array) -> Array:
        """Return the losses at w* + `position`, as (values, chains)."""
        return self._batches.losses_at(position, self._loss)

    def _load(self, network: NetworkLoss, data: NetworkData) -> None:
        model = self._model
        own_labels = network.labels == "model"
        data = load_data(model, data, needs_targets=not own_labels)
        self.n_rows = count_rows(data.inputs)
        if self.n_rows == 1:
            # A model may fail on a single row, by squeezing its first axis away.
            inputs, targets = map_leaves(
                lambda array: array[np.zeros(2, int)], (data.inputs, data.targets)
            )
            data = replace(data, inputs=inputs, targets=targets)
        self._data = with_labels_if_needed(model, data)
        pass_rows = _pass_rows(network, self._data.inputs)
        layout = find_layout(model, self._data)
        mask = token_mask(self._data, layout)
        builder = ObjectiveBuilder(model, self._data, mask, own_labels, pass_rows)
        self._objective: Objective = builder.build_like(network.objective)
        self._batches = BatchSource(
            model, self._objective, layout, data.ragged_keys, pass_rows, network.deadline
        )

    def _go_by_row(self, counted: Bools) -> None:
        self.entries = Entries(counted)
        self.n_values = len(self._batches.losses)
        self.counted_values: Ints = np.flatnonzero(counted)

    def _go_by_token(self, function: CrossEntropy) -> None:
        self._loss = function.by_position
        counted = self._counted_positions(function)
        if function.all_positions_count:
            in_passes = np.ones(len(self._batches.losses) * function.positions, bool)
        else:
            # Each pass is cut after its last real token.
            weights = (batch.targets.position_weights for batch in self._batches.in_passes())
            in_passes = np.concatenate([self._model.numpy(part).ravel() > 0 for part in weights])
        self.n_values = len(in_passes)
        self.counted_values = np.flatnonzero(in_passes)[: counted.sum()]

        tokens = self._predicted_tokens(function)
        if tokens is not None:
            tokens = np.where(counted, tokens, math.nan)
        self.entries = Entries(counted, 0, tokens)
        if function.shifted:
            # The last position has no next token to predict.
            self.entries = Entries(counted[:, :-1], 1, None if tokens is None else tokens[:, :-1])

    def _rows_with_predictions(self, function: CrossEntropy) -> Bools:
        if function.all_positions_count:
            return np.ones(self.n_rows, bool)
        weights = self._objective.targets.position_weights
        totals = [self._model.numpy(weights[rows].sum(-1)) for rows in chunks(weights)]
        return np.concatenate(totals)[: self.n_rows] > 0

    def _counted_positions(self, function: CrossEntropy) -> Bools:
        if function.all_positions_count:
            return np.ones((self.n_rows, function.positions), bool)
        return self._as_matrix(self._objective.targets.position_weights) > 0

    def _predicted_tokens(self, function: CrossEntropy) -> Floats | None:
        if leaves(self._data.targets):
            truth = self._objective.targets.truth
            has_classes = math.prod(row_shape(truth) or ()) == function.positions
            return self._as_matrix(truth) if has_classes else None
        if function.shifted and "input_ids" in self._data.inputs:
            return np.roll(self._as_matrix(self._data.inputs["input_ids"]), -1, axis=1)
        return None

    def _as_matrix(self, array: Array) -> Floats:
        whole = np.concatenate([self._model.numpy(array[rows]) for rows in chunks(array)])
        return whole.reshape(len(whole), -1)[: self.n_rows]


def _pass_rows(network: NetworkLoss, inputs: Tree) -> int:
    """Longer texts than the data's need smaller passes, since attention grows with the square."""

    def row_size(tree: Tree) -> int:
        return max(math.prod(array.shape[1:]) for array in leaves(tree))

    shortness = min(1, row_size(network.objective.inputs) / row_size(inputs))
    return max(1, int(network.pass_rows * shortness**2))
