"""The `risk` study: the `fano` study's errors and risks, measured by simulation."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.declaration.variables import Estimate
from learnbounds.engine.decorator import study
from learnbounds.families.backwards.common import keys
from learnbounds.families.backwards.studies.fano.study import fano
from learnbounds.support.arrays import Floats

if TYPE_CHECKING:
    import xarray as xr

# The sampler "layers" draws every unit of every sample, so it limits n and p × d.
MAX_LAYERS_SAMPLES = 10**7
MAX_LAYERS_UNITS = 10**7
# Below this, the noise is lost in the rounding of the signal that it is added to.
MIN_LAYERS_SIGMA = 1e-8
CONFIDENCE = 0.95

_RATES = [
    Estimate(name, long_name, equation, draws="trials")
    for name, long_name, equation in (
        ("mean_error", "rate at which the best decoder misses the mean", "YH eq. 26"),
        ("recovery_error", "rate at which the best decoder misses the network", "YH eq. 6"),
        ("gap_error", "rate at which its excess risk reaches the claimed gap", "YH eq. 13"),
    )
]
_VARIABLES = (
    *_RATES,
    Estimate("excess_risk", "mean excess risk of the best decoder", "YH eq. 12", draws="trials"),
    Estimate(
        "plugin_excess_risk", "mean excess risk of the sample mean", "YH eq. 12", draws="trials"
    ),
)


def _limits(values: Cells) -> None:
    needs = {
        f"n_samples ≤ {MAX_LAYERS_SAMPLES:,}": max(values["n_samples"]) <= MAX_LAYERS_SAMPLES,
        f"input_dim × depth ≤ {MAX_LAYERS_UNITS:,}": (
            max(values["input_dim"]) * max(values["depth"]) <= MAX_LAYERS_UNITS
        ),
        f"sigma ≥ {MIN_LAYERS_SIGMA:g}": min(values["sigma"]) >= MIN_LAYERS_SIGMA,
    }
    unmet = [need for need, met in needs.items() if not met]
    if values["sampler"] == "layers" and unmet:
        raise ValueError(
            f"`sampler: layers` draws every sample, so it needs {unmet[0]}; change that, or "
            "use `sampler: sufficient`, which has the same distribution"
        )


def _seconds(cells: Cells) -> Any:
    """Roughly how long each cell takes, for planning jobs. No result depends on these numbers."""
    width = cells["input_dim"]
    trials = cells["trials"]
    sorting = 2e-9 * cells["rank"] * np.log2(cells["rank"])
    drawing = 12e-9 * width + 3 * sorting
    scoring = 40e-9 + 2e-9 * width + sorting
    if cells["sampler"] == "sufficient":
        # A model's trials are drawn once for all its sample sizes.
        return 1e-4 + trials * (drawing / len(np.unique(cells["n_samples"])) + scoring)
    per_layer = 1e-5 + trials * (2e-7 + 17e-9 * cells["n_samples"] * width)
    return trials * (drawing + scoring) + (cells["depth"] + 1) * per_layer


def _megabytes(cells: Cells) -> Any:
    layers = cells["depth"] if cells["sampler"] == "layers" else 0
    return 30 + cells["input_dim"] * (2e-4 + 3e-5 * layers)


@study(
    revision=1,
    along="n_samples",
    where=keys.RANK_FITS,
    limits=_limits,
    seconds=_seconds,
    megabytes=_megabytes,
    variables=_VARIABLES,
    headline=("mean_error", "minimax_error", "excess_risk"),
    references=keys.REFERENCES,
)
def risk(
    seed: int,
    replicate: int,
    *,
    input_dim: Annotated[int, keys.INPUT_DIM],
    depth: Annotated[int, keys.DEPTH],
    rank: Annotated[int, keys.RANK],
    sigma: Annotated[float, keys.SIGMA] = 1,
    n_samples: Annotated[Floats, keys.N_SAMPLES.by_default(1000)],
    trials: Annotated[int, Setting("trials for each cell and replicate", 1, 10**10)] = 10_000,
    sampler: Annotated[Literal["sufficient", "layers"], Setting("how data are drawn")] = (
        "sufficient"
    ),
) -> dict[str, Floats]:
    """Simulated errors and excess risks of deep networks.

    A trial draws a network of the hard class and its data, and scores the best decoder's answer,
    which is the likeliest mean in the class. The cube also has every variable of `fano_bounds`.

    The sampler "sufficient" draws the sample mean directly, at a cost that does not depend on n.
    "layers" pushes n samples through the network, for n and p·d up to 10⁷ and σ from 10⁻⁸.

    With "sufficient", a model's sample sizes share their trials: each cell is valid alone, but
    its neighbours are correlated with it. `mean_error` and `recovery_error` estimate
    `minimax_error` and `minimax_recovery_error`. A rate of 0 or 1 has a standard error of 0, so
    use its interval. Excess risks are over `true_risk`, so the sample mean's can be negative, and
    one below about 10⁻³⁰⁸ is stored as 0.

    Examples
    --------
    >>> from learnbounds import simulate_risk
    >>> cube = simulate_risk(input_dim=3, depth=1, rank=2, n_samples=40)
    >>> bool(abs(cube.mean_error - cube.minimax_error) < 4 * cube.mean_error_se)
    True
    """
    from learnbounds.families.backwards.studies.risk.simulate import RiskModel, simulate_model

    model = RiskModel(input_dim, depth, rank, sigma)
    return simulate_model(model, n_samples, seed, replicate, trials, sampler)


risk.closed_forms += fano.closed_forms


@risk.summary(
    *(rate.error for rate in _RATES),
    *(limit for rate in _RATES for limit in keys.interval(rate.name, "Clopper-Pearson")),
)
def rate_intervals(cube: "xr.Dataset") -> dict[str, "xr.DataArray"]:
    """Each rate's standard error and exact interval, from the trials of all its replicates."""
    from scipy.special import betaincinv

    trials = cube.trials.astype(float) * cube.replicates
    tail = (1 - CONFIDENCE) / 2
    found = {}
    for name in (rate.name for rate in _RATES):
        rate = cube[name]
        events = (rate * trials).round()
        others = trials - events
        found[f"{name}_se"] = (rate * (1 - rate) / trials) ** 0.5
        found[f"{name}_ci_low"] = betaincinv(events, others + 1, tail).where(events > 0, 0)
        found[f"{name}_ci_high"] = betaincinv(events + 1, others, 1 - tail).where(others > 0, 1)
    return found
