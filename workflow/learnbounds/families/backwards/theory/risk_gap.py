"""The excess risk of a wrong mean, in logs, since a plain difference of erfs would round to 0."""

import numpy as np
from scipy.special import erfcx, log_ndtr, logsumexp

from learnbounds.families.backwards.theory.hard_moments import LOG2, Moments
from learnbounds.support.arrays import Floats

_LOG10 = np.log(10)
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
# The density's log changes by about h·max(x, 1) across a slice. Up to this it is flat to rounding.
_FLAT = 1e-17
# Up to this change the slice is integrated, since the two tails would nearly cancel.
_NARROW = 0.5
_QUADRATURE_NODES = 6


def log_normal_slice(edge: Floats, log_share: Floats) -> Floats:
    """log[Φ(h − x) − Φ(−x)] for x = `edge` > 0 and h = x·exp(`log_share`) ≤ x."""
    edge, log_share = np.broadcast_arrays(edge, log_share)
    width = edge * np.exp(log_share)
    result = np.array(np.log(edge) + log_share - edge**2 / 2 - _LOG_ROOT_2PI)
    log_change = width * np.maximum(edge, 1)

    # A narrow slice is φ(x)·h times the mean of exp(xt − t²/2) over 0 < t < h.
    narrow = (log_change > _FLAT) & (log_change <= _NARROW)
    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODES)
    steps = width[narrow, None] * (nodes + 1) / 2
    result[narrow] += logsumexp(steps * (edge[narrow, None] - steps / 2), axis=1, b=weights / 2)

    wide = log_change > _NARROW
    x = edge[wide]
    h = width[wide]
    tail_ratio = erfcx(x / np.sqrt(2)) / erfcx((x - h) / np.sqrt(2)) * np.exp(-h * (x - h / 2))
    result[wide] = log_ndtr(h - x) + np.log1p(-tail_ratio)
    return result


def risk_gaps(moments: Moments, sigma: Floats) -> dict[str, Floats]:
    """log₁₀ of the paper's gap, of its two approximations, and of the true smallest gap."""
    p = moments.input_dim
    d = moments.depth
    r = moments.rank
    spread = sigma * np.sqrt(moments.score_variance)
    edge = moments.squared_norm / spread
    log_norm = np.log(moments.squared_norm)
    # A wrong mean loses the least signal by flipping its smallest entry, or by swapping the two
    # smallest distinct entries of the head.
    log_flip = moments.log_shrinkage + (2 - p) * LOG2
    level = moments.smallest_head_level
    log_swap = np.where(level >= 2, 2 * np.log(np.sqrt(2) - 1) - level * LOG2, np.inf)
    simple = (2 - p) * LOG2 - 2 * d * np.log(p) - np.log(sigma * np.sqrt(d + 7 / 5))  # Eq. 134
    logs = {
        "log10_risk_gap": log_normal_slice(edge, log_flip - log_norm),
        "log10_risk_gap_linear": log_flip - np.log(spread) - _LOG_ROOT_2PI,
        "log10_risk_gap_simple": np.where(
            (p >= 3) & (2 * r <= p + 2), simple - _LOG_ROOT_2PI, np.nan
        ),
        "log10_risk_gap_true": log_normal_slice(edge, np.minimum(log_flip, log_swap) - log_norm),
    }
    return {name: values / _LOG10 for name, values in logs.items()}
