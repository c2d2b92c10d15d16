"""The scores and the fitted model, against routes that share no code with them."""

from pathlib import Path

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from learnbounds import select_model

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("few_folds"),
]

# For reference.csv, from the R package sBIC 0.2.0 with its learning coefficient called at the
# rank (as shipped it passes rank + 1): unit noise, no intercept, and no constant in 2π.
REFERENCE = {
    "log_likelihood": [
        *(-263.743359946437, -195.496252196595, -185.077049281616),
        *(-184.129114361717, -183.557892241969),
    ],
    "bic": [
        *(-263.743359946437, -213.02435873529, -215.751235724333),
        *(-223.567354073782, -227.378158588708),
    ],
    "sbic": [
        *(-263.743359946437, -213.02435873529, -211.169521215972),
        *(-215.321450800401, -220.327679436656),
    ],
}


def log_density(residuals, noise):
    size = residuals.shape[1]
    covariance = residuals.T @ residuals / len(residuals) if noise == "full" else np.eye(size)
    return stats.multivariate_normal(np.zeros(size), covariance).logpdf(residuals).sum()


def test_matches_the_r_package():
    path = Path(__file__).with_name("reference.csv")
    result = select_model("x*", "y*", data=path, noise="unit", intercept=False)
    constant = -80 * 4 / 2 * np.log(2 * np.pi)
    for name, expected in REFERENCE.items():
        assert_allclose(getattr(result, name) - constant, expected, rtol=1e-13)
    assert (result.best, result.best_bic, result.warnings) == (2, 1, [])


@pytest.mark.parametrize("noise", ["full", "unit"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("inputs", [1, 2, 3, 6])
def test_each_models_predictions_have_the_reported_likelihood(xyc, noise, intercept, inputs):
    x, y, c = xyc[0][:, :inputs], *xyc[1:]
    result = select_model(x, y, c, noise=noise, intercept=intercept, ridge=0)
    assert result.tacit_dim.tolist() == list(range(max(inputs - 2, 0) + 1))
    for tacit, reported in enumerate(result.log_likelihood):
        model = result.fit(tacit)
        residuals = np.hstack([y - model.predict(x), c - model.predict_concepts(x)])
        assert_allclose(log_density(residuals, noise), reported, rtol=1e-11)
        assert_allclose(x @ model.input_to_output.T + model.output_intercept, model.predict(x))


@pytest.mark.parametrize("noise", ["full", "unit"])
def test_optimising_the_network_directly_finds_the_same_maximum(noise):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 4))
    z = x @ rng.normal(size=(4, 4)) + rng.normal(size=(60, 4))

    def loss(weights):
        hidden = x @ weights[:8].reshape(4, 2)
        fitted = np.column_stack([hidden @ weights[8:14].reshape(2, 3), hidden[:, 1]])
        return -log_density(z - fitted - weights[14:], noise)

    best = min(optimize.minimize(loss, rng.normal(size=18)).fun for _ in range(3))
    assert_allclose(select_model(x, z[:, :3], z[:, 3], noise=noise).log_likelihood[1], -best, 1e-8)


def test_units_and_offsets_do_not_matter(xyc):
    x, y, c = (np.round(part * 1024) / 1024 for part in xyc)  # So that adding 2³⁶ is exact.
    sx, sy, sc = np.logspace(-60, 60, 6), np.array([1e-9, 1e12, 3, 1e40]), np.array([1e-30, 1e30])
    plain = select_model(x, y, c)
    scaled = select_model(x * sx, y * sy, c * sc)
    shifted = select_model(x + 2.0**36, y - 2.0**36, c + 2.0**36)
    assert plain.best == 1
    assert_allclose(scaled.sbic + 300 * np.log([*sy, *sc]).sum(), plain.sbic, rtol=1e-10)
    assert_allclose(shifted.sbic, plain.sbic, rtol=1e-12)
    assert_allclose(
        scaled.model.concept_to_output * sc / sy[:, None], plain.model.concept_to_output
    )
    assert_allclose(scaled.predict(x * sx) / sy, plain.predict(x))
    # The concepts' labels are noisy, which a leak cannot be told from.
    for result in scaled, shifted:
        (warning,) = result.warnings
        assert "leakage" in warning


