import doctest
import itertools

import numpy as np
import pytest

from learnbounds import InputError, pcbm_rlct_from_weights, plan_concepts
from learnbounds.concepts.plan import from_widths as planning

SHAPES = [
    (inputs, outputs, hidden, rank)
    for inputs, outputs, hidden in itertools.product((1, 3, 7), (1, 2, 5), (1, 3, 5))
    for rank in range(min(inputs, outputs, hidden) + 1)
]


@pytest.mark.parametrize("relevance", ["best", "worst"])
def test_each_row_is_the_coefficient_of_a_network_with_that_rank(relevance):
    rng = np.random.default_rng(0)
    for inputs, outputs, hidden, rank in SHAPES:
        plan = plan_concepts(inputs, outputs, hidden, rank, 0.01, relevance=relevance)
        for concepts in range(hidden + 1):
            # `rank` units feed the outputs. The concepts are the last units.
            a, b = np.zeros((outputs, hidden)), rng.normal(size=(hidden, inputs))
            feeding = slice(hidden - rank, None) if relevance == "best" else slice(rank)
            a[:, feeding] = rng.normal(size=(outputs, rank))
            assert np.linalg.matrix_rank(a @ b) == rank
            assert plan.tacit_rank[concepts] == np.linalg.matrix_rank(
                a * (np.arange(hidden) < hidden - concepts)
            )
            assert plan.rlct_exact[concepts] == pcbm_rlct_from_weights(a, b, concepts).rlct


def test_bounds_are_in_order_and_a_concept_never_saves_samples():
    for shape in SHAPES:
        best, worst = (plan_concepts(*shape, 0.01, relevance=r) for r in ("best", "worst"))
        np.testing.assert_array_equal(best.n_samples_worst, worst.n_samples)
        assert (best.n_samples <= worst.n_samples).all()
        for plan in best, worst:
            assert (plan.n_samples <= plan.n_samples_upper).all()
            assert (np.diff(plan.rlct_exact) > 0).all()


def test_samples_are_exact_where_binary_division_is_not():
    plan = plan_concepts(7, 15, 1, 1, target_error=0.35)
    assert plan.rlct_exact[0] == 10.5
    assert np.ceil(10.5 / 0.35) == 31
    assert plan.n_samples[0] == 30


def test_every_label_on_every_sample_is_paid_for():
    plan = plan_concepts(10, 4, 3, 2, 0.01, sample_cost=2, concept_cost=0.1, min_concepts=2)
    assert plan.cost.tolist() == [1300 * 2, 3045, 3520, 4830]
    assert plan.best == 2


def test_classes_count_as_outputs_less_one():
    classes = plan_concepts(6, 0, 3, 2, 0.01, output_classes=5)
    assert classes.to_dict() == plan_concepts(6, 4, 3, 2, 0.01).to_dict()


def test_warns_when_the_samples_are_too_few_for_asymptotics():
    assert "λ/n may be far" in plan_concepts(10, 4, 3, 2, 0.5).warnings[0]
    assert not plan_concepts(10, 4, 3, 2, 0.01).warnings


@pytest.mark.parametrize(
    "change",
    [
        {"rank": 4},
        {"rank": -1},
        {"input_dim": 0},
        {"output_dim": 0},
        {"hidden_dim": 10**9},
        {"target_error": 0},
        {"target_error": float("nan")},
        {"target_error": 1e-300},
        {"min_concepts": 4},
        {"sample_cost": 0},
        {"concept_cost": -1},
        {"concept_cost": float("inf")},
        {"relevance": "some"},
    ],
)
def test_bad_arguments_are_named(change):
    good = {"input_dim": 10, "output_dim": 4, "hidden_dim": 3, "rank": 2, "target_error": 0.01}
    with pytest.raises(InputError, match=f"^{next(iter(change))}"):
        plan_concepts(**good | change)


def test_docstring_example():
    assert doctest.testmod(planning) == (0, 2)


def test_a_plan_reads_as_a_sentence():
    plan = plan_concepts(input_dim=5, output_dim=3, hidden_dim=3, rank=2, target_error=0.01)
    assert repr(plan) == "<Plan for an error of 0.01: 650 samples with no concept, 1,200 with 3>"
