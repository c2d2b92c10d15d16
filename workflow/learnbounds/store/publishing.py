"""Copies products to their stable names, and records what is published in the manifest.

A run publishes all its results together at its end, and replaces each file atomically. So a run
that fails leaves the previous results, and a notebook that has a cube open goes on reading the old
one. A published file that was edited or deleted is put back, and the edited version is kept under
edited/. If a file that learnbounds did not write has a result's name, the run is refused.
"""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from learnbounds import FORMAT_VERSION
from learnbounds.store import layout, products
from learnbounds.store.atomic import atomic_path, flush, remove
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import file_digest


@dataclass(frozen=True)
class Publication:
    """What a results folder should show.

    `files` maps each stable name to the product that holds it, and `shards` are those behind them.
    """

    results: Path
    files: Mapping[str, str]
    shards: Sequence[str]

    def completed(self, unbuilt: Collection[str] = ()) -> "Publication":
        """This publication with every file of the provenance, unless that is among the `unbuilt`.

        Only once it is built is it known which modules the cells imported late.
        """
        product = self.files.get(layout.RESOLVED_CONFIG)
        if product is None or product in unbuilt:
            return self
        names = products.checksums(self.results / product)
        return replace(self, files={**self.files, **dict.fromkeys(names, product)})

    def stale(self, unbuilt: Collection[str] = ()) -> list[str]:
        """The names that do not hold what they should, or that were published and are to go."""
        built = {name: product for name, product in self.files.items() if product not in unbuilt}
        digests = self._digests(built)
        wrong = [
            name
            for name in self.files
            if not products.has_digest(self.results / name, digests.get(name, ""))
        ]
        dropped = self._published().keys() - self.files.keys()
        return [*wrong, *sorted(dropped)]

    def is_current(self) -> bool:
        """Whether the folder shows exactly this publication."""
        try:
            return read_manifest(self.results) == self.manifest() and not self.stale()
        except (OSError, ValueError, KeyError):
            return False

    def edited(self, names: Collection[str]) -> list[str]:
        """Those of `names` that we published and someone has changed since.

        Raises `InputError` if a file that we never published is in the way.
        """
        published = self._published()
        # Each name and digest that we are known to have written.
        ours = set(published.items())
        for product in layout.hashed(self.results, layout.product("*", "*")):
            with suppress(OSError, ValueError):
                ours |= products.checksums(product).items()
        if not ours:  # Then even a file with the manifest's name is someone else's.
            names = [*names, layout.MANIFEST]
        edited = []
        for name in names:
            path = self.results / name
            if not os.path.lexists(path) or (path.is_file() and (name, file_digest(path)) in ours):
                continue
            if name not in published or path.is_dir():
                raise InputError(
                    f"{path} is in the way, and learnbounds cannot tell that it wrote it; move "
                    "it, or choose another results folder"
                )
            edited.append(name)
        return edited

    def publish(self, run: Path) -> None:
        """Make the folder show this publication.

        Every change is a rename into or out of the folder `run`. A later run removes that folder
        first, so the job of a killed run can change nothing.
        """
        manifest = self.manifest()
        stale = self.stale()
        edited = self.edited(stale)
        # Every copy is made before any rename, so a full disk changes nothing.
        copies = {
            name: self._copy(name, manifest["files"][name], run)
            for name in stale
            if name in self.files
        }
        # Until the end, the manifest lists the old and the new names, but none of their digests.
        interim = {**manifest, "files": dict.fromkeys([*stale, *self.files], "")}
        staged_interim = _staged(json.dumps(interim, indent=1), run)
        staged_manifest = _staged(json.dumps(manifest, indent=1), run)
        if manifest != read_manifest(self.results):
            _move(staged_interim, self.results / layout.MANIFEST)
        for name in stale:
            path = self.results / name
            if name in copies:
                if name in edited and path.exists():
                    self._keep_edited(name)
                _move(copies[name], path)
            elif name not in edited and path.exists():
                discard(path, run)
                with suppress(OSError):  # It goes only if it is now empty.
                    path.parent.rmdir()
        if manifest != read_manifest(self.results):
            _move(staged_manifest, self.results / layout.MANIFEST)

    def _keep_edited(self, name: str) -> None:
        """Copy a file into a folder named by its content, so that no version replaces another."""
        path = self.results / name
        with atomic_path(self.results / layout.EDITED / file_digest(path)[:8] / name) as partial:
            shutil.copyfile(path, partial)

    def _copy(self, name: str, digest: str, run: Path) -> Path:
        copy = run / uuid.uuid4().hex
        shutil.copyfile(self.results / self.files[name] / name, copy)
        flush(copy)
        if not products.has_digest(copy, digest):
            raise RuntimeError(f"{name} was altered during the run; run again")
        return copy

    def _published(self) -> dict[str, str]:
        files: dict[str, str] = read_manifest(self.results).get("files", {})
        return files

    def _digests(self, files: Mapping[str, str]) -> dict[str, str]:
        digests = {
            product: products.checksums(self.results / product) for product in set(files.values())
        }
        return {name: digests[product][name] for name, product in files.items()}

    def manifest(self) -> dict[str, Any]:
        files = self._digests(self.files)
        return {"format_version": FORMAT_VERSION, "files": files, "shards": sorted(self.shards)}


def discard(path: Path, run: Path) -> None:
    """Delete a path by moving it into the run's folder, which goes when the run ends."""
    try:
        path.rename(run / uuid.uuid4().hex)
    except OSError as error:
        if error.errno != errno.EXDEV or not run.is_dir():
            raise
        remove(path)


def _staged(text: str, run: Path) -> Path:
    path = run / uuid.uuid4().hex
    path.write_text(text, encoding="utf-8")
    flush(path)
    return path


def _move(staged: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        staged.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with atomic_path(target) as partial:  # The target's folder is on another file system.
            shutil.copyfile(staged, partial)


def read_manifest(results: Path) -> dict[str, Any]:
    """The record of the last publication, or {} if there is none that can be trusted."""
    try:
        manifest: dict[str, Any] = json.loads((results / layout.MANIFEST).read_bytes())
        is_newer = manifest["format_version"] > FORMAT_VERSION
        if not is_newer:
            names = [*manifest["files"].keys(), *manifest["shards"]]
            if not all(map(is_inside, names)):
                return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    if is_newer:
        raise InputError(
            f"{results} has format_version {manifest['format_version']}, and this release reads up "
            f"to {FORMAT_VERSION}; upgrade learnbounds"
        )
    return manifest


def is_inside(name: str) -> bool:
    """Whether a relative name stays inside its folder, and out of the hidden working folders."""
    if not isinstance(name, str) or "\0" in name or "\\" in name:
        return False
    # An absolute name has an empty first part.
    return all(part and not part.startswith(".") for part in name.split("/"))
