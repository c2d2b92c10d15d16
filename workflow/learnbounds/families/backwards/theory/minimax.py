"""The exact minimax error of the hard class, and the sample size at which it is one half.

The best decoder is right when the head keeps its signs and order and the tail keeps its signs.
These are independent, so their hazards −log P add. Both depend on n only through the
signal-to-noise ratio (SNR) of their weakest coordinate, which is kept in logs.

The tail's two weakest coordinates have the same SNR x. The second of them starts a geometric
sequence x, x√2, 2x, … In this module, `lead` is the head's log SNR less the tail's.
"""

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import erf, log_ndtr

from learnbounds.families.backwards.theory.hard_moments import LOG2, Moments
from learnbounds.families.backwards.theory.head_order import log_head_hazard
from learnbounds.support.arrays import Floats, Ints

_CHUNK = 1 << 16
# Below this SNR, −log Φ(x) = log 2 − x·√(2/π) to 10⁻¹⁴.
_LOG_FAINT = np.log(1e-7)
# Near the half-way point, a head this far above the tail makes no errors in float64 …
_LOG_FAR = 6.0
# … and neither do tail coordinates past this many.
_LONG_TAIL = 16
# At this log SNR a sign never flips in float64, so a larger one is capped here.
_LOG_CERTAIN = 10
# At this SNR the chance of a flip has underflowed to 0.
_NEVER_FLIPS = 40
# A factor of e⁻⁴⁰, about 10⁻¹⁷, is lost in rounding.
_NEGLIGIBLE_NATS = 40
# Below this log SNR, log 2Φ(x) is proportional to x, to rounding.
_LOG_LINEAR = -100
# The half-way SNR is sought from this value up to one of the next two. The second is for a tail of
# at most one coordinate, where the SNR is the head's.
_LOWEST_HALF_WAY = 0.1
_HIGHEST_TAIL_HALF_WAY = 20.0
_HIGHEST_HEAD_HALF_WAY = 1e5
_ROOT_TOLERANCE = 1e-13


def minimax_hazard(moments: Moments, sigma: Floats, n_samples: Floats) -> Floats:
    """−log P(the best decoder finds the mean)."""
    log_head, log_tail = _log_unit_snrs(moments)
    log_gain = np.log(n_samples) / 2 - np.log(sigma)
    grids = np.broadcast_arrays(log_head, log_tail, log_gain, moments.rank, moments.tail_size)
    hazard = np.empty(grids[0].shape)
    for start in range(0, hazard.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        head, tail, gain, rank, tail_size = (grid.flat[part] for grid in grids)
        hazard.reshape(-1)[part] = (
            np.exp(log_head_hazard(head + gain, rank, tail_size == 0))
            + np.where(tail_size > 0, _sign_hazard(tail + gain), 0)
            + _sequence_hazard(tail + gain, tail_size - 1)
        )
    return hazard


def log_n_minimax(moments: Moments, sigma: Floats) -> Floats:
    """log of the real n at which the minimax error is one half."""
    log_head, log_tail, rank, tail_size = np.broadcast_arrays(
        *_log_unit_snrs(moments), moments.rank, moments.tail_size
    )
    lead = log_head - log_tail
    far = (tail_size >= 2) & (lead > _LOG_FAR)
    sizes = np.arange(2, _LONG_TAIL + 1)
    tail_only = _half_way_log_snr(np.full(sizes.shape, _LOG_FAR), np.ones_like(sizes), sizes)

    log_snr = np.empty(lead.shape)
    log_snr[far] = tail_only[np.minimum(tail_size[far], _LONG_TAIL) - 2]
    log_snr[~far] = _half_way_log_snr(lead[~far], rank[~far], tail_size[~far])
    return 2 * (log_snr - np.where(tail_size >= 2, log_tail, log_head) + np.log(sigma))


def _log_unit_snrs(moments: Moments) -> tuple[Floats, Floats]:
    """log SNR of the weakest coordinate of the head and of the tail, at n = σ = 1."""
    head = -moments.smallest_head_level * LOG2 - np.log(moments.depth + 1)
    tail = (1 - moments.input_dim) * LOG2 + moments.log_shrinkage - np.log(moments.tail_variance)
    return head / 2, tail / 2


def _sign_hazard(log_snr: Floats) -> Floats:
    return -log_ndtr(np.exp(np.minimum(log_snr, _LOG_CERTAIN)))


def _sequence_hazard(log_snr: Floats, count: Ints) -> Floats:
    """The summed sign hazards of `count` coordinates with SNRs x, x√2, 2x, …"""
    # The first `faint` coordinates have a hazard that is linear in x, and so a closed sum.
    faint = np.clip(np.floor((_LOG_FAINT - log_snr) / (LOG2 / 2)), 0, np.maximum(count, 0))
    first = np.exp(np.minimum(log_snr, _LOG_CERTAIN))
    snr = np.exp(np.minimum(log_snr + faint * LOG2 / 2, _LOG_CERTAIN))
    hazard = faint * LOG2 - np.sqrt(2 / np.pi) * (snr - first) / (np.sqrt(2) - 1)

    # The others are added one by one, in the cells that are still `live`.
    left = count - faint
    live = np.flatnonzero((left > 0) & (snr < _NEVER_FLIPS))
    while live.size:
        hazard[live] -= log_ndtr(snr[live])
        snr[live] *= np.sqrt(2)
        left[live] -= 1
        chance_remains = hazard[live] < _NEGLIGIBLE_NATS
        next_term_matters = snr[live] ** 2 < first[live] ** 2 + 2 * _NEGLIGIBLE_NATS
        live = live[(left[live] > 0) & chance_remains & next_term_matters]
    return hazard


def _half_way_log_snr(lead: Floats, rank: Ints, tail_size: Ints) -> Floats:
    """log SNR at P = ½: the tail's where it has two or more coordinates, else the head's."""
    lowest = np.full(lead.shape, np.log(_LOWEST_HALF_WAY))
    highest = np.log(np.where(tail_size >= 2, _HIGHEST_TAIL_HALF_WAY, _HIGHEST_HEAD_HALF_WAY))
    found = find_root(
        _imbalance,
        (lowest, highest),
        args=(lead, rank, tail_size),
        tolerances={"xatol": _ROOT_TOLERANCE},
    )
    if not found.success.all():
        raise ArithmeticError("the half-way sample size did not converge")
    return found.x


def _imbalance(log_snr: Floats, lead: Floats, rank: Ints, tail_size: Ints) -> Floats:
    """Return a function of the SNR that is zero where P = ½.

    A tail of one coordinate is right half of the time with no data at all, so in a deep network P
    stays within rounding of ½ for hundreds of decades of n. So this compares, in logs, the
    other hazards with that coordinate's advantage over a coin, log 2Φ(x).
    """
    log_head = np.where(tail_size >= 2, log_snr + lead, log_snr)
    log_tail = np.select([tail_size >= 2, tail_size == 1], [log_snr, log_snr - lead], _LOG_CERTAIN)
    with np.errstate(divide="ignore"):
        log_rest = np.log(_sequence_hazard(log_tail, tail_size - 1))
    log_hazard = np.logaddexp(log_head_hazard(log_head, rank, tail_size == 0), log_rest)
    bounded = np.clip(log_tail, _LOG_LINEAR, _LOG_CERTAIN)
    log_advantage = np.log(np.log1p(erf(np.exp(bounded) / np.sqrt(2))))
    log_advantage = log_advantage + np.minimum(log_tail - _LOG_LINEAR, 0)
    return log_hazard - log_advantage
