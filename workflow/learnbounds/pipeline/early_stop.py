"""Stops a sweep whose first cells all fail in the same way. Its jobs keep count in one folder."""

from collections.abc import Mapping
from itertools import count, islice
from pathlib import Path

from learnbounds.store.supervisor import CellFailure
from learnbounds.support.fingerprint import key_of

_FIRST_CELLS = 5
STOPPED = (
    "{sweep}: its first cells all failed in the same way, so the rest were not tried. Mend the "
    "fault, or try them all with --keep-going (`keep_going: true` in the config)."
)


class EarlyStop:
    """Failures come sooner than results, so it waits until most jobs that began have had one.

    A cluster's second attempts have more memory, so they keep a count of their own.
    """

    def __init__(self, run: Path, sweep: str, job: str) -> None:
        counts = run / "first-cells" / key_of(sweep)
        folders = (counts / str(attempt) for attempt in count())
        self._folder = next(folder for folder in folders if not (folder / job).exists())
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / job).touch()
        self._job, self._worked, self._failures, self._is_off = job, counts / "worked", -1, False

    def is_due(self, has_results: bool, failures: Mapping[str, CellFailure]) -> bool:
        """Call it before the job's first cell, and whenever there is news."""
        if self._is_off or (len(failures) == self._failures and not has_results):
            return False
        self._failures = len(failures)
        if has_results:
            self._worked.touch()
        if self._worked.exists():
            self._is_off = True
            return False
        for cell, failure in islice(failures.items(), _FIRST_CELLS):
            way = key_of(failure.frames or failure.message)
            (self._folder / f"{self._job}.{key_of(cell)}.{way}").touch()
        notes = [path.name.split(".") for path in self._folder.iterdir()]
        failed = [note for note in notes if len(note) == 3]
        jobs, cells, ways = (len({note[part] for note in failed}) for part in range(3))
        if cells >= _FIRST_CELLS and ways == 1 and 2 * jobs > len({note[0] for note in notes}):
            (self._folder / "stopped").touch()
        return (self._folder / "stopped").exists()
