"""The shrunk classifiers of every rank for one table, and how its concepts depend on the class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from scipy.special import log_softmax

from learnbounds.concepts.fit.bottleneck import Fits, StandardSolutions, concept_rank
from learnbounds.concepts.fit.checks import refuse_unusable, varying_inputs
from learnbounds.concepts.fit.coding import concept_positions, first_levels
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.concepts.fit.logistic import (
    FINAL_TOLERANCE,
    FOLD_TOLERANCE,
    Bernoulli,
    Concepts,
    Head,
    Multinomial,
    Normal,
    Softmax,
    Stack,
    calibration,
    fit_head,
    fit_ranks,
    penalty_grid,
    span,
    tune,
)
from learnbounds.concepts.fit.model import ConceptLaws, law_scores
from learnbounds.concepts.fit.scan import Tally
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.fit.table import FitTable
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed

MAX_VALUES, MAX_CLASSES = 100_000_000, 500
_NO_INDICATOR = "none"

# Past this many values, single precision is worth its rounding.
_LARGE_DESIGN = 500_000
# Of a real concept's variance. A concept with no noise would outweigh every other.
_LEAST_VARIANCE = 1e-4

_PENALTY, _PENALTY_IF_DETERMINED = 1.0, 0.01


@dataclass(frozen=True)
class ClassRows:
    """`codes` are positions in `classes`, which all occur. Only the `used` inputs are fitted.

    `concepts` and their `positions` are as in `FitTable`.
    """

    tally: Tally
    used: Bools
    x: Floats
    codes: Ints
    classes: list[str]
    concepts: Floats
    positions: list[Ints]
    splits: Splits


def are_indicators(values: Floats) -> bool:
    """Whether there are several columns, all 0 or 1, with at most one 1 in a row."""
    several = values.shape[1] > 1
    return bool(several and np.isin(values, (0, 1)).all() and values.sum(axis=1).max() == 1)


def read_class_rows(table: FitTable, classes: list[str], intercept: bool) -> ClassRows:
    """The table's second role is a label with these `classes`, or else indicators of classes."""
    blocks, keys, size = [np.empty((0, len(table.gaps)))], [], 0
    for block, block_keys in table.blocks():
        blocks.append(block)
        keys.append(block_keys)
        if (size := size + block.size) > MAX_VALUES:
            raise InputError(
                f"a classifier holds its table in memory, and this one has more than "
                f"{MAX_VALUES:,} values; choose fewer rows or columns"
            )
    values, row_keys = np.vstack(blocks), np.vstack(keys or [np.empty((0, 0))])
    del blocks, keys
    tally = Tally(
        inputs=table.inputs,
        outputs=table.responses,
        concepts=table.concepts,
        n_samples=len(values),
        n_dropped=table.n_dropped,
        gaps=table.gaps.tolist(),
        lowest=np.fmin.reduce(values, initial=np.inf),
        highest=np.fmax.reduce(values, initial=-np.inf),
    )
    refuse_unusable(tally)
    x, response, known = np.split(values, [len(table.inputs), table.required], axis=1)
    classes, codes = _classes(response, table.responses, classes)
    # Periods are the only independent parts of a series, so it takes more of them.
    splitter = table.splitter(10 if table.time and not table.groups else 5)
    # Dealing one class after another spreads each evenly over the folds.
    fold, order = np.empty_like(codes), np.argsort(codes, kind="stable")
    fold[order] = splitter.deal(row_keys[order])
    parts = fold if splitter.timed else np.arange(len(x))
    if splitter.grouped:
        parts = np.unique(row_keys[:, 0], return_inverse=True)[1]
    splits, used = splitter.splits(fold, np.ones(len(x)), parts), varying_inputs(tally, intercept)
    return ClassRows(tally, used, x, codes, classes, known, table.positions, splits)


