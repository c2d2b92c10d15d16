"""What `measure_llc` needs of a framework. `jax_model.py` and `torch_model.py` provide it.

A *plain call* evaluates the model as its user would, after changing the weights. `gradient` may
take a faster route, and `guard.py` checks that the two agree.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from learnbounds.measure.lazy_rows import LazyRows
from learnbounds.measure.trees import Tree, leaves, map_leaves, named_logits
from learnbounds.samplers.kinetic.batch_friction import BatchFriction
from learnbounds.samplers.kinetic.target import Array, Arrays
from learnbounds.support.arrays import Floats, Ints

# Maps the outputs and the targets to one loss for each row.
Loss: TypeAlias = Callable[[Tree, Tree], Array]
# Draws random numbers of a given shape.
Noise: TypeAlias = Callable[[tuple[int, ...]], Floats]
# What frameworks raise for a wrong shape or type.
MODEL_ERRORS = (RuntimeError, TypeError, ValueError, IndexError)

ONE_GRAPH_ADVICE = (
    "The model is called on a few rows at a time. If all the rows share something, such as one "
    "graph, keep that in the model, and give the rows' numbers as the inputs: "
    "`return network(features, edges)[rows]`"
)
INPUT_DERIVATIVE_ADVICE = (
    "Take derivatives by the input in the model's forward, after `x = x.requires_grad_()` and with "
    "`create_graph=True`, and return them for the loss to use"
)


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
    names, sizes
        The names of the tensors that move, in the order of `centre`, and how many numbers move in
        each.
    is_vectorized
        Whether `gradient` takes all the chains in one pass.
    compiles_each_shape
        Whether each new shape of the inputs costs a compilation.
    takes_labels
        Whether the framework's models may compute a loss of their own from `labels`.
    classes_come_last
        Whether the framework's own losses always take the classes on the last axis.
    """

    eps: float
    itemsize: int
    n_trainable: int
    names: list[str]
    sizes: list[int]
    is_vectorized: bool
    compiles_each_shape: bool
    takes_labels: bool
    classes_come_last: bool

    @property
    def is_accelerated(self) -> bool:
        """Whether the model is on a GPU or the like, and not on the CPU."""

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

    def trained_outputs(self, inputs: Tree) -> Tree:
        """Return the outputs at w* by the faster route of `gradient`, after `prepare`."""

    def own_loss(
        self, inputs: Tree, labels: Array | None, offset: Array | None = None
    ) -> float | None:
        """Return the loss that the model itself computes in a plain call, if it has one."""

    def class_axis(self, inputs: Tree) -> int | None:
        """Return the axis of the logits that has the classes, if the model's layers show it."""

    def classes_last(self, array: Array) -> Array:
        """Move the second axis to the end."""

    def log_softmax(self, logits: Array, axis: int = -1) -> Array: ...

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        """Return the cross-entropy of each row of a matrix of logits."""

    def slope(self, function: Callable[[Array], Array], at: Array) -> Array:
        """Return the gradient of a function of one array."""

    def empty_caches(self, inputs: Tree) -> None:
        """Make the model forget what it has computed from its weights in earlier calls."""

    def saved_bytes(self, inputs: Tree) -> int:
        """Return the memory that a pass over these inputs keeps for its gradient."""

    def prepare(self, loss: Loss, batch: LossBatch, vectorized_chains: int) -> None:
        """Get ready for `gradient`, of so many chains at once, or with 0 of one after another."""

    def try_another_way(self) -> bool:
        """Switch to a slower way to compute `gradient`. Return False if none is left."""

    def gradient(
        self, x: Array, batch: LossBatch, scale: float, shared: bool, friction: BatchFriction | None
    ) -> tuple[Array, Array]:
        """Return `scale` times each chain's summed rise in loss at w* + x, and its gradient.

        Unless the batch is `shared` by all chains, its arrays have a first axis of chains. With
        `friction`, each row's gradient is weighed by `batch_friction.row_factors`.
        """

    def losses(self, x: Array, batch: LossBatch, loss: Loss) -> Array:
        """Return any loss at w* + x by the route of `gradient`, as (values, chains).

        All chains share the batch. A loss with several values for each row is flattened.
        """


def as_matrix(model: Model, outputs: Tree, n_rows: int) -> Floats:
    """Collect the numbers among a model's outputs, with one row for each row of the inputs."""
    outputs = named_logits(outputs)
    if hasattr(outputs, "__dict__") and not hasattr(outputs, "shape"):
        outputs = [leaves(outputs), vars(outputs)]
    columns = [
        model.numpy(part).reshape(n_rows, -1)
        for part in leaves(outputs)
        if tuple(getattr(part, "shape", ()))[:1] == (n_rows,)
    ]
    if not columns and n_rows == 1:
        # A model that is called row by row may return nothing but its loss.
        scalars = (part for part in leaves(outputs) if getattr(part, "shape", None) == ())
        columns = [model.numpy(part).reshape(1, 1) for part in scalars]
    return np.hstack(columns) if columns else np.zeros((n_rows, 1))


def take_rows(model: Model, tree: Tree, rows: Ints | slice) -> Tree:
    """Copy the same rows of each array of a tree to the model's device."""

    def take(array: Array) -> Array:
        if isinstance(array, LazyRows):
            return model.take(array[rows], slice(None))
        return model.take(array, rows)

    return map_leaves(take, tree)


def is_about_derivatives(error: BaseException) -> bool:
    """Return whether PyTorch was asked for a derivative by something that it had not followed."""
    return any(words in str(error) for words in ("require grad", "differentiated Tensor"))


def first_line(error: BaseException) -> str:
    """Return the start of a framework's error, whose whole text can fill a page."""
    line, _, _ = str(error).strip().partition("\n")
    return line
