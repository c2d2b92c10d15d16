"""How long the deep chains anneal, and where they start. It needs no Numba."""

from typing import Any

import numpy as np

# A chain takes this many sweeps at the final temperature before any draw is kept.
SETTLING_SWEEPS = 100
# The ladder has one rung in each e-fold for this many kept sweeps, but no fewer than the next.
_SWEEPS_PER_RUNG = 100
_MIN_RUNGS_PER_EFOLD = 20


def rungs_per_efold(sweeps: int) -> float:
    """Longer runs anneal more slowly too, so that raising `sweeps` also frees a stuck chain."""
    return max(_MIN_RUNGS_PER_EFOLD, sweeps / _SWEEPS_PER_RUNG)


def log_gain(width: Any, prior_sd: Any) -> Any:
    """The most that a layer with `width` inputs, drawn from the prior, adds to a log variance."""
    return np.log(np.maximum(width * prior_sd**2, 1))
