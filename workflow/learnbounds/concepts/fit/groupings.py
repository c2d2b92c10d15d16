"""The ways in which rows can be found to belong together, when the user names no groups."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from learnbounds.support.arrays import Floats, Ints

#: Neighbouring rows are held out in this many blocks.
NEIGHBOUR_BLOCKS = 10


def groups_in_words(name: str) -> str:
    """Turn a `Grouping.name`, or the name of a column, into a part of a sentence."""
    if re.fullmatch(r"neighbouring rows|rows \d+ apart", name):
        return f"groups of {name}"
    return f"the groups of {name!r}"


class Grouping(ABC):
    """A rule that puts each row of a table in a group."""

    #: The positions, among the table's unused columns, of those that `groups` needs.
    spare: tuple[int, ...] = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """What `Selection.groups` calls this grouping."""

    @property
    def subject(self) -> str:
        """The rows that are alike, as the subject of a sentence."""
        return self.name.capitalize()

    @abstractmethod
    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        """Each row's group, given the rows' `numbers` and their values in the `spare` columns."""


@dataclass(frozen=True)
class SameValue(Grouping):
    """Rows with the same value in an unused column. A row that has none is a group of its own."""

    column: str
    spare: tuple[int]

    @property
    def name(self) -> str:
        return self.column

    @property
    def subject(self) -> str:
        return f"Rows with the same {self.column!r}"

    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        # Such a column holds whole numbers, so a half is no other row's key.
        return np.where(np.isnan(spare[:, 0]), numbers + 0.5, spare[:, 0])


@dataclass(frozen=True)
class FixedStep(Grouping):
    """Rows that are a multiple of `step` apart, as in a table of people that is sorted by wave."""

    step: int

    @property
    def name(self) -> str:
        return f"rows {self.step} apart"

    def groups(self, numbers: Ints, spare: Floats) -> Floats:
        return (numbers % self.step).astype(float)


@dataclass(frozen=True)
class Neighbours(Grouping):
    """Blocks of neighbouring rows, as in a series or a table that is sorted by person.

    `edges` are 0 and the number of rows. If the table is sorted by class, they also include where
    each class starts, and a group has one block of every class.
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
        section = np.searchsorted(edges, numbers, side="right") - 1
        offsets = numbers - edges[section]
        return (NEIGHBOUR_BLOCKS * offsets // np.diff(edges)[section]).astype(float)
