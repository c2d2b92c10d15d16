"""Cross-validation's splits, for rows that are independent, in groups or in time, and its errors.

scikit-learn's splitters need every row at once, and a regression sees one block at a time.

Cross-validation is nested. Each split's penalty and calibration are chosen on up to five inner
splits of its training rows, so that no tuning sees the rows that are scored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from learnbounds.concepts.fit.rows import TableRows
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError

# The pattern of folds repeats after this many runs.
_RUNS_PER_CYCLE = 1009
# Fewer splits than this say too little about the standard error of a held-out loss.
_FEWEST_SPLITS = 3
_INNER_SPLITS = 5
# So many independent rows choose a penalty well enough, and each further split costs a fit.
_TUNING_ROWS = 2000
# Later groups get their fold from their key, so that the memory does not grow with the rows.
_REMEMBERED_GROUPS = 10_000
#: In a table with both groups and times, the rows after this share of the times are tested.
LATE_SHARE = 2 / 3


def fold_cycle(folds: int) -> Ints:
    """The folds of successive rows, as a pattern to repeat.

    Each run of `folds` rows has one row in each fold. The order changes from run to run, so neither
    sorted nor periodic rows fill a fold.
    """
    runs = np.tile(np.arange(folds), (_RUNS_PER_CYCLE, 1))
    return np.random.default_rng(0).permuted(runs, axis=1).ravel()


@dataclass(frozen=True)
class Splits:
    """The splits of some rows into training rows and test rows. No row is tested twice.

    Attributes
    ----------
    train, test : arrays (splits, rows)
        Which rows are on each side of each split.
    counts : array
        How many of the table's rows each row stands for.
    parts : array
        The part that each row belongs to: its fold, its group or the row itself. Different parts
        are independent, so standard errors come from the spread between them.
    fold : array
        The fold that the `splitter` gave to each row.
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
        """Whether the table has neither groups nor times."""
        return self.splitter.independent

    @cached_property
    def tested(self) -> Bools:
        """The rows that some split tests. That is all of them, except the earliest in time."""
        return np.asarray(self.test.any(axis=0))

    @cached_property
    def part_sizes(self) -> Floats:
        """How many of the table's rows are tested in each part."""
        return self.totals(self.counts)

    @property
    def training_shares(self) -> Floats:
        """The share of the table that each split trains on."""
        return np.asarray(self.train @ self.counts / self.counts.sum())

    def training_rows(self, split: int | None) -> Bools:
        """One split's training rows, or for None all the rows that have held-out predictions."""
        return self.tested if split is None else self.train[split]

    def inner(self, split: int) -> "Splits":
        """Splits of one split's training rows, which tune its fit without seeing its test rows."""
        rows = self.train[split]
        inner = self.splitter.inner_splits(self.fold[rows], self.counts[rows], self.parts[rows])
        return inner.for_tuning()

    def for_tuning(self) -> "Splits":
        """As many of the splits as it takes to choose a penalty."""
        if not self.independent:
            return self
        needed = np.searchsorted(np.cumsum(self.test @ self.counts), _TUNING_ROWS) + 1
        return replace(self, train=self.train[:needed], test=self.test[:needed])

    def where(self, rows: Bools) -> "Splits":
        """The splits of these rows alone. A split is dropped if one of its sides is then empty."""
        has_both_sides = (self.train & rows).any(axis=1) & (self.test & rows).any(axis=1)
        kept = np.ix_(has_both_sides, rows)
        return Splits(
            train=self.train[kept],
            test=self.test[kept],
            counts=self.counts[rows],
            parts=self.parts[rows],
            fold=self.fold[rows],
            splitter=self.splitter,
        )

    def scores(self, design: Floats, weights: Sequence[Floats]) -> Floats:
        """Each row's scores under the `weights` of the split that tests it.

        A row that no split tests gets its scores from the first split's weights.
        """
        scores = np.empty((len(design), weights[0].shape[1]), dtype=design.dtype)
        scores[~self.tested] = design[~self.tested] @ weights[0].astype(design.dtype)
        for rows, fitted in zip(self.test, weights, strict=True):
            scores[rows] = design[rows] @ fitted.astype(design.dtype)
        return scores

    def totals(self, values: Floats) -> Floats:
        """The tested rows' values, summed in each part."""
        present, part = np.unique(self.parts[self.tested], return_inverse=True)
        totals = np.zeros((len(present), *values.shape[1:]))
        np.add.at(totals, part, values[self.tested])
        return totals

    def mean(self, values: Floats) -> Floats:
        """The mean of the values over the table's tested rows."""
        return np.asarray(self.totals(values).sum(axis=0) / self.part_sizes.sum())

    def mean_and_error(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean over the table's tested rows, and its standard error."""
        totals = self.totals(values)
        rows = self.part_sizes.sum()
        return totals.sum(axis=0) / rows, total_error(totals, self.part_sizes) / rows

    def margin(self, estimate: Floats, refits: Sequence[Floats]) -> Floats:
        """Half the width of a 95% interval, from the same estimate on each split's training rows.

        On a share f of the rows, an estimate strays from the whole table's with 1/f − 1 times the
        latter's variance. For equal folds this is the jackknife, with folds − 1 degrees of freedom.
        Nested training rows have fewer, which Satterthwaite's rule counts.
        """
        shares = self.training_shares
        overlaps = np.where(self.train, self.counts, 0) @ self.train.T / self.counts.sum()
        covariance = overlaps / np.outer(shares, shares) - 1
        variances = np.diagonal(covariance)
        freedom = len(shares) ** 2 / np.sum(covariance**2 / np.outer(variances, variances))
        squares = sum(
            (refit - estimate) ** 2 / variance
            for refit, variance in zip(refits, variances, strict=True)
        )
        return np.asarray(stdtrit(freedom, 0.975) * np.sqrt(squares / len(shares)))


def total_error(parts: Floats, sizes: Floats | None = None) -> Floats:
    """The standard error of the sum of independent `parts`, whose `sizes` are equal by default."""
    if sizes is None:
        sizes = np.ones(len(parts))
    shares = np.expand_dims(sizes / sizes.sum(), axis=tuple(range(1, parts.ndim)))
    squares = (parts - shares * parts.sum(axis=0)) ** 2 / (1 - shares)
    return np.asarray(np.sqrt(squares.sum(axis=0)))


def clearly_positive(parts: Floats, sizes: Floats, confidence: float = 0.975) -> bool:
    """Whether the sum of independent `parts` is above 0, with this one-sided `confidence`.

    By default, that is whether its whole 95% interval is above 0.
    """
    return bool(parts.sum() > stdtrit(len(parts) - 1, confidence) * total_error(parts, sizes))


class Splitter:
    """Assigns rows, or whole groups, to folds as they arrive, and then makes the splits.

    `times` is a sample of the table's times. With them, the first third of the rows only trains,
    and each fold is a later period that is tested on a fit to all before it. With groups as well,
    the last third is tested, each fold of groups on a fit to the other groups' earlier rows.

    With `blocked`, a row's group is its fold and is a block of neighbouring rows. No fit then sees
    the blocks on either side of its test rows.
    """

    def __init__(
        self,
        folds: int,
        grouped: bool = False,
        times: Floats | None = None,
        blocked: bool = False,
    ) -> None:
        self.grouped = grouped
        self.timed = times is not None
        self.independent = not (self.grouped or self.timed)
        self._blocked = blocked
        self._folds_per_period = 1 if self.timed and not grouped else folds
        self._cycle = fold_cycle(self._folds_per_period)
        self._group_positions: dict[float, int] = {}
        self._period_ends = np.empty(0)
        self._first_tested_period = 0
        if times is not None:
            self._cut_into_periods(times, folds)

    def assign(self, rows: TableRows, positions: Ints) -> Ints:
        """The folds of the next rows, whose `positions` are in a random order of the table.

        Rows that have groups go by the order in which their groups first came instead.
        """
        if self._blocked:
            fold = rows.groups.astype(np.int64)
        else:
            if self.grouped:
                positions = self._positions_of_groups(rows.groups)
            fold = self._cycle[positions % len(self._cycle)]
        period = np.searchsorted(self._period_ends, rows.times)
        return fold + self._folds_per_period * period

    def splits(self, fold: Ints, counts: Floats, parts: Ints) -> Splits:
        """The splits of rows that were assigned to these folds. See `Splits` for the arguments."""
        periods = np.unique(fold // self._folds_per_period)
        tested = periods[periods >= self._first_tested_period]
        splits = self._splits(fold, counts, parts, tested, self._folds_per_period)
        if not self.independent and len(splits) < _FEWEST_SPLITS:
            roles = {"groups": self.grouped, "time": self.timed}
            given = " and ".join(role for role, is_given in roles.items() if is_given)
            raise InputError(
                f"{given}: too few values differ to hold out {_FEWEST_SPLITS} folds in turn; "
                "give a column with more, or leave it out"
            )
        return splits

    def inner_splits(self, fold: Ints, counts: Floats, parts: Ints) -> Splits:
        """The splits of one split's training rows. There are none if those cannot be split."""
        periods = np.unique(fold // self._folds_per_period)
        later_half = periods[len(periods) // 2 :]
        return self._splits(fold, counts, parts, later_half[-_INNER_SPLITS:], _INNER_SPLITS)

    def _cut_into_periods(self, times: Floats, folds: int) -> None:
        earlier = times[times < times.max(initial=-np.inf)]
        if not len(earlier):
            return
        # The cuts are shares of the rows. Those rows that only train are cut into periods too, in
        # the same way, so that the first split can be tuned.
        if self.grouped:
            training_cuts = [LATE_SHARE**2]
            testing_cuts = [LATE_SHARE]
        else:
            training_cuts = (np.arange(1, _INNER_SPLITS) / (3 * _INNER_SPLITS)).tolist()
            testing_cuts = np.linspace(1 / 3, 1, folds, endpoint=False).tolist()
        ends = np.quantile(times, training_cuts + testing_cuts, method="lower")
        # The latest time always falls after the last cut, so that something is tested.
        self._period_ends = np.minimum(ends, earlier.max())
        self._first_tested_period = len(training_cuts) + 1

    def _splits(
        self, fold: Ints, counts: Floats, parts: Ints, tested_periods: Ints, most_per_period: int
    ) -> Splits:
        period, fold_in_period = np.divmod(fold, self._folds_per_period)
        present = np.unique(fold_in_period)
        trains = []
        tests = []
        for tested in tested_periods:
            for held_out in np.array_split(present, min(most_per_period, len(present))):
                is_held_out = np.isin(fold_in_period, held_out)
                train = np.ones(len(fold), dtype=bool)
                if self.timed:
                    train &= period < tested
                if self._blocked:
                    first, last = held_out[0], held_out[-1]
                    train &= (fold_in_period < first - 1) | (fold_in_period > last + 1)
                elif self._folds_per_period > 1:
                    train &= ~is_held_out
                trains.append(train)
                tests.append((period == tested) & is_held_out)
        every_split = Splits(
            train=np.array(trains, dtype=bool).reshape(-1, len(fold)),
            test=np.array(tests, dtype=bool).reshape(-1, len(fold)),
            counts=counts,
            parts=parts,
            fold=fold,
            splitter=self,
        )
        # This drops the splits that have no rows on one side.
        return every_split.where(np.ones(len(fold), dtype=bool))

    def _positions_of_groups(self, keys: Floats) -> Ints:
        """For each row, the position of its group in the order in which the groups first came."""
        groups, first_rows, which = np.unique(keys, return_index=True, return_inverse=True)
        remembered = self._group_positions
        for group in groups[np.argsort(first_rows)].tolist():
            if len(remembered) >= _REMEMBERED_GROUPS:
                break
            remembered.setdefault(group, len(remembered))
        cycle = len(self._cycle)
        positions = [remembered.get(group, group % cycle) for group in groups.tolist()]
        return np.array(positions, dtype=np.int64)[which]
