"""What a `Table` needs from the reader of any format."""

from collections.abc import Generator, Sequence
from typing import Protocol

from learnbounds.support.arrays import Floats
from learnbounds.tables.cells import Cells, Notation
from learnbounds.tables.columns import Column


class TableReader(Protocol):
    """Reads the columns of one file, or of data in memory.

    The columns are numbered from 0: first those of each role in `names`, then those in `spare`.

    Attributes
    ----------
    names : {role: names}
        The columns that the user chose.
    spare : names
        The other columns that can be read.
    sample : list
        The first cells of each chosen column, which show what it holds.
    categorical : set of int
        The chosen columns whose type says that they are categorical.
    notation : Notation
        How the cells spell numbers and missing values.
    """

    names: dict[str, list[str]]
    spare: list[str]
    sample: list[Cells]
    categorical: set[int]
    notation: Notation

    @property
    def warnings(self) -> list[str]:
        """What the user should know about how the data were read. A whole pass completes it."""

    @property
    def description(self) -> str:
        """How the data were understood, in words that can follow "Read as"."""

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        """One pass over the values of these columns, a block of rows at a time."""
