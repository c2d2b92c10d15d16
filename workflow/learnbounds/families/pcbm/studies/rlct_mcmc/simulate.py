"""The `rlct_mcmc` simulation: t·E[K]/2 under the density ∝ exp(−tK/2)·prior."""

import math
from typing import NamedTuple

import numpy as np

from learnbounds.families.pcbm.simulation.gibbs import GibbsChains, advance, start_chains
from learnbounds.families.pcbm.studies.rlct_mcmc import effort as effort
from learnbounds.samplers.diagnostics import diagnose, rank_rhat
from learnbounds.samplers.ladder import ladder, ladder_span
from learnbounds.samplers.lanes import LANES
from learnbounds.support.arrays import Floats

# Compiled code cannot be interrupted, so a long run returns to Python this often.
_SWEEPS_PER_CALL = 2048


class _EnergyTrace(NamedTuple):
    """The energy tK/2 of each chain, in blocks of sweeps. A short chain has blocks of one sweep."""

    block_means: Floats  # (chains, blocks)
    within_variance: Floats  # Each chain's mean variance within a block


def anneal_and_sample(
    truth: Floats,
    tacit_dim: int,
    concept_dim: int,
    rng: np.random.Generator,
    sweeps: int,
    chains: int,
    inverse_temperature: float,
    prior_sd: float,
) -> dict[str, float]:
    """The mean of tK/2, with its standard error and diagnostics.

    Each chain starts from the prior and anneals to t. `truth` is [A⁰B⁰; B₂⁰], which is all of the
    true network that K depends on.
    """
    targets = np.broadcast_to(truth, (LANES, *truth.shape))
    column_weights = np.full((LANES, truth.shape[1]), inverse_temperature)
    span = float(ladder_span(inverse_temperature, tacit_dim + concept_dim, prior_sd))
    warm_up = np.append(
        ladder(span, effort.rungs_per_efold(sweeps)), np.ones(effort.SETTLING_SWEEPS)
    )
    batches = []
    for _ in range(math.ceil(chains / LANES)):
        state = start_chains(targets, column_weights, tacit_dim, concept_dim, prior_sd, rng)
        advance(state, warm_up, 1, rng)
        batches.append(_sample(state, sweeps, rng))
    block_means = np.concatenate([batch.block_means for batch in batches])[:chains]
    within_variance = np.concatenate([batch.within_variance for batch in batches])[:chains]

    effective_blocks, rhat = diagnose(block_means)
    variance = block_means.var(ddof=1)
    # A block's mean is worth as many draws as its variance is smaller than a single draw's.
    ess = (
        effective_blocks * (1 + within_variance.mean() / variance) if variance else chains * sweeps
    )
    return {
        "rlct_estimate": float(block_means.mean()),
        "rlct_estimate_se": float(np.sqrt(variance / effective_blocks)),
        "ess": float(ess),
        "rhat": float(rhat),
        "rhat_rank": float(rank_rhat(block_means)),
    }


def _sample(state: GibbsChains, sweeps: int, rng: np.random.Generator) -> _EnergyTrace:
    """Run `LANES` chains at the final temperature, and record their energies."""
    block_length = math.ceil(sweeps / effort.MAX_TRACE_LENGTH)
    block_count = math.ceil(sweeps / block_length)
    blocks_per_call = math.ceil(_SWEEPS_PER_CALL / block_length)
    block_means = np.empty((LANES, block_count))
    summed_variances = np.zeros(LANES)
    for start in range(0, block_count, blocks_per_call):
        stop = min(start + blocks_per_call, block_count)
        draws = advance(state, np.ones((stop - start) * block_length), effort.BASIS_PERIOD, rng)
        blocks = draws.energies.reshape(LANES, -1, block_length)
        block_means[:, start:stop] = blocks.mean(axis=2)
        if block_length > 1:
            summed_variances += blocks.var(axis=2).sum(axis=1)
    return _EnergyTrace(block_means, summed_variances / block_count)
