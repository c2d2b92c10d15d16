"""Whether Markov chains agree, and how many independent draws they are worth.

Traces are (..., chains, draws). Each chain is cut in two, so that a drift shows as disagreement.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.support.arrays import Bools, Floats

# Ranking costs as much as cheap sampling, so R̂ ranks about this many draws of each of 8 chains.
_RANKED_DRAWS = 1000


class Diagnostics(NamedTuple):
    ess: Floats
    rhat: Floats


def diagnose(traces: Floats) -> Diagnostics:
    """The effective sample size of the mean, and split R̂.

    The autocorrelations are pooled over the half chains and summed by Geyer's initial monotone
    sequence. The size is capped at the number of draws, since a Gibbs sampler's correlations are
    not negative. A constant trace has nothing to converge to, and counts as independent draws.
    """
    length = traces.shape[-1] // 2
    halves = np.concatenate([traces[..., :length], traces[..., -length:]], axis=-2)
    means = halves.mean(axis=-1, keepdims=True)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(halves - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    autocovariance = np.fft.irfft(power, padded)[..., :length] / length
    within = autocovariance[..., :1] * length / (length - 1)
    overall = autocovariance[..., :1] + means.var(axis=-2, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlation = 1 - (within - autocovariance) / overall
        rhat = np.sqrt(overall / within)[..., 0]
    correlation[..., 0] = 1
    pairs = correlation[..., 0 : length - 1 : 2] + correlation[..., 1::2]
    time = 2 * np.minimum.accumulate(pairs, axis=-1).clip(min=0).sum(axis=-1) - 1
    constant = _is_constant(traces)
    draws = traces.shape[-2] * traces.shape[-1]
    return Diagnostics(
        ess=draws / np.where(constant, 1, np.maximum(time, 1)), rhat=np.where(constant, 1, rhat)
    )


def rank_rhat(traces: Floats) -> Floats:
    """The rank-normalised, folded R̂ of Vehtari et al. (2021), as arviz-stats computes it.

    Split R̂ compares only the chains' means, so it passes a chain that is frozen near the mean.
    This compares their spreads too. Long chains are thinned evenly, and a single chain is compared
    with itself in quarters.
    """
    from arviz_stats.base import array_stats  # It takes a second to import.

    chains, draws = traces.shape[-2:]
    thinned = traces[..., :: max(1, draws * min(chains, 8) // (8 * _RANKED_DRAWS))]
    if chains == 1:
        half = thinned.shape[-1] // 2
        thinned = np.concatenate([thinned[..., :half], thinned[..., -half:]], axis=-2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(_is_constant(traces), 1, array_stats.rhat(thinned, method="rank"))


def _is_constant(traces: Floats) -> Bools:
    return np.asarray((traces == traces[..., :1, :1]).all(axis=(-2, -1)))
