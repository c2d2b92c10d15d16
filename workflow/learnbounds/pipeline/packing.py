"""Cuts pending rows into shards of about equal cost.

A sweep gets about 32 shards, and more only when a shard would pass an hour or a job's time limit.
The config's `shard_seconds` sets their length instead.
"""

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
# A shard should be long beside a job's start-up, so it lasts at least this long,
_EFFICIENT_SECONDS = 60
# unless the workers would then get fewer shards each than this, and some would stand idle.
_SHARDS_PER_WORKER = 2
# Even then, a shorter shard than this is not worth a job.
_SHORTEST_SECONDS = 5
_LONGEST_SECONDS = 3600
# This keeps a rounding error from adding a shard.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Packing:
    """What is known of the machine or cluster that will run the shards."""

    # The length of a shard, if the config sets it.
    shard_seconds: float | None = None
    # How many one-core jobs run at once.
    workers: int = _TARGET_SHARDS
    # A job's time limit, in minutes.
    max_runtime: int | None = None
    # The studies whose cells failed while they were timed. If none was timed, rows count as quick.
    failing: tuple[str, ...] = ()
    on_cluster: bool = False
    # Slurm's resources for every job, and whether jobs may go as job arrays.
    slurm: Mapping[str, str] = field(default_factory=dict)
    in_arrays: bool = False

    def for_jobs_with(self, threads: int, gpus: int) -> "Packing":
        """The same, with as many workers as such jobs fit on this machine. A cluster fits all."""
        if self.on_cluster:
            return self
        workers = self.workers // threads
        if gpus:
            workers = min(workers, len(usable_gpus()) // gpus)
        return replace(self, workers=max(workers, 1))

    def shards(self, seconds: Floats) -> Iterator[slice]:
        """Cut rows that take so many seconds each into runs of neighbours."""
        total = seconds.sum()
        count = math.ceil(total / self._seconds_per_shard(total) - _ROUNDING)
        if count > self.workers and not self.shard_seconds:
            count = math.ceil(count / self.workers) * self.workers  # The workers then end together.
        # Laid end to end, each row goes to the shard in which its middle falls.
        middles = np.cumsum(seconds) - seconds / 2
        shard_of_row = np.floor(middles * (count / total))
        starts = np.flatnonzero(np.diff(shard_of_row)) + 1
        return (slice(start, stop) for start, stop in pairwise([0, *starts, len(seconds)]))

    def _seconds_per_shard(self, total: float) -> float:
        seconds = self.shard_seconds
        if not seconds:
            keeps_workers_busy = total / (_SHARDS_PER_WORKER * self.workers)
            shortest = np.clip(keeps_workers_busy, _SHORTEST_SECONDS, _EFFICIENT_SECONDS)
            seconds = float(np.clip(total / _TARGET_SHARDS, shortest, _LONGEST_SECONDS))
        if self.max_runtime:
            return min(seconds, seconds_within(self.max_runtime))
        return seconds
