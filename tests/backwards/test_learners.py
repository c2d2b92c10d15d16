import numpy as np
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.engine.cubes.failures import failed_checks
from learnbounds.engine.cubes.lookup import with_settings
from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.families.backwards.studies.learners.plots import learner_curves, learner_samples
from learnbounds.families.backwards.studies.learners.report import findings, powers
from learnbounds.families.backwards.studies.learners.simulate import draw_truth, simulate_model
from learnbounds.families.backwards.studies.learners.study import learners, most_trials

MODEL = {"input_dim": 6, "depth": 2, "rank": 3}


def test_samples_come_from_the_network_that_the_truth_names():
    model, rng = RiskModel(4, 2, 3, 0.7), np.random.default_rng(0)
    truth = draw_truth(model, rng)
    layers = [np.eye(4)[source] * model.layer_gain[:, None] for source in truth.sources]
    network = lb.BackwardsNetwork(truth.w0, layers, 0.7)
    np.testing.assert_allclose(truth.mean(), network.mean)
    x, y = truth.sample(50_000, rng)
    white = (x * y[:, None] - network.mean) / np.sqrt(np.diag(network.covariance))
    assert abs(white.mean(axis=0)).max() < 4 / np.sqrt(len(y))
    assert abs(np.cov(white.T) - np.eye(4)).max() < 4 * np.sqrt(2 / len(y))


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("learner", "name"), [("decoder", "excess_risk"), ("sample_mean", "plugin_excess_risk")]
)
def test_direct_trials_agree_with_fits_on_rows_and_with_the_risk_study(learner, name):
    sizes = np.array([5.0, 80])
    direct = lb.train_learners(**MODEL, n_samples=sizes, learner=learner, trials=2).squeeze()
    risk = lb.simulate_risk(**MODEL, n_samples=sizes, trials=50_000).squeeze()
    on_rows = simulate_model(RiskModel(**MODEL, sigma=1), learner, sizes, 0, 0, 300, 1, 1)
    for other, key in [(risk, name), (on_rows, "excess_risk")]:
        error = np.hypot(direct.excess_risk_se, other[f"{key}_se"])
        assert (abs(direct.excess_risk - other[key]) < 4 * error).all()
    gap = direct.bayes_excess_risk - direct.excess_risk
    assert abs(gap - (risk.true_risk - risk.bayes_risk)).max() < 1e-12


def test_the_decoders_rare_errors_are_seen_or_flagged():
    cell = {"input_dim": 16, "depth": 2, "rank": 2, "n_samples": [600, 3500]}
    cube = lb.train_learners(**cell, learner="decoder", trials=12)
    risk = lb.simulate_risk(**cell, trials=100_000)
    error = np.hypot(cube.excess_risk_se, risk.excess_risk_se)
    assert (abs(cube.excess_risk - risk.excess_risk) < 4 * error).all()
    assert cube.enough_errors.values.ravel().tolist() == [1, 0]
    assert not failed_checks(learners, cube)

    # A cell that was stored before there were direct trials.
    stored = simulate_model(RiskModel(16, 2, 2, 1), "decoder", [600, 3500], 0, 0, 12, 1, 1)
    old = cube.assign(
        {name: 0 * cube.fits + xr.DataArray(v, dims="n_samples") for name, v in stored.items()}
    )
    old[["direct_excess_risk", "direct_excess_risk_se"]] *= np.nan
    (check,) = failed_checks(learners, old)
    assert "too few errors" in str(check)
    told = most_trials(with_settings(old))
    assert not told["enough_errors"].any()
    assert (told["excess_risk"] < risk.excess_risk / 20).any()
    assert (abs(told["excess_risk"] - risk.excess_risk) < told["excess_risk_se"]).all()


@pytest.mark.calibration
@pytest.mark.parametrize("depth", [2, 4])
def test_weight_decay_helps_the_network_and_does_not_kill_it(depth):
    cube = lb.train_learners(
        input_dim=16, depth=depth, rank=8, n_samples=600, learner=["relu", "relu_tuned"], trials=4
    )
    plain, tuned = cube.excess_risk.values.ravel()
    assert tuned < 0.6 * plain


