"""The `estimators` study: the generalization error of point estimates of a PCBM, beside Bayes."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from learnbounds.engine.axes.keys import Axis, Cells, Setting
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import costs, keys, sampling
from learnbounds.families.pcbm.common.checks import FEW_SAMPLES
from learnbounds.families.pcbm.theory.maximum_likelihood import ml_variables
from learnbounds.support.arrays import Floats

ESTIMATORS = ("maximum_likelihood", "sequential", "sgd")
MAX_STEPS = 10**7
# The memory that a job takes whatever the size of its model.
_JOB_MEGABYTES = 250

_VARIABLES = (
    Estimate(
        "generalization_error",
        "KL divergence from the truth to the fitted model, mean over data sets",
        "half the squared error of the fitted map [AB; B2]",
        draws="datasets",
    ),
    Estimate(
        "training_error",
        "log loss of the fit on its own rows less that of the truth, mean over rows and data sets",
        "learnbounds: see the help of simulate_estimators",
        draws="datasets",
    ),
    Variable(
        "unfitted_share",
        "share of data sets on which SGD diverged, or fits over 1 nat worse than the truth",
        "learnbounds: see the help of simulate_estimators",
    ),
)
_ML_COEFFICIENT = Estimate(
    "ml_coefficient",
    "limit of n times the generalization error of maximum likelihood",
    "Fukumizu 1999, for outputs and concepts stacked: docs/appendix.md",
)


def _diverged(cells: Cells) -> Any:
    return np.isnan(cells["generalization_error"])


def _stopped_short(cells: Cells) -> Any:
    return (cells["unfitted_share"] > 0) & ~_diverged(cells)


_CHECKS = (
    Check("SGD diverged", "lower learning_rate", _diverged),
    Check("SGD stopped short of fitting the data", "raise epochs", _stopped_short),
    FEW_SAMPLES,
)


def _limits(values: Cells) -> None:
    steps = values["epochs"] * values["minibatches"]
    if steps > MAX_STEPS:
        raise ValueError(
            f"epochs times minibatches is {steps:,} steps, past the limit of {MAX_STEPS:,}; "
            "lower one of them"
        )


def _seconds(cells: Cells) -> Any:
    """The estimated time of a cell. The coefficients are seconds for each operation."""
    inputs, hidden, outputs = costs.layer_widths(cells)
    observed = outputs + cells["concept_dim"]
    row_length = inputs + observed
    datasets = cells["datasets"]
    batches = np.minimum(cells["n_samples"], cells["minibatches"])
    columns = np.minimum(cells["n_samples"] / batches, inputs)

    # Each of these three is for one data set.
    draw = batches * row_length * (2e-8 * columns + 3e-9 * inputs + 6e-11 * inputs * columns)
    solve = 1e-6 * row_length + 1e-7 * inputs * row_length + 5e-10 * inputs**2 * row_length
    step = 2e-8 * (row_length + hidden) + inputs * observed * (3e-9 + 6e-11 * (inputs + 3 * hidden))

    train = batches * (cells["epochs"] * (datasets * step + 1e-5) + datasets * solve / 4)
    fit = np.where(cells["estimator"] == "sgd", train, datasets * solve)
    return costs.truth_seconds(cells) + 5e-5 * batches + datasets * draw + fit


def _megabytes(cells: Cells) -> Any:
    inputs, hidden, outputs = costs.layer_widths(cells)
    batches = np.minimum(cells["n_samples"], cells["minibatches"])
    data_set = (3 * batches + 8) * inputs * (inputs + outputs + hidden)
    bookkeeping = 8 * cells["datasets"] + (3 * batches + 16) * cells["epochs"]
    return _JOB_MEGABYTES + costs.MEGABYTES_PER_FLOAT * (data_set + bookkeeping)


@study(
    revision=1,
    along="n_samples",
    where=keys.RANKS_FIT_REAL_OUTPUTS,
    limits=_limits,
    seconds=_seconds,
    megabytes=_megabytes,
    variables=_VARIABLES,
    checks=_CHECKS,
    headline=("generalization_error",),
    references=keys.REFERENCES,
)
def estimators(
    seed: int,
    replicate: int,
    *,
    input_dim: sampling.InputDim,
    output_dim: sampling.OutputDim,
    tacit_dim: sampling.TacitDim,
    concept_dim: sampling.ConceptDim,
    true_rank: sampling.TrueRank,
    concept_rank: sampling.ConceptRank = None,
    estimator: Annotated[
        str, Axis("way of fitting the weights", choices=ESTIMATORS, default=ESTIMATORS)
    ],
    n_samples: Annotated[Floats, replace(keys.N_SAMPLES, high=10**12)],
    datasets: Annotated[int, Setting("data sets for each cell and replicate", 2, 10**7)] = 200,
    minibatches: Annotated[int, Setting("equal parts of a data set, for SGD", 1, 1000)] = 10,
    epochs: Annotated[int, Setting("SGD's passes over the data set", 1, 10**6)] = 200,
    learning_rate: Annotated[
        float, Setting("SGD's first step, times the largest curvature of the inputs", 1e-6, 1)
    ] = 0.25,
    init_scale: Annotated[
        float, Setting("standard deviation of SGD's starting weights", 1e-100, 1)
    ] = 1e-5,
) -> dict[str, Floats]:
    """Point estimates of partial concept bottleneck models, beside Bayes.

    This measures the generalization error Gₙ of three ways to fit a linear PCBM, on the truths of
    `simulate_posterior`. A fit is the map W = [AB; B₂] from an input to its outputs and concepts,
    and its Gₙ is exactly ½‖W − W⁰‖². The estimators meet the same data sets, cells at different n
    are independent, and the cost does not grow with n.

    - "maximum_likelihood" fits all the weights jointly, to the global optimum. As n grows, n·E[Gₙ]
      tends to `ml_coefficient`, where Bayes has `rlct_exact`. The two are equal if no hidden unit
      is spare, and spare units cost maximum likelihood more than they cost Bayes.
    - "sequential" fits B₂ to the concepts alone, and then the other weights to the outputs. It
      loses to joint training when no spare tacit unit can correct the errors of the fixed concepts.
      With H₁ = 0 and H₂ ≤ N, it adds (N − H₂)·‖A₂⁰‖²/2 to n·Gₙ.
    - "sgd" trains all the weights from a small normal start, for at most 10⁷ steps. It splits a
      data set once into `minibatches` parts, and visits them in a new order in each epoch. Its step
      falls linearly to 0. It needs a time of about √n·log(1/`init_scale`) to fit a direction of
      noise, so at large n it leaves spare units at 0, and can then beat λ/n. It would miss a weak
      true direction in the same way. More `epochs` move that change to a larger n.

    Where n < N, the two exact fits are those of least norm. Where n is within 1 of N, their Gₙ can
    have an infinite mean, and a standard error means little.

    `ml_coefficient` is in part an average over a fixed set of random matrices, which is the same
    for every seed, and so it has a standard error. The claims compare it with n·Gₙ once n is at
    least 50(N + H + M), and allow 4% beside the sampling error.

    Examples
    --------
    >>> from learnbounds import simulate_estimators
    >>> shape = dict(input_dim=8, output_dim=6, tacit_dim=2, concept_dim=1, true_rank=0)
    >>> cube = simulate_estimators(**shape, estimator="maximum_likelihood", datasets=2000)
    >>> round(1000 * cube.generalization_error.item()), round(cube.ml_coefficient.item(), 1)
    (22, 22.1)
    >>> cube.rlct_exact.item()
    13.0
    """
    from learnbounds.families.pcbm.simulation.truth import stream_coordinates
    from learnbounds.families.pcbm.studies.estimators import simulate

    shape = stream_coordinates(
        input_dim, output_dim, tacit_dim, concept_dim, true_rank, concept_rank
    )
    training = simulate.SGDSettings(epochs, learning_rate, init_scale)
    fitting = simulate.FitSettings(estimator, minibatches, training)
    return simulate.measure_estimator(shape, fitting, n_samples, seed, replicate, datasets)


sampling.add_coefficients(estimators)
estimators.closed_form(_ML_COEFFICIENT, dims=keys.MODEL)(ml_variables)
