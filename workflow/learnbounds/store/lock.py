"""Lets one command at a time write to a results folder.

The lock is a file that names its holder's process and host, so it needs no `flock`, which some
cluster file systems lack. A killed run leaves the file behind. filelock takes it over when that is
safe: on the same machine, and on a file system that can swap two names atomically, which NFS
cannot. Otherwise the next command is refused, and is told which file to delete.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import MarkerSoftFileLock, Timeout

from learnbounds.store import layout
from learnbounds.support.errors import InputError


@contextmanager
def locked(results: Path) -> Iterator[None]:
    """Hold the folder's lock, or raise an `InputError` that says who does."""
    lock = MarkerSoftFileLock(results.absolute() / layout.LOCK, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(_in_use(results, lock)) from None
    except OSError as error:
        raise InputError(
            f"{results}: {error.strerror}; choose a results folder that can be written to, or "
            "free some space if its disk is full"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _in_use(results: Path, lock: MarkerSoftFileLock) -> str:
    holder = lock.owner
    who = f" (process {holder.pid} on {holder.hostname})" if holder else ""
    return (
        f"{results} is in use by another run{who}; wait for it to end, stop it, or choose another "
        f"results folder. If that run has already ended, delete {lock.lock_file}"
    )