@pytest.mark.calibration
def test_lda_and_logistic_regression_follow_their_asymptotics():
    # For LDA, n·excess → p·(1 + a²)·φ(a)/(2a), with a² = wᵀΣ⁻¹w. At so small an a, logistic
    # regression is as efficient.
    cube = lb.train_learners(**MODEL, learner=["lda", "logistic"], n_samples=1500, trials=60)
    a = np.sqrt(lb.fano_bounds(**MODEL).kl_max.item() / 2)
    limit = np.exp(-(a**2) / 2) / np.sqrt(2 * np.pi) / (2 * a) * 6 * (1 + a**2) / 1500
    assert (abs(cube.bayes_excess_risk - limit) < 4 * cube.bayes_excess_risk_se).all()


@pytest.fixture(scope="module")
def cube():
    axes = {"n_samples": [1, 30, 600], "target_excess": [1e-9, 0.06]}
    return lb.train_learners(input_dim=6, depth=1, rank=[3, 7], **axes, trials=2, replicates=2)


def test_every_learner_reaches_a_bracketed_target_and_no_other(cube):
    needs = cube.log10_n_for_bayes_excess.sel(rank=3)
    assert needs.sel(target_excess=0.06).notnull().all()
    assert needs.sel(target_excess=1e-9).isnull().all()
    assert cube.excess_risk.sel(rank=7).isnull().all()


def test_fits_that_fail_are_counted_and_kept(cube):
    one = cube.sel(rank=3, n_samples=1, learner=["lda", "logistic", "relu", "relu_tuned"])
    assert ((one.unconverged_fits == 4) & (one.fits == 4) & (one.converged == 0)).all()
    assert abs(one.excess_risk + one.true_risk - 0.5).max() < 1e-12
    hurried = lb.train_learners(**MODEL, learner="relu", n_samples=100, max_relu_trials=2, epochs=3)
    assert hurried.unconverged_fits.item() == hurried.fits.item() == 2


def test_a_cell_does_not_depend_on_the_others(cube):
    alone = lb.train_learners(
        input_dim=6, depth=1, rank=3, n_samples=30, learner="relu", trials=2, replicates=2
    )
    assert alone.excess_risk.item() == cube.excess_risk.sel(rank=3, n_samples=30, learner="relu")


@pytest.mark.parametrize("sizes", [[1, 30, 600], [30]])
def test_figures_and_findings_on_awkward_grids(cube, sizes):
    if len(sizes) == 1:
        cube = lb.train_learners(**MODEL, n_samples=sizes, learner="decoder", trials=2)
    for plot, panels in [(learner_curves, 1), (learner_samples, 1)]:
        assert len(plot({"learners": cube}).figure.axes) == panels
    assert ("widen n_samples" in str(findings(cube))) == (len(sizes) == 1)


def test_a_power_is_told_and_drawn_only_for_an_axis_with_three_values():
    grid = {"input_dim": [8, 16, 32], "depth": [1, 2], "rank": 8, "n_samples": [2, 500]}
    cube = lb.train_learners(**grid, learner="sample_mean", trials=2)
    told = findings(cube).sentences[-1]
    assert "grows as $p^{" in told
    assert "d^" not in told
    assert len(learner_samples({"learners": cube}).figure.axes) == 2


def test_the_powers_that_made_the_needs_are_the_ones_found():
    cube = lb.fano_bounds(input_dim=[8, 16, 32], depth=[1, 2, 4], rank=[2, 8]).true_risk.squeeze()
    noise = cube.copy(data=np.random.default_rng(0).normal(0, 0.02, cube.shape))
    found = powers(noise + np.log10(cube.input_dim * cube.depth**0.5), 0 * noise + 0.02)
    for (power, error), expected in zip(found.values(), [1, 0.5, 0], strict=True):
        assert abs(power - expected) < 4 * error < 0.15


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"learner": "svm"}, "'relu' or 'relu_tuned'"),
        ({"input_dim": 100, "n_samples": 1e7}, "n_samples × input_dim"),
        ({"trials": 1}, "trials"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(lb.InputError, match=message):
        lb.train_learners(**MODEL | keys)
