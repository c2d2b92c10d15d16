"""Users' files: which ones a pattern names, and a digest of what they hold."""

import atexit
import glob
import json
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any, NamedTuple

from learnbounds.support.caches import cache_folder, save_cache
from learnbounds.support.fingerprint import file_digest, key_of
from learnbounds.support.paths import user_path

# These names are no part of a folder's content.
CLUTTER = {".DS_Store", ".git", ".ipynb_checkpoints", "__pycache__"}
# A folder's digests are remembered between processes once this many bytes of it have been read.
_WORTH_REMEMBERING = 1 << 20
# A write within one tick of the file system's clock leaves a file's times as they are. So a digest
# is remembered only for a file that has been still for longer: this long, in nanoseconds,
_FINE_TICK_NS = 50_000_000
# or this long where times are whole seconds.
_COARSE_TICK_NS = 2_000_000_000
# For each folder, how many bytes this process has read to digest its files.
_bytes_read: dict[str, int] = {}


class Stamp(NamedTuple):
    """What any change to a file alters, even one that restores its size and modification time."""

    mode: int
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def natural_key(name: str) -> tuple[list[Any], str]:
    """A key that sorts the numbers inside names by their values.

    >>> sorted(["step_10", "step_2"], key=natural_key)
    ['step_2', 'step_10']
    """
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def matching(pattern: str, folder: Path) -> list[str]:
    """The paths that a path or glob names, as written and in natural order."""
    path = user_path(pattern)
    if (folder / path).exists():
        return [pattern]
    found = glob.glob(str(path), root_dir=folder, recursive=True)  # noqa: PTH207 - keeps them relative.
    return sorted((name for name in found if (folder / name).exists()), key=natural_key)


def stamp(path: str | Path) -> Stamp | None:
    """None if there is no such file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return Stamp(
        status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


def content_digest(path: str | Path) -> str | None:
    """A file's SHA-256, or a hash of all the files in a folder. None if there is neither.

    A file is read again only when its stamp has changed, so an unchanged run reads no large file.
    """
    before = stamp(path)
    if before is None:
        return None
    if S_ISDIR(before.mode):
        entries = (entry for entry in Path(path).iterdir() if entry.name not in CLUTTER)
        return key_of({entry.name: content_digest(entry) for entry in entries})
    if not S_ISREG(before.mode):
        return None
    folder, name = os.path.split(os.path.abspath(path))  # noqa: PTH100 - a link may be repointed.
    known = _remembered(folder)
    if name in known:
        known_stamp, known_digest = known[name]
        if tuple(known_stamp) == before:
            return str(known_digest)
    was_still = _is_still(before)
    digest = file_digest(Path(path))
    if was_still and stamp(path) == before:
        known[name] = [before, digest]
        _bytes_read[folder] = _bytes_read.get(folder, 0) + before.size
    return digest


def _is_still(file: Stamp) -> bool:
    """Whether any further write would change this stamp."""
    has_whole_seconds = file.changed_ns % 10**9 == 0
    tick = _COARSE_TICK_NS if has_whole_seconds else _FINE_TICK_NS
    return time.time_ns() - file.changed_ns > tick


@cache
def _remembered(folder: str) -> dict[str, Any]:
    """The stamp and digest of each known file in a folder, by its name."""
    with suppress(OSError, ValueError):
        if path := _cache_file(folder):
            return dict(json.loads(path.read_bytes()))
    return {}


@atexit.register
def remember_digests() -> None:
    """Save the digests that were costly to compute, for other processes."""
    costly = [folder for folder, size in _bytes_read.items() if size >= _WORTH_REMEMBERING]
    for folder in costly:
        del _bytes_read[folder]
        with suppress(OSError):
            if path := _cache_file(folder):
                save_cache(path, _remembered(folder))


def _cache_file(folder: str) -> Path | None:
    caches = _cache_folder()
    return caches / f"digests-{key_of(folder)}.json" if caches else None


_cache_folder = cache(cache_folder)
