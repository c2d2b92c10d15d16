"""The regressions of every rank for one table, with or without gaps, and their held-out errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from learnbounds.concepts.fit.bottleneck import Fits, StandardSolutions, concept_rank, exact_fits
from learnbounds.concepts.fit.descent import Objective, Solution
from learnbounds.concepts.fit.folds import Folds, equal_rows
from learnbounds.concepts.fit.linear import ReducedRankRegression, RidgePath, principal_axes
from learnbounds.concepts.fit.scan import Scan
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Floats, Ints

_FOLD_TOLERANCE, _TOLERANCE = 1e-7, 1e-13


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


class GaussianLoss:
    """Minus the log-density of the known targets, whose noise has covariance LLᵀ.

    With `free`, L is `root`·(I + Δ) for lower triangular Δ, whose entries are the loss's own
    parameters, each in about its standard error. Otherwise L is `root`, which must be diagonal.
    """

    def __init__(self, targets: Floats, counts: Floats, root: Floats, free: bool) -> None:
        self._known, self._targets, self._root = ~np.isnan(targets), np.nan_to_num(targets), root
        self._free, self._rows = free, counts.sum()
        self._labels = counts @ self._known
        self._lower = np.tril_indices(len(root) * free)
        self._steps = 1 / np.sqrt(self._labels[self._lower[0]])
        self.start = np.zeros(len(self._steps))
        if free:
            self._pattern = equal_rows(~self._known)
            known = self._known[np.unique(self._pattern, return_index=True)[1]]
            self._pairs = known[:, :, None] & known[:, None, :]
            self._counts = np.bincount(self._pattern, counts)

    def __call__(self, scores: Floats, others: Floats) -> tuple[float, Floats, Floats]:
        residuals = (scores - self._targets) * self._known
        value = self._labels.sum() * math.log(2 * math.pi) / 2
        if not self._free:
            deviations = np.diagonal(self._root)
            pulls = residuals / deviations**2
            value += self._labels @ np.log(deviations) + np.vdot(pulls, residuals) / 2
            return value, pulls, others
        root, precisions, log_dets = self._noise(others)
        pulls = np.einsum("ijk,ik->ij", precisions[self._pattern], residuals)
        value += (self._counts @ log_dets + np.vdot(pulls, residuals)) / 2
        by_root = (np.tensordot(self._counts, precisions, 1) - pulls.T @ pulls) @ root
        return value, pulls, (self._root.T @ by_root)[self._lower] * self._steps

    def curvature(self, others: Floats) -> Floats:
        if not self._free:
            return np.diag(self._labels / self._rows + 1e-6) / np.diagonal(self._root) ** 2
        return np.tensordot(self._counts, self._noise(others)[1], 1) / self._rows

    def root(self, others: Floats) -> Floats:
        change = np.eye(len(self._root))
        change[self._lower] += others * self._steps
        return self._root @ change

    def _noise(self, others: Floats) -> tuple[Floats, Floats, Floats]:
        """L, and for each pattern of gaps the known targets' precision and log-determinant."""
        root = self.root(others)
        # A fold can leave a concept with no noise, whose precision must stay finite.
        covariance = root @ root.T + 1e-14 * np.eye(len(root))
        padded = np.where(self._pairs, covariance, np.eye(len(root)))
        return root, np.linalg.inv(padded) * self._pairs, np.linalg.slogdet(padded)[1]


def search_ranks(
    rows: Folds, start: Floats, ranks: range, penalty: float, noise: Floats | None, tolerance: float
) -> list[Solution]:
    """The best weights of each rank, found from the full-rank weights `start` downwards.

    `noise` holds each target's standard deviation. If it is None, the covariance is fitted too.
    """
    design, targets = np.split(rows.values, [len(start)], axis=1)
    ones = design[:, :1]
    centre = ones.T @ design[:, 1:] / (np.vdot(ones, ones) or 1)
    left, strengths, axes = principal_axes(design[:, 1:] - ones @ centre)
    features = np.hstack([ones, left * strengths])
    weights = np.vstack([start[:1] + centre @ start[1:], axes @ start[1:]])
    if noise is None:
        complete = ~np.isnan(targets).any(axis=1)
        residuals = (targets - features @ weights)[complete] / rows.counts[complete].sum() ** 0.5
        root = np.linalg.qr(residuals).R.T
    else:
        root = np.diag(noise)
    solutions = []
    for rank in reversed(ranks):
        loss = GaussianLoss(targets, rows.counts, root, free=noise is None)
        penalties = np.full(len(root), penalty)
        objective = Objective(features, loss, loss.curvature(loss.start), penalties)
        found = objective.minimise(Solution(weights, loss.start), tolerance, rank)
        weights, root = found.weights, loss.root(found.others)
        slopes = axes.T @ weights[1:]
        solutions.append(found._replace(weights=np.vstack([weights[:1] - centre @ slopes, slopes])))
    return solutions[::-1]


