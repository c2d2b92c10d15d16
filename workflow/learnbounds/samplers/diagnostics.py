"""Whether Markov chains agree, and how many independent draws they are worth.

Traces have the shape (..., chains, draws). Each chain is cut in two, so that a drift within a chain
shows as a disagreement between its halves.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.support.arrays import Bools, Floats

# Ranking costs as much as cheap sampling, so long chains are thinned before they are ranked. About
# this many draws are kept of each chain, and more of each if there are fewer than the usual chains.
_RANKED_DRAWS = 1000
_USUAL_CHAINS = 8


class Diagnostics(NamedTuple):
    """The effective sample size of the mean, and split R̂."""

    ess: Floats
    rhat: Floats


def diagnose(traces: Floats) -> Diagnostics:
    """The effective sample size of the mean, and split R̂.

    The autocorrelations are pooled over the half chains and summed by Geyer's initial monotone
    sequence. The size is capped at the number of draws, since a Gibbs sampler's correlations are
    not negative. A constant trace has nothing to converge to, and counts as independent draws.
    """
    halves = _split_in_halves(traces)
    length = halves.shape[-1]
    means = halves.mean(axis=-1, keepdims=True)
    autocovariance = _mean_autocovariance(halves - means)
    within_variance = autocovariance[..., :1] * length / (length - 1)
    overall_variance = autocovariance[..., :1] + means.var(axis=-2, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        autocorrelation = 1 - (within_variance - autocovariance) / overall_variance
        rhat = np.sqrt(overall_variance / within_variance)[..., 0]
    autocorrelation[..., 0] = 1
    time = _autocorrelation_time(autocorrelation)
    constant = _is_constant(traces)
    chains, draws = traces.shape[-2:]
    return Diagnostics(
        ess=chains * draws / np.where(constant, 1, np.maximum(time, 1)),
        rhat=np.where(constant, 1, rhat),
    )


def rank_rhat(traces: Floats) -> Floats:
    """The rank-normalised, folded R̂ of Vehtari et al. (2021), as arviz-stats computes it.

    Split R̂ compares only the chains' means, so it passes a chain that is frozen near the mean.
    This compares their spreads too. Long chains are thinned evenly, and a single chain is compared
    with itself in quarters.
    """
    from arviz_stats.base import array_stats  # It takes a second to import.

    chains, draws = traces.shape[-2:]
    stride = draws * min(chains, _USUAL_CHAINS) // (_USUAL_CHAINS * _RANKED_DRAWS)
    thinned = traces[..., :: max(1, stride)]
    if chains == 1:
        thinned = _split_in_halves(thinned)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(_is_constant(traces), 1, array_stats.rhat(thinned, method="rank"))


def _split_in_halves(traces: Floats) -> Floats:
    """Twice as many chains of half the length. The middle draw of an odd length is left out."""
    length = traces.shape[-1] // 2
    return np.concatenate([traces[..., :length], traces[..., -length:]], axis=-2)


def _mean_autocovariance(centred: Floats) -> Floats:
    """The autocovariance at each lag, averaged over the chains, by the fast Fourier transform."""
    length = centred.shape[-1]
    # Padding to twice the length keeps the end of a chain from wrapping round to its start.
    padded_length = 2 ** (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(centred, padded_length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=-2)
    autocovariance: Floats = np.fft.irfft(power, padded_length)[..., :length] / length
    return autocovariance


def _autocorrelation_time(autocorrelation: Floats) -> Floats:
    """Geyer's estimate: sum the lags in pairs, which may neither rise nor fall below 0."""
    pairs = autocorrelation[..., 0:-1:2] + autocorrelation[..., 1::2]
    time: Floats = 2 * np.minimum.accumulate(pairs, axis=-1).clip(min=0).sum(axis=-1) - 1
    return time


def _is_constant(traces: Floats) -> Bools:
    return np.asarray((traces == traces[..., :1, :1]).all(axis=(-2, -1)))
