"""Puts a table's rows in a random order that does not depend on the order in which they come.

A small table is sorted, and then shuffled with a fixed seed, so any order of its rows gives exactly
the same result. A large table is streamed, and a hash of each row stands for its position. The
copies of its first 65,536 distinct rows get different hashes, and so are spread over the folds. The
folds of later rows' copies depend on the order.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from learnbounds.concepts.fit.rows import TableRows
from learnbounds.support.arrays import Bools, Floats, Ints

Hashes = NDArray[np.uint64]

# A table within both of these sizes is held whole.
_HELD_VALUES = 1 << 20
_HELD_ROWS = 50_000
# So is one with this many rows per column, since it is no larger than its folds' factors would be.
_HELD_ROWS_PER_COLUMN = 5
# Copies are counted for this many distinct rows, so that the memory does not grow with the rows.
_COUNTED_ROWS = 1 << 16


def with_random_positions(
    blocks: Iterable[TableRows], outputs: slice, independent: bool
) -> Iterator[tuple[TableRows, Ints]]:
    """Blocks of the rows, each with its rows' positions in the random order.

    A small table comes as one shuffled block, with the positions 0, 1, and so on. In a large one,
    a position is a hash of the row. If the rows are not `independent`, their order counts anyway,
    so it is a hash of the row's number, which is quicker.
    """
    blocks = iter(blocks)
    held: deque[TableRows] = deque()
    n_rows = 0
    for block in blocks:
        held.append(block)
        n_rows += len(block)
        columns = block.values.shape[1]
        if n_rows > _most_rows_held(columns):
            yield from _hashed(chain(_drained(held), blocks), columns, independent)
            return
    if held:
        whole = TableRows.joined(held)
        yield whole.where(shuffled_order(whole, whole.values[:, outputs])), np.arange(n_rows)


def _most_rows_held(columns: int) -> int:
    return max(min(_HELD_VALUES // columns, _HELD_ROWS), _HELD_ROWS_PER_COLUMN * columns)


def _drained(blocks: deque[TableRows]) -> Iterator[TableRows]:
    """Gives up each block as it is used, which frees its memory."""
    while blocks:
        yield blocks.popleft()


def _hashed(
    blocks: Iterable[TableRows], columns: int, independent: bool
) -> Iterator[tuple[TableRows, Ints]]:
    hasher = _RowHasher(columns)
    for block in blocks:
        hashes = hasher.hashes(block.values) if independent else scrambled(block.numbers)
        # Dropping a bit makes each hash fit a signed integer.
        yield block, (hashes >> 1).astype(np.int64)


def shuffled_order(rows: TableRows, responses: Floats) -> Ints:
    """A random order of the rows that depends on neither their own order nor the columns' units.

    It sorts by the `responses` first, so that the order of the input columns seldom counts either.
    """
    order = _sorted_by([*responses.T, *rows.values.T, rows.times, rows.groups])
    return order[np.random.default_rng(0).permutation(len(order))]


def _sorted_by(columns: list[Floats]) -> Ints:
    """The order that sorts by the first column, then by the second, and so on.

    Sorting by every column is slow, so this takes more of them only while they break some tie.
    """
    n_used = 2
    while True:
        used, unused = columns[:n_used], columns[n_used:]
        order = np.lexsort(used[::-1])
        earlier, later = order[:-1], order[1:]
        for column in used:
            tied = _same(column[earlier], column[later])
            earlier, later = earlier[tied], later[tied]
        if all(_same(column[earlier], column[later]).all() for column in unused):
            return order
        n_used *= 4


def _same(one: Floats, other: Floats) -> Bools:
    return np.asarray((one == other) | (np.isnan(one) & np.isnan(other)))


class _RowHasher:
    """Gives each copy of a row a hash of its own, so that a few distinct rows fill every fold."""

    def __init__(self, columns: int) -> None:
        rng = np.random.default_rng(0)
        self._odd_factors = 2 * rng.integers(2**63, size=columns, dtype=np.uint64) + 1
        # The sorted hashes of the rows that are counted, and how many copies each has had.
        self._counted = np.empty(0, dtype=np.uint64)
        self._copies = np.empty(0, dtype=np.uint64)

    def hashes(self, values: Floats) -> Hashes:
        bits = (values + 0.0).view(np.uint64)  # Adding 0 turns −0 into 0.
        bits ^= bits >> 32
        hashes = scrambled(np.einsum("ij,j->i", bits, self._odd_factors))
        return scrambled(hashes + self._earlier_copies(hashes))

    def _earlier_copies(self, hashes: Hashes) -> Hashes:
        """For each row, how many copies of it came before, in earlier blocks and in this one."""
        distinct, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        if len(self._counted) < _COUNTED_ROWS:
            self._start_counting(distinct[self._find(distinct) < 0])
        places = self._find(distinct)
        is_counted = places >= 0
        in_earlier_blocks = np.where(is_counted, self._copies[places], 0)
        self._copies[places[is_counted]] += counts[is_counted].astype(np.uint64)
        in_this_block = np.empty(len(hashes), dtype=np.uint64)
        starts = np.repeat(np.cumsum(counts) - counts, counts)
        in_this_block[np.argsort(which, kind="stable")] = np.arange(len(hashes)) - starts
        return in_earlier_blocks[which] + in_this_block

    def _start_counting(self, new: Hashes) -> None:
        places = np.searchsorted(self._counted, new)
        self._counted = np.insert(self._counted, places, new)
        self._copies = np.insert(self._copies, places, 0)

    def _find(self, hashes: Hashes) -> Ints:
        """Each hash's position among those that are counted, or −1."""
        start = np.searchsorted(self._counted, hashes, side="left")
        stop = np.searchsorted(self._counted, hashes, side="right")
        return np.where(start < stop, start, -1)


def scrambled(numbers: Ints | Hashes) -> Hashes:
    """Unsigned numbers that look random, as SplitMix64 makes them (Steele et al. 2014)."""
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(mixed ^ (mixed >> 31))
