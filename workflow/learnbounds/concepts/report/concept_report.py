"""`ConceptReport`: what held-out rows say about a model's concepts."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

#: The intervention curve and the test for leakage need this many rows that have every concept.
FEWEST_ROWS = 20
#: A standard error needs this many independent parts, such as folds or groups.
FEWEST_PARTS = 3
_FRAMES = ("table", "effects", "interventions")


@dataclass(frozen=True, eq=False, repr=False)
class ConceptReport:
    """Whether a model's concepts explain its output, by cross-validation.

    It says how well each concept is predicted, what setting it does, which one to measure first,
    and how Koh et al.'s three CBMs compare with a model of the true concepts.

    Attributes
    ----------
    tacit_dim : int
        The tacit units of the model that `table`, `effects` and `interventions` describe.
    measure : str
        What each error is: "mean squared error" or "error rate".
    n_rows : int
        The held-out rows that have every concept. All errors but those in `table` come from these
        rows, and are NaN if there are fewer than 20.
    table : data frame
        It has a row for each concept, or for each level of a text concept, scored on the held-out
        `rows` that have it. `r2` says how well it is predicted, and so does `auc` for a
        classifier's binary concepts. `saving` is the fall in error from knowing it alone, with the
        standard error `saving_se`. Its largest `effect` is on the output `effect_on`.
    effects : data frame (outputs, concepts)
        What setting one concept does to an output, or on average to a class's probability. It is
        set to 1 in place of 0, to a level in place of the first, or to one unit above its predicted
        value. For a classifier, that unit is the concept's standard deviation. A concept's effect
        can differ much from its weight.
    interventions : data frame
        The `error` and `error_se` with 0, 1, … concepts known, in an order that each split's
        training rows choose. `concept` gives the order that all the rows choose.
    next_concept : str or None
        The concept to measure first on a new row, if its `saving` is above its standard error.
    true_concept_error : float
        The error of a linear model of the true concepts alone.
    independent_error, sequential_error, joint_error : float
        The errors of the three CBMs. The independent one is that same model, given predicted
        concepts. The sequential one is fitted to the predicted concepts. The joint one is fitted
        together with them, and is the PCBM with no tacit units.
    leaks : bool or None
        Whether the concepts leak, or None if too few rows have every concept to tell.
    columns : dict
        The three data frames as lists by column, so that a command need not import pandas.

    Notes
    -----
    The concepts *leak* if their fitted scores clearly beat the true concepts, by 5% or more. That
    is judged by the sequential CBM, and also by the joint one if the model has no tacit units. The
    scores then carry something besides the concepts, so "0 tacit units" does not mean that the
    concepts explain the output. Noisy labels of a real concept have the same effect, even when
    nothing leaks. A slight leak goes unnoticed.
    """

    tacit_dim: int
    measure: str
    n_rows: int
    columns: dict[str, dict[str, list[Any]]]
    next_concept: str | None
    true_concept_error: float = np.nan
    independent_error: float = np.nan
    sequential_error: float = np.nan
    joint_error: float = np.nan
    leaks: bool | None = None

    def __repr__(self) -> str:
        return (
            f"ConceptReport(leaks={self.leaks}, next_concept={self.next_concept!r}, "
            f"true_concept_error={self.true_concept_error:.4g})"
        )

    @cached_property
    def table(self) -> "pd.DataFrame":
        """How well each concept is predicted, what it does and what it saves."""
        import pandas as pd

        return pd.DataFrame(self.columns["table"]).set_index("concept")

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """What setting each concept does to each output."""
        import pandas as pd

        effects = self.columns["effects"]
        frame = pd.DataFrame(effects["effect"], index=effects["output"], columns=self.table.index)
        return frame.rename_axis("output")

    @cached_property
    def interventions(self) -> "pd.DataFrame":
        """The error with 0, 1, … concepts known."""
        import pandas as pd

        return pd.DataFrame(self.columns["interventions"]).set_index("n_known")

    def plot(self) -> "Figure":
        """Draw the concepts' accuracy and savings, the interventions, and the CBMs' errors."""
        from learnbounds.concepts.report.panels import report_figure

        return report_figure(self)

    def to_dict(self) -> dict[str, Any]:
        """Every attribute as a JSON value, with None for NaN. A data frame is a dict of columns."""
        content = asdict(self)
        frames = content.pop("columns")
        content = {name: _nan_to_none(value) for name, value in content.items()}
        for name, frame in frames.items():
            content[name] = {key: list(map(_nan_to_none, column)) for key, column in frame.items()}
        return content

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """Rebuild a report from the result of `to_dict`."""
        fields: dict[str, Any] = {"columns": {}}
        for name, value in content.items():
            if name in _FRAMES:
                frame = {key: list(map(_none_to_nan, column)) for key, column in value.items()}
                fields["columns"][name] = frame
            elif name.endswith("_error"):
                fields[name] = _none_to_nan(value)
            else:
                fields[name] = value
        return cls(**fields)


def _nan_to_none(value: Any) -> Any:
    return None if isinstance(value, float) and np.isnan(value) else value


def _none_to_nan(value: Any) -> Any:
    return np.nan if value is None else value
