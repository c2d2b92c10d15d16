"""How a measurement can end, and how close a converged one is meant to be. Needs no Numba."""

from enum import IntEnum
from typing import Any


class Outcome(IntEnum):
    """The numbers are stored in cubes."""

    CONVERGED = 0
    NOT_FLAT = 1
    DISAGREEMENT = 2
    NO_ZERO = 3
    ROUNDING = 4
    NOT_ANALYTIC = 5


def tolerance(rlct: Any) -> Any:
    """2% + 0.02, of a number or an array. Multiplicity m adds up to 2(m−1)/log t below λ."""
    return 0.02 * abs(rlct) + 0.02
