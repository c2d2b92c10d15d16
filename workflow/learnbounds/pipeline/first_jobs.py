"""Runs the jobs that a run must finish before it can plan: checks of stored cells, and timing.

Each is a process of its own, like any job, since the run's process has imported the plugins.
On a cluster or in conda they go to a Snakemake of their own: see `first_snakemake`.
"""

import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.failures import (
    JobsFailedError,
    describe_job_exit,
    failed_job,
    log_end,
    raise_refusal,
)
from learnbounds.pipeline.jobs import Jobs
from learnbounds.pipeline.task import Task
from learnbounds.store import layout
from learnbounds.store.atomic import remove
from learnbounds.support import host, project

# As Snakemake starts a script: with the job's description in the global `snakemake`.
_START_SCRIPT = """
import pickle, sys
snakemake, script = pickle.load(sys.stdin.buffer)
sys.path.insert(0, str(script.parent))
exec(compile(script.read_bytes(), script, "exec"))
"""


@dataclass(frozen=True)
class Submission:
    """The `options` of a Snakemake whose jobs run elsewhere: on a cluster, or in conda.

    `folder` is where they were given. If `verbose`, Snakemake says all that it usually does.
    """

    options: Sequence[str]
    folder: Path
    verbose: bool


def run_first(
    tasks: Sequence[Task], agenda: Agenda, run: Path, submission: Submission | None
) -> None:
    """Run these tasks to their end.

    Without a `submission` they run here in turn, which spares a small run Snakemake's start.
    Raises `InputError` if a job refuses, and `JobsFailedError` if one fails.
    """
    if not tasks:
        return
    jobs = _jobs(tasks, agenda)
    for task in tasks:
        remove(agenda.results / task.output)  # Snakemake would take a damaged one for finished.
    if submission:
        _submit(jobs, run, submission)
    else:
        jobs.save(run)
        for task in tasks:
            _run_here(task, jobs, run)


def _jobs(tasks: Sequence[Task], agenda: Agenda) -> Jobs:
    options = agenda.config.options
    studies = {task.study for task in tasks}
    sweeps = [sweep for sweep in agenda.config.sweeps.values() if sweep.study.name in studies]
    return Jobs(
        results=agenda.results,
        tasks={task.key: task for task in tasks},
        code_keys={task.code: task.code.key for task in tasks},
        receipt=agenda.receipt,
        closed_forms=[],
        simulations={sweep.study.name: sweep.simulation.rule for sweep in sweeps},
        current=[],
        stale=[],
        sweeps=[],
        packing=agenda.packing,
        cell_timeout=options.cell_timeout,
        keep_going=options.keep_going,
    )


def _run_here(task: Task, jobs: Jobs, run: Path) -> None:
    log = jobs.results / layout.log(task.stage, task.key)
    log.parent.mkdir(parents=True, exist_ok=True)
    job = SimpleNamespace(
        threads=host.usable_cores(min(task.threads, jobs.packing.workers)),
        params=SimpleNamespace(results=jobs.results),
        wildcards={"key": task.key},
        output=[jobs.results / task.output],
        log=[log],
    )
    message = job, project.SCRIPTS / task.code.script
    with log.open("w") as output:
        status = _call(["-c", _START_SCRIPT], message, stdout=output, stderr=output)
    if status:
        raise_refusal(run)
        raise JobsFailedError(failed_job(task.label, describe_job_exit(status), log_end([log])))


def _submit(jobs: Jobs, run: Path, submission: Submission) -> None:
    """Start Snakemake in another process, since this one may be reading a Snakefile."""
    module = "learnbounds.pipeline.first_snakemake"
    if _call(["-m", module], (jobs, run, submission), env=project.child_environment()):
        raise_refusal(run)
        raise JobsFailedError  # That process has said why.


def _call(arguments: Sequence[str], message: object, **options: Any) -> int:
    """Run Python with `message` pickled on its input, and return its exit status."""
    command = [sys.executable, "-P", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, **options) as process:
        try:
            process.communicate(pickle.dumps(message))
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)  # A terminal tells it too, but `kill -INT` does not.
            with suppress(KeyboardInterrupt):
                process.wait()  # It saves its cells, or cancels its jobs.
            process.kill()
            raise
    return process.returncode
