"""`near_limit` and `converged`, in the cube, the log and the report."""

import pickle

import numpy as np
import pytest

from learnbounds import estimate_rlct, estimate_rlct_from_weights, simulate_posterior
from learnbounds.engine.cubes.failures import failed_checks, with_flags
from learnbounds.engine.discovery.registry import load_study
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.studies.posterior import simulate as posterior
from learnbounds.families.pcbm.studies.rlct_mcmc import simulate as tempered
from learnbounds.report.findings import sweep_trust
from sweeps import drawings, told


def axes(*shape):
    return dict(zip(SHAPE, shape, strict=True))


TIED = axes(5, 4, 3, 2, 1)


@pytest.mark.parametrize(
    ("settings", "cause", "innocent"),
    [
        ({"prior_sd": 0.01, "inverse_temperature": 1e6}, "prior is narrower", "t is low"),
        ({"inverse_temperature": 10}, "t is low", "prior is narrower"),
    ],
)
def test_an_estimate_far_from_the_limit_is_blamed_on_its_cause(settings, cause, innocent, caplog):
    cube = estimate_rlct(**TIED, **settings)
    assert abs(cube.rlct_estimate - 14) > 1
    assert (cube.converged, cube.near_limit) == (1, 0)
    assert "Every model is flagged" in told(cube)
    for text in (caplog.text, drawings({"rlct_mcmc": cube})["sampled_rlct"].caption):
        assert cause in text
        assert innocent not in text


def test_the_report_compares_only_cells_near_the_limit(caplog):
    cube = simulate_posterior(**axes([1, 40], 1, 1, 0, 0), n_samples=[2, 3, 200], datasets=8)
    assert cube.near_limit.squeeze().values.tolist() == [[0, 0, 1], [0, 0, 0]]
    assert caplog.text.count("n is small") == 1
    report = told(cube)
    assert "Over 1 model without a flag" in report
    assert "multiplicity 2" in report
    trust = sweep_trust(load_study("posterior"), cube, ["its one warning"], [])
    assert (trust.level, trust.text) == ("warning", "5 of 6 cells far from the limit")


def test_a_small_n_is_flagged_but_warned_of_only_at_a_models_largest(caplog):
    study = load_study("posterior")
    cube = simulate_posterior(**axes([1, 40], 1, 1, 0, 0), n_samples=[3, 200], datasets=8)
    (check,) = (check for check in failed_checks(study, cube) if check.flag == "near_limit")
    assert failed_checks(study, cube)[check].squeeze().values.tolist() == [[1, 0], [1, 1]]
    assert failed_checks(study, cube, warned=True)[check].squeeze().values.tolist() == [
        [0, 0],
        [0, 1],
    ]
    assert check not in failed_checks(study, cube.sel(input_dim=[1]), warned=True)
    (line,) = (line for line in caplog.messages if check.reason in line)
    assert line.startswith("posterior at input_dim=40 ")
    assert "n_samples=200: far from the limit" in line
    assert with_flags(study, cube.drop_vars("near_limit")).near_limit.equals(cube.near_limit)


def test_a_wide_prior_that_traps_the_concepts_is_flagged(caplog):
    line = simulate_posterior(
        **axes(2, 30, 0, 2, 0), n_samples=[1700, 33_000], prior_sd=100, datasets=8, chains=1
    ).squeeze()
    assert line.near_limit.values.tolist() == [0, 1]
    assert line.rlct_waic[0] > 10 * line.rlct_exact
    assert line.rlct_waic[1].item() == pytest.approx(line.rlct_exact.item(), rel=0.05)
    assert "lower prior_sd" in caplog.text


@pytest.mark.parametrize("shape", [(2, 2, 2, 0, 0), (3, 3, 2, 4, 1), (5, 4, 3, 2, 1)])
def test_every_estimate_that_is_called_near_is_near(shape):
    cube = estimate_rlct(
        **axes(*shape), inverse_temperature=[1e2, 4e4, 2e5, 1e8], prior_sd=[0.03, 0.3, 1, 10]
    )
    error = abs(cube.rlct_estimate - cube.rlct_exact) - 4 * cube.rlct_estimate_se
    # A multiplicity lowers the estimate, and never raises it.
    bias = 0.1 * (cube.multiplicity - 1) * (cube.rlct_estimate < cube.rlct_exact)
    assert 4 < cube.near_limit.sum() < 10
    assert not (error.where(cube.near_limit == 1) > 0.05 + bias).any()
    assert error.max() > 0.1


def test_a_model_without_hidden_units_is_always_at_its_limit():
    assert estimate_rlct(**axes(2, 2, 0, 0, 0), inverse_temperature=1, prior_sd=0.1).near_limit


def freeze_a_chain(monkeypatch, module, first_chain):
    """Hold the energy of some chains at its mean, where split R̂ cannot see it."""
    advance, calls = module.advance, []

    def frozen(state, betas, *arguments):
        run = advance(state, betas, *arguments)
        if betas.min() == 1 and len(betas) > 100:
            calls.append(None)
            lanes = first_chain(len(calls))
            run.energies[lanes] = run.energies[lanes].mean(axis=1, keepdims=True)
        return run

    monkeypatch.setattr(module, "advance", frozen)


@pytest.mark.parametrize(
    ("simulate", "module", "first_chain", "study"),
    [
        (estimate_rlct, tempered, lambda call: slice(1), "rlct_mcmc"),
        (
            lambda **shape: simulate_posterior(**shape, datasets=8),
            posterior,
            lambda call: slice(8 if call == 1 else 0),
            "posterior",
        ),
    ],
)
def test_a_frozen_chain_fails_only_the_rank_test(
    simulate, module, first_chain, study, monkeypatch, caplog
):
    assert simulate(**TIED).converged == 1
    freeze_a_chain(monkeypatch, module, first_chain)
    cube = simulate(**TIED)
    assert cube.rhat < 1.01 < 1.1 < cube.rhat_rank
    assert cube.converged == 0
    assert "rhat_rank above" in caplog.text
    stored_earlier = cube.drop_vars("converged").assign(rhat_rank=np.nan * cube.rhat_rank)
    assert not failed_checks(load_study(study), stored_earlier)
    assert not failed_checks(load_study(study), stored_earlier.drop_vars("rhat_rank"))


def test_given_weights_unpack_into_five_values_and_carry_both_flags(monkeypatch):
    weights = ([[1, 1]], [[1, 0, 0], [1, 0, 0]], 2)
    result = estimate_rlct_from_weights(*weights)
    _estimate, _error, _ess, _rhat, converged = result
    assert converged is result.near_limit is True
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert f"rhat_rank={result.rhat_rank}" in repr(result)
    assert not estimate_rlct_from_weights(*weights, prior_sd=0.05).near_limit
    freeze_a_chain(monkeypatch, tempered, lambda call: slice(1))
    frozen = estimate_rlct_from_weights(*weights)
    assert frozen.rhat < 1.01 < frozen.rhat_rank
    assert not frozen.converged
