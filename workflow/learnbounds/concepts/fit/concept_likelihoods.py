"""What a classifier's concept scores mean, and what a known concept says about the class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from learnbounds.concepts.fit.coding import text_concepts
from learnbounds.support.arrays import Bools, Floats, Ints

# A level's probability stays this far from 0 and 1, so that its log-odds is finite.
_LEAST_PROBABILITY = 1e-12


def concept_means(scores: Floats, binary: Bools, positions: Mapping[str, Ints]) -> Floats:
    """The expected values of a classifier's concepts, from their scores."""
    means = np.where(binary, expit(scores), scores)
    for levels in text_concepts(positions):
        means[:, levels] = softmax(scores[:, levels], axis=1)
    return means


def one_against_rest(scores: Floats) -> Floats:
    """Turns a text concept's scores into each level's log-odds. Any other's stay as they are."""
    if scores.shape[1] == 1:
        return scores
    probabilities = np.clip(softmax(scores, axis=1), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.asarray(logit(probabilities))


class ConceptLikelihoods(NamedTuple):
    """Each concept's p(c | y, x). The fields are those of the same names in `FittedClassifier`."""

    binary: Bools
    concept_slope: Floats
    concept_offset: Floats
    concept_sd: Floats
    concept_trust: Floats

    def evidence(self, columns: Ints, values: Floats, scores: Floats) -> Floats:
        """What one concept adds to each row's logits of the classes, which is 0 if it is unknown.

        The concept has these `columns` among the model's. `values` and `scores` have only those.
        """
        first = columns[0]
        is_known = ~np.isnan(values[:, 0] + scores[:, 0])
        # These three arrays run by row, column and class.
        values = values[is_known, :, None]
        scores = one_against_rest(scores[is_known])[:, :, None]
        predictors = self.concept_slope[columns, None] * scores + self.concept_offset[columns]
        if not self.binary[first]:
            deviations = self.concept_sd[first]
            standardised = (values - predictors)[:, 0] / deviations
            log_likelihoods = -(standardised**2) / 2 - np.log(deviations)
        elif len(columns) == 1:
            log_likelihoods = -np.logaddexp(0, (1 - 2 * values) * predictors)[:, 0]
        else:
            # Each level has its own probability, and these are scaled to sum to 1.
            logs = -np.logaddexp(0, -predictors)
            log_likelihoods = np.sum(values * logs, axis=1) - logsumexp(logs, axis=1)
        evidence = np.zeros((len(is_known), self.concept_offset.shape[1]))
        evidence[is_known] = self.concept_trust[first] * log_likelihoods
        return evidence
