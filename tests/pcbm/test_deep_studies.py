"""`deep_rlct` and `deep_rlct_mcmc` as users call them: values, flags, claims, findings, figures."""

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from learnbounds.report.claims import check_claims
from sweeps import drawings, told

SHAPE = {"input_dim": 4, "output_dim": 4, "tacit_dim": 3, "concept_dim": 1, "true_rank": 1}


@pytest.fixture(scope="module")
def sampled():
    return lb.estimate_deep_rlct(**SHAPE, width=4, encoder_depth=[0, 2], decoder_depth=[0, 2])


def violations(cube):
    study = load_study(cube.attrs["study"])
    table = check_claims([(study.name, study, cube)])
    return dict(zip(table.claim, table.cells_violated, strict=True))


def test_cells_are_nan_exactly_where_the_layers_cannot_hold_the_truth():
    depths = {"encoder_depth": [0, 1], "decoder_depth": [0, 1]}
    shape = SHAPE | {"concept_dim": 2, "true_rank": [1, 2], "concept_rank": [1, 2, 3]}
    cube = lb.deep_rlct(**shape, width=1, **depths)
    too_many = (cube.concept_rank > 2) | (cube.concept_rank > 1) & (cube.encoder_depth > 0)
    too_narrow = (cube.true_rank > 1) & (cube.encoder_depth + cube.decoder_depth > 0)
    assert (cube.rlct_exact.isnull() == too_many | too_narrow).all()
    cell = cube.sel(true_rank=1, concept_rank=1, encoder_depth=0, decoder_depth=1)
    expected = lb.deep_pcbm_rlct(4, 4, 3, 2, decoder=[1], concept_rank=1, joint_rank=2)
    assert (cell.rlct_exact.item(), cell.multiplicity.item()) == expected


def test_a_derived_depth_moves_the_bottleneck_along_one_network():
    cube = lb.deep_rlct(**SHAPE, width=5, encoder_depth=range(4), decoder_depth="3 - encoder_depth")
    for before, found in enumerate(cube.rlct_exact.squeeze()):
        sides = {"encoder": [5] * before, "decoder": [5] * (3 - before)}
        assert found == lb.deep_pcbm_rlct(4, 4, 3, 1, **sides, joint_rank=2).rlct


def test_the_formulas_figures_findings_and_claims():
    shape = SHAPE | {"input_dim": 9, "output_dim": 9, "tacit_dim": 8}
    cube = lb.deep_rlct(**shape, width=9, encoder_depth=range(3), decoder_depth=range(3))
    exact = cube.rlct_exact.squeeze().to_numpy()
    encoder, decoder = lb.plot(cube, "deep_depth").axes[0].lines
    assert (list(encoder.get_ydata()), list(decoder.get_ydata())) == (
        list(exact[:, 0]),
        list(exact[0]),
    )
    deepest = lb.plot(cube, "deep_bottleneck").axes[0].lines[-1]
    assert list(deepest.get_ydata()) == [exact[0, 2], exact[1, 1], exact[2, 0]]
    assert f"by up to {1 - exact.min() / exact[0, 0]:.0%}," in told(cube)
    assert lb.plot(cube, "deep_depth").axes[0].get_ylim()[0] <= 0
    assert "later bottleneck has the lower coefficient in 3 and" in told(cube)
    assert list(violations(cube).values()) == [0, 0]
    assert list(violations(cube.assign(rlct_exact=cube.rlct_exact + 100)).values()) == [1, 9]


def test_sampling_finds_the_coefficient_and_the_multiplicity(sampled):
    assert sampled.converged.all()
    assert sampled.near_limit.all()
    assert sampled.multiplicity.max() >= 3
    distance = abs(sampled.multiplicity_estimate - sampled.multiplicity)
    assert (distance < 4 * sampled.multiplicity_estimate_se).all()
    assert (sampled.multiplicity_estimate_se < 0.5).all()
    assert "Over 4 models with multiplicities up to" in told(sampled)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, [0, 0]), ({"rlct_exact": -0.5}, [4, 0]), ({"multiplicity_estimate": 6}, [0, 4])],
)
def test_the_sampled_claims_notice_a_wrong_formula(sampled, changes, expected):
    wrong = sampled.assign({name: sampled[name] + change for name, change in changes.items()})
    assert list(violations(wrong).values()) == expected


def test_the_sampled_figure_shows_the_cubes_values(sampled):
    axes = lb.plot(sampled, "deep_sampled").axes[2]
    shown = axes.containers[0].lines[0].get_ydata()
    assert list(shown) == list(sampled.multiplicity_estimate.values.ravel())


def test_a_cell_does_not_depend_on_the_others(sampled):
    alone = lb.estimate_deep_rlct(**SHAPE, concept_rank=1, width=4, encoder_depth=2)
    assert alone.rlct_estimate.item() == sampled.rlct_estimate.squeeze()[1, 0]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"inverse_temperature": 1e6}, "t is low"),
        ({"prior_sd": 0.05}, "the prior is narrower"),
        ({"prior_sd": 30}, "too large for float64"),
    ],
)
def test_depth_can_put_a_cell_far_from_its_limit(settings, cause, caplog):
    cube = lb.estimate_deep_rlct(**SHAPE, width=4, encoder_depth=[0, 3], sweeps=200, **settings)
    assert list(cube.near_limit.values.ravel()) == [1, 0]
    assert np.isnan(cube.multiplicity_estimate.values.ravel()[1])
    assert cause in caplog.text
    assert cause in drawings({"deep_rlct_mcmc": cube})["deep_sampled"].caption


def test_chains_that_never_find_the_truth_have_not_converged(caplog):
    units = dict.fromkeys(SHAPE, 1) | {"concept_dim": 0}
    cube = lb.estimate_deep_rlct(**units, width=1, encoder_depth=200, sweeps=10)
    assert cube.rlct_estimate.item() > 1e6
    assert cube.converged.item() == 0
    assert "have not found the truth" in caplog.text


def test_a_depth_past_float64_is_refused_with_the_fix():
    with pytest.raises(lb.InputError, match="lower inverse_temperature to 1e7 or less"):
        lb.estimate_deep_rlct(**SHAPE, width=12, encoder_depth=20)
