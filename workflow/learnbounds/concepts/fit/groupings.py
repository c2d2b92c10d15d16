"""The ways in which rows can be found to belong together, when the user names no groups."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from learnbounds.support.arrays import Floats, Ints

#: Neighbouring rows are held out in this many stretches.
STRETCHES = 10


class Grouping(ABC):
    #: The positions, among the table's unused columns, of those that `groups` needs.
    spare: tuple[int, ...] = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """For `Selection.groups`."""

    @property
    def rows(self) -> str:
        """The rows that are alike, as the subject of a sentence."""
        return self.name.capitalize()

    @abstractmethod
    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        """A key for each of the rows that have these numbers, and these keys in `spare`."""


@dataclass(frozen=True)
class SameValue(Grouping):
    """Rows with the same value in an unused column. A row that has none is a group of its own."""

    column: str
    spare: tuple[int]

    @property
    def name(self) -> str:
        return self.column

    @property
    def rows(self) -> str:
        return f"Rows with the same {self.column!r}"

    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        # Such a column holds whole numbers, so a half is no other row's key.
        return np.where(np.isnan(spare[:, 0]), numbers + 0.5, spare[:, 0])


@dataclass(frozen=True)
class Period(Grouping):
    """Every so many rows, as in a table of people that is sorted by wave."""

    length: int

    @property
    def name(self) -> str:
        return f"rows {self.length} apart"

    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        return (numbers % self.length).astype(float)


@dataclass(frozen=True)
class Neighbours(Grouping):
    """Stretches of rows, as in a series or a table that is sorted by person.

    `edges` are 0 and the number of rows. If the table is sorted by class, they include where each
    class starts, and a group has one stretch of every class.
    """

    edges: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return "neighbouring rows"

    @property
    def by_class(self) -> bool:
        return len(self.edges) > 2

    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        edges = np.array(self.edges)
        part = np.searchsorted(edges, numbers, side="right") - 1
        return (STRETCHES * (numbers - edges[part]) // np.diff(edges)[part]).astype(float)
