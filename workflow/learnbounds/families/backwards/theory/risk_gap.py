"""The excess risk of a wrong mean, in logs: the plain difference of erfs is 0.0 in float64."""

import numpy as np
from scipy.special import erfcx, log_ndtr, logsumexp

from learnbounds.families.backwards.theory.hard_moments import LOG2, Moments
from learnbounds.support.arrays import Floats

_LOG10 = np.log(10)
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


def log_normal_slice(edge: Floats, log_share: Floats) -> Floats:
    """log[Φ(h − x) − Φ(−x)] for x = `edge` > 0 and h = x·exp(`log_share`) ≤ x."""
    edge, log_share = np.broadcast_arrays(edge, log_share)
    width = edge * np.exp(log_share)
    result = np.array(np.log(edge) + log_share - edge**2 / 2 - _LOG_ROOT_2PI)
    reach = width * np.maximum(edge, 1)

    # A narrow slice is φ(x)·h times the mean of exp(xt − t²/2) over 0 < t < h.
    narrow = (reach > 1e-17) & (reach <= 0.5)
    nodes, weights = np.polynomial.legendre.leggauss(6)
    steps = width[narrow, None] * (nodes + 1) / 2
    result[narrow] += logsumexp(steps * (edge[narrow, None] - steps / 2), axis=1, b=weights / 2)

    wide = reach > 0.5
    x, h = edge[wide], width[wide]
    tail_ratio = erfcx(x / np.sqrt(2)) / erfcx((x - h) / np.sqrt(2)) * np.exp(-h * (x - h / 2))
    result[wide] = log_ndtr(h - x) + np.log1p(-tail_ratio)
    return result


def risk_gaps(moments: Moments, sigma: Floats) -> dict[str, Floats]:
    """log₁₀ of the paper's gap, of its two approximations, and of the true smallest gap."""
    p, d, r = moments.input_dim, moments.depth, moments.rank
    spread = sigma * np.sqrt(moments.score_variance)
    edge, log_norm = moments.squared_norm / spread, np.log(moments.squared_norm)
    log_flip = moments.log_shrinkage + (2 - p) * LOG2
    level = moments.smallest_head_level
    log_swap = np.where(level >= 2, 2 * np.log(np.sqrt(2) - 1) - level * LOG2, np.inf)
    simple = (2 - p) * LOG2 - 2 * d * np.log(p) - np.log(sigma * np.sqrt(d + 7 / 5))
    logs = {
        "log10_risk_gap": log_normal_slice(edge, log_flip - log_norm),
        "log10_risk_gap_linear": log_flip - np.log(spread) - _LOG_ROOT_2PI,
        "log10_risk_gap_simple": np.where(
            (p >= 3) & (2 * r <= p + 2), simple - _LOG_ROOT_2PI, np.nan
        ),
        "log10_risk_gap_true": log_normal_slice(edge, np.minimum(log_flip, log_swap) - log_norm),
    }
    return {name: values / _LOG10 for name, values in logs.items()}
