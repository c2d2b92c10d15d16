"""The shard file: a NumPy .npz whose zip comment is a checksum of its name and content.

That checksum is the shard's *seal*. A shard that is truncated, altered or renamed fails it, and is
computed again. Besides the arrays, the zip holds header.json, which says what made them: the study,
its revision, settings and source, the versions, the processor, and what the cells read.
"""

import hashlib
import json
import os
import struct
import zipfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds import FORMAT_VERSION
from learnbounds.store.atomic import atomic_path
from learnbounds.store.shard_columns import (
    ARRAYS,
    WITH_NONE,
    array_column,
    array_entries,
    as_json,
    from_json,
)
from learnbounds.support.files import stamp
from learnbounds.support.fingerprint import key_of

# In a checkpoint, the column that numbers each row within its job.
ROW = "_row"
_SEAL_BYTES = 64
_BLOCK_BYTES = 1 << 20
# The fixed part of a zip entry's header. It ends with the lengths of the two parts that follow it.
_ENTRY_HEADER = struct.Struct("<26xHH")
# Format 1 named a shard by a hash of its simulation's source. These are the released ones, whose
# numerics are revision 1.
_FORMAT_1_SOURCES = ("43a2e6b7052d0b91882a", "fd8eb7f3fa9ba9a12704", "68138b81fd435ed7e752")


class DamagedShardError(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing, truncated or altered; the next run recomputes it")


def write_shard(
    path: Path,
    header: Mapping[str, Any],
    coordinates: Mapping[str, NDArray[Any]],
    values: Mapping[str, NDArray[Any]],
) -> None:
    arrays = {}
    for name, column in coordinates.items():
        if column.dtype == object:
            arrays[f"{WITH_NONE}/{name}"] = as_json(column)
        else:
            arrays[f"coordinates/{name}"] = column
    for name, column in values.items():
        if column.dtype == object:
            arrays |= array_entries(name, column)
        else:
            arrays[f"values/{name}"] = column
    with atomic_path(path) as partial:
        # ZipInfo's fixed date makes equal shards equal files.
        with zipfile.ZipFile(partial, "w") as archive:
            described = {"format_version": FORMAT_VERSION, **header}
            archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(described))
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, array, allow_pickle=False)
            archive.comment = bytes(_SEAL_BYTES)
        seal(partial, path.name)


def seal(path: Path, name: str) -> None:
    """Write the checksum over the zip's comment, for a shard that will have this name."""
    checksum, _ = _seals(path, name)
    with path.open("r+b") as file:
        file.seek(-_SEAL_BYTES, os.SEEK_END)
        file.write(checksum)


def is_intact(path: Path) -> bool:
    try:
        computed, stored = _seals(path, path.name)
    except (FileNotFoundError, IsADirectoryError):
        return False
    return computed == stored


def read_header(path: Path) -> dict[str, Any]:
    """What a shard says of itself, before its checksum is tested. Empty if it cannot be read."""
    try:
        with zipfile.ZipFile(path) as archive:
            header: dict[str, Any] = json.loads(archive.read("header.json"))
            names = [name for name in archive.namelist() if name.startswith("values/")]
        if "arguments" in header and "revision" not in header:
            header |= _format_1_revision(path, header, names)
    except Exception:  # A damaged zip can fail in almost any way.
        return {}
    return header


def _format_1_revision(path: Path, header: Mapping[str, Any], entries: list[str]) -> dict[str, Any]:
    """The revision and source that a shard of format 1 lacks, if a released source made it."""
    variables = sorted(Path(entry).stem for entry in entries)
    for source in _FORMAT_1_SOURCES:
        recipe = key_of(1, header["function"], variables, header["arguments"], source)
        if path.name.startswith(recipe):
            return {"revision": 1, "source": source}
    return {}


class Shard:
    """A shard that has passed its checksum.

    `coordinates` are its rows, and `names` its results, which are read when they are asked for.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = stamp(path)
        if not is_intact(path):
            raise DamagedShardError(path)
        with zipfile.ZipFile(path) as archive:
            self._offsets = {
                entry.filename.removesuffix(".npy"): entry.header_offset
                for entry in archive.filelist
            }
        self.coordinates: dict[str, NDArray[Any]] = {}
        results = []
        for entry in self._offsets:
            folder, _, name = entry.partition("/")
            if folder == "coordinates":
                self.coordinates[name] = self._array(entry)
            elif folder == WITH_NONE:
                self.coordinates[name] = from_json(self._array(entry))
            elif folder in ("values", ARRAYS):
                results.append(name)
        self.names = dict.fromkeys(results).keys()

    @property
    def row_count(self) -> int:
        """The number of rows of a simulated shard."""
        return len(next(iter(self.coordinates.values())))

    @cached_property
    def seal(self) -> str:
        """Its checksum, which tells it from a later shard of the same name."""
        with self.path.open("rb") as file:
            file.seek(-_SEAL_BYTES, os.SEEK_END)
            return file.read().decode()

    def values(self, variable: str) -> NDArray[Any]:
        """One result's column, as it was given to `write_shard`."""
        if f"{ARRAYS}/{variable}" in self._offsets:
            return array_column(variable, self._array)
        return self._array(f"values/{variable}")

    def _array(self, name: str) -> NDArray[Any]:
        """Read an entry at its offset, since opening the zip would list all the others again."""
        with self.path.open("rb") as file:
            if stamp(self.path) != self._stamp:
                raise DamagedShardError(self.path)
            file.seek(self._offsets[name])
            name_bytes, extra_bytes = _ENTRY_HEADER.unpack(file.read(_ENTRY_HEADER.size))
            file.seek(name_bytes + extra_bytes, os.SEEK_CUR)
            array: NDArray[Any] = np.lib.format.read_array(file)
        return array


def _seals(path: Path, name: str) -> tuple[bytes, bytes]:
    """The seal that the file should end with, and the one that it does."""
    digest = hashlib.sha256(name.encode())
    left = path.stat().st_size - _SEAL_BYTES
    with path.open("rb") as file:
        while left > 0 and (block := file.read(min(left, _BLOCK_BYTES))):
            digest.update(block)
            left -= len(block)
        return digest.hexdigest().encode(), file.read()
