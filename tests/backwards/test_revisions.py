"""Revision 1 of `risk`, as the first release computed it."""

import pytest

from learnbounds import simulate_risk
from learnbounds.families.backwards.studies.risk.study import risk
from revisions import Pin, check_pin


def cell(*coordinates, **settings):
    axes = ("input_dim", "depth", "rank", "sigma", "n_samples")
    return dict(zip(axes, coordinates, strict=True)) | settings


PINS = [
    Pin(
        1,
        cell(4, 2, 3, 2, 1000, trials=2000),
        {
            "mean_error": 0.346,
            "recovery_error": 0.893,
            "gap_error": 0.346,
            "excess_risk": 0.00119569785953,
            "excess_risk_se": 4.49742211661e-05,
            "plugin_excess_risk": 0.00153579008353,
        },
    ),
    Pin(
        1,
        cell(8, 1, 8, 1, 300, trials=2000, seed=3),
        {
            "mean_error": 0.9455,
            "recovery_error": 0.976,
            "gap_error": 0.587,
            "excess_risk": 0.00481240536969,
            "excess_risk_se": 8.99786018298e-05,
            "plugin_excess_risk": 0.00501147722986,
        },
    ),
    Pin(
        1,
        cell(3, 2, 2, 1, 20, trials=500, sampler="layers"),
        {
            "mean_error": 0.634,
            "recovery_error": 0.81,
            "gap_error": 0.634,
            "excess_risk": 0.0251623127652,
            "excess_risk_se": 0.00248065045027,
            "plugin_excess_risk": 0.0277018889984,
        },
    ),
]


@pytest.mark.parametrize("pin", PINS)
def test_risk_computes_what_its_revision_stored(pin):
    check_pin(risk, simulate_risk, pin)
