"""Has Linux report each file call of a process and its children, before the call goes on.

These are seccomp's user notifications, which need no privileges: see `man 2 seccomp_unotify`.
They need Linux 5.5 or later, on x86-64 or on 64-bit Arm, where they are untested.

Reporting has two side effects inside a cell. A setuid program such as `sudo` gains no privilege.
And a signal that the user's code handles, as from a repeating `signal.setitimer`, can make a file
call fail with `InterruptedError`, which `os.path.exists` takes for an absence. Calling
`signal.siginterrupt(number, False)` prevents that.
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

# The actions that can see what a file holds.
READS_CONTENT = ("read", "run", "update", "create")


class FileCall(NamedTuple):
    """What a thread is about to do with a path. A relative `path` starts in `folder`.

    The `action` is one of these:

    - "read" opens a file for reading, and "run" executes it;
    - "look" asks about a path without opening it, and "list" lists a folder;
    - "update" opens a file for reading and writing, and "create" also makes it if need be;
    - "replace" overwrites a file, "append" adds to it, and "edit" writes into its middle;
    - "remove" deletes it, and "link" makes a symbolic link there.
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


class _Processor(NamedTuple):
    """A processor's code in a filter, and its numbers for two system calls."""

    code: int
    seccomp: int
    rt_sigaction: int


class _Instruction(NamedTuple):
    """One step of a BPF program. A test skips so many instructions, by whether it holds."""

    operation: int
    skip_if_true: int
    skip_if_false: int
    operand: int


# Each system call with its numbers on x86-64 and on 64-bit Arm, and the paths that it takes.
_CALLS = {
    "open": (2, None, [_Argument("open", path=0, flags=1)]),
    "openat": (257, 56, [_Argument("open", folder=0, path=1, flags=2)]),
    "creat": (85, None, [_Argument("replace", path=0)]),
    "stat": (4, None, [_Argument("look", path=0)]),
    "lstat": (6, None, [_Argument("look", path=0)]),
    "newfstatat": (262, 79, [_Argument("look", folder=0, path=1, flags=3)]),
    "statx": (332, 291, [_Argument("look", folder=0, path=1, flags=2)]),
    "access": (21, None, [_Argument("look", path=0)]),
    "faccessat": (269, 48, [_Argument("look", folder=0, path=1)]),
    "faccessat2": (439, 439, [_Argument("look", folder=0, path=1)]),
    "readlink": (89, None, [_Argument("look", path=0)]),
    "readlinkat": (267, 78, [_Argument("look", folder=0, path=1)]),
    "getdents": (78, None, [_Argument("list", folder=0)]),
    "getdents64": (217, 61, [_Argument("list", folder=0)]),
    "execve": (59, 221, [_Argument("run", path=0)]),
    "execveat": (322, 281, [_Argument("run", folder=0, path=1)]),
    "pwrite64": (18, 68, [_Argument("edit", folder=0)]),
    "truncate": (76, 45, [_Argument("append", path=0)]),
    "mkdir": (83, None, [_Argument("append", path=0)]),
    "mkdirat": (258, 34, [_Argument("append", folder=0, path=1)]),
    "symlink": (88, None, [_Argument("link", path=1)]),
    "symlinkat": (266, 36, [_Argument("link", folder=1, path=2)]),
    "unlink": (87, None, [_Argument("remove", path=0)]),
    "unlinkat": (263, 35, [_Argument("remove", folder=0, path=1)]),
    "rmdir": (84, None, [_Argument("remove", path=0)]),
    "link": (86, None, [_Argument("read", path=0), _Argument("replace", path=1)]),
    "linkat": (
        265,
        37,
        [_Argument("read", folder=0, path=1), _Argument("replace", folder=2, path=3)],
    ),
    "rename": (82, None, [_Argument("update", path=0), _Argument("replace", path=1)]),
    "renameat": (
        264,
        38,
        [_Argument("update", folder=0, path=1), _Argument("replace", folder=2, path=3)],
    ),
    "renameat2": (
        316,
        276,
        [_Argument("update", folder=0, path=1), _Argument("replace", folder=2, path=3)],
    ),
}
# io_uring_setup and openat2 are answered as an older kernel would, so programs use the calls above.
_WITHHELD = (425, 437)
_PROCESSORS = {
    "x86_64": _Processor(code=0xC000003E, seccomp=317, rt_sigaction=13),
    "aarch64": _Processor(code=0xC00000B7, seccomp=277, rt_sigaction=134),
}
_PROCESSOR = _PROCESSORS.get(platform.machine(), _Processor(0, 0, 0))
_SECCOMP = _PROCESSOR.seccomp

