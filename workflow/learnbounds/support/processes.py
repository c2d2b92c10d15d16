"""Helpers for forked processes. Only Linux can tie a process's life to its parent's."""

import ctypes
import mmap
import os
import signal
import sys

# A shell reports that a signal has ended a program by this status plus the signal's number.
SIGNALLED_STATUS = 128
INTERRUPTED_STATUS = SIGNALLED_STATUS + signal.SIGINT

# From linux/prctl.h.
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def die_with_parent() -> None:
    """Have this process killed when its parent ends."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Make the children of a child that has died this process's own."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def exit_status(child: int, wait: bool) -> int | None:
    """A child's exit status, or minus the signal that ended it. None if it is still running."""
    pid, status = os.waitpid(child, 0 if wait else os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if pid else None


def shared_integer() -> ctypes.c_int64:
    """An integer whose `value` is shared with the children that are forked later.

    `multiprocessing.Value` would need a file in /dev/shm.
    """
    return ctypes.c_int64.from_buffer(mmap.mmap(-1, ctypes.sizeof(ctypes.c_int64)))


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
