"""What happens inside the forked process that calls a study, and the messages that it sends."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.randomness.global_generators import GLOBAL_GENERATORS
from learnbounds.engine.sweeps.calls import Simulator
from learnbounds.store.cell_requests import CellRequest
from learnbounds.store.reads.watching import FINISHED
from learnbounds.support import host
from learnbounds.support.errors import EDITED, InputError
from learnbounds.support.fingerprint import PACKAGE_DIR
from learnbounds.support.processes import INTERRUPTED_STATUS, die_with_parent

# A message for each trivial call would slow it by a fifth. So once a worker has made this many
# calls, it sends the results of quick ones together. Smaller jobs never repeat a call.
_CALLS_SENT_SINGLY = 1000
# The most work that it holds back in this way. A crash or Ctrl-C has that work done again.
_HELD_SECONDS = 0.01


class CellFailure(NamedTuple):
    """Why a cell failed: the frames of its traceback, if it has one, and the last line."""

    frames: str
    message: str


@dataclass(kw_only=True)
class Message:
    """If the worker `waits`, it starts no other cell until it is told whether to go on."""

    waits: bool = False


@dataclass
class Loaded(Message):
    """The study has been imported, and the first cell is about to start."""


@dataclass
class Computed(Message):
    """For each of one or more calls, the rows that it computed and what it returned."""

    starts: list[int] = field(default_factory=list)
    stops: list[int] = field(default_factory=list)
    values: list[Mapping[str, Any]] = field(default_factory=list)


@dataclass
class Failed(Message):
    """The call for the rows `model` has raised."""

    model: slice
    failure: CellFailure


@dataclass
class Refused(Message):
    """The study cannot be run at all."""

    error: InputError


@dataclass(frozen=True)
class Worker:
    """Calls the study once for each of the `models`, which are slices of the request's rows.

    It keeps `running_row`, which the supervisor can read, at the first row of the current call.
    It waits for the supervisor after a failure, and with `stepwise` after every call.
    """

    request: CellRequest
    models: Iterator[slice]
    running_row: ctypes.c_int64
    stepwise: bool

    def run(self, messages: Connection, answers: Connection) -> NoReturn:
        """Call this in the forked process. It ends that process."""
        try:
            _detach()
            for message in self._messages():
                messages.send_bytes(pickle.dumps(message))  # `send` has a slower pickler.
                if message.waits and not answers.recv():
                    break
            self.running_row.value = FINISHED
            print(f"thread pools: {host.thread_pools()}")
            gc.freeze()
            # This runs the study's exit handlers and flushes its files, which `os._exit` would not.
            # Unlike `sys.exit`, it does not unwind the stack that was copied from the supervisor.
            ctypes.pythonapi.Py_Exit(0)
        except InputError as error:
            messages.send_bytes(pickle.dumps(Refused(error)))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _messages(self) -> Iterator[Message]:
        simulator = self._load()
        yield Loaded()
        held = Computed(waits=self.stepwise)
        hold_until = 0.0
        for count, (model, result) in enumerate(self._calls(simulator)):
            if isinstance(result, CellFailure):
                if held.values:
                    yield held
                yield Failed(model, result, waits=True)
            else:
                held.starts.append(model.start)
                held.stops.append(model.stop)
                held.values.append(result)
                may_hold = count >= _CALLS_SENT_SINGLY and not self.stepwise
                if may_hold and time.monotonic() < hold_until and _are_numbers(result):
                    continue
                yield held
            held = Computed(waits=self.stepwise)
            hold_until = time.monotonic() + _HELD_SECONDS
        if held.values:
            yield held

    def _load(self) -> Simulator:
        request = self.request
        os.chdir(request.folders.working)
        with GLOBAL_GENERATORS.borrowed():
            # What a plugin draws on import is then the same in every worker.
            GLOBAL_GENERATORS.seed({})
            study = load_study(*request.address)
        if study.source != request.source or study.simulation is None:
            raise InputError(EDITED)
        folders = dict.fromkeys(request.paths, request.folder)
        return Simulator(study.simulation, request.rows, request.arguments, folders)

    def _calls(
        self, simulator: Simulator
    ) -> Iterator[tuple[slice, Mapping[str, Any] | CellFailure]]:
        """Each model, with what its call returned or why it failed."""
        pid = os.getpid()
        folder = str(Path.cwd())
        is_users_study = self.request.environment is not None
        with GLOBAL_GENERATORS.borrowed():
            for model in self.models:
                self.running_row.value = model.start
                if is_users_study:
                    os.chdir(folder)  # The previous cell may have left it.
                result: Mapping[str, Any] | CellFailure
                try:
                    result = simulator.call(model)
                except BaseException as error:
                    result = _failure(error)
                if os.getpid() != pid:  # The study forked, and its child has come back here.
                    os._exit(0)
                # A program that the cell ran has heard the Ctrl-C, so the result may be wrong.
                if signal.SIGINT in signal.sigpending():
                    os._exit(INTERRUPTED_STATUS)
                yield model, result


def _are_numbers(values: Mapping[str, Any]) -> bool:
    """Only these can be held back, since the next call might overwrite an array."""
    return set(map(type, values.values())) == {float}


def _detach() -> None:
    """Undo what the process has inherited from the job that forked it."""
    die_with_parent()
    # A cell must not hear Ctrl-C, or it might return half a result, as scikit-learn's `fit` does.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    faulthandler.enable(sys.stderr)
    # A study's "spawn" pool imports the main module, which would run the whole job again.
    sys.modules["__main__"] = ModuleType("__main__")
    # Importing multiprocessing has given the job's main module this second name.
    sys.modules["__mp_main__"] = sys.modules["__main__"]


def _failure(error: BaseException) -> CellFailure:
    """The traceback starts at the study, and leaves out the frames that called it."""
    frames = traceback.extract_tb(error.__traceback__)
    callers = (PACKAGE_DIR / "engine", PACKAGE_DIR / "store")
    while frames and any(map(Path(frames[0].filename).is_relative_to, callers)):
        del frames[0]
    if isinstance(error, InputError) and not frames:
        return CellFailure("", str(error))
    heading = "Traceback (most recent call last):\n"
    return CellFailure(heading + "".join(frames.format()), f"{type(error).__name__}: {error}")
