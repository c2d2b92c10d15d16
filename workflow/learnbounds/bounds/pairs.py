"""One pass over all pairs of members, for what Fano's and Le Cam's bounds need."""

from typing import NamedTuple

import numpy as np

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.support.arrays import Floats, Ints

_BLOCK_VALUES = 1 << 17
_MIN_ROWS = 64
_SHORTLIST = 256


class PairSurvey(NamedTuple):
    """`close_pairs` lists the pairs of least KL that no answer serves both of, closest first."""

    mean_kl: float
    least_positive_kl: float
    close_pairs: Ints


def survey_pairs(likelihoods: Likelihoods, answers: Answers) -> PairSurvey:
    size = likelihoods.size
    step = max(_MIN_ROWS, _BLOCK_VALUES // size)
    total, least = 0.0, np.inf
    kept, kept_kl, bar = np.empty(0, dtype=np.int64), np.empty(0), np.inf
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
            for row in np.flatnonzero(table.min(axis=1) < bar).tolist():
                table[row, answers.served_with(start + row)] = np.inf
        found = np.flatnonzero(table < bar)
        kept, kept_kl = _smallest(
            np.append(kept, found + start * size), np.append(kept_kl, table.ravel()[found])
        )
        bar = kept_kl.max() if len(kept) == _SHORTLIST else np.inf
    ordered = np.sort(np.column_stack(np.divmod(kept[np.argsort(kept_kl)], size)), axis=1)
    pairs = ordered[np.sort(np.unique(ordered, axis=0, return_index=True)[1])]
    return PairSurvey(total / size**2, least, pairs)


def _smallest(pairs: Ints, divergences: Floats) -> tuple[Ints, Floats]:
    if len(pairs) <= _SHORTLIST:
        return pairs, divergences
    chosen = np.argpartition(divergences, _SHORTLIST)[:_SHORTLIST]
    return pairs[chosen], divergences[chosen]
