"""Follows a running Snakemake in place of its many messages, which stay in its log file."""

import logging
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from learnbounds.pipeline.cell_counts import CellCount, read_tallies, tally_seconds
from learnbounds.pipeline.display import Display, Progress
from learnbounds.pipeline.failures import failed_job, job_ending, log_end
from learnbounds.pipeline.interrupts import INTERRUPTED
from learnbounds.pipeline.jobs import EXPLAINED, Jobs

# What Snakemake adds to a job's failure, which the run's last lines say better.
_AFTERMATH = re.compile(
    r"Exiting because a job execution failed|At least one job did not complete successfully"
    r"|Removing output files of failed job"
)
# Snakemake logs only the text of the error that has a script's exit status.
_SCRIPT_FAILED = re.compile(
    r"CalledProcessError.*(died with <\S+ (?P<signal>\d+)>|non-zero exit status (?P<status>\d+))",
    re.DOTALL,
)


class Messages:
    """A filter for Snakemake's terminal: it counts jobs, and shows each trouble once."""

    def __init__(self, jobs: Jobs, run: Path, display: Display) -> None:
        self._jobs, self._run, self._display = jobs, run, display
        self.jobs = self.done_jobs = 0
        # Until it starts on the jobs. Options such as --delete-all-output never do.
        self.preamble: list[str] | None = []
        self._shown: set[str] = set()
        self._failed: set[str] = set()
        self._endings: dict[int | None, str] = {}

    def filter(self, record: Any) -> bool:
        event, text = getattr(record, "event", None), record.getMessage()
        if event == "workflow_started":
            self.preamble = None
        elif event == "run_info":
            self.jobs = record.stats["total"]
        elif event == "progress":
            self.done_jobs = record.done  # Its total includes the jobs that --until leaves out.
        elif event == "job_error":
            self._job_failed(record)
        elif ending := _SCRIPT_FAILED.search(text):
            # The same thread goes on to say which job it was.
            status = -int(ending["signal"]) if ending["signal"] else int(ending["status"])
            self._endings[record.thread] = job_ending(status)
        elif text.startswith("Trying to restart job"):
            self._show_once("Failed jobs are tried again.")
        elif record.levelno >= logging.WARNING:
            if not _AFTERMATH.search(text):
                self._show_once(text)
        elif self.preamble is not None:
            self.preamble.append(text)
        return False

    def _job_failed(self, record: Any) -> None:
        logs = [Path(log) for log in record.log]
        key = logs[0].stem if logs else record.rule_name
        cause = record.rule_msg or self._endings.pop(record.thread, "")
        is_repeat = key in self._failed and not cause  # Snakemake lists them again at its end.
        self._failed.add(key)
        if is_repeat or (self._run / EXPLAINED / key).exists():
            return
        label = self._jobs.tasks[key].label if key in self._jobs.tasks else record.rule_name
        # Many jobs fail for one reason, in words that differ only in their numbers and commands.
        reason = re.sub(r"\d+", "", cause.partition("sbatch call:")[0])
        end = log_end(logs)
        self._show_once(failed_job(label, cause, end), reason + "".join(end[-1:]))

    def _show_once(self, text: str, gist: str = "") -> None:
        if (gist := gist or text) not in self._shown:
            self._shown.add(gist)
            self._display.warn(text)


@contextmanager
def quiet_snakemake(jobs: Jobs, run: Path, display: Display) -> Iterator[Messages]:
    messages, logger = Messages(jobs, run, display), logging.getLogger("snakemake.logging")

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
    counts: dict[str, CellCount] = {}
    has_ended = threading.Event()

    def progress() -> Progress:
        counts.update(read_tallies(run))  # A listing may miss a file that is being renamed.
        done = sum(count.done for count in counts.values())
        failed = sum(count.failed for count in counts.values())
        return Progress(cells, done, failed, messages.jobs, messages.done_jobs)

    def follow() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        while not (has_ended.is_set() or INTERRUPTED.is_set()):
            display.show(progress())
            has_ended.wait(tally_seconds(jobs.packing.on_cluster))

    with quiet_snakemake(jobs, run, display) as messages:
        follower = threading.Thread(target=follow, daemon=True)
        with suppress(RuntimeError):  # At the limit on threads.
            follower.start()
        try:
            yield
        finally:
            has_ended.set()
            if follower.is_alive():
                follower.join()
        display.show(progress(), is_last=True)
