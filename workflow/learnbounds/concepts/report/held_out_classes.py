"""A classifier's answers to the questions of the concept report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from learnbounds.concepts.fit.classifiers import Classifiers, centre_and_spreads, orthogonal_design
from learnbounds.concepts.fit.concept_likelihoods import ConceptLikelihoods, concept_means
from learnbounds.concepts.fit.interventions import Interventions
from learnbounds.concepts.fit.logistic import LEAST_LOG_PROBABILITY
from learnbounds.concepts.fit.rows import evenly_spaced
from learnbounds.concepts.fit.tuning import calibrated, nested_fits, penalty_grid
from learnbounds.concepts.report.held_out import BottleneckErrors
from learnbounds.support.arrays import Bools, Floats, Ints

# The concepts are put in order on a sample of rows, whose evidence is held in memory. It has as
# many rows as fit into this many values, within the two limits that follow.
_ORDERING_VALUES = 20_000_000
_FEWEST_ORDERING_ROWS = 50
_MOST_ORDERING_ROWS = 2000


@dataclass(frozen=True)
class _PartlyKnownClasses:
    """A classifier's `PartlyKnown`. `evidence` gives what one concept adds to the `logits`.

    Both run by class and then by row, since sums over a short last axis are slow.
    """

    logits: Floats
    codes: Ints
    evidence: Callable[[int], Floats]

    def knowing(self, concept: int) -> Self:
        return replace(self, logits=self.logits + self.evidence(concept))

    @property
    def loss(self) -> float:
        logits = self.logits - self.logits.max(axis=0)
        normalisers = np.exp(np.maximum(logits, LEAST_LOG_PROBABILITY)).sum(axis=0)
        of_true_class = logits[self.codes, np.arange(len(self.codes))]
        return float(np.sum(np.log(normalisers) - of_true_class))

    @property
    def errors(self) -> Floats:
        return np.asarray(self.logits.argmax(axis=0) != self.codes, dtype=np.float64)


class HeldOutClasses:
    """A classifier's `HeldOutModel`.

    `scores` are the model's held-out scores, and the other two are those of the CBMs.
    """

    measure = "error rate"

    def __init__(
        self,
        classifiers: Classifiers,
        interventions: Interventions,
        scores: Floats,
        sequential_scores: Floats,
        joint_scores: Floats,
    ) -> None:
        self._classifiers = classifiers
        self._interventions = interventions
        self._sequential_scores = sequential_scores
        self._joint_scores = joint_scores
        self._positions = list(interventions.positions.values())
        self._binary = interventions.likelihoods.binary
        self._logits = classifiers.class_logits(scores)
        self._concept_scores = interventions.with_first_levels(classifiers.concept_scores(scores))
        self.splits = classifiers.splits
        self.known = ~np.isnan(interventions.values[:, [own[0] for own in self._positions]])

    def on_test_rows(self, split: int) -> _PartlyKnownClasses:
        return self._predictions(self._interventions.by_split[split], self.splits.test[split])

    def on_training_rows(self, split: int | None) -> _PartlyKnownClasses:
        rows = self.splits.training_rows(split)
        # Where labels are few, the rows that have the most tell the most.
        n_labels = np.where(rows, self.known.sum(axis=1), 0)
        well_labelled = np.flatnonzero(rows & (n_labels >= n_labels.max() / 2))
        affordable = _ORDERING_VALUES // self._logits.shape[1] // n_labels.max(initial=1)
        n_rows = int(np.clip(affordable, _FEWEST_ORDERING_ROWS, _MOST_ORDERING_ROWS))
        if split is None:
            likelihoods = self._interventions.likelihoods
        else:
            likelihoods = self._interventions.by_split[split]
        predictions = self._predictions(likelihoods, evenly_spaced(well_labelled, n_rows))
        return replace(predictions, evidence=cache(predictions.evidence))

    def accuracy(self) -> Iterator[dict[str, float]]:
        from sklearn.metrics import r2_score, roc_auc_score

        all_predicted = self._concept_means(self._concept_scores)
        for concept, is_binary in enumerate(self._binary):
            rows = self.splits.tested & ~np.isnan(self._interventions.values[:, concept])
            true = self._interventions.values[rows, concept]
            predicted = all_predicted[rows, concept]
            varies = len(np.unique(true)) > 1
            scores = {"r2": r2_score(true, predicted) if varies else np.nan}
            if self._binary.any():
                scores["auc"] = roc_auc_score(true, predicted) if varies and is_binary else np.nan
            yield scores

    def bottleneck_errors(self, rows: Bools) -> BottleneckErrors:
        classifiers = self._classifiers
        splits = self.splits.where(rows)
        head = classifiers.softmax.where(rows)
        true = self._interventions.values[rows]
        centre, spreads = centre_and_spreads(true, classifiers.intercept)
        design = orthogonal_design((true - centre) / spreads, classifiers.intercept)
        grid = penalty_grid(design.singular_values)
        fits = nested_fits(design.matrix, head, splits, grid, tune=True)
        whole = calibrated(design.matrix, head, fits.whole.weights, fits.whole)
        predicted = self._concept_means(self._interventions.scores)[rows]
        components = (predicted - centre) / spreads @ design.axes.T
        predicted_design = np.hstack([design.matrix[:, :1], components])

        def errors(scores: Floats) -> Floats:
            return np.asarray(classifiers.predicted_classes(scores) != head.codes, dtype=np.float64)

        return BottleneckErrors(
            true_in_sample=errors(design.matrix @ whole),
            true_concept=errors(fits.held_out_scores),
            independent=errors(splits.scores(predicted_design, fits.calibrated_weights)),
            sequential=errors(self._sequential_scores[rows]),
            joint=errors(self._joint_scores[rows]),
        )

    def _concept_means(self, scores: Floats) -> Floats:
        return concept_means(scores, self._binary, self._interventions.positions)

    def _predictions(
        self, likelihoods: ConceptLikelihoods, rows: Bools | Ints
    ) -> _PartlyKnownClasses:
        values = self._interventions.values[rows]
        scores = self._concept_scores[rows]

        def evidence(concept: int) -> Floats:
            columns = self._positions[concept]
            return likelihoods.evidence(columns, values[:, columns], scores[:, columns]).T.copy()

        codes = self._classifiers.data.codes[rows]
        return _PartlyKnownClasses(self._logits[rows].T.copy(), codes, evidence)
