"""Where caches go, on machines whose home folder may be read-only or missing."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from learnbounds.support.paths import user_path


def cache_folder(preferred: Path | None = None) -> Path | None:
    """A folder that only this user writes to: `preferred`, the usual one, or a temporary one."""
    usual = Path(platformdirs.user_cache_dir("learnbounds"))
    for folder in filter(None, (preferred, usual)):
        if _is_own(folder):
            return folder
    temporary = Path(tempfile.gettempdir(), f"learnbounds-{os.getuid()}")
    return temporary if _is_own(temporary) else None


def save_cache(path: Path, content: object) -> None:
    """Write JSON, whole or not at all. A cache that cannot be written costs only time."""
    partial = path.with_suffix(f".{os.getpid()}")
    with suppress(OSError):
        partial.write_text(json.dumps(content))
        partial.replace(path)


def rehouse_caches() -> None:
    """Move other packages' folders out of a home that cannot be written to.

    Snakemake would fail, and Matplotlib would warn and list the fonts again in every process.
    """
    if not can_write(platformdirs.user_cache_path("snakemake")) and (folder := cache_folder()):
        os.environ["XDG_CACHE_HOME"] = str(folder)
    if not all(map(can_write, _matplotlib_folders())) and (folder := cache_folder()):
        os.environ["MPLCONFIGDIR"] = str(folder / "matplotlib")


def _matplotlib_folders() -> list[Path]:
    """The folders that Matplotlib would write to, found without its slow import."""
    if chosen := os.environ.get("MPLCONFIGDIR"):
        return [Path(chosen).absolute()]
    if sys.platform == "linux":
        return [
            platformdirs.user_config_path("matplotlib"),
            platformdirs.user_cache_path("matplotlib"),
        ]
    return [user_path("~/.matplotlib")]


def can_write(folder: Path, mode: int = 0o777) -> bool:
    """Whether the folder, made if need be, takes a new file. Permissions alone do not tell."""
    if not folder.is_absolute():  # A user without a home gets `~/.cache` unexpanded.
        return False
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _is_own(folder: Path) -> bool:
    # Caches hold machine code, so another user's folder will not do.
    return can_write(folder, 0o700) and folder.lstat().st_uid == os.getuid()
