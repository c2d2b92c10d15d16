"""Turns a user's `distance` into a checked table, and tests whether it can be a metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.support.errors import InputError

# A distance that is a function is called on every pair, which is too slow for a larger class.
MAX_MEMBERS_FOR_FUNCTION = 3000
# The triangle inequality is tested this many times, which covers a class of up to 464 members.
_MAX_TRIANGLES = 10**8


def distance_table(members: Sequence[Any], distance: Any) -> NDArray[Any]:
    """`distance` is a function of a truth and an answer, or a matrix with a row for each truth."""
    size = len(members)
    if callable(distance):
        if size > MAX_MEMBERS_FOR_FUNCTION:
            raise InputError(
                "distance: a function is too slow for more than "
                f"{MAX_MEMBERS_FOR_FUNCTION:,} members; give a matrix"
            )
        rows = [np.array([distance(truth, answer) for answer in members]) for truth in members]
        table = np.array(rows)
    else:
        table = np.asarray(distance)
        if table.shape != (size, size):
            raise InputError(
                f"distance: its shape is {table.shape}; give a {size} × {size} matrix, or a "
                "function of two members"
            )
    if table.ndim != 2 or table.dtype.kind not in "biuf" or not table.min() >= 0:
        raise InputError("distance: give one number, at least 0 and not NaN, for each pair")
    return table


def metric_violation(table: NDArray[Any], radius: float) -> str | None:
    """Describe a violation of symmetry or of the triangle inequality, or return None.

    Distinct members may be 0 apart.

    A large class is tested on detours through each member's nearest neighbours, which is where a
    squared distance or a divergence fails.
    """
    size = len(table)
    # A distance that is the root of a difference keeps only half its digits.
    precision = float(np.finfo(table.dtype if table.dtype.kind == "f" else float).eps) ** 0.5
    detour_count = max(1, _MAX_TRIANGLES // size**2)
    for first in range(size):
        direct = table[first].astype(np.float64)
        at_least = direct * (1 - precision) - radius * precision
        differs = at_least > table[:, first]
        if differs.any():
            return f"from networks[{first}] to networks[{differs.argmax()}] is further than back"
        via = np.arange(size)
        if detour_count < size:
            via = np.argpartition(np.where(direct > 0, direct, np.inf), detour_count)[:detour_count]
        is_shortcut = at_least > direct[via, None] + table[via]
        if is_shortcut.any():
            detour, last = np.argwhere(is_shortcut)[0]
            return (
                f"from networks[{first}] to networks[{last}] is further than by way of "
                f"networks[{via[detour]}]"
            )
    return None
