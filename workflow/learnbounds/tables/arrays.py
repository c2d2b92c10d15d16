"""Tables whose columns have types: arrays and data frames in memory, Parquet, and NumPy's npz."""

import math
import zipfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain, combinations
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple
from urllib.parse import unquote

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy
from scipy import sparse

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.cells import BLOCK_VALUES, CellError, Cells, Column, Notation, parse_block
from learnbounds.tables.files import check_expansion, parquet_parts, reporting_damage
from learnbounds.tables.names import (
    Header,
    Roles,
    check_header_width,
    check_roles,
    check_width,
    tidy,
)
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.spare import spare_among

MAX_NPZ_BYTES = 4 * 10**9
_SAMPLE_ROWS = 200
_LETTERS = {"inputs": "x", "outputs": "y", "label": "y", "concepts": "c"}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def to_pandas(data: Any) -> Any:
    """Any library's data frame or series as pandas's, with its names. Other values are kept."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    data = pa.table(data) if isinstance(data, pa.RecordBatch) else data
    found = nw.from_native(data, allow_series=True, pass_through=True)
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    if isinstance(found, nw.Series):
        return found.to_pandas().rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else data


def check_indexes(parts: Mapping[str, Any]) -> None:
    """Refuse pandas's frames and series whose rows are equally many, but are labelled otherwise."""
    indexes = {n: p.index for n, p in parts.items() if isinstance(p, pd.DataFrame | pd.Series)}
    for first, second in combinations(indexes, 2):
        one, other = indexes[first], indexes[second]
        if len(one) == len(other) and not one.equals(other):
            raise InputError(
                f"{first} and {second} have different indexes, so their rows may not be the same "
                "samples; align them, or pass arrays to pair the rows by position"
            )


def _cells(column: Any) -> Cells:
    """From a series or a vector. Floats keep their precision, in which markers are compared."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "biuf":
            return column
        column = pd.Series(column.astype(column.dtype.newbyteorder("=")))
    if column.dtype.kind == "f":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    if column.dtype.kind in "biu" and not column.hasnans:
        return column.to_numpy()
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype):
        return column.to_numpy().astype("datetime64[us]").tolist()  # Faster than pandas's times.
    return column.astype(object).where(column.notna(), None).tolist()


class _Typed(ABC):
    """A `Source` whose blocks are named by row."""

    def __init__(self, options: ReadingOptions, sample: Sequence[Any]) -> None:
        self.notation, self.warnings = Notation(options), list[str]()
        self.sample = [_cells(column) for column in sample]
        self.categorical = {
            i for i, c in enumerate(sample) if isinstance(c.dtype, pd.CategoricalDtype)
        }

    @abstractmethod
    def _blocks(self, indices: Sequence[int]) -> Iterator[tuple[Any, list[Any]]]:
        """The names of some rows, and these columns of them."""

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        for rows, block in self._blocks([column.index for column in columns]):
            try:
                values = parse_block(list(map(_cells, block)), columns, self.notation)
            except CellError as error:
                place = f"row {rows[error.row]}, column {error.column.name!r}"
                raise InputError(f"{error.column.role}: {place}: {error}") from None
            yield values


class InMemory(_Typed):
    """One array, sparse matrix, series or data frame for each role, out of any frame `data`."""

    description = "data in memory"

    def __init__(self, parts: Mapping[str, Any], options: ReadingOptions, data: Any) -> None:
        self._parts = {role: _as_matrix(role, to_pandas(part)) for role, part in parts.items()}
        self.names = {role: _column_names(role, part) for role, part in self._parts.items()}
        check_width(sum(map(len, self.names.values())))
        check_indexes(parts)
        for first, second in combinations(parts, 2):
            self._check_pair(first, second)
        whole = (_columns(p[:1] if sparse.issparse(p) else p) for p in self._parts.values())
        filled = (c if c.dtype.kind in "biuf" else c.dropna() for c in chain.from_iterable(whole))
        super().__init__(options, [getattr(c, "iloc", c)[:_SAMPLE_ROWS] for c in filled])
        self._spare = _unused_columns(self._parts.get("inputs"), data, self.names)
        self.spare = [str(column.name) for column in self._spare]

    def _blocks(self, indices: Sequence[int]) -> Iterator[tuple[Any, list[Any]]]:
        parts, step = list(self._parts.values()), max(1, BLOCK_VALUES // max(1, len(self.sample)))
        indexes = [part.index for part in parts if isinstance(part, pd.DataFrame)]
        names = next((i for i in indexes if not i.equals(pd.RangeIndex(len(i)))), None)
        for start in range(0, parts[0].shape[0] if indices else 0, step):
            rows = slice(start, start + step)
            block = [c for part in parts for c in _columns(getattr(part, "iloc", part)[rows])]
            block += [
                column.iloc[rows] for column in self._spare if max(indices) >= len(self.sample)
            ]
            named = range(start, start + step) if names is None else names[rows]
            yield named, [block[index] for index in indices]

    def _check_pair(self, first: str, second: str) -> None:
        one, other = self._parts[first], self._parts[second]
        if one.shape[0] != other.shape[0]:
            raise InputError(
                f"{first} has {one.shape[0]:,} rows and {second} has {other.shape[0]:,}; give one "
                "row for each sample in both"
            )
        for position, name in enumerate(self.names[first]):
            if name in self.names[second] and not any(map(sparse.issparse, (one, other))):
                twin = other.iloc[:, self.names[second].index(name)]
                if np.array_equal(one.iloc[:, position].dropna(), twin.dropna()):
                    check_roles(name, first, second)


def index_levels(frame: Any) -> list[pd.Series]:
    """Those of a data frame whose index does more than number its rows."""
    if not isinstance(frame, pd.DataFrame) or isinstance(frame.index, pd.RangeIndex):
        return []
    names = enumerate(frame.index.names)
    return [pd.Series(frame.index.get_level_values(n), name=name or "index") for n, name in names]


def _unused_columns(inputs: Any, data: Any, names: Roles) -> list[pd.Series]:
    """The levels of the rows' index, and the columns of `data` that have no role."""
    found = index_levels(inputs)
    if data is not None:
        chosen = set(chain.from_iterable(names.values()))
        unused = [p for p, name in enumerate(data.columns) if str(name) not in chosen]
        found += [data.iloc[:, position] for position in spare_among(unused)]
    return found


