"""What a run says when its jobs have refused or failed."""

from collections.abc import Sequence
from pathlib import Path

from learnbounds.pipeline.jobs import REFUSAL
from learnbounds.store import layout
from learnbounds.support.errors import InputError

_SHOWN_LOG_LINES = 40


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


def failed_job(label: str, cause: str, logs: Sequence[Path]) -> str:
    lines = [f"A job failed: {label}. {cause}".strip()]
    for log in filter(Path.is_file, logs):
        if text := log.read_text(encoding="utf-8", errors="replace").strip():
            lines.append(f"The end of {log}:")
            lines += [f"    {line}" for line in text.splitlines()[-_SHOWN_LOG_LINES:]]
    return "\n".join(lines)
