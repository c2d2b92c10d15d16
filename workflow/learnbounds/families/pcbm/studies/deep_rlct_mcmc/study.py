"""The `deep_rlct_mcmc` study: learning coefficients of deep PCBMs, measured by Gibbs sampling.

The checks' constants are measured, in docs/benchmarks.md. They handle t as its log, since depth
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
from learnbounds.families.pcbm.common import checks, keys, sampling
from learnbounds.families.pcbm.studies.deep_rlct.study import RANKS_FIT, deep_rlct
from learnbounds.families.pcbm.studies.deep_rlct_mcmc import effort

if TYPE_CHECKING:
    import xarray as xr

# Of t times the prior's gain. Rounding adds about 1e-34 times that to tK/2.
MAX_AMPLIFICATION = 1e30


def _extra_layers(cells: Cells) -> Any:
    return cells["encoder_depth"] + cells["decoder_depth"]


def _log_t(cells: Cells) -> Any:
    return np.log(cells["inverse_temperature"])


def log_strength(cells: Cells) -> Any:
    """The log of the t that has about the same effect under a prior of standard deviation 1."""
    return _log_t(cells) + 2 * (_extra_layers(cells) + 2) * np.log(cells["prior_sd"])


def log_weaker(cells: Cells) -> Any:
    """A narrow prior counts against t, but a wide one does not make up for a low t."""
    return np.minimum(log_strength(cells), _log_t(cells))


def log_need(cells: Cells) -> Any:
    """What three layers need, times 10 for each extra layer that can take a share of the drop."""
    sharing = np.minimum(_extra_layers(cells), cells["width"])
    return np.log(checks.temperature_need(cells)) + sharing * math.log(10)


def log_slope_need(cells: Cells) -> Any:
    """The slope magnifies an error by log t, so m needs a far larger t than λ does."""
    return log_need(cells) + np.log(10 * checks.total_width(cells) ** 4.0)


def log_prior_gain(cells: Cells) -> Any:
    """`log_gain` summed over the layers of each cell's network."""
    prior_sd, hidden = cells["prior_sd"], cells["tacit_dim"] + cells["concept_dim"]
    extra = _extra_layers(cells) * effort.log_gain(cells["width"], prior_sd)
    return extra + effort.log_gain(cells["input_dim"], prior_sd) + effort.log_gain(hidden, prior_sd)


def log_precision_limit(cells: Cells) -> Any:
    return math.log(MAX_AMPLIFICATION) - log_prior_gain(cells)


def _is_stuck(cells: Cells) -> Any:
    # λ is at most half of this.
    entries = cells["input_dim"] * (cells["output_dim"] + cells["concept_dim"])
    return (cells["rlct_estimate"] > entries + 1) & (log_weaker(cells) >= log_need(cells))


_CHECKS = (
    *checks.TEMPERED_CHAINS,
    Check("the chains have not found the truth", "raise prior_sd or sweeps", _is_stuck),
    checks.limit_check(
        *checks.NARROW_PRIOR, lambda c: (c["prior_sd"] < 1) & (log_strength(c) < log_need(c))
    ),
    checks.limit_check(*checks.LOW_TEMPERATURE, lambda cells: _log_t(cells) < log_need(cells)),
    checks.limit_check(
        "t and the prior are too large for float64 at this depth",
        "lower inverse_temperature, or prior_sd towards 1/sqrt(width)",
        lambda cells: _log_t(cells) > log_precision_limit(cells),
    ),
)


def _limits(values: Cells) -> None:
    """Only when no cell could pass. Otherwise those that cannot are flagged."""
    limit = log_precision_limit({key: np.min(value) for key, value in values.items()})
    if _log_t(values) > limit:
        lower = f"inverse_temperature to 1e{limit // math.log(10):.0f} or less, or "
        raise ValueError(
            f"inverse_temperature {values['inverse_temperature']:g} is past what float64 can "
            f"sample at this depth and width with prior_sd {values['prior_sd']:g}; lower "
            f"{lower if limit > 0 else ''}prior_sd towards 1/sqrt(width)"
        )


