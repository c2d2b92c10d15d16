"""The stored shards of a simulated study, and which of them a sweep can use.

A shard is usable if it has the study's revision and the sweep's settings and seed. Its rows are
matched one by one, so a sweep that gains values or replicates simulates only the new rows, and one
that loses some simulates nothing. `run --recompute` starts a sweep afresh, and leaves its old
shards for `gc`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.results.columns import SECONDS
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store import layout
from learnbounds.store.coverage import Coverage, ValueSets, usable_rows, value_sets
from learnbounds.store.decisions import Decisions
from learnbounds.store.reads.inputs import Changes, Folders, Header, Inputs, generation_of, reads_of
from learnbounds.store.shards import DamagedShardError, Shard, is_intact, read_header
from learnbounds.store.staleness import UNREPORTED, Staleness, StaleReason
from learnbounds.store.withdrawals import withdrawn_rows
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.fingerprint import key_of
from learnbounds.support.wording import counted

# A cost is estimated from the newest shards, and the first rows of each, so that planning is quick.
_MAX_TIMED_SHARDS = 64
_MAX_TIMED_ROWS = 1000
# How many of a shard's reasons to be stale are told to the user.
_SHOWN_REASONS = 3


def recipe(study: Study, arguments: Mapping[str, Any]) -> str:
    """What a shard's name starts with: a hash of its study, revision and settings."""
    assert study.simulation is not None
    return key_of(study.name, study.simulation.revision, arguments)


@dataclass
class ShardUse:
    """The rows of a shard that a sweep takes, by index, and how its files differ for that sweep."""

    name: str
    sweep: Sweep
    changes: Changes
    rows: Ints = field(repr=False)


class _OpenShard(NamedTuple):
    shard: Shard
    values: ValueSets


