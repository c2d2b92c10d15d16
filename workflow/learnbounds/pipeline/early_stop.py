"""Stops a sweep whose first cells all fail in the same way.

Its jobs keep count in one folder, by empty files. A job that begins leaves one named `JOB`, and
each of its first failures leaves one named `JOB.CELL.CAUSE`.
"""

from collections.abc import Mapping
from itertools import count, islice
from pathlib import Path

from learnbounds.store.worker import CellFailure
from learnbounds.support.fingerprint import key_of

# So many cells must have failed, with none that worked.
_FIRST_CELLS = 5
STOPPED = (
    "{sweep}: its first cells all failed in the same way, so the rest were not tried. Mend the "
    "fault, or try them all with --keep-going (`keep_going: true` in the config)."
)


class EarlyStop:
    """One job's part in the count."""

    def __init__(self, run: Path, sweep: str, job: str) -> None:
        counts = run / "first-cells" / key_of(sweep)
        # A cluster's second attempts have more memory, so they keep a count of their own.
        attempts = (counts / str(attempt) for attempt in count())
        self._folder = next(folder for folder in attempts if not (folder / job).exists())
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / job).touch()
        self._job = job
        self._worked = counts / "worked"
        self._stopped = self._folder / "stopped"
        self._noted_failures: int | None = None
        self._has_worked = False

    def is_due(self, has_results: bool, failures: Mapping[str, CellFailure]) -> bool:
        """Whether the job should stop. Call this before its first cell, and after each step."""
        has_news = has_results or len(failures) != self._noted_failures
        if self._has_worked or not has_news:
            return False
        self._noted_failures = len(failures)
        if has_results:
            self._worked.touch()
        if self._worked.exists():
            self._has_worked = True
            return False
        for cell, failure in islice(failures.items(), _FIRST_CELLS):
            cause = key_of(failure.frames or failure.message)
            (self._folder / f"{self._job}.{key_of(cell)}.{cause}").touch()
        if self._have_all_failed_alike():
            self._stopped.touch()
        return self._stopped.exists()

    def _have_all_failed_alike(self) -> bool:
        begun_jobs = set()
        failed_jobs = set()
        cells = set()
        causes = set()
        for path in self._folder.iterdir():
            job, *failure = path.name.split(".")
            begun_jobs.add(job)
            if failure:
                cell, cause = failure
                failed_jobs.add(job)
                cells.add(cell)
                causes.add(cause)
        # Failures come sooner than results, so most of the jobs that have begun must have had one.
        have_most_failed = len(failed_jobs) > len(begun_jobs) / 2
        return len(cells) >= _FIRST_CELLS and len(causes) == 1 and have_most_failed
