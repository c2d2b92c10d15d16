import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from learnbounds import PCBMClassifier, PCBMRegressor, select_model


@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
def test_scikit_learns_checks(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
def test_concepts_pass_through_pipelines_and_cross_validation(xyc, kind, routing):
    x, y, c = xyc
    if kind is PCBMClassifier:
        y = np.digitize(c[:, 0], np.quantile(c[:, 0], [0.3, 0.7]))
    # With no tacit unit, the model could predict nothing if the concepts did not arrive.
    pipeline = Pipeline([("scale", StandardScaler()), ("pcbm", kind(tacit_dim=0, ridge=1))])
    params = {"concepts" if routing else "pcbm__concepts": c}
    with config_context(enable_metadata_routing=routing):
        scores = cross_val_score(pipeline, x, y, cv=KFold(2), params=params, error_score="raise")
        helped = pipeline.fit(x, y, **params).predict(x, concepts=c)
    first = kind(tacit_dim=0, ridge=1).fit(x[150:], y[150:], c[150:])
    assert_allclose(scores[0], first.score(x[:150], y[:150]))
    whole = kind(tacit_dim=0, ridge=1).fit(x, y, c)
    assert_allclose(helped, whole.predict(x, c))
    assert not np.allclose(helped, whole.predict(x))


def test_the_estimators_shrink_and_keep_their_columns_names(frame):
    x, y, c = (frame.filter(like=letter).iloc[::-2] for letter in "xyc")
    regressor = PCBMRegressor().fit(x, y, concepts=c)
    expected = select_model(x, y, c, ridge="auto")
    assert regressor.tacit_dim_ == expected.best == 1
    assert regressor.selection_.ridge > 0
    assert_allclose(regressor.predict(x, c[["c2"]]), expected.predict(x, c[["c2"]]))
    assert_allclose(x @ regressor.coef_.T + regressor.intercept_, regressor.predict(x))
    classifier = PCBMClassifier().fit(x, np.where(y.y1 > 2, "NA", "1.0"), concepts=c.c1)
    assert (classifier.model_.classes, classifier.model_.concepts) == (["1.0", "NA"], ["c1"])
    assert (classifier.model_.predict(x) == classifier.predict(x)).all()
