import json

import pandas as pd
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.report.latex import estimate, latex_table
from sweeps import FANO, RISK, call

DIAGONAL = FANO | {"rank": "input_dim - 1"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = {"fano": FANO, "diagonal": DIAGONAL | {"study": "fano"}, "risk": RISK}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    return tmp_path


def test_netcdf_is_the_cube():
    call("export", "diagonal", "a.nc")
    xr.testing.assert_identical(xr.load_dataset("a.nc"), lb.fano_bounds(**DIAGONAL))


def test_csv_has_a_row_for_each_possible_cell():
    call("export", "fano", "a.csv")
    expected = lb.fano_bounds(**FANO).to_dataframe().dropna(subset="minimax_error").reset_index()
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), expected, rtol=1e-12, atol=0)


def test_latex_shows_the_chosen_variables_of_a_slice(folder):
    call("export", "diagonal", "a.tex", "--variables", "n_excess_risk", "--slice", "n_samples=40")
    rows = [line for line in (folder / "a.tex").read_text().splitlines() if "&" in line]
    value = lb.fano_bounds(input_dim=4, depth=1, rank=3).n_excess_risk.item()
    assert rows[0] == r"input\_dim & rank & n\_excess\_risk \\"
    assert rows[2:] == [rf"4 & 3 & ${value:.6g}$ \\"]


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (13.9712, 0.0213, r"$13.971 \pm 0.021$"),
        (2.54e-9, 3e-11, r"$(2.540 \pm 0.030) \times 10^{-9}$"),
        (1.37e8, float("nan"), r"$1.37 \times 10^{8}$"),
        (float("nan"), 1, "NaN"),
    ],
)
def test_latex_rounds_to_the_error(value, error, text):
    assert estimate(value, error) == text


def test_a_sweep_that_has_not_started_is_all_pending(folder):
    call("export", "risk", "a.nc", "--partial")
    cube = xr.load_dataset("a.nc")
    assert cube.mean_error.isnull().all()
    assert cube.mean_error_ci_high.isnull().all()
    assert cube.minimax_error.notnull().all()
    assert not (folder / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fan a.nc", "unknown sweep 'fan'; did you mean 'fano'?"),
        ("fano a.txt", "in .nc, .csv or .tex"),
        ("fano no/a.nc", "there is no folder"),
        ("fano a.csv --variables eror", "--variables: unknown key"),
        ("fano a.csv --slice depth=7", "the cube has no [7]"),
        ("risk a.csv", "4 of 4 cells are pending"),
    ],
)
def test_bad_requests_write_nothing(folder, arguments, message):
    assert message in call("export", *arguments.split(), status=2)
    assert [path.name for path in folder.iterdir()] == ["config.yaml"]


def test_latex_says_when_a_script_needs_another_engine():
    table = latex_table("mine", pd.DataFrame({"kind": ["вес", "é"]}), ["kind"], [], {}, {}, None)
    assert "% Needs XeLaTeX or LuaLaTeX, and a font that has вес\n" in table
    assert "\nвес \\\\\n\\'{e} \\\\\n" in table
