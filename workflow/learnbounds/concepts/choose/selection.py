"""`Selection`: the scores of every number of tacit units for one table."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from learnbounds.concepts.fit.bottleneck import ModelFactory
from learnbounds.concepts.fit.coding import concept_positions
from learnbounds.concepts.fit.groupings import groups_in_words
from learnbounds.concepts.fit.model import FittedModel
from learnbounds.concepts.report.concept_report import ConceptReport
from learnbounds.support.arguments import whole
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    import pandas as pd

_LIKELIHOOD_SCORES = ("log_likelihood", "rlct", "bic", "sbic", "posterior")
_HELD_OUT_SCORES = (
    "cv_error",
    "cv_error_se",
    "cv_log_loss",
    "cv_balanced_accuracy",
    "cv_concept_error",
)
_IN_JSON = (
    "tacit_dim",
    *_LIKELIHOOD_SCORES,
    "gain",
    "noise_floor",
    *_HELD_OUT_SCORES,
    "cv_least_squares",
    "cv_logistic",
    "cv_cbm",
    "cv_ridge",
    "base_error",
    "best",
    "rule",
    "decision",
    "best_sbic",
    "best_bic",
    "above_noise",
    "ridge",
    "n_samples",
    "n_dropped",
    "n_labelled",
    "noise",
    "intercept",
    "warnings",
    "groups",
    "time",
    "concept_report",
    "model",
)


def reported_dim(tacit_dim: int | None, best: int, count: int) -> int:
    """The number of tacit units to report on, among `count` from 0 up: the user's, or the best."""
    return best if tacit_dim is None else whole("tacit_dim", tacit_dim, 0, count - 1)


