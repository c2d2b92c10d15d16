"""The finding of `rlct_mcmc`, and the claims that its cube tests."""

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import section_of
from learnbounds.engine.statements.claim import Claim, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import quoted
from learnbounds.families.pcbm.common.checks import prior_factor
from learnbounds.families.pcbm.common.report import (
    FINITE_BIAS,
    UNIT,
    agreement,
    is_usable,
    meanings,
    multiplicity_bias,
)


def findings(cube: xr.Dataset) -> Finding:
    """How close the sampled λ comes to the exact one."""
    t = quoted(section_of(cube)["inverse_temperature"])
    method = (
        rf"The estimate comes from Gibbs sampling at $t$ = {t}, and uses no formula for $\lambda$."
    )
    symbols = meanings(cube, "H", "m", "t", "K", "n", "G_n")
    return agreement(
        cube, "rlct_estimate", "the sampled learning coefficient", "t", [method], symbols
    )


def _estimate(cube: xr.Dataset) -> Measured:
    """The sampled λ, with the errors that the claims allow it."""
    shortfall = multiplicity_bias(cube, np.log(cube.inverse_temperature * prior_factor(cube)))
    value = cube.rlct_estimate.where(is_usable(cube))
    return Measured(value, cube.rlct_estimate_se, bias=FINITE_BIAS, shortfall=shortfall)


CLAIMS = (
    Claim(
        "Theorem 4.1 (sampled)",
        "PCBM",
        "At large t, rlct_estimate is at most rlct_upper",
        UNIT,
        lambda cube: _estimate(cube).at_most(cube.rlct_upper),
    ),
    Claim(
        "Exact coefficient (sampled)",
        "learnbounds",
        "At large t, rlct_estimate is within sampling error and finite-t bias of rlct_exact",
        UNIT,
        lambda cube: _estimate(cube).agrees_with(cube.rlct_exact),
    ),
)
