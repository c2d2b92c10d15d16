"""One pass over all pairs of members, for what Fano's and Le Cam's bounds need."""

from typing import NamedTuple

import numpy as np

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.support.arrays import Floats, Ints

# A block of the table holds about this many divergences, but a large class still gets `_MIN_ROWS`.
_BLOCK_VALUES = 1 << 17
_MIN_ROWS = 64
# This many pairs of least KL divergence are kept as candidates for Le Cam's bound.
_SHORTLIST = 256


class PairSurvey(NamedTuple):
    """`close_pairs` has a row for each pair of least KL that shares no answer, closest first."""

    mean_kl: float
    least_positive_kl: float
    close_pairs: Ints


def survey_pairs(likelihoods: Likelihoods, answers: Answers) -> PairSurvey:
    size = likelihoods.size
    step = max(_MIN_ROWS, _BLOCK_VALUES // size)
    total = 0.0
    least = np.inf
    # The shortlist, as positions in the flattened table. A pair must be under `cutoff` to join it.
    kept = np.empty(0, dtype=np.int64)
    kept_kl = np.empty(0)
    cutoff = np.inf
    for start in range(0, size, step):
        truths = np.arange(start, min(start + step, size))
        table = likelihoods.divergences(truths)
        total += table.sum()
        table[truths - start, truths] = np.inf
        lowest = table.min()
        least = min(least, lowest if lowest > 0 else table[table > 0].min())
        if answers.serves_all_pairs:
            continue
        if answers.most_served > 1:
            for row in np.flatnonzero(table.min(axis=1) < cutoff).tolist():
                table[row, answers.served_with(start + row)] = np.inf
        found = np.flatnonzero(table < cutoff)
        kept, kept_kl = _smallest(
            np.append(kept, found + start * size), np.append(kept_kl, table.ravel()[found])
        )
        cutoff = kept_kl.max() if len(kept) == _SHORTLIST else np.inf
    closest_first = np.column_stack(np.divmod(kept[np.argsort(kept_kl)], size))
    return PairSurvey(total / size**2, least, _without_mirror_images(closest_first))


def _without_mirror_images(pairs: Ints) -> Ints:
    """Keep the first of (g, h) and (h, g), written with its smaller index first."""
    ascending = np.sort(pairs, axis=1)
    _, first_seen = np.unique(ascending, axis=0, return_index=True)
    return ascending[np.sort(first_seen)]


def _smallest(pairs: Ints, divergences: Floats) -> tuple[Ints, Floats]:
    if len(pairs) <= _SHORTLIST:
        return pairs, divergences
    chosen = np.argpartition(divergences, _SHORTLIST)[:_SHORTLIST]
    return pairs[chosen], divergences[chosen]
