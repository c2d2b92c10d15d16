"""Cross-validation's splits, for rows that are independent, in groups or in time, and its errors.

scikit-learn's splitters need every row at once, and a regression sees one block at a time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from learnbounds.concepts.fit.rows import Block
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError

_SHUFFLES = 1009
_FEWEST_SPLITS, _INNER_SPLITS = 3, 5
# So many independent rows choose a penalty well enough, and each further split costs a fit.
_TUNING_ROWS = 2000
# Later groups are dealt by their hash, so that the memory does not grow with the rows.
_REMEMBERED_GROUPS = 10_000


def fold_cycle(folds: int) -> Ints:
    """Folds for rows in turn, to be repeated. Each run of `folds` rows has one row in each fold.

    The order changes from run to run, so neither sorted nor periodic rows fill a fold.
    """
    runs = np.tile(np.arange(folds), (_SHUFFLES, 1))
    return np.random.default_rng(0).permuted(runs, axis=1).ravel()


@dataclass(frozen=True)
class Splits:
    """`train` and `test` mark the rows of each split. No row is tested twice.

    A row stands for `counts` of the table's. Rows of different `parts` are independent, and if
    the table is `independent`, so are all its rows. The `splitter` dealt each row its `fold`.
    """

    train: Bools
    test: Bools
    counts: Floats
    parts: Ints
    fold: Ints
    splitter: "Splitter"

    def __len__(self) -> int:
        return len(self.test)

    def __iter__(self) -> Iterator[tuple[Bools, Bools]]:
        return zip(self.train, self.test, strict=True)

    @property
    def independent(self) -> bool:
        return self.splitter.independent

    @cached_property
    def tested(self) -> Bools:
        """All the rows, but for the earliest ones in time."""
        return np.asarray(self.test.any(axis=0))

    @cached_property
    def sizes(self) -> Floats:
        """The table's rows in each part that is tested."""
        return self.totals(self.counts)

    @property
    def shares(self) -> Floats:
        """The share of the table that each split trains on."""
        return np.asarray(self.train @ self.counts / self.counts.sum())

    def inner(self, split: int) -> "Splits":
        """Splits of one split's training rows, which tune its fit without seeing its test rows."""
        rows = self.train[split]
        found = self.splitter.inner_splits(self.fold[rows], self.counts[rows], self.parts[rows])
        return found.for_tuning()

    def for_tuning(self) -> "Splits":
        """As many of the splits as it takes to choose a penalty."""
        if not self.independent:
            return self
        needed = np.searchsorted(np.cumsum(self.test @ self.counts), _TUNING_ROWS) + 1
        return replace(self, train=self.train[:needed], test=self.test[:needed])

    def where(self, rows: Bools) -> "Splits":
        """Of these rows alone, and without the splits that have none on one side."""
        kept = np.ix_((self.train & rows).any(axis=1) & (self.test & rows).any(axis=1), rows)
        sides = self.train[kept], self.test[kept]
        return Splits(*sides, self.counts[rows], self.parts[rows], self.fold[rows], self.splitter)

    def scores(self, design: Floats, weights: Sequence[Floats]) -> Floats:
        """Each row's scores under the weights that did not see it; if untested, the first's."""
        scores = np.empty((len(design), weights[0].shape[1]), dtype=design.dtype)
        for rows, fitted in zip([~self.tested, *self.test], [weights[0], *weights], strict=True):
            scores[rows] = design[rows] @ fitted.astype(design.dtype)
        return scores

    def totals(self, values: Floats) -> Floats:
        """The tested rows' values, summed in each part."""
        present, part = np.unique(self.parts[self.tested], return_inverse=True)
        totals = np.zeros((len(present), *values.shape[1:]))
        np.add.at(totals, part, values[self.tested])
        return totals

    def mean(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean over the table's tested rows, and its standard error."""
        totals, rows = self.totals(values), self.sizes.sum()
        return totals.sum(axis=0) / rows, total_error(totals, self.sizes) / rows

    def margin(self, estimate: Floats, refits: Sequence[Floats]) -> Floats:
        """Half the width of a 95% interval, from the same estimate on each split's training rows.

        On a share f of the rows, an estimate strays from the whole table's with 1/f − 1 times the
        latter's variance. For equal folds this is the jackknife, with folds − 1 degrees of freedom.
        Nested training rows have fewer, which Satterthwaite's rule counts.
        """
        shares = self.shares
        common = self.train * self.counts @ self.train.T / self.counts.sum()
        covariance = common / np.outer(shares, shares) - 1
        scales = np.diagonal(covariance)
        freedom = len(shares) ** 2 / np.sum(covariance**2 / np.outer(scales, scales))
        squares = sum((refit - estimate) ** 2 / s for refit, s in zip(refits, scales, strict=True))
        return np.asarray(stdtrit(freedom, 0.975) * np.sqrt(squares / len(shares)))


def total_error(parts: Floats, sizes: Floats | None = None) -> Floats:
    """The standard error of the sum of independent `parts`, of equal or of these `sizes`."""
    sizes = np.ones(len(parts)) if sizes is None else sizes
    shares = (sizes / sizes.sum()).reshape(-1, *[1] * (parts.ndim - 1))
    squares = (parts - shares * parts.sum(axis=0)) ** 2 / (1 - shares)
    return np.asarray(np.sqrt(squares.sum(axis=0)))


def clearly_positive(parts: Floats, sizes: Floats, confidence: float = 0.975) -> bool:
    """Whether the sum of independent `parts` lies above 0; by default, its whole 95% interval."""
    return bool(parts.sum() > stdtrit(len(parts) - 1, confidence) * total_error(parts, sizes))


class Splitter:
    """Deals rows, or whole groups, into folds as they arrive.

    With `times`, a sample of the table's, the first third only trains, and each fold is a later
    period that is tested on a fit to all before it. With groups as well, the last third is tested,
    each fold of groups on a fit to the other groups' earlier rows.

    With `stretches`, a row's group is its fold, and no fit sees the folds next to its test rows.
    """

    def __init__(
        self,
        folds: int,
        grouped: bool = False,
        times: Floats | None = None,
        stretches: bool = False,
    ) -> None:
        self.grouped, self.timed, self._stretches = grouped, times is not None, stretches
        self.independent = not (self.grouped or self.timed)
        self._folds = 1 if self.timed and not grouped else folds
        self._cycle = fold_cycle(self._folds)
        self._groups: dict[float, int] = {}
        self._cuts, self._first_tested = np.empty(0), 0
        if times is not None and len(earlier := times[times < times.max(initial=-np.inf)]):
            # The rows that only train are cut into periods too, for the first split's tuning.
            early = [4 / 9] if grouped else np.arange(1, 5) / 15
            late = [2 / 3] if grouped else np.linspace(1 / 3, 1, folds, endpoint=False)
            cuts = np.quantile(times, [*early, *late], method="lower")
            self._cuts, self._first_tested = np.minimum(cuts, earlier.max()), len(early) + 1

    def deal(self, block: Block, turns: Ints) -> Ints:
        """The folds of the next rows. Unless they have groups, they are dealt by their `turns`."""
        if self._stretches:
            fold = block.groups.astype(np.int64)
        else:
            turns = self._turns_of(block.groups) if self.grouped else turns
            fold = self._cycle[turns % len(self._cycle)]
        return fold + self._folds * np.searchsorted(self._cuts, block.times)

    def splits(self, fold: Ints, counts: Floats, parts: Ints) -> Splits:
        """For rows that were dealt into these folds. See `Splits` for the rest."""
        periods = np.unique(fold // self._folds)
        tested = periods[periods >= self._first_tested]
        splits = self._splits(fold, counts, parts, tested, self._folds)
        if not self.independent and len(splits.test) < _FEWEST_SPLITS:
            roles = [name for name, has in (("groups", self.grouped), ("time", self.timed)) if has]
            raise InputError(
                f"{' and '.join(roles)}: too few values differ to hold out {_FEWEST_SPLITS} folds "
                "in turn; give a column with more, or leave it out"
            )
        return splits

    def inner_splits(self, fold: Ints, counts: Floats, parts: Ints) -> Splits:
        """For one split's training rows. There are none if those cannot be split again."""
        periods = np.unique(fold // self._folds)
        later_half = periods[len(periods) // 2 :]
        return self._splits(fold, counts, parts, later_half[-_INNER_SPLITS:], _INNER_SPLITS)

    def _splits(self, fold: Ints, counts: Floats, parts: Ints, periods: Ints, most: int) -> Splits:
        """Tests these `periods`, each in at `most` so many sets of folds."""
        period, own = np.divmod(fold, self._folds)
        present = np.unique(own)
        trains, tests = [], []
        for tested in periods:
            for held in np.array_split(present, min(most, len(present))):
                train = np.ones(len(fold), dtype=bool)
                if self.timed:
                    train &= period < tested
                if self._stretches:
                    train &= (own < held[0] - 1) | (own > held[-1] + 1)
                elif self._folds > 1:
                    train &= ~np.isin(own, held)
                trains.append(train)
                tests.append((period == tested) & np.isin(own, held))
        sides = np.array([trains, tests], dtype=bool).reshape(2, -1, len(fold))
        every = Splits(sides[0], sides[1], counts, parts, fold, self)
        return every.where(np.ones(len(fold), dtype=bool))

    def _turns_of(self, keys: Floats) -> Ints:
        groups, first, rows = np.unique(keys, return_index=True, return_inverse=True)
        if len(self._groups) < _REMEMBERED_GROUPS:
            new = [g for g in groups[np.argsort(first)].tolist() if g not in self._groups]
            for group in new[: _REMEMBERED_GROUPS - len(self._groups)]:
                self._groups[group] = len(self._groups)
        turns = map(self._groups.get, groups.tolist(), (groups % len(self._cycle)).tolist())
        return np.array(list(turns), dtype=np.int64)[rows]
