"""Unpacks an archive as a results folder that later runs can extend."""

import tempfile
from pathlib import Path

from learnbounds.archive.reading import Archive
from learnbounds.store import layout
from learnbounds.store.atomic import PARTIAL_SUFFIX, remove_partials
from learnbounds.store.lock import locked
from learnbounds.support.errors import InputError

# A fresh clone's results folder has a README, and neither it nor a hidden file can be in the way.
_HARMLESS = "README.md"


def restore_archive(archive: Archive, results: Path) -> None:
    _check_empty(results)
    if faults := archive.faults():
        raise InputError(
            f"{archive.path} is damaged ({faults[0]}), so nothing was restored; "
            "`learnbounds verify` lists every fault"
        )
    with locked(results):
        _check_empty(results)
        remove_partials(results)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", results / layout.WORK) as scratch:
            archive.extract(archive.results_files(), Path(scratch))
            for entry in list(Path(scratch).iterdir()):
                entry.rename(results / entry.name)


def _check_empty(results: Path) -> None:
    if results.is_dir():
        names = sorted(entry.name for entry in results.iterdir() if not entry.name.startswith("."))
        if present := [name for name in names if name != _HARMLESS]:
            raise InputError(
                f"{results} is not empty (it has {present[0]}), and restore never overwrites; name "
                "a new folder with --results"
            )
