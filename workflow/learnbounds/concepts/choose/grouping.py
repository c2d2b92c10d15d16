"""Finds the rows that belong together, from a table's unused columns and from its order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np

from learnbounds.concepts.choose import row_order
from learnbounds.concepts.choose.likeness import (
    FEWEST_GROUPS,
    DesignEffect,
    Groups,
    Side,
    design_effect,
    leading_basis,
    standardised,
    without,
)
from learnbounds.concepts.choose.noise_floor import noise_gains
from learnbounds.concepts.choose.survey import Excerpt, Survey, holds_names
from learnbounds.concepts.fit.groupings import STRETCHES, Grouping, Neighbours, Period, SameValue
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.spare import FIRST_TEXT_KEY
from learnbounds.tables.table import Table

Result = TypeVar("Result")

_FEWEST_ROWS = 4 * FEWEST_GROUPS
# A design effect below this leaves a false unit rare, and an interval at most 7% short.
_HARMLESS = 1.15
# Runs of equal length cut across the true groups, and so understate their effect about this much.
_RUNS_SHORTFALL = 1.5
# Neighbours in real tables are often a little alike. Below this mean design effect, a clear
# relation is fitted as for independent rows, so that the result does not depend on their order.
_STRONG_EFFECT = 1.6
# The same limit for the correlation of two rows, where no design effect can be measured.
_STRONG_LIKENESS = 1 / 3
# The order is trusted over a column, which it often only repeats, if its effect is so much larger.
_ORDER_OVER_COLUMN = 2
# Holding out fewer groups costs much power, so such a column is used only if no other shows any.
_ENOUGH_GROUPS = 10
_NO_GROUPS = "--no-groups (or `groups=False`)"


@dataclass(frozen=True)
class Fitted(Generic[Result]):
    """A fit's result, the table as it read it, and a sentence on any groups that were found."""

    result: Result
    table: FitTable
    notices: list[str]


def fit_with_groups(
    table: Table, fit: Callable[[FitTable], Result], search: bool
) -> Fitted[Result]:
    """Calls `fit` with any groups that a `search` finds, unless the table names its own.

    A long table may show its groups only as it is read for the fit. It is then fitted again.
    """
    found = None
    if search and "groups" not in table.names:
        survey = Survey(table)
        found = survey.head and _find(table, survey.head)
        if not found and not survey.is_whole:
            rows = FitTable(table, spare=survey.watched, watcher=survey.watch)
            result = fit(rows)
            found = next(filter(None, (_find(table, e) for e in survey.later_excerpts())), None)
            if not found:
                return Fitted(result, rows, [])
    rows = FitTable(table, found.grouping if found else None)
    return Fitted(fit(rows), rows, [found.notice] if found else [])


@dataclass(frozen=True)
class _Found:
    grouping: Grouping
    groups: Groups
    effect: DesignEffect

    @property
    def notice(self) -> str:
        return (
            f"{self.grouping.rows} are alike in both their inputs and their errors, so they were "
            f"held out together. If the rows are independent, give {_NO_GROUPS}."
        )


def _find(table: Table, excerpt: Excerpt) -> _Found | None:
    if len(excerpt.rows) < _FEWEST_ROWS:
        return None
    search = _Search(table, excerpt)
    if not (search.inputs.columns.size and search.outputs.columns.size):
        return None
    columns = list(search.columns())
    period = search.period()
    order = max(filter(None, [period, search.neighbours()]), key=_mean_effect, default=None)
    of_columns = max(map(_mean_effect, columns), default=0)
    if columns and (not order or order.effect.mean < _ORDER_OVER_COLUMN * of_columns):
        return _best_column(columns)
    if order is period and (lag := search.uneven_step(period)):
        raise InputError(
            f"rows about {lag:,} apart are alike, as in a table that is sorted by wave, but the "
            "step varies, so their order cannot tell which belong together; name a column that "
            f"does with --groups, or if they are independent give {_NO_GROUPS}"
        )
    return order


