"""Blocks of a table's rows, samples of them, and an order that does not depend on the table's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any

import numpy as np

from learnbounds.support.arrays import Bools, Floats, Ints

# A table within these sizes is held whole. So is one no larger than its folds' factors would be.
_HELD_VALUES, _HELD_ROWS, _HELD_ROWS_A_COLUMN = 1 << 20, 50_000, 5
# Copies are counted for this many different rows, so that the memory does not grow with the rows.
_COUNTED_ROWS = 1 << 16


@dataclass(frozen=True)
class Block:
    """Some rows of a table, and their `numbers` there, from 0.

    Rows with equal `groups` belong together. Groups and times are 0 in a table that has none.
    `spare` has the keys of any unused columns that were asked for.
    """

    values: Floats
    numbers: Ints
    groups: Floats
    times: Floats
    spare: Floats

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, rows: Bools | Ints | slice) -> "Block":
        return Block(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        parts = ([getattr(block, field.name) for block in blocks] for field in fields(cls))
        return cls(*map(np.concatenate, parts))


class Sample:
    """Keeps the `most` rows of lowest priority among all that are added."""

    def __init__(self, most: int) -> None:
        self._most, self._held, self._threshold = most, 0, np.inf
        self._blocks: list[Block] = []
        self._priorities: list[Any] = []

    def add(self, block: Block, priorities: Floats | Ints) -> None:
        wanted = priorities < self._threshold
        if self._blocks and not wanted.any():
            return
        self._blocks.append(block.where(wanted))
        self._priorities.append(priorities[wanted])
        self._held += len(self._blocks[-1])
        if self._held > 1.5 * self._most:
            self.rows()

    def rows(self) -> Block:
        """By rising priority. There must be some."""
        priorities = np.concatenate(self._priorities)
        kept = np.argsort(priorities, kind="stable")[: self._most]
        self._blocks = [Block.joined(self._blocks).where(kept)]
        self._priorities, self._held = [priorities[kept]], len(kept)
        if len(kept) == self._most:
            self._threshold = priorities[kept[-1]]
        return self._blocks[0]


def shuffled_order(block: Block, responses: Floats) -> Ints:
    """A random order of the rows that depends on neither their own order nor the columns' units.

    It sorts by the `responses` first, so that the order of the inputs seldom counts either.
    """
    order = _sorted_by([*responses.T, *block.values.T, block.times, block.groups])
    return order[np.random.default_rng(0).permutation(len(order))]


def _sorted_by(columns: list[Floats]) -> Ints:
    """`np.lexsort`, first column first, of only as many columns as it takes to break the ties."""
    used = 2
    while True:
        order = np.lexsort(columns[:used][::-1])
        earlier, later = order[:-1], order[1:]
        for column in columns[:used]:
            tied = _same(column[earlier], column[later])
            earlier, later = earlier[tied], later[tied]
        if all(_same(column[earlier], column[later]).all() for column in columns[used:]):
            return order
        used *= 4


def _same(one: Floats, other: Floats) -> Bools:
    return np.asarray((one == other) | (np.isnan(one) & np.isnan(other)))


def with_turns(
    blocks: Iterable[Block], outputs: slice, independent: bool
) -> Iterator[tuple[Block, Ints]]:
    """The rows with their turns: random whole numbers that do not depend on the rows' order.

    A small table is shuffled, and takes the turns 0, 1, …. In a large one, a turn is a hash of
    the row; or of its number, which is quicker, if the rows are not `independent` anyway.
    """
    blocks, held, rows = iter(blocks), [], 0
    for block in blocks:
        held.append(block)
        rows, columns = rows + len(block), block.values.shape[1]
        if rows > max(min(_HELD_VALUES // columns, _HELD_ROWS), _HELD_ROWS_A_COLUMN * columns):
            hashes = _RowHashes(columns)
            for each in chain((held.pop(0) for _ in range(len(held))), blocks):
                turns = hashes.of(each.values) if independent else scrambled(each.numbers)
                yield each, (turns >> 1).astype(np.int64)
            return
    if held:
        whole = Block.joined(held)
        yield whole.where(shuffled_order(whole, whole.values[:, outputs])), np.arange(rows)


class _RowHashes:
    """Each copy of a row has a hash of its own, so that a few different rows fill every fold."""

    def __init__(self, columns: int) -> None:
        self._factors = 2 * np.random.default_rng(0).integers(2**63, size=columns, dtype="u8") + 1
        self._known, self._copies = np.empty(0, dtype="u8"), np.empty(0, dtype="u8")

    def of(self, values: Floats) -> Any:
        bits = (values + 0.0).view("u8")  # Adding 0 turns −0 into 0.
        bits ^= bits >> 32
        hashes = scrambled(np.einsum("ij,j->i", bits, self._factors))
        return scrambled(hashes + self._earlier_copies(hashes))

    def _earlier_copies(self, hashes: Any) -> Any:
        distinct, row, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        if len(self._known) < _COUNTED_ROWS:
            new = distinct[self._place_of(distinct) < 0]
            places = np.searchsorted(self._known, new)
            self._known = np.insert(self._known, places, new)
            self._copies = np.insert(self._copies, places, 0)
        places = self._place_of(distinct)
        is_known = places >= 0
        before = np.where(is_known, self._copies[places], 0)
        self._copies[places[is_known]] += counts[is_known].astype("u8")
        in_block = np.empty(len(hashes), dtype="u8")
        starts = np.repeat(np.cumsum(counts) - counts, counts)
        in_block[np.argsort(row, kind="stable")] = np.arange(len(hashes)) - starts
        return before[row] + in_block

    def _place_of(self, hashes: Any) -> Ints:
        """Among those that are counted, or −1."""
        first, end = (np.searchsorted(self._known, hashes, side) for side in ("left", "right"))
        return np.where(first < end, first, -1)


def scrambled(numbers: Any) -> Any:
    """Unsigned numbers that look random, as SplitMix64 makes them (Steele et al. 2014)."""
    numbers = numbers.astype("u8") * np.uint64(0x9E3779B97F4A7C15)
    numbers = (numbers ^ (numbers >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    numbers = (numbers ^ (numbers >> 27)) * np.uint64(0x94D049BB133111EB)
    return numbers ^ (numbers >> 31)
