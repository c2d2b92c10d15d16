"""Data that are refused, and data that earn a warning."""

import numpy as np
import pandas as pd
import pytest

from learnbounds import InputError, select_model


def select(frame, **options):
    return select_model("x*", "y*", "c*", data=frame, **options)


def with_cell(frame, value):
    frame = frame.astype({"y2": type(value) if isinstance(value, float) else object})
    frame.loc[17, "y2"] = value
    return frame


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.assign(x3=0.1), "'x3' is constant.*leave it out"),
        (lambda f: f.assign(x3=7, c1=0), "'x3', 'c1' are constant"),
        (lambda f: f.assign(x5=f.x1 - 2 * f.x3 + 9), "'x5' is exactly collinear with 'x1', 'x3',"),
        (lambda f: f.assign(x1=f.x1 + 1e9, x5=f.x1 + 1e9 + f.x2), "'x5' is exactly collinear"),
        (lambda f: f.assign(c2=100 - f.y1 - f.c1), "'c2' is exactly collinear with 'y1', 'c1',"),
        (lambda f: f.assign(y1=f.x2), "'y1' is exactly collinear with 'x2', so it has no noise"),
        (lambda f: f.assign(x1=f.x1 * 1e200), "'x1' has values of size.*rescale"),
        (lambda f: f.assign(c1=np.nan), "'c1' has no value"),
        (lambda f: f.head(0), "too few rows: 0"),
        (lambda f: with_cell(f, np.nan), "row 17, column 'y2': the value is missing.*drop_missing"),
        (lambda f: with_cell(f, None), "row 17, column 'y2': the value is missing"),
        (lambda f: with_cell(f, np.inf), "row 17, column 'y2': 'inf' is not a finite"),
        (lambda f: with_cell(f, "high"), "row 17, column 'y2': 'high' is not a number"),
        (lambda f: f.assign(x1=f.x1 + 1j), "column 'x1'.* is not a number"),
        (lambda f: f.assign(x1=pd.Timestamp("2020-01-01")), "column 'x1'.* is not a number"),
        (lambda f: f.rename(columns={"x2": "x1"}), "'x1' is duplicated, in columns 1 and 2"),
        (lambda f: f.drop(columns=["c1", "c2"]), r"concepts: 'c\*' matches no column"),
    ],
)
def test_refusals_name_the_cause(frame, change, message):
    with pytest.raises(InputError, match=message):
        select(change(frame))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: select_model("*1", "y*", data=f), "'y1' is in both inputs and outputs"),
        (lambda f: select_model(f, f.y1), "'y1' is in both inputs and outputs"),
        (lambda f: select_model("x*", "y11", data=f), "did you mean 'y1'"),
        (lambda f: select_model(f.x1, f.y1[1:]), "300 rows and outputs has 299"),
        (lambda f: select_model(f.x1, f.y1[::-1]), "different indexes"),
        (lambda f: select_model(["x1"], ["y1"]), "pass their table as `data`"),
        (lambda f: select_model(f[[]], f.y1), "inputs: it has no columns"),
        (lambda f: select_model(np.ones((3, 3, 3)), f.y1), "its shape is"),
        (lambda f: select_model(np.ma.masked_less(f.x1.to_numpy(), 0), f.y1), "missing"),
        (lambda f: select(f, noise="diagonal"), "noise: 'diagonal' is not allowed"),
        (lambda f: select(f, dropmissing=True), "did you mean 'drop_missing'"),
        (lambda f: select(f.head(12), ridge=0), "too few rows: 12 .* at least 13"),
        (lambda f: select(f, ridge=-1), "ridge: -1 is not allowed"),
        (lambda f: select(f, label="y1"), "both outputs and a label"),
        (lambda f: select_model(f.x1), "neither outputs nor a label"),
        (lambda f: select_model(f.x1, label=f.y1), "300 classes in 300 rows"),
        (lambda f: select_model(f.x1, label=f.y1 * 0), "every row has the one class"),
        (lambda f: select_model("x*", label="y*", data=f), "give one column of classes"),
        (lambda f: select_model(f.x1, label=(f.x1 > 0).rename("y"), ridge=0), "separate a class"),
        (lambda f: select(f).predict(f, f.head(3)), "3 rows; give the inputs' 300"),
        (lambda f: select(f).predict(f, f[["x1"]]), "none of the model's concepts"),
        (lambda f: select(f).fit(5), "tacit_dim: 5 is not possible"),
        (lambda f: select(f).predict(np.ones((2, 5))), "5 columns; give the model's 6"),
    ],
)
@pytest.mark.usefixtures("few_folds")
def test_bad_calls_name_the_cause(frame, call, message):
    with pytest.raises(InputError, match=message):
        call(frame)


