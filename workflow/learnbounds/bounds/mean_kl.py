"""The mean KL divergence over all ordered pairs of a family, by the best route that it allows."""

from itertools import product

import numpy as np

from learnbounds.bounds.density_checks import SIGNIFICANT_ERRORS
from learnbounds.bounds.members import Family
from learnbounds.bounds.normals import normal_mean_kl
from learnbounds.bounds.rule import RunningMean
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# A KL formula is called on every pair of up to this many members, and past that on random pairs.
MAX_EXACT_KL = 500
# A formula may fall this far below 0 by rounding.
_ROUNDING = 1e-9
# With fewer trials, the simulated value's standard error is too rough to refute a formula.
_FEWEST_TRIALS_TO_COMPARE = 100


def family_mean_kl(
    family: Family,
    simulated: RunningMean | None,
    trials: int,
    n_samples: int,
    rng: np.random.Generator,
) -> dict[str, float]:
    """Return `mean_kl`, and `mean_kl_se` unless the value is exact.

    `simulated` is the estimate from `trials` data sets of `n_samples` rows. It is None if one
    member drew a row that another cannot give, which proves that the mean is infinite.
    """
    of_normals = normal_mean_kl(family.given)
    if of_normals is not None:
        return {"mean_kl": of_normals}
    if simulated is None:
        return {"mean_kl": np.inf}
    if not family.has_kl:
        return {"mean_kl": max(simulated.value, 0), "mean_kl_se": simulated.error}

    is_exact = family.size <= MAX_EXACT_KL
    if is_exact:
        pairs = np.array(list(product(range(family.size), repeat=2)))
    else:
        pairs = rng.integers(family.size, size=(min(trials, MAX_EXACT_KL**2), 2))
    divergences = _by_formula(family, pairs)
    if divergences.max() == np.inf:
        return {"mean_kl": np.inf}
    formula = RunningMean()
    formula.add(divergences)
    error = 0.0 if is_exact else formula.error

    # Only a formula that is too low is sure to show, and only that would make Fano's bound false.
    noise = np.hypot(simulated.error, error) + 1 / (trials * n_samples)
    is_too_low = simulated.value - formula.value > SIGNIFICANT_ERRORS * noise
    if is_too_low and trials >= _FEWEST_TRIALS_TO_COMPARE:
        raise InputError(
            f"networks: kl_divergence gives a mean of {formula.value:.3g} over the pairs, but "
            f"sample and log_prob give {simulated.value:.3g} ± {simulated.error:.2g}; mend the "
            "formula, which is for one row and in nats, or remove it"
        )
    result = {"mean_kl": max(formula.value, 0)}
    if not is_exact:
        result["mean_kl_se"] = error
    return result


def _by_formula(family: Family, pairs: Ints) -> Floats:
    """Call the members' `kl_divergence` on each pair, and refuse a negative value or NaN."""
    members = family.members
    divergences = np.array(
        [members[p].kl_divergence(members[q]) if p != q else 0 for p, q in pairs.tolist()],
        dtype=np.float64,
    )
    valid = divergences > -_ROUNDING
    if not valid.all():
        first_invalid = valid.argmin()
        p, q = pairs[first_invalid]
        raise InputError(
            f"networks[{p}]: its kl_divergence to networks[{q}] is "
            f"{divergences[first_invalid]:.3g}; return a number of nats that is at least 0"
        )
    return divergences
