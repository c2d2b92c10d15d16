"""Derived and zipped axes, lists of settings, and replicates, in memory."""

import inspect
import pickle

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import learnbounds as lb
from learnbounds.engine.axes.keys import REQUIRED
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import load_study

MODEL = {"input_dim": 4, "depth": 1, "rank": 2, "n_samples": 30}


def test_a_derived_or_zipped_cell_equals_the_same_cell_alone():
    keys = {"input_dim": [8, 4], "rank": "input_dim // 2", "depth": [3, 1], "sigma": [0.5, 2]}
    keys |= {"n_samples": "10 * rank * depth", "trials": "50 * depth"}
    cube = lb.simulate_risk(**keys, zip=["depth", "sigma"])
    assert dict(cube.sizes) == {"input_dim": 2, "depth": 2}
    assert cube.sigma.values.tolist() == [2, 0.5]
    assert cube["rank"].dims == ("input_dim",)
    for p, (d, sigma) in ((8, (3, 0.5)), (4, (1, 2)), (4, (3, 0.5))):
        cell = {"input_dim": p, "rank": p // 2, "depth": d, "sigma": sigma, "trials": 50 * d}
        alone = lb.simulate_risk(**cell, n_samples=5 * p * d).squeeze(drop=True)
        xr.testing.assert_equal(cube.sel(input_dim=p, depth=d).reset_coords(drop=True), alone)


def test_an_impossible_derived_cell_is_nan_in_every_variable_that_names_it():
    cube = lb.fano_bounds(input_dim=[3, 6], depth=1, rank="2 * input_dim - 4")
    assert all(v.sel(input_dim=6).isnull().all() for v in cube.values() if "rank" in v.coords)
    assert cube.minimax_error.sel(input_dim=3).notnull().all()


def test_arithmetic_lands_on_the_numbers_that_people_write():
    cube = lb.fano_bounds(
        input_dim=2, depth=[3, 45], rank=1, sigma="0.1*depth", n_samples="2**depth"
    )
    assert (cube.sigma.values.tolist(), cube.n_samples[1]) == ([0.3, 4.5], 2**45)


def test_a_list_of_settings_or_seeds_adds_a_dimension_and_one_value_adds_none():
    cube = lb.simulate_risk(**MODEL, trials=[200, 100], sampler=["layers"], seed=[7, 1])
    assert cube.mean_error.dims[-3:] == ("trials", "sampler", "seed")
    assert "seed" not in cube.minimax_error.dims
    alone = lb.simulate_risk(**MODEL, trials=200, sampler="layers", seed=7)
    xr.testing.assert_equal(cube.sel(trials=200, sampler="layers", seed=7, drop=True), alone)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rank": "depth", "depth": "rank + 1"}, "circular"),
        ({"rank": "rank"}, "circular (rank needs rank)"),
        ({"rank": "width // 2"}, "rank: 'width // 2' is not allowed, as width is no numeric key"),
        ({"rank": "input_dim / 3"}, "rank: input_dim / 3 at input_dim=4: 1.33333333333 is not"),
        ({"rank": "input_dim // (depth - 1)"}, "at input_dim=4 depth=1: inf is not allowed"),
        ({"rank": "input_dim ** 9 ** 9 ** 9"}, "inf is not allowed"),
        ({"rank": "input_dim ^ 2"}, "'input_dim ^ 2' is not arithmetic"),
        ({"rank": "input_dim.real"}, "is not arithmetic"),
        ({"rank": "print(depth)"}, "is not arithmetic"),
        ({"rank": "__import__('os').getpid()"}, "is not allowed"),
        ({"rank": "1-2"}, "rank: '1-2' is not allowed"),
        ({"depth": [1, 2], "zip": ["depth", "rank"]}, "depth has 2 and rank has 1 values"),
        ({"depth": [1, 1], "rank": [1, 2], "zip": ["depth", "rank"]}, "depth repeats a value"),
        ({"zip": ["depth", "rnk"]}, "zip: unknown key 'rnk'; did you mean 'rank'?"),
        ({"zip": "depth"}, "zip: give two or more keys"),
        ({"zip": ["depth", "trials"]}, "trials is not a list"),
        ({"zip": [["depth", "rank"], ["rank", "sigma"]]}, "rank is zipped twice"),
        ({"replicates": 0}, "replicates: 0 is not allowed"),
        ({"replicates": 10**7, "depth": [1, 2, 3]}, "30,000,000 cells"),
        ({"seed": range(2000)}, "use replicates"),
        ({"sampler": ["layers", "sufficient"], "n_samples": 1e9}, "use `sampler: sufficient`"),
        ({"dept": 1}, "unknown key 'dept'; did you mean 'depth'?"),
    ],
)
def test_bad_sweeps_are_refused(keys, message):
    with pytest.raises(lb.InputError) as refusal:
        lb.simulate_risk(**MODEL | keys)
    assert message in str(refusal.value)


def test_pooled_rates_have_the_interval_of_all_their_trials():
    cube = lb.simulate_risk(**MODEL, trials=25, replicates=8).squeeze()
    test = stats.binomtest(round(cube.mean_error.item() * 200), 200)
    assert cube.mean_error == pytest.approx(test.statistic)
    assert (cube.mean_error_ci_low, cube.mean_error_ci_high) == pytest.approx(test.proportion_ci())
    assert cube.mean_error_se == pytest.approx(np.sqrt(test.statistic * (1 - test.statistic) / 200))


@pytest.mark.calibration
@pytest.mark.parametrize(("trials", "replicates"), [(1, 40), (10, 4)])
def test_pooled_errors_match_the_scatter_over_seeds(trials, replicates):
    seeds = 200
    cube = lb.simulate_risk(**MODEL, trials=trials, replicates=replicates, seed=range(seeds))
    scatter, claimed = cube.plugin_excess_risk.var(ddof=1), (cube.plugin_excess_risk_se**2).mean()
    assert scatter / claimed == pytest.approx(1, abs=4 * np.sqrt(2 / seeds))


@pytest.mark.parametrize("name", STUDY_NAMES)
def test_each_library_function_names_its_studys_keys_with_their_defaults(name):
    study = load_study(name)
    module = study.modules[0].removesuffix(".study")
    (function,) = [getattr(lb, n) for n in lb.__all__ if getattr(lb, n).__module__ == module]
    assert pickle.loads(pickle.dumps(function)) is function
    parameters = inspect.signature(function).parameters
    for name, key in study.keys.items():
        assert parameters[name].default == (
            inspect.Parameter.empty if key.default is REQUIRED else key.default
        )
        assert key.meaning
        assert f"\n{name} : {key.kind}" in function.__doc__
    assert ("replicates" in parameters) == bool(study.simulation)
    assert all(f"`{variable.name}`" in function.__doc__ for variable in study.variables)