class _SplitRows(NamedTuple):
    train: Folds
    test: Floats
    full: ColumnPaths


class Validated(NamedTuple):
    """By number of tacit units: the penalty, the held-out errors, and each split's weights."""

    penalties: Floats
    errors: Floats
    weights: Callable[[int], list[Floats]]


class Validation:
    """Each `errors` array has sums of squares on held-out rows: by split first, by target last."""

    def __init__(self, rows: Folds, splits: Splits, inputs: int, outputs: int) -> None:
        self.inputs, self.outputs, self.splits = inputs, outputs, splits
        self.design, self.targets = np.split(rows.values, [1 + inputs], axis=1)
        self.pooled = rows.pooled()
        self.full = ColumnPaths(self.pooled.values, inputs)
        sides = ((rows.where(train).pooled(), rows.values[test]) for train, test in splits)
        self._rows = [_SplitRows(a, b, ColumnPaths(a.values, inputs)) for a, b in sides]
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

    def shrunk(self, ranks: range, grid: Floats) -> Validated:
        """The fits with the best penalty of the `grid` for each rank."""
        if not self.complete:
            totals = sum(split.full.errors(split.test, grid) for split in self._rows)
            penalty = grid[np.argmin(totals @ self._shares)]
            return self._searched(ranks, penalty, np.ones(len(self._shares)))
        errors = np.array([s.full.paths[0].errors(s.test, grid) for s in self._rows])[:, :, ranks]
        chosen = (errors.sum(axis=0) @ self._shares).argmin(axis=0)
        chosen[0] = chosen[0] if ranks[0] else chosen[-1]  # Rank 0 has nothing to shrink.

        def weights(tacit: int) -> list[Floats]:
            return [s.full.paths[0].weights(grid[chosen[tacit]], ranks[tacit]) for s in self._rows]

        return Validated(grid[chosen], errors[:, chosen, np.arange(len(ranks))], weights)

    def unshrunk(self, ranks: range, noise: Floats | None) -> Validated:
        """The maximum-likelihood fits. See `search_ranks` for `noise`."""
        if not self.complete:
            return self._searched(ranks, 0, noise)
        paths = [(split.full.paths[0], split.test) for split in self._rows]
        fits = [(p, t, p.noise_metric() if noise is None else np.diag(1 / noise)) for p, t in paths]
        return Validated(
            np.zeros(len(ranks)),
            np.array([p.errors(test, np.zeros(1), metric)[0, ranks] for p, test, metric in fits]),
            lambda tacit: [path.weights(0, ranks[tacit], metric) for path, _, metric in fits],
        )

    def unconstrained(self, penalty: float) -> list[Floats]:
        """Each split's weights with no limit on the rank."""
        return [split.full.weights(penalty) for split in self._rows]

    def through_concepts(self, penalty: float) -> list[Floats]:
        """Each split's weights if the concepts are fitted first, and the outputs to those fits."""
        found = self.unconstrained(penalty)
        for split, weights in zip(self._rows, found, strict=True):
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

    def _searched(self, ranks: range, penalty: float, noise: Floats | None) -> Validated:
        found = [
            search_ranks(s.train, s.full.weights(penalty), ranks, penalty, noise, _FOLD_TOLERANCE)
            for s in self._rows
        ]
        weights = [[fit.weights for fit in fits] for fits in zip(*found, strict=True)]
        errors = np.stack([self.errors(each) for each in weights], axis=1)
        return Validated(np.full(len(ranks), penalty), errors, weights.__getitem__)


