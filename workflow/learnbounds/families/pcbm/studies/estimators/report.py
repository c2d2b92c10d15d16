"""The finding of `estimators`, and the claims that its cube tests."""

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import count
from learnbounds.engine.statements.claim import Claim, Comparison, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import measured_span, span
from learnbounds.families.pcbm.common.report import (
    CLEAR_STANDARD_ERRORS,
    FINITE_SAMPLE_SHARE,
    all_datasets,
    count_where,
    floored_error,
    is_usable,
    meanings,
    unflagged,
)
from learnbounds.support.wording import counted


def findings(cube: xr.Dataset) -> Finding:
    """How each estimator compares with Bayes, in the limit and at the largest n."""
    symbols = meanings(cube, "n", "G_n")
    exact = cube.rlct_exact.where(cube.rlct_exact > 0)
    if not count(exact):
        answer = "No model has a hidden unit, so there is nothing to fit and every error is 0."
        return Finding(answer, symbols=symbols)
    ratios = span(cube.ml_coefficient / exact, lambda end: f"{end.item():.2f}")
    answer = (
        f"In the limit, maximum likelihood has {ratios} times the generalization error of Bayes, "
        f"over {counted(count(exact), 'model')}."
    )

    last = cube.isel(n_samples=-1)
    n = last.n_samples.item()
    scaled = n * last.generalization_error.where(unflagged(last) & (exact > 0))
    scaled_se = n * last.generalization_error_se
    sentences = [
        *_sgd_against_bayes(scaled, scaled_se, exact),
        *_sequential_against_joint(scaled, scaled_se),
    ]
    return Finding(answer, sentences, _table(scaled / exact, scaled_se / exact, n), symbols)


def _sgd_against_bayes(scaled: xr.DataArray, se: xr.DataArray, exact: xr.DataArray) -> list[str]:
    """A sentence on the models for which SGD's n·Gₙ is clearly below λ, if there are any."""
    below = (scaled + CLEAR_STANDARD_ERRORS * se < exact) & (scaled.estimator == "sgd")
    if not below.any():
        return []
    return [
        rf"SGD is clearly below $\lambda/n$ for {counted(count_where(below), 'model')}, as it can "
        "be when it stops before it fits the noise. It would miss a weak true direction too."
    ]


def _sequential_against_joint(scaled: xr.DataArray, se: xr.DataArray) -> list[str]:
    """A sentence that compares the n·Gₙ of the two exact fits, if the cube has both."""
    if not {"sequential", "maximum_likelihood"} <= set(scaled.estimator.values.tolist()):
        return []
    excess = scaled.sel(estimator="sequential") - scaled.sel(estimator="maximum_likelihood")
    if not count(excess):
        return []
    # The two meet the same data sets, so one's error is more than that of their difference.
    margin = CLEAR_STANDARD_ERRORS * se.max("estimator")
    worse = count_where(excess > margin)
    better = count_where(excess < -margin)
    return [
        f"Fitting the concepts first is clearly worse than joint training for {worse:,} of "
        f"{counted(count(excess), 'model')}, and clearly better for {better or 'none'}."
    ]


def _table(ratios: xr.DataArray, errors: xr.DataArray, n: float) -> list[dict[str, str]]:
    """The range of each estimator's generalization error, as a multiple of that of Bayes."""
    heading = rf"$G_n$ over $\lambda/n$, at $n$ = {n:,.12g}"
    table = []
    for name in ratios.estimator.values.tolist():
        ratio = ratios.sel(estimator=name)
        if count(ratio):
            table.append(
                {"estimator": name, heading: measured_span(ratio, errors.sel(estimator=name))}
            )
    return table


def _maximum_likelihood(cube: xr.Dataset) -> Comparison:
    n = cube.n_samples
    limit = cube.ml_coefficient
    checked = is_usable(cube) & (cube.estimator == "maximum_likelihood")
    sampling_error = floored_error(cube, n * cube.generalization_error_se, limit)
    return Measured(
        value=(n * cube.generalization_error).where(checked),
        error=np.hypot(sampling_error, cube.ml_coefficient_se),
        bias=FINITE_SAMPLE_SHARE * limit,
        degrees=all_datasets(cube) - 1.0,
    ).agrees_with(limit)


CLAIMS = (
    Claim(
        "Maximum likelihood (sampled)",
        "learnbounds",
        "At large n, n times generalization_error of maximum likelihood is within sampling error "
        "and finite-n bias of ml_coefficient",
        "nats",
        _maximum_likelihood,
    ),
)
