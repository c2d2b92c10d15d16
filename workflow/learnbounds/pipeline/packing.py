"""Cuts pending rows into shards of about equal cost."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from learnbounds.pipeline.task import seconds_within
from learnbounds.support.arrays import Floats
from learnbounds.support.gpus import usable_gpus

# Enough shards to fill many cores, and few enough to be polite to a scheduler.
_TARGET_SHARDS = 32
# A shard is long beside a job's start-up, unless cores would then stand idle.
_SHORT_SECONDS, _LONGEST_SECONDS = (5, 60), 3600


@dataclass(frozen=True)
class Packing:
    """`workers` is how many one-core jobs run at once, and `max_runtime` a job's limit in minutes.

    `failing` are the studies that failed while being timed. With no times, rows count as quick.
    `slurm` are resources for every job, and `in_arrays` says that jobs may go as Slurm job arrays.
    """

    shard_seconds: float | None = None
    workers: int = _TARGET_SHARDS
    max_runtime: int | None = None
    failing: tuple[str, ...] = ()
    on_cluster: bool = False
    slurm: Mapping[str, str] = field(default_factory=dict)
    in_arrays: bool = False

    def for_jobs_with(self, threads: int, gpus: int) -> "Packing":
        """With as many workers as this machine has room for. A cluster has room for them all."""
        if self.on_cluster:
            return self
        workers = self.workers // threads
        if gpus:
            workers = min(workers, len(usable_gpus()) // gpus)
        return replace(self, workers=max(workers, 1))

    def shards(self, seconds: Floats) -> Iterator[slice]:
        total = seconds.sum()
        shortest = np.clip(total / (2 * self.workers), *_SHORT_SECONDS)
        target = self.shard_seconds or np.clip(total / _TARGET_SHARDS, shortest, _LONGEST_SECONDS)
        if self.max_runtime:
            target = min(target, seconds_within(self.max_runtime))
        count = math.ceil(total / target - 1e-9)
        if count > self.workers and not self.shard_seconds:
            count += -count % self.workers
        shard = (np.cumsum(seconds) - seconds / 2) * (count / total) // 1
        starts = np.flatnonzero(np.diff(shard)) + 1
        return (slice(start, stop) for start, stop in pairwise([0, *starts, len(seconds)]))
