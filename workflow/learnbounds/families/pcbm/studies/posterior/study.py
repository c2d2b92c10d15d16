"""The `posterior` study: generalization error and free energy on simulated data sets."""

import math
from typing import Annotated, Any

import numpy as np

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import checks, costs, keys, sampling
from learnbounds.families.pcbm.studies.posterior import effort
from learnbounds.support.arrays import Floats

# Gₙ is a difference of logs, of order 1/n. Past this, their rounding would show.
MAX_SAMPLES = 1e12
MAX_MEGABYTES = 256_000
# These limits apply to means over the data sets.
MAX_RHAT = 1.05
MIN_ESS = 50
# The jackknife removes a bias of the form c/draws. A correction below this many nats is sure to
# have that form,
SAFE_CORRECTION = 0.005
# and one above this many is not.
MAX_CORRECTION = 0.1
# In between, it may be up to this share of Gₙ.
MAX_CORRECTION_SHARE = 0.03
# The hysteresis bounds the bias of the free energy, and may be up to this share of it.
MAX_HYSTERESIS_SHARE = 0.04
# A wide prior favours a tiny B₂ under a huge A₂. Below n ≈ 0.4·σ·M^1.5 that is a local mode, where
# all the chains can sit and agree. They leave it only once n is about this multiple of σ·M^1.5.
TRAPPING_SAMPLE_RATIO = 2

_VARIABLES = (
    Estimate(
        "generalization_error",
        "KL divergence from the truth to the posterior predictive, mean over data sets",
        "PCBM eq. 5",
        draws="datasets",
    ),
    Estimate(
        "rlct_waic",
        "learning coefficient from WAIC, mean over data sets",
        "n (G_n + WAIC - S_n)/2, with PCBM eq. 5 and 7",
        draws="datasets",
    ),
    Estimate(
        "free_energy", "F_n - n S_n, mean over data sets", "PCBM eq. 3 and 7", draws="datasets"
    ),
    Variable(
        "generalization_error_correction",
        "bias from a finite number of draws, already subtracted from generalization_error",
        "jackknife over two halves of the draws",
    ),
    Variable(
        "free_energy_hysteresis",
        "bound on the bias of free_energy",
        "half the gap between annealing from the prior and annealing back to it",
    ),
    Variable(
        "ess",
        "effective draws of the log-likelihood for one data set, mean over data sets",
        "Geyer's monotone sequence",
    ),
    Variable(
        "rhat",
        "potential scale reduction of the log-likelihood, mean over data sets",
        "Gelman-Rubin, split chains",
    ),
    Variable(
        "rhat_rank",
        "rank-normalised, folded rhat of the log-likelihood, mean over data sets",
        "Vehtari et al. 2021, by arviz-stats",
    ),
)


def _has_enough_draws(cells: Cells) -> Any:
    share = MAX_CORRECTION_SHARE * abs(cells["generalization_error"])
    allowed = np.clip(share, SAFE_CORRECTION, MAX_CORRECTION)
    return abs(cells["generalization_error_correction"]) <= allowed


def _anneals_reversibly(cells: Cells) -> Any:
    # By chance, the mean free energy of a few small data sets can be close to 0.
    size = np.maximum(abs(cells["free_energy"]), 1)
    return cells["free_energy_hysteresis"] <= MAX_HYSTERESIS_SHARE * size


def _traps_the_concepts(cells: Cells) -> Any:
    prior_sd = cells["prior_sd"]
    has_concepts = cells.get("concept_rank", cells["concept_dim"]) > 0
    escaping_size = TRAPPING_SAMPLE_RATIO * prior_sd * cells["output_dim"] ** 1.5
    return has_concepts & (prior_sd > 1) & (cells["n_samples"] < escaping_size)


def _is_small_under_the_prior(cells: Cells) -> Any:
    return cells["n_samples"] * checks.prior_factor(cells) < checks.needed_samples(cells)


_CHECKS = (
    *checks.chain_checks(MAX_RHAT, MIN_ESS, draws_for=" a data set"),
    checks.convergence_check(
        "too few draws for the predictive, so generalization_error and rlct_waic may be too high",
        _has_enough_draws,
    ),
    checks.convergence_check("annealing up and down disagree on free_energy", _anneals_reversibly),
    checks.narrow_prior(_is_small_under_the_prior, along="n_samples"),
    checks.FEW_SAMPLES,
    Check(
        "the prior is wide enough to trap the concepts near 0",
        "lower prior_sd",
        _traps_the_concepts,
        flag="near_limit",
    ),
)


