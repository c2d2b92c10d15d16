"""Ctrl-C during a run: every job stops, keeps its finished cells, and prints no traceback."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import psutil

# Jobs are killed this long after the Ctrl-C, since compiled code hears no signal until it returns.
_SECONDS_TO_SAVE = 5
# Set from a Ctrl-C until the jobs have stopped.
INTERRUPTED = threading.Event()


@contextmanager
def stopping_jobs_on_interrupt(once: bool = False) -> Iterator[None]:
    """Raise the `KeyboardInterrupt` that Snakemake swallows, and reports as failed jobs.

    A process that both the terminal and its parent tell of one Ctrl-C should hear it only `once`.
    """

    def interrupt(*_: object) -> None:
        if once and INTERRUPTED.is_set():
            return
        INTERRUPTED.set()
        logging.disable()
        os.write(2, b"\nStopping the jobs; finished cells are kept. Ctrl-C again ends the wait.\n")
        jobs = psutil.Process().children(recursive=True)
        _signal(jobs, signal.SIGINT)  # A terminal tells them too, but `kill -INT` does not.
        deadline = threading.Timer(_SECONDS_TO_SAVE, _signal, (jobs, signal.SIGKILL))
        deadline.daemon = True
        with suppress(RuntimeError):  # At the limit on threads.
            deadline.start()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Ctrl-C is not ours to handle, as in a command that a shell runs in the background.
        return
    # Snakemake would import Polars later, whose handler would keep ours from ending any wait.
    with suppress(ImportError):
        import_module("polars")
    signal.signal(signal.SIGINT, interrupt)
    threading.setprofile(_hold_back_interrupts)
    try:
        yield
    finally:
        threading.setprofile(None)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if INTERRUPTED.is_set():
            INTERRUPTED.clear()
            logging.disable(logging.NOTSET)
            raise KeyboardInterrupt


def _hold_back_interrupts(*_: object) -> None:
    """Block SIGINT in a new thread, which calls this first as its profile function.

    Jobs inherit the block from Snakemake's threads, and lift it once they have started.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    sys.setprofile(None)


def _signal(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
