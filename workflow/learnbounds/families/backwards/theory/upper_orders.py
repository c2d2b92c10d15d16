"""The sufficient sample sizes that Yang and Honorio compare with in their section 4."""

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError


def upper_bound_orders(
    input_dim: ArrayLike, depth: ArrayLike, rank: ArrayLike
) -> dict[str, Floats]:
    """log₁₀ of four sufficient sample sizes (eq. 28 to 31). Orders only: constants are unknown.

    Parameters
    ----------
    input_dim, depth, rank : array_like
        p, d and r. They broadcast.

    Examples
    --------
    >>> round(float(upper_bound_orders(1000, 2, 1)["log10_n_neyshabur2015"]), 3)
    1.602
    """
    p = np.asarray(input_dim, dtype=np.float64)
    d = np.asarray(depth, dtype=np.float64)
    r = np.asarray(rank, dtype=np.float64)
    if not ((p >= 2).all() and (d >= 1).all() and (r >= 1).all()):
        raise InputError("give input_dim ≥ 2, depth ≥ 1 and rank ≥ 1")
    log_p = np.log10(p)
    log_d = np.log10(d)
    log_r = np.log10(r)
    second_branch = d * log_r + log_d
    # Eq. 31's first branch vanishes at r = 1, where it says nothing.
    first_branch = 2 * (second_branch + np.log10(np.where(r > 1, np.log(r), np.inf)))
    return {
        "log10_n_neyshabur2015": (d - 1) * (np.log10(4) + log_p / 3),
        "log10_n_bartlett2017": 1.5 * log_d + log_r + np.log10(np.log(p)),
        "log10_n_neyshabur2018": log_r + 3 * log_d + log_p + np.log10(np.log(d * p)),
        "log10_n_golowich2018": np.minimum(first_branch, second_branch),
    }
