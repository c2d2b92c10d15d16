"""`plan_from_pilot`: which concepts to label, and on how many rows, from a pilot study."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import chdtr, chdtri

from learnbounds.concepts.choose.grouping import fit_with_groups
from learnbounds.concepts.options import given
from learnbounds.concepts.plan.advice import ConceptWorth, PilotPlan, Purchase
from learnbounds.concepts.plan.curves import (
    ConceptSet,
    Curves,
    ErrorCurve,
    cheapest_sets,
    toggled,
    worth_buying,
)
from learnbounds.concepts.plan.pilot import Pilot, read_pilot
from learnbounds.concepts.plan.prices import Goal
from learnbounds.support.arguments import plain_seed, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.wording import counted
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import Table, open_table

_SIZES_AROUND = 2
_FAR_BEYOND_PILOT = 10
_ASSUMPTIONS = (
    "The outputs and concepts are linear in the inputs, with noise of constant variance, and new "
    "rows are drawn as the pilot's were.",
    "The error is the expected RMSE on new rows, pooled over the outputs in their own units. "
    "Concepts are labelled on every training row, and are unknown on new rows.",
    "The model is fitted by maximum likelihood, with the stated tacit units. The ranks that the "
    "pilot shows are taken as true, also in the intervals.",
)

INTERVAL_ENDS = (0.05, 0.95)
_DRAWS = 400


def plan_from_pilot(
    inputs: Any,
    outputs: Any,
    concepts: Any = None,
    *,
    target_rmse: float,
    data: Any = None,
    groups: Any = None,
    time: Any = None,
    sample_cost: float = 1,
    concept_cost: float = 0,
    concept_prices: Mapping[str, float] | None = None,
    min_concepts: int = 0,
    seed: int | np.random.Generator = 0,
    reading: Mapping[str, Any] | None = None,
) -> PilotPlan:
    """The cheapest concepts and number of rows that predict the outputs to `target_rmse`.

    With N inputs and n rows, a linear PCBM of rank s has an excess squared error on the outputs of

        [(s + 1)·tr Σ_yy + (N − s)·tr(S_y (SᵀΣ⁻¹S)⁻¹ S_yᵀ)] / n,

    plus terms in 1/n². Here S·Vᵀ is the map from whitened inputs to outputs and concepts, and Σ is
    their noise covariance. A precise, relevant concept shrinks the second term, and an irrelevant
    one raises s. All are estimated from the pilot, for each set of concepts.

    Parameters
    ----------
    inputs, outputs, concepts : arrays or data frames, or names
        The pilot study, with a row for each sample. With `data`, each is instead a list or a
        comma-separated string of column names and globs. `concepts` are those on offer.
    target_rmse : float
        The root mean squared error to reach on new rows, pooled over the outputs.
    data : data frame or path, optional
        The table that holds the named columns.
    groups, time : array or name, optional
        For rows that belong together, as in `select_model`. They tell less, so more are needed.
        Groups are found in the same way, unless `groups=False`.
    sample_cost, concept_cost : float
        The price of one row with its outputs, and of one concept label on one row.
    concept_prices : mapping, optional
        Prices that differ from `concept_cost`, by a concept's name or a glob.
    min_concepts : int
        The fewest concepts that the choice may have.
    seed : int or Generator
        For the bootstrap. It moves only the intervals.
    reading : mapping, optional
        How to read the table, such as `{"drop_missing": True, "categorical": "auto"}`.

    Returns
    -------
    PilotPlan
        Its `best` is None if the target is below the noise.

    Warns
    -----
    UserWarning
        Once for each of the result's `warnings`.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(2000, 30))
    >>> y = x[:, 0] + rng.normal(size=2000)
    >>> c = x[:, :2] + 0.3 * rng.normal(size=(2000, 2))  # Only the first bears on y.
    >>> plan = plan_from_pilot(x, y, c, target_rmse=1.05, concept_cost=0.5)
    >>> plan.best.concepts, plan.best.n_samples < plan.n_samples_least_squares / 3
    (['c1'], True)
    """
    prices = concept_prices or {}
    goal = Goal(target_rmse, sample_cost, concept_cost, prices, min_concepts, plain_seed(seed))
    parts = {
        "inputs": inputs,
        "outputs": outputs,
        "concepts": concepts,
    } | given({"groups": groups, "time": time})
    with open_table(parts, data, ReadingOptions.parse(reading or {}, "reading")) as table:
        plan = decide(table, goal, find_groups=groups is not False)
    for warning in plan.warnings:
        warnings.warn(warning, stacklevel=2)
    return plan


class Costing:
    """Prices sets of concepts. `excess` is the target's squared error over the noise's, less 1."""

    def __init__(self, pilot: Pilot, names: list[str], prices: Floats, goal: Goal) -> None:
        self.pilot, self._names, self._prices, self._goal = pilot, names, prices, goal
        self.curves = Curves(pilot, len(names))
        ratio = min(max(goal.target_rmse / self.rmse(pilot.noise), 1e-6), 1e6)
        self.excess = ratio**2 - 1
        self.is_reachable = math.isfinite(self.rows(self.curves[()]))

    def rmse(self, summed_squares: float) -> float:
        return math.sqrt(summed_squares / self.pilot.outputs)

    def rows(self, curve: ErrorCurve, noise: float = 1) -> float:
        """The rows that reach the target, if the noise is this multiple of the pilot's."""
        return curve.rows_for(((1 + self.excess) / noise - 1) / self.pilot.inflation)

    def cost(self, concepts: ConceptSet, curve: ErrorCurve) -> float:
        """With the target out of reach, sets are compared as for one just above the noise."""
        rows = self.rows(curve) if self.is_reachable else curve.parameters
        return rows * float(self._goal.sample_cost + self._prices[list(concepts)].sum())

    def purchase(self, concepts: ConceptSet) -> Purchase:
        curve, freedom, seed = self.curves[concepts], self.pilot.noise_freedom, int(self._goal.seed)
        drawn = self.curves.draws(concepts, _DRAWS, seed)
        # Evenly spread quantiles of the noise leave the ends no simulation error of their own.
        noises = freedom / chdtri(freedom, (np.arange(_DRAWS) + 0.5) / _DRAWS)
        rows = [self.rows(other, noise) for other, noise in zip(drawn, noises, strict=True)]
        low, high = np.quantile(rows, INTERVAL_ENDS, method="inverted_cdf")
        savings = np.quantile([_saving(other, self.curves[()]) for other in drawn], INTERVAL_ENDS)
        n_samples = finite_count(self.rows(curve))
        rank = curve.rank_for(n_samples) if n_samples else curve.rank
        return Purchase(
            concepts=[self._names[concept] for concept in concepts],
            tacit_dim=max(0, rank - len(self.pilot.columns(concepts))),
            n_samples=n_samples,
            n_samples_low=finite_count(low),
            n_samples_high=finite_count(high),
            cost=self.cost(concepts, curve) if n_samples else None,
            saving=_saving(curve, self.curves[()]),
            saving_low=float(savings[0]),
            saving_high=float(savings[1]),
        )

    def ranking(self, chosen: ConceptSet) -> list[ConceptWorth]:
        found = []
        for concept, name in enumerate(self._names):
            without, beside = sorted([chosen, toggled(chosen, concept)], key=len)
            worth = ConceptWorth(
                name=name,
                price=float(self._prices[concept]),
                saving=_saving(self.curves[(concept,)], self.curves[()]),
                saving_together=_saving(self.curves[beside], self.curves[without]),
                bought=self.is_reachable and concept in chosen,
            )
            found.append(worth)
        return sorted(found, key=lambda w: (-max(w.saving, w.saving_together), -w.saving))

    def error_curves(self, sets: list[ConceptSet]) -> dict[str, list[Any]]:
        curves = [self.curves[concepts] for concepts in sets]
        first = max(curve.fewest_rows for curve in curves)
        needed = [finite_count(self.rows(curve)) or 0 for curve in curves]
        rows = np.unique(np.geomspace(first, max(30 * first, 4 * max(needed)), 60).astype(int))
        excess = self.pilot.inflation * np.array([[c.excess(n) for n in rows] for c in curves])
        errors = self.rmse(self.pilot.noise) * np.sqrt(1 + excess)
        return {"n_samples": rows.tolist(), "rmse": errors.tolist()}


