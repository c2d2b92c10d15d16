"""Each fault in a user's function or arguments gets one message that names it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from learnbounds import InputError, measure_rlct


def identity(w):
    return np.eye(len(w))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"residuals": jnp.log}, "it is NaN at w"),
        ({"residuals": np.sqrt, "jacobian": identity}, "it is NaN at w"),
        ({"residuals": lambda w: jnp.where(abs(w) < 1e-4, jnp.nan, w)}, "it is NaN at w"),
        ({"residuals": lambda w: w + jnp.inf}, "it is infinite"),
        ({"residuals": lambda w: w @ w}, "one number"),
        ({"residuals": lambda w: jnp.outer(w, w)}, r"shape \(2, 2\)"),
        ({"residuals": lambda w: w.astype(jnp.float32)}, "float32"),
        ({"residuals": np.float32, "jacobian": identity}, "float32"),
        ({"residuals": lambda w: w * 1j}, "complex"),
        ({"residuals": lambda w: None, "jacobian": identity}, "NoneType"),
        ({"residuals": lambda w: None}, "NoneType"),
        ({"residuals": lambda w: 0 * w}, "0 at every point"),
        ({"residuals": np.tanh}, "JAX cannot trace"),
        ({"residuals": lambda w: w * w[2]}, "dim: is 2 right"),
        ({"residuals": lambda w: w[: 1 + (w[0] > 0)], "jacobian": lambda w: np.eye(2)}, "shape"),
        ({"residuals": np.array, "jacobian": lambda w: np.eye(3)}, r"return \(2, 2\)"),
        ({"residuals": np.square, "jacobian": np.diag}, r"jacobian: entry \[0, 0\]"),
        ({"residuals": np.cumsum, "jacobian": lambda w: np.tri(2).T}, r"entry \[1, 0\]"),
        ({"residuals": lambda w: jnp.tile(w, 10**6)}, "too many"),
        ({"residuals": [1, 2]}, "residuals: give a function"),
        ({"jacobian": np.eye(2)}, "jacobian: give a function"),
        ({"dim": 1001}, "dim: 1001 .* to 1000"),
        ({"residuals": lambda w: w[np.array([0, 2])]}, "dim: is 2 right"),
        ({"residuals": jax.jit(lambda w: w * jnp.tanh(w)[2])}, "dim: is 2 right"),
        ({"bounds": 1}, r"bounds: give \(low, high\)"),
        ({"bounds": (0, [1, 1, 1])}, "a vector of 2"),
        ({"bounds": [(-1, 1), (0, 2)]}, "a list of pairs could give"),
        ({"bounds": (0, [1, 0])}, "weight 1 has no room"),
        ({"bounds": (np.nan, 1)}, "weight 0 has no room"),
        ({"bounds": (0, 1), "center": [0, 2]}, "entry 1 is outside"),
        ({"bounds": (1, 2), "prior_sd": 1e-30}, "prior_sd"),
        ({"center": [0]}, "center: it has 1"),
        ({"radius": -1}, "radius: -1"),
        ({"min_t": 1e9, "max_t": 1e6}, "min_t"),
        ({"populations": 4}, "populations"),
    ],
)
def test_a_fault_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        measure_rlct(**{"residuals": jnp.sin, "dim": 2} | arguments)


def test_without_jax_a_jacobian_is_asked_for(monkeypatch):
    monkeypatch.setattr("learnbounds.measure.rlct.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"learnbounds\[jax\]"):
        measure_rlct(np.sin, 2)
