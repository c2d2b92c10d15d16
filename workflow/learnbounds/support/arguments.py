"""Checks on the arguments of the public formulas."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# A drawn seed is below this, so that it survives as a float: in a cube, in JSON or on a page.
_DRAWN_SEEDS = 2**53


def whole(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if not (_is_finite(value) and value == int(value) and low <= value <= high):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name}: {value!r} is not possible; give a whole number {span}")
    return int(value)


def plain_seed(seed: Any) -> Any:
    """A whole number drawn from `seed` if it is a NumPy generator, or else `seed` unchecked."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(_DRAWN_SEEDS))
    return seed


def positive(name: str, value: Any) -> float:
    """`value` as a float, if it is finite and above 0."""
    if not (_is_finite(value) and value > 0):
        raise InputError(f"{name}: {value!r} is not possible; give a finite number above 0")
    return float(value)


def finite_array(name: str, value: ArrayLike, ndim: int) -> Floats:
    """`value` as a float array, if it is finite and has `ndim` dimensions."""
    kind = "vector" if ndim == 1 else "matrix"
    try:
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name}: give a {kind} of numbers") from None
    if array.ndim != ndim:
        raise InputError(f"{name}: its shape is {array.shape}; give a {kind}")
    if not np.isfinite(array).all():
        raise InputError(f"{name}: it holds NaN or infinity; give finite numbers")
    return array


def true_weights(a: ArrayLike, b: ArrayLike, concept_dim: int) -> tuple[Floats, Floats, int]:
    """A PCBM's A (M×H), B (H×N) and number of concepts, if they fit together."""
    a = finite_array("a", a, 2)
    b = finite_array("b", b, 2)
    hidden = a.shape[1]
    if len(b) != hidden:
        raise InputError(f"b: it has {len(b)} rows; give one for each of a's {hidden} columns")
    return a, b, whole("concept_dim", concept_dim, 0, hidden)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
