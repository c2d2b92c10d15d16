"""The shard file: a NumPy .npz whose zip comment is a checksum of its name and content."""

import hashlib
import json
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
from learnbounds.support.files import stamp
from learnbounds.support.fingerprint import key_of

# In a checkpoint, the column that numbers each row within its job.
ROW = "_row"
_SEAL_BYTES = 64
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
    arrays = {f"coordinates/{name}": array for name, array in coordinates.items()}
    arrays |= {f"values/{name}": array for name, array in values.items()}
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
        file.seek(-_SEAL_BYTES, 2)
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
            variables = sorted(Path(name).stem for name in names)
            for source in _FORMAT_1_SOURCES:
                recipe = key_of(1, header["function"], variables, header["arguments"], source)
                if path.name.startswith(recipe):
                    header |= {"revision": 1, "source": source}
    except Exception:  # A damaged zip can fail in almost any way.
        return {}
    return header


class Shard:
    """A shard that has passed its checksum. Arrays are read when asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self._stamp = path, stamp(path)
        if not is_intact(path):
            raise DamagedShardError(path)
        with zipfile.ZipFile(path) as archive:
            self._offsets = {e.filename[: -len(".npy")]: e.header_offset for e in archive.filelist}
        entries = [name.partition("/") for name in self._offsets]
        self.names = dict.fromkeys(name for part, _, name in entries if part == "values").keys()
        self.coordinates = {
            name: self._array(f"{part}/{name}")
            for part, _, name in entries
            if part == "coordinates"
        }

    @cached_property
    def seal(self) -> str:
        """Its checksum, which tells it from a later shard of the same name."""
        with self.path.open("rb") as file:
            file.seek(-_SEAL_BYTES, 2)
            return file.read().decode()

    def values(self, variable: str) -> NDArray[Any]:
        return self._array(f"values/{variable}")

    def _array(self, name: str) -> NDArray[Any]:
        """By its offset, since opening the zip would list all the others again."""
        with self.path.open("rb") as file:
            if stamp(self.path) != self._stamp:
                raise DamagedShardError(self.path)
            file.seek(self._offsets[name] + 26)  # The lengths of the entry's name and extra field.
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            array: NDArray[Any] = np.lib.format.read_array(file)
        return array


def _seals(path: Path, name: str) -> tuple[bytes, bytes]:
    """The seal that the file should end with, and the one that it does."""
    digest = hashlib.sha256(name.encode())
    left = path.stat().st_size - _SEAL_BYTES
    with path.open("rb") as file:
        while left > 0 and (block := file.read(min(left, 1 << 20))):
            digest.update(block)
            left -= len(block)
        return digest.hexdigest().encode(), file.read()