def measured_dims(reported: int, has_concepts: bool) -> set[int]:
    """The numbers of tacit units whose models get intervals.

    With concepts that includes 0, since only that model's concept weights are all identified.
    """
    return {reported, 0} if has_concepts else {reported}


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The scores of each number of tacit units, and the fitted models.

    The names are the same in `to_dict`, in the command's JSON and in the pipeline's netCDF file.
    A score that does not exist is NaN or None, and is left out of that file. The likelihood's
    scores do not exist if it has no maximum, or if there are groups or a time.

    Attributes
    ----------
    tacit_dim : array
        The numbers of tacit units, along which the scores run. They go from 0 to
        min(outputs, inputs − concepts), where K classes count as K − 1 outputs.
    best : int
        The number to use. `model` is its fitted model, and `fit` gives any other's.
    rule : {"sbic", "noise_floor", "cross_validation"}
        What decided `best`, as the notes explain. `decision` says it in words.
    log_likelihood, rlct : arrays
        The maximised log-likelihood with its constant, and λ when all the units are needed.
    bic, sbic, posterior : arrays
        The two criteria, on the log-likelihood's scale, so that larger is better; and the
        probability from sBIC under a uniform prior.
    best_sbic, best_bic : int
        The number that sBIC alone chooses, and the number that BIC does.
    gain, noise_floor : arrays
        What the first, second, … tacit unit adds to the log-likelihood, and about the most that
        it would add, 49 times in 50, if it fitted only noise.
    above_noise : int
        How many leading gains pass their floors.
    cv_error, cv_error_se : arrays
        The cross-validated error and its standard error: the outputs' mean squared error, or the
        share of rows put in the wrong class. No penalty or calibration saw the rows scored.
    cv_log_loss, cv_concept_error : arrays or None
        The class's cross-validated loss in nats per row, and the concepts' mean squared error.
    cv_least_squares, cv_logistic : float or None
        The same error as `cv_error`, for least squares or logistic regression with no bottleneck.
    cv_cbm : float or None
        The same for a full CBM, whose concepts are fitted first. It differs from 0 tacit units,
        where the outputs can bend the concepts.
    cv_ridge : float or None
        The same for the regression with the best penalty, even if ``ridge=0`` forbids one.
    cv_balanced_accuracy : array or None
        The mean over the classes of the share of their held-out rows that are classed right.
    base_error : float or None
        The error rate of always answering the commonest class.
    concept_report : ConceptReport or None
        Whether the concepts explain the output, and which are worth measuring.
    groups, time : str or None
        The columns that kept rows together in cross-validation, whether given or found. Groups
        that the rows' order showed are "neighbouring rows", or such as "rows 30 apart".
    ridge : float
        The penalty of the `best` model's outputs, for standardised columns; 0 if there is none.
    n_samples, n_dropped, n_labelled : int
        The rows used, those left out for a missing value, and those used that have every concept.
    noise, intercept : str and bool
        The options of those names that the fit had.
    warnings : list of str
        Reasons to read the answer with care.

    Notes
    -----
    "sbic" is the choice of the singular Bayesian information criterion, with the exact λ. It
    decides when the likelihood has a maximum, and neither of the other rules steps in.

    "noise_floor" decides when sBIC wants a unit that gains no more than noise can. `best` is then
    the number of units that gain more. sBIC alone takes noise for signal when inputs and outputs
    differ much in number, or rows are few, and its `posterior` is then no guide.

    "cross_validation" decides when there are groups or times, when the likelihood has no maximum,
    or when more units predict clearly better. `best` is then the fewest units that no larger number
    clearly beats. For independent rows, "clearly" means by 1 nat and by 1.5 standard errors of the
    paired difference, and to leave 0 units the outputs must also pass a shuffle test of their
    relation to the inputs. For rows that belong together, it means with 95% confidence over the
    groups or periods.

    Cross-validation has 10 folds. It has 5 for more than 300 columns, and for a class, where they
    are stratified.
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
    _fits: ModelFactory = field(repr=False)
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
        choice = self._choice_in_words()
        if len(self.tacit_dim) == 1:
            return f"{choice}, since the concepts span the inputs and no tacit unit can help."
        if self.best_sbic is None:
            return f"{choice}, {self._reason_without_sbic()}"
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

    def _choice_in_words(self) -> str:
        fields = self._fits.model_fields
        concepts = len(concept_positions(fields["concepts"], fields["levels"]))
        if not concepts:
            return f"rank {self.best}"
        return f"{counted(self.best, 'tacit unit')} beside {counted(concepts, 'concept')}"

    def _reason_without_sbic(self) -> str:
        ways = []
        if self.groups:
            ways.append(f"over {groups_in_words(self.groups)}")
        if self.time:
            ways.append(f"forwards in {self.time!r}")
        method = "cross-validation"
        obstacle = "sBIC needs a maximum of the likelihood, and has none here"
        if ways:
            method += " " + " and ".join(ways)
            obstacle = "sBIC needs independent rows"
        return f"by {method}: the fewest that no larger number clearly beats. {obstacle}."

    def fit(self, tacit_dim: int) -> FittedModel:
        """The fitted model with any of the numbers in `tacit_dim`."""
        return self._fits.model(whole("tacit_dim", tacit_dim, 0, int(self.tacit_dim[-1])))

    def predict(self, inputs: Any, concepts: Any = None, **keys: Any) -> Any:
        """The best model's prediction for each row of `inputs`. See `FittedModel.predict`."""
        return self.model.predict(inputs, concepts, **keys)

    def to_frame(self) -> "pd.DataFrame":
        """The scores, with a row for each number of tacit units."""
        import pandas as pd

        scores = {name: getattr(self, name) for name in (*_LIKELIHOOD_SCORES, *_HELD_OUT_SCORES)}
        present = {name: values for name, values in scores.items() if values is not None}
        return pd.DataFrame(present, pd.Index(self.tacit_dim, name="tacit_dim"))

    def to_dict(self) -> dict[str, Any]:
        """The scores and the best model as JSON values, with None for NaN."""
        return {name: _json_value(getattr(self, name)) for name in _IN_JSON}


def _json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [None if np.isnan(item) else item for item in value.tolist()]
    if isinstance(value, ConceptReport | FittedModel):
        return value.to_dict()
    return value