def _limits(values: Cells) -> None:
    largest = {key: np.max(value) for key, value in values.items()}
    if largest["n_samples"] > MAX_SAMPLES:
        raise ValueError(
            f"n_samples {largest['n_samples']:g} is past what float64 can resolve; lower "
            f"n_samples to {MAX_SAMPLES:g} or less. The `rlct` study takes any n"
        )
    sampling.check_precision("n_samples", values)
    megabytes = _megabytes(largest)
    if megabytes > MAX_MEGABYTES:
        raise ValueError(
            f"a cell needs {megabytes / 1000:,.0f} GB of memory, past the limit of "
            f"{MAX_MEGABYTES // 1000} GB; lower sweeps, chains or the widths"
        )


def _rungs(cells: Cells) -> Any:
    inputs, hidden, _ = costs.layer_widths(cells)
    span = effort.annealing_span(cells["n_samples"], inputs, hidden, cells["prior_sd"])
    return span * effort.rungs_per_efold(cells["sweeps"], cells["prior_sd"])


def _seconds(cells: Cells) -> Any:
    """The estimated time of a cell. `costs` says where the coefficients are checked."""
    inputs = costs.layer_widths(cells).inputs
    sweeps = cells["sweeps"]
    chains = cells["chains"]
    chain_length = 2 * _rungs(cells) + effort.SETTLING_SWEEPS + sweeps
    chain = 4e-4 + chain_length * costs.batch_sweep_seconds(cells, effort.BASIS_PERIOD, inputs)
    draws = chains * effort.draws_per_chain(sweeps, chains)
    diagnostics = 1e-3 + 3e-7 * chains * min(sweeps, 2000)
    data_set = _data_seconds(cells) + draws * _prediction_seconds(cells) + diagnostics
    batches = math.ceil(cells["datasets"] / costs.BATCH)
    return costs.truth_seconds(cells) + batches * (chains * chain + costs.BATCH * data_set)


def _data_seconds(cells: Cells) -> Any:
    """The time to draw one data set, and to turn it to the eigenbasis of XᵀX without BLAS."""
    inputs, _, outputs = costs.layer_widths(cells)
    observed = outputs + cells["concept_dim"]
    columns = np.minimum(cells["n_samples"], effort.MAX_ROWS + inputs)
    products = inputs * (inputs * (2 * columns + observed) + observed * columns)
    # Jacobi's method serves up to 100 inputs, and LAPACK beyond.
    eigenbasis = np.where(inputs <= 100, 6e-9, 2e-10) * inputs**3
    return 1.2e-8 * columns * (inputs + observed) + 3.5e-10 * products + eigenbasis


def _prediction_seconds(cells: Cells) -> Any:
    """The time that one draw of the weights adds to the generalization error and to WAIC."""
    inputs, hidden, outputs = costs.layer_widths(cells)
    observed = outputs + cells["concept_dim"]
    rows = np.minimum(cells["n_samples"], effort.MAX_ROWS)
    eigenbasis = 1.5e-6 * observed + 5e-8 * observed**2 + 1e-10 * observed**3
    products = observed * (inputs * (rows + 8 * effort.TEST_POINTS) + hidden * (inputs + observed))
    passes = 1e-9 * rows * (5 + observed + inputs / 10) + 2e-8 * inputs + 2e-9 * hidden * inputs
    return eigenbasis + 4e-11 * products + passes


def _megabytes(cells: Cells) -> Any:
    inputs, hidden, outputs = costs.layer_widths(cells)
    observed = outputs + cells["concept_dim"]
    sweeps = cells["sweeps"]
    chains = cells["chains"]
    per_draw = (costs.BATCH + 1) * hidden * (inputs + outputs) + 3 * observed * inputs
    draws = chains * effort.draws_per_chain(sweeps, chains) * (per_draw + 4 * effort.MAX_ROWS)
    traces = costs.BATCH * (13 * chains * sweeps + 4 * _rungs(cells))
    rows = 2 * costs.BATCH * (inputs + observed) * (effort.MAX_ROWS + inputs)
    results = 40 * cells["datasets"]
    arrays = costs.MEGABYTES_PER_FLOAT * (draws + traces + rows + results)
    return costs.JOB_MEGABYTES + costs.batch_megabytes(cells) + arrays


