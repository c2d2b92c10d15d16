"""How long the tempered chains run. The study's cost reads this too, without Numba."""

# At the final temperature, before any draw is kept.
SETTLING_SWEEPS = 200
# A change of basis costs about as much as a sweep, and K hardly depends on the basis.
BASIS_PERIOD = 16
# A longer chain is stored as the means of blocks of sweeps, so that memory stays bounded.
MAX_TRACE_LENGTH = 2**16


def rungs_per_efold(sweeps: int) -> float:
    """Longer runs anneal more slowly too, so that raising `sweeps` also frees a stuck chain."""
    return min(max(40, sweeps / 125), 4000)
