"""JAX functions as users write them, in a process that also works in float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from learnbounds import InputError, measure_rlct
from learnbounds.measure.jax_residuals import compiled

POINTS = np.array([[0.3, -1.2], [2.0, 0.7]])


@jax.custom_vjp
def square(w):
    return w**2


square.defvjp(lambda w: (w**2, w), lambda w, cotangent: (2 * w * cotangent,))


def once(function, w):
    return jax.lax.while_loop(lambda s: s[0] < 1, lambda s: (s[0] + 1, function(s[1])), (0, w))[1]


@pytest.mark.parametrize(
    "squares",
    [
        square,
        lambda w: once(jnp.square, w),
        lambda w: jnp.outer(w, w)[jnp.triu_indices(2)][::2],
        lambda w: w**2 + w.at[np.array([2, 3])].get(mode="fill", fill_value=0),
    ],
)
def test_valid_jax_is_evaluated_and_differentiated(squares):
    with compiled(squares, POINTS[0]) as model:
        assert model.values(POINTS) == pytest.approx(POINTS**2, rel=1e-14)
        assert model.slopes(POINTS) == pytest.approx(2 * POINTS[..., None] * np.eye(2), rel=1e-14)


def test_a_function_with_no_derivative_is_refused():
    with pytest.raises(InputError, match="cannot differentiate it in either mode"):
        measure_rlct(lambda w: once(square, w), 2)


@pytest.mark.parametrize("trained_before", [True, False])
def test_the_users_float32_and_our_float64_stay_apart(trained_before):
    design = np.random.default_rng(0).normal(size=(3, 2))
    residuals = jax.jit(lambda w: jnp.dot(design, w))
    step = jax.jit(jax.grad(lambda w: (jnp.dot(design, w) ** 2).sum()))
    if trained_before:
        step(residuals(jnp.ones(2))[:2])
    with compiled(residuals, POINTS[0]) as model:
        assert model.values(POINTS) == pytest.approx(POINTS @ design.T, rel=1e-14)
    gradient = step(jnp.ones(2))
    assert gradient.dtype == residuals(jnp.ones(2)).dtype == np.float32
    assert np.asarray(gradient) == pytest.approx(2 * design.T @ design.sum(axis=1), rel=1e-5)


def test_a_rank_that_float32_has_raised_is_not_believed():
    design = jnp.asarray(np.outer([0.3, 0.7, 1.1], [0.9, 1.3]))
    result = measure_rlct(lambda w: design @ w, 2, prior_sd=1, effort=0.05)
    assert not result.converged
    assert "float32" in result.reason
