"""The library side of the config's `datasets:` section."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from learnbounds import InputError, load_model, select_model
from learnbounds.concepts.opening import check_dataset
from learnbounds.concepts.options import DatasetSection
from learnbounds.concepts.report.figure import draw
from learnbounds.concepts.report.wording import finding
from learnbounds.concepts.stage import write_selection
from learnbounds.plots.style import paper_style, save
from learnbounds.support.fingerprint import file_digest

KEYS = {"path": "table.csv", "inputs": "x*", "outputs": ["y*"], "concepts": "c1, c2"}


@pytest.fixture
def path(frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


def written(path, **keys):
    section = DatasetSection.parse(KEYS | {"path": str(path)} | keys)
    write_selection("trial", section, path, path.with_suffix(".nc"))
    return xr.load_dataset(path.with_suffix(".nc"))


def test_a_section_round_trips_through_json():
    keys = {"inputs": '"a, b",850', "missing": [-999, "?"], "delimiter": "\t", "decimal": ","}
    section = DatasetSection.parse(KEYS | keys)
    assert (section.inputs, section.delimiter) == (("a, b", "850"), "tab")
    assert DatasetSection.parse(json.loads(json.dumps(section.model_dump(mode="json")))) == section


@pytest.mark.parametrize(
    "change",
    [
        {"inputs": []},
        {"inputs": [["x"]]},
        {"outputs": True},
        {"path": ""},
        {"noise": "none"},
        {"ridge": "some"},
        {"ridge": True},
        {"intercept": "maybe"},
        {"delimiter": "::"},
        {"encoding": "klingon"},
        {"encoding": "hex"},
    ],
)
def test_a_bad_key_is_named(change):
    with pytest.raises(InputError, match=f"^datasets.trial.{next(iter(change))}: "):
        DatasetSection.parse(KEYS | change, "datasets.trial")


def test_reading_a_config_imports_nothing_heavy():
    code = "import sys, learnbounds.concepts.options; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "xarray", "pyarrow"} & set(modules)


def test_the_quick_check_finds_bad_columns_and_files(path):
    check_dataset(DatasetSection.parse(KEYS), path)
    with pytest.raises(InputError, match=r"table\.csv: outputs: 'z' matches no column"):
        check_dataset(DatasetSection.parse(KEYS | {"outputs": "z"}), path)
    with pytest.raises(InputError, match=r"absent\.csv: there is no such file"):
        check_dataset(DatasetSection.parse(KEYS), path.with_name("absent.csv"))


def test_the_file_holds_the_librarys_answer_and_describes_itself(path):
    result, expected = written(path), select_model("x*", "y*", "c*", data=path)
    for name, variable in result.data_vars.items():
        source = expected if hasattr(expected, name) else expected.model
        margin = expected.model.margins.get(name.removesuffix("_margin"))
        np.testing.assert_array_equal(variable, getattr(source, name, margin))
        assert {"long_name", "units", "equation"} <= set(variable.attrs)
    assert result["concept_name"].values.tolist() == ["c1", "c2"]
    assert result.attrs["data_sha256"] == file_digest(path)
    assert str(path.parent) not in json.dumps(result.attrs, default=str)
    checker = Path(sys.executable).with_name("compliance-checker")
    subprocess.run([checker, "--test", "cf:1.11", path.with_suffix(".nc")], check=True)
    first = file_digest(path.with_suffix(".nc"))
    written(path)
    assert file_digest(path.with_suffix(".nc")) == first


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "use 1 tacit unit beside 2 concepts."),
        ({"concepts": None}, "use rank 3"),
        ({"inputs": "x1"}, "no tacit unit can help"),
        ({"noise": "unit", "inputs": "x1,x2,x3"}, "The true concepts alone give"),
    ],
)
@pytest.mark.usefixtures("few_folds")
def test_finding_and_plot(path, keys, words):
    result, name = written(path, **keys), r"from $5 to $\oops"
    assert words in str(finding(name, result))
    with paper_style():
        drawing = draw(name, result)
        save(drawing.figure, path.with_suffix(".png"))
    assert name.replace("$", r"\$") in drawing.caption
    np.testing.assert_allclose(
        [bar.get_height() for bar in drawing.figure.axes[1].patches], result["posterior"]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("keys", [{"ridge": "auto"}, {"outputs": None, "label": "kind"}])
@pytest.mark.usefixtures("few_folds")
def test_the_file_is_a_model_too(frame, path, keys):
    frame = frame.assign(kind=np.where(frame.x1 > 1, "=a", "b"), c1=frame.c1.where(frame.x2 > 0))
    frame.to_csv(path, index=False)
    result = written(path, **keys)
    expected = select_model(**{k: v for k, v in (KEYS | keys).items() if k != "path"}, data=path)
    model = load_model(path.with_suffix(".nc"))
    np.testing.assert_allclose(
        *(fit.respond(*fit.coded(frame, frame)) for fit in (model, expected.model))
    )
    assert ("sbic" in result) == (expected.best_sbic is not None)
    with paper_style():
        assert expected.decision.partition(",")[0] in draw("trial", result).caption
