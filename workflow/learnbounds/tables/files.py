"""Tells a file's format from its bytes, and opens the text inside a compressed file or a zip."""

import bz2
import gzip
import io
import lzma
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal

from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed
from learnbounds.tables.options import option

Format = Literal["text", "parquet", "xlsx", "npz"]

MAX_EXPANSION = 500
_FREE_BYTES = 16 << 20
_CHECKED_BYTES = 64 << 20
_START_BYTES = 512
_ZIP = re.compile(rb"PK(\x03\x04|\x05\x06)")
_PARQUET = re.compile(rb"PAR1\x15")
_COMPRESSED: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY": bz2, rb"\xfd7zXZ": lzma}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an Excel workbook in the old format, or one with a password",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF5 or netCDF file",
    rb"\x93NUMPY": "a single NumPy array, which names no columns",
    rb"ARROW1\0": "an Arrow or Feather file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"(?s).{257}ustar[\0 ]": "a tar archive",
    rb"PK\x03\x04|PAR1\x15": "an archive, workbook or Parquet file that was packed again",
}
_NOT_A_TABLE = re.compile(r"(^|/)(\.|__MACOSX/|readme|licen[cs]e|thumbs\.db)|/$", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".dat", ".data", ".txt")
# A flipped bit in a zip's header can also seem to ask for a password or an unknown method.
_DAMAGE = (
    *(EOFError, OSError, RuntimeError, ValueError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error),
)


@contextmanager
def reporting_damage(what: str, *others: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaint about a file's bytes into an `InputError`."""
    faults: tuple[type[BaseException], ...] = (*_DAMAGE, *others)
    try:
        yield
    except (InputError, PermissionError):
        raise
    except faults as error:
        reason = " ".join(str(error).split())[:120] or "it ends too soon"
        if "password required" in str(error):
            raise InputError("the zip has a password, or is damaged; unpack it first") from None
        raise InputError(f"the {what} is damaged ({reason}); copy or save it again") from None


def find_format(path: Path) -> Format:
    """By the content, whatever the file's name. Packed text counts as text."""
    try:
        if path.is_dir():
            return "parquet"
        if not path.is_file():
            found = "this is a pipe or a device" if path.exists() else "there is no such file"
            raise InputError(f"{found}; give the path of a table's file")
        with path.open("rb") as file:
            start = file.read(_START_BYTES)
    except OSError as error:
        raise InputError(f"it cannot be opened ({error.strerror}); check the path") from None
    if _PARQUET.match(start):
        return "parquet"
    if not _ZIP.match(start):
        return "text"
    with reporting_damage("zip"), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names:
        return "xlsx"
    if "xl/workbook.bin" in names or {"mimetype", "content.xml"} <= set(names):
        raise InputError("this workbook is not in the xlsx format; save it as xlsx or CSV")
    return "npz" if names and all(name.endswith(".npy") for name in names) else "text"


def parquet_parts(path: Path) -> list[Path]:
    """The file itself, or those of a folder as Spark, Dask and Arrow write it, in natural order."""
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").exists():
        raise InputError("this Delta table may hold deleted rows; export it as Parquet")
    names = (part.relative_to(path).as_posix() for part in path.rglob("*") if part.is_file())
    found = [name for name in names if not re.search(r"(?i)(^|/)([._][^=/]*(/|$)|readme)", name)]
    if not found:
        raise InputError("this folder holds no Parquet file; give the path of a table's file")
    found.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    for name in found:
        if find_format(path / name) != "parquet":
            raise InputError(
                f"this is a folder, and {name!r} in it is no Parquet file; remove it, or give the "
                "path of a table's file"
            )
    return [path / name for name in found]


@contextmanager
def open_bytes(path: Path, member: str | None) -> Iterator[Any]:
    """The bytes of a text file, unpacked as they are read. `member` chooses among a zip's files."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        start = file.peek(_START_BYTES)
        module = next((m for magic, m in _COMPRESSED.items() if re.match(magic, start)), None)
        if not module and not _ZIP.match(start):
            _check_is_text(start)
            yield file
            return
        with reporting_damage("compressed file"):
            if module:
                stream = stack.enter_context(module.open(file))
            else:
                archive = stack.enter_context(zipfile.ZipFile(file))
                stream = stack.enter_context(archive.open(_only_table(archive, member)))
            start = stream.peek(_START_BYTES)
        try:
            _check_is_text(start)
            yield _Unpacked(stream, file)
        except InputError:
            # Damage garbles rows before the checksum shows it, and it is the cause to name.
            with reporting_damage("compressed file"):
                for _ in range(_CHECKED_BYTES >> 20):
                    stream.read(1 << 20)
            raise


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > max(_FREE_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"it unpacks to more than {MAX_EXPANSION} times its size, which is the limit; if you "
            "trust it, unpack it or save it without compression"
        )


class _Unpacked(io.RawIOBase):
    """Watches a stream that is being unpacked from `packed`, for damage and for a bomb."""

    def __init__(self, stream: BinaryIO, packed: BinaryIO) -> None:
        self._stream, self._packed, self._size = stream, packed, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reporting_damage("compressed file"):
            data = self._stream.read(len(buffer))
        self._size += len(data)
        check_expansion(self._size, self._packed.tell())
        buffer[: len(data)] = data
        return len(data)


def _check_is_text(start: bytes) -> None:
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"this is {kind}; give the table as CSV, xlsx, Parquet or npz")


def _only_table(archive: zipfile.ZipFile, member: str | None) -> str:
    names = [name for name in archive.namelist() if not _NOT_A_TABLE.search(name)]
    if member is None:
        found = [name for name in names if name.lower().endswith(_TABLE_SUFFIXES)] or names
    else:
        found = [name for name in names if member in (name, PurePosixPath(name).name)]
    if len(found) == 1:
        return found[0]
    if not names:
        raise InputError("the zip holds no table; check that it is the right file")
    raise InputError(f"the zip holds {listed(names)}; choose one with {option('sheet', 'NAME')}")