def _saving(curve: ErrorCurve, other: ErrorCurve) -> float:
    return 1 - curve.parameters / other.parameters


def finite_count(rows: float) -> int | None:
    return int(rows) if math.isfinite(rows) else None


def decide(table: Table, goal: Goal, find_groups: bool) -> PilotPlan:
    names = table.columns.get("concepts", [])
    least = whole("min_concepts", goal.min_concepts, 0, len(names))
    prices = goal.prices(names)
    fitted = fit_with_groups(table, read_pilot, find_groups)
    pilot = fitted.result
    costing = Costing(pilot, names, prices, goal)
    sets = cheapest_sets(costing.curves, len(names), costing.cost)
    costs = [costing.cost(s, costing.curves[s]) for s in sets]
    size = worth_buying(costs, least, pilot.freedom / (pilot.design_effect or 1))
    near = [s for s in sets if not s or abs(len(s) - size) <= _SIZES_AROUND]
    purchases = [costing.purchase(concepts) for concepts in near]
    best = purchases[near.index(sets[size])] if costing.is_reachable else None
    plain = ErrorCurve(pilot.inputs, pilot.outputs, min(pilot.inputs, pilot.outputs))
    freedom = pilot.noise_freedom
    low, high = (
        costing.rmse(pilot.noise * freedom / chdtri(freedom, end)) for end in INTERVAL_ENDS
    )
    return PilotPlan(
        target_rmse=float(goal.target_rmse),
        best=best,
        purchases=purchases,
        ranking=costing.ranking(sets[size]),
        noise_rmse=costing.rmse(pilot.noise),
        noise_rmse_low=low,
        noise_rmse_high=high,
        noise_rmse_given_concepts=costing.rmse(pilot.noise_given_concepts()),
        chance_below_noise=float(chdtr(freedom, freedom / (1 + costing.excess))),
        n_samples_least_squares=finite_count(costing.rows(plain)),
        output_rank=costing.curves.output_rank,
        pilot_rows=pilot.n_samples,
        assumptions=list(_ASSUMPTIONS),
        warnings=[
            *table.warnings,
            *fitted.notices,
            *_warnings(costing, best, costing.curves[sets[size]]),
        ],
        curves=costing.error_curves(near),
    )


