"""What the sampler needs of a loss and of an array library.

Positions, momenta and gradients have the shape (chains, weights). They are arrays of the target's
own framework, and stay on its device.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from learnbounds.support.arrays import Floats, Ints

Array: TypeAlias = Any


class Arrays(Protocol):
    """The operations that a framework must offer, besides arithmetic, `mean`, `max` and `clip`."""

    def array(self, values: Floats) -> Array:
        """Put NumPy values on the model's device, in the model's precision."""

    def numpy(self, array: Array) -> Floats:
        """Fetch an array from the device, in float64."""

    def join(self, arrays: Sequence[Array]) -> Array:
        """Concatenate arrays along their first axis, without waiting for the device."""

    def normal(self, shape: tuple[int, int]) -> Array:
        """Draw standard normal numbers."""

    def add_product(self, array: Array, left: Array, right: Array) -> Array:
        """Return array + left·right. This may overwrite `array`."""

    def dots(self, left: Array, right: Array) -> Array:
        """Return the dot product of each row of `left` with the same row of `right`."""

    def tanh(self, array: Array) -> Array: ...

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Bind these `Arrays` as the first argument of `function`, and compile it if possible."""


class Target(Protocol):
    """A mean loss L over `n_rows` rows of data, as a function of the `dim` weights that move.

    `loss` is L(w*), and `chains` is the number of chains that it evaluates in each call.
    `allows_batch_friction` says whether `gradient` can take `previous`. `overhead_rows` is the
    cost of a step that does not grow with its batch, as a number of rows that cost as much.
    """

    arrays: Arrays
    dim: int
    n_rows: int
    loss: float
    allows_batch_friction: bool
    overhead_rows: float

    @property
    def chains(self) -> int: ...

    def rows_for(self, wanted: float) -> int:
        """Return the batch size to use when at least `wanted` rows are needed."""

    def draw_rows(self, count: int) -> Ints | None:
        """Draw a minibatch of `count` rows for each chain. None stands for all the rows."""

    def gradient(
        self, x: Array, nbeta: float, rows: Ints | None, previous: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each chain's energy nβ·(L(w* + x) − L(w*)) on those rows, and its gradient.

        Given the `previous` position, the gradient includes the friction of `batch_friction.py`.
        """

    def shared_row_losses(self, x: Array, count: int) -> Array:
        """Draw `count` rows, and return the loss of each at w* + x, as (rows, chains)."""


def fetch_together(arrays: Arrays, vectors: Mapping[str, Array]) -> dict[str, Floats]:
    """Fetch named vectors in one transfer, since each transfer waits for the device."""
    joined = arrays.numpy(arrays.join(list(vectors.values())))
    ends = np.cumsum([len(vector) for vector in vectors.values()])
    return dict(zip(vectors, np.split(joined, ends[:-1]), strict=True))


class LocalPosterior:
    """The density that the chains sample: a target, the localization γ, and the present nβ."""

    def __init__(self, target: Target, localization: float, nbeta: float) -> None:
        self.target = target
        self.localization = localization
        self.nbeta = nbeta
        # The localization again, on the device, where the compiled functions need it.
        self.gamma = target.arrays.array(np.array(localization))

    def energy_gradient(self, position: Array, rows: Ints | None) -> Array:
        """Return the gradient of the energy, which leaves out the localizing term."""
        _, gradient = self.target.gradient(position, self.nbeta, rows)
        return gradient
