"""Writes that a crash or a full disk leaves either done or not begun."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from learnbounds.store import layout

PARTIAL_SUFFIX = ".learnbounds-partial"


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder. It becomes `target` unless the block raises."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        flush(partial)
        partial.replace(target)
    finally:
        remove(partial)


def write_bytes(target: Path, content: bytes) -> None:
    with atomic_path(target) as partial:
        partial.write_bytes(content)


def flush(path: Path) -> None:
    """Wait until a file is on disk. Network file systems report a full disk only here."""
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Delete a file, a link or a whole folder, if there is one."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Clear away what killed writers left. Only the holder of the lock may call this."""
    pattern = f".*{PARTIAL_SUFFIX}"
    partials = list(folder.glob(pattern))
    for name in (*layout.ARCHIVED, layout.WORK):
        if (folder / name).is_dir():
            partials += (folder / name).rglob(pattern)
    for partial in partials:
        remove(partial)
