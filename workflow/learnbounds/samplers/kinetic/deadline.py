"""The moment by which a call, or a part of it, has to end."""

import math
import time
from dataclasses import dataclass


class OutOfTimeError(Exception):
    """A deadline has passed. Whoever can give an answer from the work so far catches this."""


@dataclass(frozen=True)
class Deadline:
    """`end` is a reading of `time.monotonic`."""

    end: float

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    def seconds_left(self) -> float:
        return self.end - time.monotonic()

    def share(self, fraction: float) -> "Deadline":
        """Return the moment at which this fraction of the time that is left will have gone."""
        return Deadline.after(fraction * self.seconds_left())

    def has_passed(self) -> bool:
        return self.seconds_left() <= 0

    def check(self) -> None:
        if self.has_passed():
            raise OutOfTimeError


NEVER = Deadline(math.inf)
