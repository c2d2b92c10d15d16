"""How a measurement can end, and how close a converged one is meant to be. It needs no Numba."""

from enum import IntEnum
from typing import Any

_RELATIVE_TOLERANCE = 0.02
_ABSOLUTE_TOLERANCE = 0.02


class Outcome(IntEnum):
    """How a measurement ended. Cubes store these numbers, so they must not change."""

    CONVERGED = 0
    NOT_FLAT = 1  # The curve of the mean energy still moves with t.
    DISAGREEMENT = 2  # The populations of particles disagree.
    NO_ZERO = 3  # The residuals never reach zero.
    ROUNDING = 4  # Rounding error took over before the curve was flat.
    NOT_ANALYTIC = 5  # The residuals have a kink or a flat region.


def tolerance(rlct: Any) -> Any:
    """How far from λ a converged estimate may lie: 2% + 0.02, of a number or an array.

    With multiplicity m, an estimate may lie up to 2(m−1)/log t further below λ.
    """
    return _RELATIVE_TOLERANCE * abs(rlct) + _ABSOLUTE_TOLERANCE
