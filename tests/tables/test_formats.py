"""Zips, Parquet, workbooks and npz: sound, damaged and too large."""

import bz2
import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from learnbounds import InputError
from learnbounds.tables import typed

CLEAN = "x1,x2,y\n0.5,1.234,3\n2.5,0.001,4\n-7,8.125,5\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))
VALUES = FRAME.to_numpy().tolist()
X, Y = FRAME[["x1", "x2"]].to_numpy(), FRAME["y"].to_numpy()


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def npz(**named):
    return written(lambda file: np.savez_compressed(file, **named))


def workbook(far_cell=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if far_cell:
        sheet[far_cell] = 1
    return written(book.save)


TABLE = [list(FRAME), *VALUES]
SOUND = {
    "zip": zipped({"d/": "", "d/t.csv": CLEAN, "__MACOSX/d/._t.csv": "?", "README.txt": "Hello"}),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "parquet": FRAME.to_parquet(row_group_size=2),
    "parquet lists": pd.DataFrame({"x": list(X), "y": Y}).to_parquet(),
    "xlsx": workbook(notes=[["About"]], data=[[], ["Title"], *([None, *row] for row in TABLE)]),
    "npz": npz(x=np.asfortranarray(X).astype(">f8"), y=Y, cube=np.ones((2, 2, 2)), meta={}),
    "npz records": npz(table=FRAME.to_records(index=False)),
}


@pytest.mark.parametrize("form", SOUND)
def test_each_format_gives_the_same_numbers(load, form, monkeypatch):
    monkeypatch.setattr(typed, "BLOCK_VALUES", 6)
    assert load(SOUND[form]) == VALUES
    assert load.table.names == {"inputs": ["x1", "x2"], "outputs": ["y"]}


def test_sheets_and_members_are_chosen_by_name(load):
    for content in (workbook(a=TABLE[:2], b=TABLE), zipped({"a": "x,y\n1,2", "d/b": CLEAN})):
        with pytest.raises(InputError, match=r"'a', .*b'.*--sheet"):
            load(content)
        assert load(content, sheet="b") == VALUES


def test_a_workbooks_numbers_may_be_names(load):
    assert load(workbook(a=[[850, 852.5, "y"], *VALUES]), inputs=["850", "852.5"]) == VALUES


REFUSED = [
    (workbook(a=[[], [], *TABLE, [1, "oops", 2]]), r"line 7 \(data row 4\), column 'x2'"),
    (workbook("XFD1048576", a=TABLE), "column XFD and row 1,048,576, past the limit"),
    (FRAME.assign(y=[1, np.inf, 2]).to_parquet(), "row 2, column 'y': 'inf' is not a finite"),
    (FRAME.iloc[:0].to_parquet(), "no rows"),
    (pd.DataFrame({"x": [[1, 2], [3]], "y": 1}).to_parquet(), "row 2, column 'x': its list"),
    (npz(x=X.astype(object), y=Y), "'x' holds Python objects"),
    (npz(x=X, y=Y[:2]), "'x' has 3 rows and 'y' has 2"),
    (npz(x=X[None], y=Y), r"'x' has the shape \(1, 3, 2\)"),
    (npz(x=X * 1j, y=Y), "'0.5j' is not a number"),
    (npz(x=np.zeros(3 * 10**6), y=np.zeros(3 * 10**6, bool)), "500 times its size"),
    (zipped({"t.csv": b"x,y\n1,2" + b"\n" * 2 * 10**7}), "500 times its size"),
    (zipped({"t.zip": SOUND["zip"]}), "packed again"),
    (zipped({}), "holds no table"),
    (written(lambda file: np.save(file, X)), "single NumPy array"),
    (b"x,y" + b"," * 300_000, "past the limit of 200,000"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[m for _, m in REFUSED])
def test_faults_are_named(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize("start", ["", "x,y\n" + "1,2\n" * 300], ids=["header", "row"])
def test_an_endless_line_is_refused_in_little_memory(load, start):
    content = gzip.compress(start.encode()) + gzip.compress(b"1," * 500_000) * 300
    tracemalloc.start()
    with pytest.raises(InputError, match=f"line {start.count(chr(10)) + 1} is longer than"):
        load(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize("content", [zipped({"t.csv": CLEAN}), npz(x=X, y=Y)], ids=["zip", "npz"])
def test_no_flipped_bit_changes_a_number_or_crashes(load, content):
    refusals = 0
    for position in range(len(content)):
        damaged = bytearray(content)
        damaged[position] ^= 1 << position % 8
        try:
            assert load(bytes(damaged)) == VALUES
        except InputError as error:
            assert "data row" not in str(error)  # noqa: PT017 - most flips do no harm.
            refusals += 1
    assert refusals > len(content) / 3
