"""A regression's held-out errors, with each split's penalty chosen on its training rows alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnbounds.concepts.fit.descent import Solution
from learnbounds.concepts.fit.folds import Folds, equal_rows
from learnbounds.concepts.fit.gaussian import search_ranks
from learnbounds.concepts.fit.linear import RidgePath, untuned_penalty
from learnbounds.concepts.fit.splits import Splits, total_error
from learnbounds.support.arrays import Bools, Floats, Ints

_FOLD_TOLERANCE = 1e-7
# The standard errors by which maximum likelihood must lead. On few rows it often wins by luck and
# then predicts badly, but with concepts it more often has a real edge: it trusts the precise ones.
_LEAD, _LEAD_WITH_CONCEPTS = 2, 1


class ColumnPaths:
    """The full-rank ridge fit of each target, from the rows that have it."""

    def __init__(self, rows: Floats, inputs: int) -> None:
        self._inputs = inputs
        group = equal_rows(np.isnan(rows[:, 1 + inputs :]).T)
        self._groups = [np.flatnonzero(group == number) for number in range(group.max() + 1)]
        self._order = np.argsort(np.concatenate(self._groups))
        self.paths = [RidgePath(self._known(rows, targets), inputs) for targets in self._groups]

    def path_of(self, target: int) -> RidgePath:
        return next(p for p, group in zip(self.paths, self._groups, strict=True) if target in group)

    def weights(self, penalty: float) -> Floats:
        return np.hstack([path.weights(penalty) for path in self.paths])[:, self._order]

    def errors(self, rows: Floats, penalties: Floats) -> Floats:
        """The sums of squared errors on the known cells of `rows`, by penalty and target."""
        design, targets = np.split(rows, [1 + self._inputs], axis=1)
        return np.array(
            [np.nansum((targets - design @ self.weights(a)) ** 2, axis=0) for a in penalties]
        )

    def _known(self, rows: Floats, targets: Ints) -> Floats:
        chosen = rows[:, np.r_[: 1 + self._inputs, 1 + self._inputs + targets]]
        return chosen[~np.isnan(chosen[:, -1])]


@dataclass(frozen=True)
class Candidates:
    """The fits to choose among: one for each of the rising `penalties`, at each of the `ranks`.

    A penalty of 0 stands for maximum likelihood, whose `noise` is as for `search_ranks`.
    """

    ranks: range
    penalties: Floats
    noise: Floats | None

    def weights(self, path: RidgePath, penalty: float, tacit: int) -> Floats:
        """Those of a table with no gaps."""
        return path.weights(penalty, self.ranks[tacit], None if penalty else self.metric(path))

    def errors(self, path: RidgePath, test: Floats) -> Floats:
        """For a table with no gaps: by penalty, number of tacit units and target."""
        errors = []
        if self.penalties[0] == 0:
            errors.append(path.errors(test, np.zeros(1), self.metric(path)))
        if self.penalties[-1] > 0:
            errors.append(path.errors(test, self.penalties[self.penalties > 0]))
        return np.concatenate(errors)[:, self.ranks]

    def search(
        self, rows: Folds, full: ColumnPaths, penalty: float, tolerance: float
    ) -> list[Solution]:
        """For a table with gaps: the fit of each rank."""
        start = full.weights(penalty)
        noise = np.ones(start.shape[1]) if penalty else self.noise
        return search_ranks(rows, start, self.ranks, penalty, noise, tolerance)

    def metric(self, path: RidgePath) -> Floats | None:
        """That which makes the fit with no penalty the one of maximum likelihood."""
        return path.noise_metric() if self.noise is None else np.diag(1 / self.noise)


class _Split(NamedTuple):
    train: Folds
    test: Floats
    full: ColumnPaths


class Validated(NamedTuple):
    """By number of tacit units: all the rows' penalty, the held-out errors, each split's weights.

    `full_penalties` are each split's own, at full rank.
    """

    penalties: Floats
    errors: Floats
    weights: Callable[[int], list[Floats]]
    full_penalties: Floats


class Validation:
    """Each `errors` array has sums of squares on held-out rows: by split first, by target last."""

    def __init__(self, rows: Folds, splits: Splits, inputs: int, outputs: int) -> None:
        self._rows, self.inputs, self.outputs, self.splits = rows, inputs, outputs, splits
        self.design, self.targets = np.split(rows.values, [1 + inputs], axis=1)
        self.pooled = rows.pooled()
        self.full = ColumnPaths(self.pooled.values, inputs)
        self._outer = self._divided(rows, splits)
        known = ~np.isnan(self.targets)
        #: The tested rows that have each target.
        self.counts = (rows.counts * splits.tested) @ known
        self.complete = bool(known.all())
        # However many the concepts are, the outputs decide at least half of the loss.
        concepts = known.shape[1] - outputs
        self._shares = np.repeat([1, min(1, outputs / max(concepts, 1))], [outputs, concepts])

    @cached_property
    def path(self) -> RidgePath:
        """The fit of the outputs on all the rows, and of the concepts if they have no gaps."""
        return self.full.path_of(0)

    def losses(self, errors: Floats, best: Floats) -> Floats:
        """`errors` summed over the targets, in nats under the noise that `best` leaves."""
        variance = np.sum(best @ self._shares) / np.sum(self.counts @ self._shares)
        return errors @ self._shares / (2 * max(variance, 1e-30))

    def validated(self, candidates: Candidates) -> Validated:
        """The best of the candidates at each rank, by nested cross-validation."""
        by_split = []
        for split, train in enumerate(self.splits.train):
            inner = []
            if len(candidates.penalties) > 1:
                inner = self._divided(self._rows.where(train), self.splits.inner(split))
            # A search of every rank is slow, so one inner split decides whether to shrink at all.
            by_split.append(self._best(candidates, inner, most_searched=1))
        if self.complete:
            errors, weights = self._closed_forms(candidates, by_split)
        else:
            pairs = zip(self._outer, by_split, strict=True)
            found = [self._searched(candidates, split, own[-1]) for split, own in pairs]
            by_rank = [list(each) for each in zip(*found, strict=True)]
            errors, weights = np.stack([*map(self.errors, by_rank)], axis=1), by_rank.__getitem__
        return Validated(
            penalties=self._best(candidates, self._outer, most_searched=len(self._outer)),
            errors=errors,
            weights=weights,
            full_penalties=np.array([own[-1] for own in by_split]),
        )

    def unconstrained(self, penalties: Floats) -> list[Floats]:
        """Each split's weights at its penalty, with no limit on the rank."""
        pairs = zip(self._outer, penalties, strict=True)
        return [split.full.weights(penalty) for split, penalty in pairs]

    def through_concepts(self, penalties: Floats) -> list[Floats]:
        """Each split's weights if the concepts are fitted first, and the outputs to those fits."""
        found = self.unconstrained(penalties)
        for split, weights in zip(self._outer, found, strict=True):
            design, targets = np.split(split.train.values, [len(weights)], axis=1)
            bottleneck = np.hstack([np.eye(len(weights), 1), weights[:, self.outputs :]])
            head = np.linalg.lstsq(design @ bottleneck, targets[:, : self.outputs], 1e-10)[0]
            weights[:, : self.outputs] = bottleneck @ head
        return found

    def residuals(self, weights: list[Floats]) -> Floats:
        """Those of all the rows, under each split's weights. See `Splits.scores`."""
        return self.targets - self.splits.scores(self.design, weights)

    def errors(self, weights: list[Floats]) -> Floats:
        return self.splits.totals(np.nan_to_num(self.residuals(weights)) ** 2)

    def covariance(self, residuals: Floats, rows: Bools, shrunk: bool = True) -> Floats:
        """That of these rows' residuals, each pair's from the rows that have it."""
        known, residuals = ~np.isnan(residuals[rows]), np.nan_to_num(residuals[rows])
        squares = (residuals**2).T @ known
        correlations = residuals.T @ residuals / np.sqrt(squares * squares.T + 1e-300)
        labels = np.maximum(self.splits.counts[rows] @ known, 1)
        if shrunk:  # Few rows give correlations that are mostly noise.
            pairs = np.minimum.outer(labels, labels)
            correlations *= np.maximum(pairs - 2, 0) / np.maximum(pairs - 2 + len(labels), 1)
        np.fill_diagonal(correlations, 1)
        # Pairs from different rows need not fit together into a covariance.
        values, vectors = np.linalg.eigh(correlations)
        correlations = vectors * np.maximum(values, -2 * values[0]) @ vectors.T
        deviations = np.sqrt(np.diagonal(squares) / labels)
        return correlations * np.outer(deviations, deviations)

    def _divided(self, rows: Folds, splits: Splits) -> list[_Split]:
        sides = ((rows.where(train).pooled(), rows.values[test]) for train, test in splits)
        return [
            _Split(train, test, ColumnPaths(train.values, self.inputs)) for train, test in sides
        ]

    def _closed_forms(
        self, candidates: Candidates, penalties: list[Floats]
    ) -> tuple[Floats, Callable[[int], list[Floats]]]:
        """The errors and the weights of a table with no gaps, at each split's own `penalties`."""
        pairs, errors = list(zip(self._outer, penalties, strict=True)), []
        for split, own in pairs:
            distinct, place = np.unique(own, return_inverse=True)
            found = replace(candidates, penalties=distinct).errors(split.full.paths[0], split.test)
            errors.append(found[place, np.arange(len(own))])

        def weights(tacit: int) -> list[Floats]:
            return [candidates.weights(s.full.paths[0], own[tacit], tacit) for s, own in pairs]

        return np.array(errors), weights

    def _best(self, candidates: Candidates, splits: list[_Split], most_searched: int) -> Floats:
        """The penalty that these splits choose for each number of tacit units."""
        penalties, ranks = candidates.penalties, candidates.ranks
        if len(penalties) == 1 or not splits:
            return np.full(len(ranks), untuned_penalty(penalties, self.inputs))
        if not self.complete:
            return np.full(len(ranks), self._best_with_gaps(candidates, splits, most_searched))
        errors = [candidates.errors(split.full.paths[0], split.test) for split in splits]
        losses, shrunk = np.array(errors) @ self._shares, np.flatnonzero(penalties > 0)
        places = shrunk[np.argmin(losses[:, shrunk].sum(axis=0), axis=0)]
        best = penalties[places]
        if penalties[0] == 0:
            for tacit, place in enumerate(places):
                if self._beats(losses[:, 0, tacit], losses[:, place, tacit]):
                    best[tacit] = 0
        if ranks[0] == 0:  # Rank 0 has nothing to shrink.
            best[0] = best[-1]
        return np.asarray(best)

    def _best_with_gaps(
        self, candidates: Candidates, splits: list[_Split], most_searched: int
    ) -> float:
        """One penalty for all the ranks: the best at full rank, or 0 if that does better."""
        grid = candidates.penalties[candidates.penalties > 0]
        errors = sum(split.full.errors(split.test, grid) for split in splits)
        shrunk = float(grid[np.argmin(errors @ self._shares)])
        if len(grid) == len(candidates.penalties):
            return shrunk

        def losses_of_best_rank(penalty: float) -> Floats:
            losses = np.zeros((len(splits[:most_searched]), len(candidates.ranks)))
            for own, split in zip(losses, splits, strict=False):
                design, targets = np.split(split.test, [1 + self.inputs], axis=1)
                for tacit, weights in enumerate(self._searched(candidates, split, penalty)):
                    own[tacit] = np.nansum((targets - design @ weights) ** 2 * self._shares)
            return losses[:, losses.sum(axis=0).argmin()]

        return 0.0 if self._beats(losses_of_best_rank(0), losses_of_best_rank(shrunk)) else shrunk

    def _searched(self, candidates: Candidates, split: _Split, penalty: float) -> list[Floats]:
        found = candidates.search(split.train, split.full, penalty, _FOLD_TOLERANCE)
        return [solution.weights for solution in found]

    def _beats(self, unshrunk: Floats, shrunk: Floats) -> bool:
        """Whether maximum likelihood clearly has the lower losses, which run by split."""
        savings = shrunk - unshrunk
        has_concepts = len(self._shares) > self.outputs
        lead = _LEAD_WITH_CONCEPTS if has_concepts else _LEAD
        return bool(savings.sum() > (lead * total_error(savings) if len(savings) > 1 else 0))
