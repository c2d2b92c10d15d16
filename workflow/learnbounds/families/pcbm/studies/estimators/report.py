"""The finding of `estimators`, and the claims that its cube tests."""

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import count
from learnbounds.engine.statements.claim import Claim, Comparison, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import measured_span, span
from learnbounds.families.pcbm.common.report import (
    FINITE_SAMPLE_SHARE,
    floored,
    is_usable,
    meanings,
    unflagged,
)
from learnbounds.support.wording import counted

# A difference counts from this many standard errors.
_CLEAR = 3


def findings(cube: xr.Dataset) -> Finding:
    exact, symbols = cube.rlct_exact.where(cube.rlct_exact > 0), meanings(cube, "n", "G_n")
    if not count(exact):
        answer = "No model has a hidden unit, so there is nothing to fit and every error is 0."
        return Finding(answer, symbols=symbols)
    answer = (
        f"In the limit, maximum likelihood has {span(cube.ml_coefficient / exact, _ratio)} times "
        f"the generalization error of Bayes, over {counted(count(exact), 'model')}."
    )
    last = cube.isel(n_samples=-1)
    n, names = last.n_samples.item(), cube.estimator.values.tolist()
    scaled = n * last.generalization_error.where(unflagged(last) & (exact > 0))
    error, sentences = n * last.generalization_error_se, []
    below = (scaled + _CLEAR * error < exact).where(cube.estimator == "sgd", False)
    if below.any():
        sentences.append(
            rf"SGD is clearly below $\lambda/n$ for {counted(int(below.sum()), 'model')}, as it "
            "can be when it stops before it fits the noise. It would miss a weak true direction "
            "too."
        )
    if {"sequential", "maximum_likelihood"} <= set(names):
        # The two meet the same data sets, so one's error is more than that of their difference.
        excess = scaled.sel(estimator="sequential") - scaled.sel(estimator="maximum_likelihood")
        worse, better = (int((s * excess > _CLEAR * error.max("estimator")).sum()) for s in (1, -1))
        sentences += [
            f"Fitting the concepts first is clearly worse than joint training for {worse:,} of "
            f"{counted(count(excess), 'model')}, and clearly better for {better or 'none'}."
        ] * bool(count(excess))
    ratios = {name: (scaled / exact).sel(estimator=name) for name in names}
    heading = rf"$G_n$ over $\lambda/n$, at $n$ = {n:,.12g}"
    table = [
        {"estimator": name, heading: measured_span(ratio, (error / exact).sel(estimator=name))}
        for name, ratio in ratios.items()
        if count(ratio)
    ]
    return Finding(answer, sentences, table, symbols)


def _ratio(value: xr.DataArray) -> str:
    return f"{value.item():.2f}"


def _maximum_likelihood(cube: xr.Dataset) -> Comparison:
    n, limit = cube.n_samples, cube.ml_coefficient
    checked = is_usable(cube) & (cube.estimator == "maximum_likelihood")
    error = np.hypot(floored(cube, n * cube.generalization_error_se, limit), cube.ml_coefficient_se)
    value, degrees = (
        (n * cube.generalization_error).where(checked),
        cube.datasets * cube.replicates - 1.0,
    )
    return Measured(value, error, FINITE_SAMPLE_SHARE * limit, 0, degrees).agrees_with(limit)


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
