"""The files that stored rows were computed from, and whether they still hold what they did.

A shard's header has three records. `inputs` has the digest of each pattern that the study declares,
`paths` that of each value of a `Path` axis, and `reads` each `Read` with the rows that rest on it.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from learnbounds.engine.study import Study
from learnbounds.engine.sweep import Sweep
from learnbounds.support.errors import InputError
from learnbounds.support.files import content_digest, matching
from learnbounds.support.fingerprint import key_of
from learnbounds.support.paths import user_path

Header = Mapping[str, Any]


class Read(NamedTuple):
    """A file that a cell opened. `path` is relative to the working folder or to the plugin's.

    The digest of a missing file is None. A "listing" is the names in a folder that have one suffix,
    like data/*.csv. A file that is "optional" counts only while it exists, and so does one that is
    "new", which was written during the cell, perhaps by the cell's own compiled code.
    """

    path: str
    base: Literal["working", "plugin"]
    digest: str | None
    kind: Literal["file", "listing", "optional", "new"] = "file"


@dataclass(frozen=True)
class Folders:
    """Where a study runs. `project` holds `plugin`, and is taken to move with it."""

    working: Path
    plugin: Path
    project: Path

    @classmethod
    def of(cls, sweep: Sweep, working: Path | None = None) -> "Folders":
        plugin = _plugin_folder(sweep.study) or sweep.folder
        project = sweep.folder if plugin.is_relative_to(sweep.folder) else plugin
        return cls(working or Path.cwd(), plugin, project)

    def place_of(self, read: Read) -> Path:
        return (self.working if read.base == "working" else self.plugin) / read.path


@dataclass(frozen=True)
class Changes:
    """How the files of a shard differ today.

    `reads` are the indices of those that have changed. For each `Path` axis, `paths` maps a stored
    value to the sweep's file that has its content now, or to "" if none has.
    """

    reads: list[int] = field(default_factory=list)
    paths: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def has_renames(self) -> bool:
        return any(new for renamed in self.paths.values() for new in renamed.values())


class Inputs:
    """A study's files as they are now. Each is looked at once."""

    def __init__(self, study: Study, folders: Folders) -> None:
        self.study, self.folders = study, folders
        self._digests: dict[tuple[str, ...], str | None] = {}
        self._paths: dict[tuple[str, str], dict[str, str]] = {}

    @cached_property
    def declared(self) -> dict[str, str]:
        assert self.study.simulation is not None
        digests = declared_digests(self.study.simulation.inputs, self.folders.plugin)
        for pattern in (pattern for pattern, digest in digests.items() if not digest):
            raise InputError(
                f"{self.study.name}: no file matches {pattern!r} of inputs=; give a path relative "
                f"to {self.folders.plugin}"
            )
        return digests

    def paths(self, sweep: Sweep, axis: str) -> dict[str, str]:
        """The digest of each value of a `Path` axis."""
        if (sweep.name, axis) not in self._paths:
            names = filter(None, sweep.grid.values[axis].ravel().tolist())
            self._paths[sweep.name, axis] = {n: _digest(sweep.folder / user_path(n)) for n in names}
        return self._paths[sweep.name, axis]

    def changed_declarations(self, header: Header) -> list[str]:
        stored = header.get("inputs", {})
        return [name for name, digest in self.declared.items() if stored.get(name) != digest]

    def changes(self, header: Header, sweep: Sweep, scratch: Collection[str]) -> Changes:
        """`scratch` names the "new" files that the study is known to write itself."""
        reads = [
            index
            for index, read in enumerate(reads_of(header))
            if not (read.kind == "new" and read.path in scratch) and self._has_changed(read)
        ]
        paths = {}
        for axis in sweep.folders:
            stored, now = header.get("paths", {}).get(axis, {}), self.paths(sweep, axis)
            moved = [name for name, digest in stored.items() if now.get(name) != digest]
            if moved:
                free = defaultdict(list)
                for name in (name for name, digest in now.items() if stored.get(name) != digest):
                    free[now[name]].append(name)
                paths[axis] = {name: _take_likest(name, free[stored[name]]) for name in moved}
        return Changes(reads, paths)

    def _has_changed(self, read: Read) -> bool:
        if (key := (read.path, read.base)) not in self._digests:
            place = self.folders.place_of(read)
            try:
                digest = listing_digest(place) if read.kind == "listing" else content_digest(place)
            except OSError:
                digest = None
            self._digests[key] = digest
        now = self._digests[key]
        return now != read.digest and (now is not None or read.kind in ("file", "listing"))


def reads_of(header: Header) -> list[Read]:
    return [Read(*read) for read, _ in header.get("reads", ())]


def rests_on(header: Header, indices: Collection[int], rows: Any) -> Any:
    """Which of a job's `rows`, by number, rest on any of the reads at `indices`."""
    starts_and_stops = np.zeros(rows.max() + 2, dtype=np.int64)
    for start, stop in (span for index in indices for span in header["reads"][index][1]):
        starts_and_stops[min(start, rows.max() + 1)] += 1
        starts_and_stops[min(stop, rows.max() + 1)] -= 1
    return np.cumsum(starts_and_stops)[rows] > 0


def declared_digests(patterns: Collection[str], folder: Path) -> dict[str, str]:
    """Empty for a pattern that matches nothing."""
    digests = {}
    for pattern in patterns:
        found = {name: _digest(folder / user_path(name)) for name in matching(pattern, folder)}
        named = sorted((Path(name).name, digest) for name, digest in found.items())
        digests[pattern] = found.get(pattern, key_of(named) if found else "")
    return digests


def listing_digest(pattern: Path) -> str:
    names = (path for path in pattern.parent.iterdir() if not path.name.startswith("."))
    return key_of(sorted(path.name for path in names if f"*{path.suffix}" == pattern.name))


def library_versions(modules: Collection[str] | None = None) -> dict[str, str]:
    """The installed packages, or those of them that provide these top-level modules."""
    return {
        name: version
        for name, (version, folder) in _installed().items()
        if modules is None or name in modules or not _modules_in(folder).isdisjoint(modules)
    }


@cache
def _installed() -> dict[str, tuple[str, Path]]:
    """By the names of their folders, since `importlib.metadata` would slow every run."""
    folders = (found for entry in sys.path[::-1] for found in Path(entry).glob("*-*.dist-info"))
    return {f.stem.split("-")[0].lower(): (f.stem.split("-")[1], f) for f in folders}


def _modules_in(folder: Path) -> set[str]:
    listing = folder / "top_level.txt"
    return set(listing.read_text(encoding="utf-8").split() if listing.is_file() else ())


def _take_likest(name: str, equal_files: list[str]) -> str:
    namesakes = (other for other in equal_files if Path(other).name == Path(name).name)
    if likest := next(chain(namesakes, equal_files), ""):
        equal_files.remove(likest)
    return likest


def _digest(path: Path) -> str:
    try:
        return content_digest(path) or ""
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; let the study read it") from None


def _plugin_folder(study: Study) -> Path | None:
    if study.place is None:
        return None
    if Path(study.place).is_absolute():
        return Path(study.place).parent
    return Path(os.path.commonpath([Path(file).parent for file in study.files]))
