"""The `rlct_mcmc` study: learning coefficients measured by tempered Gibbs sampling."""

import math
from typing import Annotated, Any

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import checks, costs, keys, sampling
from learnbounds.families.pcbm.studies.rlct_mcmc import effort
from learnbounds.samplers.ladder import ladder_span


def _is_low_under_the_prior(cells: Cells) -> Any:
    effective_t = cells["inverse_temperature"] * checks.prior_factor(cells)
    return effective_t < checks.needed_temperature(cells)


def _is_low(cells: Cells) -> Any:
    return cells["inverse_temperature"] < checks.needed_temperature(cells)


_CHECKS = (
    *checks.TEMPERED_CHAINS,
    checks.narrow_prior(_is_low_under_the_prior),
    checks.low_temperature(_is_low),
)


def _seconds(cells: Cells) -> Any:
    """The estimated time of a cell. `costs` says where the coefficients are checked."""
    sweeps = cells["sweeps"]
    hidden = costs.layer_widths(cells).hidden
    span = ladder_span(cells["inverse_temperature"], hidden, cells["prior_sd"])
    warm_up_sweeps = span * effort.rungs_per_efold(sweeps) + effort.SETTLING_SWEEPS
    warm_up = warm_up_sweeps * costs.batch_sweep_seconds(cells, basis_period=1, factorisations=1)
    kept_sweep = costs.batch_sweep_seconds(cells, effort.BASIS_PERIOD, factorisations=1) + 3e-7
    batches = math.ceil(cells["chains"] / costs.BATCH)
    return 3e-3 + costs.truth_seconds(cells) + batches * (warm_up + sweeps * kept_sweep)


def _megabytes(cells: Cells) -> Any:
    stored_draws = max(cells["chains"], costs.BATCH) * min(cells["sweeps"], effort.MAX_TRACE_LENGTH)
    return costs.JOB_MEGABYTES + costs.batch_megabytes(cells) + 1e-4 * stored_draws


@study(
    revision=1,
    chaotic=True,
    rule="estimate_rlct",
    where=keys.RANKS_FIT_REAL_OUTPUTS,
    limits=lambda values: sampling.check_precision("inverse_temperature", values),
    seconds=_seconds,
    megabytes=_megabytes,
    variables=sampling.TEMPERED_VARIABLES,
    checks=_CHECKS,
    headline=("rlct_estimate", "rlct_exact"),
    references=keys.REFERENCES,
)
def rlct_mcmc(
    seed: int,
    replicate: int,
    *,
    input_dim: sampling.InputDim,
    output_dim: sampling.OutputDim,
    tacit_dim: sampling.TacitDim,
    concept_dim: sampling.ConceptDim,
    true_rank: sampling.TrueRank,
    concept_rank: sampling.ConceptRank = None,
    sweeps: Annotated[int, Setting(sampling.SWEEPS_MEANING, 10, 10**10)] = 5000,
    chains: Annotated[int, Setting("independent chains", 1, 1024)] = 8,
    inverse_temperature: Annotated[
        float, Setting("inverse temperature", 0.01, 1e14, symbol="t")
    ] = 1e8,
    prior_sd: sampling.PriorSd = 1,
) -> dict[str, float]:
    """Sampled learning coefficients of partial concept bottleneck models.

    This measures the learning coefficient λ of a linear PCBM by Gibbs sampling, with no formula for
    it. The estimate is the mean of tK/2 under the density ∝ exp(−tK/2)·prior, where
    K = ‖AB − A⁰B⁰‖² + ‖B₂ − B₂⁰‖². It tends to λ as the inverse temperature t grows, and is low by
    about (m−1)/log t, where m is the multiplicity. Its standard error covers sampling noise alone.

    The truth is drawn from the seed and the shape. B₂⁰ has rank k, which is min(H₂, N) unless you
    give it, A₂⁰ has full rank, and A₁⁰B₁⁰ has rank r. Their non-zero singular values are 1, and as
    many tacit directions as fit are orthogonal to the rows of B₂⁰. Replicates add chains on the
    same truth. For a truth of your own, use `estimate_rlct_from_weights`. The prior is normal on
    every weight, with the standard deviation σ = `prior_sd`.

    A flagged cell keeps its values, but the claims leave it out. A cell has `converged` if both
    forms of R̂ are at most 1.01, it has 400 effective draws, and the variance of tK/2 is at most
    4(1 + its mean). With the total width W = N + H + M, it is `near_limit` if t·min(σ, 1)⁴ is at
    least 1000·W² or 10⁸. A narrow prior can make the estimate hundreds of times too high. A t for
    which t·σ²·max(σ², 1)·max(N, H, M) exceeds 10¹⁴ is refused, since float64 then loses the prior.

    The claims allow each cell a bias of 0.05, and below λ also 2(m−1)/log(t·min(σ, 1)⁴). To that
    they add as many standard errors as give the whole claim a 0.1% chance of a false alarm.

    On one kind of processor, with the same packages, values repeat to the last bit. A chain
    magnifies rounding, so they agree only within their standard errors on a processor without fused
    multiply-add, or with another architecture, maths library or release of NumPy.

    Examples
    --------
    >>> from learnbounds import estimate_rlct
    >>> cube = estimate_rlct(input_dim=6, output_dim=5, tacit_dim=3, concept_dim=3, true_rank=2)
    >>> round(cube.rlct_estimate.item()), cube.rlct_exact.item(), cube.rlct_upper.item()
    (23, 23.0, 27.0)
    """
    from learnbounds.engine.randomness.streams import random_stream
    from learnbounds.families.pcbm.simulation.truth import stream_coordinates, true_map
    from learnbounds.families.pcbm.studies.rlct_mcmc.simulate import anneal_and_sample

    shape = stream_coordinates(
        input_dim, output_dim, tacit_dim, concept_dim, true_rank, concept_rank
    )
    truth = true_map(seed, *shape)
    rng = random_stream(seed, "tempered chains", *shape, replicate=replicate)
    return anneal_and_sample(
        truth, tacit_dim, concept_dim, rng, sweeps, chains, inverse_temperature, prior_sd
    )


sampling.add_coefficients(rlct_mcmc)
