"""The singular fluctuation ν = (β/2)·Σᵢ Var(ℓᵢ), where ℓᵢ is row i's loss and β = nβ/n.

The chains are independent, so the variance of a row's loss over the chains at one moment is an
unbiased estimate of Var(ℓᵢ), however slowly they move. It takes one pass without a gradient in each
block, on a batch of rows that all the chains share, and nothing has to be kept for each row.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.samplers.kinetic import reductions
from learnbounds.samplers.kinetic.outcome import LlcEstimate, Measured
from learnbounds.samplers.kinetic.sampler import KineticSampler, Observer
from learnbounds.samplers.kinetic.target import Array, Arrays
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS, CHECKS
from learnbounds.samplers.kinetic.trace import DrawBlock, make_trace

if TYPE_CHECKING:
    import xarray as xr


def fluctuation_observer(sampler: KineticSampler) -> Observer:
    target = sampler.posterior.target

    def observe(position: Array) -> Array:
        losses = target.shared_row_losses(position, sampler.tuner.batch_size)
        return target.arrays.compile(_mean_squared_deviations)(losses)

    return Observer(observe, gap=BLOCK_STEPS)


def trace_with_fluctuation(blocks: Sequence[DrawBlock], sampler: KineticSampler) -> "xr.Dataset":
    """Label blocks that were taken with the `fluctuation_observer`."""
    chains = sampler.posterior.target.chains
    deviations = np.reshape([block.observed for block in blocks], (-1, chains)).T
    fluctuation = sampler.posterior.nbeta / 2 * deviations * chains / (chains - 1)
    return make_trace(blocks, sampler.posterior).assign(
        fluctuation=(
            ("chain", "draw"),
            np.repeat(fluctuation, BLOCK_STEPS, axis=1),
            {"long_name": "the chain's term of the singular fluctuation"},
        )
    )


def singular_fluctuation(trace: "xr.Dataset", energy: LlcEstimate) -> Measured[float]:
    """Return ν, given the estimate from the same trace. It is NaN if the trace is very short."""
    if trace.sizes["draw"] < CHECKS.min_blocks * BLOCK_STEPS:
        return Measured(math.nan, math.nan)
    terms = reductions.block_means(trace, "fluctuation")
    chains = len(terms)
    # Variances grow with the temperature, which the minibatches have raised.
    value = float(terms.mean()) / (1 + reductions.minibatch_heat(trace))
    # The chains' terms share their mean, which takes the worth of one chain.
    se = reductions.standard_error(terms) * math.sqrt(chains / (chains - 1))
    return Measured(value, math.hypot(se, value * reductions.relative_bias(trace, energy)))


def _mean_squared_deviations(arrays: Arrays, losses: Array) -> Array:
    """Map (rows, chains) to (1, chains)."""
    return ((losses - losses.mean(1)[:, None]) ** 2).mean(0)[None]
