import logging
import math
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from ruamel.yaml import YAML
from scipy import integrate, special

from learnbounds import InputError, estimate_rlct, pcbm_rlct, pcbm_rlct_from_weights
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.studies.rlct_mcmc import effort as tempered_effort
from learnbounds.families.pcbm.studies.rlct_mcmc.from_weights import estimate_rlct_from_weights
from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc


def axes(*shape):
    return dict(zip(SHAPE, shape, strict=True))


def cell(*shape, **settings):
    return estimate_rlct(**axes(*shape), **settings).squeeze()


def assert_on_target(cube):
    missed = abs(cube.rlct_estimate - cube.rlct_exact) > 0.01 * cube.rlct_exact + 0.1
    assert not missed.any()
    assert cube.converged.equals(xr.ones_like(cube.converged).where(cube.rlct_exact.notnull()))


def scalar_model_mean(t, prior_sd):
    """t·E[K]/2 for K = (ab)², by quadrature over x = log |a| once b is integrated out."""

    def moment(power):
        def integrand(x):
            strength = t * (prior_sd * math.exp(x)) ** 2
            density = math.exp(x - math.exp(2 * x) / (2 * prior_sd**2)) / math.sqrt(1 + strength)
            return density * (strength / (1 + strength) / 2) ** power

        return integrate.quad(integrand, -40, 6, points=[-math.log(t) / 2, 0], limit=200)[0]

    return moment(1) / moment(0)


@pytest.mark.calibration
@pytest.mark.parametrize(
    "shape",
    [
        (5, 4, 3, 2, 1),
        (6, 5, 3, 3, 2),
        (3, 3, 2, 4, 1),
        (20, 20, 12, 8, 4),
        (20, 20, 20, 20, 8),
        (20, 20, 20, 0, 0),
        (20, 20, 20, 0, 20),
        (20, 20, 0, 20, 0),
        (1, 1, 20, 20, 1),
        (1, 20, 2, 3, 0),
        (20, 1, 7, 3, 1),
        (4, 17, 0, 3, 0),
    ],
)
def test_large_and_lopsided_shapes_land_on_the_exact_value(shape):
    assert_on_target(cell(*shape))


@pytest.mark.calibration
def test_every_small_shape_lands_on_the_exact_value():
    assert_on_target(estimate_rlct(**axes([1, 2, 4], [1, 3], range(4), [0, 1, 3], range(3))))


@pytest.mark.parametrize("shape", [(8, 9, 0, 6, 0), (20, 20, 0, 5, 0), (3, 20, 9, 9, 0)])
def test_a_wide_prior_does_not_trap_the_concepts(shape):
    assert_on_target(cell(*shape, prior_sd=10, sweeps=2000, chains=32))


def test_the_highest_allowed_temperature_still_samples():
    assert_on_target(cell(20, 20, 20, 0, 8, inverse_temperature=5e12))


def test_no_hidden_units_give_exactly_zero():
    result = cell(3, 2, 0, 0, 0)
    assert (result.rlct_estimate, result.rlct_estimate_se, result.converged) == (0, 0, 1)


@pytest.mark.parametrize(("t", "prior_sd"), [(0.5, 1), (100, 0.3), (1e4, 5), (1e8, 1)])
def test_the_finite_temperature_value_matches_quadrature(t, prior_sd):
    result = cell(1, 1, 1, 0, 0, inverse_temperature=t, prior_sd=prior_sd, sweeps=200_000)
    assert abs(result.rlct_estimate - scalar_model_mean(t, prior_sd)) < 4 * result.rlct_estimate_se
    assert result.rlct_estimate_se < 1e-3


def zero_truth_mean(inputs, outputs, t):
    """t·E[K]/2 for three tacit units and a zero truth.

    Once A is integrated out, what is left is an integral over the Wishart eigenvalues of BBᵀ.
    """
    s = np.exp(np.linspace(-math.log(t) - 15, 4.5, 150))
    single = s ** (inputs / 2 - 1) * np.exp(-s / 2) * (1 + t * s) ** (-outputs / 2)
    gaps = np.abs(s[:, None] - s)
    marginal = np.einsum("i,j,k,ij,ik,jk->i", single, single, single, gaps, gaps, gaps)
    return 3 * outputs / 2 * (marginal @ (t * s / (1 + t * s))) / marginal.sum()