# From linux/filter.h.
_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_ANY_BIT = 0x45
_RETURN = 0x06
# From linux/seccomp.h: a filter's answers, and how one is installed.
_RET_ALLOW = 0x7FFF0000
_RET_USER_NOTIF = 0x7FC00000
_RET_ERRNO = 0x00050000
_SET_MODE_FILTER = 1
_FLAG_SPEC_ALLOW = 4
_FLAG_NEW_LISTENER = 8
_FLAG_WAIT_KILLABLE_RECV = 32
# From the same file: how a listener is used.
_NOTIF_RECV = 0xC0502100
_NOTIF_SEND = 0xC0182101
_NOTIF_SET_FLAGS = 0x40082104
_FLAG_CONTINUE = 1
_FLAG_SYNC_WAKE_UP = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
# Offsets in `struct seccomp_data`, from which a filter loads, and in `struct sigaction`.
_NUMBER_OFFSET = 0
_PROCESSOR_OFFSET = 4
_ARGUMENTS_OFFSET = 16
_SA_FLAGS_OFFSET = 8
_WORD = struct.Struct("Q")
# From signal.h, linux/prctl.h, linux/fcntl.h and linux/limits.h.
_SA_RESTART = 0x10000000
_PR_SET_NO_NEW_PRIVS = 38
_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_PATH_MAX = 4096


def _arguments_by_number() -> dict[int, list[_Argument]]:
    found = {}
    for on_x86, on_arm, arguments in _CALLS.values():
        number = on_x86 if platform.machine() == "x86_64" else on_arm
        if number is not None:
            found[number] = arguments
    return found


_BY_NUMBER = _arguments_by_number()


def fork_reporting() -> tuple[int, int | None]:
    """As `os.fork`. The parent also gets a listener for the child's calls, if the system allows."""
    parents_end, childs_end = socket.socketpair()
    with parents_end, childs_end:
        pid = os.fork()
        if pid == 0:
            listener = _install_filter()
            if listener >= 0:
                socket.send_fds(childs_end, [b"."], [listener])
                os.close(listener)
            return 0, None
        childs_end.close()
        _message, descriptors, *_ = socket.recv_fds(parents_end, bufsize=1, maxfds=1)
    if not descriptors:
        return pid, None
    (listener,) = descriptors
    with suppress(OSError):  # Linux 6.6 can switch between the two processes more quickly.
        fcntl.ioctl(listener, _NOTIF_SET_FLAGS, _FLAG_SYNC_WAKE_UP)
    return pid, listener


@cache
def can_report() -> bool:
    """Whether this system reports file calls.

    That is found by trying, since old kernels, containers and limits on tracing each refuse a step.
    """
    if sys.platform != "linux" or platform.machine() not in _PROCESSORS:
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
    _, status = os.waitpid(pid, 0)
    return status == 0 and paths == ["/"]


def receive(listener: int) -> bytes:
    """The next notification. The program that made the call waits until `let_go_on`."""
    return fcntl.ioctl(listener, _NOTIF_RECV, bytes(_NOTIFICATION.size))


def let_go_on(listener: int, notification: bytes) -> None:
    (call_id,) = _WORD.unpack_from(notification)
    fcntl.ioctl(listener, _NOTIF_SEND, _RESPONSE.pack(call_id, 0, 0, _FLAG_CONTINUE))


def calls_of(notification: bytes) -> list[FileCall]:
    """What a system call is about to do, for each path that it takes.

    Raises `PermissionError` if the program cannot be followed, as a 32-bit one cannot.
    """
    _id, thread, _flags, number, processor, _address, *values = _NOTIFICATION.unpack(notification)
    if processor != _PROCESSOR.code:
        raise PermissionError
    if number == _PROCESSOR.rt_sigaction:
        _signal, new_action, *_ = values
        _restart_after_handler(thread, new_action)
        return []
    return [_call(argument, values, thread) for argument in _BY_NUMBER[number]]


