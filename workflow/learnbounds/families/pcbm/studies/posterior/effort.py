"""How much work goes into a data set. The study's cost reads this too, without Numba."""

import math
from typing import Any

from learnbounds.samplers.ladder import ladder_span
from learnbounds.support.arrays import Floats

# WAIC's sum over rows is exact up to this many rows. Beyond that it is an unbiased estimate from
# this many.
MAX_ROWS = 1000
# The generalization error of each data set is averaged over this many new points.
TEST_POINTS = 64
# A chain takes this many sweeps at the posterior before any draw is kept.
SETTLING_SWEEPS = 20
# The basis is changed once in this many sweeps.
BASIS_PERIOD = 4

# The predictive uses one state in this many sweeps, and at most `_MAX_DRAWS` from all chains.
_THINNING = 8
_MAX_DRAWS = 8192
# The ladder has this many rungs in each e-fold for every kept sweep, but no fewer than the next.
_RUNGS_PER_SWEEP = 0.3
_MIN_RUNGS_PER_EFOLD = 60


def annealing_span(size: Any, input_dim: Any, hidden_dim: Any, prior_sd: float) -> Floats:
    """The ladder must reach the largest eigenvalue of XᵀX, which is far above n if n < N."""
    return ladder_span((size**0.5 + input_dim**0.5) ** 2, hidden_dim, prior_sd)


def rungs_per_efold(sweeps: int, prior_sd: float) -> float:
    """Longer runs anneal more slowly too, so that raising `sweeps` helps with every check.

    Under a wide prior the weights settle abruptly, which also needs a finer ladder.
    """
    return max(_MIN_RUNGS_PER_EFOLD, _RUNGS_PER_SWEEP * sweeps) * math.sqrt(max(prior_sd, 1))


def draws_per_chain(sweeps: int, chains: int) -> int:
    """How many states of a chain enter the predictive. It is even, so that it can be halved."""
    return 2 * max(1, min(sweeps // _THINNING, _MAX_DRAWS // chains) // 2)
