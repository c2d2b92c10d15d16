"""How far each simulating job has come. It tells the run by a file, as it must on a cluster."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_FOLDER = "cell-counts"
# The time between two updates, which is short enough for the progress bar to move smoothly.
_LOCAL_SECONDS = 0.25
# A shared file system should be asked less often.
_CLUSTER_SECONDS = 2


class CellCount(NamedTuple):
    done: int
    failed: int


def update_seconds(on_cluster: bool) -> float:
    """The time between two writes of a count, and between two reads."""
    return _CLUSTER_SECONDS if on_cluster else _LOCAL_SECONDS


class CellCounter:
    """Keeps one job's count in a file's name, so the run reads all counts by listing one folder."""

    def __init__(self, run: Path, job: str, on_cluster: bool) -> None:
        self._folder = run / _FOLDER
        self._job = job
        self._seconds = update_seconds(on_cluster)
        self._due = 0.0
        # An earlier attempt at this job may have left its count.
        self._path = next(self._folder.glob(f"{job}.*"), None)

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, count: CellCount) -> None:
        self._due = time.monotonic() + self._seconds
        path = self._folder / f"{self._job}.{count.done}.{count.failed}"
        with suppress(OSError):  # A full disk must not cost a job its cells for the sake of a bar.
            if self._path is None:
                self._folder.mkdir(exist_ok=True)
                path.touch()
            elif self._path != path:
                self._path.rename(path)
            self._path = path


def read_cell_counts(run: Path) -> dict[str, CellCount]:
    """The latest count of each job that has begun."""
    counts = {}
    with suppress(OSError):
        for path in (run / _FOLDER).glob("*.*.*"):
            job, done, failed = path.name.split(".")
            counts[job] = CellCount(int(done), int(failed))
    return counts
