"""The `deep_rlct_mcmc` study: learning coefficients of deep PCBMs, measured by Gibbs sampling.

The checks' constants are measured, in benchmarks/README.md. They handle t as its log, since depth
multiplies it by factors that can overflow.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Estimate
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import checks, costs, keys, sampling
from learnbounds.families.pcbm.studies.deep_rlct.study import RANKS_FIT, deep_rlct
from learnbounds.families.pcbm.studies.deep_rlct_mcmc import effort

if TYPE_CHECKING:
    import xarray as xr

# The limit on t times the prior's gain. Rounding adds about 1e-34 times that product to tK/2.
MAX_AMPLIFICATION = 1e30
# Each extra layer that can take a share of the drop in rank multiplies the needed t by this.
T_FACTOR_PER_LAYER = 10
# The multiplicity needs a t that is larger again, by this multiple of the total width's 4th power.
MULTIPLICITY_T_FACTOR = 10


def _extra_layers(cells: Cells) -> Any:
    return cells["encoder_depth"] + cells["decoder_depth"]


def _log_t(cells: Cells) -> Any:
    return np.log(cells["inverse_temperature"])


def log_effective_t(cells: Cells) -> Any:
    """The log of the t that has about the same effect under a prior of standard deviation 1."""
    return _log_t(cells) + 2 * (_extra_layers(cells) + 2) * np.log(cells["prior_sd"])


def log_credited_t(cells: Cells) -> Any:
    """The lesser of t and the effective t, since a wide prior does not make up for a low t."""
    return np.minimum(log_effective_t(cells), _log_t(cells))


def log_need(cells: Cells) -> Any:
    """The log of the least t at which the estimate of λ is near its limit."""
    sharing_layers = np.minimum(_extra_layers(cells), cells["width"])
    return np.log(checks.needed_temperature(cells)) + sharing_layers * math.log(T_FACTOR_PER_LAYER)


def log_slope_need(cells: Cells) -> Any:
    """The same for the multiplicity, whose estimate magnifies an error in λ by log t."""
    return log_need(cells) + np.log(MULTIPLICITY_T_FACTOR * checks.total_width(cells) ** 4.0)


def log_prior_gain(cells: Cells) -> Any:
    """`log_gain` summed over the layers of each cell's network."""
    prior_sd = cells["prior_sd"]
    hidden = cells["tacit_dim"] + cells["concept_dim"]
    extra = _extra_layers(cells) * effort.log_gain(cells["width"], prior_sd)
    return extra + effort.log_gain(cells["input_dim"], prior_sd) + effort.log_gain(hidden, prior_sd)


def log_precision_limit(cells: Cells) -> Any:
    """The log of the largest t that float64 can sample."""
    return math.log(MAX_AMPLIFICATION) - log_prior_gain(cells)


def _is_stuck(cells: Cells) -> Any:
    """Whether the estimate is impossibly high. λ is at most half the entries of the true map."""
    entries = cells["input_dim"] * (cells["output_dim"] + cells["concept_dim"])
    return (cells["rlct_estimate"] > entries + 1) & (log_credited_t(cells) >= log_need(cells))


_CHECKS = (
    *checks.TEMPERED_CHAINS,
    Check("the chains have not found the truth", "raise prior_sd or sweeps", _is_stuck),
    checks.narrow_prior(lambda cells: log_effective_t(cells) < log_need(cells)),
    checks.low_temperature(lambda cells: _log_t(cells) < log_need(cells)),
    checks.limit_check(
        "t and the prior are too large for float64 at this depth",
        "lower inverse_temperature, or prior_sd towards 1/sqrt(width)",
        lambda cells: _log_t(cells) > log_precision_limit(cells),
    ),
)


