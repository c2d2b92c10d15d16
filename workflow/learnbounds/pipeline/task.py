"""One job of the pipeline, and what it asks of a scheduler."""

import math
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from learnbounds.support import project
from learnbounds.support.fingerprint import documented_key, key_of, script_key, source_key

# Python with NumPy, Numba and netCDF loaded, and the Snakemake processes around it on a node.
_BASE_MEGABYTES = 800
# Start-up and a cold Numba cache.
_BASE_MINUTES = 5
# Estimates are for a recent core; a cluster's may be much slower.
_SLOW_NODE = 4


@dataclass(frozen=True)
class Code:
    """The source that a job's output depends on: a script, library modules and users' files."""

    script: str
    modules: tuple[str, ...] = ()
    files: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        files = sorted(documented_key(Path(file)) for file in self.files)
        return key_of(script_key(project.SCRIPTS / self.script), source_key(*self.modules), files)


@dataclass(frozen=True)
class Task:
    """Paths are relative to the results folder. `output` is named by a hash of all that decides it.

    `stage` is the folder of its output and log. `publishes` are the files of a product that get a
    stable name. A task that runs cells names their `study`, and has its `threads` and `gpus`.
    """

    stage: str
    label: str
    output: str
    code: Code
    spec: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    publishes: tuple[str, ...] = ()
    seconds: float = 1
    megabytes: float = 0
    threads: int = 1
    gpus: int = 0
    study: str = ""
    cells: int = 0  # The rows that it simulates, for the progress bar.

    @property
    def key(self) -> str:
        return PurePosixPath(self.output).stem

    def mem_mb(self, attempt: int) -> int:
        return math.ceil(_BASE_MEGABYTES + 1.5 * self.megabytes) * attempt

    def runtime(self, attempt: int, limit: int | None = None) -> int:
        """Minutes."""
        wanted = math.ceil(_BASE_MINUTES + _SLOW_NODE * self.seconds / 60) * attempt
        return min(wanted, limit or wanted)


def seconds_within(minutes: int) -> float:
    """The longest estimate that leaves a job its whole allowance under a time limit."""
    return 60 * max(minutes - _BASE_MINUTES, minutes / 2) / _SLOW_NODE
