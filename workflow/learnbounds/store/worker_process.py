"""A worker's process, as its supervisor sees it.

`multiprocessing.Process` does not fit, because the fork must go through the `Watcher`, and the
watcher must go on answering the worker's file calls whenever the supervisor waits.
"""

import fcntl
import os
import pickle
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from typing import Self

import psutil

from learnbounds.store.reads.watching import Watcher
from learnbounds.store.worker import Message, Worker
from learnbounds.support.processes import adopt_orphans, exit_status

# How long the supervisor waits for a message before it looks for a signal, a crash or a timeout.
_POLL_SECONDS = 0.1
# Waking for each of many quick cells would slow them, so their messages gather for this long.
_GATHER_SECONDS = 0.05
# How long a process is given to end, and how often it is checked meanwhile.
_EXIT_SECONDS = 5
_EXIT_POLL_SECONDS = 0.01
# The largest pipe that Linux gives an ordinary user by default, and the least that others give.
_LARGE_PIPE_BYTES = 1 << 20
_SMALL_PIPE_BYTES = 1 << 14


class WorkerProcess:
    """Forks a process for `worker`. It and all its children end with the `with` block."""

    def __init__(self, worker: Worker, watcher: Watcher | None) -> None:
        adopt_orphans()  # Otherwise a study's pool would outlive a worker that crashed.
        self._watcher = watcher
        self._messages, workers_messages = Pipe(duplex=False)
        workers_answers, self._answers = Pipe(duplex=False)
        self._pipe_bytes = _enlarge_pipe(self._messages.fileno())
        self._received = deque[bytes]()
        self._reader: threading.Thread | None = None
        self._may_gather = False
        self._status: int | None = None
        sys.stdout.flush()
        self._pid = watcher.fork() if watcher else os.fork()
        if self._pid == 0:
            self._messages.close()
            self._answers.close()
            worker.run(workers_messages, workers_answers)
        workers_messages.close()
        workers_answers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        if self._watcher:
            self._watcher.stop()
        if self._reader:
            self._reader.join(_EXIT_SECONDS)
        self._messages.close()
        self._answers.close()

    def receive(self) -> list[Message]:
        """The messages that have come, after a short wait. A dead worker's last ones come too."""
        if self._may_gather:
            self._wait(_GATHER_SECONDS)
        self._wait(_POLL_SECONDS, until_readable=[self._messages.fileno()])
        if self._status is None:
            self._read(_POLL_SECONDS)
        else:
            self.kill()  # Its children could keep the pipe open behind half a message.
            self._read(_EXIT_SECONDS)
        contents = [self._received.popleft() for _ in range(len(self._received))]
        # A worker that comes close to filling the pipe would stand idle while messages gather.
        self._may_gather = sum(map(len, contents)) < self._pipe_bytes / 2
        return [pickle.loads(content) for content in contents]

    def answer(self, go_on: bool) -> None:
        """Tell a worker that waits whether to start its next cell."""
        self._may_gather = False
        with suppress(BrokenPipeError):
            self._answers.send(go_on)

    def status(self) -> int | None:
        """The exit status, or minus the signal that ended the worker. None while it lives."""
        if self._status is None:
            self._status = exit_status(self._pid, wait=False)
        return self._status

    def wait_for_exit(self) -> None:
        """Give the worker a little time to close the files that the study left open."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while self.status() is None and time.monotonic() < deadline:
            self._wait(_EXIT_POLL_SECONDS)

    def kill(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        if self._status is None:
            self._status = exit_status(self._pid, wait=True)

    def _read(self, seconds: float) -> None:
        """Read in a thread, since a worker that stops in mid-message blocks whoever reads it."""
        if self._reader is None or not self._reader.is_alive():
            if not self._has_message():
                return
            self._reader = threading.Thread(target=self._read_waiting_messages, daemon=True)
            self._reader.start()
        self._reader.join(seconds)

    def _read_waiting_messages(self) -> None:
        """Stop after a pipeful, or a quick worker would keep this going for ever."""
        size = 0
        with suppress(EOFError, OSError):  # The worker has ended.
            while size < self._pipe_bytes and self._has_message():
                content = self._messages.recv_bytes()
                self._received.append(content)
                size += len(content)

    def _has_message(self) -> bool:
        """As `Connection.poll`, which takes longer than reading a small message does."""
        readable, _, _ = select.select([self._messages], [], [], 0)
        return bool(readable)

    def _wait(self, seconds: float, until_readable: Sequence[int] = ()) -> None:
        if self._watcher:
            self._watcher.serve(seconds, until_readable)
        else:
            select.select(until_readable, [], [], seconds)


def _enlarge_pipe(descriptor: int) -> int:
    """Return how many bytes the pipe then holds. Only Linux can enlarge one."""
    try:
        return fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _LARGE_PIPE_BYTES)
    except (AttributeError, OSError):
        return _SMALL_PIPE_BYTES
