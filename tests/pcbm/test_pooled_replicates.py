"""Pooled replicates of `rlct_mcmc` and `posterior`."""

import math

import numpy as np
import pytest

from learnbounds import estimate_rlct, simulate_posterior
from learnbounds.families.pcbm.studies.posterior import simulate as posterior
from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc

# A regular model with λ = 6.5, whose draws are correlated.
CBM = {"input_dim": 1, "output_dim": 9, "tacit_dim": 0, "concept_dim": 4, "true_rank": 0}


@pytest.mark.calibration
def test_pooled_coefficients_have_their_nominal_error():
    cube = estimate_rlct(**CBM, sweeps=500, replicates=4, seed=range(100))
    scores = (cube.rlct_estimate - 6.5) / cube.rlct_estimate_se
    assert abs(scores.mean()) < 3.5 / math.sqrt(100)
    assert scores.std().item() == pytest.approx(1, abs=3.5 / math.sqrt(200))


def test_tempered_replicates_add_their_draws_and_keep_the_worst_rhat():
    settings = {"seed": 0, "sweeps": 50, "chains": 4, "inverse_temperature": 1e8, "prior_sd": 1}
    cell = estimate_rlct(**CBM, **settings, replicates=3).squeeze()
    runs = [rlct_mcmc(**CBM, **settings, replicate=r) for r in range(3)]
    assert len({run["rlct_estimate"] for run in runs}) == 3
    for name, pool in {"rlct_estimate": np.mean, "ess": sum, "rhat": max, "rhat_rank": max}.items():
        assert cell[name].item() == pytest.approx(pool([run[name] for run in runs]))


def test_posterior_replicates_are_one_run_over_all_their_data_sets(monkeypatch):
    measure, batches = posterior.measure, []
    monkeypatch.setattr(posterior, "measure", lambda *a: batches.append(measure(*a)) or batches[-1])
    cell = simulate_posterior(**CBM, datasets=8, sweeps=20, replicates=3).squeeze()
    for name in batches[0]:
        values = np.concatenate([batch[name] for batch in batches])
        assert len(set(values)) > 8
        assert cell[name].item() == pytest.approx(values.mean())
        if f"{name}_se" in cell:
            assert cell[f"{name}_se"].item() == pytest.approx(values.std(ddof=1) / math.sqrt(24))


@pytest.mark.calibration
def test_pooled_posteriors_scatter_as_their_errors_say():
    cube = simulate_posterior(
        **CBM | {"output_dim": 2}, datasets=8, sweeps=20, chains=1, replicates=3, seed=range(60)
    )
    for name in ("generalization_error", "rlct_waic", "free_energy"):
        ratio = cube[name].std(ddof=1) / np.sqrt((cube[f"{name}_se"] ** 2).mean())
        assert ratio.item() == pytest.approx(1, abs=3.5 / math.sqrt(120)), name
