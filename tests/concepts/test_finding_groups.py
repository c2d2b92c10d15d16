"""Groups that nobody named are found in unused columns and in the rows' order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

from learnbounds import InputError, PCBMRegressor, plan_from_pilot, select_model
from learnbounds.cli.main import main
from learnbounds.concepts.choose import survey
from learnbounds.concepts.choose.intraclass import RowGroups, TableSide, design_effect
from learnbounds.concepts.options import DatasetSection
from learnbounds.concepts.stage import write_selection

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WAVES = Path(__file__).with_name("tables") / "waves.csv"


def visits(seed, signal=0, people=40, each=6, inputs=4, share=0.9):
    rng, person = np.random.default_rng(seed), np.arange(people * each) // each
    values = share**0.5 * rng.normal(size=(people, inputs + 2))[person]
    values += (1 - share) ** 0.5 * rng.normal(size=values.shape)
    values[:, inputs:] += signal * values[:, :1]
    frame = pd.DataFrame(values, columns=[*(f"x{i}" for i in range(inputs)), "y1", "y2"])
    return frame.assign(person=[f"p{p}" for p in person], wave=np.arange(len(person)) % each)


def select(table, **keys):
    return select_model("x*", "y*", data=table, **keys)


@pytest.mark.calibration
def test_the_design_effect_is_the_growth_of_a_weights_variance():
    tables = [visits(seed, people=100, inputs=1, share=0.6) for seed in range(300)]
    scores = [t.x0 @ t.y1 / 600**0.5 for t in tables]
    groups, none = RowGroups(np.arange(600) // 6), np.empty((600, 0))
    sides = ([TableSide.of(t[[name]].to_numpy()) for name in ("x0", "y1")] for t in tables[:30])
    found = [design_effect(x, y, groups, none).mean for x, y in sides]
    assert np.mean(found) == pytest.approx(1 + 5 * 0.6**2, abs=3 * stats.sem(found))
    assert np.mean(found) == pytest.approx(np.var(scores), rel=3 * (2 / 300) ** 0.5)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npz", "frame", "index"])
def test_an_unused_column_is_found_in_every_form_of_table(tmp_path, suffix):
    frame = pd.read_csv(WAVES).sample(frac=1, random_state=0).reset_index(drop=True)
    path = tmp_path / f"waves.{suffix}"
    writers = {
        "csv": lambda: frame.to_csv(path, index=False),
        "parquet": lambda: frame.assign(image=[[1, 2]] * 240, raw=b"\xff").to_parquet(path),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "npz": lambda: np.savez(path, short=np.ones(3), **frame.to_dict("list")),
    }
    table = frame.set_index(["site", "wave"]) if suffix == "index" else frame
    if suffix in writers:
        writers[suffix]()
        table = path
    result = select(table)
    assert (result.best, result.groups) == (0, "site")
    assert "Rows with the same 'site'" in result.warnings[0]
    assert_allclose(result.cv_error, select(frame, groups="site").cv_error)


def test_an_estimator_finds_groups_in_the_index():
    frame = pd.read_csv(WAVES, index_col="site").sample(frac=1, random_state=0)
    fitted = PCBMRegressor().fit(frame.filter(like="x"), frame.filter(like="y"))
    assert (fitted.tacit_dim_, fitted.selection_.groups) == (0, "site")


def test_independent_rows_of_rare_events_are_neither_grouped_nor_refused():
    for seed in range(20):
        events = np.random.default_rng(seed).random((150, 4)) < 0.05
        assert select_model(events[:, :3], events[:, 3], ridge=1).groups is None


def test_nothing_in_an_unused_column_is_a_fault(tmp_path):
    frame = pd.read_csv(WAVES).assign(note=["#DIV/0!", "1,5 kg", "", "1e999"] * 60, code=999)
    frame.loc[::7, "site"] = np.nan
    frame.loc[1::7, "site"] = frame.site.str.upper()
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "table.csv")
    result = select(tmp_path / "table.csv")
    assert (result.groups, result.n_samples) == ("site", 240)


def test_waves_are_found_in_the_order_even_if_rows_are_dropped():
    frame = pd.read_csv(WAVES).drop(columns="site")
    x, y = frame.filter(like="x").to_numpy(), frame.filter(like="y").to_numpy()
    result = select_model(x, y)
    assert (result.best, result.groups) == (0, "rows 30 apart")
    assert PCBMRegressor().fit(x, y).selection_.groups == "rows 30 apart"
    frame.loc[[3, 70, 100, 101], "x1"] = np.nan
    assert select(frame, drop_missing=True).groups == "rows 30 apart"


@pytest.mark.parametrize(("inputs", "signal"), [(40, 1), (3, 0.2)])
def test_a_design_that_is_repeated_with_new_errors_is_left_alone(inputs, signal):
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(size=(100, inputs)), (8, 1))
    y = x @ rng.normal(size=(inputs, 2)) * signal + rng.normal(size=(800, 2))
    assert select_model(x, y).groups is None


def test_waves_of_uneven_length_are_refused():
    frame = pd.read_csv(WAVES).drop(index=100)
    with pytest.raises(InputError, match=r"step varies.*--groups.*--no-groups"):
        select(frame.drop(columns="site"))
    assert select(frame).groups == "site"


def best_in_order(frame, order):
    """The groups show in a column of shuffled rows, or else only in the rows' order."""
    if order == "column":
        return select(frame.sample(frac=1, random_state=0)).best
    return select(frame.sort_values(order, kind="stable").filter(regex="^[xy]")).best


