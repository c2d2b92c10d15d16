"""Whether chains have converged, and whether t or n is large enough to show the limit λ.

A check of the limit reads a cell's coordinates and settings, never its estimate, so it cannot
excuse a wrong one. Its constants are measured, in docs/benchmarks.md.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from learnbounds.engine.axes.keys import Cells
from learnbounds.engine.declaration.checks import Check

# With W = N + H + M, t must reach this times W², or `ENOUGH_TEMPERATURE`.
MIN_TEMPERATURE_RATIO = 1e3
ENOUGH_TEMPERATURE = 1e8
# n must reach this times W.
MIN_SAMPLE_RATIO = 50
# At large t, the variance of tK/2 equals its mean. A chain that is stuck for only a few sweeps
# escapes R̂, since it inflates the variance within chains too, but it cannot escape this.
MAX_VARIANCE_RATIO = 4

NARROW_PRIOR = ("the prior is narrower than the truth", "raise prior_sd towards 1")
LOW_TEMPERATURE = ("t is low for the model's size", "raise inverse_temperature")


def total_width(cells: Cells) -> Any:
    return cells["input_dim"] + cells["tacit_dim"] + cells["concept_dim"] + cells["output_dim"]


def temperature_need(cells: Cells) -> Any:
    return np.minimum(MIN_TEMPERATURE_RATIO * total_width(cells) ** 2, ENOUGH_TEMPERATURE)


def sample_need(cells: Cells) -> Any:
    return MIN_SAMPLE_RATIO * total_width(cells)


def prior_factor(cells: Cells) -> Any:
    """A prior narrower than the truth acts like a t or n that is lower by this factor."""
    return np.minimum(cells["prior_sd"], 1) ** 4


def limit_check(
    reason: str, remedy: str, fails: Callable[[Cells], Any], along: str | None = None
) -> Check:
    """A model without hidden units passes: it is at its limit, 0, from the start."""
    return Check(
        reason,
        remedy,
        lambda cells: (cells["tacit_dim"] + cells["concept_dim"] > 0) & fails(cells),
        "near_limit",
        along,
    )


def narrow_prior(strength: str, need: Callable[[Cells], Any], along: str | None = None) -> Check:
    def fails(cells: Cells) -> Any:
        return (cells["prior_sd"] < 1) & (cells[strength] * prior_factor(cells) < need(cells))

    return limit_check(*NARROW_PRIOR, fails, along)


FEW_SAMPLES = limit_check(
    "n is small for the model's size",
    f"for the limit, use n_samples of {MIN_SAMPLE_RATIO}(N + H + M) or more",
    lambda cells: cells["n_samples"] < sample_need(cells),
    along="n_samples",
)


def more_sweeps(reason: str, passes: Callable[[Cells], Any]) -> Check:
    """Stated as what passes, so that NaN fails."""
    return Check(reason, "raise sweeps", lambda cells: np.logical_not(passes(cells)))


def chain_checks(max_rhat: float, min_ess: int, each: str = "") -> list[Check]:
    return [
        more_sweeps(
            f"the chains disagree (rhat above {max_rhat})", lambda cells: cells["rhat"] <= max_rhat
        ),
        more_sweeps(
            f"the chains differ in spread or rank (rhat_rank above {max_rhat})",
            # NaN passes here, since older shards lack it.
            lambda cells: np.logical_not(cells["rhat_rank"] > max_rhat),
        ),
        more_sweeps(
            f"fewer than {min_ess} effective draws{each}", lambda cells: cells["ess"] >= min_ess
        ),
    ]


def _has_no_outliers(cells: Cells) -> Any:
    variance = cells["rlct_estimate_se"] ** 2 * cells["ess"]
    return variance <= MAX_VARIANCE_RATIO * (1 + cells["rlct_estimate"])


TEMPERED_CHAINS = (
    *chain_checks(max_rhat=1.01, min_ess=400),
    more_sweeps("some draws lie far above the rest", _has_no_outliers),
)
