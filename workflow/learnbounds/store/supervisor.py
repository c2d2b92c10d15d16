"""Calls a study in a process of its own, which hands back each cell as soon as it has it.

The supervisor runs none of the user's code, so it outlives a crash and always hears Ctrl-C.
"""

import ctypes
import faulthandler
import fcntl
import gc
import os
import pickle
import select
import signal
import sys
import time
import traceback
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
import psutil

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.randomness.global_generators import GLOBAL_GENERATORS
from learnbounds.engine.results.columns import ResultColumns
from learnbounds.engine.sweeps.calls import Simulator, pending_calls
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store.reads.environment import Environment
from learnbounds.store.reads.inputs import Folders, Inputs
from learnbounds.store.reads.watching import FINISHED, Watcher
from learnbounds.support import host
from learnbounds.support.errors import EDITED, InputError
from learnbounds.support.files import stamp
from learnbounds.support.fingerprint import PACKAGE_DIR
from learnbounds.support.paths import user_path
from learnbounds.support.processes import adopt_orphans, die_with_parent

_POLL_SECONDS, _GATHER_SECONDS, _EXIT_SECONDS = 0.1, 0.05, 5
_PIPE_BYTES = 1 << 20
_GO_ON, _STOP = b"+", b"-"


@dataclass(frozen=True)
class CellRequest:
    """Rows to compute, with the study as it was planned.

    `code` are the user's files behind `source`. `paths` has the digest of each value of each `Path`
    axis, and those values are relative to `folder`. A built-in study has no `surroundings`.
    """

    address: tuple[str, str | None]
    source: str
    code: tuple[str, ...]
    along: str | None
    folders: Folders
    folder: Path
    paths: Mapping[str, Mapping[str, str]]
    arguments: Mapping[str, Any]
    rows: CellTable
    surroundings: Environment | None


def request_for(
    sweep: Sweep, inputs: Inputs, rows: CellTable, arguments: Mapping[str, Any]
) -> CellRequest:
    study, paths = sweep.study, {}
    for axis in sweep.folders:
        digests = inputs.paths(sweep, axis)
        paths[axis] = {name: digests[name] for name in sorted(set(rows[axis].tolist()) - {None})}
    code, along = study.files, sweep.simulation.along
    places = inputs.folders, sweep.folder
    around = inputs.surroundings if code else None
    return CellRequest(
        study.address, study.source, code, along, *places, paths, arguments, rows, around
    )


class CellFailure(NamedTuple):
    """What a cell raised: the traceback's frames, and its last line."""

    frames: str
    message: str


