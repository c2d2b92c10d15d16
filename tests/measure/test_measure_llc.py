"""`measure_llc` on JAX functions. tests/with_torch has the PyTorch modules."""

import math
import sys
from functools import reduce
from itertools import pairwise
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import learnbounds as lb
from kinetic_targets import assert_friction_balances_noise
from learnbounds.measure.data import NetworkData
from learnbounds.measure.explanations import explain, explain_curve
from learnbounds.measure.jax_model import JaxModel
from learnbounds.measure.jax_weights import choose_leaves
from learnbounds.measure.localization import localization_from_outputs
from learnbounds.measure.network import NetworkLoss
from learnbounds.samplers.kinetic.outcome import LlcOutcome, LlcVerdict

RNG = np.random.default_rng(0)
X, W = RNG.normal(size=(60, 5)), RNG.normal(size=(5, 4))
CLASSES = (X @ W).argmax(1)
EVIDENCE = dict.fromkeys(
    [
        "early",
        "late",
        "lowest",
        "highest",
        "ratio",
        "coarse",
        "fine",
        "names",
        "difference",
        "share",
    ],
    1.0,
)


def linear(weights, inputs):
    return inputs @ weights


def exact_llc(weights, targets, nbeta, gamma, inputs=X):
    """Of `linear` with squared error, where the density is normal."""
    hessian = inputs.T @ inputs / len(inputs)
    slope = inputs.T @ (inputs @ weights - targets) / len(inputs)
    covariance = np.linalg.inv(nbeta * hessian + gamma * np.eye(len(hessian)))
    mean = -nbeta * covariance @ slope
    rise = (slope * mean).sum() + (mean * (hessian @ mean)).sum() / 2
    return nbeta * (rise + weights.shape[1] * np.trace(hessian @ covariance) / 2)


def assert_follows_from_its_trace(result):
    trace = result.trace
    assert trace.loss.dims == ("chain", "draw")
    assert (trace.nbeta, trace.localization) == (result.nbeta, result.localization)
    rise = trace.loss.to_numpy().mean() - result.loss
    by_hand = result.nbeta * rise - trace.minibatch_bias.to_numpy().mean()
    assert result.llc == pytest.approx(by_hand, rel=1e-9)
    as_documented = (trace.energy - trace.minibatch_bias).mean().item()
    assert result.llc == pytest.approx(as_documented, rel=1e-12)
    assert trace.virial.mean().item() == pytest.approx(trace.n_weights, rel=0.2)
    assert trace.loss.size < result.steps


def test_a_curve_away_from_the_minimum_is_exact_and_its_negative_end_is_explained(caplog):
    targets = X @ W + np.random.default_rng(1).normal(size=(60, 4))
    tree = {"layer": {"w": W, "fixed": np.zeros(4)}, "count": np.array(3)}
    result = lb.measure_llc(
        lambda tree, x: x @ tree["layer"]["w"] + tree["layer"]["fixed"],
        (X, targets),
        "squared_error",
        weights=tree,
        only="*.w",
        nbeta=[300, 3],
        localization=10,
        batch_size=16,
        precision=0.03,
    )
    expected = [exact_llc(W, targets, nbeta, 10) for nbeta in (3, 300)]
    assert (abs(result.curve.llc - expected) < 3 * result.curve.llc_se).all()
    assert (result.converged, result.near_limit, result.nbeta) == (True, False, 300)
    assert result.llc < 0
    assert 'labels="model"' in result.reason
    assert result.reason in caplog.text
    assert result.plot(expected[1]).axes[0].get_xscale() == "log"
    assert result.outcome is LlcOutcome.CONVERGED
    assert_follows_from_its_trace(result)


@pytest.mark.calibration
def test_the_limit_of_a_deep_linear_network_is_its_learning_coefficient():
    widths, rank = [12, 8, 10, 12], 2
    weights = [np.eye(a, rank) @ np.eye(rank, b) for a, b in pairwise(widths)]
    result = lb.measure_llc(
        lambda layers, x: reduce(jnp.matmul, layers, x),
        (math.sqrt(12) * np.eye(12), None),
        "squared_error",
        weights=weights,
        nbeta="limit",
        labels="model",
    )
    assert (result.converged, result.near_limit) == (True, True)
    expected = lb.deep_linear_rlct(widths, rank).rlct
    assert abs(result.llc - expected) < 3 * result.llc_se < 0.15 * expected
    assert result.trace.nbeta == result.nbeta


@pytest.mark.calibration
@pytest.mark.parametrize(
    "loss",
    ["cross_entropy", lambda logits, chances: -(chances * jax.nn.log_softmax(logits)).sum(1)],
)
def test_a_softmax_with_its_own_labels_has_half_its_free_weights(loss):
    options = {"weights": W / 3, "labels": "model", "nbeta": 2000, "precision": 0.03}
    result = lb.measure_llc(linear, (X, CLASSES), loss, localization=1, **options)
    assert result.converged
    assert result.llc == pytest.approx(5 * 3 / 2, abs=3 * result.llc_se)
    assert_follows_from_its_trace(result)


