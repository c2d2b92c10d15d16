"""The Hamiltonian move leaves its density unchanged, and measures a large model's λ."""

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.measure.jax_residuals import compiled
from learnbounds.samplers.general.conditioning import Conditioned
from learnbounds.samplers.general.hamiltonian_move import HamiltonianMove
from learnbounds.samplers.general.target import Particles, Prior


def test_exact_draws_stay_exact_at_a_step_that_would_bias_them():
    t, count, rng = 100.0, 4000, np.random.default_rng(0)
    prior, scales = Prior.normal(np.ones(2), 0.5), np.array([1.0, 3.0])
    precision = t * scales**2 + prior.sd**-2
    mean, sd = prior.center / prior.sd**2 / precision, precision**-0.5
    start = rng.normal(mean, sd, (count, 2))
    with compiled(lambda w: w, start[0]) as raw:
        model = Conditioned(raw, prior, scales)
        move, particles = (
            HamiltonianMove(model, prior, raw.leapfrog),
            Particles(model, start.copy()),
        )
        for _ in range(10):
            move.leap(particles, t, sd[1] * rng.uniform(1.2, 1.8, count), 3, rng)
    assert (particles.weights != start).any(axis=1).mean() > 0.9
    scores = (particles.weights - mean) / sd
    assert abs(scores.mean(axis=0)).max() < 4 / count**0.5
    assert abs(scores.var(axis=0) - 1).max() < 4 * (2 / count) ** 0.5


@pytest.mark.calibration
def test_a_model_of_more_than_two_hundred_weights_is_measured():
    truth = np.diag([1.0, 1, 0, 0, 0, 0])

    def residuals(w):
        return (w[:120].reshape(6, 20) @ w[120:].reshape(20, 6) - truth).ravel()

    result = lb.measure_rlct(residuals, 240, prior_sd=1)
    assert result.converged
    assert abs(result.rlct - lb.deep_linear_rlct([6, 20, 6], 2).rlct) < result.tolerance