def _best_column(columns: list[_Found]) -> _Found:
    """The column of largest effect, or one that holds its groups as sites hold people."""
    columns = [c for c in columns if len(c.groups.sizes) >= _ENOUGH_GROUPS] or columns
    strongest = max(columns, key=_mean_effect)
    holding = [found for found in columns if strongest.groups.lie_within(found.groups)]
    return min(holding, key=lambda found: len(found.groups.sizes))


def _mean_effect(found: _Found) -> float:
    return found.effect.mean


class _Search:
    """Tests the groupings that one excerpt allows."""

    def __init__(self, table: Table, excerpt: Excerpt) -> None:
        self._table, self._excerpt, self._numbers = table, excerpt, excerpt.rows.numbers
        inputs, outputs = (len(names) for names in list(table.names.values())[:2])
        x, y, _ = np.split(excerpt.rows.values, [inputs, inputs + outputs], axis=1)
        if table.classes:
            y = (y == np.unique(y)).astype(float)
        self.inputs, self.outputs = Side.of(x), Side.of(y)
        self._both = np.hstack([self.inputs.columns, self.outputs.columns])

    def columns(self) -> Iterator[_Found]:
        for position, keys in zip(self._excerpt.spare, self._excerpt.rows.spare.T, strict=True):
            if not holds_names(keys):
                continue
            grouping = SameValue(self._table.spare[position], (position,))
            groups = Groups(grouping.groups(self._numbers, keys[:, None]))
            if found := self._tested(grouping, groups, _smooth_effects(keys)):
                yield found

    def period(self) -> _Found | None:
        if not self._excerpt.contiguous:
            return None
        sides, numbers = (self.inputs.columns, self.outputs.columns), self._numbers[1:]
        # Changes from row to row repeat with any period, while a series' slow waves drop out.
        ranks = [Side.of(np.diff(row_order.ranked(side), axis=0)) for side in sides]
        lengths, found = set[int](), []
        for side in ranks:
            lengths |= row_order.likely_periods(row_order.autocorrelations(side.columns, numbers))
        for length in sorted(lengths):
            groups, strata = Groups(self._numbers % length), row_order.alternations(numbers, length)
            test = partial(design_effect, groups=Groups(numbers % length), strata=strata)
            # Ranks are not fooled by outliers. Only the values show what the inputs leave over.
            if self._can_be_held_out(groups) and test(*ranks, tries=len(numbers) // 2):
                found.append(self._if_harmful(Period(length), groups, test(*self._changes)))
        return max(filter(None, found), key=_mean_effect, default=None)

    @cached_property
    def _changes(self) -> list[Side]:
        return [Side.of(np.diff(side.columns, axis=0)) for side in (self.inputs, self.outputs)]

    def neighbours(self) -> _Found | None:
        """Neighbours that are alike enough to have made the relation, or to flatter its error."""
        if not self.runs:
            return None
        strongest = max(self.runs, key=_mean_effect)
        if not self._is_related_despite(_RUNS_SHORTFALL * strongest.effect.mean):
            return strongest
        if self._is_sorted_by_class():
            # Neighbours then share their class anyway, so only their inputs can show anything.
            pairs = [run for run in self.runs if run.groups.usual_size <= 2]
            is_strong = any(run.effect.mean - 1 > _STRONG_LIKENESS for run in pairs)
        else:
            # Independent rows that are sorted by species fall into fewer stretches than groups do.
            runs = self._runs(row_order.sorted_strata(self._both, FEWEST_GROUPS - 1))
            short = [run for run in runs if len(run.groups.sizes) >= STRETCHES]
            is_strong = any(run.effect.mean > _STRONG_EFFECT for run in short)
        return strongest if is_strong else None

    @cached_property
    def runs(self) -> list[_Found]:
        """The runs of neighbours that are alike, apart from a split in two such as by sex."""
        inputs = without(self.inputs.columns, self.outputs.components)
        return list(self._runs(row_order.sorted_strata(inputs, 2)))

    def uneven_step(self, found: _Found | None) -> int | None:
        """A distance at which rows are alike, though the period that was `found` does not fit."""
        if not self._excerpt.contiguous:
            return None
        strata = leading_basis(standardised(row_order.alternations(self._numbers)))
        x, y = (without(side.columns, strata) for side in (self.inputs, self.outputs))
        inputs, errors, outputs = (
            row_order.autocorrelations(row_order.ranked(columns), self._numbers)
            for columns in (
                without(x, self.outputs.components),
                without(y, self.inputs.components),
                y,
            )
        )
        lag = row_order.uneven_lag(inputs, outputs, blurred=found is None)
        if found:
            period, changes = len(found.groups.sizes), np.diff(np.hstack([x, y]), axis=0)
            if row_order.slips(row_order.ranked(changes), self._numbers[1:], period):
                return period
            is_explained = lag is None or lag % period == 0 or period % lag == 0
            return None if is_explained else lag
        if lag is None or self.runs:  # Runs make peaks of their own.
            return None
        waves = len(self._both) / lag
        shared = row_order.likeness_near(inputs, lag) * row_order.likeness_near(errors, lag)
        is_harmless = shared < _STRONG_LIKENESS and self._is_related_despite(waves)
        return None if is_harmless else lag

    def _runs(self, strata: Floats) -> Iterator[_Found]:
        """Tests runs of 2, 4, 8, … neighbours, of which some fall within the true groups."""
        rows, length = len(self._both), 2
        strata = np.hstack([strata, row_order.sorting_curves(self._both)])
        while length <= rows / FEWEST_GROUPS:
            if found := self._tested(Neighbours(), Groups(np.arange(rows) // length), strata):
                yield found
            length *= 2

    def _tested(self, grouping: Grouping, groups: Groups, strata: Floats) -> _Found | None:
        if not self._can_be_held_out(groups):
            return None
        effect = design_effect(self.inputs, self.outputs, groups, strata)
        return self._if_harmful(grouping, groups, effect)

    def _if_harmful(
        self, grouping: Grouping, groups: Groups, effect: DesignEffect | None
    ) -> _Found | None:
        if effect is None or 1 + (effect.largest - 1) * self._excerpt.thinning < _HARMLESS:
            return None
        return _Found(grouping, groups, effect)

    def _can_be_held_out(self, groups: Groups) -> bool:
        return groups.can_be_held_out and not self._are_apart_in_time(groups)

    def _are_apart_in_time(self, groups: Groups) -> bool:
        """Whether testing forwards in time keeps the groups apart already, as it does with days."""
        if "time" not in self._table.names:
            return False
        times = self._excerpt.rows.times
        is_late = times > np.quantile(times, 2 / 3, method="lower")
        on_both_sides = np.intersect1d(groups.codes[is_late], groups.codes[~is_late])
        return len(on_both_sides) < FEWEST_GROUPS

    def _is_sorted_by_class(self) -> bool:
        changes = np.count_nonzero(np.diff(self.outputs.columns, axis=0).any(axis=1))
        return int(changes) < len(self._table.classes)

    def _is_related_despite(self, effect: float) -> bool:
        """Whether the strongest relation would pass the noise floor on so many times fewer rows."""
        x, y = self.inputs.components, self.outputs.components
        rows = int(len(x) / effect)
        if rows <= x.shape[1] + y.shape[1] + 1:
            return False
        unexplained = max(1 - np.linalg.norm(x.T @ y, 2) ** 2, 1e-300)
        floor = noise_gains(x.shape[1], y.shape[1], rows, intercept=True, unit_noise=False)[0]
        return bool(-rows / 2 * np.log(unexplained) > floor)


def _smooth_effects(keys: Floats) -> Floats:
    """A parabola in a column of numbers. What it explains is a measurement's effect, as of age."""
    if np.any(keys >= FIRST_TEXT_KEY):
        return np.empty((len(keys), 0))
    values = np.nan_to_num(keys - np.nanmin(keys, initial=np.inf))
    return np.column_stack([values, values**2])
