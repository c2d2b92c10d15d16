"""The inverse temperatures that lead from the prior to the target."""

import math

import numpy as np

from learnbounds.support.arrays import Floats


def ladder_span(strength: Floats | float, hidden_dim: Floats | int, prior_sd: float) -> Floats:
    """About how many e-folds the variance of an entry of AB shrinks by, from prior to target.

    `strength` is t, or n. The span is at least 2, even for a target close to the prior.
    """
    prior_variance = hidden_dim * prior_sd**4 + prior_sd**2
    return np.log(math.e**2 + strength * prior_variance)


def ladder(span: float, rungs_per_efold: float) -> Floats:
    """β from exactly 0 to exactly 1: even steps while the prior rules, then even ratios."""
    # NumPy's log and expm1 round differently on different processors.
    span = round(span, 6)
    steps = np.linspace(0, span, math.ceil(span * rungs_per_efold) + 1)
    rises = np.array([math.expm1(step) for step in steps])
    return rises / rises[-1]
