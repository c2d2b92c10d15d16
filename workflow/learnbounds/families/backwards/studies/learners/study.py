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
NETWORKS = ("relu", "relu_tuned")
# These learners see only the sample mean. Drawing that directly is cheap, so they get many trials.
DIRECT = ("decoder", "sample_mean")
DIRECT_TRIALS = 20_000
SAMPLE_SIZES = (30, 100, 300, 1000, 3000, 10_000)
# The limit on n × p, the training inputs, and on p² × d, a network's weights.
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
    return (0.5 - cells["true_risk"]) / cells["fits"]


def _has_few_errors(cells: Cells) -> Any:
    return (cells["learner"] == "decoder") & (cells["excess_risk"] < _costly_error(cells))


def _lacks_direct_trials(rows: Cells) -> Any:
    """Find stored rows that have too few errors, and that were simulated without direct trials."""
    model = (rows[axis] for axis in keys.MODEL)
    known = {**rows, "true_risk": yardsticks(*model)["true_risk"]}
    return _has_few_errors(known) & np.isnan(rows["direct_excess_risk"])


# Shards record this reason for withdrawing rows, so its words must not change.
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
    """Roughly how long each cell takes, for planning jobs. No result depends on these numbers."""
    n = cells["n_samples"]
    p = cells["input_dim"]
    depth = cells["depth"]
    learner = cells["learner"]
    drawing = 25e-9 * (depth + 1) * (n * p + 8000)
    one_row = depth * (3e-7 + 2e-8 * p + 1.5e-10 * p**2)
    one_epoch = 1e-3 + np.minimum(n / 8, 20) * 4e-5 * (depth + 1) + n * one_row
    scoring = 1e5 * (25e-9 * p + 5e-11 * p**2 + one_row / 3)
    by_learner = {
        "relu": min(cells["epochs"], 25) * one_epoch + scoring,
        "relu_tuned": 170 * (1e-4 * (depth + 3) + n * one_row / 2) + scoring,
        "logistic": 4e-3 + n * (2e-7 + 1e-8 * p),
        "lda": 3e-3 + n * p * (2e-8 + 2e-10 * np.minimum(n, p)),
    }
    fitting = np.select([learner == name for name in by_learner], list(by_learner.values()), 5e-4)
    cap = np.where(np.isin(learner, NETWORKS), cells["max_relu_trials"], MAX_TRIALS)
    direct = np.where(np.isin(learner, DIRECT), 5e-7 * DIRECT_TRIALS, 0)
    return np.minimum(cells["trials"], cap) * (drawing + fitting + 1e-9 * p**2) + direct


