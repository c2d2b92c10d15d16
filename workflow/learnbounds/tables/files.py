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

#: A file that unpacks to more than this many times its size is refused as a decompression bomb.
MAX_EXPANSION = 500
# Up to this size any expansion is harmless.
_HARMLESS_BYTES = 16 << 20
# After a bad row, this much more of a compressed file is read in search of a failing checksum.
_SEARCHED_FOR_DAMAGE_BYTES = 64 << 20
_CHUNK_BYTES = 1 << 20
# Every signature below lies within this many bytes of the start.
_START_BYTES = 512
_LONGEST_REASON = 120

_ZIP = re.compile(rb"PK(\x03\x04|\x05\x06)")
_PARQUET = re.compile(rb"PAR1\x15")
_COMPRESSORS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY": bz2, rb"\xfd7zXZ": lzma}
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
# A flipped bit in a zip's header can also seem to ask for a password or an unknown method, which
# raises a RuntimeError.
_SIGNS_OF_DAMAGE = (
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
)


@contextmanager
def reporting_damage(what: str, *other_signs: type[BaseException]) -> Iterator[None]:
    """Turn a library's error about a file's bytes into an `InputError` that `what` is damaged."""
    signs: tuple[type[BaseException], ...] = (*_SIGNS_OF_DAMAGE, *other_signs)
    try:
        yield
    except (InputError, PermissionError):
        raise
    except signs as error:
        if "password required" in str(error):
            raise InputError("the zip has a password, or is damaged; unpack it first") from None
        reason = " ".join(str(error).split())[:_LONGEST_REASON] or "it ends too soon"
        raise InputError(f"the {what} is damaged ({reason}); copy or save it again") from None


def find_format(path: Path) -> Format:
    """The format of a file's content, whatever its name. Compressed text counts as text."""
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


@contextmanager
def open_bytes(path: Path, member: str | None) -> Iterator[Any]:
    """The bytes of a text file, unpacked as they are read. `member` chooses among a zip's files."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))
        start = file.peek(_START_BYTES)
        compressor = _compressor_of(start)
        if not compressor and not _ZIP.match(start):
            _check_is_text(start)
            yield file
            return
        with reporting_damage("compressed file"):
            if compressor:
                stream = stack.enter_context(compressor.open(file))
            else:
                archive = stack.enter_context(zipfile.ZipFile(file))
                stream = stack.enter_context(archive.open(_only_table(archive, member)))
            start = stream.peek(_START_BYTES)
        try:
            _check_is_text(start)
            yield _CheckedStream(stream, file)
        except InputError:
            # Damage garbles rows before the checksum shows it, so read on to find the real cause.
            with reporting_damage("compressed file"):
                for _ in range(_SEARCHED_FOR_DAMAGE_BYTES // _CHUNK_BYTES):
                    stream.read(_CHUNK_BYTES)
            raise


def check_expansion(unpacked: int, packed: int) -> None:
    """Refuse a file of `packed` bytes that unpacks to far more."""
    if unpacked > max(_HARMLESS_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"it unpacks to more than {MAX_EXPANSION} times its size, which is the limit; if you "
            "trust it, unpack it or save it without compression"
        )


class _CheckedStream(io.RawIOBase):
    """A stream that is unpacked from the file `packed`, and refuses damage or a huge expansion."""

    def __init__(self, stream: BinaryIO, packed: BinaryIO) -> None:
        self._stream = stream
        self._packed = packed
        self._size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reporting_damage("compressed file"):
            data = self._stream.read(len(buffer))
        self._size += len(data)
        check_expansion(self._size, self._packed.tell())
        buffer[: len(data)] = data
        return len(data)


def _compressor_of(start: bytes) -> Any:
    """The module that unpacks a file which starts with these bytes, or None."""
    for signature, module in _COMPRESSORS.items():
        if re.match(signature, start):
            return module
    return None


def _check_is_text(start: bytes) -> None:
    for signature, kind in _OTHER_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"this is {kind}; give the table as CSV, xlsx, Parquet or npz")


def _only_table(archive: zipfile.ZipFile, member: str | None) -> str:
    """The name of the zip's file that the user asked for, or else of its only table."""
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
