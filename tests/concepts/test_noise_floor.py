import numpy as np
import pytest

from learnbounds import select_model
from learnbounds.concepts.choose.noise_floor import (
    noise_gains,
    rank_above_noise,
    shuffle_test,
    widened_for_tails,
)

TRIALS = 4000


@pytest.mark.parametrize(("inputs", "targets", "n"), [(3, 2, 50), (30, 3, 80), (5, 5, 14)])
def test_noise_passes_the_floor_about_once_in_fifty(inputs, targets, n):
    rng = np.random.default_rng(n)
    block = rng.normal(size=(TRIALS, inputs, targets))
    unit = np.linalg.svd(block, compute_uv=False)[:, 0] ** 2 / 2
    # Canonical correlations are the cosines between a random subspace and a fixed one.
    cosines = np.linalg.qr(rng.normal(size=(TRIALS, n - 1, targets)))[0][:, :inputs]
    full = -n / 2 * np.log1p(-(np.linalg.svd(cosines, compute_uv=False)[:, 0] ** 2))
    for gains, unit_noise in (unit, True), (full, False):
        rate = np.mean(gains > noise_gains(inputs, targets, n, True, unit_noise, 50)[0])
        assert 0.005 < rate < 0.02 + 3 * (0.02 / TRIALS) ** 0.5


def test_the_floor_is_finite_with_the_fewest_rows_allowed():
    assert np.isfinite(noise_gains(5, 4, 10, True, False)).all()
    assert np.isfinite(noise_gains(1, 1, 2, False, False)).all()


def test_counting_stops_at_the_first_gain_within_the_noise():
    assert rank_above_noise(np.array([9.0, 3, 2]), np.array([5.0, 4, 1])) == 1


def test_rare_binary_noise_passes_the_gaussian_floor_but_not_the_widened_one():
    rng, passed = np.random.default_rng(0), []
    floor = noise_gains(4, 4, 120, True, False, 50)
    while len(passed) < 300:
        x, z = (rng.random((2, 120, 4)) < 0.03).astype(float)
        if x.any(axis=0).all() and z.any(axis=0).all():
            bases = [np.linalg.qr(side - side.mean(axis=0)).Q for side in (x, z)]
            gains = -60 * np.log(1 + 1e-12 - np.linalg.svdvals(bases[0].T @ bases[1]) ** 2)
            passed.append(
                gains[0] > np.array([floor, widened_for_tails(floor, gains, x, z, 0)])[:, 0]
            )
    gaussian, widened = np.mean(passed, axis=0)
    assert widened < 0.02 + 3 * (0.02 / 300) ** 0.5 < gaussian


def test_the_shuffle_test_is_uniform_on_wide_skewed_noise_and_finds_a_relation():
    rng = np.random.default_rng(1)
    x = rng.lognormal(size=(20, 3)) @ rng.normal(size=(3, 40)) + rng.normal(size=(20, 40))
    left, strengths, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    inputs = (left * strengths)[:, :-1], strengths[:-1]
    values = np.array([shuffle_test(*inputs, rng.lognormal(size=(20, 2))) for _ in range(150)])
    assert abs(np.mean(values <= 0.2) - 0.2) < 3 * (0.16 / 150) ** 0.5
    assert shuffle_test(*inputs, x[:, :2] + rng.normal(size=(20, 2))) <= 0.01


@pytest.mark.parametrize("ridge", [None, "auto"])
@pytest.mark.parametrize("units", [0, 1])
def test_the_floor_stops_sbic_from_taking_noise_for_signal(units, ridge):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(500, 50)), rng.normal(size=(500, 5))
    result = select_model(x, units * x[:, :1] + noise, ridge=ridge)
    assert (result.best, result.rule) == (units, "noise_floor")
    assert result.best_sbic == result.sbic.argmax() > units
    assert f"sBIC alone would choose {result.best_sbic}" in result.decision
