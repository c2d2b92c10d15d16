"""The sampled claims hold on real cubes, fail on wrong ones, and skip what is not asymptotic."""

import numpy as np
import pytest

from learnbounds import estimate_rlct, simulate_posterior
from learnbounds.engine.discovery.registry import load_study
from learnbounds.report.claims import check

CLAIMS = [
    pytest.param(study, claim, id=claim.name)
    for study in ("rlct_mcmc", "posterior")
    for claim in load_study(study).claims
]
GRID = {
    "input_dim": 3,
    "output_dim": 3,
    "tacit_dim": [0, 2],
    "concept_dim": [0, 2],
    "true_rank": [0, 1],
}


@pytest.fixture(scope="module")
def cubes():
    return {
        "rlct_mcmc": estimate_rlct(**GRID),
        "posterior": simulate_posterior(**GRID, n_samples=[2, 1000, 1e6], datasets=48),
    }


def scaled(cube, factor):
    names = {"rlct_estimate", "generalization_error", "rlct_waic", "free_energy"} & set(cube)
    return cube.assign({name: factor * cube[name] for name in names})


@pytest.mark.parametrize(("study", "claim"), CLAIMS)
class TestEachClaim:
    def test_it_holds(self, study, claim, cubes):
        verdict = check(claim, cubes[study])
        per_size = study == "posterior" and "slope" not in claim.statement
        assert (verdict.cells_checked, verdict.cells_violated) == (10 if per_size else 5, 0)

    def test_values_that_are_too_high_violate_it(self, study, claim, cubes):
        factor = 1.6 if "generalization_error" in claim.statement else 1.2
        assert check(claim, scaled(cubes[study], factor)).cells_violated

    def test_values_that_are_too_low_violate_only_an_equality(self, study, claim, cubes):
        verdict = check(claim, scaled(cubes[study], 0.4))
        assert bool(verdict.cells_violated) == (claim.source == "learnbounds")

    def test_unconverged_cells_are_not_checked(self, study, claim, cubes):
        cube = cubes[study]
        assert check(claim, cube.assign(converged=0 * cube.converged)) is None


def test_a_finite_excess_over_the_bound_is_no_violation():
    cbm = GRID | {"tacit_dim": 0, "concept_dim": 3, "true_rank": 0, "prior_sd": 0.1}
    cubes = {
        "rlct_mcmc": estimate_rlct(**cbm, inverse_temperature=1000),
        "posterior": simulate_posterior(**cbm, n_samples=[300, 1000], datasets=16),
    }
    assert np.all(cubes["rlct_mcmc"].rlct_estimate > 2 * cubes["rlct_mcmc"].rlct_upper)
    assert np.all(cubes["posterior"].rlct_waic > 2 * cubes["posterior"].rlct_upper)
    assert all(cube.converged.all() for cube in cubes.values())
    assert not any(check(claim, cubes[study]) for (study, claim), *_ in CLAIMS)
