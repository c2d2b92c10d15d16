"""Fano's inequality and its distance-based form, for any finite class."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

Member = TypeVar("Member")


def fano_inequality(mutual_information: ArrayLike, log_class_size: ArrayLike) -> Floats:
    """The least error of any decoder when the truth is uniform: max(0, 1 − (I + log 2)/log |V|).

    Arguments broadcast. For a list of members, `class_bounds` works both of them out.

    Parameters
    ----------
    mutual_information : array_like
        I, in nats. Any upper bound on it gives a valid result.
    log_class_size : array_like
        log |V|.

    Examples
    --------
    >>> float(fano_inequality(np.log(2), np.log(16)))
    0.5
    """
    information = _numbers("mutual_information", mutual_information)
    log_size = _numbers("log_class_size", log_class_size)
    if not (information >= 0).all():
        raise InputError("mutual_information: give a number of nats that is at least 0")
    if not ((log_size > 0) & np.isfinite(log_size)).all():
        raise InputError("log_class_size: give a finite number above 0, the log of 2 or more")
    return np.maximum(0, 1 - (information + np.log(2)) / log_size)


def distance_fano_inequality(
    mutual_information: ArrayLike,
    log_class_size: float,
    log_largest_neighborhood: float,
    log_smallest_neighborhood: float | None = None,
) -> Floats:
    """A lower bound on P(ρ(estimate, truth) > t) (Duchi and Wainwright 2013; YH Lemma 3.8).

    It holds for estimates that are members of V. For any other estimate, and a metric ρ, count the
    neighbourhoods at 2t.

    It is Fano's bound with log(|V|/N_max) for log |V|, where N_max and N_min are the most and the
    fewest members within t of a member; N_min defaults to N_max. The lemma needs
    |V| > N_max + N_min, and the result is the trivial 0 otherwise.

    Parameters
    ----------
    mutual_information : array_like
        I, in nats, or an upper bound on it.
    log_class_size, log_largest_neighborhood, log_smallest_neighborhood : float
        log |V|, log N_max and log N_min.

    Examples
    --------
    >>> round(float(distance_fano_inequality(np.log(2), np.log(64), np.log(4))), 3)
    0.5
    """
    _numbers("mutual_information", mutual_information)
    _numbers("log_class_size", log_class_size)
    largest = log_largest_neighborhood
    smallest = largest if log_smallest_neighborhood is None else log_smallest_neighborhood
    if not 0 <= smallest <= largest <= log_class_size:
        raise InputError(
            "log_largest_neighborhood: give logs of sizes with 1 ≤ smallest ≤ largest ≤ the class"
        )
    if log_class_size <= np.logaddexp(largest, smallest):
        return np.zeros(np.shape(mutual_information))[()]
    return fano_inequality(mutual_information, log_class_size - largest)


def neighborhood_sizes(
    members: Iterable[Member], distance: Callable[[Member, Member], float], radius: float
) -> tuple[int, int]:
    """N_max and N_min of eq. 25, by comparing every pair of members.

    Parameters
    ----------
    members : iterable
        The class.
    distance : function
        ρ, of two members.
    radius : float
        t: members at most this far apart are neighbours.

    Examples
    --------
    >>> neighborhood_sizes(range(5), lambda a, b: abs(a - b), 1)
    (3, 2)
    """
    listed = list(members)
    sizes = [sum(distance(centre, other) <= radius for other in listed) for centre in listed]
    return max(sizes), min(sizes)


def _numbers(name: str, value: ArrayLike) -> Floats:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{name}: give numbers; for the bounds of a class of networks, call "
            "class_bounds(networks, n_samples=...)"
        ) from None
