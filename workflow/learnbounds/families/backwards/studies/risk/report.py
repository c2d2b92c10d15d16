"""The finding of `risk`, and the claims that its cube tests."""

from dataclasses import replace

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import count, section_of
from learnbounds.engine.statements.claim import FALSE_ALARM, Claim, Comparison
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import at_most
from learnbounds.families.backwards.common.symbols import MEANINGS
from learnbounds.families.backwards.studies.fano import report as fano
from learnbounds.families.backwards.studies.fano.report import NEAR_FULL_RANK, half_up_to
from learnbounds.support.wording import counted

# The simulated and the exact variable for each kind of error.
_ERRORS = {
    "wrong mean": ("mean_error", "minimax_error"),
    "wrong network": ("recovery_error", "minimax_recovery_error"),
}


def findings(cube: xr.Dataset) -> Finding:
    section = section_of(cube)
    cells = count(cube.mean_error)
    trials = section["trials"] * section.get("replicates", 1)
    distances = []
    table = []
    for error, (simulated, exact) in _ERRORS.items():
        low = cube[f"{simulated}_ci_low"]
        high = cube[f"{simulated}_ci_high"]
        covered = int(((low <= cube[exact]) & (cube[exact] <= high)).sum())
        distances.append(abs(cube[simulated] - cube[exact]).max().item())
        table.append(
            {
                "error": error,
                "largest difference": at_most(distances[-1]),
                "exact value in the 95% interval": f"{covered:,} of {cells:,}",
            }
        )
    return Finding(
        f"The simulated chance of error is within {at_most(max(distances))} of the exact "
        f"one, over {counted(cells, 'cell')}.",
        [
            "A trial draws a network and its data, and checks the best decoder's answer.",
            f"Each cell has {counted(trials, 'trial')}, and uses no formula for the error.",
        ],
        table,
        MEANINGS,
    )


def _sampling_error(cube: xr.Dataset, rate: xr.DataArray) -> xr.DataArray:
    """How far a simulated rate may stray from `rate`, by Bernstein's inequality over all cells."""
    trials = cube.trials.astype(float) * cube.replicates
    level = np.log(2 * cube.mean_error.size / FALSE_ALARM) / trials
    distance: xr.DataArray = (2 * rate * (1 - rate) * level) ** 0.5 + 2 * level / 3
    return distance


def _reaches(cube: xr.Dataset, simulated: str, bound: xr.DataArray) -> Comparison:
    return Comparison(bound, cube[simulated], _sampling_error(cube, bound))


def _agrees(cube: xr.Dataset, simulated: str, exact: str) -> Comparison:
    return Comparison(abs(cube[simulated] - cube[exact]) / _sampling_error(cube, cube[exact]), 1)


CLAIMS = (
    *(replace(claim, borrowed_from="fano") for claim in fano.CLAIMS),
    Claim(
        "Theorem 3.1 (simulated)",
        "YH",
        "With n <= n_recovery, the best decoder misses the network at least half the time",
        "probability",
        lambda cube: _reaches(cube, "recovery_error", half_up_to(cube, "n_recovery")),
    ),
    Claim(
        "Theorem 3.3 (simulated)",
        "YH",
        "With n <= n_excess_risk, the best decoder has an excess risk of at least the claimed gap "
        "at least half the time",
        "probability",
        lambda cube: _reaches(cube, "gap_error", half_up_to(cube, "n_excess_risk")),
        NEAR_FULL_RANK,
    ),
    Claim(
        "Exact minimax error (simulated)",
        "learnbounds",
        "mean_error is within sampling error of minimax_error",
        "share of the allowed sampling error",
        lambda cube: _agrees(cube, "mean_error", "minimax_error"),
    ),
    Claim(
        "Exact recovery error (simulated)",
        "learnbounds",
        "recovery_error is within sampling error of minimax_recovery_error",
        "share of the allowed sampling error",
        lambda cube: _agrees(cube, "recovery_error", "minimax_recovery_error"),
    ),
)
