"""Products: folders of files derived from shards, named by a hash of what went into them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from learnbounds.store.atomic import atomic_path, remove
from learnbounds.support.fingerprint import file_digest

CAPTION = "caption.txt"
GRID = "grid.json"
WARNINGS = "warnings.txt"
_CHECKSUMS = "checksums.json"


@contextmanager
def building(product: Path) -> Iterator[Path]:
    """Yield a folder to fill. It gets its checksums and its name unless the block raises."""
    with atomic_path(product) as folder:
        folder.mkdir()
        yield folder
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        digests = {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
        (folder / _CHECKSUMS).write_text(json.dumps(digests))
        remove(product)


def new_file(folder: Path, name: str) -> Path:
    """The path of a file to write, whose folders are made if need be."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def checksums(product: Path) -> dict[str, str]:
    """The SHA-256 of each of a product's files, by its name."""
    digests: dict[str, str] = json.loads((product / _CHECKSUMS).read_bytes())
    return digests


def has_digest(path: Path, digest: str) -> bool:
    return path.is_file() and file_digest(path) == digest


def is_intact(product: Path) -> bool:
    try:
        digests = checksums(product)
    except (OSError, ValueError):
        return False
    return all(has_digest(product / name, digest) for name, digest in digests.items())
