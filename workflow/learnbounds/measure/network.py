"""A user's network, data and loss, as the kinetic sampler's target. It names no framework."""

import math
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, Protocol, TypeAlias

import numpy as np

from learnbounds.measure.losses import loss_and_targets
from learnbounds.measure.trees import Tree, each, leaves
from learnbounds.samplers.kinetic.kernel import Array, Arrays
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

Loss: TypeAlias = Callable[[Tree, Tree], Array]

MAX_WEIGHTS = 200_000_000
# Of the weights, for each chain: position, its backup, momentum, gradient, the stiffest direction,
# and two that pass.
COPIES = 7
_PASS_BYTES = 2**28
# Work is counted in weights × rows. Below this much, a pass mostly waits for the framework.
_LITTLE_WORK = 2e6
_LEAST_ROWS = 64


class Model(Arrays, Protocol):
    """A framework's view of the model. A batch is (inputs, targets, each row's loss at w*)."""

    eps: float
    itemsize: int

    def centre(self) -> Iterator[Floats]:
        """The tensors of w* that move."""

    def free_bytes(self) -> int: ...

    def load(self, array: Any) -> Array:
        """Data as the framework's array, with floats in the model's precision."""

    def take(self, array: Array, rows: Ints | slice) -> Array:
        """Rows of loaded data, on the model's device."""

    def outputs(self, inputs: Tree) -> Tree:
        """At w*."""

    def log_softmax(self, logits: Array) -> Array:
        """Along the last axis."""

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        """For each row of a matrix."""

    def saved_bytes(self, inputs: Tree) -> int:
        """What a pass keeps for its gradient."""

    def prepare(self, loss: Loss, batch: Tree, together: int) -> None:
        """Get ready for `gradient`: of that many chains at once, or with 0 of one after another."""

    def gradient(self, x: Array, batch: Tree, scale: float, shared: bool) -> tuple[Array, Array]:
        """`scale` times each chain's summed rise in loss, and its gradient.

        Unless it is `shared`, the batch has a first axis of chains.
        """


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
        self._model, self._rng = model, rng
        self.dim = sum(tensor.size for tensor in model.centre())
        inputs, targets = _loaded(model, data, needs_targets=labels == "data")
        self.n_rows = n = len(leaves(inputs)[0])

        row_bytes = self._row_bytes(inputs)
        work = self.dim + 2 * row_bytes
        together = work * n <= _LITTLE_WORK / 2
        self.small = work * n <= 2 * _LITTLE_WORK
        self.chains = 8 if together else 4 if self.dim < 20_000 else 2
        self._check_memory()
        fitting = _power_of_two(_PASS_BYTES / row_bytes / (self.chains if together else 1)) // 2
        self._pass_rows = min(n, batch_size or max(1, fitting))
        self._least_rows = batch_size or max(_LEAST_ROWS, _power_of_two(_LITTLE_WORK / work))
        self._order = rng.permutation(n)

        def outputs() -> Iterator[tuple[slice, Tree]]:
            for start in range(0, n, self._pass_rows):
                rows = slice(start, start + self._pass_rows)
                yield rows, model.outputs(self._take(inputs, rows))

        function, targets = loss_and_targets(model, loss, labels, targets, outputs)
        losses = model.join([function(out, self._take(targets, rows)) for rows, out in outputs()])
        self._losses = model.numpy(losses)
        if (bad := np.flatnonzero(~np.isfinite(self._losses))).size:
            raise InputError(
                f"loss: it is {self._losses[bad[0]]} at the given weights on row {bad[0]:,} "
                f"({len(bad):,} of {n:,} rows); look for NaN in the data and the weights"
            )
        self.loss = float(self._losses.mean())
        self._data = (inputs, targets, losses)
        self._whole = self._take(self._data, slice(0, self._pass_rows))
        model.prepare(function, self._whole, self.chains if together else 0)
        self._check_gradient()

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
        count, size = self.n_rows if rows is None else rows.shape[1], self._pass_rows
        for start in range(0, count, size):
            part = slice(start, start + size)
            if rows is None:
                batch = self._take(self._data, part) if start else self._whole
            else:
                batch = self._take(self._data, rows[:, part])
            more_energy, more = self._model.gradient(x, batch, nbeta / count, rows is None)
            if start == 0:
                energy, gradient = more_energy, more
            else:
                energy += more_energy
                gradient += more
        return energy, gradient

    def rounding(self) -> float:
        """The error of L − L(w*): what moving each weight by its last digits, both ways, shows."""
        model = self._model
        centre = np.concatenate([tensor.ravel() for tensor in model.centre()])
        x = model.normal((self.chains, len(centre))) * model.array(2 * model.eps * centre)
        rows = self.draw_rows(self.rows_for(4096))
        rises = sum(model.numpy(self.gradient(moved, 1, rows)[0]) for moved in (x, -x)) / 2
        return float(np.sqrt(np.mean(rises**2)))

    def check_slope(self, localization: float) -> None:
        """Chains that follow a false gradient sample another density, and pass every check."""
        model, rows = self._model, self.draw_rows(self.rows_for(1))
        x, move = (model.normal((self.chains, self.dim)) / math.sqrt(localization) for _ in "xm")
        for size in (1e-3, 1e-2):
            (low, left), (high, right) = (
                self.gradient(x / 10 + side * size * move, 1, rows) for side in (-1, 1)
            )
            found = model.numpy(high) - model.numpy(low)
            promised = size * model.numpy(model.dots(left + right, move))
            rounding = 10 * model.eps * (abs(self._losses).mean() + abs(model.numpy(low)))
            if not abs(found - promised).sum() > (0.1 * abs(found) + rounding).sum():
                return
        raise InputError(
            "model: its gradient is not that of its loss; look for detach, stop_gradient or "
            "rounding, and leave the weights before them out with `only`"
        )

    def _take(self, tree: Tree, rows: Ints | slice) -> Tree:
        return each(lambda array: self._model.take(array, rows), tree)

    def _row_bytes(self, inputs: Tree) -> float:
        few, more = (self._take(inputs, np.arange(count) % self.n_rows) for count in (2, 4))
        try:
            return max(4, (self._model.saved_bytes(more) - self._model.saved_bytes(few)) / 2)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            if isinstance(error, InputError):
                raise
            shapes = each(lambda array: tuple(array.shape), inputs)
            raise InputError(
                f"model: it fails on rows of the inputs, whose shape is {shapes}: "
                f"{str(error).strip().partition(chr(10))[0]}"
            ) from error

    def _check_memory(self) -> None:
        dim, model = self.dim, self._model
        needed, free = COPIES * (self.chains + 1) * dim * model.itemsize, model.free_bytes()
        if dim > MAX_WEIGHTS or needed > free:
            raise InputError(
                f"model: {dim:,} weights would move and need {needed / 2**30:.1f} GiB; the limits "
                f"are {MAX_WEIGHTS:,} and the {free / 2**30:.1f} GiB that are free, so name fewer "
                "with `only`"
            )

    def _check_gradient(self) -> None:
        """At w* any batch must give the losses that were noted, and a finite gradient."""
        model = self._model
        origin = model.array(np.zeros((self.chains, self.dim)))
        rise, gradient = self.gradient(origin, 1, self.draw_rows(self.rows_for(1)))
        if not np.isfinite(model.numpy((gradient * 0).sum(-1))).all():
            raise InputError(
                "loss: its gradient is NaN or infinite at the given weights; look for a root, "
                "norm or logarithm of 0"
            )
        if abs(model.numpy(rise)).max() > math.sqrt(model.eps) * (abs(self._losses).mean() + 0.01):
            raise InputError(
                "model: a row's loss changes from pass to pass, or with the other rows of its "
                "batch; turn off what is random in inference, and let batch norm keep statistics"
            )


