import itertools

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import logsumexp, ndtr
from scipy.stats import chi2, multivariate_normal, norm

from learnbounds import (
    BackwardsNetwork,
    HardClass,
    InputError,
    class_bounds,
    distance_fano_inequality,
    fano_bounds,
    fano_inequality,
)


def assert_near(bounds, name, expected, expected_se=0):
    assert (abs(bounds[name] - expected) <= 4 * np.hypot(bounds[f"{name}_se"], expected_se)).all()


def mixed_class(size=6):
    """Rectangular layers, of any depth, with a σ for each."""
    rng, networks = np.random.default_rng(0), []
    for index in range(size):
        widths = [*rng.integers(1, 5, 1 + index % 2), 3]
        layers = [rng.normal(0, 0.5, shape) for shape in zip(widths[1:], widths, strict=False)]
        sigmas = rng.uniform(0.8, 1.2, len(widths))
        networks.append(BackwardsNetwork(rng.normal(size=widths[0]), layers, sigmas))
    return networks


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [((3, 2, 2), [1, 30, 300]), ((3, 1, 3), [2, 100]), ((3, 20, 1), [100, 1e20])],
)
def test_the_hard_class_has_its_exact_errors(shape, sizes):
    model = dict(zip(("input_dim", "depth", "rank"), shape, strict=True))
    exact = fano_bounds(**model, n_samples=sizes).squeeze()
    for excess, error in [(0, exact.minimax_error), (None, exact.minimax_recovery_error)]:
        bounds = class_bounds(HardClass(*shape), sizes, excess, trials=4000)
        assert_near(bounds, "bayes_error", error.values)
        assert_near(bounds, "worst_error", error.values)
        assert (bounds.le_cam_error <= error.values + 1e-12).all()
        log_count = exact.log_class_size if excess is None else exact.log_mean_count
        assert bounds.class_size / bounds.largest_neighborhood == pytest.approx(np.exp(log_count))
        assert bounds.mean_kl.item() == pytest.approx(exact.kl_max.item() / 2)


@pytest.mark.parametrize("n", [1, 7, 1e6, 1e18])
def test_two_members_that_differ_in_mean(n):
    pair = [BackwardsNetwork([0.5, sign / np.sqrt(n)], [np.eye(2)], [1, 2]) for sign in (1, -1)]
    bounds, error = class_bounds(pair, n), ndtr(-1 / np.sqrt(5))
    assert bounds.le_cam_error.item() == pytest.approx(error)
    assert_near(bounds, "bayes_error", error)
    assert_near(bounds, "worst_error", error)


def chi_square_errors(dof, ratio):
    """Of the best test between variances 1 and `ratio`, under each."""
    threshold = dof * np.log(ratio) / (1 - 1 / ratio)
    return np.array([chi2.sf(threshold, dof), chi2.cdf(threshold / ratio, dof)])


@pytest.mark.parametrize(
    ("width", "n", "sigma"), [(1, 1, 3), (4, 2, 1.5), (3, 20, 1.2), (2, 1e10, 1 + 1e-5)]
)
def test_two_members_that_differ_only_in_covariance(width, n, sigma):
    pair = [BackwardsNetwork(np.ones(width), [], scale) for scale in (1, sigma)]
    bounds, errors = class_bounds(pair, n), chi_square_errors(width * n, sigma**2)
    assert bounds.le_cam_error.item() == pytest.approx(errors.mean(), rel=1e-4)
    assert_near(bounds, "bayes_error", errors.mean())
    assert_near(bounds, "worst_error", errors.max())


def test_a_tiny_two_point_error_keeps_its_digits():
    bounds = class_bounds([BackwardsNetwork([1], [], s) for s in (1, 2)], 1000, trials=2)
    expected = chi_square_errors(1000, 4).mean()
    assert bounds.le_cam_error.item() == pytest.approx(expected, rel=1e-6, abs=0)


def test_le_cam_with_both_moments_different_by_quadrature():
    overlap = quad(lambda x: min(norm.pdf(x, 1, 1), norm.pdf(x, -0.5, 2)), -20, 20, limit=200)[0]
    pair = [BackwardsNetwork([1], []), BackwardsNetwork([-0.5], [], 2)]
    assert class_bounds(pair, 1, trials=2).le_cam_error.item() == pytest.approx(overlap / 2, 1e-4)


