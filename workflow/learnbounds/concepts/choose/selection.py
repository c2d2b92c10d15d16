"""The scores of every number of tacit units for one table."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.concepts.fit.bottleneck import Fits
from learnbounds.concepts.fit.coding import concept_positions
from learnbounds.concepts.fit.model import FittedModel
from learnbounds.concepts.report.concept_report import ConceptReport
from learnbounds.support.arguments import whole
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    import pandas as pd

SCORES = ("log_likelihood", "rlct", "bic", "sbic", "posterior")
HELD_OUT = ("cv_error", "cv_error_se", "cv_log_loss", "cv_balanced_accuracy", "cv_concept_error")
BASELINES = ("cv_least_squares", "cv_logistic", "cv_cbm", "cv_ridge", "base_error")


def asked_for(tacit_dim: int | None, best: int, count: int) -> int:
    """The number of tacit units to report on: the user's, if any, among `count` from 0 up."""
    return best if tacit_dim is None else whole("tacit_dim", tacit_dim, 0, count - 1)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The scores of each number of tacit units, and the fitted models.

    The likelihood's scores are NaN and its choices None if it has no maximum, or if there are
    groups or a time.

    Attributes
    ----------
    tacit_dim : array
        0, 1, … up to the most tacit units that can change the fit. The scores run along it.
    best : int
        The number to use.
    rule : {"sbic", "noise_floor", "cross_validation"}
        What decided `best`. `decision` says it in words.
    log_likelihood, rlct, bic, sbic, posterior : arrays
        The maximised log-likelihood with its constant; λ when all the units are needed; the two
        criteria, on the log-likelihood's scale, so that larger is better; and the probability
        from sBIC under a uniform prior.
    best_sbic, best_bic : int
        The number that sBIC alone chooses, and that BIC does.
    gain, noise_floor : arrays
        What the first, second, … tacit unit adds to the log-likelihood, and about the most that
        it would add, 49 times in 50, if it fitted only noise.
    above_noise : int
        How many leading gains pass their floors.
    cv_error, cv_error_se : arrays
        The cross-validated error and its standard error: the outputs' mean squared error, or the
        share of rows put in the wrong class. No penalty or calibration saw the rows scored.
    cv_log_loss, cv_concept_error : arrays or None
        The class's cross-validated loss in nats a row, and the concepts' mean squared error.
    cv_least_squares, cv_logistic, cv_cbm, cv_ridge : float or None
        The same error as `cv_error` for least squares or logistic regression with no bottleneck,
        for a full CBM fitted concepts first, and for the regression with the best penalty.
    cv_balanced_accuracy, base_error : array and float, or None
        The mean over the classes of the share of their held-out rows that are classed right, and
        the error rate of always answering the commonest class.
    concept_report : ConceptReport or None
        Whether the concepts explain the output, and which are worth measuring.
    groups, time : str or None
        The columns that kept rows together in cross-validation, whether given or found. Groups
        that the rows' order showed are "neighbouring rows", or such as "rows 30 apart".
    ridge : float
        The penalty of the `best` model's outputs, for standardised columns; 0 if there is none.
    n_samples, n_dropped, n_labelled : int
        The rows used, those left out for a missing value, and those used that have every concept.
    warnings : list of str
        Reasons to read the answer with care.
    """

    tacit_dim: Ints
    log_likelihood: Floats
    rlct: Floats
    bic: Floats
    sbic: Floats
    posterior: Floats
    best: int
    best_bic: int | None
    gain: Floats
    noise_floor: Floats
    above_noise: int | None
    n_samples: int
    n_dropped: int
    noise: str
    intercept: bool
    warnings: list[str]
    _fits: Fits = field(repr=False)
    best_sbic: int | None = None
    rule: str = "sbic"
    ridge: float = 0.0
    n_labelled: int | None = None
    cv_error: Floats | None = None
    cv_error_se: Floats | None = None
    cv_log_loss: Floats | None = None
    cv_concept_error: Floats | None = None
    cv_least_squares: float | None = None
    cv_logistic: float | None = None
    cv_cbm: float | None = None
    cv_ridge: float | None = None
    cv_balanced_accuracy: Floats | None = None
    base_error: float | None = None
    concept_report: ConceptReport | None = None
    groups: str | None = None
    time: str | None = None

    def __repr__(self) -> str:
        return (
            f"Selection(best={self.best}, rule={self.rule!r}, ridge={self.ridge:.3g}, "
            f"n_samples={self.n_samples}, warnings={len(self.warnings)})"
        )

    @cached_property
    def model(self) -> FittedModel:
        """The fitted model with the `best` number of tacit units."""
        return self.fit(self.best)

    @property
    def decision(self) -> str:
        """The choice and the rule that made it, in words."""
        concepts = len(
            concept_positions(self._fits.fields["concepts"], self._fits.fields.get("levels"))
        )
        choice = f"rank {self.best}"
        if concepts:
            choice = f"{counted(self.best, 'tacit unit')} beside {counted(concepts, 'concept')}"
        if len(self.tacit_dim) == 1:
            return f"{choice}, since the concepts span the inputs and no tacit unit can help."
        if self.best_sbic is None:
            how, why = "", "needs a maximum of the likelihood, and has none here"
            if self.groups or self.time:
                ways = [f"over the groups of {self.groups!r}", f"forwards in {self.time!r}"]
                how = " " + " and ".join(ways[not self.groups : 1 + bool(self.time)])
                why = "needs independent rows"
            return (
                f"{choice}, by cross-validation{how}: the fewest that no larger number clearly "
                f"beats. sBIC {why}."
            )
        if self.rule == "sbic":
            by_bic = "agrees" if self.best_bic == self.best else f"would choose {self.best_bic}"
            return f"{choice}, by sBIC. BIC {by_bic}. Clearly above noise: {self.above_noise}."
        if self.rule == "noise_floor":
            return (
                f"{choice}, by the noise floor. sBIC alone would choose {self.best_sbic}, but one "
                f"more adds {self.gain[self.best]:.1f} to the log-likelihood, and noise can add "
                f"{self.noise_floor[self.best]:.1f}."
            )
        return (
            f"{choice}, by cross-validation: fewer predict worse once the fit is shrunk. "
            f"sBIC alone would choose {self.best_sbic}. Clearly above noise: {self.above_noise}."
        )

    def fit(self, tacit_dim: int) -> FittedModel:
        """The fitted model with any of the numbers in `tacit_dim`."""
        return self._fits.model(whole("tacit_dim", tacit_dim, 0, int(self.tacit_dim[-1])))

    def predict(self, inputs: Any, concepts: Any = None, **keys: Any) -> Any:
        """The best model's prediction for each row of `inputs`. See `FittedModel.predict`."""
        return self.model.predict(inputs, concepts, **keys)

    def to_frame(self) -> "pd.DataFrame":
        """The scores, with a row for each number of tacit units."""
        import pandas as pd

        scores = {name: getattr(self, name) for name in (*SCORES, *HELD_OUT)}
        present = {name: values for name, values in scores.items() if values is not None}
        return pd.DataFrame(present, pd.Index(self.tacit_dim, name="tacit_dim"))

    def to_dict(self) -> dict[str, Any]:
        """The scores and the best model as JSON values, with None for NaN."""
        names = (
            *("tacit_dim", *SCORES, "gain", "noise_floor", *HELD_OUT, *BASELINES),
            *("best", "rule", "decision", "best_sbic", "best_bic", "above_noise", "ridge"),
            *("n_samples", "n_dropped", "n_labelled", "noise", "intercept", "warnings"),
            *("groups", "time", "concept_report"),
        )
        return {name: _plain(getattr(self, name)) for name in names} | {
            "model": self.model.to_dict()
        }


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [None if np.isnan(item) else item for item in value.tolist()]
    return value.to_dict() if isinstance(value, ConceptReport) else value
