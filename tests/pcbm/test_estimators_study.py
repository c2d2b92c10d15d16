"""`estimators` as users call it: values against formulas, flags, claims, findings and figures."""

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.studies.estimators.report import findings
from learnbounds.report.claims import check_claims
from learnbounds.report.findings import sweep_trust
from sweeps import told

STUDY = load_study("estimators")


def simulate(*shape, **keys):
    return lb.simulate_estimators(**dict(zip(SHAPE, shape, strict=True)), **keys)


def assert_scaled(cube, expected, name="generalization_error"):
    n = cube.n_samples.item()
    assert n * cube[name].item() == pytest.approx(expected, abs=4 * n * cube[f"{name}_se"].item())


@pytest.fixture(scope="module")
def cube():
    return simulate(8, 6, [0, 2], 1, 0, n_samples=[20, 1e6], datasets=100, epochs=100)


@pytest.mark.parametrize(
    ("shape", "concept_rank"),
    [((10, 8, 3, 2, 1), None), ((6, 3, 1, 3, 1), 1), ((3, 4, 2, 5, 1), None), ((7, 5, 2, 0, 0), 0)],
)
def test_maximum_likelihood_meets_its_formula_on_new_rows_and_on_its_own(shape, concept_rank):
    keys = {"estimator": "maximum_likelihood", "n_samples": 1e12, "minibatches": 1}
    found = simulate(*shape, concept_rank=concept_rank, datasets=4000, **keys)
    assert_scaled(found, found.ml_coefficient.item())
    assert_scaled(found, -found.ml_coefficient.item(), "training_error")


def test_a_full_rank_fit_has_the_exact_error_of_least_squares_at_small_n():
    found = simulate(3, 2, 3, 1, 1, estimator="maximum_likelihood", n_samples=14, datasets=10_000)
    assert_scaled(found, 14 * 3 * 3 / (2 * (14 - 3 - 1)))


def test_staged_training_passes_the_concepts_errors_on_to_the_outputs():
    found = simulate(7, 4, 0, 2, 0, estimator="sequential", n_samples=1e8, datasets=4000)
    assert_scaled(found, found.ml_coefficient.item() + (7 - 2) * 2 / 2)


def test_sgd_leaves_spare_units_at_zero_unless_it_has_time_to_fit_the_noise(cube):
    early = cube.sel(estimator="sgd", n_samples=1e6, tacit_dim=2)
    assert_scaled(early, cube.ml_coefficient.sel(tacit_dim=0).item())
    errors = simulate(8, 6, 2, 1, 0, n_samples=200, datasets=20, epochs=1000).generalization_error
    joint = errors.sel(estimator="maximum_likelihood").item()
    assert errors.sel(estimator="sgd").item() == pytest.approx(joint, rel=0.01)


def test_a_cell_does_not_depend_on_the_others(cube):
    alone = simulate(8, 6, 2, 1, 0, estimator="sgd", n_samples=1e6, datasets=100, epochs=100)
    within = cube.generalization_error.sel(estimator="sgd", n_samples=1e6, tacit_dim=2)
    assert alone.generalization_error.item() == within.item()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"epochs": 2}, "raise epochs"),
        ({"learning_rate": 1, "init_scale": 1}, "lower learning_rate"),
    ],
)
def test_sgd_that_fails_is_flagged_with_the_fix(settings, advice, caplog):
    failed = simulate(5, 4, 3, 2, 1, datasets=10, **settings)
    assert list(failed.converged.values.ravel()) == [1, 1, 0]
    assert advice in caplog.text
    table = findings(failed).table
    assert [row["estimator"] for row in table] == ["maximum_likelihood", "sequential"]
    for plot in STUDY.plots:
        figure = plot.function({"estimators": failed}).figure
        assert "not converged" in figure.axes[0].get_legend_handles_labels()[1]


def test_the_claim_checks_large_n_and_tells_the_formula_from_bayes(cube):
    for formula, violated in (("ml_coefficient", 0), ("rlct_exact", 1)):
        table = check_claims([("estimators", STUDY, cube.assign(ml_coefficient=cube[formula]))])
        assert (table.cells_checked.item(), table.cells_violated.item()) == (2, violated)


def test_findings_and_figures_follow_the_cube(cube):
    text = told(cube)
    assert "maximum likelihood has 1.00 to 1.70 times" in text
    assert r"SGD is clearly below $\lambda/n$ for 1 model" in text
    assert "clearly worse than joint training for 1 of 2 models" in text
    trust = sweep_trust(STUDY, cube, [], [])
    assert (trust.level, trust.text) == ("note", "small n is flagged")
    assert trust.notes[0].startswith("Flagged in 6 cells, though not at the largest n_samples")
    errors = cube.generalization_error.sel(tacit_dim=2, estimator="sgd").squeeze()
    for name, expected in (
        ("errors", np.log10(errors)),
        ("coefficients", errors * errors.n_samples),
    ):
        points = lb.plot(cube, f"estimator_{name}").axes[1].containers[2].lines[0]
        assert list(points.get_ydata()) == pytest.approx(expected.values)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimator": "adam"}, "estimator: 'adam' is not allowed"),
        ({"n_samples": 1e13}, "n_samples"),
        ({"epochs": 10**6, "minibatches": 11}, "11,000,000 steps, past the limit"),
    ],
)
def test_bad_input_is_refused(keys, message):
    with pytest.raises(lb.InputError, match=message):
        simulate(3, 2, 1, 1, 0, **keys)
