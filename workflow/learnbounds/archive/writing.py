"""Zips the published results as a BagIt bag whose payload is an RO-Crate."""

import logging
import re
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import bagit
from rocrate.rocrate import ROCrate

import learnbounds
from learnbounds.archive.contents import choose_contents
from learnbounds.archive.reading import FORMAT_VERSION, VERSION_TAG
from learnbounds.archive.withdrawn import refuse_withdrawn
from learnbounds.store import layout, products, shards
from learnbounds.store.atomic import PARTIAL_SUFFIX, atomic_path
from learnbounds.store.publishing import read_manifest
from learnbounds.support.errors import InputError

_NO_LICENSE = "Not stated for the results. The workflow source is under the MIT licence."
# Listed here, since `mimetypes` asks the host. Any other file is source or notes, so plain text.
_MEDIA_TYPES = {
    ".cff": "application/yaml",
    ".csv": "text/csv",
    ".eps": "application/postscript",
    ".html": "text/html",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".json": "application/json",
    ".md": "text/markdown",
    ".nc": "application/x-netcdf",
    ".npz": "application/zip",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".py": "text/x-python",
    ".svg": "image/svg+xml",
    ".tif": "image/tiff",
    ".tiff": "image/tiff",
    ".toml": "application/toml",
    ".yaml": "application/yaml",
}


def write_archive(
    results: Path,
    target: Path,
    license_name: str | None = None,
    leave_out: Collection[str] = (),
    allow: Collection[str] = (),
) -> str:
    """Archive what the last finished run published, and return a list of the user's files in it.

    The caller holds the folder's lock. Of the user's files, those in `leave_out` are not packed,
    and those in `allow` are not scanned for credentials.
    """
    manifest = _checked_manifest(results)
    with (
        atomic_path(target) as partial,
        tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", target.parent.absolute()) as scratch,
    ):
        contents = choose_contents(results, manifest, Path(scratch), leave_out, allow)
        bag = Path(scratch, "bag")
        _crate(results, contents.files, license_name).write(bag)
        logging.getLogger("bagit").setLevel(logging.WARNING)
        tags = {VERSION_TAG: str(FORMAT_VERSION), "learnbounds_version": learnbounds.__version__}
        bagit.make_bag(str(bag), tags, checksums=["sha256"])
        with zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
        ) as archive:
            for path in sorted(path for path in bag.rglob("*") if path.is_file()):
                archive.write(path, _folder_name(target) / path.relative_to(bag))
    return contents.summary()


def _folder_name(target: Path) -> Path:
    """Name the folder that the zip unpacks into after the zip, if every system allows that name."""
    return Path(target.stem if re.fullmatch(r"\w([\w .+-]*\w)?", target.stem) else "archive")


def _checked_manifest(results: Path) -> Mapping[str, Any]:
    manifest = read_manifest(results)
    if not manifest:
        raise InputError(f"{results} holds no finished run; start one with `learnbounds run`")
    faults = [
        name
        for name, digest in manifest["files"].items()
        if not products.has_digest(results / name, digest)
    ]
    faults += [name for name in manifest["shards"] if not shards.is_intact(results / name)]
    if faults:
        raise InputError(
            f"{results / faults[0]} is missing or has changed since the last finished run; "
            "`learnbounds run` repairs it"
        )
    refuse_withdrawn(results, manifest)
    return manifest


def _crate(results: Path, files: Mapping[str, Path], license_name: str | None) -> ROCrate:
    crate = ROCrate()
    crate.name = "Results of a learnbounds sweep"
    crate.description = (
        "Sample complexity bounds and learning coefficients as netCDF cubes, with the shards, "
        f"config and source that made them. Start with {layout.REPORT}."
    )
    crate.license = license_name or _NO_LICENSE
    for name, path in files.items():
        properties = {
            "name": name,
            "contentSize": str(path.stat().st_size),
            "encodingFormat": _MEDIA_TYPES.get(path.suffix, "text/plain"),
        }
        if path.name == "Snakefile":
            language = {"lang": "snakemake", "lang_version": _snakemake_version(results)}
            crate.add_workflow(path, name, main=True, properties=properties, **language)
        else:
            crate.add_file(path, name, properties=properties)
    return crate


def _snakemake_version(results: Path) -> str:
    """Return the version that made the results, or only its series if a conda job saw none."""
    pins = (results / layout.PROVENANCE / "requirements.txt").read_text(encoding="utf-8")
    found = re.search(r"^snakemake==(\S+)", pins, re.MULTILINE)
    return found.group(1) if found else "9"
