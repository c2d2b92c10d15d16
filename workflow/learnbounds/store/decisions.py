"""What runs have learnt of a study's stored shards. Without these files they only ask again."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from learnbounds.store import layout
from learnbounds.store.atomic import write_bytes


class FailedRecheck(NamedTuple):
    """It holds while the libraries and variables have the key `circumstances`, or else for good."""

    reason: str
    circumstances: str | None


@dataclass
class Decisions:
    """By each shard's checksum: the keys of the doubts that `--keep` has accepted, and what a
    recheck has found. `left` is as in a shard's header, for the cells of the last recheck.
    """

    path: Path
    kept: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    disagreements: dict[str, FailedRecheck] = field(default_factory=dict)
    left: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, results: Path, study: str) -> "Decisions":
        path = results / layout.WORK / "decisions" / f"{study}.json"
        try:
            saved = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return cls(path)
        found = {seal: FailedRecheck(*fields) for seal, fields in saved["disagreements"].items()}
        return cls(path, defaultdict(list, saved["kept"]), found, saved["left"])

    def save(self) -> None:
        content = {"kept": self.kept, "disagreements": self.disagreements, "left": self.left}
        write_bytes(self.path, json.dumps(content).encode())
