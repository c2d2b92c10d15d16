"""Takes a results folder for a run."""

import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from learnbounds.config.model import Config
from learnbounds.pipeline import status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.timing import MAX_ROWS, time_rows
from learnbounds.store import layout
from learnbounds.store.atomic import remove, remove_partials
from learnbounds.store.lock import locked


@contextmanager
def session(
    config: Config,
    results: Path,
    packing: Packing,
    say: Callable[[str], object],
    recompute: Collection[str] = (),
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
        agenda.adopt()
        remove_partials(results)
        _clear(agenda)
        run = results.absolute() / layout.RUNS / uuid.uuid4().hex
        run.mkdir(parents=True)
        try:
            if not all(sweep.is_timed for sweep in agenda.sweeps.values()):
                agenda = _timed(agenda, run, say)
                _clear(agenda)
            if agenda.has_work:
                remove(results / agenda.receipt.output)
            yield agenda, run
        finally:
            remove(run)


def _clear(agenda: Agenda) -> None:
    outdated = agenda.shards.followed.outdated
    for name in (*(task.output for task in agenda.pending), *agenda.shards.damaged, *outdated):
        remove(agenda.results / name)


def _timed(agenda: Agenda, run: Path, say: Callable[[str], object]) -> Agenda:
    """The agenda again, after timing a few rows of each study whose cost is unknown."""
    untimed = [name for name, sweep in agenda.sweeps.items() if not sweep.is_timed]
    failures, planner, config = {}, agenda.shards, agenda.config
    for name in untimed:
        sweep = config.sweeps[name]
        if sweep.study.name not in failures:
            # These rows are already in random order.
            requests = [task.spec["request"] for task in agenda.sweeps[name].pending]
            arguments = requests[0].arguments
            tables = [r.rows for r in requests if r.arguments == arguments][:MAX_ROWS]
            rows = {a: np.concatenate([t[a] for t in tables])[:MAX_ROWS] for a in tables[0]}
            task = planner.task(sweep, rows, arguments)
            failed = time_rows(task, agenda.results, run, config.options.cell_timeout)
            failures[task.stage] = arguments, failed
    packing = replace(agenda.packing, failing=tuple(n for n, (_, f) in failures.items() if f))
    generations = {name: store.generation for name, store in planner.stores.items()}
    agenda = Agenda(config, agenda.results, packing, planner.recompute, generations)
    # A cluster's nodes may have what this machine lacks, so there a failed row is tried again.
    for task in () if packing.on_cluster else agenda.shards.pending.values():
        arguments, failed = failures.get(task.stage, (None, {}))
        if failed and task.spec["request"].arguments == arguments:
            task.spec["failures"] = failed
    for name in untimed:
        say(status.timed_line(name, agenda.sweeps[name]))
    return agenda
