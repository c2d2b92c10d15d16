"""Turns error curves into rows, costs and savings, for one pilot and one target.

The intervals join the noise's chi-square law, widened for heavy tails, with a parametric bootstrap
of each curve. They take the ranks as true.
"""

import math
from typing import Any

import numpy as np
from scipy.special import chdtri

from learnbounds.concepts.plan.advice import ConceptWorth, Purchase
from learnbounds.concepts.plan.curves import ConceptSet, ErrorCurve, ErrorCurves
from learnbounds.concepts.plan.pilot import Pilot
from learnbounds.concepts.plan.prices import Goal
from learnbounds.concepts.plan.search import toggled
from learnbounds.support.arrays import Floats

#: The quantiles at the ends of a 90% interval.
INTERVAL_ENDS = (0.05, 0.95)
_DRAWS = 400
# The target's ratio to the noise is kept within these limits, so that its square stays usable.
_LEAST_RATIO = 1e-6
_LARGEST_RATIO = 1e6
_CURVE_POINTS = 60
# A plotted curve reaches this multiple of the fewest rows, and this multiple of the planned rows.
_BEYOND_FEWEST = 30
_BEYOND_PLANNED = 4


class Costing:
    """Prices sets of the concepts that have these `names`, and these `prices` per label."""

    def __init__(self, pilot: Pilot, names: list[str], prices: Floats, goal: Goal) -> None:
        self.pilot = pilot
        self._names = names
        self._prices = prices
        self._goal = goal
        self.curves = ErrorCurves(pilot, len(names))
        ratio = min(max(goal.target_rmse / self.rmse(pilot.noise), _LEAST_RATIO), _LARGEST_RATIO)
        #: The target's squared error over the noise's, less 1.
        self.target_excess = ratio**2 - 1
        self._without_concepts = self.curves[()]
        self.is_reachable = math.isfinite(self.rows(self._without_concepts))

    def rmse(self, summed_squares: float) -> float:
        """The RMSE that is pooled over the outputs, from the sum of their squared errors."""
        return math.sqrt(summed_squares / self.pilot.outputs)

    def rows(self, curve: ErrorCurve, noise_factor: float = 1) -> float:
        """The rows that reach the target, if the noise is this multiple of the pilot's."""
        excess = (1 + self.target_excess) / noise_factor - 1
        return curve.rows_for(excess / self.pilot.inflation)

    def cost(self, concepts: ConceptSet, curve: ErrorCurve) -> float:
        """The price of the rows that reach the target, with their labels.

        If the target is out of reach, this compares the sets as for a target just above the noise.
        """
        rows = self.rows(curve) if self.is_reachable else curve.effective_parameters
        return rows * float(self._goal.sample_cost + self._prices[list(concepts)].sum())

    def purchase(self, concepts: ConceptSet) -> Purchase:
        curve = self.curves[concepts]
        drawn = self.curves.bootstrap(concepts, _DRAWS, int(self._goal.seed))
        # Evenly spread quantiles of the noise leave the ends no simulation error of their own.
        freedom = self.pilot.noise_freedom
        noise_factors = freedom / chdtri(freedom, (np.arange(_DRAWS) + 0.5) / _DRAWS)
        rows = [self.rows(each, factor) for each, factor in zip(drawn, noise_factors, strict=True)]
        rows_low, rows_high = np.quantile(rows, INTERVAL_ENDS, method="inverted_cdf")
        savings = [_saving(each, self._without_concepts) for each in drawn]
        saving_low, saving_high = np.quantile(savings, INTERVAL_ENDS)
        n_samples = finite_count(self.rows(curve))
        rank = curve.rank_for(n_samples) if n_samples else curve.rank
        return Purchase(
            concepts=[self._names[concept] for concept in concepts],
            tacit_dim=max(0, rank - len(self.pilot.columns(concepts))),
            n_samples=n_samples,
            n_samples_low=finite_count(rows_low),
            n_samples_high=finite_count(rows_high),
            cost=self.cost(concepts, curve) if n_samples else None,
            saving=_saving(curve, self._without_concepts),
            saving_low=float(saving_low),
            saving_high=float(saving_high),
        )

    def ranking(self, chosen: ConceptSet) -> list[ConceptWorth]:
        """Every concept, the most useful first."""
        ranking = []
        for concept, name in enumerate(self._names):
            without_it, with_it = sorted([chosen, toggled(chosen, concept)], key=len)
            worth = ConceptWorth(
                name=name,
                price=float(self._prices[concept]),
                saving=_saving(self.curves[(concept,)], self._without_concepts),
                saving_together=_saving(self.curves[with_it], self.curves[without_it]),
                bought=self.is_reachable and concept in chosen,
            )
            ranking.append(worth)
        return sorted(ranking, key=_usefulness, reverse=True)

    def plotted_curves(self, sets: list[ConceptSet]) -> dict[str, list[Any]]:
        """The content of `PilotPlan.curves`."""
        curves = [self.curves[concepts] for concepts in sets]
        first = max(curve.fewest_rows for curve in curves)
        planned = max(finite_count(self.rows(curve)) or 0 for curve in curves)
        last = max(_BEYOND_FEWEST * first, _BEYOND_PLANNED * planned)
        rows = np.unique(np.geomspace(first, last, _CURVE_POINTS).astype(int))
        excess = np.array([[curve.excess(n) for n in rows] for curve in curves])
        errors = self.rmse(self.pilot.noise) * np.sqrt(1 + self.pilot.inflation * excess)
        return {"n_samples": rows.tolist(), "rmse": errors.tolist()}


def finite_count(rows: float) -> int | None:
    return int(rows) if math.isfinite(rows) else None


def _saving(curve: ErrorCurve, baseline: ErrorCurve) -> float:
    """The share of the baseline's rows that are saved, when rows are many."""
    return 1 - curve.effective_parameters / baseline.effective_parameters


def _usefulness(worth: ConceptWorth) -> tuple[float, float]:
    return max(worth.saving, worth.saving_together), worth.saving
