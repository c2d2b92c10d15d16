"""The files that stored rows were computed from, and whether they still hold what they did.

In a shard's header, `inputs` has the digest of each pattern that the study declares, and `paths`
that of each value of a `Path` axis. `reads` has each `Read` with the rows that rest on it. `left`
has the state in which the job left those that the study itself changed.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any, Literal, NamedTuple

import numpy as np

from learnbounds.engine.declaration.study import Study
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store import layout
from learnbounds.store.reads.environment import Environment
from learnbounds.support.errors import InputError
from learnbounds.support.files import CLUTTER, content_digest, matching
from learnbounds.support.fingerprint import key_of
from learnbounds.support.paths import user_path

Header = Mapping[str, Any]
Kind = Literal["file", "optional", "size", "names", "scratch", "listing", "new"]
_NO_NAMES = {*CLUTTER, ".snakemake"}
_SQLITE_ENDINGS = ("-wal", "-shm", "-journal")


class Read(NamedTuple):
    """What a cell has learnt from a path, which is relative to the working folder or the plugin's.

    That is the content of a "file", a file's "size", or the "names" in a folder. `digest` is None
    where nothing was. An "optional" file counts only while it exists, and a "scratch" file never.

    Earlier releases also wrote "listing", for the names that match a pattern like data/*.csv, and
    "new", for an optional file that the cell's own compiled code may have written.
    """

    path: str
    base: Literal["working", "plugin"]
    digest: str | None
    kind: Kind = "file"

    def __str__(self) -> str:
        return f"the list of files in {self.path}" if self.kind == "names" else self.path

    @property
    def is_probe(self) -> bool:
        """Libraries look for many such files, which they or others may later make."""
        return self.kind == "size" and self.digest is None and self.path.startswith("~/.")


@dataclass(frozen=True)
class Folders:
    """Where a study runs. `project` holds `plugin`, and is taken to move with it."""

    working: Path
    plugin: Path
    project: Path
    results: Path

    @classmethod
    def of(cls, sweep: Sweep, results: Path) -> "Folders":
        plugin = _plugin_folder(sweep.study) or sweep.folder
        project = sweep.folder if plugin.is_relative_to(sweep.folder) else plugin
        return cls(Path.cwd(), plugin, project, results.resolve())

    @cached_property
    def published(self) -> set[Path]:
        """What a run writes."""
        names = (*layout.ARCHIVED, layout.WORK, layout.LOGS, layout.EDITED)
        holds_project = any(f.is_relative_to(self.results) for f in (self.project, self.working))
        return {self.results / name for name in names} if holds_project else {self.results}

    def place_of(self, read: Read) -> Path:
        if read.path.startswith("~/"):
            return user_path(read.path)
        return (self.working if read.base == "working" else self.plugin) / read.path


@dataclass(frozen=True)
class Changes:
    """How the files of a shard differ today: by index in `reads`, and by value of a `Path` axis."""

    reads: list[int] = field(default_factory=list)
    paths: dict[str, list[str]] = field(default_factory=dict)


class Files:
    """Files as they are now. Each is looked at once."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self._states: dict[tuple[str, ...], str | None] = {}

    def state(self, read: Read) -> str | None:
        if (key := (read.path, read.base, read.kind)) not in self._states:
            self._states[key] = state_of(str(self.folders.place_of(read)), read.kind, self.folders)
        return self._states[key]

    def has_changed(self, read: Read) -> bool:
        now = self.state(read)
        return now != read.digest and (now is not None or read.kind not in ("optional", "new"))

    def changed_reads(self, header: Header, scratch: Collection[str] = ()) -> list[int]:
        """By index, less the probes and what the study writes. Those only raise a doubt."""
        written = {read.path for read in left_of(header)}
        return [
            index
            for index, read in enumerate(reads_of(header))
            if not (read.path in written or read.is_probe)
            and not (read.kind == "new" and read.path in scratch)
            and self.has_changed(read)
        ]


class Inputs(Files):
    """All that a study may rest on, as it is now."""

    def __init__(self, study: Study, folders: Folders) -> None:
        super().__init__(folders)
        self.study = study
        self._paths: dict[tuple[str, str], dict[str, str]] = {}

    @cached_property
    def surroundings(self) -> Environment:
        return Environment.now()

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
        paths = {}
        for axis in sweep.folders:
            stored, now = header.get("paths", {}).get(axis, {}), self.paths(sweep, axis)
            if changed := [name for name, digest in stored.items() if now.get(name) != digest]:
                paths[axis] = changed
        return Changes(self.changed_reads(header, scratch), paths)


def state_of(place: str, kind: Kind, folders: Folders) -> str | None:
    """What a read of this kind would learn now."""
    try:
        if kind == "size":
            return _size(place)
        if kind == "names":
            entries = (e for e in Path(place).resolve().iterdir() if e not in folders.published)
            names = {entry.name for entry in entries} - _NO_NAMES
            return key_of(sorted(name for name in names if not is_sqlites(name, names)))
        if kind == "listing":
            pattern = Path(place)
            shown = (path for path in pattern.parent.iterdir() if not path.name.startswith("."))
            return key_of(sorted(path.name for path in shown if f"*{path.suffix}" == pattern.name))
        if place.endswith("-wal") and not Path(place).stat().st_size:
            return None  # Any reader of an SQLite database may leave an empty log.
        return content_digest(place)
    except OSError:
        return None


def is_sqlites(name: str, databases: Collection[str]) -> bool:
    """Whether it is one of the files that SQLite keeps beside a database."""
    return name.endswith(_SQLITE_ENDINGS) and name.rpartition("-")[0] in databases


def generation_of(header: Header) -> int:
    """The shards of one run are a generation. Where two have a row, the later one counts."""
    return int(header.get("generation", 0))


def reads_of(header: Header) -> list[Read]:
    return [Read(*read) for read, _ in header.get("reads", ())]


def left_of(header: Header) -> list[Read]:
    return [Read(*read) for read in header.get("left", ())]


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


def _size(place: str) -> str:
    """With a link's target, since a study may go on by that name."""
    path = Path(place)
    link = f" by way of {key_of(str(path.readlink()))}" if path.is_symlink() else ""
    status = path.stat()
    if S_ISREG(status.st_mode):
        return f"{status.st_size} bytes{link}"
    return f"{'folder' if S_ISDIR(status.st_mode) else 'special file'}{link}"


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
