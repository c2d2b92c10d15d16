"""The files that stored rows were computed from, and whether they still hold what they did.

A shard's header records them under four keys:

- `inputs` has the digest of each pattern that the study declares;
- `paths` has the digest of each value of each `Path` axis;
- `reads` has each `Read`, with the spans of rows that depend on it;
- `left` has the state in which the job left the files that the study itself changed.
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
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError
from learnbounds.support.files import CLUTTER, content_digest, matching
from learnbounds.support.fingerprint import key_of
from learnbounds.support.paths import user_path

Header = Mapping[str, Any]
Kind = Literal["file", "optional", "size", "names", "scratch", "listing", "new"]
_IGNORED_NAMES = {*CLUTTER, ".snakemake"}
_SQLITE_SUFFIXES = ("-wal", "-shm", "-journal")


class Read(NamedTuple):
    """What a cell has learnt from a path.

    A relative `path` starts in the `base` folder. `digest` is None if nothing was there, and
    otherwise depends on the `kind`:

    - "file" is a file's content;
    - "optional" is the same, but counts only while the file exists;
    - "size" is a file's size, or the fact that the path is a folder, and where a link leads;
    - "names" are the names in a folder;
    - "scratch" marks a file that the study overwrites before it reads it, and never counts.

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
    def is_missing_dotfile(self) -> bool:
        """Whether it is a vain look for a hidden file in the home folder.

        Libraries look for many such files, which they or others may later make.
        """
        return self.kind == "size" and self.digest is None and self.path.startswith("~/.")


@dataclass(frozen=True)
class Folders:
    """Where a study runs. `project` holds the `plugin` folder, and is taken to move with it."""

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
        """What a run writes: the results folder, or only parts if the project lies inside it."""
        if any(folder.is_relative_to(self.results) for folder in (self.project, self.working)):
            names = (*layout.ARCHIVED, layout.WORK, layout.LOGS, layout.EDITED)
            return {self.results / name for name in names}
        return {self.results}

    def place_of(self, read: Read) -> Path:
        """Where the path of a read is today."""
        if read.path.startswith("~/"):
            return user_path(read.path)
        base = self.working if read.base == "working" else self.plugin
        return base / read.path


@dataclass(frozen=True)
class Changes:
    """How the files of a shard differ today.

    `reads` are indices into its header's reads, and `paths` the changed values of each `Path` axis.
    """

    reads: list[int] = field(default_factory=list)
    paths: dict[str, list[str]] = field(default_factory=dict)


# The shards of a sweep by name, in the order in which they give it rows.
Shards = Mapping[str, Changes]


class Files:
    """Files as they are now. Each is looked at only once."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self._states: dict[tuple[str, ...], str | None] = {}

    def state(self, read: Read) -> str | None:
        """The digest that the same read would have now."""
        key = (read.path, read.base, read.kind)
        if key not in self._states:
            self._states[key] = state_of(str(self.folders.place_of(read)), read.kind, self.folders)
        return self._states[key]

    def has_changed(self, read: Read) -> bool:
        now = self.state(read)
        if now is None and read.kind in ("optional", "new"):
            return False
        return now != read.digest

    def changed_reads(self, header: Header, scratch: Collection[str] = ()) -> list[int]:
        """The indices of the header's reads that have changed.

        Missing dotfiles and the files that the study writes are left out, since a change to them
        may be harmless. `store.staleness` judges those.
        """
        written = {write.path for write in writes_of(header)}
        changed = []
        for index, read in enumerate(reads_of(header)):
            is_written = read.path in written or (read.kind == "new" and read.path in scratch)
            if not is_written and not read.is_missing_dotfile and self.has_changed(read):
                changed.append(index)
        return changed


class Inputs(Files):
    """All that a study may depend on, as it is now."""

    def __init__(self, study: Study, folders: Folders) -> None:
        super().__init__(folders)
        self.study = study
        self._paths: dict[tuple[str, str], dict[str, str]] = {}

    @cached_property
    def environment(self) -> Environment:
        return Environment.now()

    @cached_property
    def declared(self) -> dict[str, str]:
        """The digest of each pattern in the study's `inputs=`."""
        assert self.study.simulation is not None
        digests = declared_digests(self.study.simulation.inputs, self.folders.plugin)
        for pattern, digest in digests.items():
            if not digest:
                raise InputError(
                    f"{self.study.name}: no file matches {pattern!r} of inputs=; give a path "
                    f"relative to {self.folders.plugin}"
                )
        return digests

    def paths(self, sweep: Sweep, axis: str) -> dict[str, str]:
        """The digest of each value of a `Path` axis."""
        key = (sweep.name, axis)
        if key not in self._paths:
            names = filter(None, sweep.grid.values[axis].ravel().tolist())
            self._paths[key] = {name: _digest(sweep.folder / user_path(name)) for name in names}
        return self._paths[key]

    def changed_declarations(self, header: Header) -> list[str]:
        """The patterns in `inputs=` that a shard recorded with another digest, or not at all."""
        stored = header.get("inputs", {})
        return [name for name, digest in self.declared.items() if stored.get(name) != digest]

    def changes(self, header: Header, sweep: Sweep, scratch: Collection[str]) -> Changes:
        paths = {}
        for axis in sweep.folders:
            stored = header.get("paths", {}).get(axis, {})
            now = self.paths(sweep, axis)
            if changed := [name for name, digest in stored.items() if now.get(name) != digest]:
                paths[axis] = changed
        return Changes(self.changed_reads(header, scratch), paths)