def test_a_sum_saved_by_a_spreadsheet_is_still_exact(frame, tmp_path):
    frame.assign(x6=frame.x1 + frame.x2).to_csv(tmp_path / "t.csv", float_format="%.15g")
    with pytest.raises(InputError, match="'x6' is exactly collinear with 'x1', 'x2',"):
        select(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(c1=f.c1 > f.c1.median()), {}, "'c1' looks categorical"),
        (lambda f: f.assign(x6=(f.x1 + f.x2).round(6)), {}, "'x6' is collinear with 'x1', 'x2' to"),
        (lambda f: f.assign(y3=f.y3 * 5), {"noise": "unit"}, "residuals of 'y3' have variance"),
        (lambda f: f.assign(c2=np.sin(f.index**2)), {}, "only 1 independent direction of 2"),
        (lambda f: f.assign(y2=f.index % 4), {}, "give --label y2"),
        (lambda f: f.head(12), {}, "The fit is shrunk"),
        (lambda f: f.head(15), {"ridge": 0}, "A shrunk fit predicts clearly better"),
    ],
)
def test_warnings(frame, change, options, message):
    with pytest.warns(UserWarning, match=".") as caught:
        result = select(change(frame), **options)
    assert [str(warning.message) for warning in caught] == result.warnings
    assert message in " ".join(result.warnings)


@pytest.mark.parametrize(("value", "options"), [(np.nan, {}), (-999.0, {"missing": [-999]})])
@pytest.mark.usefixtures("few_folds")
def test_dropped_rows_are_counted(frame, value, options):
    with pytest.warns(UserWarning, match="Dropped 1 of 300 rows.*'y2'"):
        result = select(with_cell(frame, value), drop_missing=True, **options)
    assert (result.n_samples, result.n_dropped) == (299, 1)
    np.testing.assert_allclose(result.sbic, select(frame.drop(index=17)).sbic, rtol=1e-13)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_fewest_rows_allowed_give_finite_scores(frame):
    for rows, options in (13, {}), (12, {"intercept": False}), (7, {"noise": "unit"}):
        assert np.isfinite(select(frame.head(rows), **options).to_frame()).all(axis=None)


@pytest.mark.usefixtures("few_folds")
def test_without_an_intercept_a_constant_input_is_the_users_own(frame):
    own = select(frame.assign(x7=1.0), intercept=False)
    np.testing.assert_allclose(own.log_likelihood[-1], select(frame).log_likelihood[-1])


@pytest.mark.parametrize("options", [{"drop_constant": True}, {"ridge": "auto"}])
@pytest.mark.usefixtures("few_folds")
def test_constant_inputs_can_be_dropped(frame, options):
    wider = frame.assign(x0=3.0).sort_index(axis="columns")
    with pytest.warns(UserWarning, match="Constant inputs have no weight.*'x0'"):
        result = select(wider, **options)
    plain = select(frame, **options)
    np.testing.assert_allclose(result.sbic, plain.sbic)
    np.testing.assert_allclose(result.predict(wider.assign(x0=9)), plain.predict(frame))


@pytest.mark.usefixtures("few_folds")
def test_text_inputs_are_dummy_coded_for_new_rows_too(frame):
    site = np.array(["north", "south", "west"])[np.arange(len(frame)) % 3]
    frame = frame.assign(y1=frame.y1 + np.where(site == "west", 5, 0))
    coded = frame.assign(x7=site == "south", x8=site == "west")
    result = select(frame.assign(x7=site), categorical="x7")
    new = frame.assign(x7=site).query("x7 == 'west'")
    np.testing.assert_allclose(result.predict(new), select(coded).predict(coded.loc[new.index]))
