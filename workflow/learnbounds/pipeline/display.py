"""Shows a run to its user: lines of text, and one progress bar below them."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple, TextIO

# Where a line cannot be redrawn, as in a file, each tenth of the work gets a line,
_PLAIN_LINES = 10
# but no line comes sooner than this after the last.
_PLAIN_SECONDS = 30
_USUAL_COLUMNS = 80
# ASCII's record separator, which starts no line that a plugin would print.
_RELAYED = "\x1e"


class Progress(NamedTuple):
    """How far a run has come with the cells that it has to simulate, and with its jobs.

    `jobs` is 0 while their number is unknown. Each replicate of a cell counts as one, and `unit`
    is the word for what is counted.
    """

    cells: int = 0
    done_cells: int = 0
    failed_cells: int = 0
    jobs: int = 0
    done_jobs: int = 0
    unit: str = "cells"

    @property
    def share(self) -> float:
        done = self.done_cells + self.failed_cells + self.done_jobs
        return min(done / max(self.cells + self.jobs, 1), 1)

    def __str__(self) -> str:
        parts = []
        if self.cells:
            parts.append(f"{self.done_cells:,}/{self.cells:,} {self.unit}")
        if self.failed_cells:
            parts.append(f"{self.failed_cells:,} failed")
        if self.jobs:
            parts.append(f"{self.done_jobs:,}/{self.jobs:,} jobs")
        return ", ".join(parts)


class Display:
    """Prints lines, and draws the bar on `stream`. Any thread may call it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._can_redraw = stream.isatty() or "ipykernel" in sys.modules
        self._start: float | None = None
        # The bar that is on the screen.
        self._drawn = ""
        # Where it cannot be redrawn: the last tenth that got a line, and when.
        self._plain_lines = 0
        self._plain_seconds = 0.0

    def say(self, text: str) -> None:
        self._print(text, sys.stdout)

    def warn(self, text: str) -> None:
        self._print(text, sys.stderr)

    def show(self, progress: Progress, is_last: bool = False) -> None:
        """Move the bar. The last one stays on the screen."""
        if not (progress.cells or progress.jobs):
            return
        with self._lock:
            self._start = self._start or time.monotonic()
            seconds = time.monotonic() - self._start
            if self._can_redraw:
                self._draw(self._bar(progress, seconds))
                if is_last:
                    self._drawn = ""
                    print(file=self._stream, flush=True)
            elif is_last or self._is_due(progress, seconds):
                line = _meter(progress, seconds, "{percentage:.0f}% done: {desc} [{elapsed}]")
                print(line, file=self._stream, flush=True)

    def _is_due(self, progress: Progress, seconds: float) -> bool:
        lines = int(progress.share * _PLAIN_LINES)
        if lines <= self._plain_lines or seconds < self._plain_seconds + _PLAIN_SECONDS:
            return False
        self._plain_lines = lines
        self._plain_seconds = seconds
        return True

    def _bar(self, progress: Progress, seconds: float) -> str:
        columns = _USUAL_COLUMNS
        with suppress(OSError):  # A notebook has no terminal.
            columns = os.get_terminal_size(self._stream.fileno()).columns or columns
        is_ascii = "utf" not in (self._stream.encoding or "").lower()
        layout = "{percentage:3.0f}%|{bar}| {desc} [{elapsed}]"
        return _meter(progress, seconds, layout, ncols=columns - 1, ascii=is_ascii)

    def _draw(self, line: str) -> None:
        if line != self._drawn:
            print(f"\r{line:{len(self._drawn)}}", end="", file=self._stream, flush=True)
            self._drawn = line

    def _print(self, text: str, stream: TextIO) -> None:
        with self._lock:
            if self._drawn:
                self._draw("")
                print("\r", end="", file=self._stream, flush=True)
            print(text, file=stream, flush=True)


class Relay(Display):
    """The display of a run in a child process. Its parent passes each line to `replay`."""

    def show(self, progress: Progress, is_last: bool = False) -> None:
        self.say(_RELAYED + json.dumps([progress, is_last]))


def replay(line: str, display: Display) -> None:
    """Show a line of a `Relay`'s output, which may hold text, progress or both."""
    text, mark, state = line.removesuffix("\n").partition(_RELAYED)
    if text or not mark:
        display.say(text)
    if mark:
        counts, is_last = json.loads(state)
        display.show(Progress(*counts), is_last)


def _meter(progress: Progress, seconds: float, layout: str, **options: object) -> str:
    from tqdm import tqdm

    percent = int(100 * progress.share)  # Rounded down, so that 100% means finished.
    return str(
        tqdm.format_meter(percent, 100, seconds, prefix=str(progress), bar_format=layout, **options)
    )
