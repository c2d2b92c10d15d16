"""A user's `distance` as a checked table, and whether it can be a metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.support.errors import InputError

# A distance that is a function is called on every pair.
MAX_MEASURED = 3000
# The triangles that are tested: all in a class of up to 464, and in a larger one the thinnest.
_TRIANGLES = 10**8


def distance_table(members: Sequence[Any], distance: Any) -> NDArray[Any]:
    """`distance` is a function of a truth and an answer, or a matrix with a row for each truth."""
    size = len(members)
    if callable(distance):
        if size > MAX_MEASURED:
            raise InputError(
                f"distance: past {MAX_MEASURED:,} members, give a matrix, not a function"
            )
        table = np.array([np.array([distance(t, answer) for answer in members]) for t in members])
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
    """How the members show that the distance is no metric, if they do. They may be 0 apart.

    A large class is tested on detours through each member's nearest neighbours, which is where a
    squared distance or a divergence fails.
    """
    size = len(table)
    # A distance that is the root of a difference keeps only half its digits.
    precision = float(np.finfo(table.dtype if table.dtype.kind == "f" else float).eps) ** 0.5
    stops = max(1, _TRIANGLES // size**2)
    for first in range(size):
        direct = table[first].astype(np.float64)
        at_least = direct * (1 - precision) - radius * precision
        if (differs := at_least > table[:, first]).any():
            return f"from networks[{first}] to networks[{differs.argmax()}] is further than back"
        via = np.arange(size)
        if stops < size:
            via = np.argpartition(np.where(direct > 0, direct, np.inf), stops)[:stops]
        is_shortcut = at_least > direct[via, None] + table[via]
        if is_shortcut.any():
            stop, last = np.argwhere(is_shortcut)[0]
            return (
                f"from networks[{first}] to networks[{last}] is further than by way of "
                f"networks[{via[stop]}]"
            )
    return None
