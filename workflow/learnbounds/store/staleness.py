"""Reasons to distrust a whole shard that may yet be harmless, so that `--keep` can accept them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from learnbounds.engine.cubes.metadata import package_versions
from learnbounds.store.decisions import Decisions
from learnbounds.store.reads.inputs import Header, Inputs, Read, generation_of, left_of, reads_of
from learnbounds.support.fingerprint import key_of

# The key of the doubt that a shard's reads are not all known. It is never accepted for good.
UNSEEN = "unseen"


class Doubt(NamedTuple):
    """A run asks before it spends long on a doubt, unless that `is_certain` to matter."""

    key: str
    reason: str
    is_certain: bool = False


class Doubts:
    """`headers` are those of all the study's shards."""

    def __init__(self, inputs: Inputs, headers: Mapping[str, Header], decisions: Decisions) -> None:
        self._inputs, self._headers, self._decisions = inputs, headers, decisions

    def of(self, header: Header, seal: str) -> list[Doubt]:
        changes = self._inputs.surroundings.changes(header) if self._inputs.study.files else {}
        found = [*(Doubt(key, reason) for key, reason in changes.items()), *self._files(header)]
        if not header.get("is_complete", True):
            found.append(Doubt(UNSEEN, "the system did not report which files its cells read"))
        if disagreement := self._decisions.disagreements.get(seal):
            reason, circumstances = disagreement
            if circumstances in (None, self.circumstances(header)):
                found.append(Doubt(key_of(disagreement), reason, circumstances is None))
        return found

    def cause(self, header: Header) -> str:
        """What else was different when a shard was made. Only a recheck can judge of that."""
        has_others = self._inputs.surroundings.other_variables(header)
        return self._upgrades(header) or ("other environment variables" if has_others else "")

    def circumstances(self, header: Header) -> str:
        """A key for the present state of what `cause` names."""
        return key_of(self._upgrades(header), self._inputs.surroundings.other_variables(header))

    def _upgrades(self, header: Header) -> str:
        """`libraries` is an earlier release's list of all that its job had loaded."""
        then = header["versions"] | header.get("libraries", {})
        now = {**self._inputs.surroundings.libraries, **package_versions()}
        return ", ".join(f"{n} {v} (now {now[n]})" for n, v in then.items() if now.get(n, v) != v)

    @cached_property
    def scratch(self) -> set[str]:
        """The files that the study overwrites before it reads them."""
        left = (read for reads in self._left.values() for _, read in reads)
        found = {read.path for read in left if read.kind == "scratch"}
        new = {read for h in self._headers.values() for read in reads_of(h) if read.kind == "new"}
        return found | {path for path, count in Counter(r.path for r in new).items() if count > 1}

    def _files(self, header: Header) -> Iterator[Doubt]:
        """A file that the study writes must be as the cell found it, or as some job has left it."""
        inputs, written = self._inputs, {read.path for read in left_of(header)}
        for read in reads_of(header):
            if read.is_probe and inputs.has_changed(read):
                yield Doubt(key_of(read.path, inputs.state(read)), f"{read.path} has appeared")
            elif (
                read.path in written and read.path not in self.scratch and inputs.has_changed(read)
            ):
                later = self._left[inputs.folders.place_of(read)]
                since = (left for made, left in later if made >= generation_of(header))
                if all(left.kind != read.kind or inputs.has_changed(left) for left in since):
                    reason = f"{read} has changed since the study wrote to it"
                    yield Doubt(key_of(read.path, inputs.state(read)), reason)

    @cached_property
    def _left(self) -> dict[Path, list[tuple[float, Read]]]:
        """How jobs have left each file, with their generations."""
        found = defaultdict[Path, list[tuple[float, Read]]](list)
        recheck = {"generation": 2**62, "left": self._decisions.left}
        for header in (*self._headers.values(), recheck):
            for read in left_of(header):
                found[self._inputs.folders.place_of(read)].append((generation_of(header), read))
        return found
