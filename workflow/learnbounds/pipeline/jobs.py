"""An agenda as the rules and their scripts see it. It is saved in the run's folder.

A cluster job parses the Snakefile again. It must not plan afresh, because the stored shards, and
perhaps the config, have changed since the run began.
"""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout
from learnbounds.store.atomic import write_bytes
from learnbounds.support.errors import InputError

_FILE = "jobs.pickle"
# What jobs leave in the run's folder for the command to show. The first is the message of bad
# input, and the others are folders: for cells that failed, and for sweeps that stopped early.
REFUSAL = "refusal.txt"
FAILURES = "failures"
STOPS = "stops"
# A job that has left any of those leaves a file here too, so that its log need not be shown.
EXPLAINED = "explained"
# The file of failed cells in the output of a job that times a study.
TIMING_FAILURES = "failures.pickle"


@dataclass(repr=False)  # Snakemake reads the text of an input function as if it were a path.
class Jobs:
    """All the jobs of a run. A rule's jobs differ in one wildcard, `key`, which names a task.

    The methods that take `wildcards` are for Snakemake to call.
    """

    results: Path
    tasks: dict[str, Task]
    # The hashes of the source as it was planned. A job refuses to run if its own differs.
    code_keys: dict[Code, str]
    receipt: Task
    # The rules for blocks of closed forms, and the rule of each simulated study.
    closed_forms: list[str]
    simulations: dict[str, str]
    # The stable names that hold what they should, and those that do not.
    current: list[str]
    stale: list[str]
    sweeps: list[str]
    packing: Packing
    cell_timeout: float | None
    keep_going: bool

    def pending(self, stage: str) -> str:
        """A pattern of the keys to compute. No job makes a stored shard, so none can delete it."""
        return "|".join(task.key for task in self.of_stage(stage)) or "none"

    def of_stage(self, stage: str) -> list[Task]:
        return [task for task in self.tasks.values() if task.stage == stage]

    def first_rules(self) -> dict[str, list[Task]]:
        """The tasks of a run's first jobs, by the name of their rule."""
        rules: dict[str, list[Task]] = {}
        for task in self.tasks.values():
            action = "recheck" if task.stage == "recheck" else "time"
            rules.setdefault(f"{action}_{task.study}", []).append(task)
        return rules

    def reads(self, *folders: str) -> Callable[[Any], list[str]]:
        """An input function: those of a job's inputs that lie in these folders of the results."""
        prefixes = tuple(f"{folder}/" for folder in folders)

        def inputs(wildcards: Any) -> list[str]:
            names = self.tasks[wildcards.key].inputs
            return [str(self.results / name) for name in names if name.startswith(prefixes)]

        return inputs

    def folder(self, _wildcards: Any) -> str:
        return str(self.results)

    def label(self, wildcards: Any) -> str:
        return self.tasks[wildcards.key].label

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return self._sized(wildcards.key).mem_mb(attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._sized(wildcards.key).runtime(attempt, self.packing.max_runtime)

    def threads(self, wildcards: Any) -> int:
        return self._sized(wildcards.key).threads

    def gpu_resource(self, tasks: Iterable[Task]) -> dict[str, Callable[[Any], int]]:
        """The `gpu` resource of these tasks' rule. If none needs one, it is left to profiles."""
        if not any(task.gpus for task in tasks):
            return {}
        return {"gpu": lambda wildcards: self._sized(wildcards.key).gpus}

    def _sized(self, key: str) -> Task:
        """The task whose resources a job asks for.

        The Slurm plugin gives a whole job array the resources of its first job. So there, each asks
        for what the largest of its rule needs.
        """
        task = self.tasks[key]
        return self._largest[task.stage] if self.packing.in_arrays else task

    @cached_property
    def _largest(self) -> dict[str, Task]:
        largest: dict[str, Task] = {}
        for task in self.tasks.values():
            other = largest.get(task.stage, task)
            largest[task.stage] = replace(
                task,
                seconds=max(task.seconds, other.seconds),
                megabytes=max(task.megabytes, other.megabytes),
                threads=max(task.threads, other.threads),
                gpus=max(task.gpus, other.gpus),
            )
        return largest

    def cube(self, sweep: str) -> str:
        """The path of a sweep's cube, as the input of a user's rule. It is never stale."""
        if sweep not in self.sweeps:
            raise InputError(f"cube({sweep!r}): name one of the sweeps {', '.join(self.sweeps)}")
        return str(self.results / layout.cube(sweep))

    def check_archive_is_ours(self, _wildcards: Any) -> list[str]:
        """Refuse to replace an archive.zip that learnbounds did not write.

        This is an input function, so that it runs before Snakemake deletes the rule's old output.
        """
        from learnbounds.archive.reading import open_archive

        if (path := self.results / "archive.zip").exists():
            with open_archive(path):
                pass
        return []

    def save(self, run: Path) -> None:
        """Save the jobs in the run's folder, for `saved_run`."""
        tasks = {key: replace(task, spec={}) for key, task in self.tasks.items()}
        specs = {key: pickle.dumps(task.spec) for key, task in self.tasks.items()}
        write_bytes(run / _FILE, pickle.dumps((replace(self, tasks=tasks), specs)))


class SavedRun(NamedTuple):
    """A run's jobs and its folder.

    Each task's spec is pickled apart, so that a job loads only its own, and what that imports.
    """

    jobs: Jobs
    pickled_specs: dict[str, bytes]
    folder: Path


def saved_run(results: Path) -> SavedRun:
    """The run that now holds the results folder."""
    path = next(results.glob(f"{layout.RUNS}/*/{_FILE}"), None)
    if path is None:
        raise InputError(f"the run in {results} that started this job has ended; run again")
    jobs, specs = pickle.loads(path.read_bytes())
    return SavedRun(jobs, specs, path.parent)