def _limits(values: Cells) -> None:
    """Refuse a sweep in which t is too large for every cell. Otherwise such cells are flagged."""
    log_limit = log_precision_limit({key: np.min(value) for key, value in values.items()})
    if _log_t(values) <= log_limit:
        return
    remedy = "prior_sd towards 1/sqrt(width)"
    if log_limit > 0:
        remedy = f"inverse_temperature to 1e{log_limit // math.log(10):.0f} or less, or {remedy}"
    raise ValueError(
        f"inverse_temperature {values['inverse_temperature']:g} is past what float64 can sample at "
        f"this depth and width with prior_sd {values['prior_sd']:g}; lower {remedy}"
    )


def _seconds(cells: Cells) -> Any:
    """The estimated time of a cell. The coefficients are seconds for each operation."""
    inputs, hidden, outputs = costs.layer_widths(cells)
    observed = outputs + cells["concept_dim"]

    def hidden_layer(units: Any) -> Any:
        """The time of the two rotations and the change of basis that a layer takes in a sweep."""
        rotations = np.minimum.reduce([units, inputs, observed]) * (inputs + observed + 2 * units)
        return 3e-6 + units**2 * (2.2e-7 + 5e-10 * rotations)

    ends = 2e-9 * (inputs**3 + (inputs + hidden) * inputs * observed + outputs**2 * observed / 4)
    sweep = ends + hidden_layer(hidden) + _extra_layers(cells) * hidden_layer(cells["width"] * 1.0)
    span = np.maximum(_log_t(cells) + log_prior_gain(cells), 1)
    rungs = span * effort.rungs_per_efold(cells["sweeps"])
    chain_length = rungs + effort.SETTLING_SWEEPS + cells["sweeps"]
    batches = math.ceil(cells["chains"] / costs.BATCH)
    return 5e-3 + batches * chain_length * (sweep + 4e-6)


def _megabytes(cells: Cells) -> Any:
    inputs, hidden, outputs = costs.layer_widths(cells)
    widest = np.maximum.reduce([inputs, hidden, outputs + cells["concept_dim"], cells["width"]])
    matrix_count = 3 * _extra_layers(cells) + 20
    matrices = costs.MEGABYTES_PER_FLOAT * costs.BATCH * matrix_count * widest**2
    stored_draws = max(cells["chains"], costs.BATCH) * cells["sweeps"]
    return costs.JOB_MEGABYTES + matrices + 2e-4 * stored_draws


