"""Fits how a classifier's concepts depend on the class, so that a known concept can correct it.

An intervention uses p(y | x, c) ∝ p(y | x)·Πⱼ p(cⱼ | y, x)^τⱼ. Each factor is a regression of a
concept on the class and on that concept's held-out score. The power τ is called the *trust*.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.special import log_softmax

from learnbounds.concepts.fit.classifiers import Classifiers
from learnbounds.concepts.fit.coding import concept_positions, first_levels, text_concepts
from learnbounds.concepts.fit.concept_likelihoods import ConceptLikelihoods, one_against_rest
from learnbounds.concepts.fit.logistic import FINAL_TOLERANCE, concept_head, fit_head
from learnbounds.support.arrays import Bools, Floats

# The ridge penalty of a concept's regression on the class.
_PENALTY = 1.0
# A concept that the class determines is hardly shrunk, so that knowing it rules classes out.
_PENALTY_IF_DETERMINED = 0.01


class _ConceptFit(NamedTuple):
    """One concept's slope, and its offset and standard deviation in each class."""

    slope: float
    offsets: Floats
    deviations: Floats


class Interventions:
    """The concepts' `likelihoods` given the class, from all the rows and `by_split`.

    The arrays here have the columns of a model's `concepts`, and so every level of a text concept.
    Each level is fitted as a binary concept of its own.
    """

    def __init__(self, classifiers: Classifiers, model_fields: dict[str, Any]) -> None:
        self._classifiers = classifiers
        self._codes = classifiers.data.codes
        self._n_classes = len(classifiers.data.classes)
        self.positions = concept_positions(model_fields["concepts"], model_fields["levels"])
        self._is_fitted = ~first_levels(self.positions)
        self._binary = self.with_first_levels(classifiers.binary, fill=1) > 0
        self._centre = self.with_first_levels(classifiers.concept_centre)
        self._spreads = self.with_first_levels(classifiers.concept_spreads, fill=1)

        #: The concepts' true values, with NaN where they are unknown.
        self.values = self.with_first_levels(classifiers.data.concepts)
        held_out_scores = np.hstack([fits.held_out_scores for fits in classifiers.head_fits])
        #: The held-out scores of the concepts' own fits.
        self.scores = self.with_first_levels(classifiers.concept_scores(held_out_scores))
        self._predictors = self.scores.copy()
        for levels in text_concepts(self.positions):
            self.values[:, levels[0]] = 1 - self.values[:, levels[1:]].sum(axis=1)
            self._predictors[:, levels] = one_against_rest(self.scores[:, levels])

        splits = classifiers.splits
        by_split = [self._fit(train) for train in splits.train]
        evidence = self._held_out_evidence(by_split)
        self.likelihoods = self._with_trust(self._fit(splits.tested), evidence, splits.tested)
        self.by_split = [
            self._with_trust(likelihoods, evidence, train)
            for likelihoods, train in zip(by_split, splits.train, strict=True)
        ]

    def with_first_levels(self, values: Floats | Bools, fill: float = 0) -> Floats:
        """The values, whose last axis has the fitted concepts, with `fill` for each first level."""
        padded = np.full((*values.shape[:-1], len(self._is_fitted)), fill, dtype=np.float64)
        padded[..., self._is_fitted] = values
        return padded

    def _fit(self, rows: Bools) -> ConceptLikelihoods:
        """The likelihoods on these rows. Only concepts that the class determines have trust yet."""
        determined = self._determined_by_class(rows)
        n_concepts = len(determined)
        slopes = np.empty(n_concepts)
        offsets = np.empty((n_concepts, self._n_classes))
        deviations = np.empty((n_concepts, self._n_classes))
        for concept in range(n_concepts):
            penalty = _PENALTY_IF_DETERMINED if determined[concept] else _PENALTY
            fit = self._fit_concept(concept, rows, penalty)
            slopes[concept] = fit.slope
            offsets[concept] = fit.offsets
            deviations[concept] = fit.deviations
        trust = np.where(determined, 1.0, 0.0)
        return ConceptLikelihoods(self._binary, slopes, offsets, deviations, trust)

    def _fit_concept(self, concept: int, rows: Bools, penalty: float) -> _ConceptFit:
        """Given the class, the concept's mean or log-odds is slope·score + offset."""
        centre = self._centre[concept]
        spread = self._spreads[concept]
        deviations = np.full(self._n_classes, spread)
        known = rows & ~np.isnan(self.values[:, concept])
        if not known.any():
            return _ConceptFit(1.0, np.zeros(self._n_classes), deviations)
        values = (self.values[known, concept, None] - centre) / spread
        scores = (self._predictors[known, concept, None] - centre) / spread
        indicators = np.eye(self._n_classes)[self._codes[known]]
        design = np.column_stack([np.ones(len(values)), scores, indicators])
        head = concept_head(values, self._binary[concept], np.zeros(1, dtype=np.int64))
        weights = fit_head(design, head, penalty, FINAL_TOLERANCE).weights

        is_seen = indicators.any(axis=0)
        (mean_square,) = head.squared_errors(design @ weights)
        # One made-up row of variance 1 keeps a few labels from seeming exact.
        variance = (mean_square * len(values) + 1) / max(len(values) - is_seen.sum(), 1)
        deviations[is_seen] *= np.sqrt(variance)
        intercept, slope, *class_effects = weights[:, 0]
        offsets = centre * (1 - slope) + spread * (intercept + np.array(class_effects))
        return _ConceptFit(slope, offsets, deviations)

    def _determined_by_class(self, rows: Bools) -> Bools:
        """Which concepts the class determines, to judge by these rows."""
        determined = np.zeros_like(self._binary)
        for columns in self.positions.values():
            known = rows & ~np.isnan(self.values[:, columns[0]])
            classes, first_rows, class_of_row = np.unique(
                self._codes[known], return_index=True, return_inverse=True
            )
            values = self.values[np.ix_(known, columns)]
            # If no class has shown two values, two rows per class are taken to show that none will.
            is_constant = np.array_equal(values, values[first_rows[class_of_row]])
            determined[columns] = is_constant and len(classes) <= known.sum() / 2
        return determined

    def _held_out_evidence(self, by_split: list[ConceptLikelihoods]) -> Floats:
        """What the concepts that have no trust yet say about each tested row's class."""
        evidence = np.zeros((len(self.values), self._n_classes))
        for likelihoods, test in zip(by_split, self._classifiers.splits.test, strict=True):
            values = self.values[test]
            scores = self.scores[test]
            fully_trusted = likelihoods._replace(concept_trust=np.ones(len(self._binary)))
            for columns in self.positions.values():
                if likelihoods.concept_trust[columns[0]] == 0:
                    evidence[test] += fully_trusted.evidence(
                        columns, values[:, columns], scores[:, columns]
                    )
        return evidence

    def _with_trust(
        self, likelihoods: ConceptLikelihoods, evidence: Floats, rows: Bools
    ) -> ConceptLikelihoods:
        """The likelihoods, with the trust in the `evidence` that best predicts these rows' classes.

        It is below 1 if concepts repeat each other within a class, or if their fits are noise.
        """
        evidence = evidence[rows]
        if not np.ptp(evidence, axis=1).any():
            return likelihoods
        class_scores = self._classifiers.class_fits.held_out_scores[rows]
        logits = self._classifiers.softmax.log_probabilities(class_scores).T
        true_class = (np.arange(len(logits)), self._codes[rows])

        def loss(trust: float) -> float:
            return float(-log_softmax(logits + trust * evidence, axis=1)[true_class].sum())

        trust = float(scipy.optimize.minimize_scalar(loss, bounds=(0, 1)).x)
        return likelihoods._replace(concept_trust=np.maximum(likelihoods.concept_trust, trust))
