import math

import numpy as np
import pytest
import xarray as xr

from learnbounds import InputError, simulate_posterior
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.studies.posterior import effort as posterior_effort
from learnbounds.families.pcbm.studies.posterior.study import posterior


def simulate(*shape, **settings):
    return simulate_posterior(**dict(zip(SHAPE, shape, strict=True)) | settings).squeeze()


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("shape", "exact"), [((5, 4, 3, 2, 1), 14), ((6, 5, 3, 3, 2), 23), ((3, 3, 2, 4, 1), 10.5)]
)
def test_the_defaults_measure_the_coefficient(shape, exact):
    cell = simulate(*shape)
    scaled, scaled_se = 1000 * cell.generalization_error, 1000 * cell.generalization_error_se
    assert (cell.n_samples, cell.rlct_exact, cell.converged) == (1000, exact, 1)
    assert abs(cell.rlct_waic - exact) < 0.04 * exact
    assert abs(scaled - exact) < 0.04 * exact + 3 * scaled_se
    assert cell.rlct_waic_se < scaled_se / 5


@pytest.mark.calibration
@pytest.mark.parametrize(
    "shape", [(3, 3, 2, 4, 1), (5, 4, 3, 2, 1), (2, 3, 0, 3, 0), (4, 2, 3, 0, 1)]
)
def test_the_free_energy_grows_with_slope_lambda_up_to_the_largest_n(shape):
    line = simulate(*shape, n_samples=[1e4, 1e12], datasets=64)
    distance, ties = math.log(1e8), line.multiplicity.item() - 1
    slope = (np.diff(line.free_energy).item() + ties * math.log(3)) / distance
    assert abs(slope - line.rlct_exact) < 4 * math.hypot(*line.free_energy_se.values) / distance
    last = line.isel(n_samples=-1)
    assert abs(last.rlct_waic - last.rlct_exact + ties / math.log(1e12)) < 4 * last.rlct_waic_se


@pytest.mark.calibration
@pytest.mark.parametrize(("shape", "prior_sd"), [((4, 3, 2, 1, 1), 1), ((3, 2, 0, 2, 0), 2)])
def test_the_generalization_error_is_the_step_in_free_energy(shape, prior_sd):
    """E[Gₙ] = E[Fₙ₊₁ − (n+1)Sₙ₊₁] − E[Fₙ − nSₙ] at every n, here below the input dimension."""
    line = simulate(*shape, n_samples=[1, 2], datasets=1600, chains=2, prior_sd=prior_sd)
    error = math.hypot(*line.free_energy_se.values, line.generalization_error_se[0].item())
    assert abs(np.diff(line.free_energy).item() - line.generalization_error[0]) < 4 * error
    assert error < 0.04 * line.generalization_error[0]


@pytest.mark.calibration
def test_few_draws_do_not_bias_the_generalization_error():
    """Both runs meet the same data sets and test points, so their difference is the sampler's."""
    few, many = (
        simulate(3, 3, 1, 1, 1, n_samples=100, datasets=400, chains=2, sweeps=sweeps)
        for sweeps in (16, 200)
    )
    difference = abs(few.generalization_error - many.generalization_error)
    assert difference < few.generalization_error_correction / 3


@pytest.mark.calibration
def test_a_sample_of_the_rows_stands_for_all_of_them(monkeypatch):
    whole = simulate(3, 3, 2, 1, 1, n_samples=600)
    monkeypatch.setattr(posterior_effort, "MAX_ROWS", 40)
    part = simulate(3, 3, 2, 1, 1, n_samples=600)
    error = math.hypot(whole.rlct_waic_se, part.rlct_waic_se)
    assert 0 < abs(part.rlct_waic - whole.rlct_waic) < 4 * error


@pytest.mark.calibration
def test_standard_errors_match_the_scatter_over_seeds():
    cells = simulate(2, 2, 1, 1, 1, n_samples=50, datasets=20, chains=1, seed=range(100))
    for name in ("generalization_error", "rlct_waic", "free_energy"):
        ratio = cells[name].std(ddof=1) / np.sqrt((cells[f"{name}_se"] ** 2).mean())
        assert ratio.item() == pytest.approx(1, abs=3.5 / math.sqrt(200)), name


def test_no_hidden_units_learn_nothing():
    line = simulate(3, 2, 0, 0, 0, n_samples=[1, 100], datasets=8)
    for name in ("generalization_error", "rlct_waic", "free_energy"):
        assert abs(line[name]).max() < 1e-10
    assert line.converged.all()


def test_a_cell_depends_on_the_seed_and_on_no_other_cell():
    grid = simulate([2, 3], 2, 1, [0, 1], 1, n_samples=[1, 20, 5000], datasets=10)
    alone = simulate(3, 2, 1, 1, 1, n_samples=20, datasets=10)
    xr.testing.assert_equal(grid.sel(input_dim=3, concept_dim=1, n_samples=20), alone)
    assert simulate(3, 2, 1, 1, 1, n_samples=20, datasets=10, seed=1).rlct_waic != alone.rlct_waic


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ((5, 4, 3, 2, 1), {"sweeps": 10, "chains": 1}, "effective draws"),
        ((20, 20, 0, 20, 0), {"n_samples": 5}, "too few draws for the predictive"),
    ],
)
def test_too_little_sampling_is_flagged_in_the_cube_and_the_log(shape, settings, message, caplog):
    assert simulate(*shape, datasets=8, **settings).converged == 0
    assert message in caplog.text


def test_hasty_annealing_is_flagged_and_its_bias_is_bounded(monkeypatch, caplog):
    careful = simulate(5, 4, 3, 2, 1, datasets=16)
    monkeypatch.setattr(posterior_effort, "rungs_per_efold", lambda sweeps, prior_sd: 2)
    hasty = simulate(5, 4, 3, 2, 1, datasets=16)
    assert (careful.converged, hasty.converged) == (1, 0)
    assert "annealing up and down disagree" in caplog.text
    assert abs(hasty.free_energy - careful.free_energy) < hasty.free_energy_hysteresis


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"datasets": 1}, "datasets: 1 is not allowed"),
        ({"n_samples": 0}, "n_samples: 0 is not allowed"),
        ({"n_samples": [10, 1e13]}, "lower n_samples to 1e\\+12"),
        ({"n_samples": 1e12, "prior_sd": 10}, "lower n_samples to 2e\\+09 or less"),
        ({"sweeps": 10**7, "chains": 1000}, "GB of memory"),
        ({"inverse_temperature": 10}, "unknown key"),
    ],
)
def test_impossible_settings_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        simulate(5, 4, 3, 2, 1, **change)


def estimated_seconds(keys):
    defaults = {name: key.default for name, key in posterior.keys.items()}
    return posterior.simulation.seconds(defaults | keys)


def test_the_estimated_cost_grows_with_the_data_sets_but_hardly_with_n():
    def seconds(**keys):
        return estimated_seconds(dict(zip(SHAPE, (5, 4, 3, 2, 1), strict=True)) | keys)

    assert seconds(n_samples=1e12) < 3 * seconds()
    assert seconds(datasets=10**8) > 86_400


def test_the_estimated_cost_counts_the_data_sets_of_a_wide_model():
    """Each of these 200 data sets takes 4·10⁹ products without BLAS, and sampling it far fewer."""
    keys = dict(zip(SHAPE, (1000, 1, 1, 0, 1), strict=True)) | {"n_samples": 2000}
    assert 100 < estimated_seconds(keys) < 1400
