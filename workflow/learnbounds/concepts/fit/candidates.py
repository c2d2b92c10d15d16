"""The regressions among which cross-validation chooses: one for each penalty and rank.

A penalty α adds α‖W‖² to the squared error of standardised columns.
"""

from dataclasses import dataclass

import numpy as np

from learnbounds.concepts.fit.descent import Solution
from learnbounds.concepts.fit.folds import CompressedRows, pattern_numbers
from learnbounds.concepts.fit.gaussian import search_ranks
from learnbounds.concepts.fit.linear import RidgePath
from learnbounds.support.arrays import Floats, Ints


class FullRankFits:
    """The full-rank ridge fit of each target, from those rows [ones, inputs, targets] that have it.

    Targets that are missing in the same rows share one `RidgePath`.
    """

    def __init__(self, rows: Floats, inputs: int) -> None:
        self._design_width = 1 + inputs
        self._pattern = pattern_numbers(np.isnan(rows[:, self._design_width :]).T)
        groups = [np.flatnonzero(self._pattern == n) for n in range(self._pattern.max() + 1)]
        self._order = np.argsort(np.concatenate(groups))
        self._paths = [RidgePath(self._rows_with(rows, targets), inputs) for targets in groups]

    @property
    def output_path(self) -> RidgePath:
        """The fit of the outputs, and of any concepts that are never missing."""
        return self._paths[self._pattern[0]]

    def weights(self, penalty: float) -> Floats:
        return np.hstack([path.weights(penalty) for path in self._paths])[:, self._order]

    def errors(self, rows: Floats, penalties: Floats) -> Floats:
        """The sums of squared errors on the known cells of `rows`, by penalty and target."""
        design, targets = np.split(rows, [self._design_width], axis=1)
        residuals = (targets - design @ self.weights(penalty) for penalty in penalties)
        return np.array([np.nansum(each**2, axis=0) for each in residuals])

    def _rows_with(self, rows: Floats, targets: Ints) -> Floats:
        """The design and these targets, on the rows that have them."""
        chosen = rows[:, np.append(np.arange(self._design_width), self._design_width + targets)]
        return chosen[~np.isnan(chosen[:, -1])]


@dataclass(frozen=True)
class Candidates:
    """One fit for each of the rising `penalties`, at each of the `ranks`.

    A penalty of 0 stands for maximum likelihood. Its `noise` holds each target's standard
    deviation, or is None if the covariance is fitted too.

    With no missing concepts the fits have closed forms, which `weights` and `errors` give.
    Otherwise they take a `search`.
    """

    ranks: range
    penalties: Floats
    noise: Floats | None

    def weights(self, path: RidgePath, chosen_penalties: Floats, tacit: int) -> Floats:
        """The weights with `tacit` units, given a penalty for each number of units."""
        penalty = chosen_penalties[tacit]
        metric = self._likelihood_metric(path) if penalty == 0 else None
        return path.weights(penalty, self.ranks[tacit], metric)

    def errors(self, path: RidgePath, test: Floats) -> Floats:
        """The sums of squared errors on the `test` rows, by penalty, tacit units and target."""
        errors = []
        if self.penalties[0] == 0:
            errors.append(path.errors(test, np.zeros(1), self._likelihood_metric(path)))
        if self.penalties[-1] > 0:
            errors.append(path.errors(test, self.penalties[self.penalties > 0]))
        return np.concatenate(errors)[:, self.ranks]

    def search(
        self, rows: CompressedRows, full: FullRankFits, penalty: float, tolerance: float
    ) -> list[Solution]:
        """The fit of each rank at one penalty."""
        start = full.weights(penalty)
        noise = self.noise if penalty == 0 else np.ones(start.shape[1])
        return search_ranks(rows, start, self.ranks, penalty, noise, tolerance)

    def _likelihood_metric(self, path: RidgePath) -> Floats | None:
        """The metric that makes the fit with no penalty the one of maximum likelihood."""
        return path.noise_metric if self.noise is None else np.diag(1 / self.noise)