@study(
    revision=1,
    chaotic=True,
    rule="estimate_deep_rlct",
    where=RANKS_FIT,
    limits=_limits,
    seconds=_seconds,
    megabytes=_megabytes,
    variables=sampling.TEMPERED_VARIABLES,
    checks=_CHECKS,
    headline=("rlct_estimate", "rlct_exact", "multiplicity_estimate"),
    references=keys.REFERENCES,
)
def deep_rlct_mcmc(
    seed: int,
    replicate: int,
    *,
    input_dim: sampling.InputDim,
    output_dim: sampling.OutputDim,
    tacit_dim: sampling.TacitDim,
    concept_dim: sampling.ConceptDim,
    true_rank: sampling.TrueRank,
    concept_rank: sampling.ConceptRank = None,
    width: Annotated[int, replace(keys.WIDTH, high=sampling.MAX_WIDTH)],
    encoder_depth: Annotated[int, keys.ENCODER_DEPTH],
    decoder_depth: Annotated[int, keys.DECODER_DEPTH],
    sweeps: Annotated[int, Setting(sampling.SWEEPS_MEANING, 10, 10**6)] = 2000,
    chains: Annotated[int, Setting("independent chains", 1, 64)] = 8,
    inverse_temperature: Annotated[
        float, Setting("inverse temperature", 0.01, 1e28, symbol="t")
    ] = 1e16,
    prior_sd: sampling.PriorSd = 1,
) -> dict[str, float]:
    """Sampled learning coefficients of deep partial concept bottleneck models.

    This measures the learning coefficient λ of the networks of `deep_rlct` by Gibbs sampling, with
    no formula for it. The estimate is the mean of tK/2 under the density ∝ exp(−tK/2)·prior, where
    K is the squared error of the maps from the input to the outputs and to the concepts. Each true
    output or concept copies one input, or is 0. The chains are checked as in `estimate_rlct`.

    The estimate is about λ − (m−1)/log τ, where m is the multiplicity. Here τ = t·σ^(2D+4), for D
    extra layers and σ = `prior_sd`. `multiplicity_estimate` reads m from that shortfall, so it
    takes λ from the formula. To take nothing from the formula, sample at several t and fit a line
    to the estimates against 1/log t. Its slope is 1 − m and its intercept is λ. In a wide, deep
    network either method can read m too high, so raise t to see whether it has settled.

    A deep network needs a far larger t than three layers do. To be `near_limit`, t and τ must both
    reach 10^min(D, `width`) times what `estimate_rlct` needs. That flag does not cover the bias
    (m−1)/log t. `multiplicity_estimate` is NaN without a further factor of 10(N + H + M)⁴.

    The flag also needs t·Π max(1, σ² × a layer's inputs) to be at most 10³⁰, past which rounding
    adds to K, and a sweep in which no cell passes is refused. The defaults allow 11 layers of width
    12. For more, lower `prior_sd` towards 1/√`width`. In a very deep, narrow network the chains can
    stay at 0, and such a cell has not `converged`.

    Beside the sampling error, the claims allow λ a bias of 0.1 + 1%, and below λ also
    2(m−1)/log min(t, τ). They allow m a bias of 0.5 + (m−1)/2.

    Examples
    --------
    >>> from learnbounds import estimate_deep_rlct
    >>> shape = dict(input_dim=6, output_dim=6, tacit_dim=4, concept_dim=2, true_rank=1, width=6)
    >>> cube = estimate_deep_rlct(**shape, encoder_depth=1)
    >>> round(cube.rlct_estimate.item()), cube.rlct_exact.item(), cube.rlct_shallow.item()
    (20, 20.0, 21.0)
    """
    from learnbounds.engine.randomness.streams import random_stream
    from learnbounds.families.pcbm.deep_shapes import generic_ranks
    from learnbounds.families.pcbm.studies.deep_rlct_mcmc.simulate import deep_truth, sample_network

    extra_layers = (width, encoder_depth, decoder_depth)
    ranks = generic_ranks(
        input_dim, output_dim, concept_dim, true_rank, *extra_layers, concept_rank
    )
    encoder = [width] * encoder_depth
    decoder = [width] * decoder_depth
    widths = [input_dim, *encoder, tacit_dim + concept_dim, *decoder, output_dim]
    # The stream is named after the network and its truth, so equal cells get equal values.
    network = (concept_dim, encoder_depth, *ranks, *widths)
    rng = random_stream(seed, "deep chains", *network, replicate=replicate)
    truth = deep_truth(input_dim, output_dim, concept_dim, ranks)
    return sample_network(
        widths, encoder_depth, truth, rng, sweeps, chains, inverse_temperature, prior_sd
    )


deep_rlct_mcmc.closed_forms += deep_rlct.closed_forms


@deep_rlct_mcmc.summary(
    Estimate(
        "multiplicity_estimate",
        "multiplicity from the slope in 1/log t; NaN where t is too low to show it",
        "1 + (rlct_exact - rlct_estimate) log(t prior_sd^(2 layers))",
    )
)
def multiplicity(cube: "xr.Dataset") -> dict[str, "xr.DataArray"]:
    """Read m from how far the estimate falls short of the exact λ."""
    shown = (cube.near_limit == 1) & (log_credited_t(cube) >= log_slope_need(cube))
    log_t = log_effective_t(cube).where(shown)
    return {
        "multiplicity_estimate": 1 + (cube.rlct_exact - cube.rlct_estimate) * log_t,
        "multiplicity_estimate_se": cube.rlct_estimate_se * log_t,
    }
