"""Revision 1 of `rlct_mcmc` and `posterior`, as the first release computed it.

Spare tacit units make a chain chaotic at a large t or n, so they appear only at small ones.
"""

import pytest

from learnbounds import estimate_rlct, simulate_posterior
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.studies.posterior.study import posterior
from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc
from revisions import Pin, check_pin


def cell(*shape, **settings):
    return dict(zip(SHAPE, shape, strict=True)) | settings


TEMPERED = [
    Pin(
        1,
        cell(5, 4, 3, 2, 1, sweeps=50, inverse_temperature=3, prior_sd=0.5),
        {
            "rlct_estimate": 8.34369139318,
            "rlct_estimate_se": 0.106614886628,
            "ess": 400.0,
            "rhat": 0.999055183455,
        },
    ),
    Pin(
        1,
        cell(4, 3, 0, 2, 0, sweeps=100, chains=11, seed=3),
        {
            "rlct_estimate": 6.96034365327,
            "rlct_estimate_se": 0.0864529624744,
            "ess": 949.343463704,
            "rhat": 1.00251482967,
        },
    ),
    Pin(
        1,
        cell(3, 2, 1, 1, 1, sweeps=100),
        {
            "rlct_estimate": 3.98360297952,
            "rlct_estimate_se": 0.0702646932075,
            "ess": 800.0,
            "rhat": 0.99783018087,
        },
    ),
]
POSTERIOR = [
    Pin(
        1,
        cell(5, 4, 3, 2, 1, n_samples=3, datasets=4, sweeps=20, chains=2, prior_sd=0.5),
        {
            "generalization_error": 1.34540769945,
            "rlct_waic": 3.70213292191,
            "rlct_waic_se": 0.885869737769,
            "free_energy": 6.23725327798,
            "free_energy_hysteresis": 0.128439481796,
            "ess": 32.2869081685,
            "rhat": 1.02812507694,
        },
    ),
    Pin(
        1,
        cell(4, 3, 0, 2, 0, n_samples=5000, datasets=9, sweeps=20, chains=2, seed=3),
        {
            "generalization_error": 0.000959941233336,
            "rlct_waic": 6.83872047285,
            "rlct_waic_se": 0.349692807968,
            "free_energy": 57.1562421774,
            "free_energy_hysteresis": 0.84057671014,
            "ess": 32.6062466849,
            "rhat": 1.02445648824,
        },
    ),
    Pin(
        1,
        cell(3, 2, 1, 1, 1, n_samples=100, datasets=4, sweeps=20, chains=2),
        {
            "generalization_error": 0.0343219621048,
            "rlct_waic": 4.34149801957,
            "rlct_waic_se": 0.50050297559,
            "free_energy": 16.53786749,
            "free_energy_hysteresis": -0.0400613434664,
            "ess": 39.5212175123,
            "rhat": 1.00666036763,
        },
    ),
]


@pytest.mark.parametrize("pin", TEMPERED)
def test_rlct_mcmc_computes_what_its_revision_stored(pin):
    check_pin(rlct_mcmc, estimate_rlct, pin)


@pytest.mark.parametrize("pin", POSTERIOR)
def test_posterior_computes_what_its_revision_stored(pin):
    check_pin(posterior, simulate_posterior, pin)