def _as_matrix(role: str, part: Any) -> Any:
    if isinstance(part, pd.DataFrame | pd.Series):
        return pd.DataFrame(part)
    if sparse.issparse(part):
        return sparse.csr_matrix(part)
    try:
        array = np.asanyarray(part)
    except ValueError:
        raise InputError(f"{role}: its rows differ in length; give a matrix") from None
    may_be_text = role not in ("inputs", "outputs") and array.size > 1
    if array.ndim < 2 and array.dtype.kind == "U" and not may_be_text:
        raise InputError(f"{role}: these look like column names; pass their table as `data`")
    if array.ndim not in (1, 2):
        raise InputError(f"{role}: its shape is {array.shape}; give a matrix with a row a sample")
    return pd.DataFrame(array, copy=False)


def _column_names(role: str, part: Any) -> list[str]:
    if sparse.issparse(part) or part.columns.equals(pd.RangeIndex(part.shape[1])):
        return [f"{_LETTERS.get(role, role)}{position + 1}" for position in range(part.shape[1])]
    return [str(name) for name in part.columns]


def _columns(part: Any) -> list[Any]:
    if sparse.issparse(part):
        return list(part.toarray().T)
    dtype, *others = set(part.dtypes) or [None]
    if not others and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return list(part.to_numpy().T)  # Many times faster than a series for each.
    return [column for _, column in part.items()]