def test_a_loss_that_is_not_finite_nearby_has_an_outcome_a_reason_and_no_draws():
    def only_at_the_centre(weights, x):
        return x @ jnp.where(abs(weights - W) < 1e-4, weights, jnp.nan)

    data = (X, CLASSES)
    result = lb.measure_llc(only_at_the_centre, data, "cross_entropy", weights=W, localization=1)
    assert (result.converged, result.outcome) == (False, LlcOutcome.DIVERGED)
    assert result.reason.startswith("at nβ = 14.7, every step diverges; check that")
    assert f"NOT converged: {result.reason}" in repr(result)
    assert result.trace.sizes["draw"] == 0


@pytest.mark.parametrize("outcome", list(LlcOutcome))
def test_every_failure_has_words(outcome):
    verdict = LlcVerdict(outcome, EVIDENCE)
    assert bool(explain(verdict)) != verdict.converged


def test_failures_at_several_nbetas_share_their_advice():
    frozen = LlcVerdict(LlcOutcome.FROZEN)
    assert explain_curve({10: frozen, 100: frozen}, is_negative=False) == (
        "at nβ = 10, the chains cannot cross the flat directions; "
        "at nβ = 100, the chains cannot cross the flat directions; raise γ or lower nβ"
    )


def test_a_loss_may_pair_a_column_of_outputs_with_a_vector_of_targets():
    weights, options = W[:, :1], {"nbeta": 100, "localization": 1, "precision": 0.05}
    data, loss = (X, X @ W[:, 0]), lambda out, y: (out[:, 0] - y) ** 2 / 2
    result = lb.measure_llc(linear, data, loss, weights=weights, **options)
    assert abs(result.llc - exact_llc(weights, X @ weights, 100, 1)) < 3 * result.llc_se


def test_statistics_stay_a_complex_weight_counts_twice_and_an_unused_one_is_named():
    precisions = set()

    def model(variables, x):
        precisions.add(jax.config.jax_default_matmul_precision)
        return (x - variables["batch_stats"]["mean"]) @ variables["params"]["kernel"]

    variables = {
        "params": {"kernel": W[:, :2] + 1j * W[:, 2:], "spare": np.ones(2)},
        "batch_stats": {"mean": np.zeros(5)},
        "cache": {"keys": np.zeros(3)},
    }
    data = (X, X @ variables["params"]["kernel"])
    with jax.default_matmul_precision("bfloat16"):
        result = lb.measure_llc(
            model,
            data,
            "squared_error",
            weights=variables,
            localization=1,
            nbeta=1e3,
            precision=0.05,
        )
        assert jax.config.jax_default_matmul_precision == "bfloat16"
    assert precisions == {"highest"}
    assert result.unused == ("params.spare",)
    assert result.llc == pytest.approx(exact_llc(W, X @ W, 1e3, 1), abs=3 * result.llc_se)


def test_the_batch_friction_is_half_the_covariance_of_the_kicks():
    targets = X @ W + np.random.default_rng(1).normal(size=(60, 4))
    rng = np.random.default_rng(2)
    data = NetworkData(X, targets)
    network = NetworkLoss(JaxModel(linear, W, None, 0), data, "squared_error", "data", 10, rng)
    assert_friction_balances_noise(network, X, X @ W - targets)


@pytest.mark.calibration
@pytest.mark.parametrize("distance", [0, 0.03], ids=["at the minimum", "short of it"])
def test_small_batches_with_their_friction_give_the_exact_coefficient(distance):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(40_000, 200)) / np.arange(1, 201)
    targets = rng.normal(size=(40_000, 10))
    weights = np.linalg.lstsq(inputs, targets)[0] + distance * rng.normal(size=(200, 10))
    density = {"nbeta": 4000, "localization": 30, "precision": 0.01}
    result = lb.measure_llc(linear, (inputs, targets), "squared_error", weights=weights, **density)
    assert result.converged
    assert (result.trace.minibatch_bias == 0).all()
    assert (result.trace.batch_size <= 4096).all()
    expected = exact_llc(weights, targets, 4000, 30, inputs)
    assert result.llc == pytest.approx(expected, abs=3 * result.llc_se)


def test_a_dict_and_a_deadline_work_with_a_function_too():
    def keyed(weights, inputs):
        return inputs["x"] @ weights

    options = {"weights": W, "nbeta": 30, "localization": 20, "precision": 0.001, "seconds": 3}
    result = lb.measure_llc(keyed, {"x": X, "labels": X @ W}, "squared_error", **options)
    assert result.outcome.name.startswith("OUT_OF_TIME")
    assert "the time ran out" in result.reason


def test_a_mask_moves_a_slice_of_a_leaf():
    only = {"w": np.broadcast_to(np.arange(4) == 2, W.shape)}
    density = {"nbeta": 30, "localization": 20, "precision": 0.03}
    result = lb.measure_llc(
        lambda w, x: x @ w["w"], (X, X @ W), "squared_error", weights={"w": W}, only=only, **density
    )
    assert result.trace.attrs["n_weights"] == 5
    expected = exact_llc(W[:, 2:3], X @ W[:, 2:3], 30, 20)
    assert result.llc == pytest.approx(expected, abs=3 * result.llc_se)


