"""Whether chains have converged, and whether t or n is large enough to show the limit λ.

The first kind of check sets a cube's flag `converged`, and the second its flag `near_limit`. A
check of the limit reads a cell's coordinates and settings, never its estimate, so it cannot excuse
a wrong one. Its constants are measured, in benchmarks/README.md.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from learnbounds.engine.axes.keys import Cells
from learnbounds.engine.declaration.checks import Check

CellFunction = Callable[[Cells], Any]

# With the total width W = N + H + M, the inverse temperature t must reach this multiple of W².
MIN_TEMPERATURE_RATIO = 1e3
# This t is enough for a model of any width.
ENOUGH_TEMPERATURE = 1e8
# The sample size n must reach this multiple of W.
MIN_SAMPLE_RATIO = 50

# The limits on R̂ and on the effective sample size for chains that estimate λ directly.
MAX_TEMPERED_RHAT = 1.01
MIN_TEMPERED_ESS = 400
# At large t, the variance of tK/2 equals its mean. A chain that is stuck for only a few sweeps
# escapes R̂, since it inflates the variance within chains too, but it cannot escape this limit.
MAX_VARIANCE_RATIO = 4


def total_width(cells: Cells) -> Any:
    """W = N + H + M."""
    return cells["input_dim"] + cells["tacit_dim"] + cells["concept_dim"] + cells["output_dim"]


def needed_temperature(cells: Cells) -> Any:
    """The least t that is near the limit."""
    return np.minimum(MIN_TEMPERATURE_RATIO * total_width(cells) ** 2, ENOUGH_TEMPERATURE)


def needed_samples(cells: Cells) -> Any:
    """The least n that is near the limit."""
    return MIN_SAMPLE_RATIO * total_width(cells)


def prior_factor(cells: Cells) -> Any:
    """A prior that is narrower than the truth acts like a t or n that is lower by this factor."""
    return np.minimum(cells["prior_sd"], 1) ** 4


def limit_check(reason: str, remedy: str, fails: CellFunction, along: str | None = None) -> Check:
    """A check that clears the flag `near_limit` where it `fails`.

    A model without hidden units always passes, since it is at its limit, 0, from the start.
    """

    def fails_with_hidden_units(cells: Cells) -> Any:
        return (cells["tacit_dim"] + cells["concept_dim"] > 0) & fails(cells)

    return Check(reason, remedy, fails_with_hidden_units, flag="near_limit", along=along)


def narrow_prior(falls_short: CellFunction, along: str | None = None) -> Check:
    """The check that blames a narrow prior, where t or n `falls_short` under that prior."""
    return limit_check(
        "the prior is narrower than the truth",
        "raise prior_sd towards 1",
        lambda cells: (cells["prior_sd"] < 1) & falls_short(cells),
        along,
    )


def low_temperature(falls_short: CellFunction) -> Check:
    """The check that blames t itself, where it `falls_short`."""
    return limit_check("t is low for the model's size", "raise inverse_temperature", falls_short)


FEW_SAMPLES = limit_check(
    "n is small for the model's size",
    f"for the limit, use n_samples of {MIN_SAMPLE_RATIO}(N + H + M) or more",
    lambda cells: cells["n_samples"] < needed_samples(cells),
    along="n_samples",
)


def convergence_check(reason: str, passes: CellFunction) -> Check:
    """A check that more sweeps would satisfy. It is stated as what passes, so that NaN fails."""
    return Check(reason, "raise sweeps", lambda cells: np.logical_not(passes(cells)))


def chain_checks(max_rhat: float, min_ess: int, draws_for: str = "") -> list[Check]:
    """The checks of R̂ and the effective sample size. `draws_for` ends the last one's reason."""
    return [
        convergence_check(
            f"the chains disagree (rhat above {max_rhat})", lambda cells: cells["rhat"] <= max_rhat
        ),
        convergence_check(
            f"the chains differ in spread or rank (rhat_rank above {max_rhat})",
            # NaN passes here, since some stored shards have no `rhat_rank`.
            lambda cells: np.logical_not(cells["rhat_rank"] > max_rhat),
        ),
        convergence_check(
            f"fewer than {min_ess} effective draws{draws_for}",
            lambda cells: cells["ess"] >= min_ess,
        ),
    ]


def _has_no_outliers(cells: Cells) -> Any:
    variance = cells["rlct_estimate_se"] ** 2 * cells["ess"]
    return variance <= MAX_VARIANCE_RATIO * (1 + cells["rlct_estimate"])


TEMPERED_CHAINS = (
    *chain_checks(MAX_TEMPERED_RHAT, MIN_TEMPERED_ESS),
    convergence_check("some draws lie far above the rest", _has_no_outliers),
)
