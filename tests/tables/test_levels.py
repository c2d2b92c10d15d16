"""Labels, dummy-coded inputs and roles with gaps are read alike from every source."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from learnbounds import InputError
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import FileTable, MemoryTable, choose_columns

FRAME = pd.DataFrame(
    {
        "x": [0.5, 1.5, 2.5, 3.5],
        "site": ["north", "east", "None", "east"],
        "dose": [10, 2, 2, 10],
        "kind": ["dog", "cat", "emu, wild", "cat"],
        "c": [1, np.nan, 0, np.nan],
    }
)
ROLES = {"inputs": ["x", "site", "dose"], "label": ["kind"], "concepts": ["c"]}


def save_npz(frame, path):
    arrays = {name: np.array(c if c.dtype.kind == "M" else c.tolist()) for name, c in frame.items()}
    with path.open("wb") as file:
        np.savez(file, **arrays)


SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "padded csv": lambda frame, path: path.write_text(frame.to_csv(sep=";").replace(";", " ; ")),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="openpyxl"),
    "npz": save_npz,
}


@pytest.fixture(params=["frame", *SAVERS])
def table(request, tmp_path):
    def make(frame=FRAME, roles=ROLES, levels=None, may_be_missing=("concepts",), **options):
        keys = {"may_be_missing": may_be_missing, "levels": levels}
        if request.param == "frame":
            return MemoryTable(choose_columns(frame, roles), ReadingOptions.parse(options), **keys)
        SAVERS[request.param](frame, tmp_path / "table.xlsx")
        return FileTable(tmp_path / "table.xlsx", roles, ReadingOptions.parse(options), **keys)

    return make


def values(table):
    return np.vstack(list(table.blocks()))


def test_dummies_classes_and_gaps(table):
    read = table(categorical="auto,dose")
    assert read.columns == ROLES
    assert read.names["inputs"] == ["x", "site=east", "site=north", "dose=10"]
    assert read.classes == ["cat", "dog", "emu, wild"]
    assert read.levels["site"] == ["None", "east", "north"]
    expected = [
        [0.5, 0, 1, 1, 1, 1],
        [1.5, 1, 0, 0, 0, np.nan],
        [2.5, 0, 0, 0, 2, 0],
        [3.5, 1, 0, 1, 0, np.nan],
    ]
    np.testing.assert_array_equal(values(read), expected)
    assert read.warnings == []


def test_fixed_levels_code_new_rows_and_refuse_an_unseen_one(table):
    levels, roles = table(categorical="site,dose").levels, {"inputs": ROLES["inputs"]}
    new = FRAME.iloc[[1]].astype({"dose": float})
    assert values(table(new, roles, levels)).tolist() == [[1.5, 1, 0, 0]]
    with pytest.raises(InputError, match=r"row 1.*'site': 'west' was not in the data.*'north'"):
        values(table(new.assign(site="west"), roles, levels))


def test_numbered_classes_are_in_order_of_value(table):
    read = table(FRAME.assign(kind=[10.0, -1, 9, 10]), categorical="auto")
    assert read.classes == ["-1", "9", "10"]
    assert values(read)[:, -2].tolist() == [2, 0, 1, 2]


def test_a_gap_is_refused_outside_the_roles_that_allow_it(table):
    frame = FRAME.assign(kind=["a", "", "b", "a"], site=["n", "s", "NA", "s"])
    with pytest.raises(InputError, match="'c': the value is missing"):
        values(table(categorical="auto", may_be_missing=()))
    with pytest.raises(InputError, match="'kind': the value is missing"):
        values(table(frame.assign(site="n"), categorical="auto"))
    gaps = np.isnan(values(table(frame, categorical="auto", drop_missing=True)))
    assert np.argwhere(gaps[:, :-1]).tolist() == [[1, 3], [2, 1]]


def test_text_is_coded_only_on_request_and_a_misprint_never(table):
    with pytest.raises(InputError, match=r"'north' is not a number.*--categorical site"):
        values(table())
    with pytest.raises(InputError, match=r"'dog' is not a number.*--label kind"):
        values(table(roles={"inputs": ["x"], "outputs": ["kind"]}))
    with pytest.raises(InputError, match="'x': 'l' is not a number"):
        values(table(FRAME.assign(x=["0.5", "l", "2", "3"]), categorical="auto"))
    with pytest.raises(InputError, match="categorical: 'kind' matches no input"):
        table(categorical="kind")


def test_a_table_of_words_alone(table):
    read = table(FRAME[["site", "kind"]], {"inputs": ["s*"], "label": ["kind"]}, categorical="auto")
    assert values(read).tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 2], [1, 0, 0]]


def test_truths_are_numbers_or_classes(table):
    frame = FRAME.assign(site=["TRUE", "false", "True", "FALSE"], kind=[True, False, False, True])
    read = table(frame, categorical="auto")
    assert values(read)[:, [1, 3]].tolist() == [[1, 1], [0, 0], [1, 0], [0, 1]]
    assert read.classes == ["False", "True"]


@pytest.mark.parametrize("step", [1, -1])
def test_levels_that_differ_by_case_are_one_with_the_commonest_spelling(table, step):
    frame = FRAME.assign(
        site=["EAST", "west", "east", "EAST"],
        kind=["cat", "Cat", "dog", "Dog."],
        c=["Éa", "b", "éA", "éA"],
    )
    read = table(frame[::step], categorical="auto")
    assert read.levels == {"site": ["EAST", "west"], "kind": ["cat", "dog"], "c": ["b", "éA"]}
    expected = [[0, 0, 0, 1], [1, 0, 1, 0], [0, 1, 0, 1], [0, 1, 0, 1]]
    assert values(read)[::step, [1, 3, 4, 5]].tolist() == expected
    assert len(read.warnings) == 3
    assert re.search("read 'east' as 'EAST'.*--keep-case site", read.warnings[0])


def test_case_may_be_kept_and_is_asked_about_if_nothing_else_differs(table):
    frame = FRAME.assign(site=["AA", "Aa", "aa", "Aa"])
    with pytest.raises(InputError, match=r"'AA', 'Aa', 'aa'.*--keep-case site"):
        table(frame, categorical="auto")
    read = table(frame, categorical="auto", keep_case="site")
    assert values(read)[:, 1:3].tolist() == [[0, 0], [1, 0], [0, 1], [1, 0]]
    assert read.warnings == []
    with pytest.raises(InputError, match="keep_case: 'sight' matches no"):
        table(frame, categorical="auto", keep_case="sight")


def test_new_rows_may_differ_in_case_unless_the_levels_do(table):
    new, roles = FRAME.assign(site=["AA", "B", "aa", "b"]), {"inputs": ["site"]}
    assert values(table(new, roles, {"site": ["Aa", "b"]}))[:, 0].tolist() == [0, 1, 0, 1]
    with pytest.raises(InputError, match="'B' was not in the data"):
        values(table(new, roles, {"site": ["AA", "aa", "b"]}))


def test_arrays_and_lists_serve_as_labels():
    table = MemoryTable({"inputs": np.eye(3), "label": ["b", "a", "b"]}, ReadingOptions())
    assert (table.classes, values(table)[:, -1].tolist()) == (["a", "b"], [1, 0, 1])
    with pytest.raises(InputError, match="more than 1,000 different values"):
        MemoryTable({"label": np.arange(1001)}, ReadingOptions())


def test_dummies_take_memory_that_does_not_grow_with_the_rows(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("x,y\n" + "".join(f"s{i},{i}\n" for i in range(200)) * 500)
    table = FileTable(path, {"inputs": ["x"], "outputs": ["y"]}, ReadingOptions(categorical="x"))
    tracemalloc.start()
    counts = sum(block[:, :-1].sum(axis=0) for block in table.blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts.tolist() == [500] * 199
    assert peak < 8 * 200 * 100_000 / 5


def test_concepts_may_be_answers_or_have_levels(table):
    frame = FRAME.assign(c1=["Yes", "no", "", "Y"], c2=["round", "", "long", "round"])
    found = table(frame, {"inputs": ["x"], "concepts": ["c1", "c2"]})
    assert found.names["concepts"] == ["c1", "c2=long", "c2=round"]
    expected = [[1, 0, 1], [0, np.nan, np.nan], [np.nan, 1, 0], [1, 0, 1]]
    np.testing.assert_array_equal(values(found)[:, 1:], expected)
    assert found.warnings == []


@pytest.mark.parametrize("cells", [["45%", "50%", "7%", "45%"], ["yes", "?", "no", "no"]])
def test_a_concept_whose_levels_may_be_no_levels_is_asked_about(cells):
    parts = {"concepts": pd.DataFrame({"c": cells})}
    with pytest.raises(InputError, match=f"{re.escape(repr(cells[1]))}.*--categorical c"):
        MemoryTable(parts, ReadingOptions())
    assert MemoryTable(parts, ReadingOptions(categorical=("c",))).levels["c"] == sorted(set(cells))


@pytest.mark.parametrize("cells", [["<5", "5-10", ">10"], ["1st", "2nd", "3rd"], ["+", "-", "++"]])
def test_a_concepts_levels_may_hold_digits_and_signs(cells):
    table = MemoryTable({"concepts": pd.DataFrame({"c": cells})}, ReadingOptions())
    assert table.levels["c"] == sorted(cells)


def test_a_concept_that_is_labelled_only_late_is_told_how_to_have_levels(path):
    path.write_text("x,c\n" + "1,\n" * 300 + "2,round\n3,long\n")

    def last_row(**options):
        roles, options = {"inputs": ["x"], "concepts": ["c"]}, ReadingOptions.parse(options)
        (block,) = FileTable(path, roles, options, may_be_missing=["concepts"]).blocks()
        return block[-1].tolist()

    with pytest.raises(InputError, match=r"line 302 .*'round'.*--categorical c"):
        last_row()
    assert last_row(categorical="c") == [3, 1, 0]


def test_an_unseen_level_is_a_gap_if_gaps_are_dropped():
    parts, options = {"inputs": FRAME[["site"]]}, ReadingOptions(drop_missing=True)
    found = MemoryTable(parts, options, levels={"site": ["east", "north"]})
    np.testing.assert_array_equal(next(found.blocks())[:, 0], [1, 0, np.nan, 0])
    assert "1 level that the model was not fitted to, read as missing: 'None'" in found.warnings[0]


@pytest.mark.parametrize("names", [["P7", "p8", "p7 ", "p8"], [7, 8, 7, 8]])
def test_groups_are_told_apart_and_dates_become_seconds(table, names):
    times = pd.to_datetime(["1970-01-02", "1970-01-01 00:01", "1969-12-31", "2001"], format="mixed")
    frame = FRAME.assign(person=names, day=times)
    groups, seconds = next(table(frame, {"groups": ["person"], "time": ["day"]}).blocks()).T
    assert groups[0] == groups[2] != groups[1] == groups[3]
    assert seconds.tolist() == [86_400, 60, -86_400, 978_307_200]


def test_times_are_read_in_one_way_or_refused():
    def read(*cells):
        return next(MemoryTable({"time": list(cells)}, ReadingOptions()).blocks())[:, 0].tolist()

    assert read("1970-01-01T02:00+01:00", "1970/01/02", "1970-02") == [3600, 86_400, 31 * 86_400]
    assert read("1", "2.5") == [1, 2.5]
    for odd in ("05/01/2024", "45296", 45296.0):
        with pytest.raises(InputError, match=r"row 1, .* is not a date"):
            read("2024-01-05", odd)
