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
from typing import Any

from learnbounds.support.caches import cache_folder, save_cache
from learnbounds.support.fingerprint import file_digest, key_of
from learnbounds.support.paths import user_path

CLUTTER = {".DS_Store", ".git", ".ipynb_checkpoints", "__pycache__"}
# A folder's digests are remembered between processes once this much of it has been read.
_WORTH_REMEMBERING = 1 << 20
# For each folder, how many bytes this process has read to digest them.
_bytes_read: dict[str, int] = {}


def natural_key(name: str) -> tuple[list[Any], str]:
    """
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


def stamp(path: str | Path) -> list[int] | None:
    """What any change to a file alters, even one that restores its size and modification time."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return [status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def content_digest(path: str | Path) -> str | None:
    """A file's SHA-256, or a hash of all the files in a folder. None if there is neither.

    A file is read again only when its stamp has changed.
    """
    folder, name = os.path.split(os.path.abspath(path))  # noqa: PTH100 - a link may be repointed.
    if (before := stamp(path)) is None:
        return None
    mode, _, size, _, changed = before
    if S_ISDIR(mode):
        entries = (entry for entry in Path(path).iterdir() if entry.name not in CLUTTER)
        return key_of({entry.name: content_digest(entry) for entry in entries})
    if not S_ISREG(mode):
        return None
    known = _remembered(folder)
    if name in known and known[name][0] == before:
        return str(known[name][1])
    # A write within the same tick of the file system's clock would leave the stamp as it is.
    is_settled = time.time_ns() - changed > (5e7 if changed % 10**9 else 2e9)
    digest = file_digest(Path(path))
    if is_settled and stamp(path) == before:
        known[name] = [before, digest]
        _bytes_read[folder] = _bytes_read.get(folder, 0) + size
    return digest


@cache
def _remembered(folder: str) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if path := _memory_of(folder):
            return dict(json.loads(path.read_bytes()))
    return {}


@atexit.register
def remember_digests() -> None:
    for folder in [folder for folder, size in _bytes_read.items() if size >= _WORTH_REMEMBERING]:
        del _bytes_read[folder]
        with suppress(OSError):
            if path := _memory_of(folder):
                save_cache(path, _remembered(folder))


def _memory_of(folder: str) -> Path | None:
    caches = _cache_folder()
    return caches and caches / f"digests-{key_of(folder)}.json"


_cache_folder = cache(cache_folder)
