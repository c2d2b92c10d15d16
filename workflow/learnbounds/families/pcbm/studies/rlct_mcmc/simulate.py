"""The `rlct_mcmc` simulation: t·E[K]/2 under the density ∝ exp(−tK/2)·prior."""

import math

import numpy as np

from learnbounds.families.pcbm.simulation.gibbs import GibbsChains, advance, start_chains
from learnbounds.families.pcbm.studies.rlct_mcmc import effort as effort
from learnbounds.samplers.diagnostics import diagnose, rank_rhat
from learnbounds.samplers.ladder import ladder, ladder_span
from learnbounds.samplers.lanes import LANES
from learnbounds.support.arrays import Floats

# Compiled code cannot be interrupted, so a long run returns to Python this often.
_SWEEPS_PER_CALL = 2048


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
    """The mean of tK/2 with its standard error and diagnostics; each chain starts from the prior.

    `truth` is [A⁰B⁰; B₂⁰], which is all of the true network that K depends on.
    """
    targets = np.broadcast_to(truth, (LANES, *truth.shape))
    weights = np.full((LANES, truth.shape[1]), inverse_temperature)
    span = float(ladder_span(inverse_temperature, tacit_dim + concept_dim, prior_sd))
    warm_up = np.append(
        ladder(span, effort.rungs_per_efold(sweeps)), np.ones(effort.SETTLING_SWEEPS)
    )
    batches = []
    for _ in range(math.ceil(chains / LANES)):
        state = start_chains(targets, weights, tacit_dim, concept_dim, prior_sd, rng)
        advance(state, warm_up, 1, rng)
        batches.append(_trace(state, sweeps, rng))
    traces, scatter = (np.concatenate(parts)[:chains] for parts in zip(*batches, strict=True))
    effective_blocks, rhat = diagnose(traces)
    variance = traces.var(ddof=1)
    values = {
        "rlct_estimate": traces.mean(),
        "rlct_estimate_se": np.sqrt(variance / effective_blocks),
        "ess": effective_blocks * (1 + scatter.mean() / variance) if variance else chains * sweeps,
        "rhat": rhat,
        "rhat_rank": rank_rhat(traces),
    }
    return {name: float(value) for name, value in values.items()}


def _trace(state: GibbsChains, sweeps: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Each lane's tK/2 as means of blocks of sweeps, and its variance within those blocks."""
    block = math.ceil(sweeps / effort.MAX_TRACE_LENGTH)
    means, scatter = np.empty((LANES, math.ceil(sweeps / block))), np.zeros(LANES)
    blocks_per_call = math.ceil(_SWEEPS_PER_CALL / block)
    for start in range(0, means.shape[1], blocks_per_call):
        part = means[:, start : start + blocks_per_call]
        run = advance(state, np.ones(part.shape[1] * block), effort.BASIS_PERIOD, rng)
        blocks = run.energies.reshape(LANES, -1, block)
        part[...] = blocks.mean(axis=2)
        if block > 1:
            scatter += blocks.var(axis=2).sum(axis=1)
    return means, scatter / means.shape[1]