def _seconds(cells: Cells) -> Any:
    inputs, hidden, outputs = sampling.layer_widths(cells)
    width, observed = cells["width"] * 1.0, outputs + cells["concept_dim"]

    def units(count: Any) -> Any:
        """The two rotations and the change of basis that a hidden layer takes in a sweep."""
        rotations = np.minimum.reduce([count, inputs, observed]) * (inputs + observed + 2 * count)
        return 3e-6 + count**2 * (2.2e-7 + 5e-10 * rotations)

    ends = 2e-9 * (inputs**3 + (inputs + hidden) * inputs * observed + outputs**2 * observed / 4)
    sweep = ends + units(hidden) + _extra_layers(cells) * units(width)
    span = np.maximum(_log_t(cells) + log_prior_gain(cells), 1)
    rungs = span * effort.rungs_per_efold(cells["sweeps"])
    length = rungs + effort.SETTLING_SWEEPS + cells["sweeps"]
    return 5e-3 + math.ceil(cells["chains"] / sampling.BATCH) * length * (sweep + 4e-6)


def _megabytes(cells: Cells) -> Any:
    inputs, hidden, outputs = sampling.layer_widths(cells)
    widest = np.maximum.reduce([inputs, hidden, outputs + cells["concept_dim"], cells["width"]])
    matrices = 3 * _extra_layers(cells) + 20
    stored = max(cells["chains"], sampling.BATCH) * cells["sweeps"]
    return 230 + 8e-6 * sampling.BATCH * matrices * widest**2 + 2e-4 * stored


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
    sweeps: Annotated[int, Setting(sampling.SWEEPS, 10, 10**6)] = 2000,
    chains: Annotated[int, Setting("independent chains", 1, 64)] = 8,
    inverse_temperature: Annotated[
        float, Setting("inverse temperature", 0.01, 1e28, symbol="t")
    ] = 1e16,
    prior_sd: sampling.PriorSd = 1,
) -> dict[str, float]:
    """Sampled learning coefficients of deep partial concept bottleneck models.

    The estimate is t·E[K]/2 under the density ∝ exp(−tK/2)·prior, where K is the squared error of
    the maps from the input to the outputs and concepts, and the truth is that of `deep_rlct`. It
    is about λ − (m−1)/log t, and `multiplicity_estimate` reads m from that slope.

    Examples
    --------
    >>> from learnbounds import estimate_deep_rlct
    >>> shape = dict(input_dim=6, output_dim=6, tacit_dim=4, concept_dim=2, true_rank=1, width=6)
    >>> cube = estimate_deep_rlct(**shape, encoder_depth=1)
    >>> round(cube.rlct_estimate.item()), cube.rlct_exact.item(), cube.rlct_shallow.item()
    (20, 20.0, 21.0)
    """
    from learnbounds.engine.randomness.streams import random_stream
    from learnbounds.families.pcbm.common.deep_shapes import generic_ranks
    from learnbounds.families.pcbm.studies.deep_rlct_mcmc.simulate import deep_truth, sample_network

    extra = (width, encoder_depth, decoder_depth)
    ranks = generic_ranks(input_dim, output_dim, concept_dim, true_rank, *extra, concept_rank)
    encoder, decoder = [width] * encoder_depth, [width] * decoder_depth
    widths = [input_dim, *encoder, tacit_dim + concept_dim, *decoder, output_dim]
    # Cells with equal networks and truths get equal values.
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
    shown = (cube.near_limit == 1) & (log_weaker(cube) >= log_slope_need(cube))
    log_t = log_strength(cube).where(shown)
    return {
        "multiplicity_estimate": 1 + (cube.rlct_exact - cube.rlct_estimate) * log_t,
        "multiplicity_estimate_se": cube.rlct_estimate_se * log_t,
    }
