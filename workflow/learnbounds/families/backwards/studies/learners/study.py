"""The `learners` study: where learners that are really trained sit beside the bounds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from learnbounds.engine.axes.keys import Axis, Cells, Setting
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.decorator import study
from learnbounds.families.backwards.common import keys
from learnbounds.families.backwards.common.symbols import LEARNER_NAMES
from learnbounds.families.backwards.studies.fano.study import fano
from learnbounds.support.arrays import Floats, Ints

if TYPE_CHECKING:
    import xarray as xr

LEARNERS = tuple(LEARNER_NAMES)
NETWORKS, DIRECT = ("relu", "relu_tuned"), ("decoder", "sample_mean")
DIRECT_TRIALS = 20_000
SAMPLE_SIZES = (30, 100, 300, 1000, 3000, 10_000)
# Of n × p, the training inputs, and of p² × d, a network's weights.
MAX_VALUES = 10**8
MAX_TRIALS = 10**6

_POOLED = (
    Estimate("excess_risk", "mean risk of the trained learner, less true_risk", "YH eq. 12"),
    Estimate("bayes_excess_risk", "mean risk of the trained learner, less bayes_risk", "YH eq. 12"),
    Variable("fits", "number of fits", "counted", pooling="sum"),
)
_VARIABLES = (
    *_POOLED,
    Variable("unconverged_fits", "fits that did not converge", "counted", pooling="sum"),
    Estimate("direct_excess_risk", "excess_risk from sample means drawn directly", "YH eq. 12"),
)


def _costly_error(cells: Cells) -> Any:
    """What one more fit that is no better than chance would add to the decoder's mean.

    Its excess risk comes from rare, costly errors, and its scatter cannot show the unseen ones.
    """
    return (0.5 - cells["true_risk"]) / cells["fits"] * (cells["learner"] == "decoder")


def _has_few_errors(cells: Cells) -> Any:
    return (cells["learner"] == "decoder") & (cells["excess_risk"] < _costly_error(cells))


def _lacks_direct_trials(rows: Cells) -> Any:
    """Stored rows with too few errors, from before the decoder had direct trials."""
    model = (rows[axis] for axis in ("input_dim", "depth", "rank", "sigma"))
    known = {**rows, "true_risk": yardsticks(*model)["true_risk"]}
    return _has_few_errors(known) & np.isnan(rows["direct_excess_risk"])


_FEW_ERRORS = "the decoder's mean rests on too few errors, and can be far too low"
_CHECKS = (
    Check(
        "some fits did not converge",
        "they count in the mean, and in unconverged_fits",
        lambda cells: cells["unconverged_fits"] > 0,
    ),
    # For a cube file that an earlier release wrote. A new cube has no such rows.
    Check(
        _FEW_ERRORS,
        f"they had few trials, and `learnbounds run` gives them {DIRECT_TRIALS:,}",
        lambda cells: _has_few_errors(cells) & np.isnan(cells["direct_excess_risk"]),
        flag=None,
    ),
)


def _limits(values: Cells) -> None:
    width = max(values["input_dim"])
    sizes = {"n_samples × input_dim": max(values["n_samples"]) * width}
    if set(NETWORKS) & set(values["learner"]):
        sizes["input_dim² × depth"] = width**2 * max(values["depth"])
    for product, size in sizes.items():
        if size > MAX_VALUES:
            raise ValueError(
                f"training holds every sample and weight, so it needs {product} ≤ "
                f"{MAX_VALUES:,}; give less, or use `risk` for the decoder and the sample mean"
            )


def _seconds(cells: Cells) -> Any:
    n, p, depth, learner = (cells[key] for key in ("n_samples", "input_dim", "depth", "learner"))
    drawing = 25e-9 * (depth + 1) * (n * p + 8000)
    a_row = depth * (3e-7 + 2e-8 * p + 1.5e-10 * p**2)
    an_epoch = 1e-3 + np.minimum(n / 8, 20) * 4e-5 * (depth + 1) + n * a_row
    scoring = 1e5 * (25e-9 * p + 5e-11 * p**2 + a_row / 3)
    fitting = np.select(
        [learner == "relu", learner == "relu_tuned", learner == "logistic", learner == "lda"],
        [
            min(cells["epochs"], 25) * an_epoch + scoring,
            170 * (1e-4 * (depth + 3) + n * a_row / 2) + scoring,
            4e-3 + n * (2e-7 + 1e-8 * p),
            3e-3 + n * p * (2e-8 + 2e-10 * np.minimum(n, p)),
        ],
        5e-4,
    )
    most = np.where(np.isin(learner, NETWORKS), cells["max_relu_trials"], MAX_TRIALS)
    direct = np.isin(learner, DIRECT) * 5e-7 * DIRECT_TRIALS
    return np.minimum(cells["trials"], most) * (drawing + fitting + 1e-9 * p**2) + direct


def _megabytes(cells: Cells) -> Any:
    n, p = cells["n_samples"], cells["input_dim"]
    layers = np.isin(cells["learner"], NETWORKS) * cells["depth"]
    # L-BFGS takes all rows at once, and keeps a history of the weights.
    rows, copies = (np.where(cells["learner"] == "relu_tuned", *a) for a in ((2, 0.25), (45, 5)))
    return 150 + 8e-6 * (n * p * (6 + rows * layers) + p**2 * (6 + copies * layers))


@study(
    revision=1,
    withdrawn={_FEW_ERRORS: _lacks_direct_trials},
    chaotic=True,
    along="n_samples",
    where=keys.RANK_FITS,
    limits=_limits,
    seconds=_seconds,
    megabytes=_megabytes,
    variables=_VARIABLES,
    checks=_CHECKS,
    headline=("excess_risk", "log10_n_for_excess"),
    references=keys.REFERENCES,
)
def learners(
    seed: int,
    replicate: int,
    *,
    input_dim: Annotated[int, replace(keys.INPUT_DIM, high=2000)],
    depth: Annotated[int, replace(keys.DEPTH, high=1000)],
    rank: Annotated[int, keys.RANK],
    sigma: Annotated[float, replace(keys.SIGMA, low=1e-6, high=1e6)] = 1,
    n_samples: Annotated[Floats, replace(keys.N_SAMPLES, high=10**7, default=SAMPLE_SIZES)],
    learner: Annotated[str, Axis("learning rule", choices=LEARNERS, default=LEARNERS)],
    target_excess: Annotated[
        float, Axis("excess risk to be reached", 1e-12, 0.5, simulated=False)
    ] = 0.01,
    trials: Annotated[int, Setting("fits for each cell and replicate", 2, MAX_TRIALS)] = 20,
    max_relu_trials: Annotated[
        int, Setting("cap on trials for the ReLU networks, whose fits cost far more", 2, MAX_TRIALS)
    ] = MAX_TRIALS,
    epochs: Annotated[int, Setting("most passes of relu's SGD", 1, 10**6)] = 200,
    learning_rate: Annotated[float, Setting("step of relu's SGD", 1e-6, 10)] = 0.02,
) -> dict[str, Floats]:
    """Trained learners on the hard class of deep networks.

    A trial draws a network of the hard class and n real samples, trains, and scores the result.
    `log10_n_for_excess` is where `excess_risk` falls to `target_excess`, or NaN if `n_samples`
    does not bracket that. n_samples × input_dim is at most 10⁸.

    Examples
    --------
    >>> from learnbounds import train_learners
    >>> cube = train_learners(input_dim=16, depth=2, rank=8, learner="decoder")
    >>> round(10 ** cube.log10_n_for_excess.item(), -2)
    200.0
    """
    from learnbounds.families.backwards.studies.learners import simulate

    cell = (simulate.RiskModel(input_dim, depth, rank, sigma), learner, n_samples, seed, replicate)
    trials = min(trials, max_relu_trials) if learner in NETWORKS else trials
    values = simulate.simulate_model(*cell, trials, epochs, learning_rate)
    if learner in DIRECT:
        return values | simulate.simulate_directly(*cell, max(trials, DIRECT_TRIALS))
    return values | {f"direct_excess_risk{end}": np.nan * n_samples for end in ("", "_se")}


@learners.closed_form(
    *(
        v
        for v in fano.variables
        if v.name.startswith(("n_", "log10_n_")) or v.name.endswith("_risk")
    )
)
def yardsticks(input_dim: Ints, depth: Ints, rank: Ints, sigma: Floats) -> dict[str, Floats]:
    """The bounds and risks that do not depend on n."""
    from learnbounds.families.backwards.theory.fano import excess_risk_variables, recovery_variables

    cell = (input_dim, depth, rank, sigma, np.ones(()))
    return recovery_variables(*cell) | excess_risk_variables(*cell)


@learners.summary(
    *_POOLED,
    Variable("enough_errors", "0 if the decoder's mean rests on too few errors, else 1", "counted"),
)
def most_trials(cube: "xr.Dataset") -> dict[str, "xr.DataArray"]:
    """The direct trials stand in for the fits on rows, in the cells that have them."""
    direct = cube.direct_excess_risk
    best = {
        "excess_risk": direct.fillna(cube.excess_risk),
        "bayes_excess_risk": (direct + cube.true_risk - cube.bayes_risk).fillna(
            cube.bayes_excess_risk
        ),
        "fits": cube.fits.where(direct.isnull(), cube.trials.clip(DIRECT_TRIALS) * cube.replicates),
    }
    cells, scatter = cube.assign(best), cube.direct_excess_risk_se.fillna(cube.excess_risk_se)
    error = (scatter**2 + _costly_error(cells) ** 2) ** 0.5
    errors = dict.fromkeys(("excess_risk_se", "bayes_excess_risk_se"), error)
    return best | errors | {"enough_errors": ~_has_few_errors(cells)}


def _needs() -> Iterator[Variable]:
    for excess in ("excess", "bayes_excess"):
        name = f"log10_n_for_{excess}"
        long_name = f"log10 of the sample size at which {excess}_risk falls to target_excess"
        yield Estimate(name, long_name, "learnbounds: interpolated along n_samples")
        yield from keys.interval(name, "Student's t")


@learners.summary(*_needs(), dims=(*keys.MODEL, "learner", "target_excess"), along="n_samples")
def crossings(cube: "xr.Dataset") -> dict[str, "xr.DataArray"]:
    from learnbounds.families.backwards.studies.learners.crossings import needed_samples

    return needed_samples(cube)
