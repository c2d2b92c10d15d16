"""The finding of `rlct`, and the claims that its cube tests."""

import xarray as xr

from learnbounds.engine.cubes.lookup import Cell, count, largest_cell
from learnbounds.engine.statements.claim import Claim, Comparison
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import span
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import (
    MORE_UNITS_THAN_INPUTS,
    UNIT,
    WITH_CLASSES,
    bound_source,
    count_where,
    meanings,
    quoted_exactly,
)
from learnbounds.plots.slicing import describe
from learnbounds.support.wording import counted


def findings(cube: xr.Dataset) -> Finding:
    """How often the paper's bound is exact, and what a PCBM gains over the full CBM."""
    slack = cube.rlct_upper - cube.rlct_exact
    loosest = largest_cell(slack)
    answer = (
        "Hayashi and Sawada's bound on the learning coefficient is exact for "
        f"{count_where(slack == 0):,} of {counted(count(slack), 'model')}"
    )
    lowered = count_where(cube.gain_exact > 0)
    raised = count_where(cube.gain_exact < 0)
    sentences = [
        r"With $n$ samples, the Bayesian generalization error tends to $\lambda/n$.",
        rf"Leaving the tacit units unlabelled lowers $\lambda$ in {lowered:,} of "
        f"these linear models, and raises it in {raised or 'none'}.",
        "That gain also counts the full CBM's cost of predicting its extra labels.",
    ]
    if slack.max() > 0:
        answer += f", and up to {quoted_exactly(slack.max())} too high for the rest"
        sentences.append(f"The bound is loosest at {describe(loosest, PCBM_SYMBOLS)}.")
    return Finding(f"{answer}.", sentences, _table(cube, loosest), meanings(cube, "n"))


def _table(cube: xr.Dataset, loosest: Cell) -> list[dict[str, str]]:
    """The ranges of λ, its bounds and the gain, and their values where the bound is loosest."""
    rows = {r"exact $\lambda$": cube.rlct_exact}
    for same_source in (cube.output_classes == 0, cube.output_classes > 0):
        bounds = cube.rlct_upper.where(same_source)
        if count(bounds):
            rows[f"bound of {bound_source(cube.output_classes[same_source])}"] = bounds
    rows["gain over the full CBM"] = cube.gain_exact
    return [
        {
            "": heading,
            "all models": span(values, quoted_exactly),
            "loosest": quoted_exactly(values.sel(loosest)).replace("NaN", ""),
        }
        for heading, values in rows.items()
    ]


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
