"""Partial concept bottleneck models as scikit-learn estimators."""

import warnings
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from learnbounds.concepts.options import FitOptions, given
from learnbounds.concepts.select import in_memory, select_from_table
from learnbounds.support.arrays import Floats
from learnbounds.tables.arrays import to_pandas

_NUMBERS = {"accept_sparse": "csr", "dtype": np.float64}


class _PCBM(BaseEstimator):
    # With metadata routing on, these arrive without a call to `set_fit_request`.
    __metadata_request__fit: ClassVar = {"concepts": True, "groups": True, "time": True}
    __metadata_request__predict: ClassVar = {"concepts": True}

    def __init__(
        self, tacit_dim: int | str = "auto", ridge: float | str = "auto", fit_intercept: bool = True
    ) -> None:
        self.tacit_dim = tacit_dim
        self.ridge = ridge
        self.fit_intercept = fit_intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _select(self, x: Any, others: dict[str, Any], classes: list[str] | None = None) -> None:
        keys = {"ridge": self.ridge, "intercept": self.fit_intercept, "drop_constant": True}
        options, names = FitOptions.parse(keys), getattr(self, "feature_names_in_", None)
        parts = {"inputs": x if names is None else pd.DataFrame(_dense(x), columns=names)}
        parts |= {role: _by_position(part) for role, part in given(others).items()}
        tacit: Any = None if self.tacit_dim == "auto" else self.tacit_dim
        table, find_groups = in_memory(parts, options), others["groups"] is not False
        self.selection_ = select_from_table(table, options, tacit, classes, find_groups=find_groups)
        self.model_ = self.selection_.fit(
            self.selection_.best if self.tacit_dim == "auto" else tacit
        )
        self.tacit_dim_ = self.model_.tacit_dim
        self.coef_, self.intercept_ = self.model_.input_to_output, self.model_.output_intercept

    def predict_concepts(self, X: Any) -> Floats:
        """The concepts, of shape (rows, concepts). A classifier's binary ones are probabilities."""
        x = self._checked(X)
        return self.model_.expected_concepts(x)

    def _coded(self, X: Any, concepts: Any) -> tuple[Floats, Floats | None]:
        _check_indexes(X=X, concepts=concepts)
        x = self._checked(X)
        if concepts is None:
            return x, None
        return x, self.model_.coding.concept_matrix(concepts, len(x), None)

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        return _dense(validate_data(self, X, reset=False, **_NUMBERS))


def _dense(x: Any) -> Floats:
    return np.asarray(x.toarray() if sparse.issparse(x) else x)


def _by_position(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.DataFrame | pd.Series) else values


def _check_indexes(**parts: Any) -> None:
    """scikit-learn pairs rows by position, whatever their index, so this only warns."""
    indexes = {n: p.index for n, p in parts.items() if isinstance(p, pd.DataFrame | pd.Series)}
    for (first, one), (second, other) in pairwise(indexes.items()):
        if len(one) == len(other) and not one.equals(other):
            warnings.warn(
                f"{first} and {second} have different indexes, and their rows are paired by "
                "position. If they are not the same samples, align them.",
                stacklevel=3,
            )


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
        Without `groups`, it finds any that the rows' order shows; `groups=False` forbids that.
        """
        _check_indexes(X=X, y=y, concepts=concepts, groups=groups, time=time)
        named = to_pandas(y)
        names = pd.DataFrame(named).columns if isinstance(named, pd.DataFrame | pd.Series) else None
        x, y = validate_data(
            self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=2, **_NUMBERS
        )
        outputs = pd.DataFrame(y, columns=names)
        self._select(x, {"outputs": outputs, "concepts": concepts, "groups": groups, "time": time})
        if y.ndim == 1:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def predict(self, X: Any, concepts: Any = None, return_std: bool = False) -> Any:
        """The outputs, corrected by any `concepts` that are known. See `FittedModel.predict`."""
        rows = self._coded(X, concepts)
        shape = (-1,) if self.coef_.ndim == 1 else (-1, len(self.coef_))
        outputs = self.model_.respond(*rows).reshape(shape)
        return (outputs, self.model_.deviations(*rows).reshape(shape)) if return_std else outputs


class PCBMClassifier(ClassifierMixin, _PCBM):
    """A linear PCBM of a class, p(y | x) = softmax(A₁B₁x + A₂B₂x), shrunk by a ridge penalty.

    B₂x is the log-odds of each concept that is 0 or 1, and the mean of each other one.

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
        _check_indexes(X=X, y=y, concepts=concepts, groups=groups, time=time)
        x, y = validate_data(self, X, y, ensure_min_samples=2, **_NUMBERS)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        label, names = pd.Series(codes, name="class"), [*map(str, self.classes_)]
        self._select(
            x, {"label": label, "concepts": concepts, "groups": groups, "time": time}, names
        )
        return self

    def predict_proba(self, X: Any, concepts: Any = None) -> Floats:
        """Each class's probability, given any `concepts` that are known. See `FittedClassifier`."""
        rows = self._coded(X, concepts)
        return self.model_.respond(*rows)

    def predict(self, X: Any, concepts: Any = None) -> NDArray[Any]:
        """The likeliest class, given any `concepts` that are known."""
        likeliest = self.predict_proba(X, concepts).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
