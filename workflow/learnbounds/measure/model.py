"""What `measure_llc` needs of a framework. `jax_model.py` and `torch_model.py` provide it.

A *plain call* evaluates the model as its user would, after changing the weights. `gradient` may
take a faster route, and `guard.py` checks that the two agree.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from learnbounds.measure.trees import Tree, leaves, map_leaves
from learnbounds.samplers.kinetic.target import Array, Arrays
from learnbounds.support.arrays import Floats, Ints

# Maps the outputs and the targets to one loss for each row.
Loss: TypeAlias = Callable[[Tree, Tree], Array]
# Draws random numbers of a given shape.
Noise: TypeAlias = Callable[[tuple[int, ...]], Floats]
# What frameworks raise for a wrong shape or type.
MODEL_ERRORS = (RuntimeError, TypeError, ValueError, IndexError)


class LossBatch(NamedTuple):
    """Some rows of the data, with the loss that each of them has at w*."""

    inputs: Tree
    targets: Tree
    trained_losses: Array


class Model(Arrays, Protocol):
    """A user's model, together with the array operations of its framework.

    Attributes
    ----------
    eps, itemsize
        The machine epsilon and the size in bytes of the floats in which the model is sampled.
    n_trainable
        The number of trainable weights, whether they move or not.
    names
        The names of the tensors that move, in the order of `centre`.
    classes_come_last
        Whether the framework's own losses always take the classes on the last axis.
    """

    eps: float
    itemsize: int
    n_trainable: int
    names: list[str]
    classes_come_last: bool

    def centre(self) -> Iterator[Floats]:
        """Yield the tensors of w* that move. A complex number counts as two real ones."""

    def free_bytes(self) -> int:
        """Return the free memory of the model's device."""

    def load(self, array: Any) -> Array:
        """Convert data to an array for `take`, with floats in the model's precision."""

    def take(self, array: Array, rows: Ints | slice) -> Array:
        """Copy rows of loaded data to the model's device."""

    def outputs(self, inputs: Tree, offset: Array | None = None) -> Tree:
        """Make a plain call, at w* or with `offset` added to the moving weights."""

    def noisy_outputs(self, inputs: Tree, noise: Noise) -> Tree:
        """Make a plain call with noise on every trainable weight, whether it moves or not."""

    def own_loss(self, inputs: Tree, labels: Array) -> float | None:
        """Return the loss that the model itself computes from labels, if it takes any."""

    def class_axis(self, inputs: Tree) -> int | None:
        """Return the axis of the logits that has the classes, if the model's layers show it."""

    def classes_last(self, array: Array) -> Array:
        """Move the second axis to the end."""

    def log_softmax(self, logits: Array, axis: int = -1) -> Array: ...

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        """Return the cross-entropy of each row of a matrix of logits."""

    def empty_caches(self, inputs: Tree) -> None:
        """Make the model forget what it has computed from its weights in earlier calls."""

    def saved_bytes(self, inputs: Tree) -> int:
        """Return the memory that a pass over these inputs keeps for its gradient."""

    def prepare(self, loss: Loss, batch: LossBatch, vectorized_chains: int) -> None:
        """Get ready for `gradient`, of so many chains at once, or with 0 of one after another."""

    def try_another_way(self) -> bool:
        """Switch to a slower way to compute `gradient`. Return False if none is left."""

    def gradient(
        self, x: Array, batch: LossBatch, scale: float, shared: bool
    ) -> tuple[Array, Array]:
        """Return `scale` times each chain's summed rise in loss at w* + x, and its gradient.

        Unless the batch is `shared` by all chains, its arrays have a first axis of chains.
        """


def as_matrix(model: Model, outputs: Tree, n_rows: int) -> Floats:
    """Collect the numbers among a model's outputs, with one row for each row of the inputs."""
    outputs = getattr(outputs, "logits", outputs)
    if hasattr(outputs, "__dict__") and not hasattr(outputs, "shape"):
        outputs = [leaves(outputs), vars(outputs)]
    columns = [
        model.numpy(part).reshape(n_rows, -1)
        for part in leaves(outputs)
        if tuple(getattr(part, "shape", ()))[:1] == (n_rows,)
    ]
    return np.hstack(columns) if columns else np.zeros((n_rows, 1))


def take_rows(model: Model, tree: Tree, rows: Ints | slice) -> Tree:
    """Copy the same rows of each array of a tree to the model's device."""
    return map_leaves(lambda array: model.take(array, rows), tree)


def first_line(error: BaseException) -> str:
    """Return the start of a framework's error, whose whole text can fill a page."""
    line, _, _ = str(error).strip().partition("\n")
    return line
