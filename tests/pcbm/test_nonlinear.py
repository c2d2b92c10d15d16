"""The `nonlinear_rlct` study: its residuals, its theory, and what is said of its cube."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import expit, softmax

from learnbounds import InputError, estimate_nonlinear_rlct, pcbm_rlct, pcbm_rlct_from_weights
from learnbounds.cli.rlct import rlct
from learnbounds.engine.cubes.failures import failed_checks
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.studies.nonlinear_rlct.report import CLAIMS, findings
from learnbounds.families.pcbm.studies.nonlinear_rlct.residuals import (
    Architecture,
    NetworkResiduals,
)
from learnbounds.families.pcbm.studies.nonlinear_rlct.simulate import fixed_inputs, true_weights
from learnbounds.families.pcbm.studies.nonlinear_rlct.study import nonlinear_rlct
from learnbounds.report.claims import check
from revisions import Pin, check_pin
from sweeps import drawings

NETWORKS = [
    Architecture(2, 3, 2, 3, 2, tanh=True, separate=False),
    Architecture(0, 2, 1, 1, 1, tanh=False, separate=False),
    Architecture(2, 0, 2, 1, 0, tanh=False, separate=True),
]


def shape(*sizes, **more):
    return dict(zip(SHAPE, sizes, strict=True)) | more


def predictions(net, inputs, weights):
    hidden = net.tacit + net.concepts
    b, a = weights[: 2 * hidden].reshape(hidden, 2), weights[2 * hidden :].reshape(-1, hidden)
    units = np.tanh(inputs @ b.T) if net.tanh else inputs @ b.T
    parts = []
    for used in [slice(net.tacit), slice(net.tacit, None)] if net.separate else [slice(None)]:
        real, logits = np.hsplit(units[:, used] @ a[:, used].T, [net.real_outputs])
        parts += [real, 2 * softmax(logits, axis=1) ** 0.5] if net.classes else [real]
    real, binary = np.hsplit(units[:, net.tacit :], [net.concepts - net.binary_concepts])
    return np.hstack([*parts, real, 2 * expit(binary) ** 0.5, 2 * expit(-binary) ** 0.5])


@pytest.mark.parametrize("net", NETWORKS)
def test_residuals_are_those_of_the_model_and_slopes_are_theirs(net):
    rng = np.random.default_rng(0)
    dim = (net.tacit + net.concepts) * (2 + net.real_outputs + net.classes)
    inputs, (truth, w) = rng.standard_normal((4, 2)), rng.standard_normal((2, dim))
    model = NetworkResiduals(net, inputs, truth)
    expected = predictions(net, inputs, w) - predictions(net, inputs, truth)
    assert np.sort(model.values(w[None])[0]) == pytest.approx(np.sort(expected.ravel()))
    steps = 1e-6 * np.eye(dim)
    differences = (model.values(w + steps) - model.values(w - steps)) / 2e-6
    assert model.slopes(w[None])[0] == pytest.approx(differences, abs=1e-8)


@pytest.mark.parametrize(
    "sizes", [(5, 4, 3, 2, 1), (2, 3, 3, 1, 2), (3, 2, 2, 4, 2), (1, 1, 2, 2, 1)]
)
def test_the_truth_is_generic(sizes):
    inputs, outputs, tacit, concepts, rank = sizes
    rng = np.random.default_rng(0)
    net = Architecture(outputs - 1, 2, tacit, concepts, 0, tanh=True, separate=False)
    a, b = true_weights(net, inputs, rank, rng)
    assert pcbm_rlct_from_weights(a[:-1], b, concepts) == pcbm_rlct(*sizes)
    # The full tanh CBM is regular, but for the softmax's shift: that gives it H(N + M)/2.
    hidden, truth = tacit + concepts, np.append(b, a)
    points = fixed_inputs(hidden * (inputs + 1) + 2, inputs, rng)
    cbm = NetworkResiduals(net._replace(tacit=0, concepts=hidden), points, truth)
    assert np.linalg.matrix_rank(cbm.slopes(truth[None])[0], 1e-6) == hidden * (inputs + outputs)


@pytest.fixture(scope="module")
def cube():
    both = {"activation": ["linear", "tanh"], "training": ["joint", "separate"]}
    return estimate_nonlinear_rlct(**shape(1, 1, 1, 1, 0, binary_concepts=1, **both))


def test_sampled_cells_agree_with_what_is_proved(cube):
    linear, tanh = (cube.sel(activation=name).squeeze() for name in ("linear", "tanh"))
    assert linear.rlct_exact.to_numpy().tolist() == [1, 1.5]
    assert linear.rlct_estimate.to_numpy() == pytest.approx([1, 1.5], abs=0.1)
    assert linear.rlct_cbm_estimate.to_numpy() == pytest.approx([1.5, 1.5], abs=0.05)
    joint = tanh.sel(training="joint")
    assert joint.rlct_exact.isnull()
    assert joint.rlct_upper.isnull()
    assert (joint.rlct_cbm_exact, joint.rlct_count_upper, joint.converged) == (2, 1.5, 1)
    assert joint.rlct_cbm_estimate == pytest.approx(2, abs=0.06)
    assert tanh.rlct_estimate.sel(training="separate").isnull()


def test_a_cell_stored_without_the_search_for_merged_units_is_flagged_if_it_may_be_high(cube):
    def is_flagged(tacit_dim, rlct, further_zero):
        keys = {"concept_dim": 0, "binary_concepts": 0, "true_rank": 1, "tacit_dim": tacit_dim}
        cell = cube.sel(activation="tanh", training="joint").squeeze().assign_coords(keys)
        stored = cell.assign(rlct_estimate=rlct, further_zero=further_zero)
        return bool(failed_checks(nonlinear_rlct, stored))

    # Two units merged on one true unit have λ = 5/4, and with one of them at 0, 3/2.
    assert not is_flagged(2, 1.26, np.nan)
    assert is_flagged(2, 1.49, np.nan)
    assert is_flagged(2, 1.35, np.nan)
    assert is_flagged(4, 1.86, np.nan)
    assert not is_flagged(4, 1.67, 1)


def test_claims_hold_and_can_fail(cube):
    def violated(changed):
        verdicts = filter(None, (check(claim, changed) for claim in CLAIMS))
        return {verdict.claim: verdict.cells_violated for verdict in verdicts}

    assert list(violated(cube).values()) == [0] * len(CLAIMS)
    wrong = cube.assign(rlct_estimate=cube.rlct_estimate + 1, gain_estimate=cube.gain_estimate - 1)
    assert [cells > 0 for cells in violated(wrong).values()] == [True] * len(CLAIMS)
    assert violated(wrong.assign(converged=0 * cube.converged)) == {}


def test_findings_and_figures(cube):
    assert "lower the learning coefficient in 1 of 1 model" in findings(cube).answer
    assert "non-zero and distinct up to sign" in str(findings(cube))
    failed = cube.assign(converged=0 * cube.converged)
    assert (findings(failed).answer, findings(failed).table) == ("No cell has converged.", [])
    for drawing in drawings({"nonlinear_rlct": failed}).values():
        assert "3 of 3 cells not converged" in drawing.caption
        assert "non-zero and distinct up to sign" in drawing.caption


def test_the_command_samples_a_real_softmax():
    sizes = "--output-dim 0 --tacit-dim 0 --concept-dim 1 --true-rank 0 --output-classes 3"
    result = CliRunner().invoke(rlct, f"--input-dim 1 {sizes} --estimate --json")
    answer = json.loads(result.stdout)
    # Four weights, of which the softmax's shift is not identified.
    assert answer["rlct_estimate"] == pytest.approx(1.5, abs=0.05)
    assert answer["failure"] == 0
    refusal = CliRunner().invoke(rlct, f"--input-dim 300 {sizes} --estimate").exception
    assert "303 weights" in str(refusal)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"activation": "relu"}, "'linear' or 'tanh'"),
        ({"binary_concepts": 2}, "binary_concepts ≤ concept_dim"),
        ({"output_classes": 1}, "one class"),
        ({"training": "separate"}, "eq. 48"),
        ({"input_dim": 99}, "too large to sample"),
    ],
)
def test_bad_sections(keys, message):
    with pytest.raises(InputError, match=message):
        estimate_nonlinear_rlct(**shape(2, 1, 1, 1, 0) | keys)


def test_it_computes_what_its_revision_stored():
    # Only the regular CBM, which stops at a small t, is the same on every processor.
    cell = shape(1, 1, 0, 1, 0, output_classes=2, effort=0.02)
    pin = Pin(
        1, cell, {"rlct_cbm_estimate": 1.49025105499, "rlct_cbm_estimate_se": 0.0151343650482}
    )
    check_pin(nonlinear_rlct, estimate_nonlinear_rlct, pin)