@dataclass
class Regressions:
    """`validation` works in standardised columns, and the methods answer in the table's units."""

    scan: Scan
    options: FitOptions
    fields: dict[str, Any]
    used: Bools

    def __post_init__(self) -> None:
        statistics, folds = self.scan.statistics, self.scan.folds
        self.shape = len(statistics.inputs), len(statistics.outputs), len(statistics.concepts)
        inputs, outputs, _ = self.shape
        ones, values = folds.values[:, :1], folds.values[:, 1:]
        self._labels = folds.counts @ ~np.isnan(values)
        means = np.nansum(ones * values, axis=0) / self._labels
        spreads = np.sqrt(np.nansum((values - ones * means) ** 2, axis=0) / self._labels)
        spreads[spreads == 0] = 1
        standard = replace(folds, values=np.hstack([ones, (values - ones * means) / spreads]))
        splits = self.scan.splitter.splits(folds.fold, folds.counts, folds.fold)
        self.validation = Validation(standard, splits, inputs, outputs)
        self._input_centre, self._target_centre = np.split(self.scan.origin + means, [inputs])
        self._input_spreads, self.spreads = np.split(spreads, [inputs])
        self.fixed_noise = 1 / self.spreads if self.options.noise == "unit" else None

    def ranks(self, has_likelihood: bool) -> range:
        """The rank of the fit for each number of tacit units."""
        (inputs, outputs, concepts), path = self.shape, self.validation.path
        if not has_likelihood:
            inputs, weights = len(path.strengths), self.validation.full.weights(0)[1:, outputs:]
            concepts = concept_rank(path.strengths[:, None] * (path.axes @ weights))
        return range(min(concepts, inputs), min(concepts + outputs, inputs) + 1)

    def unshrunk_fits(self) -> tuple[float, Floats, Fits]:
        """The largest log-likelihood, each rank's less that, and the fits. They must exist."""
        statistics, ranks, inputs = self.scan.statistics, self.ranks(True), self.shape[0]
        if self.validation.complete:
            n, unit = statistics.n_samples, self.fixed_noise is not None
            regression = ReducedRankRegression(statistics.factor.triangle, n, inputs, unit)
            fits = exact_fits(statistics, regression, self.fields, self.used)
            return regression.full_log_likelihood, -regression.shortfall[ranks], fits
        values, fits = self._searched(ranks, 0, self.fixed_noise)
        values = np.minimum.accumulate(values)
        return (
            -values[-1] - self._labels[inputs:] @ np.log(self.spreads),
            values[-1] - values,
            fits,
        )

    def relation(self) -> tuple[Floats, Floats, Floats]:
        """The sampled rows' principal components, their strengths and the standardised outputs."""
        (inputs, outputs, _), path = self.shape, self.validation.path
        x, y, _ = np.split(self.scan.sample, [inputs, inputs + outputs], axis=1)
        components = (x - self._input_centre) / self._input_spreads @ path.axes.T
        return components, path.strengths, y / self.spreads[:outputs]

    def shrunk_fits(self, ranks: range, penalties: Floats) -> Fits:
        if not self.validation.complete:
            return self._searched(ranks, penalties[-1], np.ones(len(self.spreads)))[1]
        weights = partial(_ridge_weights, self.validation.path, ranks, penalties)
        return self._fits(weights, ranks, penalties[-1])

    def output_errors(self, errors: Floats) -> Floats:
        """Each split's part of the outputs' mean squared error."""
        return self._mean_squares(errors)[..., : self.shape[1]].mean(axis=-1)

    def concept_errors(self, errors: Floats) -> Floats:
        """The concepts' mean squared error."""
        return self._mean_squares(errors)[..., self.shape[1] :].mean(axis=-1).sum(axis=0)

    def _mean_squares(self, errors: Floats) -> Floats:
        return errors * self.spreads**2 / np.maximum(self.validation.counts, 1)

    def _searched(self, ranks: range, penalty: float, noise: Floats | None) -> tuple[Floats, Fits]:
        start = self.validation.full.weights(penalty)
        found = search_ranks(self.validation.pooled, start, ranks, penalty, noise, _TOLERANCE)
        weights = [solution.weights for solution in found].__getitem__
        return np.array([s.value for s in found]), self._fits(weights, ranks, penalty)

    def measured(self, fits: Fits, tacit: int, weights: list[Floats]) -> Fits:
        """`fits`, with one model's margins and held-out errors from each split's `weights`."""
        validation, splits = self.validation, self.validation.splits
        standard = self._standard_fits(weights.__getitem__, np.diag(self.spreads**2), tacit)
        covariance = validation.covariance(validation.residuals(weights), splits.tested, False)
        return fits.measured(
            tacit,
            [standard.refitted(tacit, each) for each in weights],
            splits,
            error_covariance=covariance * np.outer(self.spreads, self.spreads),
            concept_rows=validation.counts[self.shape[1] :],
        )

    def _fits(self, weights: Callable[[int], Floats], ranks: range, penalty: float) -> Fits:
        validation = self.validation
        residuals = validation.residuals(validation.unconstrained(penalty))
        noise = validation.covariance(residuals, validation.splits.tested)
        return self._standard_fits(
            weights, noise * np.outer(self.spreads, self.spreads), len(ranks) - 1
        )

    def _standard_fits(self, weights: Callable[[int], Floats], noise: Floats, most: int) -> Fits:
        path = self.validation.path
        solutions = StandardSolutions(
            weights,
            path.strengths,
            path.axes,
            self._input_spreads,
            self._target_centre,
            np.diag(self.spreads),
        )
        return Fits(
            fields=self.fields,
            solutions=solutions,
            used=self.used,
            input_centre=self._input_centre,
            target_spreads=self.spreads,
            n_samples=self.scan.statistics.n_samples,
            most=most,
            noise=noise,
        )


def _ridge_weights(path: RidgePath, ranks: range, penalties: Floats, tacit: int) -> Floats:
    return path.weights(penalties[tacit], ranks[tacit])
