"""Joins a user's model, data and loss into the kinetic sampler's target, for any framework.

A *pass* is one call of the model, on as many rows as fit in memory. A step of the sampler may take
several. The *work* of a row is the number of moving weights plus twice the bytes that the row
saves for its gradient, which is a rough measure of its cost.
"""

import math
from collections.abc import Iterator

import numpy as np

from learnbounds.measure.data import load_pair
from learnbounds.measure.losses import loss_and_targets
from learnbounds.measure.model import MODEL_ERRORS, Loss, LossBatch, Model, first_line, take_rows
from learnbounds.measure.trees import Tree, count_rows, map_leaves
from learnbounds.samplers.kinetic.target import Array, Arrays
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

MAX_WEIGHTS = 200_000_000
# Each chain holds this many copies of the weights: its position, a backup of that, the momentum,
# the gradient, the stiffest direction, and two temporary ones.
_COPIES_PER_CHAIN = 7
# A pass may save up to this many bytes for its gradient.
_PASS_BYTES = 2**28
# A row counts as saving at least one float32, even if the model saves nothing.
_MIN_ROW_BYTES = 4
# A pass with less work than this mostly waits for the framework, so a smaller batch saves nothing.
_OVERHEAD_WORK = 2e6
# A minibatch has at least this many rows, unless the user gives a `batch_size`.
_MIN_BATCH_SIZE = 64
# A batch of more than this share of the rows costs about as much as all of them.
_MAX_BATCH_SHARE = 0.65
# Chains that are evaluated in one vectorized pass cost little each, so there are many.
_VECTORIZED_CHAINS = 8
# Chains that are evaluated one after another each cost a pass, so there are fewer.
_SEQUENTIAL_CHAINS = 4
# From this many weights on, the energy is a sum of so many terms that two chains are enough.
_MANY_WEIGHTS = 20_000
# The rounding error of the loss is measured on about this many rows, which bounds its cost.
_ROUNDING_ROWS = 4096


