"""The `posterior` study: generalization error and free energy on simulated data sets."""

import math
from typing import Annotated, Any

import numpy as np

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import checks, keys, sampling
from learnbounds.families.pcbm.studies.posterior import effort
from learnbounds.support.arrays import Floats

# Gₙ is a difference of logs, of order 1/n. Past this, their rounding would show.
MAX_SAMPLES = 1e12
MAX_MEGABYTES = 256_000
# The jackknife removes a bias of the form c/draws. A correction below the first size, in nats, is
# sure to have that form and one above the second is not. In between, its share of Gₙ decides.
CORRECTION_RANGE = (0.005, 0.1)
MAX_CORRECTION_SHARE = 0.03
# The hysteresis bounds the bias of the free energy.
MAX_HYSTERESIS_SHARE = 0.04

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
    allowed = np.clip(MAX_CORRECTION_SHARE * abs(cells["generalization_error"]), *CORRECTION_RANGE)
    return abs(cells["generalization_error_correction"]) <= allowed


def _anneals_reversibly(cells: Cells) -> Any:
    # By chance, the mean free energy of a few small data sets can be close to 0.
    size = np.maximum(abs(cells["free_energy"]), 1)
    return cells["free_energy_hysteresis"] <= MAX_HYSTERESIS_SHARE * size


def _traps_the_concepts(cells: Cells) -> Any:
    """A wide prior favours a tiny B₂ under a huge A₂. Below n ≈ 0.4·σ·M^1.5 that is a local mode,
    where all the chains can sit and agree, and they leave it only at about five times that."""
    n, prior_sd = cells["n_samples"], cells["prior_sd"]
    has_concepts = cells.get("concept_rank", cells["concept_dim"]) > 0
    return has_concepts & (prior_sd > 1) & (n < 2 * prior_sd * cells["output_dim"] ** 1.5)


_CHECKS = (
    *checks.chain_checks(max_rhat=1.05, min_ess=50, each=" a data set"),
    checks.more_sweeps(
        "too few draws for the predictive, so generalization_error and rlct_waic may be too high",
        _has_enough_draws,
    ),
    checks.more_sweeps("annealing up and down disagree on free_energy", _anneals_reversibly),
    checks.narrow_prior("n_samples", checks.sample_need, along="n_samples"),
    checks.FEW_SAMPLES,
    Check(
        "the prior is wide enough to trap the concepts near 0",
        "lower prior_sd",
        _traps_the_concepts,
        "near_limit",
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
    if (megabytes := _megabytes(largest)) > MAX_MEGABYTES:
        raise ValueError(
            f"a cell needs {megabytes / 1000:,.0f} GB of memory, past the limit of "
            f"{MAX_MEGABYTES // 1000} GB; lower sweeps, chains or the widths"
        )


def _rungs(cells: Cells) -> Any:
    inputs, hidden, _ = sampling.layer_widths(cells)
    span = effort.annealing_span(cells["n_samples"], inputs, hidden, cells["prior_sd"])
    return span * effort.rungs_per_efold(cells["sweeps"], cells["prior_sd"])


def _seconds(cells: Cells) -> Any:
    inputs, sweeps, chains = sampling.layer_widths(cells)[0], cells["sweeps"], cells["chains"]
    length = 2 * _rungs(cells) + effort.SETTLING_SWEEPS + sweeps
    chain = 4e-4 + length * sampling.batch_sweep_seconds(cells, effort.BASIS_PERIOD, inputs)
    draws = chains * effort.draws_per_chain(sweeps, chains)
    diagnostics = 1e-3 + 3e-7 * chains * min(sweeps, 2000)
    data_set = _data_seconds(cells) + draws * _prediction_seconds(cells) + diagnostics
    batches = math.ceil(cells["datasets"] / sampling.BATCH)
    return sampling.truth_seconds(cells) + batches * (chains * chain + sampling.BATCH * data_set)


def _data_seconds(cells: Cells) -> Any:
    """Drawing one data set, and turning it to the eigenbasis of XᵀX without BLAS."""
    inputs, _, outputs = sampling.layer_widths(cells)
    observed = outputs + cells["concept_dim"]
    columns = np.minimum(cells["n_samples"], effort.MAX_ROWS + inputs)
    products = inputs * (inputs * (2 * columns + observed) + observed * columns)
    # Jacobi's method serves up to 100 inputs, and LAPACK beyond.
    eigenbasis = np.where(inputs <= 100, 6e-9, 2e-10) * inputs**3
    return 1.2e-8 * columns * (inputs + observed) + 3.5e-10 * products + eigenbasis


def _prediction_seconds(cells: Cells) -> Any:
    """What one draw of the weights adds to the generalization error and to WAIC."""
    inputs, hidden, outputs = sampling.layer_widths(cells)
    observed, rows = outputs + cells["concept_dim"], np.minimum(cells["n_samples"], effort.MAX_ROWS)
    eigenbasis = 1.5e-6 * observed + 5e-8 * observed**2 + 1e-10 * observed**3
    products = observed * (inputs * (rows + 8 * effort.TEST_POINTS) + hidden * (inputs + observed))
    passes = 1e-9 * rows * (5 + observed + inputs / 10) + 2e-8 * inputs + 2e-9 * hidden * inputs
    return eigenbasis + 4e-11 * products + passes


def _megabytes(cells: Cells) -> Any:
    inputs, hidden, outputs = sampling.layer_widths(cells)
    sweeps, chains, observed = cells["sweeps"], cells["chains"], outputs + cells["concept_dim"]
    per_draw = (sampling.BATCH + 1) * hidden * (inputs + outputs) + 3 * observed * inputs
    floats = (
        chains * effort.draws_per_chain(sweeps, chains) * (per_draw + 4 * effort.MAX_ROWS)
        + sampling.BATCH * (13 * chains * sweeps + 4 * _rungs(cells))
        + 2 * sampling.BATCH * (inputs + observed) * (effort.MAX_ROWS + inputs)
        + 40 * cells["datasets"]
    )
    return 230 + sampling.batch_megabytes(cells) + 8e-6 * floats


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
    sweeps: Annotated[int, Setting(sampling.SWEEPS, 10, 10**7)] = 200,
    chains: Annotated[int, Setting("chains for each data set", 1, 1024)] = 4,
    prior_sd: sampling.PriorSd = 1,
) -> dict[str, Floats]:
    """Measured generalization error and free energy of partial concept bottleneck models.

    Each is of the Bayesian posterior, and a mean over data sets of up to 10¹² rows that are drawn
    from a true PCBM. As n grows, n·`generalization_error` and `rlct_waic` tend to λ, and so does
    the slope of `free_energy` in log n.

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
    from learnbounds.families.pcbm.studies.posterior.simulate import Sampler, sample_posteriors

    shape = stream_coordinates(
        input_dim, output_dim, tacit_dim, concept_dim, true_rank, concept_rank
    )
    sampler = Sampler(tacit_dim, concept_dim, sweeps, chains, prior_sd)
    return sample_posteriors(shape, sampler, n_samples, seed, replicate, datasets)


sampling.add_coefficients(posterior)