class Store:
    """A study's folder of shards. It only reads. Names are relative to the results folder.

    New shards will be of `generation`, which is by default the next one. A shard whose reads were
    not all reported is used only by the run that made it, unless the caller `trusts_unseen` ones.
    """

    def __init__(
        self,
        results: Path,
        sweep: Sweep,
        generation: int | None = None,
        trusts_unseen: bool = False,
    ) -> None:
        self.results = results
        self.study = sweep.study
        self.revision = sweep.simulation.revision
        self._is_pinned = sweep.simulation.is_pinned
        self._trusts_unseen = trusts_unseen
        self.inputs = Inputs(self.study, Folders.of(sweep, results))
        self.inputs.declared  # noqa: B018 - This refuses a missing input before any job starts.
        self.headers = _headers_newest_first(results, self.study.name)
        # The headers of the shards that have today's revision.
        self._current = {
            name: header
            for name, header in self.headers.items()
            if header.get("revision") == self.revision and "arguments" in header
        }
        self.generation = generation or self._latest_generation() + 1
        self.decisions = Decisions.of(results, self.study.name)
        self.staleness = Staleness(self.inputs, self._current, self.decisions)
        self._by_recipe = self._names_by_recipe()
        # The generation in which each sweep was last recomputed.
        self._recomputed: dict[str, int] = {}
        for header in self._current.values():
            if "recomputed" in header:
                self._recomputed.setdefault(header["recomputed"], generation_of(header))

        # `cover` fills these in.
        self.uses: list[ShardUse] = []
        self.damaged: list[str] = []
        self._wanted_settings: dict[str, dict[str, Any]] = {}
        self._why_unused: dict[str, str] = {}
        self._opened: dict[str, _OpenShard | None] = {}
        self._stale_reasons: dict[str, list[StaleReason]] = {}

    def cover(self, coverage: Coverage, recompute: bool = False, keep: bool = False) -> None:
        """Give a sweep the stored rows that it lacks.

        With `keep`, it also takes those of shards that are possibly, but not certainly, stale.
        """
        candidates = self._candidates(coverage, recompute)
        refused: dict[str, list[StaleReason]] = {}
        # Sound shards go first, so that a possibly stale one is used only for rows that they lack.
        for name in sorted(candidates, key=lambda name: bool(self._reasons_for(name))):
            reasons = self._reasons_for(name)
            accepted = self.decisions.kept[self.shard(name).seal]
            unsettled = [reason for reason in reasons if reason.key not in accepted]
            if any(reason.is_certain or not keep for reason in unsettled):
                refused[name] = unsettled
            elif self._take(coverage, name, candidates[name]):
                accepted.extend(reason.key for reason in unsettled if reason.key != UNREPORTED)
                coverage.kept_reasons.update(reason.text for reason in reasons)
        for name, changes in candidates.items():
            self._explain_unusable_rows(coverage, name, changes)
        for name, unsettled in refused.items():
            self._refuse(coverage, name, candidates[name], unsettled)

    def made_with(self, recipes: Collection[str]) -> list[str]:
        """The intact shards that have one of these recipes."""
        return [name for key in recipes for name in self._by_recipe[key] if self._open(name)]

    def is_kept(self, name: str) -> bool:
        """Whether a shard can be in use only because `--keep` has accepted a change."""
        return any(reason.key != UNREPORTED for reason in self._reasons_for(name))

    def new_name(self, arguments: Mapping[str, Any], rows_key: str) -> str:
        """A name that no shard has, since the same rows may be stored for other inputs."""
        while True:
            key = f"{recipe(self.study, arguments)}-{rows_key}"
            name = layout.shard(self.study.name, key)
            checkpoint = layout.shard(self.study.name, layout.checkpoint_key(key))
            if self._is_free(name) and self._is_free(checkpoint):
                return name
            rows_key = key_of(rows_key)

    def shard(self, name: str) -> Shard:
        opened = self._open(name)
        assert opened is not None
        return opened.shard

    @cached_property
    def timings(self) -> tuple[CellTable, Floats] | None:
        """Stored rows with the time that each took, or None if none was timed."""
        axes = {*self.study.simulated_axes, REPLICATE}
        tables = []
        for opened in filter(None, map(self._open, list(self._current)[:_MAX_TIMED_SHARDS])):
            shard = opened.shard
            if SECONDS in shard.names and set(shard.coordinates) == axes:
                table = shard.coordinates | {SECONDS: shard.values(SECONDS)}
                # A job's first call also pays for imports and compilation, so it is left out.
                first = 1 if shard.row_count > 1 else 0
                tables.append({name: table[name][first:_MAX_TIMED_ROWS] for name in table})
        if not tables:
            return None
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        seconds = columns.pop(SECONDS)
        return columns, seconds

    def unused(self) -> Iterator[str]:
        """Lines that say why stored shards are not used, or are used only in part."""
        used = {use.name for use in self.uses}
        counts = Counter[str]()
        for name in self.headers:
            if name in self.damaged:
                continue
            if name not in used:
                counts[f"not used: {self._reason_unused(name)}"] += 1
            elif name in self._why_unused:
                counts[f"used only in part: {self._why_unused[name]}"] += 1
        for reason, count in counts.most_common():
            yield f"{counted(count, 'stored shard')} {reason}"

    def _latest_generation(self) -> int:
        for name, header in self._current.items():
            if is_intact(self.results / name):
                return generation_of(header)
        return 0

    def _names_by_recipe(self) -> defaultdict[str, list[str]]:
        names = defaultdict[str, list[str]](list)
        for name, header in self.headers.items():
            if name in self._current:
                key = recipe(self.study, header["arguments"])  # Format 1 named shards otherwise.
            else:
                key, _, _rows_key = Path(name).name.partition("-")  # Its header may be damaged.
            names[key].append(name)
        return names

    def _candidates(self, coverage: Coverage, recompute: bool) -> dict[str, Changes]:
        """The shards that may hold missing rows, newest first, and how their files have changed."""
        sweep = coverage.sweep
        # A sweep that is or has been recomputed takes nothing from earlier generations.
        oldest = self.generation if recompute else self._recomputed.get(sweep.name, 0)
        settings = {
            recipe(self.study, arguments): arguments
            for arguments, _positions in sweep.variants(coverage.missing)
        }
        self._wanted_settings |= settings
        candidates = {}
        for name in (name for key in settings for name in self._by_recipe[key]):
            header = self.headers[name]
            opened = self._open(name)
            if opened is None or not coverage.may_want(opened.values):
                continue
            if generation_of(header) < oldest:
                self._why_unused[name] = f"made before --recompute {sweep.name}"
            elif changed := self.inputs.changed_declarations(header):
                self._why_unused[name] = f"{changed[0]} has changed, or was not yet among inputs="
            else:
                candidates[name] = self.inputs.changes(header, sweep, self.staleness.scratch_files)
        return candidates

    def _reasons_for(self, name: str) -> list[StaleReason]:
        """Why a shard may be stale. It is sound if there is no reason."""
        if name not in self._stale_reasons:
            header = self.headers[name]
            reasons = self.staleness.reasons(header, self.shard(name).seal)
            if self._trusts_unseen or generation_of(header) == self.generation:
                reasons = [reason for reason in reasons if reason.key != UNREPORTED]
            self._stale_reasons[name] = reasons
        return self._stale_reasons[name]

    def _take(self, coverage: Coverage, name: str, changes: Changes) -> bool:
        """Give a shard's usable rows to the sweep, and say whether it lacked any of them."""
        header = self.headers[name]
        usable, rows = usable_rows(self.study, self.shard(name), header, changes)
        taken, _positions = coverage.take(rows, header["arguments"])
        if taken.size == 0:
            return False
        coverage.shards[name] = changes
        self.uses.append(ShardUse(name, coverage.sweep, changes, usable[taken]))
        return True

    def _refuse(
        self, coverage: Coverage, name: str, changes: Changes, reasons: list[StaleReason]
    ) -> None:
        """Note why a stale shard is not used, and which missing rows `--keep` would get from it."""
        texts = [reason.text for reason in reasons[:_SHOWN_REASONS]]
        self._why_unused[name] = "; ".join(texts)
        if any(reason.is_certain for reason in reasons):
            return
        header = self.headers[name]
        _usable, rows = usable_rows(self.study, self.shard(name), header, changes)
        _found, positions = coverage.sweep.locate(rows, header["arguments"])
        if coverage.missing.flat[positions].any():
            coverage.stale_positions.append(positions)
            coverage.stale_reasons.update(texts)

    def _open(self, name: str) -> _OpenShard | None:
        """None for a damaged shard, which is also added to `damaged`."""
        if name not in self._opened:
            try:
                shard = Shard(self.results / name)
                self._opened[name] = _OpenShard(shard, value_sets(shard.coordinates))
            except DamagedShardError:
                self._opened[name] = None
                self.damaged.append(name)
        return self._opened[name]

    def _is_free(self, name: str) -> bool:
        return name not in self.headers or name in self.damaged

    def _explain_unusable_rows(self, coverage: Coverage, name: str, changes: Changes) -> None:
        if name in coverage.shards and not coverage.missing.any():
            return
        header = self.headers[name]
        reads = reads_of(header) if changes.reads else []
        changed = [str(reads[index]) for index in changes.reads]
        for axis, paths in changes.paths.items():
            changed += [path for path in paths if path in self.inputs.paths(coverage.sweep, axis)]
        if changed:
            first, *others = changed
            self._why_unused[name] = f"{first} has changed"
            if others:
                self._why_unused[name] += f", and so have {len(others):,} more"
        elif withdrawn := withdrawn_rows(self.study, self.shard(name), header):
            self._why_unused[name] = f"the study has withdrawn rows: {'; '.join(withdrawn)}"

    def _reason_unused(self, name: str) -> str:
        if name in self._why_unused:
            return self._why_unused[name]
        header = self.headers[name]
        revision = header.get("revision")
        if "arguments" not in header:
            return "damaged, or not made by learnbounds"
        if revision is None:
            return "made by code that was never released, whose revision is unknown"
        if revision != self.revision and revision == header.get("source"):
            if self._is_pinned:
                change = f"the study's revision has changed to {self.revision}"
            else:
                change = "the function or a module that it imports has changed since"
            return (
                f'{change}; if the values have not, keep them with @lb.study(revision="{revision}")'
            )
        if revision != self.revision:
            return f"made by revision {revision}, and the study is now at {self.revision}"
        if recipe(self.study, header["arguments"]) in self._wanted_settings:
            return "the config has none of their cells, or has them from other shards"
        differences = [
            {key: value for key, value in header["arguments"].items() if wanted.get(key) != value}
            for wanted in self._wanted_settings.values()
        ]
        return f"made with {cell_label(min(differences, key=len))}"


def _headers_newest_first(results: Path, study: str) -> dict[str, Header]:
    paths = layout.hashed(results, layout.shard(study, "*"))
    headers = {layout.shard(study, path.stem): read_header(path) for path in paths}
    names = sorted(headers, key=lambda name: -generation_of(headers[name]))
    return {name: headers[name] for name in names}