class _Fields(_Typed):
    """Named fields. A matrix x has the columns x1, x2, …, and its own name chooses them all."""

    def __init__(
        self, widths: Mapping[str, int | None], roles: Roles, options: ReadingOptions
    ) -> None:
        """`widths` has each field's number of columns, or None if it is a single column."""
        check_header_width(sum(width or 1 for width in widths.values()), "it")
        names: list[str] = []
        places: list[tuple[str, int | None]] = []
        matrices = {}
        for field, width in widths.items():
            if width is not None:
                matrices[tidy(field)] = range(len(names), len(names) + width)
            stem = f"{field}_" if field[-1:].isdigit() else field
            for offset in [None] if width is None else range(width):
                names.append(field if offset is None else f"{stem}{offset + 1}")
                places.append((field, offset))
        header = Header(names, matrices)
        positions = header.resolve(roles)
        self._widths = widths
        self._places = [places[position] for found in positions.values() for position in found]
        self.names = {role: [header.names[p] for p in found] for role, found in positions.items()}
        with closing(self._blocks(range(len(self._places)), _SAMPLE_ROWS)) as blocks:
            if (first := next(blocks, None)) is None:
                raise InputError("it has no rows; add the data")
        super().__init__(options, first[1])
        chosen = {field for field, _ in self._places}
        single = [field for field, width in widths.items() if width is None and field not in chosen]
        self.spare = spare_among([field for field in single if self._is_readable(field)])
        self._places += [(field, None) for field in self.spare]

    @abstractmethod
    def _is_readable(self, field: str) -> bool:
        """Whether a field that was not chosen has a plain value for every row."""

    @abstractmethod
    def _batches(self, fields: Sequence[str], rows: int) -> Iterator[dict[str, Any]]:
        """These fields, as arrays or series, at most `rows` rows at a time."""

    def _blocks(
        self, indices: Sequence[int], most: int = BLOCK_VALUES
    ) -> Generator[tuple[Any, list[Any]], None, None]:
        places, first = [self._places[index] for index in indices], 1
        fields = list(dict.fromkeys(field for field, _ in places))
        width = sum(self._widths[field] or 1 for field in fields)
        for batch in self._batches(fields, max(1, min(most, BLOCK_VALUES // width))):
            block = [batch[f] if offset is None else batch[f][:, offset] for f, offset in places]
            yield range(first, first := first + len(block[0])), block


class Parquet(_Fields):
    """A file or a folder of parts. A column of equally long lists, like embeddings, is a matrix."""

    description = "Parquet"

    def __init__(self, path: Path, roles: Roles, options: ReadingOptions) -> None:
        self._path, self._parts = path, parquet_parts(path)
        widths: dict[str, int | None] = {}
        self._parts_with = Counter[str]()
        for part in self._parts:
            with self._open(part) as file:
                schema = file.schema_arrow
                plain = {
                    f.name
                    for f in schema
                    if len(schema.get_all_field_indices(f.name)) == 1 and _is_plain(f.type)
                }
                self._parts_with.update(plain | set(self._partition(part)))
                for field in file.schema_arrow:
                    if not widths.get(field.name):
                        is_list = isinstance(field.type, _LISTS)
                        widths[field.name] = _list_length(file, field.name) if is_list else None
            widths |= dict.fromkeys(self._partition(part))
        super().__init__(widths, roles, options)

    def _is_readable(self, field: str) -> bool:
        return self._parts_with[field] == len(self._parts)

    @contextmanager
    def _open(self, part: Path) -> Iterator[pq.ParquetFile]:
        what = "Parquet file" if part == self._path else f"part {part.relative_to(self._path)}"
        with reporting_damage(what, pa.ArrowException), part.open("rb") as file:
            yield pq.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )

    def _partition(self, part: Path) -> dict[str, str]:
        """The columns that a part has only in its folders' names, as in site=north/."""
        folders = part.relative_to(self._path).parent.as_posix()
        pairs = (name.split("=", 1) for name in folders.split("/") if "=" in name)
        return {unquote(k): unquote(v).removeprefix("__HIVE_DEFAULT_PARTITION__") for k, v in pairs}

    def _batches(self, fields: Sequence[str], rows: int) -> Iterator[dict[str, Any]]:
        first = 1
        for part in self._parts:
            with self._open(part) as file:
                names, fixed = file.schema_arrow.names, self._partition(part)
                stored = [field for field in fields if field in names or field not in fixed]
                for field in stored:
                    if names.count(field) > 1:
                        raise InputError(f"the name {field!r} is duplicated; rename one")
                    if field not in names:
                        raise InputError(
                            f"the part {part.relative_to(self._path)} has no column {field!r}; "
                            "give every part the same columns"
                        )
                for batch in file.iter_batches(rows, columns=stored, use_threads=False):
                    found = {key: np.full(len(batch), text, object) for key, text in fixed.items()}
                    yield found | {f: self._field(batch.column(f), f, first) for f in stored}
                    first += len(batch)

    def _field(self, cells: pa.Array, field: str, first: int) -> Any:
        if (width := self._widths[field]) is None:
            return cells.to_pandas()
        lengths = cells.value_lengths().fill_null(width).to_numpy()
        if len(odd := np.flatnonzero(lengths != width)):
            raise InputError(
                f"row {first + odd[0]}, column {field!r}: its list has length {lengths[odd[0]]}, "
                f"but the first has {width}; give every row as many values"
            )
        if cells.null_count:
            cells = cells.fill_null(pa.scalar([None] * width, cells.type))
        return cells.flatten().to_numpy(zero_copy_only=False).reshape(len(cells), width)


def _is_plain(kind: pa.DataType) -> bool:
    """Not a structure, nor bytes, which may be whole images."""
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    return not (is_bytes or pa.types.is_nested(kind))


def _list_length(file: pq.ParquetFile, field: str) -> int:
    """That of the first list that is there."""
    for batch in file.iter_batches(16, columns=[field], use_threads=False):
        if len(lengths := batch.column(0).value_lengths().drop_null()):
            return int(lengths[0].as_py())
    return 0


class _Array(NamedTuple):
    """A whole array in an npz file, or the field of a structured one that has this `position`."""

    member: zipfile.ZipInfo
    position: int | None
    shape: tuple[int, ...]
    has_objects: bool


class Npz(_Fields):
    """The arrays that hold a chosen column are loaded whole. Nothing is ever unpickled."""

    description = "NumPy arrays"

    def __init__(self, path: Path, roles: Roles, options: ReadingOptions) -> None:
        self._path, self._loaded = path, dict[str, Any]()
        # NumPy parses an array's header as a Python literal.
        faults = (SyntaxError, TokenError, TypeError)
        with reporting_damage("npz file", *faults), zipfile.ZipFile(path) as archive:
            self._arrays = dict(a for m in archive.infolist() for a in _arrays_in(archive, m))
        widths = {n: a.shape[1] if len(a.shape) == 2 else None for n, a in self._arrays.items()}
        super().__init__(widths, roles, options)

    def _is_readable(self, field: str) -> bool:
        array, first_chosen = self._arrays[field], self._arrays[self._places[0][0]]
        return not array.has_objects and array.shape == first_chosen.shape[:1]

    def _batches(self, fields: Sequence[str], rows: int) -> Iterator[dict[str, Any]]:
        self._check(fields)
        arrays = {name: self._load(self._arrays[name]) for name in fields}
        for start in range(0, len(arrays[fields[0]]), rows):
            yield {name: array[start : start + rows] for name, array in arrays.items()}

    def _check(self, names: Sequence[str]) -> None:
        first = self._arrays[names[0]]
        for name in names:
            array = self._arrays[name]
            if array.has_objects:
                raise InputError(
                    f"the array {name!r} holds Python objects, which are unsafe to load; save it "
                    "with astype(float) or astype(str)"
                )
            if len(array.shape) not in (1, 2):
                raise InputError(
                    f"the array {name!r} has the shape {array.shape}; give a vector or a matrix "
                    "with a row for each sample"
                )
            if array.shape[0] != first.shape[0]:
                raise InputError(
                    f"the array {names[0]!r} has {first.shape[0]:,} rows and {name!r} has "
                    f"{array.shape[0]:,}; give one row for each sample in both"
                )
        size = sum(member.file_size for member in {self._arrays[name].member for name in names})
        check_expansion(size, self._path.stat().st_size)
        if size > MAX_NPZ_BYTES:
            raise InputError(
                f"the chosen arrays take {size / 1e9:.1f} GB, past the limit of "
                f"{MAX_NPZ_BYTES / 1e9:g} GB; save them as Parquet, which is streamed"
            )

    def _load(self, array: _Array) -> Any:
        if (name := array.member.filename) not in self._loaded:
            with reporting_damage("npz file"), zipfile.ZipFile(self._path) as archive:
                file = archive.open(name)
                self._loaded[name] = npy.read_array(file, allow_pickle=False)
                file.read(1)  # The checksum is compared at the end.
        whole = self._loaded[name]
        return whole if array.position is None else whole[whole.dtype.names[array.position]]


def _arrays_in(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[tuple[str, _Array]]:
    with archive.open(member) as file:
        version, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
        raise EOFError(f"{member.filename} is shorter than its shape")
    if dtype.names is None:
        yield member.filename.removesuffix(".npy"), _Array(member, None, shape, dtype.hasobject)
    for position, name in enumerate(dtype.names or ()):
        array = _Array(member, position, shape + dtype[name].shape, dtype.hasobject)
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader of its header.
        yield name.encode("latin-1").decode() if version == 3 else name, array
