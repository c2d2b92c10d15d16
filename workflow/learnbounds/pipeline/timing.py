"""Times a few rows of each study that declares no cost. They are stored like any others."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np

from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.jobs import TIMING_FAILURES
from learnbounds.pipeline.task import Code, Task
from learnbounds.store import layout
from learnbounds.store.supervisor import CellFailure
from learnbounds.support.wording import counted

# A timing job stops after so many rows, or starts no more after so many seconds. The whole run
# waits for it, and a rough estimate is enough for packing.
_MAX_ROWS = 24
_MAX_SECONDS = 20


def timing_tasks(agenda: Agenda, run: Path) -> list[Task]:
    """A task for each study that is not timed.

    Its shard may stay unfinished, so its output is not that shard but a folder of the run.
    """
    tasks: dict[str, Task] = {}
    for name, plan in agenda.sweeps.items():
        sweep = agenda.config.sweeps[name]
        if plan.is_timed or sweep.study.name in tasks:
            continue
        requests = [task.spec["request"] for task in plan.pending]  # In random order already.
        arguments = requests[0].arguments
        alike = [request.rows for request in requests if request.arguments == arguments]
        rows = {
            axis: np.concatenate([table[axis] for table in alike[:_MAX_ROWS]])[:_MAX_ROWS]
            for axis in alike[0]
        }
        shard = agenda.shards.task(sweep, rows, arguments, _MAX_SECONDS)
        tasks[sweep.study.name] = replace(
            shard,
            label=f"timing of up to {counted(shard.cells, 'cell')} of {sweep.study.name}",
            output=f"{layout.RUNS}/{run.name}/timed/{shard.key}",
            code=Code("time_cells.py"),
            spec=shard.spec | {"shard": shard.output, "max_seconds": _MAX_SECONDS},
        )
    return list(tasks.values())


def failed_rows(task: Task, results: Path) -> dict[str, CellFailure]:
    """The rows that failed in a timing task, by their labels."""
    report = results / task.output / TIMING_FAILURES
    return pickle.loads(report.read_bytes()) if report.exists() else {}
