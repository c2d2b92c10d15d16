"""Writes a marker in place of the user's home folder, and on restoring, a home in its place.

A home path can be an axis's value or a part of a study's code, and stored cells are found by
those. So it is exchanged alike in every file, and in a way that can be undone.

Restored under another home, stored cells are reused if the files that they read are at the same
places under that home. A study whose code spells out the home is the exception. Its code then
differs, so it is computed again unless it declares a revision.

Only the home of the user who makes the archive is replaced. Other absolute paths stay as they are,
and so do relative ones. A zip that is unpacked by hand keeps the marker.
"""

import io
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from learnbounds.store.reads.inputs import reads_of
from learnbounds.store.shards import seal
from learnbounds.support.home import home_pattern

# This has the form `~name`, which a shell reads as the home of that user.
MARKER = "~author-home"
# If the home folder is a link, this stands for its target.
TARGET_MARKER = "~author-real-home"
Exchange = Callable[[str], str]


def hiding() -> Exchange:
    """Return a function that replaces this user's home folder with a marker in any text."""
    markers = {Path.home().resolve(): TARGET_MARKER, Path.home(): MARKER}
    longest_first = sorted(markers, key=lambda home: len(str(home)), reverse=True)
    patterns = {markers[home]: home_pattern(home) for home in longest_first}

    def hidden(text: str) -> str:
        for marker, pattern in patterns.items():
            text = pattern.sub(marker, text)
        return text

    return hidden


def revealed(text: str) -> str:
    """Replace the markers with the home folder of whoever restores the archive."""
    home = Path.home()
    return text.replace(MARKER, str(home)).replace(TARGET_MARKER, str(home.resolve()))


def rewrite(source: Path, target: Path, exchange: Exchange) -> bool:
    """Copy a file of the results with its texts exchanged, if that changes any. Say if it did.

    `target` has the name of `source`, in another folder.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".npz":
        return _rewrite_shard(source, target, exchange)
    if source.suffix == ".nc":
        return _rewrite_netcdf(source, target, exchange)
    text = source.read_bytes().decode(errors="surrogateescape")
    exchanged = exchange(text)
    if exchanged != text:
        target.write_bytes(exchanged.encode(errors="surrogateescape"))
    return exchanged != text


def _exchanged(value: Any, exchange: Exchange) -> Any:
    """Apply `exchange` to each text in JSON data or in an array."""
    if isinstance(value, str):
        return exchange(value)
    if isinstance(value, bytes):
        return exchange(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    if isinstance(value, dict):
        return {exchange(key): _exchanged(item, exchange) for key, item in value.items()}
    if isinstance(value, list):
        return [_exchanged(item, exchange) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "USO":
        distinct, places = np.unique(value, return_inverse=True)
        texts = np.array(_exchanged(distinct.tolist(), exchange), dtype=value.dtype.kind)
        return texts[places.ravel()].reshape(value.shape)
    return value


def _rewrite_shard(source: Path, target: Path, exchange: Exchange) -> bool:
    with zipfile.ZipFile(source) as shard:
        changed = dict(_changed_entries(shard, exchange))
        if changed:
            with zipfile.ZipFile(target, "w") as copy:
                for name in shard.namelist():
                    copy.writestr(zipfile.ZipInfo(name), changed.get(name) or shard.read(name))
                copy.comment = shard.comment
            seal(target, target.name)
    return bool(changed)


def _changed_entries(shard: zipfile.ZipFile, exchange: Exchange) -> Iterator[tuple[str, bytes]]:
    header = json.loads(shard.read("header.json"))
    exchanged = _exchanged(_without_relative_home(header), exchange)
    if exchanged != header:
        yield "header.json", json.dumps(exchanged).encode()
    for name in shard.namelist():
        if not name.endswith(".npy") or name.startswith("values/"):  # Results are all numbers.
            continue
        array = np.load(io.BytesIO(shard.read(name)))
        if array.dtype.kind not in "US":
            continue
        new = _exchanged(array, exchange)
        if np.any(new != array):
            content = io.BytesIO()
            np.save(content, new)
            yield name, content.getvalue()


def _without_relative_home(header: dict[str, Any]) -> Any:
    """Replace each relative path through the home folder, like ../../USER/a.csv, in a header.

    Earlier releases recorded such a path beside an outside file's absolute one, which replaces it.
    """
    reads = reads_of(header)
    homes = {Path.home(), Path.home().resolve()}
    absolute = {(Path(r.path).name, r.digest): r.path for r in reads if Path(r.path).is_absolute()}
    replacements = {}
    for read in reads:
        relative = Path(read.path)
        path = absolute.get((relative.name, read.digest))
        if path and read.kind == "optional" and read.path.startswith(os.pardir):
            named_homes = [home for home in homes if home.name in relative.parts]
            if any(Path(path).is_relative_to(home) for home in named_homes):
                replacements[read.path] = path
    if not replacements:
        return header
    return _exchanged(header, lambda text: replacements.get(text, text))


def _rewrite_netcdf(source: Path, target: Path, exchange: Exchange) -> bool:
    """Write a new file, since HDF5 would keep the old bytes of anything changed in place."""
    with netCDF4.Dataset(source) as old:
        old.set_auto_maskandscale(False)
        texts = list(_netcdf_texts(old))
        if _exchanged(texts, exchange) == texts:
            return False
        with netCDF4.Dataset(target, "w") as new:
            new.setncatts(_exchanged(old.__dict__, exchange))
            for name, dimension in old.dimensions.items():
                new.createDimension(name, dimension.size)
            for variable in old.variables.values():
                _copy_variable(variable, new, exchange)
    return True


def _netcdf_texts(dataset: netCDF4.Dataset) -> Iterator[str]:
    """Yield every attribute and every value that is text."""
    variables = dataset.variables.values()
    for part in (dataset, *variables):
        yield from (value for value in part.__dict__.values() if isinstance(value, str))
    for variable in variables:
        if variable.dtype is str:
            yield from np.ravel(variable[...]).tolist()


def _copy_variable(variable: Any, dataset: netCDF4.Dataset, exchange: Exchange) -> None:
    attributes = _exchanged(variable.__dict__, exchange)
    chunks = variable.chunking()
    copy = dataset.createVariable(
        variable.name,
        variable.dtype,
        variable.dimensions,
        "zlib" if variable.filters()["zlib"] else None,
        complevel=variable.filters()["complevel"],
        chunksizes=None if chunks == "contiguous" else chunks,
        fill_value=attributes.pop("_FillValue", None),
    )
    copy.setncatts(attributes)
    copy[...] = _exchanged(variable[...], exchange)
