"""Searches for the cheapest set of concepts of each size, and chooses among the sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from learnbounds.concepts.plan.curves import ConceptSet, ErrorCurve, ErrorCurves

# Every set is tried if there are at most this many concepts.
_MOST_TRIED_IN_FULL = 10
# Each concept that is bought must cut the cost by this share, beyond what chance could do.
_LEAST_SAVING = 0.02
# Chance can save this over the pilot's degrees of freedom. It is near the 99th percentile of a
# chi-square with one degree.
_CHANCE_SAVING = 7


def cheapest_sets(
    curves: ErrorCurves, n_concepts: int, cost: Callable[[ConceptSet, ErrorCurve], float]
) -> list[ConceptSet]:
    """The cheapest set that is found with 0, 1, … concepts."""
    sizes = range(n_concepts + 1)
    if n_concepts <= _MOST_TRIED_IN_FULL:
        by_size = [list(combinations(range(n_concepts), size)) for size in sizes]
    else:

        def optimistic_cost(concepts: ConceptSet) -> float:
            return cost(concepts, curves.with_shared_units(concepts))

        # Concepts often help only together, which adding one at a time would miss.
        adding = list(_greedy_path((), n_concepts, optimistic_cost))
        removing = list(_greedy_path(tuple(range(n_concepts)), n_concepts, optimistic_cost))
        by_size = [[adding[size], removing[n_concepts - size]] for size in sizes]
    return [min(sets, key=lambda concepts: cost(concepts, curves[concepts])) for sets in by_size]


def toggled(concepts: Sequence[int], concept: int) -> ConceptSet:
    """The set with this concept added, or removed if it is there."""
    return tuple(sorted(set(concepts) ^ {concept}))


def size_worth_buying(costs: Sequence[float], least: int, freedom: float) -> int:
    """How many concepts to buy, given the cost with 0, 1, … of them.

    Each concept must save more than chance would in a pilot with these degrees of `freedom`.
    """
    margin = math.log1p(_LEAST_SAVING + _CHANCE_SAVING / freedom)
    return min(range(least, len(costs)), key=lambda size: math.log(costs[size]) + size * margin)


def _greedy_path(
    start: ConceptSet, n_concepts: int, cost: Callable[[ConceptSet], float]
) -> Iterator[ConceptSet]:
    """The sets from no concepts to all, or back, by the cheapest step each time."""
    current = start
    remaining = list(range(n_concepts))
    yield current
    while remaining:
        costs = {concept: cost(toggled(current, concept)) for concept in remaining}
        cheapest = min(costs, key=lambda concept: costs[concept])
        remaining.remove(cheapest)
        current = toggled(current, cheapest)
        yield current
