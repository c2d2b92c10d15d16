"""Has worker processes compute a table of rows, and collects what they hand back.

The supervisor runs none of the user's code, so it outlives a crash and always hears Ctrl-C. A cell
that raises, crashes or passes the time limit is recorded as failed, and the other cells go on, in a
new worker if need be. No cell that was running at a Ctrl-C is kept.
"""

import os
import signal
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.results.columns import ResultColumns
from learnbounds.engine.sweeps.calls import pending_calls
from learnbounds.store.cell_requests import CellRequest
from learnbounds.store.reads.watching import LOADING, Watcher
from learnbounds.store.worker import CellFailure, Computed, Failed, Message, Refused, Worker
from learnbounds.store.worker_process import WorkerProcess
from learnbounds.support.errors import EDITED, InputError
from learnbounds.support.files import stamp
from learnbounds.support.processes import shared_integer


class Supervisor:
    """Computes the rows of `request`, and gives each cell up to `timeout` seconds.

    A *model* is a slice of rows that one call of the study computes. With `singly`, each row is a
    model of its own. `results` holds the values, `failures` what went wrong by each row's label,
    and `tried` marks the rows that have either.
    """

    def __init__(
        self,
        request: CellRequest,
        scratch: Path,
        timeout: float | None = None,
        singly: bool = False,
    ) -> None:
        self.request = request
        self.results = ResultColumns(request.rows)
        self.failures: dict[str, CellFailure] = {}
        self.tried = self.results.done.copy()
        self.watcher = _watcher_for(request, scratch.absolute())
        self._timeout = timeout
        self._singly = singly
        self._running_row = self.watcher.row if self.watcher else shared_integer()
        self._code_stamps = [stamp(file) for file in request.code]
        self._signal: int | None = None
        self._needs_new_worker = False

    def models(self) -> Iterator[slice]:
        """The models that have not been tried, in order."""
        if self._singly:
            return (slice(row, row + 1) for row in np.flatnonzero(~self.tried).tolist())
        return pending_calls(self.request.rows, self.request.along, self.tried)

    def fail(self, model: slice, failure: CellFailure) -> None:
        self.failures[row_label(self.request.rows, model.start)] = failure
        self.tried[model] = True

    def run(self, stepwise: bool = False) -> Generator[None]:
        """Try each row that is not yet tried. This yields often, and stops when it is closed.

        After a failure, no other cell starts before it has yielded. With `stepwise`, the same holds
        after every cell.
        """
        with self._deferring_signals():
            while not self.tried.all():
                self._needs_new_worker = False
                self._running_row.value = LOADING
                worker = Worker(self.request, self.models(), self._running_row, stepwise)
                with WorkerProcess(worker, self.watcher) as process:
                    yield from self._supervise(process)

    def _supervise(self, process: WorkerProcess) -> Iterator[None]:
        """Take one worker's messages, until every row is tried or a new worker is needed."""
        last_heard = None  # The first message says that the study has loaded.
        while True:
            if self._signal:
                process.kill()
            # These are read before the messages, so that silence means that nothing more will come.
            status = process.status()
            running_row = self._running_row.value
            # A library may answer SIGTERM by returning half a result. A cell never hears SIGINT.
            messages = [] if self._signal == signal.SIGTERM else process.receive()
            self._check_code()
            for message in messages:
                self._take(message)
            self.tried |= self.results.done
            if self._signal:
                raise KeyboardInterrupt
            if not messages and (status is not None or self._is_overdue(last_heard)):
                self._fail_lost_cell(running_row, status, has_loaded=last_heard is not None)
                yield
                return
            yield
            if any(message.waits for message in messages):
                process.answer(go_on=not self._needs_new_worker)
            if self._needs_new_worker or self.tried.all():
                process.wait_for_exit()
                return
            if messages:
                last_heard = time.monotonic()

    def _take(self, message: Message) -> None:
        if isinstance(message, Refused):
            raise message.error
        if isinstance(message, Failed):
            self._fail_in_worker(message.model, message.failure)
        elif isinstance(message, Computed) and self.request.along:
            for start, stop, values in zip(
                message.starts, message.stops, message.values, strict=True
            ):
                self.results.record(slice(start, stop), values)
        elif isinstance(message, Computed):
            self.results.record_each(message.starts, message.values)

    def _is_overdue(self, last_heard: float | None) -> bool:
        if last_heard is None or not self._timeout:
            return False
        return time.monotonic() - last_heard > self._timeout

    def _fail_lost_cell(self, row: int, status: int | None, has_loaded: bool) -> None:
        """Blame the cell that was running when the worker ended or ran out of time."""
        if status is None:
            reason = f"it ran past the cell_timeout of {self._timeout:g} seconds"
        else:
            reason = _describe_exit(status)
        if not has_loaded:
            raise InputError(f"{self.request.study} failed to load: {reason}")
        # Untried models before it were computed but not yet sent. The next worker repeats them.
        later = (model for model in self.models() if model.start >= row)
        model = next(later, None) or next(self.models())
        self._fail_in_worker(model, CellFailure("", reason))

    def _fail_in_worker(self, model: slice, failure: CellFailure) -> None:
        self.fail(model, failure)
        # Mending a file that only this cell read should cost no other cell. So no other may run in
        # a process that could have kept the file in memory.
        if self.watcher and self.watcher.forget(model.start):
            self._needs_new_worker = True

    def _check_code(self) -> None:
        """Refuse to go on if the user's code has been edited. A touch or a comment is no edit."""
        stamps = [stamp(file) for file in self.request.code]
        if stamps != self._code_stamps:
            self._code_stamps = stamps
            if not _has_planned_source(self.request):
                raise InputError(EDITED)

    @contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """Note SIGINT and SIGTERM, and raise `KeyboardInterrupt` only where no result is lost."""

        def note(number: int, _frame: object) -> None:
            self._signal = self._signal or number

        handlers = {
            number: signal.signal(number, note)
            for number in (signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            yield
        finally:
            for number, handler in handlers.items():
                # A second signal would cut short the saving of what is finished.
                signal.signal(number, signal.SIG_IGN if self._signal else handler)
        if self._signal:
            raise KeyboardInterrupt


def _watcher_for(request: CellRequest, scratch: Path) -> Watcher | None:
    """None for a built-in study, whose reads are not followed."""
    if request.environment is None:
        return None
    return Watcher(
        request.folders,
        request.code,
        request.environment,
        scratch,
        study=request.address,
        own_files=request.files_of_row,
    )


def _has_planned_source(request: CellRequest) -> bool:
    """Only loading the plugin can tell, and that runs the user's code, so a child does it."""
    child = os.fork()
    if child == 0:
        try:
            if load_study(*request.address).source == request.source:
                os._exit(0)
        finally:
            os._exit(1)
    _, status = os.waitpid(child, 0)
    return status == 0


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status}"
    number = -status
    reason = f"its process died of signal {number} ({signal.strsignal(number)})"
    if number == signal.SIGKILL:
        reason += ", most likely for want of memory"
    return reason
