"""Copies products to their stable names, and records what is published in the manifest."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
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
        """With all of the provenance, once it is built. Only then are late imports known."""
        product = self.files.get(layout.RESOLVED_CONFIG)
        if product is None or product in unbuilt:
            return self
        names = products.checksums(self.results / product)
        return replace(self, files={**self.files, **dict.fromkeys(names, product)})

    def stale(self, unbuilt: Collection[str] = ()) -> list[str]:
        """The names that do not hold what they should, or that were published and are to go."""
        built = {n: product for n, product in self.files.items() if product not in unbuilt}
        digests = self._digests(built)
        wrong = [
            n for n in self.files if not products.has_digest(self.results / n, digests.get(n, ""))
        ]
        return [*wrong, *sorted(self._published().keys() - self.files.keys())]

    def is_current(self) -> bool:
        try:
            return read_manifest(self.results) == self.manifest() and not self.stale()
        except (OSError, ValueError, KeyError):
            return False

    def edited(self, names: Collection[str]) -> list[str]:
        """Those of `names` that we published and someone has changed since.

        Raises `InputError` if a file that we never published is in the way.
        """
        published, known = self._published(), set(self._published().items())
        for product in layout.hashed(self.results, layout.product("*", "*")):
            with suppress(OSError, ValueError):
                known |= products.checksums(product).items()
        if not published and not known:
            names = [*names, layout.MANIFEST]
        changed = []
        for name in names:
            path = self.results / name
            if os.path.lexists(path) and not (
                path.is_file() and (name, file_digest(path)) in known
            ):
                if name not in published or path.is_dir():
                    raise InputError(
                        f"{path} is in the way, and learnbounds cannot tell that it wrote it; move "
                        "it, or choose another results folder"
                    )
                changed.append(name)
        return changed

    def publish(self, run: Path) -> None:
        """Every change is a rename into or out of the folder `run`.

        A later run removes that folder first, so the job of a killed run can change nothing.
        """
        manifest, stale = self.manifest(), self.stale()
        edited = self.edited(stale)
        # Every copy is made before any rename, so a full disk changes nothing.
        copies = {n: self._copy(n, manifest["files"][n], run) for n in stale if n in self.files}
        # Until the end, the manifest owns the old and the new names and vouches for neither.
        interim = {**manifest, "files": dict.fromkeys([*stale, *self.files], "")}
        first, last = (_staged(json.dumps(m, indent=1), run) for m in (interim, manifest))
        if manifest != read_manifest(self.results):
            _move(first, self.results / layout.MANIFEST)
        for name in stale:
            path = self.results / name
            if name in copies:
                if name in edited and path.exists():
                    aside = self.results / layout.EDITED / file_digest(path)[:8] / name
                    with atomic_path(aside) as partial:
                        shutil.copyfile(path, partial)
                _move(copies[name], path)
            elif name not in edited and path.exists():
                discard(path, run)
                with suppress(OSError):
                    path.parent.rmdir()
        if manifest != read_manifest(self.results):
            _move(last, self.results / layout.MANIFEST)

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
        digests = {p: products.checksums(self.results / p) for p in set(files.values())}
        return {name: digests[product][name] for name, product in files.items()}

    def manifest(self) -> dict[str, Any]:
        files = self._digests(self.files)
        return {"format_version": FORMAT_VERSION, "files": files, "shards": sorted(self.shards)}


def discard(path: Path, run: Path) -> None:
    """Delete by way of the run's folder, which goes when the run ends."""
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
        newer = manifest["format_version"] > FORMAT_VERSION
        if not newer and not all(map(is_inside, [*manifest["files"].keys(), *manifest["shards"]])):
            return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    if newer:
        raise InputError(
            f"{results} has format_version {manifest['format_version']}, and this release reads up "
            f"to {FORMAT_VERSION}; upgrade learnbounds"
        )
    return manifest


def is_inside(name: str) -> bool:
    """Whether a relative name stays inside its folder, and out of the hidden working folders."""
    parts = name.split("/") if isinstance(name, str) else [""]
    plain = all(part and not part.startswith(".") and "\\" not in part for part in parts)
    return plain and "\0" not in name and not PurePosixPath(name).is_absolute()
