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
# Estimates of memory are rough, and a job that passes its request is killed.
_MEMORY_MARGIN = 1.5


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
    """One job. Its paths are relative to the results folder."""

    # The folder of its output and of its log.
    stage: str
    label: str
    # This is named by a hash of all that decides it.
    output: str
    code: Code
    # What its script needs to know.
    spec: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    # The files of a product that get a stable name.
    publishes: tuple[str, ...] = ()
    # Its estimated cost.
    seconds: float = 1
    megabytes: float = 0
    # A task that runs cells names their study, and has that study's threads and GPUs.
    threads: int = 1
    gpus: int = 0
    study: str = ""
    # The rows that it simulates, for the progress bar, and whether a cell has several of them.
    cells: int = 0
    has_replicates: bool = False

    @property
    def key(self) -> str:
        return PurePosixPath(self.output).stem

    def mem_mb(self, attempt: int) -> int:
        """The memory to ask for. A second attempt gets twice as much, and a third three times."""
        return math.ceil(_BASE_MEGABYTES + _MEMORY_MARGIN * self.megabytes) * attempt

    def runtime(self, attempt: int, limit: int | None = None) -> int:
        """The minutes to ask for, which grow with the attempt too, up to the `limit`."""
        wanted = math.ceil(_BASE_MINUTES + _SLOW_NODE * self.seconds / 60) * attempt
        return min(wanted, limit or wanted)


def seconds_within(minutes: int) -> float:
    """The longest estimated time for which a job can have all that it asks, under a time limit.

    Under a very short limit, start-up gets only half of it.
    """
    return 60 * max(minutes - _BASE_MINUTES, minutes / 2) / _SLOW_NODE
