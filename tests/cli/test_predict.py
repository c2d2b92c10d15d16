import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from learnbounds import load_model
from learnbounds.cli.main import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, site, c = rng.normal(size=(3, 120))
    frame = pd.DataFrame({"@x": x, "site": np.where(site > 0, "north", "south"), "c": x + c})
    frame["=cmd|y"] = frame.c + np.sign(site) + 0.1 * rng.normal(size=120)
    frame["kind"] = np.where(frame["=cmd|y"] > 0, "=high", "low")
    frame.to_csv("data.csv", index=False)
    return frame


def run(command):
    return CliRunner().invoke(main, command.split())


def save(options):
    roles = "--inputs @x,site --categorical site --concepts c"
    result = run(f"select data.csv {roles} {options} --save model.json")
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_saved_model_remembers_levels_and_missing_markers_and_intervenes(table):
    save("--outputs =cmd|y --missing -999 --weights weights.csv")
    assert set(pd.read_csv("weights.csv").to) == {"'=cmd|y", "c", "tacit 1"}
    assert "'@x" in set(pd.read_csv("weights.csv")["from"])
    Path("data.csv").unlink()
    new = table.query("site == 'south'").head(3).assign(c=[1, -999, np.nan])
    new[["c", "site", "@x"]].to_csv("new.csv", index=False)
    plain = pd.read_csv(io.StringIO(run("predict model.json new.csv").stdout))
    assert list(plain) == ["row", "'=cmd|y_predicted", "c_predicted"]
    np.testing.assert_allclose(plain.iloc[:, 1:2], load_model("model.json").predict(new))
    run("predict model.json new.csv --concepts c -o helped.csv")
    moved = (pd.read_csv("helped.csv") - plain).iloc[:, 1]
    np.testing.assert_allclose(moved, [1 - plain.c_predicted[0], 0, 0], rtol=0.05)


def test_a_classifier_writes_its_class_and_probabilities(table):
    shown = save("--label kind --predictions fitted.csv")
    assert "2 classes" in shown
    assert "for logistic regression" in shown
    assert run("predict model.json data.csv").stdout == Path("fitted.csv").read_text()
    table.assign(**{"@x": table["@x"].where(table.index > 0)}).to_csv("data.csv")
    run("predict model.json data.csv --concepts c --drop-missing -o helped.csv")
    helped = pd.read_csv("helped.csv", index_col="row")
    assert list(helped) == [
        "kind_predicted",
        "'=high_probability",
        "low_probability",
        "c_predicted",
    ]
    assert helped.loc[1].isna().all()
    assert set(helped.kind_predicted.dropna()) == {"'=high", "low"}


BAD_INPUTS = {
    "data.csv data.csv": "data.csv: it holds no model",
    "absent.json data.csv": "absent.json: there is no such file",
    "model.json data.csv --concepts kind": "'kind' matches no concept of the model",
    "model.json data.csv -o model.json": "would overwrite",
    "model.json east.csv": "'east'",
}


def test_bad_input_is_one_message(table):
    save("--outputs =cmd|y")
    table.assign(site="east").to_csv("east.csv")
    for arguments, message in BAD_INPUTS.items():
        result = run(f"predict {arguments}")
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1), arguments
        assert message in result.stderr


def test_a_likely_missing_code_in_a_new_row_is_refused_until_it_is_named(table):
    save("--outputs =cmd|y")
    table[:1].assign(**{"@x": 999}).rename(columns=str.upper).to_csv("new.csv")
    refused = run("predict model.json new.csv")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "'@X' holds 999 in 1 row" in refused.stderr
    missing = run("predict model.json new.csv --missing 999")
    assert missing.stdout.splitlines()[1] == "1,,"
    assert "Left 1 row empty" in missing.stderr
    real = pd.read_csv(io.StringIO(run("predict model.json new.csv --not-missing 999").stdout))
    np.testing.assert_allclose(real.c_predicted, 999, rtol=0.3)
    save("--outputs =cmd|y --not-missing 999")
    assert run("predict model.json new.csv").exit_code == 0
