"""How long the deep chains anneal, and where they start. Needs no Numba."""

from typing import Any

import numpy as np

# At the final temperature, before any draw is kept.
SETTLING_SWEEPS = 100


def rungs_per_efold(sweeps: int) -> float:
    """Longer runs anneal more slowly too, so that raising `sweeps` also frees a stuck chain."""
    return max(20, sweeps / 100)


def log_gain(width: Any, prior_sd: Any) -> Any:
    """At most this is added to the log variance of a signal by a layer drawn from the prior."""
    return np.log(np.maximum(width * prior_sd**2, 1))
