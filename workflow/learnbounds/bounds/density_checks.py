"""Checks that a member's `log_prob` is the density of the rows that its `sample` draws."""

from itertools import combinations

import numpy as np
from scipy.special import expit

from learnbounds.bounds.members import Family
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Chance never gives a difference of this many standard errors, however many pairs are checked.
SIGNIFICANT_ERRORS = 7
# A sum of residuals this small is never refused, even if its variance is 0.
_RESIDUAL_TOLERANCE = 1e-3
# A likelihood ratio against the truth passes eᵏ with a chance of at most e⁻ᵏ.
_IMPOSSIBLE_NATS = 45
# A class's own `log_prob` is compared with its members' on this many rows of each.
_COMPARED_ROWS = 3


def check_support(truths: Ints, own_logs: Floats) -> None:
    """Check that each of `truths` gives its own data a likelihood above 0."""
    if own_logs.min() == -np.inf:
        raise InputError(
            f"networks[{truths[own_logs.argmin()]}]: its log_prob is -inf for a row of its own "
            "sample; make the two describe the same distribution"
        )


def check_divergences(truths: Ints, log_ratios: Floats) -> None:
    """Check that no member explains a truth's data impossibly better than the truth does.

    `log_ratios` are log-likelihoods less the truth's, with a row for each of the sorted `truths`.
    The rows of one truth are pooled into one data set.
    """
    distinct, starts = np.unique(truths, return_index=True)
    pooled = np.add.reduceat(log_ratios, starts) if len(distinct) < len(truths) else log_ratios
    if pooled.max() > _IMPOSSIBLE_NATS:
        row, rival = np.unravel_index(pooled.argmax(), pooled.shape)
        raise _disagreement(distinct[row], int(rival), "their KL divergence is clearly negative")


def check_members(family: Family, among: Ints, count: int, rng: np.random.Generator) -> None:
    """Check that each pair's posterior is calibrated, on `count` rows from each of the two.

    This finds a mean of q/p under p that is above 1, and one that is wrongly below. Its terms are
    bounded, so that neither heavy tails nor unequal supports raise a false alarm.
    """
    family.draw(among, 1, rng)  # Rows of the wrong shape are reported before any is scored.
    # tables[i] scores the rows of member among[i], with a column for each member in `among`.
    tables = []
    batch_sizes = np.diff([*range(0, count, family.max_rows_drawn), count])
    for column, member in enumerate(among):
        truth = np.array([member])
        with np.errstate(divide="ignore", invalid="ignore"):
            batches = (family.draw(truth, size, rng) for size in batch_sizes)
            table = np.concatenate([family.score(rows, among=among) for rows in batches])
            check_support(truth.repeat(count), table[:, column])
            family.check_joint_log_prob(family.draw(truth, _COMPARED_ROWS, rng), among)
        tables.append(table)

    is_from_p = np.repeat([1, 0], count)
    for p, q in combinations(range(len(among)), 2):
        log_odds = np.concatenate(
            [tables[source][:, p] - tables[source][:, q] for source in (p, q)]
        )
        if symptom := _miscalibration(is_from_p, expit(log_odds)):
            raise _disagreement(among[p], among[q], symptom)


def _miscalibration(outcomes: Ints, chances: Floats) -> str | None:
    """Describe how these outcomes, each 0 or 1, contradict their predicted chances, if they do."""
    # Equal weights detect a bias. The second weights detect too much or too little confidence.
    weights_by_symptom = {
        "the mean of q/p under p is not what two densities give": np.ones(len(chances)),
        "their rows are easier or harder to tell apart than q/p says": 2 * chances - 1,
    }
    for symptom, weights in weights_by_symptom.items():
        residuals = (outcomes - chances) * weights
        variance = max(residuals @ residuals, (chances * (1 - chances)) @ weights**2)
        if abs(residuals.sum()) > SIGNIFICANT_ERRORS * np.sqrt(variance) + _RESIDUAL_TOLERANCE:
            return symptom
    return None


def _disagreement(first: int, second: int, symptom: str) -> InputError:
    return InputError(
        f"networks[{first}] and networks[{second}]: log_prob disagrees with sample in one of them: "
        f"{symptom}. Make log_prob the density of sample's independent rows, with its normalizing "
        "constant"
    )
