import mpmath as mp
import numpy as np
import pytest
import xarray as xr
from scipy.stats import binomtest

import learnbounds as lb
from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.families.backwards.studies.risk.scoring import Scores
from learnbounds.families.backwards.studies.risk.trials import draw_sufficient

RATES = ("mean_error", "recovery_error", "gap_error")
ESTIMATES = (*RATES, "excess_risk", "plugin_excess_risk")
SMALL = {"input_dim": [2, 3, 4], "depth": [1, 2], "rank": [1, 2, 3, 4], "n_samples": [1, 8, 60]}


def assert_binomial(rates, exact, trials):
    pairs = zip(rates.values.ravel(), exact.values.ravel(), strict=True)
    tests = [binomtest(round(rate * trials), trials, p) for rate, p in pairs if not np.isnan(p)]
    assert min(test.pvalue for test in tests) > 1e-3 / len(tests)


@pytest.mark.calibration
def test_the_samplers_agree_with_each_other_and_with_the_exact_errors():
    cubes = [lb.simulate_risk(**SMALL, sampler=s, trials=20_000) for s in ("sufficient", "layers")]
    for cube in cubes:
        assert_binomial(cube.mean_error, cube.minimax_error, 20_000)
        assert_binomial(cube.recovery_error, cube.minimax_recovery_error, 20_000)
    for name in ESTIMATES:
        error = np.hypot(*(cube[f"{name}_se"] for cube in cubes))
        assert not (abs(cubes[0][name] - cubes[1][name]) > 4.5 * error).any(), name


@pytest.mark.parametrize(
    ("p", "d", "r"), [(16, 2, 8), (64, 8, 32), (200, 1, 200), (900, 3, 899), (4, 200, 2)]
)
def test_rates_are_exact_at_any_scale(p, d, r):
    model = {"input_dim": p, "depth": d, "rank": r}
    needed = 10 ** lb.fano_bounds(**model).log10_n_minimax.item()
    sizes = [1, 1e300, *(round(needed * factor) for factor in (0.2, 1, 5))]
    cube = lb.simulate_risk(**model, n_samples=sizes, trials=4000)
    assert_binomial(cube.mean_error, cube.minimax_error, 4000)


def test_the_widest_networks_stay_finite():
    cube = lb.simulate_risk(
        input_dim=4096, depth=[1, 1000], rank=[1, 4096], n_samples=[1, 1e300], trials=20
    )
    assert np.isfinite(cube[list(ESTIMATES)].to_dataarray()).all()
    assert (cube.gap_error == 1).all()


def score_by_definition(model, n, trials):
    """Decodes each trial from its sample mean, and takes both risks from eq. 12 in mpmath."""
    p, r = model.input_dim, model.rank
    member = lb.HardClass(p, model.depth, r, model.sigma).draw(0)
    sizes = np.r_[np.sort(abs(member.mean[:r]))[::-1], abs(member.mean[r:])]
    variance = np.array([mp.mpf(v) for v in np.diag(member.covariance)])
    exact_sizes = np.array([mp.mpf(size) for size in sizes])

    def risk(v, w):
        return mp.ncdf(-(v @ w) / mp.sqrt(v**2 @ variance))

    gap = risk(exact_sizes * [*[1] * (p - 1), -1], exact_sizes) - risk(exact_sizes, exact_sizes)
    rows = []
    for signs, levels, noise in zip(*trials, strict=True):
        truth = signs * exact_sizes[np.r_[levels, r:p].astype(int)]
        mean = truth + noise * (variance / n) ** 0.5
        decoded = exact_sizes.copy()
        decoded[np.argsort(-abs(mean[:r]))] = exact_sizes[:r]
        decoded = np.where(mean > 0, decoded, -decoded)
        excess, plugin = (risk(v, truth) - risk(truth, truth) for v in (decoded, mean))
        wrong = (decoded != truth).any()
        rows.append([wrong, excess >= gap * (1 - 1e-12), excess * wrong, plugin])
    return np.array(rows, dtype=float)


@pytest.mark.parametrize(
    ("p", "d", "r", "sigma"),
    [(3, 1, 2, 1), (5, 1, 5, 0.2), (6, 2, 3, 5), (30, 2, 4, 1), (4, 2, 4, 1)],
)
def test_scores_equal_their_definitions(p, d, r, sigma):
    model, sizes = RiskModel(p, d, r, sigma), np.array([1, 30, 1000, 1e8, 1e14, 1e40])
    trials = draw_sufficient(model, 40, np.random.default_rng(0))
    scores = Scores(model, sizes)
    scores.add(trials, np.ones(40, dtype=bool))
    for n, counts, sums in zip(sizes, scores.counts, scores.sums, strict=True):
        with mp.workdps(70):
            rows = score_by_definition(model, n, trials)
        assert counts[[0, 2]].tolist() == rows[:, :2].sum(axis=0).tolist()
        np.testing.assert_allclose(sums[:, 0] * sums[:, 1], rows[:, 2:].sum(axis=0), rtol=1e-8)
        squares = (rows[:, 2:] ** 2).sum(axis=0)
        np.testing.assert_allclose(sums[:, 0] ** 2 * sums[:, 2], squares, rtol=1e-8)


def test_the_printed_gap_misses_errors_only_where_lemma_a_13_fails():
    cube = lb.simulate_risk(**SMALL | {"n_samples": 60})
    overstated = cube.log10_risk_gap > cube.log10_risk_gap_true
    assert ((cube.gap_error < cube.mean_error) == overstated).all()


@pytest.mark.calibration
def test_standard_errors_match_the_spread_over_seeds():
    model = {"input_dim": 4, "depth": 1, "rank": 2, "n_samples": 30, "trials": 400}
    runs = lb.simulate_risk(**model, seed=list(range(200)))
    for name in ESTIMATES:
        ratio = runs[name].std() / runs[f"{name}_se"].mean()
        assert ratio == pytest.approx(1, abs=4 / np.sqrt(2 * 200)), name


def test_intervals_are_clopper_pearson():
    cube = lb.simulate_risk(input_dim=12, depth=1, rank=2, n_samples=[1, 1e5, 1e12], trials=50)
    cube = cube.squeeze()
    assert cube.mean_error[[0, -1]].values.tolist() == [1, 0]
    for rate, low, high in (
        cube[["mean_error", "mean_error_ci_low", "mean_error_ci_high"]].to_dataarray().T
    ):
        expected = binomtest(round(rate.item() * 50), 50).proportion_ci()
        assert (low.item(), high.item()) == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["sufficient", "layers"])
def test_a_cell_depends_on_the_seed_and_not_on_its_neighbours(sampler):
    cube = lb.simulate_risk(**SMALL, sampler=sampler, trials=300)
    cell = {
        "input_dim": 4,
        "depth": 2,
        "rank": 3,
        "n_samples": 8,
        "sampler": sampler,
        "trials": 300,
    }
    alone = lb.simulate_risk(**cell)
    xr.testing.assert_equal(alone, cube.sel(alone.coords))
    assert lb.simulate_risk(**cell, seed=1).excess_risk != alone.excess_risk