@pytest.mark.calibration
@pytest.mark.parametrize("order", ["column", "person", "wave"])
def test_noise_seldom_gives_a_unit(order):
    false_units = np.count_nonzero([best_in_order(visits(seed), order) for seed in range(20)])
    assert false_units <= stats.binom.ppf(0.99, 20, 0.05)


@pytest.mark.parametrize("order", ["column", "person", "wave"])
def test_a_real_unit_is_found(order):
    assert [best_in_order(visits(seed, signal=2), order) for seed in range(3)] == [1, 1, 1]


@pytest.mark.parametrize("share", [0.9, 1])
def test_inputs_that_are_enough_to_tell_the_people_apart_do_not_hide_them(share):
    frame = visits(0, people=20, inputs=40, share=share)
    frame[["y1", "y2"]] += 0.3 * np.random.default_rng(1).normal(size=(120, 2))
    result = select(frame.sample(frac=1, random_state=0))
    assert (result.groups, result.best) == ("person", 0)


def test_patients_who_are_sorted_by_their_class_are_held_out_within_each_class():
    frame = visits(0, inputs=40).filter(like="x")
    label = np.arange(240) // 120
    result, unaware = (select_model(frame, label=label, groups=g) for g in (None, False))
    assert (result.groups, result.best) == ("neighbouring rows", 0)
    assert unaware.cv_error[1] < 0.3 < result.cv_error[1]
    frame["x0"] += 5 * label
    result = select_model(frame, label=label)
    assert (result.groups, result.best) == ("neighbouring rows", 1)


def test_a_column_that_only_repeats_the_label_or_an_input_is_no_group():
    rng = np.random.default_rng(0)
    kind = rng.integers(10, size=300)
    frame = pd.DataFrame(2 * np.eye(10)[kind] + rng.normal(size=(300, 10))).add_prefix("x")
    frame = frame.assign(kind=kind, name=[f"k{k}" for k in kind], y=kind + rng.normal(size=300))
    assert select_model("x*", label="kind", data=frame.drop(columns="y")).groups is None
    assert select_model("x*,kind", "y", data=frame, categorical="kind").groups is None


def test_sites_are_held_out_with_all_their_people():
    frame = visits(0, people=120, each=4)
    site = np.arange(480) // 24
    frame.iloc[:, :6] += 0.3 * np.random.default_rng(0).normal(size=(20, 6))[site]
    assert select(frame.assign(site=[f"s{s}" for s in site])).groups == "site"


def test_time_does_not_stop_the_search_and_its_own_days_are_no_groups():
    result = select(WAVES, time="wave")
    assert (result.best, result.groups, result.time) == (0, "site", "wave")
    assert select(visits(0).assign(hour=np.arange(240)), time="hour").groups is None


@pytest.mark.parametrize(("people", "each", "order"), [(1500, 3, "wave"), (12, 1100, "person")])
def test_groups_that_only_show_late_in_a_long_table_are_found(monkeypatch, people, each, order):
    monkeypatch.setattr(survey, "_MOST_HEAD_ROWS", 1000)
    monkeypatch.setattr("learnbounds.tables.arrays.BLOCK_VALUES", 1000)
    frame = visits(0, people=people, each=each).sort_values(order, kind="stable")
    result = select(frame.drop(columns="wave").reset_index(drop=True))
    assert (result.groups, result.n_samples) == ("person", people * each)


def test_the_user_can_say_that_the_rows_are_independent(tmp_path):
    result = select(WAVES, groups=False)
    assert (result.groups, result.warnings) == (None, [])
    assert result.best > 0
    frame = pd.read_csv(WAVES)
    fitted = PCBMRegressor().fit(frame.filter(like="x"), frame.filter(like="y"), groups=False)
    assert fitted.tacit_dim_ == result.best
    command = ["select", str(WAVES), "--inputs", "x*", "--outputs", "y*"]
    assert "groups of 'site'" in CliRunner().invoke(main, command).output
    independent = CliRunner().invoke(main, [*command, "--no-groups"])
    assert independent.exit_code == 0
    assert "'site'" not in independent.output
    both = CliRunner().invoke(main, [*command, "--no-groups", "--groups", "site"])
    assert both.exit_code == 2
    assert "leave one out" in both.output
    for keys, expected in ({}, "site"), ({"groups": False}, None):
        section = DatasetSection.parse({"path": "t", "inputs": "x*", "outputs": "y*"} | keys)
        write_selection("waves", section, WAVES, tmp_path / "waves.nc")
        assert xr.load_dataset(tmp_path / "waves.nc").attrs.get("groups") == expected


def test_a_plan_finds_the_groups_too():
    frame = visits(0, signal=1, people=200)
    found, told, unaware = (
        plan_from_pilot("x*", "y*", data=frame, groups=groups, target_rmse=1.15)
        for groups in (None, "person", False)
    )
    assert found.n_samples_least_squares == told.n_samples_least_squares
    assert found.n_samples_least_squares > 2 * unaware.n_samples_least_squares
    assert "Rows with the same 'person'" in found.warnings[0]
