"""What `--keep` and rechecks have decided about a study's stored shards.

If these files are lost, a run only asks or checks again.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from learnbounds.store import layout
from learnbounds.store.atomic import write_bytes


class FailedRecheck(NamedTuple):
    """How a recheck disagreed with a shard.

    If a changed library, variable or machine may explain that, it holds only while
    `Staleness.drift_key` stays at `drift_key`. With None, it holds for good.
    """

    reason: str
    drift_key: str | None


@dataclass
class Decisions:
    """The decisions about one study. Shards are known by their checksums."""

    path: Path
    # The keys of the reasons to be stale that `--keep` has accepted.
    kept: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    failed_rechecks: dict[str, FailedRecheck] = field(default_factory=dict)
    # How the last recheck has left the files that the study writes, as in a shard's header.
    writes: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, results: Path, study: str) -> "Decisions":
        path = results / layout.WORK / "decisions" / f"{study}.json"
        try:
            saved = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return cls(path)
        failed = {seal: FailedRecheck(*fields) for seal, fields in saved["disagreements"].items()}
        return cls(path, defaultdict(list, saved["kept"]), failed, saved["left"])

    def save(self) -> None:
        content = {"kept": self.kept, "disagreements": self.failed_rechecks, "left": self.writes}
        write_bytes(self.path, json.dumps(content).encode())
