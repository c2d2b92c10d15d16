"""The chance that noise leaves the head's signs and order intact.

With r independent z_k ~ N(μ_k, 1) whose means are b, b√2, 2b, …, that is
P(0 < z₁ < z₂ < … < z_r). When the head is `tied` (r = p) the means are b, b, b√2, … and the
first two may come in either order.

For a large b, P comes from the chances that single neighbours swap. For a smaller b it is
interpolated in a table of nested integrals, which has a Chebyshev series for each octave of b.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import log_ndtr, ndtr, owens_t

from learnbounds.support.arrays import Bools, Floats, Ints

# From this b on, two swaps at once are rarer than one by a factor of 10⁻¹¹.
_SEPARATED = 12.0
# Below the table's lowest octave, P differs from its value there by less than 10⁻¹².
_OCTAVES = 48
# Further coordinates are either far apart, or come after P has fallen below 10⁻²⁰.
_MAX_RANK = 48
# A coordinate with a larger mean is out of order with probability below 10⁻¹⁶.
_MAX_MEAN = 40.0
# The integrals run over this many panels of this width, which reach 10 past `_MAX_MEAN`.
_PANELS = 25
_PANEL_WIDTH = 2.0
# The number of Gauss–Legendre nodes in a panel, and of Chebyshev nodes in an octave.
_NODES = 16
# log b is capped here, so that b² does not overflow.
_MAX_LOG_SNR = 200
# P is kept above this, so that its log is finite.
_LEAST_CHANCE = 1e-300
# For a chance p whose log is below this, −log(1 − p) equals p to rounding.
_LOG_TINY_CHANCE = -100
# Past this margin, the factor for a tied pair has reached its limit, and its terms would underflow.
_MAX_TIED_MARGIN = 20
# Past this margin, the swaps of later pairs add nothing to that of the first.
_FIRST_PAIR_DOMINATES = 10


def log_head_hazard(log_snr: Floats, rank: Ints, tied: Bools) -> Floats:
    """log(−log P) at b = exp(`log_snr`), for flat arrays.

    This form keeps 1 − P accurate in relative terms, however small it is.
    """
    snr = np.exp(np.minimum(log_snr, _MAX_LOG_SNR))
    levels = np.where(tied, rank - 1, rank)  # The number of distinct means.
    result = np.empty(snr.shape)

    signs_only = levels == 1
    result[signs_only] = np.log(rank[signs_only]) + _log_hazard(log_ndtr(-snr[signs_only]))
    apart = ~signs_only & (snr >= _SEPARATED)
    result[apart] = _log_hazard(_log_single_swaps(snr[apart], levels[apart], tied[apart]))
    for tie in (False, True):
        close = ~signs_only & ~apart & (tied == tie)
        if close.any():
            intact = _interpolate(_table(tie), log_snr[close], rank[close])
            result[close] = np.log(-np.log(np.maximum(intact, _LEAST_CHANCE)))
    return result


def _log_hazard(log_error: Floats) -> Floats:
    """Return log(−log(1 − p)) from log p."""
    error = np.exp(np.maximum(log_error, _LOG_TINY_CHANCE))
    return log_error + np.log(-np.log1p(-error) / error)


def _log_single_swaps(snr: Floats, levels: Ints, tied: Bools) -> Floats:
    """log of the summed chances that one neighbouring pair swaps. Sign flips are far rarer."""
    margin = snr * (1 - np.sqrt(0.5))
    total = log_ndtr(-margin)
    # Either of a tied pair can overtake the next one up; those events have correlation ½.
    capped = np.minimum(margin[tied], _MAX_TIED_MARGIN)
    total[tied] += np.log1p(2 * owens_t(capped, 1 / np.sqrt(3)) / ndtr(-capped))
    for step in (1, 2):
        matters = (levels >= step + 2) & (margin < _FIRST_PAIR_DOMINATES)
        total[matters] = np.logaddexp(total[matters], log_ndtr(-margin[matters] * 2 ** (step / 2)))
    return total


@cache
def _table(tied: bool) -> Floats:
    """Chebyshev coefficients of P in log b, indexed by degree, rank and octave."""
    points = chebyshev.chebpts1(_NODES)
    snr = _SEPARATED * np.exp2(np.arange(-_OCTAVES, 0)[:, None] + (points + 1) / 2)
    values = _nested_integrals(snr.ravel(), tied).reshape(-1, _OCTAVES, _NODES)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(points, _NODES - 1))
    return np.ascontiguousarray(np.einsum("dn,ron->dro", to_coefficients, values))


def _nested_integrals(snr: Floats, tied: bool) -> Floats:
    """P for every rank at once, integrating upward from the smallest coordinate."""
    points, weights = legendre.leggauss(_NODES)
    z = _PANEL_WIDTH * (np.arange(_PANELS)[:, None] + (points + 1) / 2)
    basis = np.linalg.inv(legendre.legvander(points, _NODES - 1))
    running_integral = legendre.legval(points, legendre.legint(basis, lbnd=-1))

    # `below[b, z]` is the chance that the coordinates so far are in order, in (0, z). A tied pair
    # may come in either order, which doubles it.
    below = np.full((len(snr), *z.shape), 2.0 if tied else 1.0)
    intact = np.ones((_MAX_RANK + 1, len(snr)))
    last_lowest = 2 if tied else 1  # The last coordinate whose mean is b.
    for rank in range(1, _MAX_RANK + 1):
        means = snr * 2 ** (max(rank - last_lowest, 0) / 2)
        live = slice(np.searchsorted(means, _MAX_MEAN))
        density = np.exp(-((z - means[live, None, None]) ** 2) / 2) * below[live]
        density *= _PANEL_WIDTH / 2 / np.sqrt(2 * np.pi)
        # This avoids BLAS, whose rounding can vary with the number of threads.
        panels = np.einsum("bpn,n->bp", density, weights)
        before = np.cumsum(panels, axis=1) - panels
        below[live] = before[..., None] + np.einsum("bpn,nm->bpm", density, running_integral)
        intact[rank] = intact[rank - 1]
        intact[rank, live] = panels.sum(axis=1)
    return intact


def _interpolate(table: Floats, log_snr: Floats, rank: Ints) -> Floats:
    position = np.clip((log_snr - np.log(_SEPARATED)) / np.log(2) + _OCTAVES, 0, _OCTAVES)
    octave = np.minimum(position.astype(np.int64), _OCTAVES - 1)
    coefficients = table[:, np.minimum(rank, _MAX_RANK), octave]
    return chebyshev.chebval(2 * (position - octave) - 1, coefficients, tensor=False)
