"""How a classifier's concepts depend on the class, so that a known concept can correct it."""

from typing import Any

import numpy as np
import scipy
from scipy.special import log_softmax

from learnbounds.concepts.fit.classifiers import Classifiers, concept_head
from learnbounds.concepts.fit.coding import concept_positions, first_levels
from learnbounds.concepts.fit.logistic import FINAL_TOLERANCE, fit_head
from learnbounds.concepts.fit.model import ConceptLaws, law_scores
from learnbounds.support.arrays import Bools, Floats

_PENALTY, _PENALTY_IF_DETERMINED = 1.0, 0.01


class Interventions:
    """How the concepts depend on the class: `laws` from all the rows, and each split's own.

    Its arrays have the columns of a model's `concepts`, so every level of a text one. A level's
    law is that of having it or not, and a row's chances of the levels are scaled to sum to 1.
    """

    def __init__(self, models: Classifiers, fields: dict[str, Any]) -> None:
        self._models, splits = models, models.splits
        self.positions = concept_positions(fields["concepts"], fields["levels"])
        self._fitted = ~first_levels(self.positions)
        self.values = self.widened(models.data.concepts)
        self._binary = (self.widened(models.binary[None])[0] > 0) | ~self._fitted
        own_scores = np.hstack([fits.scores for fits in models.nested])
        #: The held-out scores of the concepts' own fits.
        self.scores = self.widened(models.concept_scores(own_scores))
        self._law_scores = self.scores.copy()
        for own in self.positions.values():
            if len(own) > 1:
                self.values[:, own[0]] = 1 - self.values[:, own[1:]].sum(axis=1)
            self._law_scores[:, own] = law_scores(self.scores[:, own])
        by_split = [self._laws(train) for train in splits.train]
        evidence = self._held_out_evidence(by_split)
        self.laws = self._trusted(self._laws(splits.tested), evidence, splits.tested)
        self.by_split = [
            self._trusted(laws, evidence, train)
            for laws, train in zip(by_split, splits.train, strict=True)
        ]

    def widened(self, columns: Floats | Bools) -> Floats:
        """The fitted concepts' columns, with 0 for each first level."""
        wide = np.zeros((len(columns), len(self._fitted)))
        wide[:, self._fitted] = columns
        return wide

    def _determined(self, rows: Bools) -> Bools:
        """Which concepts the class determines, to judge by these rows."""
        codes, determined = self._models.data.codes, np.zeros_like(self._binary)
        for own in self.positions.values():
            known = rows & ~np.isnan(self.values[:, own[0]])
            classes, first, place = np.unique(codes[known], return_index=True, return_inverse=True)
            values = self.values[np.ix_(known, own)]
            # If no class has shown two values, few rows are enough to trust that none will.
            is_constant = np.array_equal(values, values[first[place]])
            determined[own] = is_constant and len(classes) <= known.sum() / 2
        return determined

    def _laws(self, rows: Bools) -> ConceptLaws:
        """Given the class, a concept's mean or log-odds is slope·score + offset.

        Only the concepts that the class determines are trusted yet.
        """
        determined = self._determined(rows)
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
            head = concept_head(values, self._binary[concept], np.zeros(1, dtype=np.int64))
            indicators = np.eye(classes)[models.data.codes[known]]
            design = np.column_stack([np.ones(len(values)), scores, indicators])
            penalty = _PENALTY_IF_DETERMINED if determined[concept] else _PENALTY
            weights = fit_head(design, head, penalty, FINAL_TOLERANCE).weights
            seen, squares = indicators.any(axis=0), head.squared_errors(design @ weights)[0]
            # One made-up row of variance 1 keeps a few labels from seeming exact.
            variance = (squares * len(values) + 1) / max(len(values) - seen.sum(), 1)
            deviations[concept, seen] *= np.sqrt(variance)
            slopes[concept] = slope = weights[1, 0]
            offsets[concept] = centre * (1 - slope) + spread * (weights[0, 0] + weights[2:, 0])
        return ConceptLaws(self._binary, slopes, offsets, deviations, determined.astype(float))

    def _held_out_evidence(self, by_split: list[ConceptLaws]) -> Floats:
        """What the concepts that are not yet trusted say of each tested row's class."""
        models = self._models
        evidence = np.zeros((len(self.values), len(models.data.classes)))
        for laws, test in zip(by_split, models.splits.test, strict=True):
            values, scores = self.values[test], self.scores[test]
            others = laws._replace(concept_trust=1 - laws.concept_trust)
            for own in self.positions.values():
                if others.concept_trust[own[0]]:
                    evidence[test] += others.evidence(own, values[:, own], scores[:, own])
        return evidence

    def _trusted(self, laws: ConceptLaws, evidence: Floats, rows: Bools) -> ConceptLaws:
        """The laws, with the power of the `evidence` that best predicts these rows' classes.

        It is below 1 if concepts repeat each other within a class, or if their laws are noise.
        """
        models, evidence, power = self._models, evidence[rows], 0.0
        logits = models.softmax.log_probabilities(models.nested[0].scores[rows]).T
        truth = np.arange(len(logits)), models.data.codes[rows]

        def loss(power: float) -> float:
            return float(-log_softmax(logits + power * evidence, axis=1)[truth].sum())

        if np.ptp(evidence, axis=1).any():
            power = float(scipy.optimize.minimize_scalar(loss, bounds=(0, 1)).x)
        return laws._replace(concept_trust=np.maximum(laws.concept_trust, power))
