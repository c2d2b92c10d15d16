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
        # First of all: without their folder, the jobs of a killed run can publish nothing.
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
        """Stored cells that a check finds changed count as missing."""
        finished: set[str] = set()
        while checks := agenda.first_checks:
            for task in checks:
                if task.output in finished:
                    raise JobsFailedError(f"The {task.label} has left no outcome.")
                finished.add(task.output)
            # An edit under a pinned revision must be refused, and not pass for a changed machine.
            strict = [agenda.code_checks.get(task.study) for task in checks]
            due = [task for task in strict if task and task in agenda.pending]
            run_first(due, agenda, self.run, self.submission)
            run_first(checks, agenda, self.run, self.submission)
            earlier, agenda = agenda, _planned_again(agenda, agenda.packing)
            if news := status.news(earlier, agenda):
                self.say(news)
            _adopt(agenda)
        return agenda

    def timed(self, agenda: Agenda) -> Agenda:
        untimed = [name for name, sweep in agenda.sweeps.items() if not sweep.is_timed]
        tasks, on_cluster = timing_tasks(agenda, self.run), agenda.packing.on_cluster
        # A few cells on one core are fit for a login node, which spares a wait in the queue.
        on_login_node = [t for t in tasks if on_cluster and t.threads == 1 and not t.gpus]
        for task in on_login_node:
            with suppress(JobsFailedError):  # The cluster's nodes may have what this one lacks.
                run_first([task], agenda, self.run, None)
        elsewhere = [task for task in tasks if task.key not in {t.key for t in on_login_node}]
        for task in elsewhere if self.submission else ():  # It may wait long in a queue.
            self.say(f"to do first: a {task.label}")
        run_first(elsewhere, agenda, self.run, self.submission)

        failures = {task.study: failed_rows(task, agenda.results) for task in tasks}
        failing = tuple(study for study, rows in failures.items() if rows)
        agenda = _planned_again(agenda, replace(agenda.packing, failing=failing))
        for name in untimed:
            self.say(status.timed_line(name, agenda.sweeps[name]))
        _adopt(agenda)
        agenda = self.checked(agenda)
        # On a cluster a failed row is tried again, since a later attempt has more memory.
        arguments = {task.study: task.spec["request"].arguments for task in tasks}
        for task in () if on_cluster else agenda.shards.pending.values():
            if task.study in failing and task.spec["request"].arguments == arguments[task.study]:
                task.spec["failures"] = failures[task.study]
        return agenda


def _planned_again(agenda: Agenda, packing: Packing) -> Agenda:
    planner = agenda.shards
    generations = {name: store.generation for name, store in planner.stores.items()}
    return Agenda(agenda.config, agenda.results, packing, planner.recompute, generations)


def _adopt(agenda: Agenda) -> None:
    if not agenda.packing.on_cluster:
        for task in (*agenda.shards.pending.values(), *agenda.pending):
            if task.gpus:
                require_gpus(task.study, task.gpus)
    agenda.adopt()


def _clear(agenda: Agenda) -> None:
    outdated = agenda.shards.followed.outdated
    for name in (*(task.output for task in agenda.pending), *agenda.shards.damaged, *outdated):
        remove(agenda.results / name)
