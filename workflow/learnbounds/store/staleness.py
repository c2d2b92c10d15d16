"""Finds reasons why a whole shard may be stale, though the change behind each may be harmless.

A shard is possibly stale if

- a library that its cells imported, or a variable that they read, differs today;
- a hidden file in the home folder, which they looked for in vain, has appeared;
- a file that the study itself writes is in no state in which one of its jobs has left it;
- the system did not report which files its cells read;
- a recheck has disagreed with it.

A run computes such cells again, unless `--keep` accepts them. Later runs remember that until the
next change. A changed input is another matter, which `--keep` never accepts: see `reads.inputs`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from learnbounds.engine.cubes.metadata import package_versions
from learnbounds.store.decisions import Decisions
from learnbounds.store.reads.inputs import Header, Inputs, Read, generation_of, reads_of, writes_of
from learnbounds.support.fingerprint import key_of

# The key of the reason that a shard's reads are not all known. `--keep` accepts it for one run.
UNREPORTED = "unreported"


class StaleReason(NamedTuple):
    """One reason why a shard may be stale.

    `--keep` remembers the `key`, which stands for today's state of whatever has changed. It cannot
    accept a reason that `is_certain` to matter.
    """

    key: str
    text: str
    is_certain: bool = False


class _Write(NamedTuple):
    """How a job of this generation has left a file."""

    generation: float
    state: Read


class Staleness:
    """Judges the shards of one study. `headers` are those of all that have today's revision."""

    def __init__(self, inputs: Inputs, headers: Mapping[str, Header], decisions: Decisions) -> None:
        self._inputs = inputs
        self._headers = headers
        self._decisions = decisions

    def reasons(self, header: Header, seal: str) -> list[StaleReason]:
        """Why the shard with this header and checksum may be stale."""
        found = []
        if self._inputs.study.files:  # A built-in study keeps its results by revision.
            changes = self._inputs.environment.changes(header)
            found += [StaleReason(key, text) for key, text in changes.items()]
        found += self._changed_files(header)
        if not header.get("is_complete", True):
            text = "the system did not report which files its cells read"
            found.append(StaleReason(UNREPORTED, text))
        if failed := self._decisions.failed_rechecks.get(seal):
            is_certain = failed.drift_key is None
            if is_certain or failed.drift_key == self.drift_key(header):
                found.append(StaleReason(key_of(failed), failed.reason, is_certain))
        return found

    def drift(self, header: Header) -> str:
        """What else has changed since a shard was made, in words, or "" if nothing has.

        That is Python, a core package, or a variable that only libraries and programs had. Only a
        recheck can tell whether it matters.
        """
        if upgrades := self._upgrades(header):
            return upgrades
        if self._inputs.environment.other_variables(header):
            return "other environment variables"
        return ""

    def drift_key(self, header: Header) -> str:
        """A key for today's state of what `drift` names."""
        return key_of(self._upgrades(header), self._inputs.environment.other_variables(header))

    @cached_property
    def scratch_files(self) -> set[str]:
        """The files that the study overwrites before it reads them."""
        states = (write.state for writes in self._writes.values() for write in writes)
        marked = {state.path for state in states if state.kind == "scratch"}
        # An earlier release marked none. There, a new file with several contents was scratch.
        reads = {read for header in self._headers.values() for read in reads_of(header)}
        contents = Counter(read.path for read in reads if read.kind == "new")
        return marked | {path for path, count in contents.items() if count > 1}

    def _upgrades(self, header: Header) -> str:
        # `libraries` is an earlier release's list of all that its job had loaded.
        recorded = header["versions"] | header.get("libraries", {})
        packages = package_versions()
        upgrades = []
        for name, then in recorded.items():
            now = packages.get(name) or self._inputs.environment.libraries.of(name)
            if now is not None and now != then:
                upgrades.append(f"{name} {then} (now {now})")
        return ", ".join(upgrades)

    def _changed_files(self, header: Header) -> Iterator[StaleReason]:
        inputs = self._inputs
        written = {write.path for write in writes_of(header)}
        for read in reads_of(header):
            is_written = read.path in written and read.path not in self.scratch_files
            if not (read.is_missing_dotfile or is_written) or not inputs.has_changed(read):
                continue
            key = key_of(read.path, inputs.state(read))
            if read.is_missing_dotfile:
                yield StaleReason(key, f"{read.path} has appeared")
            elif not self._is_as_left(read, generation_of(header)):
                yield StaleReason(key, f"{read} has changed since the study wrote to it")

    def _is_as_left(self, read: Read, generation: int) -> bool:
        """Whether a file is as some job of this generation, or of a later one, has left it."""
        return any(
            write.generation >= generation
            and write.state.kind == read.kind
            and not self._inputs.has_changed(write.state)
            for write in self._writes[self._inputs.folders.place_of(read)]
        )

    @cached_property
    def _writes(self) -> dict[Path, list[_Write]]:
        """Every state in which the study's jobs have left each file."""
        writes = [
            _Write(generation_of(header), state)
            for header in self._headers.values()
            for state in writes_of(header)
        ]
        # The last recheck counts as later than every shard.
        writes += [_Write(math.inf, Read(*fields)) for fields in self._decisions.writes]
        by_file = defaultdict[Path, list[_Write]](list)
        for write in writes:
            by_file[self._inputs.folders.place_of(write.state)].append(write)
        return by_file
