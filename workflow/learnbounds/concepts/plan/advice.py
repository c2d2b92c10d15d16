"""The answer of a plan that is made from a pilot study."""

from dataclasses import asdict, dataclass, field
from typing import Any

from learnbounds.concepts.plan.prices import price_text
from learnbounds.support.wording import counted


@dataclass(frozen=True)
class Purchase:
    """One set of concepts to label, and the rows that then reach the target.

    Attributes
    ----------
    concepts : list of str
        The concepts to label on every row.
    tacit_dim : int
        The tacit units to fit beside them. It gives full rank if less would lose signal.
    n_samples : int or None
        The rows, counting the pilot's own, whose expected error meets the target. They reach it
        about half the time. This is None if the target is below the noise.
    n_samples_low, n_samples_high : int or None
        A 90% interval, so the high end is enough 95 times in 100. An end is None if the noise may
        be above the target.
    cost : float or None
        The price of `n_samples` rows with their labels.
    saving, saving_low, saving_high : float
        The share of the rows that these concepts save when rows are many, with a 90% interval.
    """

    concepts: list[str]
    tacit_dim: int
    n_samples: int | None
    n_samples_low: int | None
    n_samples_high: int | None
    cost: float | None
    saving: float
    saving_low: float
    saving_high: float


@dataclass(frozen=True)
class ConceptWorth:
    """What one concept saves, as a share of the rows. Below 0, it adds to them.

    `saving` is with this concept alone. `saving_together` is beside the chosen set's other
    concepts, so it is large for concepts that help only as a group.
    """

    name: str
    price: float
    saving: float
    saving_together: float
    bought: bool


@dataclass(frozen=True, repr=False)
class PilotPlan:
    """Which concepts to label, and on how many rows, to predict the outputs to a target error.

    Attributes
    ----------
    best : Purchase or None
        The cheapest way to the target, or None if the target is below the noise. It has the
        `concepts` to label, the `tacit_dim` to fit beside them, the `n_samples` and their `cost`.
        The rows count the pilot's own. `n_samples` reaches the target about half the time, and
        `n_samples_high` 95 times in 100; that is None if the noise may be above the target.
        `saving` is the share of the rows that the concepts save when rows are many.
    purchases : list of Purchase
        The cheapest set of each size near the best one's, and no concepts at all.
    ranking : list of ConceptWorth
        Every concept, the most useful first, with its `saving` alone and its `saving_together`
        with the chosen ones.
    noise_rmse, noise_rmse_low, noise_rmse_high : float
        The error that no number of rows removes, with a 90% interval.
    noise_rmse_given_concepts : float
        The same if all the concepts were also measured on the rows to predict.
    chance_below_noise : float
        How likely it is, given the pilot, that no number of rows reaches the target.
    n_samples_least_squares : int or None
        The rows that least squares needs. This rests on no rank and no concept.
    output_rank : int
        The rank of the map from inputs to outputs that the pilot shows.
    pilot_rows : int
        The rows of the pilot that were used.
    assumptions, warnings : lists of str
        What every plan rests on, and any reasons to read this one with care.
    curves : dict
        It has a list of `n_samples`, and for each of `purchases` the expected `rmse` at each.
    """

    target_rmse: float
    best: Purchase | None
    purchases: list[Purchase]
    ranking: list[ConceptWorth]
    noise_rmse: float
    noise_rmse_low: float
    noise_rmse_high: float
    noise_rmse_given_concepts: float
    chance_below_noise: float
    n_samples_least_squares: int | None
    output_rank: int
    pilot_rows: int
    assumptions: list[str]
    warnings: list[str]
    curves: dict[str, list[Any]] = field(compare=False)

    @property
    def reachable(self) -> bool:
        """Whether the target is above the pilot's estimate of the noise."""
        return self.best is not None

    @property
    def advice(self) -> str:
        """The decision, in a few sentences."""
        if self.best is None:
            return self._out_of_reach()
        best = self.best
        labels = f"label {', '.join(best.concepts)}" if best.concepts else "label no concepts"
        sentences = [
            f"Cheapest: {labels}, on {best.n_samples:,} rows in all, at a cost of "
            f"{price_text(best.cost or 0)}."
        ]
        if best.n_samples_high is None:
            sentences.append(
                f"The pilot leaves a {self.chance_below_noise:.0%} chance that the target is below "
                "the noise, so no number of rows is safe; enlarge the pilot or ease the target."
            )
        else:
            sentences.append(
                f"That is the pilot's best guess; {best.n_samples_high:,} rows are enough 95 times "
                "in 100."
            )
        larger = [other for other in self.purchases if len(other.concepts) > len(best.concepts)]
        if any((other.cost or 0) < (best.cost or 0) for other in larger):
            sentences.append("More concepts seem cheaper still, but by no more than chance.")
        least_squares = self.n_samples_least_squares
        if least_squares and least_squares > (best.n_samples or 0):
            sentences.append(f"Plain least squares would need {counted(least_squares, 'row')}.")
        return " ".join(sentences)

    def _out_of_reach(self) -> str:
        text = (
            f"The target RMSE of {self.target_rmse:.4g} is below the noise, {self.noise_rmse:.4g}, "
            "so no number of rows and no concept labels reach it. Ease the target, or find inputs "
            "that predict more."
        )
        if self.target_rmse > self.noise_rmse_low:
            text += f" A larger pilot may show less noise, down to {self.noise_rmse_low:.4g}."
        if self.target_rmse > self.noise_rmse_given_concepts:
            text += (
                " If the concepts were also measured on the rows to predict, the noise would be "
                f"{self.noise_rmse_given_concepts:.4g}."
            )
        return text

    def to_dict(self) -> dict[str, Any]:
        """Every attribute as a JSON value."""
        return {"reachable": self.reachable, "advice": self.advice} | asdict(self)

    def __repr__(self) -> str:
        return f"<PilotPlan from {counted(self.pilot_rows, 'row')}. {self.advice}>"
