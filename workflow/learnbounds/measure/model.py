"""What `measure_llc` needs of a framework, and which of a model's weights move."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, Protocol, TypeAlias

import numpy as np

from learnbounds.measure.trees import Tree, leaves
from learnbounds.samplers.kinetic.kernel import Array, Arrays
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

Loss: TypeAlias = Callable[[Tree, Tree], Array]
# Random numbers of a given shape.
Noise: TypeAlias = Callable[[tuple[int, ...]], Floats]
# What frameworks raise for a wrong shape or type.
MODEL_ERRORS = (RuntimeError, TypeError, ValueError, IndexError)


class Model(Arrays, Protocol):
    """A framework's view of the model. A batch is (inputs, targets, each row's loss at w*)."""

    eps: float
    itemsize: int
    # Whether they move or not.
    n_trainable: int
    # Of the tensors in `centre`.
    names: list[str]
    # Whether the framework's own losses always take the classes on the last axis.
    classes_come_last: bool

    def centre(self) -> Iterator[Floats]:
        """The tensors of w* that move. A complex number counts as two real ones."""

    def free_bytes(self) -> int: ...

    def load(self, array: Any) -> Array:
        """Data as the framework's array, with floats in the model's precision."""

    def take(self, array: Array, rows: Ints | slice) -> Array:
        """A copy of rows of loaded data, on the model's device."""

    def outputs(self, inputs: Tree, offset: Array | None = None) -> Tree:
        """By a plain call of the model, at w* or with `offset` added to the moving weights."""

    def noisy_outputs(self, inputs: Tree, noise: Noise) -> Tree:
        """By a plain call, with noise on every trainable weight, whether it moves or not."""

    def own_loss(self, inputs: Tree, labels: Array) -> float | None:
        """What the model itself makes of labels, if it takes any."""

    def class_axis(self, inputs: Tree) -> int | None:
        """The axis of the logits that has the classes, if the model's layers show it."""

    def classes_last(self, array: Array) -> Array:
        """With the second axis moved to the end."""

    def log_softmax(self, logits: Array, axis: int = -1) -> Array: ...

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        """For each row of a matrix."""

    def empty_caches(self, inputs: Tree) -> None:
        """Make the model forget what it has computed from its weights in earlier calls."""

    def saved_bytes(self, inputs: Tree) -> int:
        """What a pass keeps for its gradient."""

    def prepare(self, loss: Loss, batch: Tree, together: int) -> None:
        """Get ready for `gradient`: of that many chains at once, or with 0 of one after another."""

    def try_another_way(self) -> bool:
        """Go on to a slower way to compute `gradient`, if one is left."""

    def gradient(self, x: Array, batch: Tree, scale: float, shared: bool) -> tuple[Array, Array]:
        """`scale` times each chain's summed rise in loss, and its gradient.

        Unless it is `shared`, the batch has a first axis of chains.
        """


def as_matrix(model: Model, outputs: Tree, count: int) -> Floats:
    """The real numbers among the outputs, with a row for each of `count` rows of the inputs."""
    outputs = getattr(outputs, "logits", outputs)
    if hasattr(outputs, "__dict__") and not hasattr(outputs, "shape"):
        outputs = [leaves(outputs), vars(outputs)]
    columns = [
        model.numpy(part).reshape(count, -1)
        for part in leaves(outputs)
        if tuple(getattr(part, "shape", ()))[:1] == (count,)
    ]
    return np.hstack(columns) if columns else np.zeros((count, 1))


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
            raise InputError(
                f"only: {pattern!r} matches no weight that can move; choose from {listed(names)}"
            )
        found |= matches
    return found


def listed(names: Sequence[str]) -> str:
    """The first few, for a message."""
    most = 12
    return ", ".join([*names[:most], "…"] if len(names) > most else names)
