"""Excerpts of a table in which to look for rows that belong together, in constant memory."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from learnbounds.concepts.choose.likeness import FEWEST_GROUPS
from learnbounds.concepts.fit.rows import Block, Sample, scrambled
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Floats
from learnbounds.tables.spare import FIRST_TEXT_KEY
from learnbounds.tables.table import Table

_HEAD_VALUES, _FEWEST_HEAD_ROWS, _MOST_HEAD_ROWS = 1 << 20, 1000, 50_000
# Each column that is tested costs a regression, and each that is watched slows the whole pass.
_MOST_TESTED, _MOST_WATCHED = 40, 4
# The first rows whose names are looked for again. They show a correlation of 0.2.
_FOLLOWED_ROWS = 500


@dataclass(frozen=True)
class Excerpt:
    """Some rows in the table's order, with the keys of the unused columns at the positions `spare`.

    Each row stands for `thinning` rows of its group. If they are `contiguous`, none was skipped.
    """

    rows: Block
    spare: list[int]
    contiguous: bool = True
    thinning: float = 1.0


class Survey:
    """Reads the `head` of a table. If there is more, it can `watch` that go by."""

    def __init__(self, table: Table) -> None:
        width = sum(map(len, table.names.values())) + len(table.classes)
        self._most = int(np.clip(_HEAD_VALUES // width, _FEWEST_HEAD_ROWS, _MOST_HEAD_ROWS))
        spare = _naming_columns(table)
        blocks, rows = [], 0
        with closing(FitTable(table, spare=spare).blocks()) as found:
            for block in found:
                blocks.append(block)
                if (rows := rows + len(block)) > self._most:
                    break
        #: None if the table has no row that can be used.
        self.head = Excerpt(Block.joined(blocks), spare) if blocks else None
        self.is_whole = rows <= self._most
        #: The unused columns whose groups the head could not show.
        self.watched: list[int] = []
        self._names: list[Floats] = []
        if self.head and not self.is_whole:
            self._choose_watched(self.head)
        self._spread, self._rows, self._next = Sample(self._most // 2), 0, 0
        self._returns = [Sample(self._most // _MOST_WATCHED) for _ in self.watched]

    def watch(self, block: Block) -> None:
        """Take in the table's next rows, with the keys of the `watched` columns."""
        if block.numbers[0] < self._next:  # The table is being read a second time.
            return
        self._rows, self._next = self._rows + len(block), block.numbers[-1] + 1
        self._spread.add(block, scrambled(block.numbers))
        for keys, names, returns in zip(block.spare.T, self._names, self._returns, strict=True):
            rows = block.where(np.isin(keys, names))
            returns.add(rows, rows.numbers)

    def later_excerpts(self) -> Iterator[Excerpt]:
        """Once the table was watched: rows from all over it, and those whose names came again."""
        rows = self._spread.rows()
        rows = rows.where(np.argsort(rows.numbers))
        yield Excerpt(rows, self.watched, contiguous=False, thinning=self._rows / len(rows))
        for place, returns in enumerate(self._returns):
            rows = returns.rows()
            if len(rows) > len(self._names[place]):
                own = replace(rows, spare=rows.spare[:, [place]])
                yield Excerpt(own, [self.watched[place]], contiguous=False)

    def _choose_watched(self, head: Excerpt) -> None:
        """A table that is sorted by wave repeats no name early on; one sorted by site has few."""
        for position, keys in zip(head.spare, head.rows.spare.T, strict=True):
            names = np.unique(keys[~np.isnan(keys)])
            is_sorted = np.count_nonzero(np.diff(keys)) < 2 * FEWEST_GROUPS
            is_unrepeated = len(names) > len(keys) / 2
            if (is_sorted or is_unrepeated) and len(self.watched) < _MOST_WATCHED:
                self.watched.append(position)
                self._names.append(keys[: _FOLLOWED_ROWS if is_unrepeated else 0])


def holds_names(keys: Floats) -> bool:
    """Whether a column may name groups. One with fractions is a measurement."""
    known = keys[~np.isnan(keys)]
    return bool(np.all(known == np.round(known)))


def _naming_columns(table: Table) -> list[int]:
    """The positions of the unused columns that hold names in the first rows, text first."""
    every = range(len(table.spare))
    if not every:
        return []
    with closing(table.blocks(every)) as blocks:
        keys = next(blocks, np.empty((0, len(every))))[:, -len(every) :]
    found = [position for position in every if holds_names(keys[:, position])]
    found.sort(key=lambda position: not np.any(keys[:, position] >= FIRST_TEXT_KEY))
    return found[:_MOST_TESTED]
