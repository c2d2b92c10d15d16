"""Tables that look sound and could be read wrongly without a word."""

import io

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from learnbounds import InputError
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import FileTable, open_table

ROWS = [[0.5, 1, 3], [2.5, 1, 4], [-7, 2, 5]]
FRAME = pd.DataFrame(ROWS, columns=["x1", "x2", "y"])


@pytest.fixture
def sheet():
    """ROWS, with the header in B2."""
    sheet = openpyxl.Workbook().active
    for row in ([], list(FRAME), *ROWS):
        sheet.append([None, *row])
    return sheet


def saved(sheet):
    sheet.parent.save(file := io.BytesIO())
    return file.getvalue()


def in_memory(parts, data=None, **options):
    with open_table(parts, data, ReadingOptions.parse(options)) as table:
        return table.names, np.vstack(list(table.blocks())).tolist()


def test_hidden_rows_and_columns_are_read_and_counted(load, sheet):
    for hidden in (*map(sheet.row_dimensions.__getitem__, (1, 3, 5)), sheet.column_dimensions["C"]):
        hidden.hidden = True
    assert load(saved(sheet)) == ROWS
    rows, columns = load.table.warnings
    assert "2 hidden rows" in rows
    assert "1 hidden column: 'x2'" in columns


def test_a_cell_merged_down_fills_its_rows_and_one_merged_across_is_named(load, sheet):
    sheet.merge_cells("C3:C4")
    assert load(saved(sheet)) == ROWS
    assert load.table.warnings == []
    sheet.merge_cells("B5:C5")
    assert np.isnan(load(saved(sheet), drop_missing=True)[2][1])
    assert "first on row 5, where 'x2'" in load.table.warnings[0]


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("=B4*2", "its formula was never calculated"),
        ("#DIV/0!", "'#DIV/0!' .* spreadsheet's error"),
    ],
)
def test_a_cell_without_a_value_is_not_called_missing(load, sheet, cell, fault):
    sheet["C4"] = cell
    with pytest.raises(InputError, match=f"line 4 .*column 'x2': {fault}"):
        load(saved(sheet), drop_missing=True)


def test_an_error_may_be_named_as_missing(load, sheet):
    sheet["C4"] = "#DIV/0!"
    assert np.isnan(load(saved(sheet), drop_missing=np.True_, missing="#DIV/0!")[1][1])


@pytest.mark.parametrize("marker", ["-999.9", "99999999", "1e20"])
def test_a_marker_is_found_in_single_precision(load, marker):
    frame = FRAME.assign(y=np.float32([3, marker, 5]))
    widened = frame.astype(float)
    files = [frame.to_parquet(), *([widened.to_parquet()] if marker != "99999999" else [])]
    for content in files:
        found = load(content, missing=marker, drop_missing=True)
        assert np.argwhere(np.isnan(found)).tolist() == [[1, 2]]


def test_a_folder_of_parquet_parts_is_read_in_order(load, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for row, name in enumerate(["x2=1/part.9", "x2=1/part.10", "x2=2/part.0"]):
        (path / name).parent.mkdir(exist_ok=True)
        FRAME.iloc[[row], [0, 2]].to_parquet(path / name)
    assert load() == ROWS
    FRAME[["x1"]].to_parquet(path / "x2=2/part.1")
    with pytest.raises(InputError, match=r"part x2=2/part\.1 has no column 'y'"):
        load()


def test_a_list_column_may_start_with_nulls(load):
    frame = pd.DataFrame({"x": [None] * 20 + [[1.0, 2.0]], "y": 3})
    found = load(frame.to_parquet(), drop_missing=True)
    np.testing.assert_array_equal(found[-2:], [[np.nan, np.nan, 3], [1, 2, 3]])


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize("name", ["größe", "温度"])
def test_the_fields_of_an_npz_file_may_have_any_names(path, name):
    with path.open("wb") as file:
        np.savez(file, FRAME.rename(columns={"x2": name}).to_records(index=False))
    table = FileTable(path, {"inputs": [name]}, ReadingOptions())
    assert next(table.blocks()).tolist() == [[1], [1], [2]]


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_any_librarys_columns_are_chosen_by_name(make):
    frame = make(FRAME[["y", "x2", "x1"]].to_dict("list"))
    names, values = in_memory({"inputs": "x1,x2", "outputs": "y"}, frame)
    assert (names, values) == ({"inputs": ["x1", "x2"], "outputs": ["y"]}, ROWS)


def test_sparse_inputs_are_their_dense_values():
    assert in_memory({"inputs": sparse.coo_array(FRAME.iloc[:, :2]), "outputs": FRAME.y})[1] == ROWS


def test_frames_whose_indexes_disagree_are_refused():
    with pytest.raises(InputError, match="inputs and outputs have different indexes"):
        in_memory({"inputs": FRAME[["x1"]], "outputs": FRAME.y[::-1]})
