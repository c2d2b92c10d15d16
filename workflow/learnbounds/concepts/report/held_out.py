"""The questions that the concept report puts to a model's cross-validation."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

from learnbounds.concepts.fit.splits import Splits
from learnbounds.support.arrays import Bools, Floats


class PartlyKnown(Protocol):
    """The predictions for some rows, given the concepts that are known so far."""

    def knowing(self, concept: int) -> Self:
        """The predictions when one more of the table's concepts is known."""

    @property
    def loss(self) -> float:
        """The loss by which the concepts are put in order."""

    @property
    def errors(self) -> Floats:
        """Each row's error."""


class BottleneckErrors(NamedTuple):
    """Each row's error under the models that see only concepts. See `ConceptReport`.

    They are held out, except for `true_in_sample`, which is `true_concept` on its training rows.
    """

    true_in_sample: Floats
    true_concept: Floats
    independent: Floats
    sequential: Floats
    joint: Floats


class HeldOutModel(Protocol):
    """One model's cross-validation. `known` says which of the table's concepts each row has."""

    measure: str
    splits: Splits
    known: Bools

    def on_test_rows(self, split: int) -> PartlyKnown:
        """The predictions for a split's test rows, with no concept known yet."""

    def on_training_rows(self, split: int | None) -> PartlyKnown:
        """Predictions whose loss is that of a split's training rows, or for None of all rows."""

    def accuracy(self) -> Iterator[dict[str, float]]:
        """How well each of the model's concepts is predicted, as `r2` and perhaps `auc`."""

    def bottleneck_errors(self, rows: Bools) -> BottleneckErrors:
        """The errors on these rows, which must have every concept."""