def _megabytes(cells: Cells) -> Any:
    """Roughly how much memory each cell takes, by counting arrays of 8-byte values."""
    n = cells["n_samples"]
    p = cells["input_dim"]
    layers = np.where(np.isin(cells["learner"], NETWORKS), cells["depth"], 0)
    # L-BFGS takes all rows at once, and keeps a history of the weights.
    uses_lbfgs = cells["learner"] == "relu_tuned"
    row_copies = 6 + np.where(uses_lbfgs, 2, 0.25) * layers
    weight_copies = 6 + np.where(uses_lbfgs, 45, 5) * layers
    return 150 + 8e-6 * (n * p * row_copies + p**2 * weight_copies)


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
    Within a trial all learners get the same samples, and a smaller n gets the first of a larger
    one's. No choice of a learner looks at the points that score it. The default is few trials, so
    raise `trials` before you quote a number. n_samples × input_dim is at most 10⁸, and so is
    input_dim² × depth for the ReLU networks.

    The learners are these:

    - `decoder`: the likeliest mean in the class. It alone knows the class.
    - `sample_mean`: the sign of mᵀx, with m = (1/n)·Σ yᵢxᵢ. This and `decoder` get at least 20,000
      trials, from sample means that are drawn directly.
    - `lda`: scikit-learn's `LinearDiscriminantAnalysis`.
    - `logistic`: its `LogisticRegression`, with an intercept and the default penalty, C = 1.
    - `relu`: its `MLPClassifier` with d hidden layers of p units, trained by SGD with momentum 0.9
      and almost no weight decay. A batch is a twentieth of the samples, and at least 8. A fifth of
      the samples is held out. Training stops when their accuracy has not risen for 10 epochs, and
      keeps the best epoch. With under 10 samples, or a label seen once, it stops on the training
      loss instead.
    - `relu_tuned`: the same network, trained by L-BFGS. It takes 16 steps at each of 11 rising
      weight decays, keeps the one that does best on a held-out fifth of the samples, and goes on
      from there with all of them.

    Both networks' inputs are divided by their root mean square. A network that gives all its
    training samples the same label starts again, up to five starts in all.

    A linear rule gets its exact risk. Any other is scored as by `BackwardsNetwork.estimate_risk`,
    to a standard error of 10⁻⁴, or 1% of its excess over `bayes_risk` if that is more.
    `excess_risk` can be negative, since the true mean is not the best classifier. An unconverged
    fit counts in the mean as it stands. Where no fit is possible, because the samples hold one
    label, LDA has under three or every start dies, it counts as a constant rule of risk ½.

    The decoder's excess risk comes from rare, costly errors, which its scatter cannot show until
    they happen. So its standard error includes what one more such fit would add, and a mean below
    that has `enough_errors` 0.

    `log10_n_for_excess` is where `excess_risk` last falls to `target_excess`, interpolated on log
    scales, or NaN if `n_samples` does not bracket that. A new target trains nothing again. Its
    limits are where the curve's 95% band first and last reaches the target, or NaN off the grid.
    They leave out the error of interpolation, so keep neighbouring sizes within a factor of about
    3. The report gives one number only if the limits are within 10% of each other, and its badge is
    yellow if they differ by more than a factor of 2. With 8 or more fits in a cell and three values
    of an axis, it also fits a power of that axis. Such a power describes only these ways of
    training on this class.

    Examples
    --------
    >>> from learnbounds import train_learners
    >>> cube = train_learners(input_dim=16, depth=2, rank=8, learner="decoder")
    >>> round(10 ** cube.log10_n_for_excess.item(), -2)
    200.0
    """
    from learnbounds.families.backwards.studies.learners import simulate

    model = simulate.RiskModel(input_dim, depth, rank, sigma)
    if learner in NETWORKS:
        trials = min(trials, max_relu_trials)
    values = simulate.simulate_model(
        model, learner, n_samples, seed, replicate, trials, epochs, learning_rate
    )
    if learner in DIRECT:
        many = max(trials, DIRECT_TRIALS)
        return values | simulate.simulate_directly(model, learner, n_samples, seed, replicate, many)
    unknown = np.full(len(n_samples), np.nan)
    return values | {"direct_excess_risk": unknown, "direct_excess_risk_se": unknown}


_SIZES_AND_RISKS = [
    variable
    for variable in fano.variables
    if variable.name.startswith(("n_", "log10_n_")) or variable.name.endswith("_risk")
]


@learners.closed_form(*_SIZES_AND_RISKS)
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
    """Use the direct trials in place of the fits on rows, in the cells that have them."""
    direct = cube.direct_excess_risk
    direct_over_bayes = direct + cube.true_risk - cube.bayes_risk
    direct_fits = cube.trials.clip(DIRECT_TRIALS) * cube.replicates
    best = {
        "excess_risk": direct.fillna(cube.excess_risk),
        "bayes_excess_risk": direct_over_bayes.fillna(cube.bayes_excess_risk),
        "fits": cube.fits.where(direct.isnull(), direct_fits),
    }
    cells = cube.assign(best)
    scatter = cube.direct_excess_risk_se.fillna(cube.excess_risk_se)
    unseen = _costly_error(cells).where(cube.learner == "decoder", 0)
    error = (scatter**2 + unseen**2) ** 0.5
    return best | {
        "excess_risk_se": error,
        "bayes_excess_risk_se": error,
        "enough_errors": ~_has_few_errors(cells),
    }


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
