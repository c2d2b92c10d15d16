"""The inverse temperatures that lead from the prior to the target."""

import math

import numpy as np

from learnbounds.support.arrays import Floats

# NumPy's log differs between processors in the last digit, so a span is rounded before it is used.
SPAN_DECIMALS = 6


def ladder_span(strength: Floats | float, hidden_dim: Floats | int, prior_sd: float) -> Floats:
    """About how many e-folds the variance of an entry of AB shrinks by, from prior to target.

    `strength` is the inverse temperature t, or the sample size n. The span is at least 2, even for
    a target that is close to the prior.
    """
    prior_variance = hidden_dim * prior_sd**4 + prior_sd**2
    return np.log(math.e**2 + strength * prior_variance)


def ladder(span: float, rungs_per_efold: float) -> Floats:
    """The inverse temperatures β, from exactly 0 to exactly 1.

    They rise by equal steps while the prior dominates, and by equal ratios after that.
    """
    span = round(span, SPAN_DECIMALS)
    exponents = np.linspace(0, span, math.ceil(span * rungs_per_efold) + 1)
    # NumPy's expm1 differs between processors too, so the standard library's is used.
    rises = np.array([math.expm1(exponent) for exponent in exponents])
    return rises / rises[-1]