class NetworkLoss:
    """The mean loss near w*, over all rows or a minibatch. It is the sampler's `Target`.

    Attributes
    ----------
    sizes
        The number of weights in each tensor that moves.
    losses
        Each row's loss at w*.
    is_small
        Whether a pass over all the rows is cheap.
    pass_rows
        The most rows in one pass.
    """

    def __init__(
        self,
        model: Model,
        data: tuple[Tree, Tree],
        loss: str | Loss,
        labels: str,
        batch_size: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.model = model
        self.arrays: Arrays = model
        self._rng = rng
        self.sizes = [tensor.size for tensor in model.centre()]
        self.dim = sum(self.sizes)
        self._inputs, targets = load_pair(model, data, needs_targets=labels == "data")
        self.n_rows = count_rows(self._inputs)
        self._plan_passes(batch_size)
        self._shuffled_rows = rng.permutation(self.n_rows)

        self._loss_function, targets = loss_and_targets(
            model, loss, labels, self._inputs, targets, self._passes_at_centre
        )
        trained_losses = model.join(
            [
                self._loss_function(outputs, take_rows(model, targets, rows))
                for rows, outputs in self._passes_at_centre()
            ]
        )
        self.losses = model.numpy(trained_losses)
        _check_finite(self.losses)
        self.loss = float(self.losses.mean())
        self._data = LossBatch(self._inputs, targets, trained_losses)
        # Every step on all the rows needs these, so they stay on the device.
        self._first_pass = self._batch(slice(0, self.pass_rows))
        model.prepare(self._loss_function, self._first_pass, self.chains if self._vectorized else 0)

    def rows_for(self, wanted: float) -> int:
        """Round up to 1, 2, 3, 4, 6, 8, 12, … times the least batch, as JAX compiles each."""
        multiple = _power_of_two(wanted / self._min_batch_size)
        if multiple >= 4 and wanted <= 0.75 * multiple * self._min_batch_size:
            multiple = multiple * 3 // 4
        rows = multiple * self._min_batch_size
        return rows if rows <= _MAX_BATCH_SHARE * self.n_rows else self.n_rows

    def draw_rows(self, count: int) -> Ints | None:
        """Draw consecutive rows of a fixed shuffle for each chain, or None for all the rows.

        Each batch is drawn afresh, so that it is independent of the chain's position.
        """
        if count == self.n_rows:
            return None
        starts = self._rng.integers(self.n_rows, size=(self.chains, 1))
        return self._shuffled_rows.take(starts + np.arange(count), mode="wrap")

    def gradient(self, x: Array, nbeta: float, rows: Ints | None) -> tuple[Array, Array]:
        """Return each chain's nβ·(L(w* + x) − L(w*)) on those rows, and its gradient."""
        shared = rows is None
        count = self.n_rows if rows is None else rows.shape[1]
        scale = nbeta / count
        energy, gradient = self.model.gradient(x, self._pass_from(0, rows), scale, shared)
        for start in range(self.pass_rows, count, self.pass_rows):
            batch = self._pass_from(start, rows)
            more_energy, more_gradient = self.model.gradient(x, batch, scale, shared)
            energy += more_energy
            gradient += more_gradient
        return energy, gradient

    def rises(self, x: Array, rows: Ints | None) -> Floats:
        """Return each chain's L(w* + x) − L(w*), as the sampler computes it."""
        rises, _ = self.gradient(x, 1, rows)
        return self.model.numpy(rises)

    def plain_rise(self, offset: Array, rows: Ints) -> float:
        """Return L(w* + offset) − L(w*) on some rows, by plain calls of the model."""
        rise = 0.0
        for start in range(0, len(rows), self.pass_rows):
            batch = self._batch(rows[start : start + self.pass_rows])
            losses = self._loss_function(self.model.outputs(batch.inputs, offset), batch.targets)
            rise += self.model.numpy(losses - batch.trained_losses).sum()
        return rise / len(rows)

    def rounding_error(self) -> float:
        """Measure the error of L − L(w*), by moving each weight by its last digits."""
        x = self.last_digits()
        rows = self.draw_rows(self.rows_for(_ROUNDING_ROWS))
        # The true change of the loss cancels between the two directions.
        errors = (self.rises(x, rows) + self.rises(-x, rows)) / 2
        return float(np.sqrt(np.mean(errors**2)))

    def last_digits(self) -> Array:
        """Draw a move for each chain that is as small as the rounding of the weights."""
        model = self.model
        centre = np.concatenate([tensor.ravel() for tensor in model.centre()])
        return model.normal((self.chains, self.dim)) * model.array(2 * model.eps * centre)

    def inputs(self, rows: Ints | slice) -> Tree:
        return take_rows(self.model, self._inputs, rows)

    def _batch(self, rows: Ints | slice) -> LossBatch:
        batch: LossBatch = take_rows(self.model, self._data, rows)
        return batch

    def _pass_from(self, start: int, rows: Ints | None) -> LossBatch:
        part = slice(start, start + self.pass_rows)
        if rows is not None:
            return self._batch(rows[:, part])
        return self._first_pass if start == 0 else self._batch(part)

    def _passes_at_centre(self) -> Iterator[tuple[slice, Tree]]:
        """Yield the rows of each pass over the data, and the model's outputs on them at w*."""
        for start in range(0, self.n_rows, self.pass_rows):
            rows = slice(start, start + self.pass_rows)
            yield rows, self.model.outputs(self.inputs(rows))

    def _plan_passes(self, batch_size: int | None) -> None:
        """Choose the number of chains, the most rows in a pass and the fewest in a step."""
        row_bytes = self._row_bytes()
        row_work = self.dim + 2 * row_bytes
        self._vectorized = row_work * self.n_rows <= _OVERHEAD_WORK / 2
        self.is_small = row_work * self.n_rows <= 2 * _OVERHEAD_WORK
        if self._vectorized:
            self.chains = _VECTORIZED_CHAINS
        elif self.dim < _MANY_WEIGHTS:
            self.chains = _SEQUENTIAL_CHAINS
        else:
            self.chains = 2
        self._check_memory()

        chains_in_a_pass = self.chains if self._vectorized else 1
        rows_that_fit = max(1, _power_of_two(_PASS_BYTES / row_bytes / chains_in_a_pass) // 2)
        self.pass_rows = min(self.n_rows, batch_size or rows_that_fit)
        rows_worth_a_pass = max(_MIN_BATCH_SIZE, _power_of_two(_OVERHEAD_WORK / row_work))
        self._min_batch_size = batch_size or rows_worth_a_pass

    def _row_bytes(self) -> float:
        """Measure what one more row saves for the gradient. This is the model's first call."""
        two_rows = self.inputs(np.arange(2) % self.n_rows)
        four_rows = self.inputs(np.arange(4) % self.n_rows)
        try:
            self.model.empty_caches(two_rows)
            extra_bytes = self.model.saved_bytes(four_rows) - self.model.saved_bytes(two_rows)
        except InputError:
            raise
        except MODEL_ERRORS as error:
            shapes = map_leaves(lambda array: tuple(array.shape), self._inputs)
            raise InputError(
                f"model: it fails on rows of the inputs, whose shape is {shapes}: "
                f"{first_line(error)}"
            ) from error
        return max(_MIN_ROW_BYTES, extra_bytes / 2)

    def _check_memory(self) -> None:
        needed = _COPIES_PER_CHAIN * (self.chains + 1) * self.dim * self.model.itemsize
        free = self.model.free_bytes()
        if self.dim > MAX_WEIGHTS or needed > free:
            raise InputError(
                f"model: {self.dim:,} weights would move and need {needed / 2**30:.1f} GiB; the "
                f"limits are {MAX_WEIGHTS:,} and the {free / 2**30:.1f} GiB that are free, so name "
                "fewer with `only`"
            )


def _check_finite(losses: Floats) -> None:
    bad_rows = np.flatnonzero(~np.isfinite(losses))
    if bad_rows.size:
        row = bad_rows.min()
        raise InputError(
            f"loss: it is {losses[row]} at the given weights on row {row:,} ({len(bad_rows):,} of "
            f"{len(losses):,} rows); look for NaN in the data and the weights"
        )


def _power_of_two(at_least: float) -> int:
    return 1 << math.ceil(math.log2(max(at_least, 1)))
