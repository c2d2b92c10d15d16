import tracemalloc
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr, ndtri

from learnbounds import BackwardsNetwork, HardClass, InputError, class_bounds, fano_bounds


def assert_near(bounds, name, expected, expected_se=0):
    assert (abs(bounds[name] - expected) <= 4 * np.hypot(bounds[f"{name}_se"], expected_se)).all()


@dataclass
class Normal:
    mean: float
    sampled_sd: float = 1
    offset: float = 0

    def sample(self, n, rng):
        return rng.normal(self.mean, self.sampled_sd, n)

    def log_prob(self, rows):
        return self.offset - (rows - self.mean) ** 2 / 2


class WithFormula(Normal):
    def kl_divergence(self, other):
        return (self.mean - other.mean) ** 2 / 2


class Normals(list):
    def log_prob(self, rows):
        return -((rows[:, None] - [member.mean for member in self]) ** 2) / 2


def test_two_coins():
    sizes = np.array([1, 11, 101])
    bounds = class_bounds([stats.bernoulli(0.45), stats.bernoulli(0.55)], sizes, trials=4000)
    for name in ("le_cam_error", "bayes_error", "worst_error"):
        assert_near(bounds, name, stats.binom.cdf(sizes // 2, sizes, 0.55))
    assert_near(bounds, "mean_kl", 0.1 * np.log(55 / 45) / 2)


@pytest.mark.parametrize("as_vector", [False, True])
def test_counts_by_their_sufficient_sum(as_vector):
    rates, n = np.array([1, 1.5, 2, 4]), 6
    members = stats.poisson(rates) if as_vector else [stats.poisson(rate) for rate in rates]
    bounds = class_bounds(members, n, trials=4000)
    chances = stats.poisson.pmf(np.arange(80), n * rates[:, None])
    failures = 1 - (chances * (chances == chances.max(axis=0))).sum(axis=1)
    assert_near(bounds, "bayes_error", failures.mean())
    assert_near(bounds, "worst_error", failures.max())
    assert_near(bounds, "le_cam_error", chances[1:3].min(axis=0).sum() / 2)
    information = (chances * np.log(chances / chances.mean(axis=0))).sum() / 4
    assert_near(bounds, "mutual_information", information)
    ratios = rates[:, None] / rates
    assert_near(bounds, "mean_kl", (rates * (ratios * np.log(ratios) - ratios + 1)).mean())


@pytest.mark.parametrize("kind", [list, Normals])
def test_a_row_of_normals_and_where_its_error_crosses_the_level(kind):
    size, gap, sizes = 20, 0.1, np.array([25, 50, 100, 200, 400])
    bounds = class_bounds(kind(WithFormula(gap * k) for k in range(size)), sizes, trials=1000)
    side = ndtr(-gap * np.sqrt(sizes) / 2)
    assert_near(bounds, "bayes_error", 2 * side * (1 - 1 / size))
    assert_near(bounds, "worst_error", 2 * side)
    assert_near(bounds, "le_cam_error", side)
    assert_near(bounds, "n_bayes", (2 * ndtri(0.25 / (1 - 1 / size)) / gap) ** 2)
    assert bounds.n_bayes_se < 0.06 * bounds.n_bayes
    mean_kl = gap**2 * (size**2 - 1) / 12
    assert bounds.mean_kl.item() == pytest.approx(mean_kl)
    assert bounds.n_fano.item() == pytest.approx((np.log(size) / 2 - np.log(2)) / mean_kl)
    assert not {"mean_kl_se", "fano_error_se", "n_fano_se"} & set(bounds)


def test_a_crossing_is_never_extrapolated():
    pair = [BackwardsNetwork([sign], [], 4) for sign in (1, -1)]
    assert_near(class_bounds(pair, [4, 16], level=0.25), "n_le_cam", (4 * ndtri(0.25)) ** 2)
    bounds = class_bounds(pair, [1, 2], level=0.25, trials=100)
    assert np.isnan([bounds.n_bayes, bounds.n_le_cam]).all()


def test_a_formula_is_sampled_in_a_large_class():
    means = np.linspace(0, 1, 600)
    bounds = class_bounds(Normals(map(WithFormula, means)), 1, trials=500)
    assert_near(bounds, "mean_kl", means.var())


def test_unequal_supports():
    sizes = np.array([1, 3, 10])
    bounds = class_bounds([stats.uniform(0, 1), stats.uniform(0, 1.25)], sizes, trials=4000)
    assert_near(bounds, "bayes_error", 0.8**sizes / 2)
    assert_near(bounds, "le_cam_error", 0.8**sizes / 2)
    assert_near(bounds, "worst_error", 0.8**sizes)
    assert bounds.mean_kl == np.inf
    assert not bounds.fano_error.any()


def test_hamming_distance_on_a_cube_of_means():
    corners, n = np.array([*product([-0.1, 0.1], repeat=5)]), 9
    members = [stats.multivariate_normal(corner) for corner in corners]
    hamming = (corners[:, None] != corners).sum(axis=2)
    bounds = class_bounds(members, [1, n], trials=1000, distance=hamming, radius=1)
    by_function = class_bounds(
        members, [1, n], trials=1000, distance=lambda p, q: sum(p.mean != q.mean), radius=1
    )
    assert bounds.identical(by_function)
    assert bounds.largest_neighborhood == 6
    fano = 1 - (bounds.n_samples.values * 0.05 + np.log(2)) / np.log(32 / 6)
    assert bounds.fano_error.values == pytest.approx(fano)
    last = bounds.sel(n_samples=n)
    assert_near(last, "bayes_error", stats.binom.sf(1, 5, ndtr(-0.3)))
    # Truths two apart share an answer, so the closest that count are three apart.
    assert_near(last, "le_cam_error", ndtr(-0.3 * np.sqrt(3)))


def test_a_radius_holds_whole_steps_of_a_grid():
    grid = stats.norm(np.arange(20) * 0.1)
    bounds = class_bounds(
        grid, 1, trials=20, distance=lambda p, q: abs(p.mean() - q.mean()), radius=0.3
    )
    assert bounds.largest_neighborhood == 7


class Scored(BackwardsNetwork):
    def log_prob(self, rows):
        x, y = rows
        return stats.multivariate_normal.logpdf(x * y[:, None], self.mean, self.covariance)


def test_the_general_path_agrees_with_the_fast_one_on_the_hard_class():
    hard, sizes = HardClass(3, 2, 2), [3, 30]
    near = {"distance": hard.distance, "radius": 1, "trials": 1000}
    fast = class_bounds(hard, sizes, **near)
    general = class_bounds([Scored(g.w0, g.layers) for g in hard], sizes, **near)
    exact = fano_bounds(input_dim=3, depth=2, rank=2, n_samples=sizes).minimax_error.values.ravel()
    for bounds, name in product((fast, general), ("bayes_error", "worst_error")):
        assert_near(bounds, name, exact)
    for name in ("mean_kl", "fano_error", "le_cam_error", "mutual_information"):
        assert_near(general, name, fast[name], fast.get(f"{name}_se", 0))


class Doubled(BackwardsNetwork):
    def sample(self, n_samples, rng=None):
        x, y = super().sample(n_samples, rng)
        return x + np.outer(y, self.mean), y


class DoubledAndScored(Doubled):
    def log_prob(self, rows):
        x, y = rows
        return super().log_prob((x - np.outer(y, self.mean), y))


def test_a_subclass_is_honoured_or_refused():
    plain = BackwardsNetwork([0], [])
    rows = plain.sample(5, 0)
    assert plain.log_prob(rows) == pytest.approx(stats.norm.logpdf(rows[0][:, 0]) - np.log(2))
    with pytest.raises(InputError, match=r"networks\[1\]: Doubled changes sample"):
        class_bounds([plain, Doubled([0.5], [])], 1)
    for first in (plain, DoubledAndScored([0], [])):
        bounds = class_bounds([first, DoubledAndScored([0.5], [])], 1)
        assert_near(bounds, "bayes_error", ndtr(-0.5))
        assert_near(bounds, "mean_kl", 0.25)
    named = type("Named", (BackwardsNetwork,), {})
    assert "le_cam_error_se" not in class_bounds([plain, named([1], [])], 1e20, trials=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda a: stats.dirichlet([a, 2, 3]),
        lambda a: stats.wishart(a + 2, np.eye(2)),
        lambda a: stats.multinomial(3, [a / 4, 1 - a / 4]),
        lambda a: stats.cauchy(0, a),
        lambda a: stats.Normal(mu=a),
        lambda a: stats.Binomial(n=4, p=a / 4),
        lambda a: stats.norm([a]),
    ],
)
def test_for_two_scipy_members_the_bayes_error_is_le_cams(make):
    bounds = class_bounds([make(1), make(2)], 2, trials=150)
    assert 0.02 < bounds.bayes_error < 0.45
    assert_near(bounds, "bayes_error", bounds.le_cam_error, bounds.le_cam_error_se)


def test_memory_does_not_grow_with_trials_or_n():
    peaks = []
    for trials, n in [(5000, 20), (50_000, 20), (5000, 200)]:
        tracemalloc.start()
        class_bounds([Normal(0), Normal(0.1)], n, trials=trials)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert max(peaks) < 1.3 * peaks[0]


def changed(**methods):
    return list(map(type("Changed", (Normal,), methods), (0, 1)))


PAIR = [Normal(0), Normal(1)]


@pytest.mark.parametrize(
    ("members", "keywords", "message"),
    [
        (changed(log_prob=lambda _, x: x.sum()), {}, r"shape \(\); .* one for each row"),
        (changed(log_prob=lambda _, x: x[:, None]), {}, "one for each row"),
        (changed(log_prob=lambda _, x: np.log(x)), {}, "NaN"),
        (changed(log_prob=lambda _, x: np.where(x > 0, 0, -np.inf)), {}, "its own sample"),
        (changed(sample=lambda _, n, rng: rng.random((3, n))), {}, r"sample\(2, rng\) returned"),
        ([Normal(0), Normal(1, offset=0.4)], {}, "mean of q/p"),
        ([Normal(0, 1.5), Normal(1, 1.5)], {}, "easier or harder"),
        ([Normal(0, 0.6), Normal(1, 0.6)], {}, "easier or harder"),
        ([Normal(k, offset=k == 1) for k in range(40)], {}, r"networks\[1\]: .* negative"),
        (changed(kl_divergence=lambda p, q: p.mean - q.mean), {}, "kl_divergence to .* is -1"),
        (changed(kl_divergence=lambda p, q: 0.25), {}, "mend the formula"),
        (type("F", (list,), {"log_prob": lambda _, x: x})(PAIR), {}, "a column for each member"),
        (type("F", (list,), {"log_prob": Normals(PAIR[::-1]).log_prob})(PAIR), {}, "column 0"),
        ([stats.norm(), stats.poisson(1)], {}, "discrete"),
        ([stats.norm(), stats.multivariate_normal([0, 0])], {}, "shaped alike"),
        (stats.poisson_binom([0.1, 0.5]), {}, "it is one distribution; give a list"),
        (stats.Normal(), {}, "it is one distribution; give a list"),
        (stats.Normal(mu=np.eye(2)), {}, "matrices"),
        (stats.Normal(mu=[0, 1]) + 1, {}, "cannot be taken apart; give a list"),
        ([stats.Normal(mu=[0, 1])] * 2, {}, r"networks\[0\]: .* several distributions"),
        ([stats.norm(), stats.norm([0, 1])], {}, r"networks\[1\]: .* several distributions"),
        ([stats.multinomial(3, [[0.2, 0.8], [0.5, 0.5]])], {}, "several distributions"),
        ([stats.dirichlet_multinomial([1, 2], 3)], {}, "no rvs or sample"),
        (PAIR, {"representatives": [2]}, "indices from 0 to 1"),
        (PAIR, {"representatives": [0.5]}, "indices from 0 to 1"),
        ([*PAIR, Normal(50)], {"representatives": [2]}, "do not stand for the class"),
        (PAIR, {"n_samples": 1e9}, "past the limits"),
        (PAIR, {"excess": 0}, "distance and radius in its place"),
        (PAIR, {"radius": 1}, "give both"),
        (PAIR, {"distance": [0, 1], "radius": 1}, "2 × 2"),
        (PAIR, {"distance": lambda p, q: p.mean - q.mean, "radius": 1}, "at least 0"),
        (PAIR, {"distance": np.eye(2), "radius": 0.5}, "itself"),
    ],
)
def test_bad_input_is_named(members, keywords, message):
    with pytest.raises(InputError, match=message):
        class_bounds(members, **{"n_samples": 5, "trials": 4000} | keywords)
