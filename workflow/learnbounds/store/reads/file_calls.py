"""Has Linux report each file call of a process and its children, before the call goes on.

These are seccomp's user notifications, which need no privileges: see `man 2 seccomp_unotify`.
"""

import ctypes
import errno
import fcntl
import os
import platform
import select
import signal
import socket
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class FileCall(NamedTuple):
    """`path` is as the program gave it. A relative one starts in `folder`.

    A program may "read", "run", "look" at or "list" a path. It may open it to "update" it, or to
    "create" it if need be. It may "replace", "append" to, "edit" or "remove" it, or make a "link".
    """

    action: str
    path: str
    folder: str
    thread: int


class _Argument(NamedTuple):
    """What a system call does to a path, and the positions of the arguments that say so."""

    action: str
    folder: int | None = None
    path: int | None = None
    flags: int | None = None


# Each system call with its numbers on x86-64 and on 64-bit Arm, and the paths that it takes.
_CALLS = {
    "open": (2, None, [_Argument("open", path=0, flags=1)]),
    "openat": (257, 56, [_Argument("open", 0, 1, flags=2)]),
    "creat": (85, None, [_Argument("replace", path=0)]),
    "stat": (4, None, [_Argument("look", path=0)]),
    "lstat": (6, None, [_Argument("look", path=0)]),
    "newfstatat": (262, 79, [_Argument("look", 0, 1, flags=3)]),
    "statx": (332, 291, [_Argument("look", 0, 1, flags=2)]),
    "access": (21, None, [_Argument("look", path=0)]),
    "faccessat": (269, 48, [_Argument("look", 0, 1)]),
    "faccessat2": (439, 439, [_Argument("look", 0, 1)]),
    "readlink": (89, None, [_Argument("look", path=0)]),
    "readlinkat": (267, 78, [_Argument("look", 0, 1)]),
    "getdents": (78, None, [_Argument("list", 0)]),
    "getdents64": (217, 61, [_Argument("list", 0)]),
    "execve": (59, 221, [_Argument("run", path=0)]),
    "execveat": (322, 281, [_Argument("run", 0, 1)]),
    "pwrite64": (18, 68, [_Argument("edit", 0)]),
    "truncate": (76, 45, [_Argument("append", path=0)]),
    "mkdir": (83, None, [_Argument("append", path=0)]),
    "mkdirat": (258, 34, [_Argument("append", 0, 1)]),
    "symlink": (88, None, [_Argument("link", path=1)]),
    "symlinkat": (266, 36, [_Argument("link", 1, 2)]),
    "unlink": (87, None, [_Argument("remove", path=0)]),
    "unlinkat": (263, 35, [_Argument("remove", 0, 1)]),
    "rmdir": (84, None, [_Argument("remove", path=0)]),
    "link": (86, None, [_Argument("read", path=0), _Argument("replace", path=1)]),
    "linkat": (265, 37, [_Argument("read", 0, 1), _Argument("replace", 2, 3)]),
    "rename": (82, None, [_Argument("update", path=0), _Argument("replace", path=1)]),
    "renameat": (264, 38, [_Argument("update", 0, 1), _Argument("replace", 2, 3)]),
    "renameat2": (316, 276, [_Argument("update", 0, 1), _Argument("replace", 2, 3)]),
}
# io_uring_setup and openat2 are answered as an older kernel would, so programs use the calls above.
_WITHHELD = (425, 437)
# For each processor, its name in a filter, and the numbers of `seccomp` and `rt_sigaction`.
_PROCESSORS = {"x86_64": (0xC000003E, 317, 13), "aarch64": (0xC00000B7, 277, 134)}
_PROCESSOR, _SECCOMP, _SIGACTION = _PROCESSORS.get(platform.machine(), (0, 0, 0))
_BY_NUMBER = {
    number: paths
    for x86, arm, paths in _CALLS.values()
    if (number := x86 if platform.machine() == "x86_64" else arm) is not None
}

# From linux/filter.h, linux/seccomp.h, linux/prctl.h and linux/fcntl.h.
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1, 4, 8, 32
_RECEIVE, _SEND, _SET_FLAGS, _CONTINUE, _SYNC_WAKE_UP = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_SA_RESTART = 0x10000000
_NO_NEW_PRIVS, _AT_FDCWD, _AT_EMPTY_PATH, _PATH_MAX = 38, -100, 0x1000, 4096


