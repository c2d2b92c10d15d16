"""A user's network, data and loss, as the kinetic sampler's target. It names no framework."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from learnbounds.measure.losses import loss_and_targets
from learnbounds.measure.model import MODEL_ERRORS, Loss, Model
from learnbounds.measure.trees import Tree, each, leaves
from learnbounds.samplers.kinetic.kernel import Array, Arrays
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError

MAX_WEIGHTS = 200_000_000
# Of the weights, for each chain: position, its backup, momentum, gradient, the stiffest direction,
# and two that pass.
COPIES = 7
_PASS_BYTES = 2**28
# Work is counted in weights × rows. Below this much, a pass mostly waits for the framework.
_LITTLE_WORK = 2e6
_LEAST_ROWS = 64


class Network:
    """The mean loss near w*, over all rows or a minibatch, in passes that fit in memory."""

    def __init__(
        self,
        model: Model,
        data: tuple[Tree, Tree],
        loss: str | Loss,
        labels: str,
        batch_size: int | None,
        rng: np.random.Generator,
    ) -> None:
        self.arrays: Arrays = model
        self.model, self._rng = model, rng
        self.sizes = [tensor.size for tensor in model.centre()]
        self.dim = sum(self.sizes)
        inputs, targets = _loaded(model, data, needs_targets=labels == "data")
        self._inputs = inputs
        self.n_rows = n = len(leaves(inputs)[0])

        row_bytes = self._row_bytes(inputs)
        work = self.dim + 2 * row_bytes
        together = work * n <= _LITTLE_WORK / 2
        self.small = work * n <= 2 * _LITTLE_WORK
        self.chains = 8 if together else 4 if self.dim < 20_000 else 2
        self._check_memory()
        fitting = _power_of_two(_PASS_BYTES / row_bytes / (self.chains if together else 1)) // 2
        self.pass_rows = min(n, batch_size or max(1, fitting))
        self._least_rows = batch_size or max(_LEAST_ROWS, _power_of_two(_LITTLE_WORK / work))
        self._order = rng.permutation(n)

        def outputs() -> Iterator[tuple[slice, Tree]]:
            for start in range(0, n, self.pass_rows):
                rows = slice(start, start + self.pass_rows)
                yield rows, model.outputs(self._take(inputs, rows))

        function, targets = loss_and_targets(model, loss, labels, inputs, targets, outputs)
        losses = model.join([function(out, self._take(targets, rows)) for rows, out in outputs()])
        self.losses = model.numpy(losses)
        if (bad := np.flatnonzero(~np.isfinite(self.losses))).size:
            raise InputError(
                f"loss: it is {self.losses[bad[0]]} at the given weights on row {bad[0]:,} "
                f"({len(bad):,} of {n:,} rows); look for NaN in the data and the weights"
            )
        self.loss = float(self.losses.mean())
        self._function, self._data = function, (inputs, targets, losses)
        self._whole = self._take(self._data, slice(0, self.pass_rows))
        model.prepare(function, self._whole, self.chains if together else 0)

    def rows_for(self, wanted: float) -> int:
        """Few different sizes, since JAX compiles each. Most rows cost about as much as all."""
        units = _power_of_two(wanted / self._least_rows)
        if units >= 4 and wanted <= 0.75 * units * self._least_rows:
            units = units * 3 // 4
        rows = units * self._least_rows
        return rows if rows <= 0.65 * self.n_rows else self.n_rows

    def draw_rows(self, count: int) -> Ints | None:
        """Runs of a fixed shuffle. Each is drawn afresh, so it cannot depend on the position."""
        if count == self.n_rows:
            return None
        starts = self._rng.integers(self.n_rows, size=(self.chains, 1))
        return self._order.take(starts + np.arange(count), mode="wrap")

    def gradient(self, x: Array, nbeta: float, rows: Ints | None) -> tuple[Array, Array]:
        count, size = self.n_rows if rows is None else rows.shape[1], self.pass_rows
        for start in range(0, count, size):
            part = slice(start, start + size)
            if rows is None:
                batch = self._take(self._data, part) if start else self._whole
            else:
                batch = self._take(self._data, rows[:, part])
            more_energy, more = self.model.gradient(x, batch, nbeta / count, rows is None)
            if start == 0:
                energy, gradient = more_energy, more
            else:
                energy += more_energy
                gradient += more
        return energy, gradient

    def rounding(self) -> float:
        """The error of L − L(w*): what moving each weight by its last digits, both ways, shows."""
        model, x = self.model, self.last_digits()
        rows = self.draw_rows(self.rows_for(4096))
        rises = sum(model.numpy(self.gradient(moved, 1, rows)[0]) for moved in (x, -x)) / 2
        return float(np.sqrt(np.mean(rises**2)))

    def last_digits(self) -> Array:
        """For each chain, a random move as small as the weights' rounding."""
        model = self.model
        centre = np.concatenate([tensor.ravel() for tensor in model.centre()])
        return model.normal((self.chains, self.dim)) * model.array(2 * model.eps * centre)

    def inputs(self, rows: Ints | slice) -> Tree:
        return self._take(self._inputs, rows)

    def plain_rise(self, offset: Array, rows: Ints) -> float:
        """L(w* + offset) − L(w*) on some rows, by plain calls of the model."""
        rise = 0.0
        for start in range(0, len(rows), self.pass_rows):
            inputs, targets, before = self._take(self._data, rows[start : start + self.pass_rows])
            losses = self._function(self.model.outputs(inputs, offset), targets)
            rise += self.model.numpy(losses - before).sum()
        return rise / len(rows)

    def _take(self, tree: Tree, rows: Ints | slice) -> Tree:
        return each(lambda array: self.model.take(array, rows), tree)

    def _row_bytes(self, inputs: Tree) -> float:
        few, more = (self._take(inputs, np.arange(count) % self.n_rows) for count in (2, 4))
        try:
            self.model.empty_caches(few)
            return max(4, (self.model.saved_bytes(more) - self.model.saved_bytes(few)) / 2)
        except MODEL_ERRORS as error:
            if isinstance(error, InputError):
                raise
            shapes = each(lambda array: tuple(array.shape), inputs)
            raise InputError(
                f"model: it fails on rows of the inputs, whose shape is {shapes}: "
                f"{str(error).strip().partition(chr(10))[0]}"
            ) from error

    def _check_memory(self) -> None:
        dim, model = self.dim, self.model
        needed, free = COPIES * (self.chains + 1) * dim * model.itemsize, model.free_bytes()
        if dim > MAX_WEIGHTS or needed > free:
            raise InputError(
                f"model: {dim:,} weights would move and need {needed / 2**30:.1f} GiB; the limits "
                f"are {MAX_WEIGHTS:,} and the {free / 2**30:.1f} GiB that are free, so name fewer "
                "with `only`"
            )


def _loaded(model: Model, data: Any, needs_targets: bool) -> tuple[Tree, Tree]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(
            "data: give (inputs, targets), or a PyTorch Dataset or DataLoader of pairs"
        )
    parts: Tree = (data[0], () if data[1] is None and not needs_targets else data[1])
    # Lists of numbers are arrays, not trees.
    parts = tuple(
        np.array(part) if isinstance(part, list) and all(map(np.isscalar, leaves(part))) else part
        for part in parts
    )
    for array in leaves(parts):
        if not getattr(array, "shape", ()) or getattr(getattr(array, "dtype", 0), "kind", "") in [
            *"OSU"
        ]:
            raise InputError(
                f"data: it holds a {type(array).__name__} that is no array of numbers; give "
                "inputs and targets with one row for each sample"
            )
    lengths = [array.shape[0] for array in leaves(parts)]
    if len(set(lengths)) != 1:
        raise InputError(f"data: its arrays have {lengths} rows; give each the same number")
    if lengths[0] < 2:
        raise InputError(f"data: it has {lengths[0]} rows; give at least 2")
    inputs, targets = each(model.load, parts)
    return inputs, targets


def _power_of_two(least: float) -> int:
    return 1 << max(0, math.ceil(math.log2(max(least, 1))))
