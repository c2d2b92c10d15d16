"""Writes a marker in place of the user's home folder, and on restoring, a home in its place.

A home path can be an axis's value or a part of a study's code, and stored cells are found by
those. So it is exchanged alike in every file, and in a way that can be undone.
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

# A shell reads `~name` as that user's home. The second is for a home that is a link.
MARKER, TARGET_MARKER = "~author-home", "~author-real-home"
Exchange = Callable[[str], str]


def hiding() -> Exchange:
    markers = {Path.home().resolve(): TARGET_MARKER, Path.home(): MARKER}
    longest_first = sorted(markers, key=lambda home: -len(str(home)))
    patterns = {markers[home]: home_pattern(home) for home in longest_first}

    def hidden(text: str) -> str:
        for marker, pattern in patterns.items():
            text = pattern.sub(marker, text)
        return text

    return hidden


def revealed(text: str) -> str:
    """With the home of whoever restores the archive."""
    home = Path.home()
    return text.replace(MARKER, str(home)).replace(TARGET_MARKER, str(home.resolve()))


def rewrite(source: Path, target: Path, exchange: Exchange) -> bool:
    """Copy a file of the results with its texts exchanged, if that changes any.

    `target` has the name of `source`, in another folder.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".npz":
        return _rewrite_shard(source, target, exchange)
    if source.suffix == ".nc":
        return _rewrite_netcdf(source, target, exchange)
    text = source.read_bytes().decode(errors="surrogateescape")
    if (exchanged := exchange(text)) != text:
        target.write_bytes(exchanged.encode(errors="surrogateescape"))
    return exchanged != text


def _exchanged(value: Any, exchange: Exchange) -> Any:
    """Each text in JSON data or in an array."""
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
    if (exchanged := _exchanged(_without_routes_home(header), exchange)) != header:
        yield "header.json", json.dumps(exchanged).encode()
    for name in shard.namelist():
        if name.endswith(".npy") and not name.startswith("values/"):  # Those are all numbers.
            array = np.load(io.BytesIO(shard.read(name)))
            if array.dtype.kind in "US" and np.any((new := _exchanged(array, exchange)) != array):
                np.save(content := io.BytesIO(), new)
                yield name, content.getvalue()


def _without_routes_home(header: dict[str, Any]) -> Any:
    """Earlier releases also named an outside file by the route to it, like ../../USER/a.csv.

    Such a route becomes the file's absolute path, which the header has too.
    """
    reads, routes = reads_of(header), {}
    homes = {Path.home(), Path.home().resolve()}
    absolute = {(Path(r.path).name, r.digest): r.path for r in reads if Path(r.path).is_absolute()}
    for read in reads:
        route = Path(read.path)
        path = absolute.get((route.name, read.digest))
        if path and read.kind == "optional" and read.path.startswith(os.pardir):
            passed = (home for home in homes if home.name in route.parts)
            if any(map(Path(path).is_relative_to, passed)):
                routes[read.path] = path
    return _exchanged(header, lambda text: routes.get(text, text)) if routes else header


def _rewrite_netcdf(source: Path, target: Path, exchange: Exchange) -> bool:
    """Into a new file, since HDF5 leaves the old bytes of what is changed in place."""
    with netCDF4.Dataset(source) as old:
        old.set_auto_maskandscale(False)
        variables = old.variables.values()
        texts = [
            *(
                v
                for part in (old, *variables)
                for v in part.__dict__.values()
                if isinstance(v, str)
            ),
            *(text for v in variables if v.dtype is str for text in np.ravel(v[...]).tolist()),
        ]
        if _exchanged(texts, exchange) == texts:
            return False
        with netCDF4.Dataset(target, "w") as new:
            new.setncatts(_exchanged(old.__dict__, exchange))
            for name, dimension in old.dimensions.items():
                new.createDimension(name, dimension.size)
            for variable in variables:
                _copy_variable(variable, new, exchange)
    return True


def _copy_variable(variable: Any, dataset: netCDF4.Dataset, exchange: Exchange) -> None:
    attributes, chunks = _exchanged(variable.__dict__, exchange), variable.chunking()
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
