import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from learnbounds import FittedModel, InputError, load_model, select_model

RELEASED = Path(__file__).with_name("68e223f")


@pytest.fixture(scope="module")
def version_0_1():
    """That version's fit of y1 to y3 and the concept y4 in reference.csv.

    `ones` holds its predictions for a row of ones, for each number of tacit units.
    """
    return json.loads(Path(__file__).with_name("version-0.1.json").read_text())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_with_no_penalty_a_new_fit_predicts_as_version_0_1_did(version_0_1):
    table = Path(__file__).with_name("reference.csv")
    result = select_model("x*", "y1,y2,y3", "y4", data=table, ridge=0)
    assert result.best_sbic == version_0_1["best"]
    assert_allclose([result.fit(k).predict(np.ones(5)) for k in range(4)], version_0_1["ones"])


def test_a_saved_model_with_no_noise_covariance_predicts_from_inputs_alone(version_0_1, tmp_path):
    fields = version_0_1["model"]
    weights = {name: np.array(fields[name]) for name in fields if "_" in name}
    FittedModel(**fields | weights).save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    assert_allclose(model.predict(np.ones(5)), version_0_1["ones"][version_0_1["best"]])
    with pytest.raises(InputError, match="fit it again"):
        model.predict(np.ones(5), [1])


@pytest.mark.parametrize("concepts", [0, 2])
@pytest.mark.parametrize("role", ["outputs", "label"])
@pytest.mark.usefixtures("few_folds")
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
@pytest.mark.usefixtures("few_folds")
def test_a_damaged_model_is_refused(xyc, tmp_path, change, message):
    path = tmp_path / "model.json"
    select_model(*xyc).model.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_model(path)


@pytest.fixture(scope="module")
def released():
    """What release 68e223f computed from its table.csv, and the first five rows of that table.

    Its `predictions` for those rows run over the numbers of tacit units, and then over whether
    the concepts were known.
    """
    rows = pd.read_csv(RELEASED / "table.csv")[:5]
    return json.loads((RELEASED / "expected.json").read_text()), rows


def both_predictions(model, rows):
    return [model.respond(*model.coded(rows, known)) for known in (None, rows)]


@pytest.mark.parametrize("file", ["exact.json", "shrunk.nc", "classes.json"])
def test_the_last_releases_saved_models_predict_as_they_did(released, tmp_path, file):
    results, rows = released
    old = results[Path(file).stem]
    load_model(RELEASED / file).save(tmp_path / "again.json")
    for path in RELEASED / file, tmp_path / "again.json":
        found = both_predictions(load_model(path), rows)
        assert_allclose(found, old["predictions"][old["best"]], 1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "concepts"), [("exact", "c*"), ("gaps", "gappy")])
def test_with_no_penalty_a_new_fit_gives_the_last_releases_model(released, name, concepts):
    results, rows = released
    old = results[name]
    table = RELEASED / "table.csv"
    result = select_model("x*,site", "y*", concepts, data=table, categorical="site", ridge=0)
    assert_allclose(result.sbic, old["sbic"], 1e-6)
    for tacit, (from_inputs, given_concepts) in enumerate(old["predictions"]):
        found_from_inputs, found_given_concepts = both_predictions(result.fit(tacit), rows)
        assert_allclose(found_from_inputs, from_inputs, atol=1e-5)
        # With gaps, what a known concept corrects comes from held-out errors, so from the folds.
        if name == "exact":
            assert_allclose(found_given_concepts, given_concepts, atol=1e-5)
