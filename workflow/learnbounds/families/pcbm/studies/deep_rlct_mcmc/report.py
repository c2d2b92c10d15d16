"""The finding of `deep_rlct_mcmc`, and the claims that its cube tests."""

import xarray as xr

from learnbounds.engine.cubes.lookup import count
from learnbounds.engine.statements.claim import Claim, Comparison, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import at_most
from learnbounds.families.pcbm.common.report import (
    UNIT,
    agreement,
    count_where,
    is_usable,
    meanings,
    multiplicity_bias,
)
from learnbounds.families.pcbm.studies.deep_rlct_mcmc.study import log_credited_t
from learnbounds.support.wording import counted

# Near the limit, an estimate of λ may have a bias of this size plus this share of λ.
RLCT_BIAS = 0.1
RLCT_BIAS_SHARE = 0.01
# An estimate of the multiplicity m may have a bias of this size plus this share of m − 1.
MULTIPLICITY_BIAS = 0.5
MULTIPLICITY_BIAS_SHARE = 0.5


def findings(cube: xr.Dataset) -> Finding:
    """How close the sampled λ and multiplicity come to the exact ones."""
    trusted = is_usable(cube)
    distance = abs(cube.multiplicity_estimate - cube.multiplicity).where(trusted)
    sentences = []
    if count(distance):
        sentences.append(
            f"Over {counted(count(distance), 'model')} with multiplicities up to "
            f"{cube.multiplicity.where(distance >= 0).max().item():.0f}, the shortfall from the "
            rf"exact $\lambda$ gives the multiplicity to within {at_most(distance.max())}."
        )
    unmeasured = count_where(trusted) - count(distance)
    if unmeasured:
        more = counted(unmeasured, "more model")
        sentences.append(f"To measure the multiplicity of {more}, raise $t$.")
    subject = "the sampled coefficient of a deep network"
    symbols = meanings(cube, "w", "m", "t", "K")
    return agreement(cube, "rlct_estimate", subject, "t", sentences, symbols)


def _coefficient(cube: xr.Dataset) -> Comparison:
    return Measured(
        value=cube.rlct_estimate.where(is_usable(cube)),
        error=cube.rlct_estimate_se,
        bias=RLCT_BIAS + RLCT_BIAS_SHARE * cube.rlct_exact,
        shortfall=multiplicity_bias(cube, log_credited_t(cube)),
    ).agrees_with(cube.rlct_exact)


def _multiplicity(cube: xr.Dataset) -> Comparison:
    return Measured(
        value=cube.multiplicity_estimate.where(is_usable(cube)),
        error=cube.multiplicity_estimate_se,
        bias=MULTIPLICITY_BIAS + MULTIPLICITY_BIAS_SHARE * (cube.multiplicity - 1),
    ).agrees_with(cube.multiplicity)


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