def _warnings(costing: Costing, best: Purchase | None, chosen: ErrorCurve) -> Iterator[str]:
    pilot = costing.pilot
    if pilot.n_dropped:
        yield f"Dropped {counted(pilot.n_dropped, 'row')} of the pilot for missing values."
    if costing.curves.output_rank == 0:
        yield (
            "The inputs predict no output clearly in the pilot, so the model may do no better "
            "than the outputs' means. A larger pilot may show a weak relation."
        )
    if pilot.design_effect:
        yield (
            f"With its groups or time held out, {pilot.design_effect:.1f} rows of the pilot tell "
            "as much as one independent row. The plan's rows must come as the pilot's did: in new "
            "groups of the same size, or as far apart in time. Its intervals are rough."
        )
    elif pilot.inflation > 1:
        yield (
            f"Least squares has a leave-one-out RMSE of {costing.rmse(pilot.held_out):.4g} on the "
            f"pilot, where Gaussian rows would give {costing.rmse(pilot.held_out_expected):.4g}. "
            "Outlying rows or a curved relation do that. The plan takes the error above the noise "
            f"as {pilot.inflation:.2g} times the formula's, so its rows and intervals are rough."
        )
    if best is None or best.n_samples is None:
        return
    if best.n_samples == chosen.fewest_rows:
        yield "The target is easy: the planned rows are about the fewest that the model can fit."
    is_reduced = chosen.rank_for(best.n_samples) < chosen.full_rank
    if is_reduced and best.n_samples > _FAR_BEYOND_PILOT * pilot.n_samples:
        yield (
            f"The plan has over {_FAR_BEYOND_PILOT} times the pilot's rows, so a direction too "
            "weak for the pilot to show could undo the saving. Plan again part of the way."
        )
