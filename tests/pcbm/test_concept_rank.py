"""The optional axis `concept_rank` of `rlct`, `rlct_mcmc` and `posterior`."""

import itertools

import numpy as np
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.plots import style
from learnbounds.report.claims import check
from sweeps import told

GRID = {
    "input_dim": 4,
    "output_dim": 3,
    "tacit_dim": [0, 1, 2],
    "concept_dim": [1, 2, 3],
    "true_rank": [0, 1],
}
STUDIES = {
    "rlct": lb.rlct_bounds,
    "rlct_mcmc": lambda **axes: lb.estimate_rlct(**axes, sweeps=2000),
    "posterior": lambda **axes: lb.simulate_posterior(**axes, n_samples=1e5, datasets=8, chains=2),
}


@pytest.fixture(scope="module", params=STUDIES)
def cube(request):
    return STUDIES[request.param](**GRID, concept_rank=[0, 1, 2])


def test_the_theory_is_that_of_random_weights_of_those_ranks():
    rng, ranges = np.random.default_rng(0), ([1, 3, 5], [1, 3], range(3), range(4), range(3))
    names = (*GRID, "concept_rank")
    cube = lb.rlct_bounds(**dict(zip(names, (*ranges, range(4)), strict=True))).squeeze()
    for cell in itertools.product(*ranges, range(4)):
        inputs, outputs, tacit, concepts, rank, k = cell
        values = cube.sel(dict(zip(names, cell, strict=True)))
        if k > min(inputs, concepts) or rank > min(inputs, outputs, tacit):
            assert values.rlct_exact.isnull() & values.gain_exact.isnull()
            continue
        a1 = rng.normal(size=(outputs, rank)) @ rng.normal(size=(rank, tacit))
        b2 = rng.normal(size=(concepts, k)) @ rng.normal(size=(k, inputs))
        a = np.hstack([a1, rng.normal(size=(outputs, concepts))])
        b = np.vstack([rng.normal(size=(tacit, inputs)), b2])
        assert lb.pcbm_rlct_from_weights(a, b, concepts) == (values.rlct_exact, values.multiplicity)
        assert lb.pcbm_rlct_from_weights(a, b, tacit + concepts).rlct == values.rlct_cbm_exact


@pytest.mark.parametrize(("k", "rank"), [(0, 2), (1, 2), (2, 1), (2, 3)])
def test_the_truth_has_the_ranks_asked_for(k, rank):
    truth = true_map(0, 4, 3, 3, 3, rank, k)
    assert np.linalg.svdvals(truth[3:]) == pytest.approx(1.0 * (np.arange(3) < k))
    assert np.linalg.matrix_rank(truth, tol=1e-10) == min(k + rank, 4)


def test_the_full_rank_gives_the_values_of_a_cube_without_the_axis(cube):
    plain = STUDIES[cube.attrs["study"]](**GRID | {"concept_dim": 2})
    assert "concept_rank" not in plain.coords
    xr.testing.assert_equal(cube.sel(concept_rank=2, drop=True).sel(concept_dim=[2]), plain)


def test_the_claims_hold_at_every_rank(cube):
    assert cube.rlct_exact.sel(concept_rank=2, concept_dim=1).isnull().all()
    claims = load_study(cube.attrs["study"]).claims
    verdicts = [verdict for claim in claims if (verdict := check(claim, cube))]
    assert len(verdicts) >= 2
    for verdict in verdicts:
        assert (verdict.cells_checked, verdict.cells_violated) == (40, 0), verdict.claim


def test_the_figures_and_findings_follow_the_rank(cube):
    study = load_study(cube.attrs["study"])
    for plot in study.plots:
        with style.paper_style():
            figure = plot.function({study.name: cube}).figure
        texts = [figure.get_suptitle(), *(a.get_title() + a.get_xlabel() for a in figure.axes)]
        assert any("k = " in text or "rank k" in text for text in texts), plot.name
    assert "40 models" in told(cube)


def test_a_rank_that_no_cell_can_have_is_refused():
    with pytest.raises(lb.InputError, match="concept_rank ≤ concept_dim"):
        lb.estimate_rlct(**GRID, concept_rank=4)
