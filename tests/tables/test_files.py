"""Files as people save them give the clean file's numbers, or a message with the cause."""

import gzip
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnbounds import InputError, select_model
from learnbounds.tables import delimited
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import FileTable

CLEAN = "name,x1,x2,y\nré,1234.5,-0.25,3\nb,2.5,1e-3,4\nc,-7,8.125,5\n"
VALUES = [[1234.5, -0.25, 3], [2.5, 0.001, 4], [-7, 8.125, 5]]
SEMICOLONS = CLEAN.replace(",", ";")
EUROPEAN = SEMICOLONS.replace(".", ",")


@pytest.fixture(params=[1, 1 << 20], ids=["a line a block", "one block"])
def read(request, load, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", request.param)
    return load


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "european thousands": EUROPEAN.replace("1234", "1.234"),
    "spaced thousands": EUROPEAN.replace("1234", "1\u202f234"),
    "typographic minus": CLEAN.replace("-", "−"),
    **{
        name: CLEAN.encode(name)
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")
    },
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n") + "\x1a",
    "title": "x and y, by site\nExported,2024\n\n" + CLEAN,
    "title with another delimiter": "x, y, and more\n" + SEMICOLONS,
    "excel hint": "sep=;\n" + SEMICOLONS,
    "group names": ",x values,,y values\n" + CLEAN,
    "comments": "# x1,y\n" + CLEAN.replace("\nb", "\n# checked\nb"),
    "savetxt": "# x1,x2,y\n" + re.sub(r"(?m)^\w+,", "", CLEAN.partition("\n")[2]),
    "padding and case": CLEAN.replace("x1,x2,y", "X1 ,x2,Y\u00a0").replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in the header": CLEAN.replace(",y", ",y,"),
    "unnamed index": CLEAN.removeprefix("name"),
    "quoted text": CLEAN.replace("\nb,", '\n"one, two\n""three"";",'),
    "inch marks": CLEAN.replace("\nb,", '\n5" pipe,'),
    "labels with a hash": re.sub(r"\n(?=.)", "\n#", CLEAN),
    "notes beside the table": CLEAN.replace("\n", ",\n").replace("4,\n", "4,checked\n"),
    "line break in a name": CLEAN.replace("x2", '"x2\n(mm)"'),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_same_numbers(read, form):
    assert read(SAME[form]) == VALUES
    assert read.table.warnings == []


REFUSED = [
    (CLEAN.replace("2.5", "high"), r"line 3 \(data row 2\), column 'x1': 'high' is not a number"),
    (CLEAN.replace("2.5", "2.5 kg"), "column 'x1': '2.5 kg' is not a number"),
    (CLEAN.replace("2.5", "(2.5)"), "minus sign in front"),
    (CLEAN.replace("2.5", "1_0"), "'1_0' is not a number"),
    (CLEAN.replace("2.5", "True"), "'True' is not a number"),
    (CLEAN.replace("2.5", "-inf"), "'-inf' is not a finite number"),
    (CLEAN.replace("2.5", "1e999"), "'1e999' is too large"),
    (CLEAN.replace("2.5", ""), "line 3 .*column 'x1': the value is missing.*--drop-missing"),
    (CLEAN.replace("2.5", "nan"), r"the value is missing \('nan'\)"),
    (CLEAN.replace("1234.5,-0.25,3", "NA,NA,NA") + CLEAN, "line 2 .*missing"),
    (CLEAN.replace("2.5", "2,5"), "line 3 .*5 cells.*header has 4.*decimal comma"),
    (CLEAN.replace("\n", ",\n").replace("1234", "1,234"), "line 2 .*6 cells"),
    (CLEAN.replace("2.5,", ""), "line 3 .*3 cells"),
    (CLEAN.removeprefix("name,"), "line 2: .*4 cells.*has 3; .*--row-names"),
    (CLEAN.replace("\n", ",\n").replace("y,", "y").replace("4,\n", "4,9\n"), "has 4.*row names"),
    (CLEAN.replace("2.5", '"2,500"'), "'2,500' is ambiguous.*'1234.5' on line 2.*--thousands"),
    (EUROPEAN.replace("2,5", "2.5"), "'2.5' has a decimal point.*'1234,5' on line 2"),
    ("x;y\n987;1\n1.234;2\n", "line 3: '1.234' is ambiguous.*--decimal point.*--thousands point"),
    ("x\ty\n1,234\t1\n", "line 2: '1,234' is ambiguous"),
    ("n x y m\na 1 2 z\n 3 4 5\n", "line 3 .*3 cells"),
    (CLEAN + CLEAN, "line 5 .*the header is repeated"),
    (CLEAN.replace("x2", "x1"), "'x1' is duplicated, in columns 2 and 3"),
    (CLEAN.replace("\nb", '\n"b').replace("\nc", '\nc"'), "line 3: .*quote.*left open"),
    ('x,y,note\n1,2,a\n3,4,"b\n5,6,c\n7,8,d\n', "line 3: .*quote.*left open"),
    (CLEAN + "Total,1230,7.876,12\n", "line 5 is labelled 'Total'; remove it"),
    (CLEAN.replace(",y", ",z"), r"outputs: 'y\*' matches no column.*'name', 'x1', 'x2', 'z'"),
    (SEMICOLONS.replace("x", "u").replace("y", "v"), "header has 'name', 'u1', 'u2', 'v'"),
    ("1,2\n3,4\n", "no header"),
    ("x,y\n\n", "no rows below the header"),
    ("\n\n", "the file is empty"),
    (b"PK\x03\x04\x14", "the zip is damaged"),
    (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "compressed file is damaged"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("x;y\n1.234;2\n", decimal="point") == [[1.234, 2]]
    assert read("x;y\n1.234;2,5\n", thousands=".") == [[1234, 2.5]]
    assert read("x;y\n1,234;2\n", decimal="comma") == [[1.234, 2]]
    assert read('x,y\n"1,234",2.5\n', thousands="comma") == [[1234, 2.5]]
    assert read("x,y\n1.234,987\n5,6\n") == [[1.234, 987], [5, 6]]
    cyrillic = "вес,y\n1,2\n".encode("cp1251")
    assert read(cyrillic, inputs=["вес"], encoding="cp1251") == [[1, 2]]
    with pytest.raises(InputError, match="--encoding"):
        read(cyrillic, inputs=["вес"])


def test_names_are_tried_literally_before_as_globs(read):
    content = 'a [kg],"b, c",T,t,850\n1,2,3,4,5\n'.encode("cp1252")
    assert read(content, inputs=["A [kg]", "b, c"], outputs=["t", "85?"]) == [[1, 2, 4, 5]]


def test_skipped_rows_and_spare_numbers_are_reported(read):
    assert read(CLEAN.replace("\nré", "\n,mm,,°C\nré")) == VALUES
    assert "Line 2 holds no numbers" in read.table.warnings[0]
    assert read("x,y,,\n1,5,,4.5\n3.5,4.5,7,\n") == [[1, 5], [3.5, 4.5]]
    (warning,) = read.table.warnings
    assert warning.startswith("Line 2 has a number beyond")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Mean,410,2.6,4\n", "line 5 is labelled 'Mean'"),
        ("Mean,410,2.6,4\nSD,700,4,1\nN,3,3,3\n", "line 5 is labelled 'Mean'"),
        (",1230,7.876,12\n", r"data row 4\) is the total"),
        ("all,1230,2.6,12\n", r"data row 4\) is the total"),
    ],
)
def test_a_closing_summary_is_refused(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN + rows)


def test_rows_that_only_resemble_a_summary_are_read(read):
    assert len(read("x,y\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(12)))) == 12
    assert len(read("x,y\n0,0\n1,-2\n-1,2\n0,0\n")) == 4
    assert len(read("rating,x,y\nAverage,1,2\nGood,4,3\nAverage,2,2\n")) == 3


def test_full_rows_that_start_with_a_hash_are_asked_about(read):
    for start in "# b", "#b":
        content = CLEAN.replace("\nb", f"\n{start}")
        with pytest.raises(InputError, match=r"1 full row of the 3.*--comments.*--no-comments"):
            read(content)
        assert read(content, comments=False) == VALUES
        assert read(content, comments=True) == [VALUES[0], VALUES[2]]
    assert read("id,x,y\n#1,1,2\n#2,3,5\n") == read("id,x,y\n#REF!,1,2\nb,3,5\n")


def test_a_row_that_a_decimal_comma_may_have_shifted_is_refused(read):
    content = "x,y,,\n1,5,2,5\n3,5,4,5\n"
    with pytest.raises(InputError, match=r"line 2: .* may have split a cell.*--no-row-names"):
        read(content)
    assert read(content, row_names=False) == [[1, 5], [3, 5]]


def test_missing_values_become_nan_on_request(read):
    content = "id,x,y\na,1,NA\nb,,\n,,\nc,-999.0,2\nd,?,nan\ne,3,4\n"
    values = read(content, drop_missing=True, missing="?,-999")
    gap = np.nan
    np.testing.assert_array_equal(values, [[1, gap], [gap, gap], [gap, 2], [gap, gap], [3, 4]])
    with pytest.raises(InputError, match="'#DIV/0!' is not a number"):
        read("x,y\n1,2\n3,#DIV/0!\n", drop_missing=True)


CELLS = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.sampled_from(["", " ", "NA", "nan", "NAN", "+nan", "inf", '"1"', " 2 ", "1.", "-9", "#"]),
    st.text('12.,e-" \n', max_size=3),
)


@given(rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), max_size=3), drop=st.booleans())
def test_the_fast_and_the_careful_way_agree(tmp_path_factory, rows, drop):
    path = tmp_path_factory.getbasetemp() / "either.csv"
    path.write_text("x,note,y\n0.5,a,1\n" + "".join(",".join(row) + "\n" for row in rows))

    def outcome():
        options = ReadingOptions(drop_missing=drop, missing=("-9",))
        try:
            table = FileTable(path, {"inputs": ["x"], "outputs": ["y"]}, options)
            return repr(np.vstack(list(table.blocks())).tolist())
        except InputError as error:
            return str(error)

    fast = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited.DelimitedText, "_split_with_arrow", lambda *_: None)
        assert outcome() == fast


def long_table(rows):
    values = np.random.default_rng(0).normal(size=(1000, 2))
    return "x,y\n" + "".join(f"{x},{y}\n" for x, y in values) * (rows // 1000)


def test_a_fault_deep_in_a_large_file_has_its_line(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("Title\n" + long_table(100_000) + "\n1,oops\n2,3\n")
    with pytest.raises(InputError, match=r"long.csv: line 100004 \(data row 100001\), column 'y'"):
        select_model("x", "y", data=path)


@pytest.mark.filterwarnings("ignore:Rows 1000 apart")
def test_memory_does_not_grow_with_the_rows(path):
    def peak_memory(rows):
        path.write_text(long_table(rows))
        tracemalloc.start()
        assert select_model("x", "y", data=path).n_samples == rows
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    path.write_text(long_table(10_000))
    select_model("x", "y", data=path)  # This pays for the imports.
    peak_of_short_table = peak_memory(100_000)
    assert peak_memory(500_000) < 1.1 * peak_of_short_table
