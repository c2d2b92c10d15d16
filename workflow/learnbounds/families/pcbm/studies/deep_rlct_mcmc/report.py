"""The finding of `deep_rlct_mcmc`, and the claims that its cube tests."""

import xarray as xr

from learnbounds.engine.cubes.lookup import count
from learnbounds.engine.statements.claim import Claim, Comparison, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import at_most
from learnbounds.families.pcbm.common.report import (
    UNIT,
    agreement,
    is_usable,
    meanings,
    multiplicity_bias,
)
from learnbounds.families.pcbm.studies.deep_rlct_mcmc.study import log_weaker
from learnbounds.support.wording import counted


def findings(cube: xr.Dataset) -> Finding:
    trusted = is_usable(cube)
    distance = abs(cube.multiplicity_estimate - cube.multiplicity).where(trusted)
    sentences = []
    if count(distance):
        sentences.append(
            f"Over {counted(count(distance), 'model')} with multiplicities up to "
            f"{cube.multiplicity.where(distance >= 0).max().item():.0f}, the shortfall from the "
            rf"exact $\lambda$ gives the multiplicity to within {at_most(distance.max())}."
        )
    if unmeasured := int(trusted.sum()) - count(distance):
        more = counted(unmeasured, "more model")
        sentences.append(f"To measure the multiplicity of {more}, raise $t$.")
    subject, symbols = (
        "the sampled coefficient of a deep network",
        meanings(cube, "w", "m", "t", "K"),
    )
    return agreement(cube, "rlct_estimate", subject, "t", sentences, symbols)


# The bias allowed near the limit, as a constant and a share: of λ, and of m − 1.
RLCT_BIAS = (0.1, 0.01)
MULTIPLICITY_BIAS = (0.5, 0.5)


def _coefficient(cube: xr.Dataset) -> Comparison:
    value, exact = cube.rlct_estimate.where(is_usable(cube)), cube.rlct_exact
    bias, shortfall = RLCT_BIAS[0] + RLCT_BIAS[1] * exact, multiplicity_bias(cube, log_weaker(cube))
    return Measured(value, cube.rlct_estimate_se, bias, shortfall).agrees_with(exact)


def _multiplicity(cube: xr.Dataset) -> Comparison:
    value, exact = cube.multiplicity_estimate.where(is_usable(cube)), cube.multiplicity
    bias = MULTIPLICITY_BIAS[0] + MULTIPLICITY_BIAS[1] * (exact - 1)
    return Measured(value, cube.multiplicity_estimate_se, bias).agrees_with(exact)


CLAIMS = (
    Claim(
        "Deep coefficient (sampled)",
        "learnbounds",
        "At large t, rlct_estimate is within sampling error and finite-t bias of rlct_exact",
        UNIT,
        _coefficient,
    ),
    Claim(
        "Deep multiplicity (sampled)",
        "learnbounds",
        "At large t, the slope of rlct_estimate in 1/log t is near 1 - multiplicity",
        "multiplicity",
        _multiplicity,
    ),
)
