import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from learnbounds import InputError, PCBMClassifier, PCBMRegressor, select_model


@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
@pytest.mark.usefixtures("few_folds")
def test_scikit_learns_checks(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize("rows", [2, 3, 7])
@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
def test_fewer_rows_than_folds_can_be_fitted(xyc, kind, rows):
    x, _, _ = xyc
    assert np.isfinite(kind().fit(x[:rows], np.arange(rows) % 2).coef_).all()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
@pytest.mark.usefixtures("few_folds")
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
    assert regressor.selection_.ridge == expected.ridge
    assert PCBMRegressor().fit(x[:6], y[:6]).selection_.ridge > 0
    assert_allclose(regressor.predict(x, c[["c2"]]), expected.predict(x, c[["c2"]]))
    assert_allclose(x @ regressor.coef_.T + regressor.intercept_, regressor.predict(x))
    classifier = PCBMClassifier().fit(x, np.where(y.y1 > 2, "NA", "1.0"), concepts=c.c1)
    assert (classifier.model_.classes, classifier.model_.concepts) == (["1.0", "NA"], ["c1"])
    assert (classifier.model_.predict(x) == classifier.predict(x)).all()


@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
@pytest.mark.usefixtures("few_folds")
def test_frames_whose_indexes_disagree_are_refused(frame, kind):
    x, y = frame.filter(like="x"), (frame.y1 > 2).astype(int)
    others = {"concepts": frame.c1, "groups": frame.x1.round(), "time": frame.x2}
    for name, values in ({"y": y} | others).items():
        with pytest.raises(InputError, match=f"X and {name} have different indexes"):
            kind().fit(x, **{"y": y, name: values[::-1]})
    with pytest.raises(InputError, match="y and concepts have different indexes"):
        kind().fit(x.to_numpy(), y, frame.c1[::-1])
    fitted = kind(ridge=1).fit(x, y, frame.c1)
    with pytest.raises(InputError, match="X and y have different indexes"):
        fitted.score(x, y[::-1])
    for model in fitted, fitted.model_:
        for concepts in frame[["c1"]], frame.c1, frame.c1.rename(None):
            with pytest.raises(InputError, match="different indexes"):
                model.predict(x, concepts[::-1])
        # The index of one row names its columns.
        assert model.predict(x[5:6], frame.loc[5, ["c1"]]) == model.predict(x, frame.c1)[5]


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.usefixtures("few_folds")
def test_shuffled_frames_pass_through_pipelines_that_strip_or_keep_the_index(frame, output):
    frame = frame.sample(frac=1, random_state=0)
    steps = [("scale", StandardScaler().set_output(transform=output))]
    pipeline = Pipeline([*steps, ("pcbm", PCBMRegressor(tacit_dim=0, ridge=1))])

    def scores(x, y, c):
        keys = {"cv": KFold(2), "params": {"pcbm__concepts": c}, "error_score": "raise"}
        return cross_val_score(pipeline, x, y, **keys)

    frames = [frame.filter(like=letter) for letter in "xyc"]
    assert_allclose(scores(*frames), scores(*map(np.asarray, frames)))


@pytest.mark.parametrize("kind", [PCBMRegressor, PCBMClassifier])
@pytest.mark.usefixtures("few_folds")
def test_a_likely_missing_code_is_refused_until_it_is_named(xyc, kind):
    x, y = xyc[0].copy(), (xyc[1][:, 0] > 2).astype(int)
    x[0, 1] = 9999
    with pytest.raises(InputError, match="'x2' holds 9999"):
        kind().fit(x, y)
    assert len(kind(ridge=1, not_missing=9999).fit(x, y).predict(x)) == len(x)
    y[1] = 9999
    named, clean = kind(ridge=1, missing=9999).fit(x, y), kind(ridge=1).fit(x[2:], y[2:])
    assert_allclose(named.coef_, clean.coef_)
    with pytest.raises(InputError, match="row 0, column 'x2' holds a marker"):
        named.predict(x)
    with pytest.raises(InputError, match="'x2' holds 9999"):
        clean.predict(x[:1])
    assert len(clean.set_params(not_missing=9999).predict(x[:1])) == 1