def test_nearly_collinear_inputs_keep_their_digits():
    """A condition number of 10⁹ would leave the normal equations none."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(40, 1)) + rng.normal(size=(40, 3)) * [1, 1e-9, 1e-9]
    y = (x[:, 1:2] - x[:, 2:]) * 1e9 + rng.normal(size=(40, 2))
    with mp.workdps(60):
        design, targets = mp.matrix(x.tolist()), mp.matrix(y.tolist())
        explained = targets.T * design * (design.T * design) ** -1 * design.T * targets
        squares = mp.eig((targets.T * targets) ** -1 * explained, right=False)
        gains = sorted((float(-20 * mp.log(1 - mp.re(value))) for value in squares), reverse=True)
    assert_allclose(select_model(x, y, intercept=False).gain, gains, rtol=1e-5)


def test_a_million_rows_with_a_strong_signal_stay_finite():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(10**6, 3))
    result = select_model(x, 1e4 * x[:, :1] + rng.normal(size=(10**6, 3)))
    assert result.gain[0] > 5e6
    assert np.isfinite(result.to_frame()).all(axis=None)
    assert result.best == 1


def test_huge_outputs_with_unit_noise_keep_the_small_differences():
    rng = np.random.default_rng(4)
    x, noise = rng.normal(size=(2, 200, 4))
    mild, huge = (select_model(x, size * x[:, :1] + noise, noise="unit") for size in (1e5, 1e9))
    assert_allclose(huge.posterior, mild.posterior, atol=1e-4)


def test_identified_weights_are_true_where_single_weights_are_not():
    rng = np.random.default_rng(6)
    n = 500_000
    x = rng.normal(size=(n, 5))
    b, a = rng.normal(size=(3, 5)), rng.normal(size=(4, 3))
    b[0] += 2 * b[1]  # The tacit unit is correlated with a concept.
    y, c = x @ b.T @ a.T + rng.normal(size=(n, 4)), x @ b[1:].T + rng.normal(size=(n, 2))
    model = select_model(x, y, c).model
    contrasts = model.identified_contrasts
    assert (model.tacit_dim, model.weights_identified, contrasts.shape) == (1, False, (3, 4))
    assert_allclose(model.identified_weights, contrasts @ a[:, 1:], atol=0.05)
    assert np.abs(model.concept_to_output - a[:, 1:]).max() > 1
    hidden = x @ np.vstack([model.input_to_tacit, model.input_to_concept]).T
    assert_allclose(np.cov(hidden.T, ddof=0)[0], [1, 0, 0], atol=1e-10)


def test_without_tacit_units_every_weight_is_identified():
    rng = np.random.default_rng(7)
    x, a = rng.normal(size=(20_000, 5)), rng.normal(size=(3, 2))
    y, c = x[:, :2] @ a.T + rng.normal(size=(20_000, 3)), x[:, :2] + rng.normal(size=(20_000, 2))
    model = select_model(x, y, c).model
    assert model.weights_identified
    assert_allclose(model.concept_to_output, a, atol=0.05)
    assert not select_model(x[:, 0], y, c).model.weights_identified


def test_arrays_frames_names_and_files_agree(xyc, frame, tmp_path):
    expected = select_model(*xyc).to_dict()
    frame.to_csv(tmp_path / "table.csv")
    parts = [frame.filter(like=letter) for letter in "xyc"]
    assert select_model(*parts).to_dict() == expected
    assert select_model(*(part.tolist() for part in xyc)).to_dict() == expected
    assert select_model("X*", ["y*"], "c1, c2", data=frame.astype(str)).to_dict() == expected
    assert select_model("x*", "y*", "c*", data=tmp_path / "table.csv").to_dict() == expected


def test_predict_finds_a_frames_columns_by_name(xyc, frame):
    result = select_model("x*", "y*", "c*", data=frame)
    expected = result.predict(xyc[0])
    assert_allclose(result.predict(frame.iloc[:, ::-1]), expected)
    assert_allclose(result.predict(frame.iloc[3]), expected[3:4])
    assert_allclose(result.predict(xyc[0][3]), expected[3:4])
    assert np.isnan(result.predict(frame.assign(x2=np.nan))).all()
    assert isinstance(result.to_frame(), pd.DataFrame)
