"""Shows a progress bar in place of Snakemake's many messages, which stay in its log file."""

import logging
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from learnbounds.pipeline.cell_counts import CellCount, read_cell_counts, update_seconds
from learnbounds.pipeline.display import Display, Progress
from learnbounds.pipeline.failures import describe_job_exit, failed_job, log_end
from learnbounds.pipeline.interrupts import INTERRUPTED
from learnbounds.pipeline.jobs import EXPLAINED, Jobs

# What Snakemake adds to a job's failure, which the run's last lines say better.
_REDUNDANT = re.compile(
    r"Exiting because a job execution failed|At least one job did not complete successfully"
    r"|Removing output files of failed job"
)
# Snakemake logs only the text of the error that has a script's exit status.
_SCRIPT_FAILED = re.compile(
    r"CalledProcessError.*(died with <\S+ (?P<signal>\d+)>|non-zero exit status (?P<status>\d+))",
    re.DOTALL,
)


class SnakemakeMessages:
    """A logging filter that hides every message, counts the jobs, and shows each problem once."""

    def __init__(self, jobs: Jobs, run: Path, display: Display) -> None:
        self._jobs = jobs
        self._run = run
        self._display = display
        self.jobs = 0
        self.done_jobs = 0
        # What Snakemake has said, until it starts on the jobs. With an option such as
        # --delete-all-output it never does, and this is its whole output.
        self.preamble: list[str] | None = []
        self._shown: set[str] = set()
        self._failed: set[str] = set()
        # How the last script of each of Snakemake's threads has exited.
        self._exits: dict[int | None, str] = {}

    def filter(self, record: Any) -> bool:
        event = getattr(record, "event", None)
        text = record.getMessage()
        if event == "workflow_started":
            self.preamble = None
        elif event == "run_info":
            self.jobs = record.stats["total"]
        elif event == "progress":
            self.done_jobs = record.done  # Its total includes the jobs that --until leaves out.
        elif event == "job_error":
            self._job_failed(record)
        elif match := _SCRIPT_FAILED.search(text):
            # The same thread goes on to say which job it was.
            status = -int(match["signal"]) if match["signal"] else int(match["status"])
            self._exits[record.thread] = describe_job_exit(status)
        elif text.startswith("Trying to restart job"):
            self._show_once("Failed jobs are tried again.")
        elif record.levelno >= logging.WARNING:
            if not _REDUNDANT.search(text):
                self._show_once(text)
        elif self.preamble is not None:
            self.preamble.append(text)
        return False

    def _job_failed(self, record: Any) -> None:
        logs = [Path(log) for log in record.log]
        key = logs[0].stem if logs else record.rule_name
        cause = record.rule_msg or self._exits.pop(record.thread, "")
        is_repeat = key in self._failed and not cause  # Snakemake lists them again at its end.
        self._failed.add(key)
        if is_repeat or (self._run / EXPLAINED / key).exists():
            return
        label = self._jobs.tasks[key].label if key in self._jobs.tasks else record.rule_name
        # Many jobs fail for one reason, in words that differ only in their numbers and commands.
        without_command, _, _command = cause.partition("sbatch call:")
        log_lines = log_end(logs)
        last_line = log_lines[-1] if log_lines else ""
        gist = re.sub(r"\d+", "", without_command) + last_line
        self._show_once(failed_job(label, cause, log_lines), gist)

    def _show_once(self, text: str, gist: str = "") -> None:
        """Show a message unless one with the same `gist` has been shown."""
        gist = gist or text
        if gist not in self._shown:
            self._shown.add(gist)
            self._display.warn(text)


@contextmanager
def quiet_snakemake(jobs: Jobs, run: Path, display: Display) -> Iterator[SnakemakeMessages]:
    """During the block, pass what Snakemake would print through a `SnakemakeMessages`."""
    messages = SnakemakeMessages(jobs, run, display)
    logger = logging.getLogger("snakemake.logging")

    def divert(_record: logging.LogRecord) -> bool:
        """Snakemake replaces its handlers as it starts, so they are found at its first message."""
        for handler in logger.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.filters = [messages]
        return True

    logger.addFilter(divert)
    try:
        yield messages
    finally:
        logger.removeFilter(divert)
    if messages.preamble:
        display.warn("\n".join(messages.preamble))


@contextmanager
def progress_bar(jobs: Jobs, run: Path, display: Display) -> Iterator[None]:
    """Keep Snakemake quiet during the block, and move a bar with its jobs and their cells."""
    cells = sum(task.cells for task in jobs.tasks.values())
    has_replicates = any(task.has_replicates for task in jobs.tasks.values())
    unit = "replicates" if has_replicates else "cells"
    counts: dict[str, CellCount] = {}
    has_ended = threading.Event()

    def progress() -> Progress:
        counts.update(read_cell_counts(run))  # A listing may miss a file that is being renamed.
        done = sum(count.done for count in counts.values())
        failed = sum(count.failed for count in counts.values())
        return Progress(cells, done, failed, messages.jobs, messages.done_jobs, unit)

    def move_bar() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        while not (has_ended.is_set() or INTERRUPTED.is_set()):
            display.show(progress())
            has_ended.wait(update_seconds(jobs.packing.on_cluster))

    with quiet_snakemake(jobs, run, display) as messages:
        thread = threading.Thread(target=move_bar, daemon=True)
        with suppress(RuntimeError):  # At the limit on threads, the run goes on without a bar.
            thread.start()
        try:
            yield
        finally:
            has_ended.set()
            if thread.is_alive():
                thread.join()
        display.show(progress(), is_last=True)
