"""Times a few rows of a study that declares no cost. They are stored like any others.

It runs as a process of its own, as a job does, since the run's process has imported the plugins.
"""

import pickle
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from learnbounds.engine.cells import SECONDS
from learnbounds.pipeline.task import Task
from learnbounds.store import layout
from learnbounds.store.atomic import write_bytes
from learnbounds.store.simulating import ShardWriter
from learnbounds.store.worker import Failure, Supervisor
from learnbounds.support import project

MAX_ROWS = 24
_LEAST_ROWS, _MAX_FAILURES, _ENOUGH_SECONDS, _TIMEOUT_SECONDS = 3, 5, 0.2, 20


def time_rows(task: Task, results: Path, run: Path, timeout: float | None) -> dict[str, Failure]:
    """Simulate the first rows of `task`, and return those that failed."""
    report, log = run / f"{task.key}.pickle", results / layout.log(task.stage, task.key)
    log.parent.mkdir(parents=True, exist_ok=True)
    pipes = {"stdin": subprocess.PIPE, "env": project.child_environment()}
    command = [sys.executable, "-P", "-m", __name__]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **pipes) as process,  # type: ignore[call-overload]
    ):
        try:
            process.communicate(pickle.dumps((task, results, report, timeout)))
        except KeyboardInterrupt:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)  # While it saves what it has.
            raise
    return pickle.loads(report.read_bytes()) if report.exists() else {}


def _simulate(task: Task, results: Path, report: Path, timeout: float | None) -> None:
    supervisor = Supervisor(task.spec["request"], report.parent, timeout)
    writer = ShardWriter(results / task.output, task.spec["header"], supervisor)
    done, start = supervisor.results.done, time.monotonic()
    with closing(writer.simulate(stepwise=True)) as steps:
        for _ in steps:
            seconds = supervisor.results.columns[SECONDS][done].sum() if done.any() else 0
            if (
                len(supervisor.failures) >= _MAX_FAILURES
                or (done.sum() >= _LEAST_ROWS and seconds > _ENOUGH_SECONDS)
                or time.monotonic() - start > _TIMEOUT_SECONDS
            ):
                break
    write_bytes(report, pickle.dumps(supervisor.failures))


if __name__ == "__main__":
    _simulate(*pickle.load(sys.stdin.buffer))
