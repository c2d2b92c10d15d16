"""The finding of `rlct`, and the claims that its cube tests."""

import xarray as xr

from learnbounds.engine.cubes.lookup import count, largest_cell
from learnbounds.engine.statements.claim import Claim, Comparison
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import quoted, span
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import (
    MORE_UNITS_THAN_INPUTS,
    UNIT,
    WITH_CLASSES,
    bound_source,
    meanings,
)
from learnbounds.plots.slicing import describe
from learnbounds.support.wording import counted


def findings(cube: xr.Dataset) -> Finding:
    slack, gain = cube.rlct_upper - cube.rlct_exact, cube.gain_exact
    answer = (
        "Hayashi and Sawada's bound on the learning coefficient is exact for "
        f"{int((slack == 0).sum()):,} of {counted(count(slack), 'model')}"
    )
    sentences = [
        r"With $n$ samples, the Bayesian generalization error tends to $\lambda/n$.",
        f"Leaving the tacit units unlabelled lowers $\\lambda$ in {int((gain > 0).sum()):,} of "
        f"these linear models, and raises it in {int((gain < 0).sum()) or 'none'}.",
        "That gain also counts the full CBM's cost of predicting its extra labels.",
    ]
    if slack.max() > 0:
        answer += f", and up to {quoted(slack.max(), digits=10)} too high for the rest"
        sentences.append(f"The bound is loosest at {describe(largest_cell(slack), PCBM_SYMBOLS)}.")
    kinds = (cube.output_classes == 0, cube.output_classes > 0)
    bounds = {
        f"bound of {bound_source(cube.output_classes[kind])}": cube.rlct_upper.where(kind)
        for kind in kinds
        if count(cube.rlct_upper.where(kind))
    }
    rows = {r"exact $\lambda$": cube.rlct_exact, **bounds, "gain over the full CBM": gain}
    loosest = largest_cell(slack)
    table = [
        {
            "": row,
            "all models": span(values, lambda end: quoted(end, digits=10)),
            "loosest": quoted(values.sel(loosest), digits=10).replace("NaN", ""),
        }
        for row, values in rows.items()
    ]
    return Finding(f"{answer}.", sentences, table, meanings(cube, "n"))


CLAIMS = (
    Claim(
        "Theorem 4.1",
        "PCBM",
        "With real outputs, the learning coefficient is at most rlct_upper",
        UNIT,
        lambda cube: Comparison(cube.rlct_exact.where(cube.output_classes == 0), cube.rlct_upper),
    ),
    Claim(
        "Theorem 4.2",
        "PCBM",
        f"The leading term of the generalization error is at most rlct_upper/n ({WITH_CLASSES})",
        "nats",
        lambda cube: Comparison(
            cube.generalization_error_exact, cube.generalization_error_upper, allowance=0
        ),
    ),
    Claim(
        "Eq. 36",
        "PCBM",
        f"The leading term of the free energy is at most rlct_upper log n ({WITH_CLASSES})",
        "nats",
        lambda cube: Comparison(cube.free_energy_exact, cube.free_energy_upper),
    ),
    Claim(
        "Eq. 45",
        "PCBM",
        f"PCBM's learning coefficient is at most that of the full CBM ({WITH_CLASSES})",
        UNIT,
        lambda cube: Comparison(cube.rlct_exact, cube.rlct_cbm_exact),
    ),
    Claim(
        "Corollary 5.1",
        "PCBM",
        f"PCBM gains at least gain_lower/n over CBM ({WITH_CLASSES})",
        UNIT,
        lambda cube: Comparison(cube.gain_lower, cube.gain_exact),
        MORE_UNITS_THAN_INPUTS,
    ),
    Claim(
        "Corollary 5.2",
        "PCBM",
        "With a categorical output, the learning coefficient is at most rlct_upper",
        UNIT,
        lambda cube: Comparison(cube.rlct_exact.where(cube.output_classes > 0), cube.rlct_upper),
    ),
)
