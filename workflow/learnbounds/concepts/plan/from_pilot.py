"""`plan_from_pilot`: which concepts to label, and on how many rows, from a pilot study."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import chdtr, chdtri

from learnbounds.concepts.choose.grouping import fit_with_groups
from learnbounds.concepts.options import given_roles
from learnbounds.concepts.plan.advice import PilotPlan, Purchase
from learnbounds.concepts.plan.costing import INTERVAL_ENDS, Costing, finite_count
from learnbounds.concepts.plan.curves import ErrorCurve
from learnbounds.concepts.plan.pilot import read_pilot
from learnbounds.concepts.plan.prices import Goal
from learnbounds.concepts.plan.search import cheapest_sets, size_worth_buying
from learnbounds.support.arguments import plain_seed, whole
from learnbounds.support.wording import counted
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import Table, open_table

# The plan also shows the sets that have up to this many concepts more or fewer than the best.
_SIZES_AROUND = 2
# A plan for this many times the pilot's rows could be undone by a direction too weak to show.
_FAR_BEYOND_PILOT = 10
_ASSUMPTIONS = (
    "The outputs and concepts are linear in the inputs, with noise of constant variance, and new "
    "rows are drawn as the pilot's were.",
    "The error is the expected RMSE on new rows, pooled over the outputs in their own units. "
    "Concepts are labelled on every training row, and are unknown on new rows.",
    "The model is fitted by maximum likelihood, with the stated tacit units. The ranks that the "
    "pilot shows are taken as true, also in the intervals.",
)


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

    A concept pays when it measures, with little noise, something that the outputs depend on. With
    N inputs and n rows, a linear PCBM of rank s has an excess squared error on the outputs of

        [(s + 1)·tr Σ_yy + (N − s)·tr(S_y (SᵀΣ⁻¹S)⁻¹ S_yᵀ)] / n,

    plus terms in 1/n². Here S·Vᵀ is the map from whitened inputs to outputs and concepts, and Σ is
    their noise covariance. A precise, relevant concept shrinks the second term, and an irrelevant
    one raises s. All are estimated from the pilot, for each set of concepts.

    Parameters
    ----------
    inputs, outputs, concepts : arrays or data frames, or names
        The pilot study, with a row for each sample. With `data`, each is instead a list or a
        comma-separated string of column names and globs. `concepts` are those on offer, up to 60.
        The pilot needs 10 more complete rows than it has chosen columns.
    target_rmse : float
        The root mean squared error to reach on new rows, pooled over the outputs.
    data : data frame or path, optional
        The table that holds the named columns.
    groups, time : array or name, optional
        For rows that belong together, as in `select_model`. Groups are found in the same way,
        unless `groups=False`. Such rows tell less, and held-out errors say how much less. The plan
        is then for groups of the same size, and its intervals are rough.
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

    Notes
    -----
    The plan is for the unshrunk fit of real outputs. A ridge penalty may need fewer rows.

    Every set of up to 10 concepts on offer is tried. With more, they are added one at a time and
    also removed one at a time, since concepts often help only together. Each concept that is bought
    must cut the cost by 2%, plus what chance could do in a pilot of this size. A set of concepts
    that repeat each other is credited with no saving, since a PCBM's spare units would fit noise.

    The ranks that the pilot shows are taken as true, also in the intervals. A direction too weak
    for the pilot to show can undo a saving, so there is a warning when the plan has over 10 times
    the pilot's rows.

    Rows that are far from Gaussian show as a leave-one-out error well above the formula's. The
    excess error is then scaled up to match the pilot's, with a warning.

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
    goal = Goal(
        target_rmse=target_rmse,
        sample_cost=sample_cost,
        concept_cost=concept_cost,
        concept_prices=concept_prices or {},
        min_concepts=min_concepts,
        seed=plain_seed(seed),
    )
    parts = {"inputs": inputs, "outputs": outputs, "concepts": concepts}
    parts |= given_roles({"groups": groups, "time": time})
    with open_table(parts, data, ReadingOptions.parse(reading or {}, "reading")) as table:
        plan = decide(table, goal, find_groups=groups is not False)
    for warning in plan.warnings:
        warnings.warn(warning, stacklevel=2)
    return plan


def decide(table: Table, goal: Goal, find_groups: bool) -> PilotPlan:
    """Make the plan from a table that is already open."""
    names = table.columns.get("concepts", [])
    least = whole("min_concepts", goal.min_concepts, 0, len(names))
    prices = goal.prices(names)
    fitted = fit_with_groups(table, read_pilot, find_groups)
    pilot = fitted.result
    costing = Costing(pilot, names, prices, goal)

    sets = cheapest_sets(costing.curves, len(names), costing.cost)
    costs = [costing.cost(concepts, costing.curves[concepts]) for concepts in sets]
    chosen = sets[size_worth_buying(costs, least, pilot.freedom / (pilot.design_effect or 1))]
    shown = [each for each in sets if not each or abs(len(each) - len(chosen)) <= _SIZES_AROUND]
    purchases = [costing.purchase(concepts) for concepts in shown]
    best = purchases[shown.index(chosen)] if costing.is_reachable else None

    least_squares = ErrorCurve(pilot.inputs, pilot.outputs, rank=min(pilot.inputs, pilot.outputs))
    freedom = pilot.noise_freedom
    noise_low, noise_high = pilot.noise * freedom / chdtri(freedom, INTERVAL_ENDS)
    return PilotPlan(
        target_rmse=float(goal.target_rmse),
        best=best,
        purchases=purchases,
        ranking=costing.ranking(chosen),
        noise_rmse=costing.rmse(pilot.noise),
        noise_rmse_low=costing.rmse(noise_low),
        noise_rmse_high=costing.rmse(noise_high),
        noise_rmse_given_concepts=costing.rmse(pilot.noise_given_concepts()),
        chance_below_noise=float(chdtr(freedom, freedom / (1 + costing.target_excess))),
        n_samples_least_squares=finite_count(costing.rows(least_squares)),
        output_rank=costing.curves.output_rank,
        pilot_rows=pilot.n_samples,
        assumptions=list(_ASSUMPTIONS),
        warnings=[
            *table.warnings,
            *fitted.notices,
            *_warnings(costing, best, costing.curves[chosen]),
        ],
        curves=costing.plotted_curves(shown),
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