def state_of(place: str, kind: Kind, folders: Folders) -> str | None:
    """The digest that a read of this kind would have now."""
    try:
        if kind == "size":
            return _size(Path(place))
        if kind == "names":
            return _names_in(Path(place), folders)
        if kind == "listing":
            return _names_matching(Path(place))
        if place.endswith("-wal") and Path(place).stat().st_size == 0:
            return None  # Any reader of an SQLite database may leave an empty log.
        return content_digest(place)
    except OSError:
        return None


def is_sqlite_sidecar(name: str, databases: Collection[str]) -> bool:
    """Whether this is one of the files that SQLite keeps beside one of these databases."""
    return name.endswith(_SQLITE_SUFFIXES) and name.rpartition("-")[0] in databases


def generation_of(header: Header) -> int:
    """The shards of one run are a generation. Where two shards have a row, the later one counts."""
    return int(header.get("generation", 0))


def reads_of(header: Header) -> list[Read]:
    return [Read(*fields) for fields, _spans in header.get("reads", ())]


def writes_of(header: Header) -> list[Read]:
    """The files that the study itself changed, as the job left them."""
    return [Read(*fields) for fields in header.get("left", ())]


def depends_on(header: Header, indices: Collection[int], rows: Any) -> Bools:
    """Which of a job's `rows`, given by number, depend on any of the reads at `indices`."""
    end = rows.max() + 1
    # Each span adds one at its start and takes it away at its stop, so a running sum counts them.
    steps = np.zeros(end + 1, dtype=np.int64)
    for index in indices:
        _fields, spans = header["reads"][index]
        for start, stop in spans:
            steps[min(start, end)] += 1
            steps[min(stop, end)] -= 1
    is_covered: Bools = np.cumsum(steps)[rows] > 0
    return is_covered


def declared_digests(patterns: Collection[str], folder: Path) -> dict[str, str]:
    """A digest of all that each pattern matches. It is empty if the pattern matches nothing."""
    digests = {}
    for pattern in patterns:
        found = {name: _digest(folder / user_path(name)) for name in matching(pattern, folder)}
        if not found:
            digests[pattern] = ""
        elif pattern in found:
            digests[pattern] = found[pattern]
        else:
            named = sorted((Path(name).name, digest) for name, digest in found.items())
            digests[pattern] = key_of(named)
    return digests


def _size(path: Path) -> str:
    """A link's target is included, since a study may go on by that name."""
    link = f" by way of {key_of(str(path.readlink()))}" if path.is_symlink() else ""
    status = path.stat()
    if S_ISREG(status.st_mode):
        return f"{status.st_size} bytes{link}"
    if S_ISDIR(status.st_mode):
        return f"folder{link}"
    return f"special file{link}"


def _names_in(folder: Path, folders: Folders) -> str:
    entries = (entry for entry in folder.resolve().iterdir() if entry not in folders.published)
    names = {entry.name for entry in entries} - _IGNORED_NAMES
    return key_of(sorted(name for name in names if not is_sqlite_sidecar(name, names)))


def _names_matching(pattern: Path) -> str:
    shown = (path for path in pattern.parent.iterdir() if not path.name.startswith("."))
    return key_of(sorted(path.name for path in shown if f"*{path.suffix}" == pattern.name))


def _digest(path: Path) -> str:
    try:
        return content_digest(path) or ""
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; let the study read it") from None


def _plugin_folder(study: Study) -> Path | None:
    """None for a built-in study."""
    if study.place is None:
        return None
    if Path(study.place).is_absolute():
        return Path(study.place).parent
    return Path(os.path.commonpath([Path(file).parent for file in study.files]))
