"""Concepts and inputs as people hold them: text, sparse, and in any library's frames."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from learnbounds import PCBMClassifier, PCBMRegressor, load_model, plan_from_pilot, select_model

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("few_folds"),
]
SHAPES = np.array(["lobed", "oval", "round"])
CHANCES = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


@pytest.fixture(scope="module")
def leaves():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=2000)
    shape = (np.log(CHANCES[kind]) + rng.gumbel(size=(2000, 3))).argmax(axis=1)
    x = rng.normal(size=(2000, 5))
    x[:, 0] += kind
    hairy = np.where(x[:, 1] > rng.logistic(size=2000), "yes", "no")
    frame = pd.DataFrame(x).add_prefix("x").assign(kind=kind, shape=SHAPES[shape], hairy=hairy)
    return frame.assign(y=np.array([0, 1, 3])[shape] + x[:, 2] + rng.normal(size=2000))


def test_a_classifiers_text_concept_is_a_multinomial_regression(leaves):
    x = leaves.filter(like="x")
    result = select_model("x*", None, "hairy,shape", label="kind", data=leaves, ridge=0)
    model, peer = result.fit(1), LogisticRegression(C=1e9, tol=1e-9)
    assert model.concepts == ["hairy", "shape=lobed", "shape=oval", "shape=round"]
    hairy, shape = (peer.fit(x, leaves[name]).predict_proba(x) for name in ("hairy", "shape"))
    assert_allclose(model.predict_concepts(x), np.c_[hairy[:, 1], shape], atol=1e-4)
    evidence = np.log(CHANCES[:, np.searchsorted(SHAPES, leaves["shape"])].T)
    truth = special.softmax(np.outer(x.x0 - 0.5, [0, 1]) + evidence, axis=1)
    assert np.abs(model.predict_proba(x, leaves[["shape"]]) - truth).mean() < 0.025
    assert result.concept_report.interventions["concept"][1:].tolist() == ["shape", "hairy"]


def test_a_regressions_text_concept_is_its_dummies_set_together(leaves, tmp_path):
    leaves = leaves.assign(shape=leaves["shape"].where(leaves.index % 3 > 0))
    dummies = pd.get_dummies(leaves["shape"], dtype=float).where(leaves["shape"].notna())
    x, free = leaves.filter(like="x"), dummies[["oval", "round"]]
    result, expected = (
        select_model("x*", "y", "shape", data=leaves),
        select_model(x, leaves.y, free),
    )
    assert_allclose(result.sbic, expected.sbic)
    assert_allclose(result.concept_report.effects, [[0, 1, 3]], atol=0.25)
    result.model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 2
    model = load_model(tmp_path / "model.json")
    assert_allclose(model.predict(x, leaves, True), expected.predict(x, free, return_std=True))
    chances = model.predict_concepts(10 * x)
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1)
    plan = plan_from_pilot("x*", "y", "shape,hairy", data=leaves.dropna(), target_rmse=2)
    assert {concept.name for concept in plan.ranking} == {"shape", "hairy"}


def test_an_unseen_level_spoils_only_its_own_row(leaves):
    model = select_model("x*,hairy", "y", "shape", data=leaves, categorical="hairy").model
    new = leaves[:3].assign(hairy=["yes", "woolly", "no"], shape=["oval", "oval", "square"])
    with pytest.warns(UserWarning, match="woolly|square") as caught:
        predicted = model.predict(new, new)[:, 0]
    assert len(caught) == 2
    assert_allclose(
        predicted, [model.predict(new[:1], new[:1]).item(), np.nan, model.predict(new[2:]).item()]
    )


@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
def test_one_hot_inputs_may_be_sparse(leaves, kind):
    text, y = leaves[["shape", "hairy"]][:200], leaves.kind[:200]
    one, other = (
        make_pipeline(OneHotEncoder(sparse_output=flag), kind()).fit(text, y)
        for flag in (True, False)
    )
    x = one[0].transform(text)
    assert sparse.issparse(x)
    assert_allclose(one[1].coef_, other[1].coef_)
    assert_allclose(one[1].model_.predict(x).ravel(), one.predict(text))


def test_arrow_columns_are_matched_by_name(frame):
    x, y, c = (frame.filter(like=letter) for letter in "xyc")
    regressor = PCBMRegressor().fit(x, y, c)
    expected, swapped = regressor.predict(x, c), pa.table(c[["c2", "c1"]])
    assert_allclose(regressor.predict(x, swapped), expected)
    assert_allclose(regressor.model_.predict(pa.table(x.iloc[:, ::-1]), swapped), expected)


def test_levels_in_any_case_give_the_fit_and_predictions_of_one_spelling(leaves):
    clean = leaves[:300].assign(kind=np.where(leaves.kind[:300], "oak", "elm"))
    messy = clean.copy()
    for name in "kind", "shape", "hairy":
        messy.loc[::4, name] = clean[name][::4].str.upper()
    keys = {"label": "kind", "categorical": "hairy", "ridge": 1}
    one, other = (select_model("x*,hairy", None, "shape", data=d, **keys) for d in (messy, clean))
    assert one.model.classes == ["elm", "oak"]
    assert_allclose(one.model.predict_proba(messy, messy), other.model.predict_proba(clean, clean))


def test_the_classifier_takes_classes_in_any_case_for_one(leaves):
    x, clean = leaves.filter(like="x")[:200], np.where(leaves.kind[:200], "oak", "elm")
    messy = np.where(np.arange(200) % 4, clean, np.char.upper(clean))
    with pytest.warns(UserWarning, match="read 'ELM' as 'elm'.*keep_case: class"):
        one = PCBMClassifier(ridge=1).fit(x, messy)
    other = PCBMClassifier(ridge=1).fit(x, clean)
    assert one.classes_.tolist() == ["elm", "oak"]
    assert_allclose(one.predict_proba(x), other.predict_proba(x))
    assert one.score(x, messy) == np.mean(other.predict(x) == clean)
    cased = PCBMClassifier(ridge=1, keep_case="class").fit(x, messy)
    assert cased.classes_.tolist() == ["ELM", "OAK", "elm", "oak"]
    assert cased.score(x, messy) == np.mean(cased.predict(x) == messy)


@pytest.mark.parametrize("release", ["68e223f", "8987e42"])
def test_a_released_model_with_a_level_in_two_cases_predicts_as_it_did(release):
    """Each release wrote its model, and its own predictions for rows.csv."""
    folder = Path(__file__).with_name("both_cases")
    model, expected = load_model(folder / f"{release}.json"), pd.read_csv(folder / f"{release}.csv")
    assert model.levels == {"region": ["EAST", "east", "west"]}
    assert_allclose(model.predict(pd.read_csv(folder / "rows.csv"))[:, 0], expected.y_predicted)