@study(
    revision=1,
    chaotic=True,
    along="n_samples",
    where=keys.RANKS_FIT_REAL_OUTPUTS,
    limits=_limits,
    seconds=_seconds,
    megabytes=_megabytes,
    variables=_VARIABLES,
    checks=_CHECKS,
    references=keys.REFERENCES,
)
def posterior(
    seed: int,
    replicate: int,
    *,
    input_dim: sampling.InputDim,
    output_dim: sampling.OutputDim,
    tacit_dim: sampling.TacitDim,
    concept_dim: sampling.ConceptDim,
    true_rank: sampling.TrueRank,
    concept_rank: sampling.ConceptRank = None,
    n_samples: Annotated[Floats, keys.N_SAMPLES],
    datasets: Annotated[int, Setting("data sets for each cell and replicate", 2, 10**8)] = 200,
    sweeps: Annotated[int, Setting(sampling.SWEEPS_MEANING, 10, 10**7)] = 200,
    chains: Annotated[int, Setting("chains for each data set", 1, 1024)] = 4,
    prior_sd: sampling.PriorSd = 1,
) -> dict[str, Floats]:
    """Measured generalization error and free energy of partial concept bottleneck models.

    This draws data sets of up to 10¹² rows from a true linear PCBM, samples the Bayesian posterior
    of each, and averages over the data sets. It uses no formula for the learning coefficient λ. The
    truth and the prior are those of `estimate_rlct`, and the inputs and the noise are standard
    normal. Cells at different n are independent, and a cell's cost grows only as log n.

    As n grows, n·`generalization_error` tends to λ. So does `rlct_waic`, with about a tenth of the
    standard error. `free_energy` holds a large constant, so compare its slope in log n with λ.

    A flagged cell keeps its values, but the claims leave it out. A cell has `converged` if both
    forms of R̂ are at most 1.05, each data set has 50 effective draws on average, and two biases are
    small. `free_energy_hysteresis` must be at most 4% of the free energy, or 0.04 nats. And
    `generalization_error_correction` must be at most 3% of Gₙ, or 0.005 nats, and never above 0.1.
    Expect to raise `sweeps` for wide models at n far below N.

    With σ = `prior_sd`, a cell is `near_limit` if n·min(σ, 1)⁴ is at least 50(N + H + M). A prior
    with σ > 1 also needs n ≥ 2σ·M^1.5 if the concepts have a rank above 0. Below that, all the
    chains can sit at a tiny B₂ under a huge A₂ and agree, on a value that is wrong even at its own
    n. A cell is refused if it would need more than 256 GB, or if n·σ²·max(σ², 1)·max(N, H, M)
    exceeds 10¹⁴, since float64 then loses the prior.

    Beside the sampling error, the claims allow a bias of 0.05 + 4% of λ. Below λ they also allow
    4/√n′ + 2(m−1)/log n′, where m is the multiplicity and n′ = n·min(σ, 1)⁴.

    Values repeat as those of `estimate_rlct` do. With N above 100 the data pass through LAPACK, and
    then they agree between kinds of processor only within their standard errors.

    Examples
    --------
    >>> from learnbounds import simulate_posterior
    >>> cube = simulate_posterior(
    ...     input_dim=3, output_dim=3, tacit_dim=2, concept_dim=4, true_rank=1
    ... )
    >>> round(cube.rlct_waic.item(), 1), cube.rlct_exact.item()
    (10.5, 10.5)
    """
    from learnbounds.families.pcbm.simulation.truth import stream_coordinates
    from learnbounds.families.pcbm.studies.posterior.simulate import (
        PosteriorSampler,
        sample_posteriors,
    )

    shape = stream_coordinates(
        input_dim, output_dim, tacit_dim, concept_dim, true_rank, concept_rank
    )
    sampler = PosteriorSampler(tacit_dim, concept_dim, sweeps, chains, prior_sd)
    return sample_posteriors(shape, sampler, n_samples, seed, replicate, datasets)


sampling.add_coefficients(posterior)
