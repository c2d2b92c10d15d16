"""Streams a Parquet file, or a folder of parts as Spark, Dask and Arrow write it.

A folder's name such as site=north/ gives its parts a column. A column of equally long lists, such
as embeddings, is a matrix.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from learnbounds.support.errors import InputError
from learnbounds.tables.files import find_format, reporting_damage
from learnbounds.tables.names import Roles
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.typed import FieldReader

_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
# This matches a README, and a file or folder such as _SUCCESS or .crc, but not _site=north/.
_NOT_A_PART = re.compile(r"(^|/)([._][^=/]*(/|$)|readme)", re.IGNORECASE)
_MISSING_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# With a buffer, Arrow reads a page at a time, and not a whole row group.
_BUFFER_BYTES = 1 << 16
# The first list is usually in the first row, so the search for it reads few rows at a time.
_ROWS_SEARCHED_AT_ONCE = 16


class ParquetReader(FieldReader):
    """The `TableReader` of a Parquet file or folder."""

    description = "Parquet"

    def __init__(self, path: Path, roles: Roles, options: ReadingOptions) -> None:
        self._path = path
        self._parts = _find_parts(path)
        self._parts_with_field: Counter[str] = Counter()
        widths: dict[str, int | None] = {}
        for part in self._parts:
            partition = self._partition(part)
            with self._open(part) as file:
                self._parts_with_field.update(_plain_fields(file.schema_arrow) | set(partition))
                for field in file.schema_arrow:
                    if not widths.get(field.name):
                        is_list = isinstance(field.type, _LIST_TYPES)
                        widths[field.name] = _list_length(file, field.name) if is_list else None
            widths |= dict.fromkeys(partition)
        super().__init__(widths, roles, options)

    def _is_readable(self, field: str) -> bool:
        return self._parts_with_field[field] == len(self._parts)

    @contextmanager
    def _open(self, part: Path) -> Iterator[pq.ParquetFile]:
        what = "Parquet file" if part == self._path else f"part {part.relative_to(self._path)}"
        with reporting_damage(what, pa.ArrowException), part.open("rb") as file:
            yield pq.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
            )

    def _partition(self, part: Path) -> dict[str, str]:
        """The columns that a part has only in its folders' names, with their values."""
        columns = {}
        for folder in part.relative_to(self._path).parent.parts:
            if "=" in folder:
                name, value = folder.split("=", 1)
                columns[unquote(name)] = unquote(value).removeprefix(_MISSING_PARTITION)
        return columns

    def _batches(self, fields: Sequence[str], rows: int) -> Iterator[dict[str, Any]]:
        first_row = 1
        for part in self._parts:
            partition = self._partition(part)
            with self._open(part) as file:
                names = file.schema_arrow.names
                stored = [field for field in fields if field in names or field not in partition]
                self._check_has_fields(part, names, stored)
                for batch in file.iter_batches(rows, columns=stored, use_threads=False):
                    values = {
                        field: np.full(len(batch), text, object)
                        for field, text in partition.items()
                    }
                    for field in stored:
                        values[field] = self._values_of(batch.column(field), field, first_row)
                    yield values
                    first_row += len(batch)

    def _check_has_fields(self, part: Path, names: list[str], fields: list[str]) -> None:
        for field in fields:
            if names.count(field) > 1:
                raise InputError(f"the name {field!r} is duplicated; rename one")
            if field not in names:
                raise InputError(
                    f"the part {part.relative_to(self._path)} has no column {field!r}; "
                    "give every part the same columns"
                )

    def _values_of(self, cells: pa.Array, field: str, first_row: int) -> Any:
        """A field's cells as a series, or as a matrix if they are lists."""
        width = self._widths[field]
        if width is None:
            return cells.to_pandas()
        lengths = cells.value_lengths().fill_null(width).to_numpy()
        if (lengths != width).any():
            row = np.argmax(lengths != width)
            raise InputError(
                f"row {first_row + row}, column {field!r}: its list has length {lengths[row]}, "
                f"but the first has {width}; give every row as many values"
            )
        if cells.null_count:
            cells = cells.fill_null(pa.scalar([None] * width, cells.type))
        return cells.flatten().to_numpy(zero_copy_only=False).reshape(len(cells), width)


def _find_parts(path: Path) -> list[Path]:
    """The file itself, or the files of a folder in order."""
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").exists():
        raise InputError("this Delta table may hold deleted rows; export it as Parquet")
    files = (part.relative_to(path).as_posix() for part in path.rglob("*") if part.is_file())
    names = sorted((name for name in files if not _NOT_A_PART.search(name)), key=_natural_order)
    if not names:
        raise InputError("this folder holds no Parquet file; give the path of a table's file")
    for name in names:
        if find_format(path / name) != "parquet":
            raise InputError(
                f"this is a folder, and {name!r} in it is no Parquet file; remove it, or give the "
                "path of a table's file"
            )
    return [path / name for name in names]


def _natural_order(name: str) -> str:
    """A key that sorts part.9 before part.10, by padding each number with zeros."""
    return re.sub(r"\d+", lambda digits: digits.group().zfill(20), name)


def _plain_fields(schema: pa.Schema) -> set[str]:
    """The fields whose name is unique, and that hold neither structures nor bytes.

    Bytes are left out because they may be whole images.
    """
    names = set()
    for field in schema:
        is_unique = len(schema.get_all_field_indices(field.name)) == 1
        is_bytes = pa.types.is_binary(field.type) or pa.types.is_large_binary(field.type)
        if is_unique and not is_bytes and not pa.types.is_nested(field.type):
            names.add(field.name)
    return names


def _list_length(file: pq.ParquetFile, field: str) -> int:
    """The length of the field's first list that is not null, or 0 if there is none."""
    for batch in file.iter_batches(_ROWS_SEARCHED_AT_ONCE, columns=[field], use_threads=False):
        lengths = batch.column(0).value_lengths().drop_null()
        if len(lengths):
            return int(lengths[0].as_py())
    return 0
