"""How long the tempered chains run. The study's cost reads this too, without Numba."""

# A chain takes this many sweeps at the final temperature before any draw is kept.
SETTLING_SWEEPS = 200
# The basis is changed once in this many sweeps. A change costs about as much as a sweep, and K
# hardly depends on the basis.
BASIS_PERIOD = 16
# A longer chain is stored as the means of blocks of sweeps, so that memory stays bounded.
MAX_TRACE_LENGTH = 2**16

# The ladder has one rung in each e-fold for this many kept sweeps, within the two limits below.
_SWEEPS_PER_RUNG = 125
_MIN_RUNGS_PER_EFOLD = 40
_MAX_RUNGS_PER_EFOLD = 4000


def rungs_per_efold(sweeps: int) -> float:
    """Longer runs anneal more slowly too, so that raising `sweeps` also frees a stuck chain."""
    return min(max(_MIN_RUNGS_PER_EFOLD, sweeps / _SWEEPS_PER_RUNG), _MAX_RUNGS_PER_EFOLD)
