"""The sampler and each of its moves keep the target, checked without any other sampler."""

import numba
import numpy as np
import pytest

from learnbounds.families.pcbm.simulation.basis_moves import (
    ReflectionScratch,
    reflect_concepts,
    rescale_units,
    shear_units,
)
from learnbounds.families.pcbm.simulation.gibbs import advance, start_chains
from learnbounds.samplers.lanes import LANES, lane_array

WEIGHTS = np.array([0.0, 0.7, 2.0])


def stacked_map(a, b, concepts):
    return np.concatenate([a @ b, b[..., b.shape[-2] - concepts :, :]], axis=-2)


def features(a, b):
    """Functions of the weights that see scale, sign and the angles between units."""
    columns = (a**2).sum(-2), (b**2).sum(-1), a[..., 0, :], b[..., -1], b[..., -1] * a[..., 0, :]
    angles = (b[..., 0, :] * b[..., -1, :]).sum(-1), (a[..., 0] * a[..., -1]).sum(-1)
    return np.concatenate([*columns, np.stack(angles, -1) ** 2], axis=-1)


@pytest.mark.parametrize("weights", [WEIGHTS, np.full(3, 0.6)])
@pytest.mark.parametrize(("outputs", "tacit", "concepts"), [(2, 1, 1), (1, 2, 0), (1, 0, 2)])
def test_moments_match_importance_sampling_from_the_prior(weights, outputs, tacit, concepts):
    rng, prior_sd, hidden = np.random.default_rng(0), 0.8, tacit + concepts
    target = rng.normal(size=(outputs + concepts, 3))
    a = rng.normal(0, prior_sd, (400_000, outputs, hidden))
    b = rng.normal(0, prior_sd, (400_000, hidden, 3))
    energies = (weights * (stacked_map(a, b, concepts) - target) ** 2).sum((1, 2)) / 2
    shares = np.exp(-energies) / np.exp(-energies).sum()
    values = np.column_stack([features(a, b), energies])
    expected = shares @ values
    variance = shares**2 @ (values - expected) ** 2

    targets, all_weights = np.array([target] * LANES), np.array([weights] * LANES)
    chains = start_chains(targets, all_weights, tacit, concepts, prior_sd, rng)
    advance(chains, np.ones(100), 1, rng)
    run = advance(chains, np.ones(20_000), 1, rng, snapshots=20_000)
    drawn = np.concatenate([features(run.a, run.b), run.energies[..., None]], axis=-1)
    batch_means = drawn.reshape(80, -1, drawn.shape[-1]).mean(axis=1)
    variance += batch_means.var(axis=0) / 80
    assert np.abs((batch_means.mean(axis=0) - expected) / np.sqrt(variance)).max() < 4


def test_each_lane_has_its_own_target_and_the_energy_is_that_of_the_snapshot():
    rng = np.random.default_rng(1)
    targets, weights = rng.normal(size=(LANES, 4, 3)), rng.uniform(1e5, 1e6, (LANES, 3))
    chains = start_chains(targets, weights, 3, 2, 1.0, rng)
    advance(chains, np.geomspace(1e-7, 1, 500), 1, rng)
    run = advance(chains, np.ones(12), 4, rng, snapshots=4)
    errors = stacked_map(run.a, run.b, 2) - targets[:, None]
    assert np.abs(errors).max() < 0.02
    energies = (weights[:, None, None] * errors**2).sum((2, 3)) / 2
    assert run.energies[:, 2::3] == pytest.approx(energies)


@numba.njit
def _move(which, a, b, precision, linear, ridge, scratch, noise, rng):
    if which == 0:
        shear_units(a, b, precision, linear, ridge, noise)
    elif which == 1:
        rescale_units(a, b, precision, linear, ridge, 1, rng)
    else:
        reflect_concepts(a, b, linear, 1, scratch, rng)


@pytest.mark.calibration
@pytest.mark.parametrize("outputs", [1, 5])
@pytest.mark.parametrize("which", range(3), ids=["shear", "rescale", "reflect"])
def test_a_change_of_basis_keeps_the_product_and_the_law_of_the_weights(which, outputs):
    """Without the outputs' likelihood the target is normal, so exact draws of it are at hand."""
    rng, ridge, repeats = np.random.default_rng(2), 1.5, 3000
    precision, linear = lane_array(3, 3) + ridge, lane_array(3, 3)
    precision[1:] += WEIGHTS[:, None]
    linear[1:] = (WEIGHTS * rng.normal(size=(2, 3)))[..., None]
    a = rng.normal(size=(repeats, 3, outputs, LANES)) / np.sqrt(ridge)
    b = linear / precision + rng.normal(size=(repeats, 3, 3, LANES)) / np.sqrt(precision)

    def matrices():
        return a.transpose(0, 3, 2, 1).copy(), b.transpose(0, 3, 1, 2).copy()

    before = matrices()
    scratch = ReflectionScratch(*(lane_array(1, size) for size in (3, outputs, 3, 1)))
    for one_a, one_b in zip(a, b, strict=True):
        for _ in range(3):
            noise = rng.normal(size=(3, 3, LANES))
            _move(which, one_a, one_b, precision, linear, ridge, scratch, noise, rng)
    after = matrices()
    np.testing.assert_allclose(np.matmul(*after), np.matmul(*before), atol=1e-9)
    assert (after[1] != before[1]).any(axis=(2, 3)).mean() > 0.3
    change = (features(*after) - features(*before)).reshape(repeats * LANES, -1)
    assert (np.abs(change.mean(axis=0)) <= 4 * change.std(axis=0) / np.sqrt(len(change))).all()
