"""The closed forms of the `fano` study against an enumeration of the class."""

from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

import learnbounds as lb

SMALL = [(2, 1, 1), (2, 2, 2), (3, 1, 2), (3, 2, 2), (3, 2, 3), (4, 1, 3), (4, 1, 4), (5, 3, 1)]


@pytest.mark.parametrize(("p", "d", "r"), SMALL)
@pytest.mark.parametrize("sigma", [0.3, 2])
def test_closed_forms_equal_enumeration(p, d, r, sigma):
    hard = lb.HardClass(p, d, r, sigma)
    members, truth = list(hard), hard.draw(0)
    distances = Counter(hard.distance(truth, member) for member in members)
    means = {tuple(member.mean.round(12)) for member in members}
    wrong = [member for member in members if hard.distance(truth, member) == 2]
    flipped = lb.BackwardsNetwork(truth.w0 * [*[1] * (p - 1), -1], truth.layers, sigma)
    risk = truth.prediction_risk()
    expected = {
        "log_class_size": np.log(len(members)),
        "log_mean_count": np.log(len(means)),
        "true_risk": risk,
        "bayes_risk": truth.bayes_risk(),
        "kl_isotropic": truth.kl_to_isotropic(sigma),
        "kl_isotropic_upper": truth.kl_to_isotropic_bound(sigma),
        "kl_max": max(truth.kl_divergence(member) for member in members),
        "log10_risk_gap": np.log10(truth.prediction_risk(flipped) - risk),
        "log10_risk_gap_true": np.log10(min(map(truth.prediction_risk, wrong)) - risk),
    }
    cube = lb.fano_bounds(input_dim=p, depth=d, rank=r, sigma=sigma)
    assert {name: cube[name].item() for name in expected} == pytest.approx(expected, rel=1e-9)
    assert distances[0] == 1
    assert distances[0] + distances[1] == len(members) / len(means)
    assert (hard.log_size, hard.log_mean_count) == pytest.approx(np.log([len(members), len(means)]))


def test_general_inequalities_reproduce_the_cube():
    hard = lb.HardClass(3, 2, 2, sigma=3)
    largest, smallest = lb.neighborhood_sizes(hard, hard.distance, radius=1)
    cube = lb.fano_bounds(input_dim=3, depth=2, rank=2, sigma=3, n_samples=2)
    assert (largest, smallest) == (2, 2)
    assert lb.fano_inequality(4 / 9, np.log(32)) == pytest.approx(cube.fano_error.item())
    bound = lb.distance_fano_inequality(4 / 9, np.log(32), np.log(largest))
    assert bound == pytest.approx(1 - (4 / 9 + np.log(2)) / np.log(16))
    assert bound == pytest.approx(cube.distance_fano_error.item())
    assert lb.distance_fano_inequality(0, np.log(4), np.log(4)) == 0


def test_draws_are_uniform():
    hard, rng = lb.HardClass(3, 2, 2), np.random.default_rng(0)
    draws = (hard.draw(rng) for _ in range(3200))
    counts = Counter(np.vstack([net.w0, *net.layers]).tobytes() for net in draws)
    assert len(counts) == 32
    assert chisquare(list(counts.values())).pvalue > 1e-3


def test_a_huge_class_is_not_enumerated():
    with pytest.raises(lb.InputError, match="use draw"):
        iter(lb.HardClass(16, 2, 8))


def test_a_wrong_mean_outside_the_class_can_cost_less_than_the_gap():
    """So Theorem 3.4's step from decoders into the class to all decoders does not hold."""
    truth = lb.HardClass(16, 2, 8).draw(0)
    zeroed = lb.BackwardsNetwork(truth.w0 * [*[1] * 15, 0], truth.layers, 1)
    excess = truth.prediction_risk(zeroed) - truth.prediction_risk()
    gap = 10 ** lb.fano_bounds(input_dim=16, depth=2, rank=8).log10_risk_gap_true.item()
    assert (excess, gap) == pytest.approx((7.6e-10, 1.8e-9), rel=0.03)