@pytest.mark.parametrize(("n", "excess"), [(2, None), (6, None), (2, 0), (6, 0.1)])
def test_a_mixed_class_against_real_samples(n, excess):
    networks, trials, rng = mixed_class(), 3000, np.random.default_rng(1)
    risks = np.array([[g.prediction_risk(answer) for answer in networks] for g in networks])
    serves = np.eye(6) > 0 if excess is None else risks <= np.diag(risks)[:, None] + excess
    failures, information = [], []
    for index, truth in enumerate(networks):
        x, y = truth.sample(trials * n, rng)
        folded = (x * y[:, None]).reshape(trials, n, 3)
        logs = np.array(
            [multivariate_normal(g.mean, g.covariance).logpdf(folded) for g in networks]
        )
        logs = logs.sum(axis=2) - logsumexp(logs.sum(axis=2), axis=0)
        failures.append(1 - serves[index, (serves.T @ np.exp(logs)).argmax(axis=0)].mean())
        information.append(logs[index] + np.log(6))

    bounds = class_bounds(networks, n, excess)
    assert_near(bounds, "bayes_error", np.mean(failures), 0.5 / np.sqrt(6 * trials))
    assert_near(bounds, "worst_error", max(failures), 0.5 / np.sqrt(trials))
    spread = np.std(information) / np.sqrt(6 * trials)
    assert_near(bounds, "mutual_information", np.mean(information), spread)

    mean_kl = np.mean([[g.kl_divergence(h) for g in networks] for h in networks])
    log_ratio = np.log(6 / serves.sum(axis=0).max())
    assert bounds.mean_kl.item() == pytest.approx(mean_kl)
    for name, nats in [("fano", n * mean_kl), ("information_fano", bounds.mutual_information)]:
        assert bounds[f"{name}_error"].values == pytest.approx(fano_inequality(nats, log_ratio))
    two_point = [
        class_bounds([networks[g], networks[h]], n, trials=2).le_cam_error.item()
        for g, h in itertools.combinations(range(6), 2)
        if not (serves[g] & serves[h]).any()
    ]
    assert bounds.le_cam_error.item() == pytest.approx(max(two_point, default=0))


def test_the_worst_truth_is_found_among_more_members_than_trials():
    networks = [BackwardsNetwork([10.0 * k], []) for k in range(1500)]
    bounds = class_bounds([*networks, BackwardsNetwork([7001.0], [])], 1, trials=500)
    assert bounds.worst_member.item() in (700, 1500)
    assert_near(bounds, "worst_error", ndtr(-0.5))
    assert bounds.le_cam_error.item() == pytest.approx(ndtr(-0.5))


def test_a_large_class_with_few_served_pairs():
    bounds = class_bounds(HardClass(5, 1, 3), 3000, excess=0, trials=3000)
    exact = fano_bounds(input_dim=5, depth=1, rank=3, n_samples=3000).minimax_error.item()
    assert_near(bounds, "bayes_error", exact)
    assert_near(bounds, "worst_error", exact)


def test_members_that_differ_by_a_hidden_rotation_are_a_coin_toss():
    rng = np.random.default_rng(0)
    w0, layer, turn = (
        rng.normal(size=3),
        rng.normal(size=(2, 3)),
        np.linalg.qr(rng.random((3, 3)))[0],
    )
    pair = [BackwardsNetwork(w0, [layer]), BackwardsNetwork(turn @ w0, [layer @ turn.T])]
    bounds = class_bounds(pair, [1, 1e9])
    assert_near(bounds, "bayes_error", 0.5)
    assert_near(bounds, "worst_error", 0.5)
    assert class_bounds(pair, 1, excess=0).largest_neighborhood == 2
    with pytest.raises(InputError, match="rounding"):
        class_bounds(pair, 1e40)


@pytest.mark.parametrize(
    ("networks", "n", "excess"),
    [(mixed_class(1), 5, None), (mixed_class(), 5, 1), (mixed_class(), 1e300, None)],
)
def test_nothing_fails_where_nothing_can(networks, n, excess):
    bounds = class_bounds(networks, n, excess, trials=100)
    for name in ("fano", "information_fano", "le_cam", "bayes", "worst"):
        assert bounds[f"{name}_error"].item() == pytest.approx(0, abs=1e-6)


def test_a_value_does_not_depend_on_the_other_sample_sizes():
    both, one = (class_bounds(mixed_class(), sizes, trials=50) for sizes in ([2, 5], 5))
    curves = [name for name in one if one[name].ndim]
    assert both[curves].sel(n_samples=[5]).equals(one[curves])


ONE = BackwardsNetwork([1], [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "empty"),
        ((ONE,), "give a list"),
        (([ONE, np.eye(1)],), r"networks\[1\]: it is of type ndarray"),
        (([ONE, BackwardsNetwork([1, 2], [])],), r"networks\[1\]: its output width is 2"),
        ((itertools.repeat(ONE),), "limit of 20,000"),
        (([BackwardsNetwork([1], [[[1e200]]])],), "overflow"),
        (([ONE], 0), "n_samples"),
        (([ONE], 5, -0.1), "excess"),
        (([ONE], 5, None, 0), "trials"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        class_bounds(*arguments)


@pytest.mark.parametrize("networks", [[ONE, ONE], HardClass(2, 1, 1)])
def test_the_inequalities_send_networks_to_class_bounds(networks):
    with pytest.raises(InputError, match="class_bounds"):
        fano_inequality(networks, 10)
    with pytest.raises(InputError, match="class_bounds"):
        distance_fano_inequality(networks, 10, 1)