@pytest.mark.parametrize("t", [1e4, 1e8])
def test_a_singular_matrix_model_matches_quadrature(t):
    result = cell(5, 5, 3, 0, 0, inverse_temperature=t, sweeps=100_000)
    assert abs(result.rlct_estimate - zero_truth_mean(5, 5, t)) < 4 * result.rlct_estimate_se


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((1, 1, 1, 0, 0), scalar_model_mean(1e8, 1)),
        ((3, 3, 2, 4, 1), 10.5),
        ((1, 9, 0, 4, 0), 6.5),  # Its draws are correlated, so a naive error would be too small.
    ],
)
def test_standard_errors_have_their_nominal_coverage(shape, expected):
    results = cell(*shape, seed=range(200), sweeps=1000)
    scores = ((results.rlct_estimate - expected) / results.rlct_estimate_se).to_numpy()
    assert abs(scores.mean()) < 3.5 / math.sqrt(200)
    assert scores.std() == pytest.approx(1, abs=3.5 / math.sqrt(400))
    assert np.mean(np.abs(scores) < special.ndtri(0.975)) > 0.95 - 3 * math.sqrt(0.0475 / 200)


def test_a_trace_stored_in_blocks_gives_the_same_answer(monkeypatch):
    whole = cell(1, 9, 0, 4, 0, sweeps=16_384)
    monkeypatch.setattr(tempered_effort, "MAX_TRACE_LENGTH", 1024)
    blocked = cell(1, 9, 0, 4, 0, sweeps=16_384)
    assert blocked.rlct_estimate.item() == pytest.approx(whole.rlct_estimate.item(), rel=1e-12)
    assert blocked.rlct_estimate_se.item() == pytest.approx(whole.rlct_estimate_se.item(), rel=0.1)
    assert blocked.ess.item() == pytest.approx(whole.ess.item(), rel=0.2)


@pytest.mark.parametrize("chains", [1, 3, 11])
def test_only_the_chains_asked_for_count(chains):
    assert 0.8 < cell(3, 3, 2, 0, 1, chains=chains, sweeps=2000).ess / (chains * 2000) <= 1


def test_a_cell_depends_on_the_seed_and_on_no_other_cell():
    grid = estimate_rlct(**axes([2, 3], 3, [0, 2], [0, 1], [0, 1]), sweeps=500)
    alone = cell(3, 3, 2, 1, 1, sweeps=500)
    xr.testing.assert_equal(grid.sel(axes(3, 3, 2, 1, 1)), alone)
    assert grid.sel(tacit_dim=0, true_rank=1).to_dataarray().isnull().all()
    assert cell(3, 3, 2, 1, 1, sweeps=500, seed=1).rlct_estimate != alone.rlct_estimate


def test_a_short_run_is_flagged_in_the_cube_and_the_log(caplog):
    with caplog.at_level(logging.WARNING, "learnbounds"):
        assert cell(5, 4, 3, 2, 1, sweeps=10).converged == 0
    assert "input_dim=5" in caplog.text
    assert "not converged" in caplog.text


def test_chains_that_were_not_annealed_are_flagged(monkeypatch):
    monkeypatch.setattr(tempered_effort, "rungs_per_efold", lambda sweeps: 0.01)
    monkeypatch.setattr(tempered_effort, "SETTLING_SWEEPS", 0)
    result = cell(8, 9, 0, 6, 0, prior_sd=10, chains=32, sweeps=500)
    assert result.rlct_estimate > result.rlct_exact + 1
    assert result.converged == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sweeps": 3}, "sweeps: 3 is not allowed"),
        ({"chains": 0}, "chains: 0 is not allowed"),
        ({"prior_sd": 0}, "prior_sd: 0 is not allowed"),
        ({"inverse_temperature": 1e30}, "inverse_temperature: 1e\\+30 is not allowed"),
        ({"prior_sd": 100}, "lower inverse_temperature to 200000 or less"),
        ({"input_dim": 5000}, "input_dim: 5000 is not allowed"),
        ({"output_dim": 0}, "output_dim: 0 is not allowed"),
        ({"true_rank": 4}, "true_rank ≤ tacit_dim"),
        ({"sweep": 100}, "did you mean 'sweeps'"),
    ],
)
def test_impossible_settings_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        estimate_rlct(**axes(5, 4, 3, 2, 1) | change)


def test_a_run_of_days_is_estimated_in_bounded_memory():
    defaults = {name: key.default for name, key in rlct_mcmc.keys.items()}
    cell = defaults | axes(20, 20, 20, 20, 8) | {"sweeps": 10**10}
    assert rlct_mcmc.simulation.seconds(cell) > 5 * 86_400
    assert rlct_mcmc.simulation.megabytes(cell) < 500


