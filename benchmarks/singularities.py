"""Models whose learning coefficient is known, as JAX functions."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import learnbounds as lb
from learnbounds.samplers.general.verdict import tolerance

_INPUTS = np.linspace(0.15, 2, 10)


class Known(NamedTuple):
    residuals: Callable[[Any], Any]
    dim: int
    rlct: float
    multiplicity: int = 1
    options: Mapping[str, Any] = {}

    def measure(self, **options: Any) -> Any:
        return lb.measure_rlct(self.residuals, self.dim, progress=False, **self.options, **options)

    def miss(self, value: float, t: float, margin: float = 0) -> float:
        """How far `value` ± `margin` reaches, in tolerances. A multiplicity only lowers it."""
        above = tolerance(self.rlct)
        below = above + 2 * (self.multiplicity - 1) / math.log(t)
        return float(
            max((value + margin - self.rlct) / above, (self.rlct - value + margin) / below)
        )


def tanh_units(count: int) -> Known:
    """Σ a·tanh(bx) against 0 (Aoyagi and Watanabe 2005)."""
    root = math.isqrt(count)
    return Known(
        lambda w: jnp.tanh(_INPUTS[:, None] * w[count:]) @ w[:count] / math.sqrt(len(_INPUTS)),
        2 * count,
        (root**2 + root + count) / (4 * root + 2),
        1 + (root**2 == count),
    )


def linear_layers(widths: Sequence[int], rank: int) -> Known:
    truth = np.eye(widths[-1], widths[0]) * (np.arange(widths[0]) < rank)
    sizes = [inner * outer for inner, outer in pairwise(widths)]

    def residuals(w: Any) -> Any:
        first, *others = jnp.split(w, np.cumsum(sizes[:-1]))
        product = first.reshape(widths[1], -1)
        for layer, width in zip(others, widths[2:], strict=True):
            product = layer.reshape(width, -1) @ product
        return (product - truth).ravel()

    return Known(residuals, sum(sizes), *lb.deep_linear_rlct(widths, rank))


def formula(
    residuals: Callable[..., Any], rlct: float, multiplicity: int = 1, **options: Any
) -> Known:
    """From a function that has an argument for each weight."""
    dim = residuals.__code__.co_argcount
    return Known(
        lambda w: jnp.atleast_1d(jnp.array(residuals(*w))), dim, rlct, multiplicity, options
    )


# A sum of pure powers has λ = min(1, Σ 1/power)/2, and separate residuals add.
MODELS = {
    "x − 1, y + 2": formula(lambda x, y: [x - 1, y + 2], 1),
    "x²⁰": formula(lambda x: x**20, 1 / 40),
    "xy³z⁵": formula(lambda x, y, z: x * y**3 * z**5, 1 / 10),
    "w⁴x⁵y⁶z⁷": formula(lambda w, x, y, z: w**4 * x**5 * y**6 * z**7, 1 / 14),
    "wxyz": formula(lambda w, x, y, z: w * x * y * z, 1 / 2, 4),
    "x² − y³": formula(lambda x, y: x**2 - y**3, 5 / 12),
    "x² + y³ + z⁷": formula(lambda x, y, z: x**2 + y**3 + z**7, 41 / 84),
    "u² − v³, wx², y, z⁴": formula(
        lambda u, v, w, x, y, z: [u**2 - v**3, w * x**2, y, z**4], 31 / 24
    ),
    "(x − 10)² − (y + 10)³": formula(lambda x, y: (x - 10) ** 2 - (y + 10) ** 3, 5 / 12),
    "x(x − 5)²": formula(lambda x: x * (x - 5) ** 2, 1 / 4),
    "xy², within 0.001 of (0, 1)": formula(
        lambda x, y: x * y**2, 1 / 2, center=[0, 1], radius=1e-3
    ),
    "10⁸(x − 1), 10⁻⁹(y − 1)²": formula(lambda x, y: [1e8 * (x - 1), 1e-9 * (y - 1) ** 2], 3 / 4),
    "10¹²x² − y³": formula(lambda x, y: 1e12 * x**2 - y**3, 5 / 12),
    "1 − cos x, eʸ − 1 − y": formula(lambda x, y: [1 - jnp.cos(x), jnp.exp(y) - 1 - y], 1 / 2),
    **{f"{count} tanh units": tanh_units(count) for count in (2, 3, 4, 5, 6, 7, 16)},
    "4 tanh units against tanh 3x": Known(
        lambda w: jnp.tanh(_INPUTS[:, None] * w[4:]) @ w[:4] - np.tanh(3 * _INPUTS), 8, 5 / 3
    ),
    "linear 6, 4, 5; rank 2": linear_layers([6, 4, 5], 2),
    "linear 2, 2, 2, 2, 2, 2, 2; rank 1": linear_layers([2] * 7, 1),
    "linear 4, 3, 3, 3, 4; rank 1": linear_layers([4, 3, 3, 3, 4], 1),
    "linear 5, 5, 5; rank 0": linear_layers([5, 5, 5], 0),
    "linear 10, 5, 10; rank 2": linear_layers([10, 5, 10], 2),
    "linear 10, 10, 10; rank 4": linear_layers([10, 10, 10], 4),
    "linear 10, 20, 10; rank 4": linear_layers([10, 20, 10], 4),
    "linear 6, 5, 5, 5, 6; rank 1": linear_layers([6, 5, 5, 5, 6], 1),
}