class Supervisor:
    """`failures` are by row label. If rows go `singly`, no two share a call."""

    def __init__(
        self,
        request: CellRequest,
        scratch: Path,
        timeout: float | None = None,
        singly: bool = False,
    ) -> None:
        self._singly = singly
        self.request, self.scratch, self.timeout = request, scratch.absolute(), timeout
        self.results = ResultColumns(request.rows)
        self.tried = self.results.done.copy()
        self.failures: dict[str, CellFailure] = {}
        self.watcher = None
        if request.surroundings:
            watched = request.folders, request.code, request.surroundings
            self.watcher = Watcher(
                *watched, self.scratch, request.address, partial(_own_files, request)
            )
        self._stamps = list(map(stamp, request.code))
        self._signal, self._needs_new_worker = 0, False

    def models(self) -> Iterator[slice]:
        if self._singly:
            return (slice(row, row + 1) for row in np.flatnonzero(~self.tried).tolist())
        return pending_calls(self.request.rows, self.request.along, self.tried)

    def fail(self, model: slice, failure: CellFailure) -> None:
        self.failures[row_label(self.request.rows, model.start)] = failure
        self.tried[model] = True

    def run(self, stepwise: bool = False) -> Generator[None]:
        """Try each row that is not yet tried. It yields often, and stops when it is closed.

        After a failure, or `stepwise` after any cell, no other starts before it has yielded.
        """
        with self._hearing_signals():
            while not self.tried.all():
                with _Worker(self, stepwise) as worker:
                    yield from self._follow(worker)

    def _follow(self, worker: "_Worker") -> Iterator[None]:
        """Until every row is tried, or a cell ends the worker or runs out of time."""
        self._needs_new_worker = False
        began = None  # The time of the last news, once the study has loaded.
        while True:
            if self._signal:
                worker.kill()
            status = worker.status()
            # A library may answer SIGTERM by returning early. After a SIGINT, none is sent.
            messages = worker.receive() if self._signal != signal.SIGTERM else []
            self._check_code()
            is_waiting = self._take(messages)
            if self._signal:
                raise KeyboardInterrupt
            if status is not None and not messages and began is None:
                raise InputError(f"{self.request.address[0]} failed to load: {_ending(status)}")
            is_late = began and self.timeout and time.monotonic() - began > self.timeout
            if is_lost := not messages and (status is not None or is_late):
                self._fail_in_worker(
                    next(self.models()), CellFailure("", _ending(status, self.timeout))
                )
            yield
            if is_waiting:
                worker.answer(go_on=not self._needs_new_worker)
            if is_lost or self._needs_new_worker or self.tried.all():
                return None if is_lost else worker.finish()
            began = time.monotonic() if messages else began

    def _take(self, messages: list[Any]) -> bool:
        """Whether the worker now waits."""
        rows, values, is_waiting = list[int](), list[Any](), False
        for message in messages:
            if isinstance(message, InputError):
                raise message
            start, stop, outcome, is_waiting = message
            if isinstance(outcome, CellFailure):
                self._fail_in_worker(slice(start, stop), outcome)
            elif outcome and self.request.along:
                self.results.record(slice(start, stop), outcome)
            elif outcome:
                rows.append(start)
                values.append(outcome)
        self.results.record_each(rows, values)
        self.tried |= self.results.done
        return is_waiting

    def _fail_in_worker(self, model: slice, failure: CellFailure) -> None:
        """Mending the file that failed a cell must cost no other, so none shares its memory."""
        self.fail(model, failure)
        if self.watcher and self.watcher.forget(model.start):
            self._needs_new_worker = True

    def _check_code(self) -> None:
        """A touch or a new comment is harmless, which only loading the plugin again can tell."""
        if (stamps := list(map(stamp, self.request.code))) != self._stamps:
            self._stamps = stamps
            if (child := os.fork()) == 0:
                try:
                    os._exit(load_study(*self.request.address).source != self.request.source)
                finally:
                    os._exit(1)
            if os.waitpid(child, 0)[1]:
                raise InputError(EDITED)

    @contextmanager
    def _hearing_signals(self) -> Iterator[None]:
        def hear(number: int, _frame: object) -> None:
            self._signal = self._signal or number

        heard = [
            n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN
        ]
        handlers = {number: signal.signal(number, hear) for number in heard}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                # A second signal would cut short the saving of what is finished.
                signal.signal(number, signal.SIG_IGN if self._signal else handler)
        if self._signal:
            raise KeyboardInterrupt


class _Worker:
    """The forked process, as its supervisor sees it. It and its children end with the block."""

    def __init__(self, supervisor: Supervisor, stepwise: bool) -> None:
        adopt_orphans()  # Or a pool would outlive a worker that crashed.
        (self._messages, sending), (waiting, self._resuming) = os.pipe(), os.pipe()
        self._unread, self._pause, self._capacity = b"", 0.0, _PIPE_BYTES // 128
        with suppress(AttributeError, OSError):  # Only Linux can enlarge a pipe.
            self._capacity = fcntl.fcntl(sending, fcntl.F_SETPIPE_SZ, _PIPE_BYTES) // 2
        self._status: int | None = None
        sys.stdout.flush()
        self._watcher = supervisor.watcher
        self._pid = self._watcher.fork() if self._watcher else os.fork()
        if self._pid == 0:
            os.close(self._messages)
            os.close(self._resuming)
            _serve(supervisor, stepwise, sending, waiting)
        os.close(sending)
        os.close(waiting)

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        if self._watcher:
            self._watcher.stop()
        os.close(self._messages)
        os.close(self._resuming)

    def receive(self) -> list[Any]:
        """The messages that have come, after waiting a little for one."""
        self._wait(self._pause)  # Waking for each of many quick cells would slow them.
        chunk = b""
        self._wait(_POLL_SECONDS, until_readable=[self._messages])
        if select.select([self._messages], [], [], 0)[0]:
            chunk = os.read(self._messages, _PIPE_BYTES)
        self._pause = _GATHER_SECONDS * (len(chunk) < self._capacity)
        unread, start, messages = self._unread + chunk, 0, []
        while (stop := start + 4 + int.from_bytes(unread[start : start + 4])) <= len(unread):
            messages.append(pickle.loads(unread[start + 4 : stop]))
            start = stop
        self._unread = unread[start:]
        return messages

    def answer(self, go_on: bool) -> None:
        self._pause = 0
        with suppress(BrokenPipeError):
            os.write(self._resuming, _GO_ON if go_on else _STOP)

    def status(self) -> int | None:
        """The exit status, or minus the signal that ended it. None while it lives."""
        if self._status is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._status = os.waitstatus_to_exitcode(ended[1])
        return self._status

    def finish(self) -> None:
        """Let it close the files that the study left open."""
        deadline = time.monotonic() + _EXIT_SECONDS
        while self.status() is None and time.monotonic() < deadline:
            self._wait(0.01)

    def kill(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])

    def _wait(self, seconds: float, until_readable: Sequence[int] = ()) -> None:
        if self._watcher:
            self._watcher.serve(seconds, until_readable)
        else:
            select.select(until_readable, [], [], seconds)


