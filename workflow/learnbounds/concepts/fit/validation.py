"""A regression's held-out errors, with each split's penalty chosen on its training rows alone.

The choice is among a grid of penalties and the maximum-likelihood fit. It is made for each rank, or
once for all ranks if concepts are missing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from learnbounds.concepts.fit.bottleneck import by_tacit_dim
from learnbounds.concepts.fit.candidates import Candidates, FullRankFits
from learnbounds.concepts.fit.folds import CompressedRows
from learnbounds.concepts.fit.linear import RidgePath, untuned_penalty
from learnbounds.concepts.fit.splits import Splits, total_error
from learnbounds.support.arrays import Bools, Floats

_FOLD_TOLERANCE = 1e-7
# The standard errors by which maximum likelihood must beat the best penalty. On few rows it often
# wins by luck and then predicts badly.
_LEAD = 2
# With concepts it more often has a real edge, since it trusts the precise ones.
_LEAD_WITH_CONCEPTS = 1
# Fitted concepts that are collinear to within this count as one, in a fit of the outputs to them.
_COLLINEAR_CONCEPTS = 1e-10

#: From a number of tacit units to the weights that each split fitted.
SplitWeights = Callable[[int], list[Floats]]


class _SplitRows(NamedTuple):
    """The two sides of one split, and the fits of `full` rank to its training rows."""

    train: CompressedRows
    test: Floats
    full: FullRankFits


class Validated(NamedTuple):
    """What nested cross-validation found.

    Attributes
    ----------
    penalties : array
        The penalty to use on all the rows, for each number of tacit units.
    errors : array (splits, tacit units, targets)
        The sums of squared errors on held-out rows.
    full_rank_penalties : array
        The penalty that each split chose for its fit of full rank.
    """

    penalties: Floats
    errors: Floats
    weights: SplitWeights
    full_rank_penalties: Floats


class CrossValidation:
    """Cross-validates regressions of the targets, which are the outputs and then the concepts.

    Each array of errors has sums of squares on held-out rows, by split first and by target last.
    """

    def __init__(self, rows: CompressedRows, splits: Splits, inputs: int, outputs: int) -> None:
        self._rows = rows
        self.inputs = inputs
        self.outputs = outputs
        self.splits = splits
        self.design, self.targets = np.split(rows.values, [1 + inputs], axis=1)
        self.pooled = rows.pooled()
        #: The fits of full rank to all the rows.
        self.full = FullRankFits(self.pooled.values, inputs)
        self._outer = self._split_rows(rows, splits)
        known = ~np.isnan(self.targets)
        #: How many tested rows have each target.
        self.n_tested = np.where(splits.tested, rows.counts, 0) @ known
        #: Whether every row has every concept.
        self.complete = bool(known.all())
        self._concepts = known.shape[1] - outputs
        # However many the concepts are, the outputs decide at least half of the loss.
        concept_weight = min(1, outputs / max(self._concepts, 1))
        self._target_weights = np.repeat([1, concept_weight], [outputs, self._concepts])

    @property
    def path(self) -> RidgePath:
        """The fit to all the rows of the outputs, and of any concepts that are never missing."""
        return self.full.output_path

    def losses(self, errors: Floats, full_rank_errors: Floats) -> Floats:
        """The `errors` summed over the targets, in nats.

        The noise's variance comes from `full_rank_errors`, which has one total for each target.
        """
        weights = self._target_weights
        variance = np.sum(full_rank_errors @ weights) / np.sum(self.n_tested @ weights)
        return errors @ weights / (2 * max(variance, 1e-30))

    def validate(self, candidates: Candidates) -> Validated:
        """Choose the best of the candidates at each rank, and score that choice."""
        by_split = [self._inner_choice(candidates, split) for split in range(len(self.splits))]
        full_rank_penalties = np.array([penalties[-1] for penalties in by_split])
        if self.complete:
            errors, weights = self._in_closed_form(candidates, by_split)
        else:
            errors, weights = self._by_search(candidates, full_rank_penalties)
        return Validated(
            penalties=self._best_penalties(candidates, self._outer, n_searched=len(self._outer)),
            errors=errors,
            weights=weights,
            full_rank_penalties=full_rank_penalties,
        )

    def full_rank_weights(self, penalties: Floats) -> list[Floats]:
        """Each split's weights at its own penalty, with no limit on the rank."""
        pairs = zip(self._outer, penalties, strict=True)
        return [split.full.weights(penalty) for split, penalty in pairs]

    def sequential_weights(self, penalties: Floats) -> list[Floats]:
        """Each split's weights if the concepts are fitted first, and the outputs to those fits."""
        by_split = self.full_rank_weights(penalties)
        for split, weights in zip(self._outer, by_split, strict=True):
            design, targets = np.split(split.train.values, [len(weights)], axis=1)
            intercept = np.eye(len(weights), 1)
            bottleneck = np.hstack([intercept, weights[:, self.outputs :]])
            slopes, *_ = np.linalg.lstsq(
                design @ bottleneck, targets[:, : self.outputs], _COLLINEAR_CONCEPTS
            )
            weights[:, : self.outputs] = bottleneck @ slopes
        return by_split

    def residuals(self, weights: list[Floats]) -> Floats:
        """Every row's held-out residuals, given each split's weights. See `Splits.scores`."""
        return self.targets - self.splits.scores(self.design, weights)

    def errors(self, weights: list[Floats]) -> Floats:
        """The errors by split and target, given each split's weights."""
        return self.splits.totals(np.nan_to_num(self.residuals(weights)) ** 2)

    def covariance(self, residuals: Floats, rows: Bools, shrunk: bool = True) -> Floats:
        """The covariance of these rows' residuals. Each pair's comes from the rows that have it."""
        known = ~np.isnan(residuals[rows])
        residuals = np.nan_to_num(residuals[rows])
        squares = (residuals**2).T @ known
        correlations = residuals.T @ residuals / np.sqrt(squares * squares.T + 1e-300)
        n_known = np.maximum(self.splits.counts[rows] @ known, 1)
        if shrunk:  # Few rows give correlations that are mostly noise.
            freedom = np.minimum.outer(n_known, n_known) - 2
            correlations *= np.maximum(freedom, 0) / np.maximum(freedom + len(n_known), 1)
        np.fill_diagonal(correlations, 1)
        # Pairs from different rows need not fit together into a covariance. If the least eigenvalue
        # is negative, twice its size serves as a floor for them all.
        values, vectors = np.linalg.eigh(correlations)
        correlations = vectors * np.maximum(values, -2 * values[0]) @ vectors.T
        deviations = np.sqrt(np.diagonal(squares) / n_known)
        return correlations * np.outer(deviations, deviations)

    def _split_rows(self, rows: CompressedRows, splits: Splits) -> list[_SplitRows]:
        found = []
        for train, test in splits:
            training = rows.where(train).pooled()
            full = FullRankFits(training.values, self.inputs)
            found.append(_SplitRows(training, rows.values[test], full))
        return found

    def _inner_choice(self, candidates: Candidates, split: int) -> Floats:
        """The penalty that one split's training rows choose for each number of tacit units."""
        inner = []
        if len(candidates.penalties) > 1:
            training = self._rows.where(self.splits.train[split])
            inner = self._split_rows(training, self.splits.inner(split))
        # A search of every rank is slow, so one inner split decides whether to shrink at all.
        return self._best_penalties(candidates, inner, n_searched=1)

    def _in_closed_form(
        self, candidates: Candidates, penalties_by_split: list[Floats]
    ) -> tuple[Floats, SplitWeights]:
        """The errors and weights when no concept is missing."""
        pairs = list(zip(self._outer, penalties_by_split, strict=True))
        errors = []
        for split, penalties in pairs:
            distinct, which = np.unique(penalties, return_inverse=True)
            chosen = replace(candidates, penalties=distinct)
            by_penalty = chosen.errors(split.full.output_path, split.test)
            errors.append(by_penalty[which, np.arange(len(penalties))])

        def weights(tacit: int) -> list[Floats]:
            return [
                candidates.weights(split.full.output_path, penalties, tacit)
                for split, penalties in pairs
            ]

        return np.array(errors), weights

    def _by_search(self, candidates: Candidates, penalties: Floats) -> tuple[Floats, SplitWeights]:
        """The errors and weights when concepts are missing, given one penalty for each split."""
        by_split = [
            _searched_weights(candidates, split, penalty)
            for split, penalty in zip(self._outer, penalties, strict=True)
        ]
        by_rank = [list(weights) for weights in zip(*by_split, strict=True)]
        errors = np.stack([self.errors(weights) for weights in by_rank], axis=1)
        return errors, by_tacit_dim(by_rank)

    def _best_penalties(
        self, candidates: Candidates, splits: list[_SplitRows], n_searched: int
    ) -> Floats:
        """The penalty that these splits choose for each number of tacit units."""
        penalties = candidates.penalties
        n_ranks = len(candidates.ranks)
        if len(penalties) == 1 or not splits:
            return np.full(n_ranks, untuned_penalty(penalties, self.inputs))
        if not self.complete:
            return np.full(n_ranks, self._best_shared_penalty(candidates, splits, n_searched))
        errors = [candidates.errors(split.full.output_path, split.test) for split in splits]
        losses = np.array(errors) @ self._target_weights  # By split, penalty and tacit units.
        positive = np.flatnonzero(penalties > 0)
        winners = positive[np.argmin(losses[:, positive].sum(axis=0), axis=0)]
        best = penalties[winners]
        if penalties[0] == 0:
            for tacit, winner in enumerate(winners):
                if self._likelihood_wins(losses[:, 0, tacit], losses[:, winner, tacit]):
                    best[tacit] = 0
        if candidates.ranks[0] == 0:  # Rank 0 has nothing to shrink.
            best[0] = best[-1]
        return np.asarray(best)

    def _best_shared_penalty(
        self, candidates: Candidates, splits: list[_SplitRows], n_searched: int
    ) -> float:
        """One penalty for all the ranks: the best at full rank, or 0 if that does better.

        Only the first `n_searched` splits take part in the comparison with 0.
        """
        grid = candidates.penalties[candidates.penalties > 0]
        errors = sum(split.full.errors(split.test, grid) for split in splits)
        penalty = float(grid[np.argmin(errors @ self._target_weights)])
        if candidates.penalties[0] > 0:
            return penalty
        unshrunk = self._losses_of_best_rank(candidates, splits[:n_searched], 0)
        shrunk = self._losses_of_best_rank(candidates, splits[:n_searched], penalty)
        return 0.0 if self._likelihood_wins(unshrunk, shrunk) else penalty

    def _losses_of_best_rank(
        self, candidates: Candidates, splits: list[_SplitRows], penalty: float
    ) -> Floats:
        losses = np.zeros((len(splits), len(candidates.ranks)))
        for number, split in enumerate(splits):
            design, targets = np.split(split.test, [1 + self.inputs], axis=1)
            for tacit, weights in enumerate(_searched_weights(candidates, split, penalty)):
                squares = (targets - design @ weights) ** 2
                losses[number, tacit] = np.nansum(squares * self._target_weights)
        return losses[:, losses.sum(axis=0).argmin()]

    def _likelihood_wins(self, unshrunk: Floats, shrunk: Floats) -> bool:
        """Whether maximum likelihood clearly has the lower losses, which run by split."""
        savings = shrunk - unshrunk
        if len(savings) == 1:  # One split gives no standard error.
            return bool(savings.sum() > 0)
        lead = _LEAD_WITH_CONCEPTS if self._concepts else _LEAD
        return bool(savings.sum() > lead * total_error(savings))


def _searched_weights(candidates: Candidates, split: _SplitRows, penalty: float) -> list[Floats]:
    solutions = candidates.search(split.train, split.full, penalty, _FOLD_TOLERANCE)
    return [solution.weights for solution in solutions]