def chosen(names: Sequence[str], only: str | Sequence[str] | None) -> set[str]:
    """The names that `only` matches, as a glob or as the name of a layer."""
    if only is None:
        return set(names)
    patterns = list(only) if isinstance(only, list | tuple | set) else [only]
    found: set[str] = set()
    for pattern in patterns or [only]:
        matches = {
            name
            for name in names
            if isinstance(pattern, str)
            and (fnmatchcase(name, pattern) or f"{name}.".startswith(f"{pattern}."))
        }
        if not matches:
            listed = ", ".join(names[:12]) + ", …" * (len(names) > 12)
            raise InputError(
                f"only: {pattern!r} matches no weight that can move; choose from {listed}"
            )
        found |= matches
    return found


def own_scale(tensors: Iterator[Floats]) -> float:
    """The γ at which the localizing normal moves a matrix about as far as its own norm.

    That is (rows + columns)/(largest singular value)², as a geometric mean over the weights in
    matrices. Vectors count only if there is no matrix, and a norm of 1 stands in if all are 0.
    """
    ranked = []
    for tensor in tensors:
        # A convolution has its outputs first in PyTorch and last in JAX.
        shape = tensor.shape or (1,)
        side = max(shape[0], shape[-1], key=lambda size: min(size, tensor.size / size))
        matrix = tensor.reshape(side, -1) if side == shape[0] else tensor.reshape(-1, side)
        squared = _squared_norm(matrix)
        rank = (squared > 0, min(matrix.shape) > 1)
        ranked.append((rank, math.log(sum(matrix.shape) / (squared or 1)), tensor.size))
    best = max(rank for rank, _, _ in ranked)
    logs, sizes = zip(*(rest for rank, *rest in ranked if rank == best), strict=True)
    return math.exp(np.average(logs, weights=sizes))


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


def _squared_norm(matrix: Floats) -> float:
    """The square of the largest singular value, by power iteration."""
    vector, squared = np.random.default_rng(0).normal(size=matrix.shape[1:2]), 0.0
    for _ in range(20):
        vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
        squared = float(np.linalg.norm(vector))
    return squared
