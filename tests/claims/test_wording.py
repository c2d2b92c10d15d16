"""Findings credit each value to its own statement, and are no surer than their intervals."""

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from learnbounds.report.findings import sweep_findings, sweep_trust
from sweeps import call, drawings

SHAPE = {"input_dim": 5, "output_dim": 4, "tacit_dim": 0, "concept_dim": 2, "true_rank": 0}


def finding_of(cube):
    (finding,) = sweep_findings(load_study(cube.attrs["study"]), cube).values()
    return finding


# With no tacit unit the bound is H₂(M + N)/2, where 3 classes add 2 to M.
@pytest.mark.parametrize(
    ("classes", "bounds"),
    [
        ([0], {"Theorem 4.1": "9"}),
        ([3], {"Corollary 5.2": "11"}),
        ([0, 3], {"Theorem 4.1": "9", "Corollary 5.2": "11"}),
    ],
)
def test_a_bound_with_classes_is_credited_to_the_corollary(classes, bounds):
    cube = lb.rlct_bounds(**SHAPE, output_classes=classes)
    rows = {row[""]: row["all models"] for row in finding_of(cube).table if "bound" in row[""]}
    assert rows == {f"bound of {source}": value for source, value in bounds.items()}
    (legend,) = drawings({"rlct": cube})["rlct_concepts"].figure.legends
    labels = " ".join(text.get_text() for text in legend.get_texts())
    assert {name for name in ("Theorem 4.1", "Corollary 5.2") if name in labels} == set(bounds)


def test_the_command_credits_it_too():
    options = [f"--{key.replace('_', '-')}={value}" for key, value in SHAPE.items()]
    assert "Corollary 5.2 bounds it by 11" in call("rlct", *options, "--output-classes=3")


@pytest.fixture(scope="module")
def learners():
    network = {"input_dim": 4, "depth": 1, "rank": 2}
    return lb.train_learners(**network, n_samples=[10, 1000], learner="lda", trials=6)


@pytest.mark.parametrize(
    ("low", "high", "told", "level"),
    [
        (430, 450, "about 440", "good"),
        (350, 550, "350 to 550", "good"),
        (190, 757, "190 to 757", "note"),
        (190, np.nan, "at least 190", "note"),
        (np.nan, 757, "at most 757", "note"),
        (np.nan, np.nan, "unknown size", "note"),
    ],
)
def test_a_need_is_one_number_only_if_its_interval_is_narrow(learners, low, high, told, level):
    cube = learners.copy(deep=True)
    for end, value in {"": 440, "_ci_low": low, "_ci_high": high}.items():
        cube[f"log10_n_for_excess{end}"][:] = np.log10(value)
    assert f"a sample of {told} for LDA" in finding_of(cube).answer
    trust = sweep_trust(load_study("learners"), cube, [], [])
    assert trust.level == level
    assert ("6 fits" in trust.text) == (level == "note")