def test_only_cannot_make_statistics_move():
    variables = {"params": {"norm": {"scale": W}}, "batch_stats": {"norm": {"mean": W}}}
    assert list(choose_leaves(variables, "*norm*").moving.values()) == ["params.norm.scale"]
    with pytest.raises(lb.InputError, match="only: 'batch_stats' matches no weight"):
        choose_leaves(variables, "batch_stats")


@pytest.mark.parametrize(
    ("tree", "only", "moving"),
    [
        ({"params": {"w": W}, "constants": {"c": W}, "noise": W}, None, ["noise", "params.w"]),
        ({"params": {"w": W}, "adapters": {"a": W}}, "adapters", ["adapters.a"]),
        (({"norm": {"scale": W}}, {"norm": {"mean": W, "var": W}}), None, ["0.norm.scale"]),
    ],
)
def test_for_a_user_of_linen_other_collections_move_only_by_name(monkeypatch, tree, only, moving):
    monkeypatch.setitem(sys.modules, "flax.linen", ModuleType("flax.linen"))
    assert list(choose_leaves(tree, only).moving.values()) == moving


@pytest.mark.parametrize(("scale", "variance"), [(1, (X @ W).var(0).mean()), (0, 1)])
def test_the_default_localization_changes_the_outputs_by_a_quarter_of_their_variance(
    scale, variance
):
    def default(only):
        weights = {"left": scale * W[:, :2], "right": scale * W[:, 2:]}
        model = JaxModel(lambda w, x: x @ jnp.hstack([w["left"], w["right"]]), weights, only, 0)
        return localization_from_outputs(
            NetworkLoss(model, NetworkData(X, None), "squared_error", "model", None, RNG)
        )

    # A draw adds ‖x‖²/γ to an output's square. Eight draws of 20 weights measure that.
    expected = 4 * (X**2).sum(1).mean() / variance
    assert default(None) == pytest.approx(expected, rel=3 * math.sqrt(2 / 160))
    assert default("left") == default(None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": None}, "model: .*weights="),
        ({"nbeta": "max"}, "nbeta: .*'limit'"),
        ({"nbeta": [10, -1]}, "nbeta: -1"),
        ({"localization": 0}, "localization: 0"),
        ({"labels": "soft"}, "labels: 'soft'"),
        ({"loss": "mse"}, "loss: 'mse'.*squared_error"),
        ({"loss": lambda out, y: out.sum()}, "loss: .*one loss a row"),
        ({"loss": "squared_error"}, r"data: .*shape \(\), and its outputs \(4,\)"),
        (
            {"weights": W[:, :1], "loss": lambda out, y: ((out - y) ** 2).mean(1)},
            r"loss: it compares each row .*\(60, 1\) and the targets \(60,\)",
        ),
        ({"weights": W[:, :1], "loss": lambda out, y: (out - y) ** 2}, "loss: it compares each"),
        ({"model": lambda w, x: jax.nn.softmax(x @ w)}, "model: it returns probabilities"),
        ({"data": (X, {"y": X}), "loss": "squared_error"}, "data: the targets are not one array"),
        ({"data": X}, r"data: give \(inputs, targets\)"),
        ({"data": (X, CLASSES[1:])}, r"data: .*\[60, 59\] rows"),
        ({"data": (X, CLASSES + 1)}, "data: row .* has the class 4"),
        ({"data": (X, CLASSES.astype(str))}, "data: .*no array of numbers"),
        ({"data": (X[:, 1:], CLASSES)}, r"model: it fails .*\(60, 4\)"),
        ({"data": (np.where(np.eye(60, 5, -7), np.nan, X), CLASSES)}, "loss: it is nan .* row 7 "),
        ({"model": lambda w, x: x @ jax.lax.stop_gradient(w)}, "model: its gradient is not"),
        ({"model": lambda w, x: x @ W}, "model: none of the weights that move changes the loss"),
        ({"model": lambda w, x: x @ jax.lax.reduce_precision(w, 8, 7)}, "model: .*half precision"),
        ({"weights": {"w": W}, "only": "v"}, "only: 'v' matches no weight"),
    ],
)
def test_bad_input_gets_one_clear_error(changes, message):
    arguments = {"model": linear, "data": (X, CLASSES), "loss": "cross_entropy", "weights": W}
    with pytest.raises(lb.InputError, match=message):
        lb.measure_llc(**arguments | changes)


def test_too_many_weights_are_refused(monkeypatch):
    monkeypatch.setattr("learnbounds.measure.passes.MAX_WEIGHTS", 19)
    with pytest.raises(lb.InputError, match=r"model: 20 weights .*`only`"):
        lb.measure_llc(linear, (X, CLASSES), "cross_entropy", weights=W)
