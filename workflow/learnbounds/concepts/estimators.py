"""Partial concept bottleneck models as scikit-learn estimators."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from learnbounds.concepts.fit.coding import Coding
from learnbounds.concepts.options import FitOptions, given_roles
from learnbounds.concepts.select import memory_table, select_from_table
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.arrays import check_indexes, index_levels, to_pandas
from learnbounds.tables.cells import Notation, written
from learnbounds.tables.levels import Levels, spelling_notice, usual_spellings
from learnbounds.tables.names import Header

# The name by which messages and `keep_case` know a classifier's y.
_LABEL = "class"
# How scikit-learn is to check and convert X.
_NUMBERS = {"accept_sparse": "csr", "dtype": np.float64}


class _PCBM(BaseEstimator):
    """What the regressor and the classifier share."""

    # With metadata routing on, these arrive without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {"concepts": True, "groups": True, "time": True}
    __metadata_request__predict: ClassVar = {"concepts": True}

    def __init__(
        self,
        tacit_dim: int | str = "auto",
        ridge: float | str = "auto",
        fit_intercept: bool = True,
        *,
        missing: Any = None,
        not_missing: Any = None,
        keep_case: Any = None,
    ) -> None:
        self.tacit_dim = tacit_dim
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.not_missing = not_missing
        self.keep_case = keep_case

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _options(self) -> FitOptions:
        return FitOptions.parse(
            {
                "ridge": self.ridge,
                "intercept": self.fit_intercept,
                "drop_constant": True,
                "missing": self.missing,
                "not_missing": self.not_missing,
                "keep_case": self.keep_case,
            }
        )

    def _select(
        self, X: Any, x: Any, others: dict[str, Any], classes: list[str] | None = None
    ) -> None:
        """Fit the model and set the fitted attributes. `others` has the values of the other roles.

        `x` is what scikit-learn made of `X`, whose index may still say which rows belong together.
        """
        options = self._options()
        names = getattr(self, "feature_names_in_", None)
        parts = {"inputs": x if names is None else pd.DataFrame(_dense(x), columns=names)}
        parts |= {role: _without_index(part) for role, part in given_roles(others).items()}
        index_columns = pd.DataFrame({level.name: level for level in index_levels(X)})
        tacit_dim: Any = None if self.tacit_dim == "auto" else self.tacit_dim
        self.selection_ = select_from_table(
            memory_table(parts, options, index_columns),
            options,
            tacit_dim,
            classes,
            find_groups=others["groups"] is not False,
        )
        if self.tacit_dim == "auto":
            tacit_dim = self.selection_.best
        self.model_ = self.selection_.fit(tacit_dim)
        self.tacit_dim_ = self.model_.tacit_dim
        self.coef_ = self.model_.input_to_output
        self.intercept_ = self.model_.output_intercept

    def predict_concepts(self, X: Any) -> Floats:
        """The concepts, of shape (rows, concepts). A classifier's binary ones are probabilities."""
        x = self._coded_inputs(X)
        return self.model_.expected_concepts(x)

    def _coded(self, X: Any, concepts: Any) -> tuple[Floats, Floats | None]:
        x = self._coded_inputs(X)
        if concepts is None:
            return x, None
        return x, self._coding().concept_matrix(concepts, len(x), X)

    def _coded_inputs(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        validated = validate_data(self, X, reset=False, **_NUMBERS)
        x = self._coding().input_matrix(_dense(validated))
        if np.isnan(x).any():
            row, column = np.argwhere(np.isnan(x))[0]
            raise InputError(
                f"X: row {row}, column {self.model_.inputs[column]!r} holds a marker of a missing "
                "value; fill it in, or leave the row out"
            )
        return x

    def _coding(self) -> Coding:
        """The model's coding, with `not_missing` as it is now, since it can be set after a fit."""
        return self.model_.coding._replace(not_missing=list(self._options().not_missing))


def _dense(x: Any) -> Floats:
    return np.asarray(x.toarray() if sparse.issparse(x) else x)


def _without_index(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.DataFrame | pd.Series) else values


class PCBMRegressor(MultiOutputMixin, RegressorMixin, _PCBM):
    """A linear PCBM, y = A₁B₁x + A₂B₂x with concepts c = B₂x, shrunk by a ridge penalty.

    Parameters
    ----------
    tacit_dim : "auto" or int
        The number of tacit units. "auto" takes `select_model`'s `best`.
    ridge : "auto" or float
        The penalty on the weights of standardised columns. "auto" cross-validates it.
    fit_intercept : bool
        Whether each output and concept has an intercept.
    missing : markers, optional
        Such as -999, or "age=99" for one column. `fit` leaves out the rows that have one in X or
        y, and `predict` refuses them. In a concept it means that the value is not known.
    not_missing : numbers, optional
        Real values that would be refused as likely markers, given in the same way.
    keep_case : names, optional
        The text concepts whose levels differ by case, as Aa and aa do.

    Attributes
    ----------
    tacit_dim_ : int
        The number of tacit units fitted.
    coef_, intercept_ : arrays
        The whole map from inputs to outputs.
    model_ : FittedModel
        Every layer's weights. `model_.save(path)` writes it for `learnbounds predict`.
    selection_ : Selection
        The scores of every number of units, the `concept_report`, and any warnings.

    Notes
    -----
    X may be sparse. Data frames whose indexes disagree are refused, and arrays are paired by
    position. In a pipeline, prefix `concepts` with the step's name, as in
    ``params={"pcbmregressor__concepts": c}``. With metadata routing on, pass it with no prefix.
    `score` uses no concepts, so cross-validation sees none of the held-out rows'.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=(300, 6))
    >>> c = x[:, 0] + rng.normal(size=300)
    >>> y = np.column_stack([2 * c, x[:, 1] - c]) + 0.1 * rng.normal(size=(300, 2))
    >>> model = PCBMRegressor().fit(x, y, concepts=c)
    >>> model.tacit_dim_, bool(np.std(y - model.predict(x, concepts=c)) < 0.15)
    (1, True)
    """

    def fit(
        self, X: Any, y: Any, concepts: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit to inputs, outputs and any `concepts`, which are NaN where they are not known.

        The cross-validation inside keeps `groups` together, and never trains on a later `time`.
        Without `groups`, it finds any that the rows' index or order shows, unless it is False.
        """
        check_indexes({"X": X, "y": y, "concepts": concepts, "groups": groups, "time": time})
        named = to_pandas(y)
        names = None
        if isinstance(named, pd.DataFrame | pd.Series):
            names = pd.DataFrame(named).columns
        x, y = validate_data(
            self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2, **_NUMBERS
        )
        outputs = pd.DataFrame(y, columns=names)
        others = {"outputs": outputs, "concepts": concepts, "groups": groups, "time": time}
        self._select(X, x, others)
        if y.ndim == 1:
            self.coef_ = self.coef_[0]
            self.intercept_ = self.intercept_[0]
        return self

    def predict(self, X: Any, concepts: Any = None, return_std: bool = False) -> Any:
        """The outputs, corrected by any `concepts` that are known. See `FittedModel.predict`."""
        x, known = self._coded(X, concepts)
        shape = (-1,) if self.coef_.ndim == 1 else (-1, len(self.coef_))
        outputs = self.model_.respond(x, known).reshape(shape)
        if return_std:
            return outputs, self.model_.deviations(x, known).reshape(shape)
        return outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions from `X` alone."""
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


class PCBMClassifier(ClassifierMixin, _PCBM):
    """A linear PCBM of a class, p(y | x) = softmax(A₁B₁x + A₂B₂x), shrunk by a ridge penalty.

    B₂x is the log-odds of each concept that is 0 or 1, and the mean of each other one. If the
    penalty is chosen by cross-validation, the probabilities are then calibrated. The notes of
    `PCBMRegressor` hold here too.

    Parameters
    ----------
    tacit_dim : "auto" or int
        The number of tacit units. "auto" takes `select_model`'s `best`.
    ridge : "auto" or float
        The penalty on the weights of standardised inputs, which is `LogisticRegression`'s 1/C, or
        2/C for two classes. "auto" cross-validates one for the class, and one for each kind of
        concept.
    fit_intercept : bool
        Whether each class and concept has an intercept.
    missing, not_missing, keep_case
        As for `PCBMRegressor`. Classes that differ only in case are one class, with the commonest
        spelling, unless `keep_case` names "class".

    Attributes
    ----------
    classes_ : array
        The classes, in the order of `predict_proba`'s columns and `coef_`'s rows.
    tacit_dim_, coef_, intercept_, model_, selection_
        As for `PCBMRegressor`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(3, size=300)
    >>> x = np.eye(3)[y] + rng.normal(size=(300, 3))
    >>> c = np.column_stack([y == 0, y == 1])
    >>> model = PCBMClassifier().fit(x, y, concepts=c)
    >>> model.tacit_dim_, float(np.mean(model.predict(x, concepts=c) == y))
    (0, 1.0)
    """

    __metadata_request__predict_proba: ClassVar = {"concepts": True}

    def fit(
        self, X: Any, y: Any, concepts: Any = None, groups: Any = None, time: Any = None
    ) -> Self:
        """Fit to inputs and classes. The rest is as for `PCBMRegressor.fit`."""
        check_indexes({"X": X, "y": y, "concepts": concepts, "groups": groups, "time": time})
        x, y = validate_data(self, X, y, ensure_min_samples=2, **_NUMBERS)
        check_classification_targets(y)
        self.classes_, label = self._classes_and_label(y)
        others = {"label": label, "concepts": concepts, "groups": groups, "time": time}
        class_names = [str(value) for value in self.classes_]
        self._select(X, x, others, class_names)
        # A class is gone if each of its rows had a missing input.
        self.classes_ = self.classes_[np.isin(class_names, self.model_.outputs)]
        return self

    def _classes_and_label(self, y: NDArray[Any]) -> tuple[NDArray[Any], pd.Series]:
        """The classes, and a column that the table will read as their positions.

        The table could not be given `y` itself: it would take a class "NA" for a missing value.
        """
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        notation = Notation(self._options())
        is_marker = np.array([notation.is_marker(written(value)) for value in values])
        usual = values
        if isinstance(values[0], str) and not self._keeps_case():
            names = values[~is_marker].tolist()
            count_of_name = dict(zip(names, counts[~is_marker].tolist(), strict=True))
            spellings = usual_spellings(count_of_name, _LABEL)
            usual = np.array([spellings.get(value, value) for value in values], values.dtype)
            for notice in spelling_notice(spellings, _LABEL):
                warnings.warn(notice, stacklevel=3)
        classes = np.unique(usual[~is_marker])
        # As text, no position can be taken for a marker, and they sort as the classes do.
        positions = [f"class {position:04}" for position in np.searchsorted(classes, usual)]
        cells = np.where(is_marker, [written(value) for value in values], positions)
        return classes, pd.Series(cells.astype(object)[codes], name=_LABEL)

    def _keeps_case(self) -> bool:
        """Whether `keep_case` names the label."""
        header = Header([_LABEL])
        return any(header.matches(pattern) for pattern in self._options().keep_case)

    def predict_proba(self, X: Any, concepts: Any = None) -> Floats:
        """Each class's probability, given any `concepts` that are known. See `FittedClassifier`."""
        x, known = self._coded(X, concepts)
        return self.model_.respond(x, known)

    def predict(self, X: Any, concepts: Any = None) -> NDArray[Any]:
        """The likeliest class, given any `concepts` that are known."""
        likeliest = self.predict_proba(X, concepts).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted from `X` alone, however `y` spells it."""
        check_indexes({"X": X, "y": y, "sample_weight": sample_weight})
        predicted = self.predict(X)
        if isinstance(self.classes_[0], str) and not self._keeps_case():
            levels = Levels(self.classes_.tolist())
            y = [levels.spelling(name) if isinstance(name, str) else name for name in np.ravel(y)]
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
