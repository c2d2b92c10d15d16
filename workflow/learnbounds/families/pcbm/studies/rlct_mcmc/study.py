"""The `rlct_mcmc` study: learning coefficients measured by tempered Gibbs sampling."""

import math
from typing import Annotated, Any

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import checks, keys, sampling
from learnbounds.families.pcbm.studies.rlct_mcmc import effort
from learnbounds.samplers.ladder import ladder_span

_CHECKS = (
    *checks.TEMPERED_CHAINS,
    checks.narrow_prior("inverse_temperature", checks.temperature_need),
    checks.limit_check(
        *checks.LOW_TEMPERATURE,
        lambda cells: cells["inverse_temperature"] < checks.temperature_need(cells),
    ),
)


def _seconds(cells: Cells) -> Any:
    sweeps, hidden = cells["sweeps"], sampling.layer_widths(cells)[1]
    span = ladder_span(cells["inverse_temperature"], hidden, cells["prior_sd"])
    warm_up = span * effort.rungs_per_efold(sweeps) + effort.SETTLING_SWEEPS
    kept = sweeps * (sampling.batch_sweep_seconds(cells, effort.BASIS_PERIOD, 1) + 3e-7)
    batch = warm_up * sampling.batch_sweep_seconds(cells, 1, 1) + kept
    batches = math.ceil(cells["chains"] / sampling.BATCH)
    return 3e-3 + sampling.truth_seconds(cells) + batches * batch


def _megabytes(cells: Cells) -> Any:
    stored = max(cells["chains"], sampling.BATCH) * min(cells["sweeps"], effort.MAX_TRACE_LENGTH)
    return 230 + sampling.batch_megabytes(cells) + 1e-4 * stored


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
    sweeps: Annotated[int, Setting(sampling.SWEEPS, 10, 10**10)] = 5000,
    chains: Annotated[int, Setting("independent chains", 1, 1024)] = 8,
    inverse_temperature: Annotated[
        float, Setting("inverse temperature", 0.01, 1e14, symbol="t")
    ] = 1e8,
    prior_sd: sampling.PriorSd = 1,
) -> dict[str, float]:
    """Sampled learning coefficients of partial concept bottleneck models.

    The estimate is t·E[K]/2 under the density ∝ exp(−tK/2)·prior, where
    K = ‖AB − A⁰B⁰‖² + ‖B₂ − B₂⁰‖². It tends to λ as t grows, and is low by about (m−1)/log t.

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
