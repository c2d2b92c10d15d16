"""One writer at a time in a results folder.

The lock is `flock`, which the system frees when its process ends, however that happens. Many
cluster file systems lack it, so a writer also leaves a mark: an empty file named after its process.
Of two writers that each leave a mark and then look for others, at least one sees the other's.
The filelock package will not do: it raises where `flock` fails with anything but ENOSYS.
"""

import fcntl
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from learnbounds.store import layout
from learnbounds.support.errors import InputError

_MARK = re.compile(r"lock\.(?P<kind>flock|mark)-(?P<pid>\d{1,9})-(?P<start>\d+)-(?P<host>.*)")
# A process's start time moves when the clock is set.
_CLOCK_SECONDS = 300


@dataclass(frozen=True)
class _Holder:
    mark: Path
    has_flock: bool
    pid: int
    start: int
    host: str

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    @property
    def is_local(self) -> bool:
        return self.host == socket.gethostname()

    def has_ended(self) -> bool:
        """Whether the process is known to be gone, which only its own host can tell."""
        if not self.is_local:
            return False
        try:
            process = psutil.Process(self.pid)
            is_another = abs(process.create_time() - self.start) > _CLOCK_SECONDS
            return is_another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


@contextmanager
def locked(results: Path) -> Iterator[None]:
    """Hold the folder's lock, or raise an `InputError` that says who does."""
    path = results.absolute() / layout.LOCK
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            has_flock = _take_flock(results, path, held)
            mark = _leave_mark(results, path, has_flock, held)
        except OSError as error:
            raise InputError(
                f"{results}: {error.strerror}; choose a results folder that can be written to"
            ) from None
        for holder in _holders(path):
            if holder.mark != mark:
                _clear_or_refuse(results, holder, has_flock)
        yield


def _take_flock(results: Path, path: Path, held: ExitStack) -> bool:
    """False if the file system has no `flock`. They report that with many different errors."""
    file = held.enter_context(path.open("ab"))
    try:
        fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        alive = (holder for holder in _holders(path) if not holder.has_ended())
        raise _in_use(results, next(alive, "another process")) from None
    except OSError:
        return False
    held.callback(fcntl.flock, file.fileno(), fcntl.LOCK_UN)  # A forked child would keep it.
    return True


def _leave_mark(results: Path, path: Path, has_flock: bool, held: ExitStack) -> Path:
    kind, start = "flock" if has_flock else "mark", int(psutil.Process().create_time())
    mark = path.with_name(f"lock.{kind}-{os.getpid()}-{start}-{socket.gethostname()}")
    try:
        mark.touch(exist_ok=has_flock)
    except FileExistsError:
        raise _in_use(results, "this same process") from None
    except OSError:
        if not has_flock:  # With `flock`, `gc` can do without a mark on a full disk.
            raise
    held.callback(_remove, mark)
    return mark


def _holders(path: Path) -> Iterator[_Holder]:
    for mark in sorted(path.parent.glob("lock.*")):
        if found := _MARK.fullmatch(mark.name):
            kind, pid, start, host = found.groups()
            yield _Holder(mark, kind == "flock", int(pid), int(start), host)


def _clear_or_refuse(results: Path, holder: _Holder, has_flock: bool) -> None:
    if (has_flock and holder.has_flock) or holder.has_ended():
        _remove(holder.mark)
    elif holder.is_local:
        raise _in_use(results, holder, f". If that process is no run, delete {holder.mark}")
    else:
        raise InputError(
            f"{results} was locked from the host {holder.host}, and without `flock` on this file "
            f"system it is unknown whether that run goes on. If it has ended, delete {holder.mark}"
        )


def _in_use(results: Path, who: object, otherwise: str = "") -> InputError:
    return InputError(
        f"{results} is in use by another run ({who}); wait for it to end, stop it, or choose "
        f"another results folder{otherwise}"
    )


def _remove(mark: Path) -> None:
    with suppress(OSError):
        mark.unlink()
