"""Lets one command at a time write to a results folder.

The lock is a file that names its holder's process and host, so it needs no `flock`, which some
cluster file systems lack. A killed run leaves the file behind. The next command on the same machine
sees that the process is gone, and goes ahead. A command on another machine or in another container
cannot see that, so it is refused and told which file to delete.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import MarkerSoftFileLock, Timeout

from learnbounds.store import layout
from learnbounds.support.errors import InputError

# Taking the lock needs only a few file calls, even on a slow network file system.
_TURN_SECONDS = 10


@contextmanager
def locked(results: Path) -> Iterator[None]:
    """Hold the folder's lock, or raise an `InputError` that says who does."""
    lock = MarkerSoftFileLock(results.absolute() / layout.LOCK, thread_local=False)
    try:
        _acquire(lock)
    except Timeout as refusal:
        raise InputError(_in_use(results, refusal.lock_file)) from None
    except OSError as error:
        raise InputError(
            f"{results}: {error.strerror}; choose a results folder that can be written to, or "
            "free some space if its disk is full"
        ) from None
    try:
        yield
    finally:
        lock.release()


def _acquire(lock: MarkerSoftFileLock) -> None:
    # filelock takes over from a dead holder only where two files can swap names atomically, which
    # NFS cannot. Commands take turns here, so that none breaks a lock that another has just taken.
    with MarkerSoftFileLock(f"{lock.lock_file}.turn", timeout=_TURN_SECONDS) as turn:
        holder, us = lock.owner, turn.owner
        if holder and us and holder.hostname == us.hostname and _has_ended(holder.pid):
            lock.break_lock()
        lock.acquire(blocking=False)


def _has_ended(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _in_use(results: Path, lock_file: str) -> str:
    holder = MarkerSoftFileLock(lock_file).owner
    who = f" (process {holder.pid} on {holder.hostname})" if holder else ""
    return (
        f"{results} is in use by another run{who}; wait for it to end, stop it, or choose another "
        f"results folder. If that run has already ended, delete {lock_file}"
    )
