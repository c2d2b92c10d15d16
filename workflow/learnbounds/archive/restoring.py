"""Unpacks an archive as a results folder that later runs can extend.

The archive is verified first. Restoring never overwrites a file, writes outside the results folder
or runs anything from the archive. The next run rebuilds the cubes, plots and report.
"""

import json
import tempfile
from pathlib import Path

from learnbounds.archive.reading import HOME_HIDDEN, Archive
from learnbounds.store import layout
from learnbounds.store.atomic import PARTIAL_SUFFIX, remove_partials
from learnbounds.store.lock import locked
from learnbounds.store.publishing import read_manifest
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import file_digest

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
        _check_empty(results)  # Another process may have filled it before the lock was taken.
        remove_partials(results)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", results / layout.WORK) as scratch:
            archive.extract(archive.results_files(), Path(scratch))
            if rewritten := archive.files_with_home():
                _update_manifest(Path(scratch), rewritten)
            for entry in list(Path(scratch).iterdir()):
                entry.rename(results / entry.name)


def _update_manifest(folder: Path, rewritten: set[str]) -> None:
    """Record the digests of the files that got this user's home, or they would seem edited."""
    if manifest := read_manifest(folder):
        del manifest[HOME_HIDDEN]
        for name in rewritten & manifest["files"].keys():
            manifest["files"][name] = file_digest(folder / name)
        (folder / layout.MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def _check_empty(results: Path) -> None:
    if results.is_dir():
        names = sorted(entry.name for entry in results.iterdir() if not entry.name.startswith("."))
        if present := [name for name in names if name != _HARMLESS]:
            raise InputError(
                f"{results} is not empty (it has {present[0]}), and restore never overwrites; name "
                "a new folder with --results"
            )
