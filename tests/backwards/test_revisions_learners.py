"""Revision 1 of `learners`."""

import numpy as np
import pytest

from learnbounds.families.backwards.studies.learners.study import learners
from revisions import Pin, check_pin

CELL = {"input_dim": 4, "depth": 2, "rank": 2, "n_samples": np.array([60.0]), "trials": 2}
STORED = {
    "decoder": {"excess_risk": 0.00108580741296, "direct_excess_risk": 0.00472302772154},
    "sample_mean": {"excess_risk": 0.00274601168174, "direct_excess_risk": 0.00805210680117},
    "lda": {"excess_risk": 0.00548064575055},
    "logistic": {"excess_risk": 0.00429006250446},
    "relu": {"excess_risk": 0.0188425796735},
    "relu_tuned": {"excess_risk": 0.00557643035284},
}


@pytest.mark.parametrize(("learner", "values"), STORED.items())
def test_learners_computes_what_its_revision_stored(learner, values):
    pin = Pin(1, CELL | {"learner": learner}, values)
    check_pin(learners, lambda **cell: learners(0, 0, **cell), pin)
