"""Takes a results folder for a run, and does what must be done before its jobs are known."""

import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.pipeline import status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.failures import JobsFailedError
from learnbounds.pipeline.first_jobs import Submission, run_first
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.task import Task
from learnbounds.pipeline.timing import failed_rows, timing_tasks
from learnbounds.store import layout
from learnbounds.store.atomic import remove, remove_partials
from learnbounds.store.lock import locked
from learnbounds.support.gpus import require_gpus


@contextmanager
def session(
    config: Config,
    results: Path,
    packing: Packing,
    say: Callable[[str], object],
    recompute: Collection[str] = (),
    submission: Submission | None = None,
) -> Iterator[tuple[Agenda, Path]]:
    """Lock the folder, see what is to do, and remove what Snakemake must not take for finished.

    Yields the agenda and the run's own folder.
    """
    with locked(results):
        # This comes first: without their folder, the jobs of a killed run can publish nothing.
        # The rename takes it from them at once, however long the removal lasts.
        for old in layout.hashed(results, f"{layout.RUNS}/*"):
            remove(old.rename(old.with_name(uuid.uuid4().hex)))
        agenda = Agenda(config, results, packing, recompute)
        say(status.opening(agenda))
        _adopt(agenda)
        run = results.absolute() / layout.RUNS / uuid.uuid4().hex
        run.mkdir(parents=True)
        try:
            first = _FirstSteps(run, say, submission)
            agenda = first.checked(agenda)
            remove_partials(results)
            _clear(agenda)
            if not all(sweep.is_timed for sweep in agenda.sweeps.values()):
                agenda = first.timed(agenda)
                _clear(agenda)
            if agenda.has_work:
                remove(results / agenda.receipt.output)
            yield agenda, run
        finally:
            remove(run)


@dataclass(frozen=True)
class _FirstSteps:
    """Each step runs a few jobs, and returns the agenda that follows from their outcome."""

    run: Path
    say: Callable[[str], object]
    submission: Submission | None

    def checked(self, agenda: Agenda) -> Agenda:
        """Run the environment checks. Stored cells that they find changed count as missing."""
        finished: set[str] = set()
        while checks := agenda.first_checks:
            for task in checks:
                if task.output in finished:
                    raise JobsFailedError(f"The {task.label} has left no outcome.")
                finished.add(task.output)
            # An edit under a pinned revision must be refused, and not pass for a changed machine.
            code_checks = (agenda.code_checks.get(task.study) for task in checks)
            due = [task for task in code_checks if task and task in agenda.pending]
            run_first(due, agenda, self.run, self.submission)
            run_first(checks, agenda, self.run, self.submission)
            earlier = agenda
            agenda = _planned_again(earlier, earlier.packing)
            if news := status.news(earlier, agenda):
                self.say(news)
            _adopt(agenda)
        return agenda

    def timed(self, agenda: Agenda) -> Agenda:
        """Time a few cells of each study that declares no cost."""
        untimed = [name for name, sweep in agenda.sweeps.items() if not sweep.is_timed]
        tasks = timing_tasks(agenda, self.run)
        self._run_timing(tasks, agenda)
        failing = [task for task in tasks if failed_rows(task, agenda.results)]
        packing = replace(agenda.packing, failing=tuple(task.study for task in failing))
        agenda = _planned_again(agenda, packing)
        for name in untimed:
            self.say(status.timed_line(name, agenda.sweeps[name]))
        _adopt(agenda)
        agenda = self.checked(agenda)
        # On a cluster a failed row is tried again, since a later attempt has more memory.
        if not agenda.packing.on_cluster:
            for task in failing:
                _pass_on_failures(task, agenda)
        return agenda

    def _run_timing(self, tasks: list[Task], agenda: Agenda) -> None:
        elsewhere = []
        for task in tasks:
            # A few cells on one core are fit for a login node, which spares a wait in the queue.
            if agenda.packing.on_cluster and task.threads == 1 and not task.gpus:
                with suppress(JobsFailedError):  # The cluster's nodes may have what this one lacks.
                    run_first([task], agenda, self.run, None)
            else:
                elsewhere.append(task)
        if self.submission:  # These may wait long in a queue, so the user is told.
            for task in elsewhere:
                self.say(f"to do first: a {task.label}")
        run_first(elsewhere, agenda, self.run, self.submission)


def _pass_on_failures(timing: Task, agenda: Agenda) -> None:
    """Tell the study's shards which rows failed while they were timed, so that none runs twice."""
    failures = failed_rows(timing, agenda.results)
    arguments = timing.spec["request"].arguments
    for task in agenda.shards.pending.values():
        if task.study == timing.study and task.spec["request"].arguments == arguments:
            task.spec["failures"] = failures


def _planned_again(agenda: Agenda, packing: Packing) -> Agenda:
    planner = agenda.shards
    generations = {name: store.generation for name, store in planner.stores.items()}
    return Agenda(agenda.config, agenda.results, packing, planner.recompute, generations)


def _adopt(agenda: Agenda) -> None:
    """Refuse a local run that lacks GPUs for its work, and otherwise adopt the agenda."""
    if not agenda.packing.on_cluster:
        for task in (*agenda.shards.pending.values(), *agenda.pending):
            if task.gpus:
                require_gpus(task.study, task.gpus)
    agenda.adopt()


def _clear(agenda: Agenda) -> None:
    """Remove the outputs that are to be made again. Snakemake would take them for finished."""
    outdated = agenda.shards.outdated.reasons
    for name in (*(task.output for task in agenda.pending), *agenda.shards.damaged, *outdated):
        remove(agenda.results / name)
