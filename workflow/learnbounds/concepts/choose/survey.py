"""Samples of a table in which to look for rows that belong together, in constant memory.

The *head* of the table is searched first. If the table is longer, it is then watched while the fit
reads it. That gives a sample from all over it, and the later rows of any group that the head had.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from learnbounds.concepts.choose.intraclass import FEWEST_GROUPS
from learnbounds.concepts.fit.rows import Reservoir, TableRows
from learnbounds.concepts.fit.shuffling import scrambled
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Floats
from learnbounds.tables.spare import FIRST_TEXT_KEY
from learnbounds.tables.table import Table

# The head has as many rows as fit into this many values, within the two limits that follow.
_HEAD_VALUES = 1 << 20
_FEWEST_HEAD_ROWS = 1000
_MOST_HEAD_ROWS = 50_000
# Each unused column that is tested costs a regression.
_MOST_TESTED = 40
# Each unused column that is watched slows the whole pass.
_MOST_WATCHED = 4
# The groups of this many first rows are looked for again. That shows a correlation of 0.2.
_FOLLOWED_ROWS = 500


@dataclass(frozen=True)
class SurveyedRows:
    """Some rows in the table's order, with the unused columns at the positions `spare`.

    Each row stands for `thinning` rows of its group. If they are `contiguous`, none was skipped.
    """

    rows: TableRows
    spare: list[int]
    contiguous: bool = True
    thinning: float = 1.0


class _WatchedColumn(NamedTuple):
    """An unused column, the `keys` that it had early on, and the rows that have those keys."""

    position: int
    keys: Floats
    matches: Reservoir


class TableSurvey:
    """Reads the `head` of a table. Unless that `is_whole`, the survey can `watch` the rest."""

    def __init__(self, table: Table) -> None:
        width = sum(map(len, table.names.values())) + len(table.classes)
        self._head_size = int(np.clip(_HEAD_VALUES // width, _FEWEST_HEAD_ROWS, _MOST_HEAD_ROWS))
        #: This is None if the table has no row that can be used.
        self.head = _read_head(table, self._head_size)
        self.is_whole = self.head is None or len(self.head.rows) <= self._head_size
        self._watched: list[_WatchedColumn] = []
        if self.head and not self.is_whole:
            self._watched = self._columns_to_watch(self.head)
        #: The positions of the unused columns whose groups the head could not show.
        self.watched = [column.position for column in self._watched]
        self._sample = Reservoir(self._head_size // 2)
        self._n_seen = 0
        self._next_number = 0

    def watch(self, block: TableRows) -> None:
        """Take in the table's next rows, which must have the `watched` columns."""
        if block.numbers[0] < self._next_number:  # The table is being read a second time.
            return
        self._n_seen += len(block)
        self._next_number = block.numbers[-1] + 1
        self._sample.add(block, scrambled(block.numbers))
        for column, keys in zip(self._watched, block.spare.T, strict=True):
            matches = block.where(np.isin(keys, column.keys))
            column.matches.add(matches, matches.numbers)

    def later_samples(self) -> Iterator[SurveyedRows]:
        """Once the table was watched: rows from all over it, then those whose keys came again."""
        rows = self._sample.rows()
        rows = rows.where(np.argsort(rows.numbers))
        yield SurveyedRows(rows, self.watched, contiguous=False, thinning=self._n_seen / len(rows))
        for place, column in enumerate(self._watched):
            rows = column.matches.rows()
            if len(rows) > len(column.keys):
                rows = replace(rows, spare=rows.spare[:, [place]])
                yield SurveyedRows(rows, [column.position], contiguous=False)

    def _columns_to_watch(self, head: SurveyedRows) -> list[_WatchedColumn]:
        """A table that is sorted by wave repeats no key early on. One sorted by site has few."""
        columns = []
        for position, keys in zip(head.spare, head.rows.spare.T, strict=True):
            is_sorted = np.count_nonzero(np.diff(keys)) < 2 * FEWEST_GROUPS
            is_unrepeated = len(np.unique(keys[~np.isnan(keys)])) > len(keys) / 2
            if is_sorted or is_unrepeated:
                followed = keys[:_FOLLOWED_ROWS] if is_unrepeated else np.empty(0)
                matches = Reservoir(self._head_size // _MOST_WATCHED)
                columns.append(_WatchedColumn(position, followed, matches))
        return columns[:_MOST_WATCHED]


def may_name_groups(keys: Floats) -> bool:
    """Whether a column holds text or whole numbers. One with fractions is a measurement."""
    known = keys[~np.isnan(keys)]
    return bool(np.all(known == np.round(known)))


def has_text(keys: Floats) -> bool:
    return bool(np.any(keys >= FIRST_TEXT_KEY))


def _read_head(table: Table, size: int) -> SurveyedRows | None:
    """The first blocks of rows, until they are more than `size` or the table ends."""
    spare = _columns_to_test(table)
    blocks = []
    n_rows = 0
    with closing(FitTable(table, spare=spare).blocks()) as all_blocks:
        for block in all_blocks:
            blocks.append(block)
            n_rows += len(block)
            if n_rows > size:
                break
    return SurveyedRows(TableRows.joined(blocks), spare) if blocks else None


def _columns_to_test(table: Table) -> list[int]:
    """The positions of the unused columns that may name groups, to judge by the first rows.

    Columns of text come first.
    """
    n_spare = len(table.spare)
    if not n_spare:
        return []
    with closing(table.blocks(range(n_spare))) as blocks:
        keys = next(blocks, np.empty((0, n_spare)))[:, -n_spare:]
    positions = [position for position in range(n_spare) if may_name_groups(keys[:, position])]
    positions.sort(key=lambda position: not has_text(keys[:, position]))
    return positions[:_MOST_TESTED]
