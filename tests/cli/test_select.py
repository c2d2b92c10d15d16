import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from learnbounds import select_model
from learnbounds.cli.main import main

ROLES = "--inputs x* --outputs y1,y2 --outputs y3 --concepts c"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4))
    z = x[:, :2] @ [[1, 2, -1, 1], [2, -1, 1, 0]] + rng.normal(size=(200, 4))
    frame = pd.DataFrame(np.hstack([x, z]), columns=["x1", "x2", "x3", "x4", "y1", "y2", "y3", "c"])
    frame.to_csv("data.csv", index=False)
    return frame


def select(options):
    return CliRunner().invoke(main, ["select", *f"data.csv {ROLES} {options}".split()])


def test_a_regression_on_text_starts_without_slow_imports():
    script = f"""
import sys
from learnbounds.cli.main import main
for options in ("", "--json --predictions new.csv"):
    main.main(f"select data.csv {ROLES} {{options}}".split(), standalone_mode=False)
print(*sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    modules = set(printed.splitlines()[-1].split())
    assert "pyarrow" in modules
    assert modules.isdisjoint({"pandas", "scipy.optimize", "sklearn"})


@pytest.mark.parametrize(
    ("options", "keys"),
    [("", {}), ("--noise unit --no-intercept", {"noise": "unit", "intercept": False})],
)
def test_json_is_the_librarys_answer(table, options, keys):
    expected = select_model("x*", "y*", "c", data=table, **keys).to_dict()
    assert json.loads(select(f"--json {options}").stdout) == expected


def test_the_table_says_what_is_identified():
    shown = select("").stdout
    assert "Best: 1 tacit unit beside 1 concept, by sBIC. BIC agrees." in shown
    assert "not identified" in shown
    combinations = shown.partition("\nidentified  ")[2].partition("\n\n")[0].splitlines()[1:]
    assert [" ± " in line for line in combinations] == [True, True]
    assert "Concept report, on held-out rows, for 1 tacit unit" in shown
    assert "all concept-to-output weights are identified" in select("--tacit-dim 0").stdout


def test_warnings_stay_out_of_the_json_and_predictions_keep_their_rows(table):
    table.loc[3, "x1"] = table.loc[5, "y1"] = np.nan
    table.to_csv("data.csv", index=False, sep=";", decimal=",")
    result = select("--json --drop-missing --predictions fitted.csv")
    assert json.loads(result.stdout)["n_dropped"] == 2
    assert result.stderr.startswith("Warning: Dropped 2 of 200 rows")
    fitted = pd.read_csv("fitted.csv", index_col="row")
    assert fitted.index[fitted.isna().any(axis=1)].tolist() == [4]
    expected = select_model("x*", "y*", "c", data=table.dropna()).predict(table)
    np.testing.assert_allclose(fitted[["y1_predicted", "y2_predicted", "y3_predicted"]], expected)


def test_the_weights_file_reproduces_predictions_for_new_rows():
    Path("new.csv").write_text("X4,x3,x2,x1\n4,3,2,1\n")
    result = select("--weights w.csv --new-data new.csv --predictions p.csv --plot s.pdf")
    assert result.exit_code == 0
    weights = pd.read_csv("w.csv")
    whole = weights.query("to == 'y2' and layer in ['input_to_output', 'output_intercept']")
    assert whole.weight @ [1, 2, 3, 4, 1] == pytest.approx(pd.read_csv("p.csv").y2_predicted[0])
    assert not weights.query("layer == 'concept_to_output'").identified.any()
    assert Path("s.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--concepts y1", "data.csv: column 'y1' is in both outputs and concepts"),
        ("--inputs w*", "inputs: 'w*' matches no column"),
        ("--delimiter semicolon", "matches no column"),
        ("--decimal comma --thousands comma", "decimal and thousands are both comma"),
        ("--encoding utf-16", "not in utf-16"),
        ("--tacit-dim 9 --weights w.csv", "tacit_dim: 9 is not possible"),
        ("--predictions data.csv", "would overwrite the data"),
        ("--predictions a.csv --weights a.csv", "would overwrite --weights"),
        ("--weights absent/w.csv", "no folder absent"),
        ("--new-data data.csv", "also give --predictions"),
        ("--new-data absent.csv --predictions p.csv", "absent.csv: there is no such file"),
        ("--save data.csv", "would overwrite the data"),
        ("--ridge much", "ridge: 'much' is not allowed"),
        ("--label c", "both outputs and a label"),
        ("--plot plot.txt", "in .png, .pdf or .svg"),
    ],
)
def test_bad_input_is_one_message_and_no_files(options, message):
    result = select(options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