def _classes(response: Floats, labels: list[str], names: list[str]) -> tuple[list[str], Ints]:
    if not names:
        if not are_indicators(response):
            raise InputError(
                f"label: {listed(labels)} are chosen; give one column of classes, or columns of 0 "
                "and 1 with at most one 1 in a row"
            )
        names = [f"({_NO_INDICATOR})" if _NO_INDICATOR in labels else _NO_INDICATOR, *labels]
        response = response @ np.arange(1, len(names))
    present, codes = np.unique(response.ravel().astype(np.int64), return_inverse=True)
    if len(present) == 1:
        raise InputError(f"label: every row has the one class {names[present[0]]!r}; give two")
    if len(present) > min(MAX_CLASSES, max(20, len(codes) // 2)):
        raise InputError(
            f"label: {listed(labels)} has {len(present):,} classes in {len(codes):,} rows, and the "
            f"limit is {MAX_CLASSES} or half the rows; merge classes, or give a measurement as "
            "outputs"
        )
    return [names[code] for code in present], codes


def orthogonal_design(values: Floats, intercept: bool) -> tuple[Floats, Floats, Floats]:
    """The intercept's column and the principal components, with their strengths and axes."""
    left, strengths, axes = principal_axes(values)
    return np.column_stack([np.full(len(values), intercept), left * strengths]), strengths, axes


class Classifiers:
    """Scores run over the class, then the concepts: binary, text, and standardised real ones."""

    def __init__(self, data: ClassRows, options: FitOptions) -> None:
        self.data, self.intercept, self.splits = data, options.intercept, data.splits
        x = data.x[:, data.used]
        self.shape = x.shape[1], len(data.classes) - 1, data.concepts.shape[1]
        self._input_centre, self._input_spreads = moments(x, options.intercept)
        x = (x - self._input_centre) / self._input_spreads
        # `exact` is the design in double precision.
        self.exact, self._strengths, self._axes = orthogonal_design(x, options.intercept)
        precision: Any = np.float32 if x.size > _LARGE_DESIGN else np.float64
        self.design: Floats = self.exact.astype(precision, copy=False)
        self.binary = np.asarray(np.isin(np.nan_to_num(data.concepts), (0, 1)).all(axis=0))
        centre, spreads = moments(data.concepts, options.intercept)
        self.centre, self.spreads = centre * ~self.binary, np.where(self.binary, 1, spreads)
        sizes = np.array([len(own) for own in data.positions], dtype=np.int64)
        owners, text = np.repeat(np.arange(len(sizes)), sizes), np.repeat(sizes > 1, sizes)
        kinds = [kind for kind in (self.binary & ~text, text, ~self.binary) if kind.any()]
        #: The table's position of each concept's score.
        self.order = np.argsort(text + 2 * ~self.binary, kind="stable")
        self.softmax = Softmax(data.codes, len(data.classes))
        grid = penalty_grid(self._strengths)
        if isinstance(options.ridge, float):
            grid = np.append(grid[grid > options.ridge], options.ridge)
        standard = ((data.concepts - self.centre) / self.spreads).astype(precision)
        heads = [_concept_head(standard[:, k], self.binary[k].all(), owners[k]) for k in kinds]
        #: The class's head, then one for each kind of concept that there is.
        self.heads: list[Head] = [self.softmax, *heads]
        chosen = not isinstance(options.ridge, float)
        self.tuned = [tune(self.design, h, self.splits, grid, chosen) for h in self.heads]
        # A chosen penalty stays the same for each row, so the calibration holds for the last fit.
        self.growth = 1 / float(self.splits.shares.mean()) if chosen else 1
        self.full = [
            fit_head(
                self.design,
                head,
                tuned.penalty * self.growth,
                FINAL_TOLERANCE,
                np.mean(tuned.weights, axis=0),
            ).weights
            for head, tuned in zip(self.heads, self.tuned, strict=True)
        ]
        self._joint, self._penalties = self._weighed_heads()

    def ranks(self, has_likelihood: bool) -> range:
        """The rank of the fit for each number of tacit units."""
        inputs, outputs, concepts = len(self._strengths), *self.shape[1:]
        if not has_likelihood:
            concepts = concept_rank(self._strengths[:, None] * np.hstack(self.full)[1:, outputs:])
        return range(min(concepts, inputs), min(concepts + outputs, inputs) + 1)

    def relation(self) -> tuple[Floats, Floats, Floats]:
        """The rows' principal components, their strengths and the classes' indicators."""
        indicators = self.softmax.basis.T[self.data.codes].astype(self.design.dtype)
        return self.design[:, 1:], self._strengths, indicators

    def held_out(self, ranks: range) -> Iterator[list[Floats]]:
        """For each rank, the weights fitted to all the rows, and then to each split's."""
        penalties, full = self._penalties * self.growth, np.hstack(self.full)
        found = [fit_ranks(self.design, self._joint, penalties, full, ranks, FOLD_TOLERANCE / 100)]
        for split, train in enumerate(self.splits.train):
            full = np.hstack([tuned.weights[split] for tuned in self.tuned])
            rows = self.design[train], self._joint.where(train)
            found.append(fit_ranks(*rows, self._penalties, full, ranks, FOLD_TOLERANCE))
        for solutions in zip(*found, strict=True):
            yield self._calibrated([solution.weights for solution in solutions], first_split=1)

    def through_concepts(self) -> Floats:
        """The held-out class scores of a model that sees only the concepts' own fits."""
        weights = []
        for split, train in enumerate(self.splits.train):
            own, *concepts = (tuned.weights[split] for tuned in self.tuned)
            basis = span(self.design, np.hstack(concepts))
            rows = self.design[train] @ basis.astype(self.design.dtype), self.softmax.where(train)
            found = fit_head(*rows, self.tuned[0].penalty, 1e-6, basis.T @ own)
            weights.append(basis @ found.weights)
        return self.splits.scores(self.design, self._calibrated(weights, first_split=0))

    def guesses(self, scores: Floats) -> Ints:
        """The likeliest class under scores that start with the class's."""
        return np.asarray((scores[:, : self.softmax.width] @ self.softmax.basis).argmax(axis=1))

    def concept_scores(self, scores: Floats) -> Floats:
        """The concepts' part of all the heads' `scores`, in the table's order and units."""
        own = scores[:, self.softmax.width :][:, np.argsort(self.order)]
        return self.centre + self.spreads * own

    def for_inputs(self, weights: Floats) -> Floats:
        """Weights on the standardised inputs, from those on the design."""
        return np.vstack([weights[:1], self._axes.T @ weights[1:]])

    def fits(self, weights: list[Floats], fields: dict[str, Any]) -> Fits:
        classes, concepts = len(self.data.classes), self.shape[2]
        target_map = np.zeros((classes - 1 + concepts, classes + concepts))
        target_map[: classes - 1, :classes] = self.softmax.basis
        target_map[classes - 1 :, classes:] = np.diag(self.spreads)[self.order]
        standard = StandardSolutions(
            weights=[*map(self.for_inputs, weights)].__getitem__,
            strengths=self._strengths,
            axes=self._axes,
            input_spreads=self._input_spreads,
            target_centre=np.append(np.zeros(classes), self.centre),
            target_map=target_map,
        )
        return Fits(
            fields=fields,
            solutions=standard,
            used=self.data.used,
            input_centre=self._input_centre,
            target_spreads=np.append(np.ones(classes), self.spreads),
            n_samples=len(self.data.x),
            most=len(weights) - 1,
        )

    def joint_losses(self, scores: Floats) -> Floats:
        """Each row's loss in nats, for calibrated scores."""
        return Stack([self.softmax, *self._joint.heads[1:]]).evaluate(scores)[0].astype(np.float64)

    def _weighed_heads(self) -> tuple[Stack, Floats]:
        """The heads and penalties of the joint fit, in which all losses are on the scale of nats.

        Multiplying a head's loss and its penalty alike leaves its fit of full rank as it is.
        """
        own, last = self.tuned[0], self.tuned[-1]
        heads = [replace(self.softmax, share=own.stretch), *self.heads[1:]]
        penalties = [np.full(h.width, t.penalty) for h, t in zip(heads, self.tuned, strict=True)]
        penalties[0] *= own.stretch
        if isinstance(real := heads[-1], Normal):
            variances = np.maximum(real.squared_errors(last.scores), _LEAST_VARIANCE)
            heads[-1], penalties[-1] = replace(real, variances=variances), penalties[-1] / variances
        return Stack(heads), np.concatenate(penalties)

    def _calibrated(self, weights: list[Floats], first_split: int) -> list[Floats]:
        """Calibrates the class's part of all the weights, if its penalty was chosen for that."""
        if self.tuned[0].stretch > 1.001:
            own, tested = slice(self.softmax.width), self.splits.tested
            scores = self.splits.scores(self.design, [w[:, own] for w in weights[first_split:]])
            stretch, shift = calibration(self.softmax.where(tested), scores[tested], self.intercept)
            for each in weights:
                each[:, own] *= stretch
                each[0, own] += shift
        return weights


def _concept_head(values: Floats, binary: Any, owners: Ints) -> Concepts:
    """For concepts of one kind, whose columns have these `owners`. Real ones have unit noise."""
    parts = np.nan_to_num(values), (~np.isnan(values)).astype(values.dtype)
    if not binary:
        return Normal(*parts, np.ones(values.shape[1]))
    concepts, owners = np.unique(owners, return_inverse=True)
    return Bernoulli(*parts) if len(concepts) == len(owners) else Multinomial(*parts, owners)


def moments(values: Floats, intercept: bool) -> tuple[Floats, Floats]:
    centre = np.nanmean(values, axis=0) * intercept
    spreads = np.sqrt(np.nanmean((values - centre) ** 2, axis=0))
    constant = intercept & (np.nanmin(values, axis=0) == np.nanmax(values, axis=0))
    return centre, np.where(constant | (spreads == 0), 1, spreads)


class Interventions:
    """How the concepts depend on the class: `laws` from all the rows, and each split's own.

    Its arrays have the columns of a model's `concepts`, so every level of a text one. A level's
    law is that of having it or not, and a row's chances of the levels are scaled to sum to 1.
    """

    def __init__(self, models: Classifiers, fields: dict[str, Any]) -> None:
        self._models, splits, codes = models, models.splits, models.data.codes
        self.positions = concept_positions(fields["concepts"], fields["levels"])
        self._fitted = ~first_levels(self.positions)
        self.values = self.widened(models.data.concepts)
        self._binary = (self.widened(models.binary[None])[0] > 0) | ~self._fitted
        own_scores = np.hstack([tuned.scores for tuned in models.tuned])
        #: The held-out scores of the concepts' own fits.
        self.scores = self.widened(models.concept_scores(own_scores))
        self._law_scores, self._determined = self.scores.copy(), np.zeros_like(self._binary)
        for own in self.positions.values():
            if len(own) > 1:
                self.values[:, own[0]] = 1 - self.values[:, own[1:]].sum(axis=1)
            self._law_scores[:, own] = law_scores(self.scores[:, own])
            known = ~np.isnan(self.values[:, own[0]])
            pairs = np.unique(np.column_stack([codes, self.values[:, own]])[known], axis=0)
            # If no class has shown two values, few rows are enough to trust that none will.
            self._determined[own] = len(pairs) == len(set(codes[known])) <= known.sum() / 2
        by_split = [self._laws(train) for train in splits.train]
        trust = np.where(self._determined, 1, self._trust(by_split))
        self.laws = self._laws(splits.tested)._replace(concept_trust=trust)
        self.by_split = [laws._replace(concept_trust=trust) for laws in by_split]

    def widened(self, columns: Floats | Bools) -> Floats:
        """The fitted concepts' columns, with 0 for each first level."""
        wide = np.zeros((len(columns), len(self._fitted)))
        wide[:, self._fitted] = columns
        return wide

    def _laws(self, rows: Bools) -> ConceptLaws:
        """Given the class, a concept's mean or log-odds is slope·score + offset."""
        models, classes = self._models, len(self._models.data.classes)
        centres, spreads = self.widened(np.array([models.centre, models.spreads]))
        spreads[~self._fitted] = 1
        slopes, (offsets, deviations) = np.ones(len(centres)), np.zeros((2, len(centres), classes))
        for concept, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
            known = rows & ~np.isnan(self.values[:, concept])
            deviations[concept] = spread
            if not known.any():
                continue
            values, scores = (
                (part[known, concept, None] - centre) / spread
                for part in (self.values, self._law_scores)
            )
            head = _concept_head(values, self._binary[concept], np.zeros(1, dtype=np.int64))
            indicators = np.eye(classes)[models.data.codes[known]]
            design = np.column_stack([np.ones(len(values)), scores, indicators])
            penalty = _PENALTY_IF_DETERMINED if self._determined[concept] else _PENALTY
            weights = fit_head(design, head, penalty, FINAL_TOLERANCE).weights
            seen, squares = indicators.any(axis=0), head.squared_errors(design @ weights)[0]
            # One made-up row of variance 1 keeps a few labels from seeming exact.
            variance = (squares * len(values) + 1) / max(len(values) - seen.sum(), 1)
            deviations[concept, seen] *= np.sqrt(variance)
            slopes[concept] = slope = weights[1, 0]
            offsets[concept] = centre * (1 - slope) + spread * (weights[0, 0] + weights[2:, 0])
        return ConceptLaws(self._binary, slopes, offsets, deviations, 1.0 * ~self._determined)

    def _trust(self, by_split: list[ConceptLaws]) -> float:
        """The power of the concepts' held-out evidence that best predicts the class.

        It is below 1 if they repeat each other within a class, or if their laws are mostly noise.
        """
        models = self._models
        logits = models.softmax.log_probabilities(models.tuned[0].scores).T
        evidence, truth = np.zeros(logits.shape), (np.arange(len(logits)), models.data.codes)
        for laws, test in zip(by_split, models.splits.test, strict=True):
            values, scores = self.values[test], self.scores[test]
            for own in (own for own in self.positions.values() if not self._determined[own[0]]):
                evidence[test] += laws.evidence(own, values[:, own], scores[:, own])

        def loss(power: float) -> float:
            return float(-log_softmax(logits + power * evidence, axis=1)[truth].sum())

        varies = np.ptp(evidence, axis=1).any()
        return float(scipy.optimize.minimize_scalar(loss, bounds=(0, 1)).x) if varies else 0
