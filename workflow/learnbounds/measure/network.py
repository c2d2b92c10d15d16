"""Joins a user's model, data and loss into the kinetic sampler's target, for any framework."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from learnbounds.measure.batches import BatchSource
from learnbounds.measure.data import NetworkData, load_data
from learnbounds.measure.model import Loss, LossBatch, Model
from learnbounds.measure.objective import ObjectiveBuilder, with_labels_if_needed
from learnbounds.measure.passes import plan_passes
from learnbounds.measure.tokens import find_layout, token_mask
from learnbounds.measure.trees import Tree, count_rows, map_leaves
from learnbounds.samplers.kinetic.batch_friction import BatchFriction
from learnbounds.samplers.kinetic.deadline import NEVER, Deadline
from learnbounds.samplers.kinetic.target import Array, Arrays
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# The rounding error of the loss is measured on about this many rows, which bounds its cost.
_ROUNDING_ROWS = 4096
# If rows are heavy, it is measured on only this many passes.
_ROUNDING_PASSES = 4
# The batch friction compares the rows of one pass with each other, so a pass needs this many.
_MIN_FRICTION_ROWS = 4


class NetworkLoss:
    """The mean loss near w*, over all rows or a minibatch. It is the sampler's `Target`.

    Attributes
    ----------
    objective
        The loss that was worked out for the data.
    losses
        Each row's loss at w*.
    n_predictions
        The number of tokens or other positions that count, if the loss is a cross-entropy.
    has_token_outputs
        Whether the model has outputs for each token of a dict, some of which may be padding.
    """

    def __init__(
        self,
        model: Model,
        data: NetworkData,
        loss: str | Loss | None,
        labels: str,
        batch_size: int | None,
        rng: np.random.Generator,
        deadline: Deadline = NEVER,
    ) -> None:
        self.model = model
        self.arrays: Arrays = model
        self.dim = sum(model.sizes)
        self.labels = labels
        self._rng = rng
        # Rows that are only looked at have their own stream, so looking never changes the chains.
        self._rng_for_looking = np.random.default_rng(deepcopy(rng).integers(2**63))
        self.deadline = deadline
        data = with_labels_if_needed(model, load_data(model, data, needs_targets=labels == "data"))
        if count_rows(data.inputs) < 2:
            raise InputError("data: it has 1 row; give at least 2")
        self.plan = plan_passes(model, data.inputs, batch_size)
        self.n_rows = self.plan.n_rows
        layout = find_layout(model, data)
        self.has_token_outputs = layout is not None and layout.has_token_outputs

        mask = token_mask(data, layout)
        builder = ObjectiveBuilder(model, data, mask, labels == "model", self.plan.pass_rows)
        objective = builder.build(loss)
        del builder  # It holds the outputs of a whole pass.
        if objective.row_by_row:
            self.plan = self.plan.row_by_row()
        self.pass_rows = self.plan.pass_rows
        self.allows_batch_friction = self.pass_rows >= _MIN_FRICTION_ROWS
        self.overhead_rows = self.plan.overhead_rows
        self.n_predictions = objective.n_predictions
        self.objective = objective

        self._batches = BatchSource(
            model, objective, layout, data.ragged_keys, self.pass_rows, deadline
        )
        self.losses = self._batches.losses
        self.loss = float(self.losses.mean())
        model.prepare(self.objective.function, self._batches.first_pass, self.plan.chains_together)

    @property
    def chains(self) -> int:
        """It is settled once the guard has chosen a way to evaluate the model."""
        return self.plan.chains_together if self.model.is_vectorized else self.plan.chains_apart

    def add_chains(self) -> bool:
        """Take more chains if they cost next to nothing, and return whether there are more."""
        # A compiled pass has too little overhead to hide them in.
        if self.model.compiles_each_shape or not self.model.is_vectorized:
            return False
        if self.plan.most_chains <= self.chains:
            return False
        self.plan = replace(self.plan, chains_together=self.plan.most_chains)
        return True

    def rows_for(self, wanted: float) -> int:
        return self.plan.rows_for(wanted)

    def draw_rows(self, count: int) -> Ints | None:
        """Draw different rows for each chain, or return None for all the rows.

        Each batch is drawn afresh, so that it is independent of the chain's position.
        """
        if count == self.n_rows:
            return None
        return np.stack(
            [self._rng.choice(self.n_rows, count, replace=False) for _ in range(self.chains)]
        )

    def gradient(
        self, x: Array, nbeta: float, rows: Ints | None, previous: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each chain's nβ·(L(w* + x) − L(w*)) on those rows, and its gradient."""
        shared = rows is None
        count = self.n_rows if rows is None else rows.shape[1]
        scale = nbeta / count
        friction = None
        if previous is not None:
            friction = BatchFriction(previous, gain=scale * (1 - count / self.n_rows))
        energy, gradient = self.model.gradient(x, self._pass_from(0, rows), scale, shared, friction)
        for start in range(self.pass_rows, count, self.pass_rows):
            batch = self._pass_from(start, rows)
            more_energy, more_gradient = self.model.gradient(x, batch, scale, shared, friction)
            energy += more_energy
            gradient += more_gradient
        return energy, gradient

    def shared_row_losses(self, x: Array, count: int) -> Array:
        return self._batches.losses_at(x, self.objective.function, self._rows_to_look_at(count))

    def mean_rise(self, x: Array, count: int) -> Array:
        """Estimate each chain's L(w* + x) − L(w*) on `count` fresh rows, as (1, chains)."""
        total: Array = 0
        for batch in self._batches.in_passes(self._rows_to_look_at(count)):
            losses = self.model.losses(x, batch, self.objective.function)
            total += (losses - batch.trained_losses[:, None]).sum(0)
        return total[None] / count

    def rises(self, x: Array, rows: Ints | None) -> Floats:
        """Return each chain's L(w* + x) − L(w*), as the sampler computes it."""
        rises, _ = self.gradient(x, 1, rows)
        return self.model.numpy(rises)

    def plain_rise(self, offset: Array, rows: Ints) -> float:
        """Return L(w* + offset) − L(w*) on some rows, by plain calls of the model."""
        rise = 0.0
        for start in range(0, len(rows), self.pass_rows):
            self.deadline.check()
            batch = self._batches.batch(rows[start : start + self.pass_rows], self.model.outputs)
            losses = self.objective.function(
                self.model.outputs(batch.inputs, offset), batch.targets
            )
            rise += self.model.numpy(losses - batch.trained_losses).sum()
        return rise / len(rows)

    def rounding_error(self) -> float:
        """Measure the error of L − L(w*), by moving each weight by its last digits."""
        x = self.last_digits()
        wanted = min(_ROUNDING_ROWS, _ROUNDING_PASSES * self.pass_rows)
        rows = self.draw_rows(self.rows_for(wanted))
        # The true change of the loss cancels between the two directions.
        errors = (self.rises(x, rows) + self.rises(-x, rows)) / 2
        return float(np.sqrt(np.mean(errors**2)))

    def last_digits(self) -> Array:
        """Draw a move for each chain that is as small as the rounding of the weights."""
        model = self.model
        centre = np.concatenate([tensor.ravel() for tensor in model.centre()])
        return model.normal((self.chains, self.dim)) * model.array(2 * model.eps * centre)

    def inputs(self, rows: Ints | slice) -> Tree:
        """Return the inputs of one pass, unless the time is up."""
        self.deadline.check()
        return self._batches.inputs(rows)

    def _rows_to_look_at(self, count: int) -> Ints | None:
        if count == self.n_rows:
            return None
        return self._rng_for_looking.choice(self.n_rows, count, replace=False)

    def _pass_from(self, start: int, rows: Ints | None) -> LossBatch:
        self.deadline.check()
        part = slice(start, start + self.pass_rows)
        if rows is None and start == 0:
            return self._batches.first_pass
        if rows is None:
            return self._batches.batch(part, self.model.trained_outputs)
        chosen = rows[:, part]
        batch = self._batches.batch(chosen.ravel(), self.model.trained_outputs)
        by_chain: LossBatch = map_leaves(
            lambda array: array.reshape(*chosen.shape, *array.shape[1:]), batch
        )
        return by_chain
