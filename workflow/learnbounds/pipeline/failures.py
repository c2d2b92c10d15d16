"""What a run says when its jobs have refused or failed."""

import pickle
import signal
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from learnbounds.pipeline.jobs import FAILURES, REFUSAL, STOPS
from learnbounds.store import layout
from learnbounds.store.shard_writer import failure_report
from learnbounds.store.supervisor import CellFailure
from learnbounds.support.errors import InputError

_SHOWN_LOG_LINES = 40
# A shell gives this plus the signal's number as the status of a program that a signal has ended.
_SIGNALLED = 128


class JobsFailedError(Exception):
    """Its arguments are what the user has not yet been told."""

    def report(self, results: Path) -> str:
        closing = (
            "The run did not finish. Finished cells are kept, and the same command goes on from "
            f"them. Logs are in {results / layout.LOGS}."
        )
        return "\n".join([*self.args, closing])


def raise_refusal(run: Path) -> None:
    """If a job has found bad input."""
    if (run / REFUSAL).is_file():
        raise InputError((run / REFUSAL).read_text(encoding="utf-8"))


def failed_cells(run: Path) -> list[str]:
    """Each distinct traceback once, however many jobs met it, and the sweeps that stopped."""
    failures: dict[str, dict[str, CellFailure]] = {}
    for path in sorted(run.glob(f"{FAILURES}/*")):
        with suppress(EOFError, pickle.UnpicklingError):  # Cut short by a full disk.
            study, cells = pickle.loads(path.read_bytes())
            failures.setdefault(study, {}).update(cells)
    lines = [failure_report(study, cells) for study, cells in failures.items()]
    lines += [path.read_text(encoding="utf-8") for path in sorted(run.glob(f"{STOPS}/*"))]
    if failures:
        lines.append("`learnbounds export --partial` gives the cells that did not fail.")
    return lines


def failed_job(label: str, cause: str, logged: Sequence[str]) -> str:
    return "\n".join([f"A job failed: {label}. {cause}".strip(), *logged])


def job_ending(status: int) -> str:
    number = -status if status < 0 else status - _SIGNALLED
    if number in signal.valid_signals():
        return f"It died of signal {number} ({signal.strsignal(number)})."
    return f"Its exit status was {status}."


def log_end(logs: Sequence[Path]) -> list[str]:
    """Of the first log that has any text. A job that never began has only its scheduler's."""
    for log in filter(Path.is_file, logs):
        with log.open(encoding="utf-8", errors="replace") as file:
            if lines := deque(file, _SHOWN_LOG_LINES):
                return [f"The end of {log}:", *(f"    {line.rstrip()}" for line in lines)]
    return []
