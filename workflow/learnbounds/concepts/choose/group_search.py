"""Tests each way in which the rows of one excerpt may belong together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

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
from learnbounds.concepts.choose.survey import Excerpt, holds_names
from learnbounds.concepts.fit.groupings import STRETCHES, Grouping, Neighbours, Period, SameValue
from learnbounds.support.arrays import Floats
from learnbounds.tables.spare import FIRST_TEXT_KEY
from learnbounds.tables.table import Table

# A design effect below this leaves a false unit rare, and an interval at most 7% short.
_HARMLESS = 1.15
# Runs of equal length cut across the true groups, and so understate their effect about this much.
_RUNS_SHORTFALL = 1.5
# Neighbours in real tables are often a little alike. Below this mean design effect, a clear
# relation is fitted as for independent rows, so that the result does not depend on their order.
_STRONG_EFFECT = 1.6
# The same limit for the correlation of two rows, where no design effect can be measured.
_STRONG_LIKENESS = 1 / 3
# Inputs with this correlation repeat at an exact step, which the test of periods has judged.
_EXACT_REPEAT = 0.8


@dataclass(frozen=True)
class Found:
    grouping: Grouping
    groups: Groups
    effect: DesignEffect


def mean_effect(found: Found) -> float:
    return found.effect.mean


class GroupSearch:
    """Each method gives the groupings of one kind that are clear, and that would do harm."""

    def __init__(self, table: Table, excerpt: Excerpt) -> None:
        self._table, self._excerpt, self._numbers = table, excerpt, excerpt.rows.numbers
        inputs, outputs = (len(names) for names in list(table.names.values())[:2])
        x, y, _ = np.split(excerpt.rows.values, [inputs, inputs + outputs], axis=1)
        if table.classes:
            y = (y == np.unique(y)).astype(float)
        self.inputs, self.outputs = Side.of(x), Side.of(y)
        self._both = np.hstack([self.inputs.columns, self.outputs.columns])
        # The inputs and the outputs in which to look for a period, if the rows allow that.
        self._common = [row_order.without_rare(s.columns) for s in (self.inputs, self.outputs)]
        self._may_have_waves = excerpt.contiguous and all(side.size for side in self._common)

    def columns(self) -> Iterator[Found]:
        for position, keys in zip(self._excerpt.spare, self._excerpt.rows.spare.T, strict=True):
            if not holds_names(keys):
                continue
            grouping = SameValue(self._table.spare[position], (position,))
            groups = Groups(grouping.groups(self._numbers, keys[:, None]))
            if found := self._tested(grouping, groups, _smooth_effects(keys)):
                yield found

    def period(self) -> Found | None:
        if not self._may_have_waves:
            return None
        numbers = self._numbers[1:]
        # Changes from row to row repeat with any period, while a series' slow waves drop out.
        ranks = [Side.of(np.diff(row_order.ranked(side), axis=0)) for side in self._common]
        lengths, found = set[int](), []
        for side in ranks:
            lengths |= row_order.likely_periods(row_order.autocorrelations(side.columns, numbers))
        for length in sorted(lengths):
            groups, strata = Groups(self._numbers % length), row_order.alternations(numbers, length)
            test = partial(design_effect, groups=Groups(numbers % length), strata=strata)
            # Ranks are not fooled by outliers. Only the values show what the inputs leave over.
            if self._can_be_held_out(groups) and test(*ranks, tries=len(numbers) // 2):
                found.append(self._if_harmful(Period(length), groups, test(*self._changes)))
        return max(filter(None, found), key=mean_effect, default=None)

    @cached_property
    def _changes(self) -> list[Side]:
        return [Side.of(np.diff(side.columns, axis=0)) for side in (self.inputs, self.outputs)]

    def neighbours(self) -> Found | None:
        """Neighbours that are alike enough to have made the relation, or to flatter its error."""
        if not self.runs:
            return None
        strongest = max(self.runs, key=mean_effect)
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
    def runs(self) -> list[Found]:
        """The runs of neighbours that are alike, apart from a split in two such as by sex."""
        inputs = without(self.inputs.columns, self.outputs.components)
        return list(self._runs(row_order.sorted_strata(inputs, 2)))

    def uneven_step(self, found: Found | None) -> int | None:
        """A distance at which rows are alike, though the period that was `found` does not fit."""
        if not self._may_have_waves:
            return None
        x, y = (row_order.ranked(side) for side in self._common)
        strata = leading_basis(standardised(row_order.alternations(self._numbers)))
        residuals = row_order.ranked(without(self._common[1], self.inputs.components))
        inputs, errors, outputs = (
            row_order.autocorrelations(without(side, strata), self._numbers)
            for side in (without(x, leading_basis(y)), residuals, y)
        )
        # A design that is repeated makes the outputs alike, but not their errors.
        lag = row_order.uneven_lag(inputs, outputs, blurred=found is None)
        if row_order.uneven_lag(inputs, errors, blurred=found is None) is None:
            lag = None
        if found:
            period, changes = len(found.groups.sizes), np.diff(np.hstack(self._common), axis=0)
            if row_order.slips(row_order.ranked(changes), self._numbers[1:], period):
                return period
            is_explained = lag is None or lag % period == 0 or period % lag == 0
            return None if is_explained else lag
        if lag is None or self.runs:  # Runs make peaks of their own.
            return None
        if inputs[lag] > _EXACT_REPEAT:
            return None
        waves = len(self._both) / lag
        shared = row_order.likeness_near(inputs, lag) * row_order.likeness_near(errors, lag)
        is_harmless = shared < _STRONG_LIKENESS and self._is_related_despite(waves)
        return None if is_harmless else lag

    def _runs(self, strata: Floats) -> Iterator[Found]:
        """Tests runs of 2, 4, 8, … neighbours, of which some fall within the true groups."""
        rows, length = len(self._both), 2
        strata = np.hstack([strata, row_order.sorting_curves(self._both)])
        while length <= rows / FEWEST_GROUPS:
            if found := self._tested(Neighbours(), Groups(np.arange(rows) // length), strata):
                yield found
            length *= 2

    def _tested(self, grouping: Grouping, groups: Groups, strata: Floats) -> Found | None:
        if not self._can_be_held_out(groups):
            return None
        effect = design_effect(self.inputs, self.outputs, groups, strata)
        return self._if_harmful(grouping, groups, effect)

    def _if_harmful(
        self, grouping: Grouping, groups: Groups, effect: DesignEffect | None
    ) -> Found | None:
        if effect is None or 1 + (effect.largest - 1) * self._excerpt.thinning < _HARMLESS:
            return None
        return Found(grouping, groups, effect)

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