class TestGivenWeights:
    A = np.random.default_rng(0).normal(size=(4, 5))
    B = np.random.default_rng(1).normal(size=(5, 5))

    @staticmethod
    def check(a, b, concepts, expected):
        assert pcbm_rlct_from_weights(a, b, concepts).rlct == expected
        result = estimate_rlct_from_weights(a, b, concepts)
        assert result.converged
        assert result.rlct_estimate == pytest.approx(
            expected, abs=0.1 + 4 * result.rlct_estimate_se
        )

    def test_a_generic_truth(self, caplog):
        self.check(self.A, self.B, 3, pcbm_rlct(5, 4, 2, 3, 2).rlct)
        assert not caplog.text

    @pytest.mark.parametrize("rank", [0, 1])
    def test_concepts_of_deficient_rank(self, rank, caplog):
        b = self.B.copy()
        b[2:] = rank * np.outer([1, -2, 0.5], b[2])
        expected = pcbm_rlct(5, 4, 2, 3, 2, concept_rank=rank).rlct
        assert expected <= pcbm_rlct(5, 4, 2, 3, 2).rlct - 2
        self.check(self.A, b, 3, expected)
        assert not caplog.text

    def test_tacit_directions_inside_the_concepts_row_space(self):
        b = self.B.copy()
        b[:2] = np.array([[1, 1, 0], [0, -1, 2]]) @ b[2:]
        expected = pcbm_rlct(5, 4, 2, 3, 2, residual_rank=0).rlct
        assert expected <= pcbm_rlct(5, 4, 2, 3, 2).rlct - 2
        self.check(self.A, b, 3, expected)

    def test_a_weak_direction_counts_by_default(self, caplog):
        # At t = 10⁸ the second concept looks like a copy of the first, and λ reads 3.5.
        self.check([[1, 1]], [[1, 0, 0], [1, 1e-4, 0]], 2, 4)
        self.check(self.A, 1e-3 * self.B, 3, pcbm_rlct(5, 4, 2, 3, 2).rlct)
        assert not caplog.text

    def test_a_product_that_cancels_to_rounding_is_zero(self, caplog):
        result = estimate_rlct_from_weights([[1, 1, -1]], [[0.1], [0.2], [0.3]], 0)
        assert result.rlct_estimate == pytest.approx(0.5, abs=0.05)
        assert not caplog.text

    def test_no_concepts_and_no_units(self):
        self.check(self.A, self.B, 0, 10)
        self.check(np.zeros((2, 0)), np.zeros((0, 3)), 0, 0)

    @pytest.mark.parametrize(
        ("scale", "settings", "message"),
        [
            (1e-3, {"inverse_temperature": 1e8}, "may be that of a lower rank"),
            (1, {"prior_sd": 0.01}, "far out in the prior"),
            (1, {"sweeps": 10}, "not converged"),
        ],
    )
    def test_a_doubtful_estimate_is_logged(self, scale, settings, message, caplog):
        estimate_rlct_from_weights(self.A, scale * self.B, 3, **settings)
        assert message in caplog.text

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"b": B[:4]}, "b: it has 4 rows"),
            ({"a": A * np.nan}, "a: it holds NaN"),
            ({"a": A * 1e6}, "scale the weights down"),
            ({"a": A * 1e200, "b": B * 1e200}, "scale them down"),
            ({"b": B * 1e-9}, "If it stands for 0, give inverse_temperature"),
            ({"concept_dim": 6}, "concept_dim: 6 is not possible"),
            ({"seed": -1}, "seed: -1"),
            ({"true_rank": 1}, "unknown key 'true_rank'"),
            ({"sweeps": 0}, "sweeps: 0 is not allowed"),
        ],
    )
    def test_bad_input_is_refused(self, change, message):
        with pytest.raises(InputError, match=message):
            estimate_rlct_from_weights(**{"a": self.A, "b": self.B, "concept_dim": 3} | change)


def test_the_finite_t_table_is_one_config():
    config = YAML(typ="safe").load(Path(__file__).parents[2] / "examples/finite_t/config.yaml")
    table = estimate_rlct(**config["rlct_mcmc"] | {"sweeps": 10}).rlct_estimate
    assert table.sizes == {"input_dim": 7, "inverse_temperature": 5}
    alone = cell(5, 4, 3, 2, 1, inverse_temperature=1e4, sweeps=10)
    assert table.sel(input_dim=5, inverse_temperature=1e4) == alone.rlct_estimate.item()