def fork_reporting() -> tuple[int, int | None]:
    """As `os.fork`. The parent also gets a listener for the child's calls, if it may."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if (pid := os.fork()) == 0:
            if (listener := _install_filter()) >= 0:
                socket.send_fds(theirs, [b"."], [listener])
                os.close(listener)
            return 0, None
        theirs.close()
        listeners = socket.recv_fds(ours, 1, 1)[1]
    if not listeners:
        return pid, None
    with suppress(OSError):  # Linux 6.6 can switch between the two processes more quickly.
        fcntl.ioctl(listeners[0], _SET_FLAGS, _SYNC_WAKE_UP)
    return pid, listeners[0]


@cache
def can_report() -> bool:
    """Found by trying, since old kernels, containers and limits on tracing each refuse a step."""
    if sys.platform != "linux" or not _SECCOMP:
        return False
    pid, listener = fork_reporting()
    if pid == 0:
        os._exit(0 if os.access("/", os.F_OK) else 1)
    paths = []
    if listener is not None:
        with suppress(OSError):
            select.select([listener], [], [])
            notification = receive(listener)
            paths = [call.path for call in calls_of(notification)]
            let_go_on(listener, notification)
        os.close(listener)
    return os.waitpid(pid, 0)[1] == 0 and paths == ["/"]


def receive(listener: int) -> bytes:
    """The next notification. Its caller waits until `let_go_on`."""
    return fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))


def let_go_on(listener: int, notification: bytes) -> None:
    fcntl.ioctl(listener, _SEND, notification[:8] + _RESPONSE.pack(0, 0, 0, _CONTINUE)[8:])


def calls_of(notification: bytes) -> list[FileCall]:
    """Raises `PermissionError` if the program cannot be followed, as a 32-bit one cannot."""
    _, thread, _, number, processor, _, *values = _NOTIFICATION.unpack(notification)
    if processor != _PROCESSOR:
        raise PermissionError
    if number == _SIGACTION:
        _restart_after_handler(thread, values[1])
        return []
    calls = []
    for action, folder_at, path_at, flags_at in _BY_NUMBER[number]:
        path = "" if path_at is None else _text_at(thread, values[path_at])
        folder = "/"
        if not path.startswith("/"):
            descriptor = _AT_FDCWD if folder_at is None else ctypes.c_int(values[folder_at]).value
            link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
            folder = os.readlink(f"/proc/{thread}/{link}")  # noqa: PTH115 - pathlib is slow.
        if action == "open" and flags_at is not None:
            action = opening_action(values[flags_at])
        calls.append(FileCall(action, path, folder, thread))
    return calls


def opening_action(flags: int) -> str:
    if flags & getattr(os, "O_PATH", 0) or flags & os.O_DIRECTORY:
        return "look"
    if flags & os.O_TRUNC:
        return "replace"
    if flags & os.O_WRONLY:
        return "append"
    if flags & os.O_RDWR:
        return "create" if flags & os.O_CREAT else "update"
    return "read"


def _text_at(thread: int, address: int) -> str:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, _PATH_MAX, address).partition(b"\0")[0])
    finally:
        os.close(memory)


def _restart_after_handler(thread: int, action: int) -> None:
    """Add SA_RESTART to the handler of SIGCHLD that a program is setting.

    Without it, a child that ends would fail a call that waits to be noted, and a shell's
    `[ -f file ]` would then be false.
    """
    if action:
        with Path(f"/proc/{thread}/mem").open("r+b", buffering=0) as memory:
            (flags,) = struct.unpack("Q", os.pread(memory.fileno(), 8, action + 8))
            os.pwrite(memory.fileno(), struct.pack("Q", flags | _SA_RESTART), action + 8)


def _install_filter() -> int:
    """The listener's descriptor, or -1."""
    instructions = _filter()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    flags = _NEW_LISTENER | _SPEC_ALLOW
    # From Linux 5.19 on, a signal need not interrupt a call that is being noted.
    listener: int = libc.syscall(_SECCOMP, _SET_FILTER, flags | _WAIT_KILLABLE, program)
    return listener if listener >= 0 else libc.syscall(_SECCOMP, _SET_FILTER, flags, program)


def _filter() -> list[tuple[int, int, int, int]]:
    """A BPF program. A test has the instructions to skip if it holds, then those if it does not."""
    notify, allow = (_RETURN, 0, 0, _NOTIFY), (_RETURN, 0, 0, _ALLOW)
    # It loads from `struct seccomp_data`: the number at 0, the processor at 4, arguments from 16.
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _PROCESSOR), notify, (_LOAD, 0, 0, 0)]
    for number in _WITHHELD:
        program += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, (first, *_) in _BY_NUMBER.items():
        answer = [notify]
        if first.action == "look" and first.flags is not None:
            # With this flag it is `fstat`, of a file whose opening has been reported.
            is_open = [(_LOAD, 0, 0, 16 + 8 * first.flags), (_IF_ANY_BIT, 0, 1, _AT_EMPTY_PATH)]
            answer = [*is_open, allow, notify]
        program += [(_IF_EQUAL, 0, len(answer), number), *answer]
    is_sigchld = [(_LOAD, 0, 0, 16), (_IF_EQUAL, 0, 1, signal.SIGCHLD)]
    return [*program, (_IF_EQUAL, 0, 3, _SIGACTION), *is_sigchld, notify, allow]
