"""Revision 1 of `deep_rlct_mcmc` and `estimators`.

A hidden layer wider than what it reads or feeds has a null space, whose basis rounding picks. That
makes a chain chaotic, so the pinned networks have none.
"""

import pytest

from learnbounds import estimate_deep_rlct, simulate_estimators
from learnbounds.families.pcbm.studies.deep_rlct_mcmc.study import deep_rlct_mcmc
from learnbounds.families.pcbm.studies.estimators.study import estimators
from revisions import Pin, check_pin

SHAPE = {"input_dim": 3, "output_dim": 2, "tacit_dim": 1, "concept_dim": 1, "true_rank": 1}
DEEP = [
    (
        {"encoder_depth": 1, "decoder_depth": 1, "width": 2},
        {"inverse_temperature": 3, "prior_sd": 0.5},
        (4.1562218099, 0.0377253928354, 1.00721477145),
    ),
    (
        {"decoder_depth": 2, "width": 1},
        {"inverse_temperature": 2, "prior_sd": 0.6, "chains": 9, "seed": 3},
        (1.98430348849, 0.0400851021637, 1.01103127235),
    ),
]
ESTIMATORS = {
    "maximum_likelihood": (0.298930234168, 0.0430175493148, -0.237338779419),
    "sequential": (0.301094904765, 0.0454832933828, -0.234705854496),
    "sgd": (0.59597650383, 0.0793529647173, 0.291201963579),
}


@pytest.mark.parametrize(("layers", "settings", "values"), DEEP)
def test_deep_rlct_mcmc_computes_what_its_revision_stored(layers, settings, values):
    pinned = dict(zip(("rlct_estimate", "rlct_estimate_se", "rhat"), values, strict=True))
    pin = Pin(1, SHAPE | layers | settings | {"sweeps": 20}, pinned)
    check_pin(deep_rlct_mcmc, estimate_deep_rlct, pin)


@pytest.mark.parametrize(("estimator", "values"), ESTIMATORS.items())
def test_estimators_computes_what_its_revision_stored(estimator, values):
    names = ("generalization_error", "generalization_error_se", "training_error")
    cell = SHAPE | {"input_dim": 5, "output_dim": 4, "tacit_dim": 2, "estimator": estimator}
    settings = {"n_samples": 53, "datasets": 5, "epochs": 30}
    pin = Pin(1, cell | settings, dict(zip(names, values, strict=True)))
    check_pin(estimators, simulate_estimators, pin)
