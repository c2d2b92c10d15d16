"""What a run says when its jobs have refused or failed."""

import os
import pickle
import shlex
import signal
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.pipeline.jobs import FAILURES, REFUSAL, STOPS, Jobs
from learnbounds.store import layout
from learnbounds.store.worker import CellFailure
from learnbounds.support.errors import InputError
from learnbounds.support.processes import SIGNALLED_STATUS
from learnbounds.support.wording import counted

_SHOWN_LOG_LINES = 40
_SHOWN_TRACEBACKS = 5
_SHOWN_CELLS_PER_TRACEBACK = 20


class JobsFailedError(Exception):
    """Some jobs have failed. The arguments are lines that the user has not yet been shown."""

    def report(self, results: Path) -> str:
        closing = (
            "The run did not finish. Finished cells are kept, and the same command goes on from "
            f"them. Logs are in {results / layout.LOGS}."
        )
        return "\n".join([*self.args, closing])


def raise_refusal(run: Path) -> None:
    """If a job has found bad input, raise its `InputError` here."""
    if (run / REFUSAL).is_file():
        raise InputError((run / REFUSAL).read_text(encoding="utf-8"))


def failure_report(study: str, failures: Mapping[str, CellFailure]) -> str:
    """Each distinct traceback once, with the cells that raised it."""
    by_traceback: dict[str, list[str]] = {}
    for cell, failure in sorted(failures.items()):
        line = f"{study} failed at {cell}: {failure.message}"
        by_traceback.setdefault(failure.frames, []).append(line)
    lines = []
    for frames, cells in islice(by_traceback.items(), _SHOWN_TRACEBACKS):
        first, *others = cells[:_SHOWN_CELLS_PER_TRACEBACK]
        lines += [frames + first, *others]
    if hidden := len(failures) - len(lines):
        lines.append(f"{study} failed in {counted(hidden, 'more cell')}")
    return "\n".join(lines)


def failed_cells(run: Path) -> list[str]:
    """A report for each study on the failures of all its jobs, and the sweeps that stopped."""
    failures: dict[str, dict[str, CellFailure]] = {}
    for path in sorted(run.glob(f"{FAILURES}/*")):
        with suppress(EOFError, pickle.UnpicklingError):  # Cut short by a full disk.
            study, cells = pickle.loads(path.read_bytes())
            failures.setdefault(study, {}).update(cells)
    lines = [failure_report(study, cells) for study, cells in failures.items()]
    lines += [path.read_text(encoding="utf-8") for path in sorted(run.glob(f"{STOPS}/*"))]
    return lines


def export_hints(run: Path, jobs: Jobs, config: Config) -> list[str]:
    """For each sweep with failed cells, the command that exports its other cells."""
    if config.file is None:  # The command needs a config file.
        return []
    options = []
    config_path = os.path.relpath(config.folder / config.file)
    if config_path != "config.yaml":
        options += ["--config", config_path]
    results = os.path.relpath(jobs.results)
    if results != "results":
        options += ["--results", results]
    failed = (task for key, task in jobs.tasks.items() if (run / FAILURES / key).exists())
    hints = []
    for sweep in sorted({task.spec["sweep"] for task in failed}):
        words = ["learnbounds", "export", sweep, f"{sweep}-partial.csv", "--partial", *options]
        hints.append(f"`{shlex.join(words)}` gives the cells that did not fail.")
    return hints


def failed_job(label: str, cause: str, logged: Sequence[str]) -> str:
    return "\n".join([f"A job failed: {label}. {cause}".strip(), *logged])


def describe_job_exit(status: int) -> str:
    """A signal shows as a negative status, or as a large one if the job ran in a shell."""
    number = -status if status < 0 else status - SIGNALLED_STATUS
    if number in signal.valid_signals():
        return f"It died of signal {number} ({signal.strsignal(number)})."
    return f"Its exit status was {status}."


def log_end(logs: Sequence[Path]) -> list[str]:
    """The end of the first log that has text. A job that never began has only its scheduler's."""
    for log in filter(Path.is_file, logs):
        with log.open(encoding="utf-8", errors="replace") as file:
            if lines := deque(file, _SHOWN_LOG_LINES):
                return [f"The end of {log}:", *(f"    {line.rstrip()}" for line in lines)]
    return []
