"""Reads the vectors, matrices and structured arrays of NumPy's npz files.

The arrays that hold a chosen column are loaded whole. Nothing is ever unpickled.
"""

import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

from numpy.lib import format as npy

from learnbounds.support.errors import InputError
from learnbounds.tables.files import check_expansion, reporting_damage
from learnbounds.tables.names import Roles
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.typed import FieldReader

#: The chosen arrays are refused if they would take more memory than this.
MAX_NPZ_BYTES = 4 * 10**9
# NumPy parses an array's header as a Python literal, so damage to it can raise these.
_HEADER_ERRORS = (SyntaxError, TokenError, TypeError)


class _StoredArray(NamedTuple):
    """A whole array in an npz file, or the field of a structured array that has this `position`."""

    member: zipfile.ZipInfo
    position: int | None
    shape: tuple[int, ...]
    has_objects: bool


class NpzReader(FieldReader):
    """The `TableReader` of an npz file."""

    description = "NumPy arrays"

    def __init__(self, path: Path, roles: Roles, options: ReadingOptions) -> None:
        self._path = path
        self._loaded: dict[str, Any] = {}
        self._arrays: dict[str, _StoredArray] = {}
        with reporting_damage("npz file", *_HEADER_ERRORS), zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                self._arrays |= _arrays_in(archive, member)
        widths = {
            name: array.shape[1] if len(array.shape) == 2 else None
            for name, array in self._arrays.items()
        }
        super().__init__(widths, roles, options)

    def _is_readable(self, field: str) -> bool:
        array = self._arrays[field]
        rows = self._arrays[self._columns[0].field].shape[0]
        return not array.has_objects and array.shape == (rows,)

    def _batches(self, fields: Sequence[str], rows: int) -> Iterator[dict[str, Any]]:
        self._check_shapes(fields)
        self._check_size(fields)
        arrays = {name: self._load(self._arrays[name]) for name in fields}
        for start in range(0, len(arrays[fields[0]]), rows):
            yield {name: array[start : start + rows] for name, array in arrays.items()}

    def _check_shapes(self, names: Sequence[str]) -> None:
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

    def _check_size(self, names: Sequence[str]) -> None:
        members = {self._arrays[name].member for name in names}
        size = sum(member.file_size for member in members)
        check_expansion(size, self._path.stat().st_size)
        if size > MAX_NPZ_BYTES:
            raise InputError(
                f"the chosen arrays take {size / 1e9:.1f} GB, past the limit of "
                f"{MAX_NPZ_BYTES / 1e9:g} GB; save them as Parquet, which is streamed"
            )

    def _load(self, array: _StoredArray) -> Any:
        name = array.member.filename
        if name not in self._loaded:
            with reporting_damage("npz file"), zipfile.ZipFile(self._path) as archive:
                file = archive.open(name)
                self._loaded[name] = npy.read_array(file, allow_pickle=False)
                file.read(1)  # The zip's checksum is compared only once the end is reached.
        whole = self._loaded[name]
        return whole if array.position is None else whole[whole.dtype.names[array.position]]


def _arrays_in(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, _StoredArray]:
    """By name, the array in one file of the zip, or each of its fields. Only its header is read."""
    with archive.open(member) as file:
        version, _minor_version = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
        shape, _is_fortran_order, dtype = read_header(file)
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
        raise EOFError(f"{member.filename} is shorter than its shape")
    if dtype.names is None:
        name = member.filename.removesuffix(".npy")
        return {name: _StoredArray(member, None, shape, dtype.hasobject)}
    fields = {}
    for position, name in enumerate(dtype.names):
        array = _StoredArray(member, position, shape + dtype[name].shape, dtype.hasobject)
        # Version 3 is version 2 in UTF-8, and NumPy has no public reader of its header.
        fields[name.encode("latin-1").decode() if version == 3 else name] = array
    return fields
