import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from learnbounds import InputError, load_model, select_model

RELEASED = Path(__file__).with_name("68e223f")


def test_pickles_from_version_0_1_still_work(tmp_path):
    """The file holds that version's fit of y1 to y3 and the concept y4 in reference.csv."""
    old = pickle.loads(Path(__file__).with_name("version-0.1.pickle").read_bytes())
    selection, model, expected = old["selection"], old["model"], old["expected"]
    ones = np.ones(len(model.inputs))
    assert selection.best == selection.to_dict()["best_sbic"] == expected["best"]
    assert_allclose([selection.fit(k).predict(ones) for k in selection.tacit_dim], expected["ones"])
    assert len(selection.to_frame()) == len(expected["ones"])
    assert np.isfinite(selection.predict(ones, [1])).all()
    model.save(tmp_path / "model.json")
    for fitted in model, load_model(tmp_path / "model.json"):
        assert_allclose(fitted.predict(ones), expected["ones"][selection.best])
        with pytest.raises(InputError, match="fit it again"):
            fitted.predict(ones, [1])


@pytest.mark.parametrize("concepts", [0, 2])
@pytest.mark.parametrize("role", ["outputs", "label"])
def test_saved_and_pickled_models_predict_alike(xyc, tmp_path, role, concepts):
    x, y, c = xyc
    c, response = c if concepts else None, {role: y if role == "outputs" else y.argmax(axis=1)}
    result = select_model(x, concepts=c, ridge=2, **response)
    result.fit(0).save(tmp_path / "model.json")
    expected = result.fit(0).respond(x, c)
    for model in load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(result)).fit(0):
        assert_allclose(model.respond(x, c), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3, .* upgrade"),
        ({"format": None}, "holds no model"),
        ({"inputs": 3}, "damaged at 'inputs'"),
        ({"input_centre": [1, 2]}, "damaged at 'input_centre'"),
        ({"output_centre": [1, 2, 3, None]}, "damaged at 'output_centre'"),
        ({"tacit_to_output": "many"}, "damaged at 'tacit_to_output'"),
        ({"levels": {"x1": ["a", "b", "c"]}}, "damaged at 'input_columns'"),
    ],
)
def test_a_damaged_model_is_refused(xyc, tmp_path, change, message):
    path = tmp_path / "model.json"
    select_model(*xyc).model.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_model(path)


@pytest.fixture(scope="module")
def released():
    """What 68e223f made of its table.csv, with its own predictions for the first five rows."""
    rows = pd.read_csv(RELEASED / "table.csv")[:5]
    return pickle.loads((RELEASED / "results.pickle").read_bytes()), rows


def both_predictions(model, rows):
    return [model.respond(*model.coded(rows, known)) for known in (None, rows)]


@pytest.mark.parametrize(
    ("name", "file"),
    [("exact", "exact.json"), ("shrunk", "shrunk.nc"), ("gaps", None), ("classes", "classes.json")],
)
def test_the_last_releases_selections_and_saved_models_predict_as_they_did(
    released, tmp_path, name, file
):
    old, rows = released
    selection, expected = old["objects"][name], old["predictions"][name]
    fits = map(selection.fit, selection.tacit_dim)
    assert_allclose([both_predictions(model, rows) for model in fits], expected, 1e-9)
    assert selection.to_dict()["cv_error"] == old["dicts"][name]["cv_error"]
    selection.model.save(tmp_path / "again.json")
    for path in tmp_path / "again.json", *[RELEASED / str(file)] * bool(file):
        assert_allclose(both_predictions(load_model(path), rows), expected[selection.best], 1e-9)


def test_the_last_releases_estimators_and_plans_still_work(released):
    old, rows = released
    objects, x, c = old["objects"], rows.filter(like="x"), rows[["c1", "c2"]]
    assert_allclose(objects["regressor"].predict(x, c), old["predictions"]["regressor"])
    assert objects["classifier"].predict(x, c).tolist() == old["predictions"]["classifier"]
    for name in "pilot", "widths":
        assert objects[name].to_dict().items() >= old["dicts"][name].items()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "concepts"), [("exact", "c*"), ("gaps", "gappy")])
def test_with_no_penalty_a_new_fit_gives_the_last_releases_model(released, name, concepts):
    old, rows = released
    table = RELEASED / "table.csv"
    result = select_model("x*,site", "y*", concepts, data=table, categorical="site", ridge=0)
    assert_allclose(result.sbic, old["dicts"][name]["sbic"], 1e-6)
    expected = old["predictions"][name][result.best]
    found = both_predictions(result.model, rows)
    assert_allclose(found[0], expected[0], atol=1e-5)
    # With gaps, what a known concept corrects comes from held-out errors, and so from the folds.
    if name == "exact":
        assert_allclose(found[1], expected[1], atol=1e-5)