def _serve(supervisor: Supervisor, stepwise: bool, sending: int, waiting: int) -> NoReturn:
    def send(message: Any) -> None:
        content = pickle.dumps(message)
        content = len(content).to_bytes(4) + content
        while content:
            content = content[os.write(sending, content) :]

    try:
        _detach()
        for start, stop, outcome, waits in _cells(supervisor, stepwise):
            send((start, stop, outcome, waits))
            if waits and os.read(waiting, 1) != _GO_ON:
                break
        if supervisor.watcher:
            supervisor.watcher.row[0] = FINISHED
        print(f"thread pools: {host.thread_pools()}")
        gc.freeze()
        ctypes.pythonapi.Py_Exit(0)  # Unlike `sys.exit`, it does not unwind the supervisor's stack.
    except InputError as error:
        send(error)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _detach() -> None:
    die_with_parent()
    # A cell must not hear Ctrl-C, or it might return half a result, as scikit-learn's `fit` does.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable(sys.stderr)
    sys.modules["__main__"] = type(sys)("__main__")  # A "spawn" pool would run the job again.


def _cells(supervisor: Supervisor, stepwise: bool) -> Iterator[tuple[Any, ...]]:
    """For each model, its rows, its outcome, and whether the worker then waits."""
    request, watcher = supervisor.request, supervisor.watcher
    os.chdir(request.folders.working)
    with GLOBAL_GENERATORS.borrowed():
        GLOBAL_GENERATORS.seed({})  # What a plugin draws on import is the same in every worker.
        study, pid = load_study(*request.address), os.getpid()
    if study.source != request.source or study.simulation is None:
        raise InputError(EDITED)
    folders = dict.fromkeys(request.paths, request.folder)
    outcomes = Simulator(study.simulation, request.rows, request.arguments, folders)
    home = str(Path.cwd())
    yield 0, 0, None, False
    with GLOBAL_GENERATORS.borrowed():
        for model in supervisor.models():
            if watcher:
                watcher.row[0] = model.start
                os.chdir(home)
            outcome: Any
            try:
                outcome, waits = outcomes.call(model), stepwise
            except BaseException as error:
                outcome, waits = _failure(error), True
            if os.getpid() != pid:  # The study forked, and its child has come back here.
                os._exit(0)
            if signal.SIGINT in signal.sigpending():  # A program that the cell ran has heard it.
                os._exit(130)
            yield model.start, model.stop, outcome, waits


def _own_files(request: CellRequest, row: int) -> dict[str, str]:
    names = ((a, name) for a in request.paths if (name := request.rows[a].item(row)))
    return {os.path.normpath(request.folder / user_path(n)): request.paths[a][n] for a, n in names}


def _failure(error: BaseException) -> CellFailure:
    frames = traceback.extract_tb(error.__traceback__)
    ours = (PACKAGE_DIR / "engine", PACKAGE_DIR / "store")
    while frames and any(map(Path(frames[0].filename).is_relative_to, ours)):
        del frames[0]
    if isinstance(error, InputError) and not frames:
        return CellFailure("", str(error))
    heading = "Traceback (most recent call last):\n"
    return CellFailure(heading + "".join(frames.format()), f"{type(error).__name__}: {error}")


def _ending(status: int | None, timeout: float | None = None) -> str:
    if status is None:
        return f"it ran past the cell_timeout of {timeout:g} seconds"
    if status >= 0:
        return f"its process exited with status {status}"
    hint = ", most likely for want of memory" * (-status == signal.SIGKILL)
    return f"its process died of signal {-status} ({signal.strsignal(-status)}){hint}"
