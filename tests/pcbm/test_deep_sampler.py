"""The deep sampler keeps its target, and finds the derived coefficient and multiplicity."""

import numpy as np
import pytest
from scipy import integrate, special

from learnbounds import deep_pcbm_rlct
from learnbounds.families.pcbm.deep_shapes import TrueRanks
from learnbounds.families.pcbm.studies.deep_rlct_mcmc.simulate import (
    advance_deep,
    deep_truth,
    sample_network,
    start_deep_chains,
)


def energy(layers, bottleneck, truth, output_t, concept_t):
    outputs, product = layers[-1].shape[-2], np.eye(truth.shape[1])
    for index, layer in enumerate(layers):
        product = layer @ product
        if index == bottleneck:
            concepts = product[..., product.shape[-2] - len(truth) + outputs :, :]
    output_error = ((product - truth[:outputs]) ** 2).sum((-2, -1))
    return (
        output_t * output_error + concept_t * ((concepts - truth[outputs:]) ** 2).sum((-2, -1))
    ) / 2


def layers_of(chains):
    shapes = zip(chains.weights, chains.widths[1:], chains.widths[:-1], strict=True)
    return [row[: m * n].T.reshape(-1, m, n).copy() for row, m, n in shapes]


def features(layers):
    """Functions of the weights that see each layer's scale, signs and angles."""
    seen = [((w**2).sum((1, 2)), w[:, -1, 0], (w[:, 0] * w[:, -1]).sum(1) ** 2) for w in layers]
    return np.concatenate(seen).T


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("widths", "bottleneck", "concepts"),
    [([2, 3, 2, 2, 1], 1, 1), ([3, 2, 3, 2], 0, 2), ([1, 2, 3, 2], 1, 0)],
)
def test_moments_match_importance_sampling_from_the_prior(widths, bottleneck, concepts):
    rng, prior_sd, output_t, concept_t = np.random.default_rng(0), 0.8, 0.7, 1.2
    truth = rng.normal(size=(widths[-1] + concepts, widths[0]))
    shapes = zip(widths[1:], widths[:-1], strict=True)
    layers = [rng.normal(0, prior_sd, (200_000, *shape)) for shape in shapes]
    energies = energy(layers, bottleneck, truth, output_t, concept_t)
    shares = np.exp(-energies) / np.exp(-energies).sum()
    values = np.column_stack([features(layers), energies, energies])
    expected = shares @ values
    variance = shares**2 @ (values - expected) ** 2

    chains, drawn = start_deep_chains(np.array(widths), bottleneck, truth, prior_sd, rng), []
    for _ in range(2020):
        run = advance_deep(chains, np.full(2, output_t), np.full(2, concept_t), rng)
        drawn.append(np.column_stack([features(layers_of(chains)), *np.array(run)[..., -1]]))
    batch_means = np.reshape(drawn[20:], (10, 200, 8, -1)).mean(axis=1).reshape(80, -1)
    variance += batch_means.var(axis=0) / 80
    assert np.abs((batch_means.mean(axis=0) - expected) / np.sqrt(variance)).max() < 4


def test_the_energy_is_that_of_the_weights_at_a_huge_t():
    rng, truth = np.random.default_rng(1), deep_truth(5, 4, 2, TrueRanks(1, 2, 3))
    chains = start_deep_chains(np.array([5, 6, 5, 6, 4]), 1, truth, 1.0, rng)
    ladder = np.geomspace(1e-3, 1e18, 600)
    drawn = advance_deep(chains, ladder, ladder, rng).drawn[:, -1]
    assert drawn == pytest.approx(energy(layers_of(chains), 1, truth, 1e18, 1e18), rel=1e-4)
    assert drawn.max() < 40


@pytest.mark.parametrize("ranks", [(0, 0, 0), (2, 1, 2), (1, 3, 3), (2, 2, 4), (2, 2, 3)])
def test_the_truth_has_the_ranks_asked_for(ranks):
    truth = deep_truth(5, 3, 4, TrueRanks(*ranks))
    assert tuple(map(np.linalg.matrix_rank, (truth[3:], truth[:3], truth))) == ranks


def measure(inputs, encoder, tacit, concepts, decoder, outputs, ranks, t, sweeps):
    widths = [inputs, *encoder, tacit + concepts, *decoder, outputs]
    truth = deep_truth(inputs, outputs, concepts, TrueRanks(*ranks))
    rng = np.random.default_rng([*widths, int(np.log(t))])
    values = sample_network(widths, len(encoder), truth, rng, sweeps, 8, t, 1.0)
    return values["rlct_estimate"], values["rlct_estimate_se"]


def test_a_chain_of_single_units_matches_quadrature_at_finite_t():
    """With K = (abc)², c integrates out, and ab has the density K₀(|p|)/π."""

    def moment(power):
        def integrand(log_p):
            p = np.exp(log_p)
            return p * special.k0(p) * (1 + 1e6 * p**2) ** -power

        return integrate.quad(integrand, -40, 5, limit=200)[0]

    estimate, error = measure(1, [1], 1, 0, [], 1, (0, 0, 0), 1e6, 5000)
    assert estimate == pytest.approx((1 - moment(1.5) / moment(0.5)) / 2, abs=4 * error)
    assert error < 0.002


NETWORKS = [
    ((6, [5, 3], 1, 2, [], 2, (2, 2, 3)), (10.5, 1)),
    ((4, [], 4, 1, [4], 5, (1, 3, 3)), (11.5, 2)),
    ((3, [3, 2], 2, 1, [3], 6, (0, 1, 1)), (5.5, 3)),
    ((4, [], 3, 1, [3, 3, 3, 3], 3, (1, 2, 2)), (7.5, 6)),
    ((4, [3], 0, 5, [2], 3, (3, 1, 3)), (12.5, 2)),
]


@pytest.mark.parametrize(("network", "expected"), NETWORKS)
def test_sampling_finds_the_coefficient(network, expected):
    inputs, encoder, tacit, concepts, decoder, outputs, ranks = network
    named = dict(zip(("concept_rank", "output_rank", "joint_rank"), ranks, strict=True))
    sides = {"encoder": encoder, "decoder": decoder}
    rlct, multiplicity = deep_pcbm_rlct(inputs, outputs, tacit, concepts, **sides, **named)
    assert (rlct, multiplicity) == expected
    estimate, error = measure(*network, 1e16, 2000)
    assert estimate == pytest.approx(rlct - (multiplicity - 1) / np.log(1e16), abs=4 * error)


def test_the_slope_in_one_over_log_t_is_the_multiplicity_less_one():
    network = (2, [2], 2, 1, [2], 2, (0, 0, 0))
    (low, low_error), (high, high_error) = (measure(*network, t, 15_000) for t in (1e8, 1e24))
    run = 1 / np.log(1e8) - 1 / np.log(1e24)
    exact = deep_pcbm_rlct(2, 2, 2, 1, encoder=[2], decoder=[2], joint_rank=0)
    assert np.hypot(low_error, high_error) / run < 0.15
    assert round(1 + (high - low) / run) == exact.multiplicity > 1