def _call(argument: _Argument, values: list[int], thread: int) -> FileCall:
    path = "" if argument.path is None else _text_at(thread, values[argument.path])
    folder = "/"
    if not path.startswith("/"):
        descriptor = _AT_FDCWD
        if argument.folder is not None:
            descriptor = ctypes.c_int(values[argument.folder]).value
        link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
        folder = os.readlink(f"/proc/{thread}/{link}")  # noqa: PTH115 - pathlib is slow.
    action = argument.action
    if action == "open" and argument.flags is not None:
        action = opening_action(values[argument.flags])
    return FileCall(action, path, folder, thread)


def opening_action(flags: int) -> str:
    """The action of a call of `open` with these flags."""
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
        text, _, _rest = os.pread(memory, _PATH_MAX, address).partition(b"\0")
        return os.fsdecode(text)
    finally:
        os.close(memory)


def _restart_after_handler(thread: int, action: int) -> None:
    """Add SA_RESTART to the handler of SIGCHLD that a program is setting.

    Without it, a child that ends would fail a call that waits to be noted, and a shell's
    `[ -f file ]` would then be false.
    """
    if not action:  # The program only asks what its handler is.
        return
    address = action + _SA_FLAGS_OFFSET
    with Path(f"/proc/{thread}/mem").open("r+b", buffering=0) as memory:
        (flags,) = _WORD.unpack(os.pread(memory.fileno(), _WORD.size, address))
        os.pwrite(memory.fileno(), _WORD.pack(flags | _SA_RESTART), address)


def _install_filter() -> int:
    """Have this process's calls reported from here on. Returns the listener's descriptor, or -1."""
    instructions = _filter()
    packed = b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)
    code = ctypes.create_string_buffer(packed)
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))

    def install(flags: int) -> int:
        return int(libc.syscall(_SECCOMP, _SET_MODE_FILTER, flags, program))

    flags = _FLAG_NEW_LISTENER | _FLAG_SPEC_ALLOW
    # From Linux 5.19 on, a signal need not interrupt a call that is being noted.
    listener = install(flags | _FLAG_WAIT_KILLABLE_RECV)
    return listener if listener >= 0 else install(flags)


def _filter() -> list[_Instruction]:
    """The BPF program by which the kernel decides whether to report a system call."""
    report = _return(_RET_USER_NOTIF)
    allow = _return(_RET_ALLOW)
    # Every call of a program for another processor is reported, since its numbers differ.
    program = [_load(_PROCESSOR_OFFSET), _Instruction(_IF_EQUAL, 1, 0, _PROCESSOR.code), report]
    program.append(_load(_NUMBER_OFFSET))
    for number in _WITHHELD:
        program += _if(_IF_EQUAL, number, [_return(_RET_ERRNO | errno.ENOSYS)])
    for number, (first, *_) in _BY_NUMBER.items():
        answer = [report]
        if first.action == "look" and first.flags is not None:
            # With this flag the call is `fstat`, of a file whose opening has been reported.
            allow_fstat = _if(_IF_ANY_BIT, _AT_EMPTY_PATH, [allow])
            answer = [_load_argument(first.flags), *allow_fstat, report]
        program += _if(_IF_EQUAL, number, answer)
    report_sigchld = [_load_argument(0), *_if(_IF_EQUAL, signal.SIGCHLD, [report])]
    program += _if(_IF_EQUAL, _PROCESSOR.rt_sigaction, report_sigchld)
    return [*program, allow]


def _load(offset: int) -> _Instruction:
    return _Instruction(_LOAD, 0, 0, offset)


def _load_argument(position: int) -> _Instruction:
    return _load(_ARGUMENTS_OFFSET + _WORD.size * position)


def _if(test: int, operand: int, then: list[_Instruction]) -> list[_Instruction]:
    """Instructions that run `then` only if the test holds for the value that was last loaded."""
    return [_Instruction(test, 0, len(then), operand), *then]


def _return(answer: int) -> _Instruction:
    return _Instruction(_RETURN, 0, 0, answer)
