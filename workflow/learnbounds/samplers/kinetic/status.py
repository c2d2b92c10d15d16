"""The line of text that says how far the chains have come, and how long they still need."""

import time
from collections.abc import Callable

from tqdm import tqdm

from learnbounds.samplers.kinetic.deadline import Deadline
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS

# The weight of the newest block in the running mean of a step's time, which follows the batch size.
_SMOOTHING_RATE = 0.1


class SamplerStatus:
    """Counts down the steps that are expected, and gives a line to `show` after each block.

    Attributes
    ----------
    more_follows
        Whether work of unknown length comes after the expected steps, such as a larger nβ.
    """

    def __init__(self, show: Callable[[str], None], deadline: Deadline) -> None:
        self.more_follows = False
        self._show = show
        self._deadline = deadline
        self._steps_left = 0.0
        self._is_lower_bound = True
        self._step_seconds = 0.0
        self._last_block_end = time.monotonic()

    def expect(self, steps: float) -> None:
        self._steps_left = steps
        self._is_lower_bound = False

    def expect_at_least(self, steps: float) -> None:
        if steps > self._steps_left:
            self._steps_left = steps
            self._is_lower_bound = True

    def end_block(self, text: str) -> None:
        now = time.monotonic()
        newest = (now - self._last_block_end) / BLOCK_STEPS
        self._last_block_end = now
        if self._step_seconds:
            self._step_seconds += _SMOOTHING_RATE * (newest - self._step_seconds)
        else:
            self._step_seconds = newest
        self._steps_left = max(0, self._steps_left - BLOCK_STEPS)
        self._show(f"{self._time_left()} left, {text}")

    def _time_left(self) -> str:
        seconds = self._steps_left * self._step_seconds
        allowed = max(0, self._deadline.seconds_left())
        if allowed < seconds:
            return f"at most {tqdm.format_interval(allowed)}"
        qualifier = "at least" if self._is_lower_bound or self.more_follows else "about"
        return f"{qualifier} {tqdm.format_interval(seconds)}"
