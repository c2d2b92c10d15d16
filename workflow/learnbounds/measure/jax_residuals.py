"""A user's residual function in JAX as a batch model, in float64 whatever JAX's own setting."""

import gc
import math
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from learnbounds.measure.numpy_residuals import Function, real_array, residual_count
from learnbounds.samplers.general.target import Prior
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# JAX compiles once for each batch size, so batches are padded to one of these.
_BATCH_SIZES = (32, 128, 512)
_BATCH_FLOATS = 2**17


@contextmanager
def compiled(residuals: Function, point: Floats) -> Iterator["JaxResiduals"]:
    """The model, with float64 on for this thread.

    JAX keeps one converted copy of each NumPy array for as long as any compiled function holds it,
    and hands that out in either precision. So the user's copies must not reach us, nor ours outlive
    us. Only where one would are JAX's caches cleared, which costs the user a compilation.
    """
    was_float64, model = jax.config.jax_enable_x64, JaxResiduals()
    try:
        with in_float64():
            model.compile(residuals, point)
            yield model
    except BaseException as error:
        # A notebook keeps the last error, whose frames would keep our copies.
        for link in filter(None, (error, error.__cause__)):
            traceback.clear_frames(link.__traceback__)
        raise
    finally:
        copies = model.release()
        if not was_float64 and (copies is None or _any_alive(copies)):
            _clear_caches()


def in_float64() -> Any:
    return (jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64)(True)


class JaxResiduals:
    """`Residuals` and a `Leapfrog` from one JAX function. `compiled` makes one."""

    def __init__(self) -> None:
        self.has_float32_constants = False
        self.has_gradient = True
        self._compiled: dict[str, Callable[..., Any]] = {}
        self._copies: list[weakref.ref[Any]] | None = None

    def compile(self, residuals: Function, point: Floats) -> None:
        if any(constant.dtype == np.float32 for constant in _traced(residuals, point)[1]):
            _clear_caches()
        output, constants = _traced(residuals, point)
        self.count = residual_count(real_array("residuals", np.empty(output.shape, output.dtype)))
        vector = _as_vector(residuals)
        _check_indices(residuals, point)
        jacobian, more = self._differentiate(vector, point)
        self._copies = [weakref.ref(c) for c in constants + more if isinstance(c, np.ndarray)]
        self.has_float32_constants = any(map(_was_float32, constants))
        self._compiled = {
            "values": jax.jit(jax.vmap(vector)),
            "slopes": jax.jit(jax.vmap(lambda weights: jacobian(weights).T)),
            "leapfrog": jax.jit(_leapfrog(vector)),
        }

    def release(self) -> "list[weakref.ref[Any]] | None":
        """Drop all that was compiled, and return JAX's copies of arrays, if they are known."""
        self._compiled.clear()
        return self._copies

    def _differentiate(self, vector: Function, point: Floats) -> tuple[Function, list[Any]]:
        """`custom_vjp` has no forward mode, and `while_loop` no reverse mode."""
        working, problem = [], ""
        for mode in (jax.jacfwd, jax.jacrev):
            try:
                # Some faults show only when the code is generated.
                traced = jax.jit(mode(vector)).trace(point)
                traced.lower()
                working.append((mode(vector), _constants(traced.jaxpr)))
            except (TypeError, ValueError, NotImplementedError) as error:
                problem = str(error).partition("\n")[0]
                self.has_gradient &= mode is jax.jacfwd
        if not working:
            raise InputError(
                f"residuals: JAX cannot differentiate it in either mode ({problem}); give "
                "jacobian= as well"
            )
        jacobian, _ = working[-1 if 2 * self.count < len(point) else 0]
        return jacobian, [constant for _, constants in working for constant in constants]

    def values(self, weights: Floats) -> Floats:
        return _batched(self._compiled["values"], weights, (self.count,), _BATCH_SIZES)

    def slopes(self, weights: Floats) -> Floats:
        shape = weights.shape[1], self.count
        # Most particles need slopes at once, so one size is enough.
        fitting = [size for size in _BATCH_SIZES if size * math.prod(shape) <= _BATCH_FLOATS]
        size = max(fitting, default=8 if math.prod(shape) <= _BATCH_FLOATS else 1)
        return _batched(self._compiled["slopes"], weights, shape, (size,))

    def leapfrog(
        self, weights: Floats, momenta: Floats, sizes: Floats, leaps: int, t: Floats, prior: Prior
    ) -> list[Floats]:
        def run(rows: Floats) -> Any:
            return self._compiled["leapfrog"](rows, leaps, np.hstack([prior.sd, prior.center, t]))

        rows, dim = np.column_stack([weights, momenta, sizes]), weights.shape[1]
        ends = _batched(run, rows, (2 * dim + self.count,), _BATCH_SIZES[:1])
        return np.split(ends, [dim, 2 * dim], axis=1)


def _as_vector(residuals: Function) -> Function:
    def vector(weights: Any) -> Any:
        result = residuals(weights)
        if not isinstance(result, jax.Array | list | tuple):
            real_array("residuals", result)
        return jnp.asarray(result)

    return vector


def _traced(residuals: Function, point: Floats) -> tuple[Any, list[Any]]:
    """The output's shape and type, and the arrays that the function closes over."""
    try:
        jaxpr, output = jax.make_jaxpr(_as_vector(residuals), return_shape=True)(point)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"residuals: JAX cannot trace it ({type(error).__name__}); write it with "
            "jax.numpy and without branches on w, or give jacobian= as well"
        ) from error
    return output, _constants(jaxpr)


def _constants(jaxpr: Any) -> list[Any]:
    """Those of the functions that it calls too, and its literals."""
    found = list(getattr(jaxpr, "consts", ()))
    for equation in jaxpr.eqns:
        found += [argument.val for argument in equation.invars if hasattr(argument, "val")]
        for inner in jax.tree.leaves(list(equation.params.values())):
            found += _constants(inner) if hasattr(inner, "eqns") else []
    return [constant for constant in found if hasattr(constant, "dtype")]


def _was_float32(constant: Any) -> bool:
    """Whether its numbers need about all of float32's digits, and no more."""
    if not jnp.issubdtype(constant.dtype, jnp.floating):
        return False
    mantissas = np.frexp(np.asarray(constant, dtype=np.float64))[0]
    return bool((mantissas * 2**24 % 1 == 0).all() and (mantissas * 2**16 % 1 > 0).any())


def _any_alive(references: "list[weakref.ref[Any]]") -> bool:
    if any(reference() is not None for reference in references):
        gc.collect()
    return any(reference() is not None for reference in references)


def _clear_caches() -> None:
    jax.clear_caches()
    gc.collect()


def _check_indices(residuals: Function, point: Floats) -> None:
    """JAX reads w[5] of a shorter w as its last entry, which would measure another model.

    NumPy refuses that, and so does JAX for plain numbers if it is asked to.
    """
    strict = getattr(jax._src.config, "check_static_indices", nullcontext)
    try:
        with strict(True), jax.disable_jit(), suppress(AttributeError, TypeError, ValueError):
            residuals(point.copy())
    except IndexError as error:
        raise InputError(f"dim: is {len(point)} right? In residuals, {error}") from None


def _leapfrog(vector: Function) -> Callable[..., Any]:
    """Its arguments come packed, since handing one to JAX costs as much as a leap."""

    def run(row: Any, leaps: Any, density: Any) -> Any:
        dim = len(row) // 2
        weights, momenta, size = jnp.split(row, [dim, 2 * dim])
        sd, center, t = jnp.split(density, [1, 1 + dim])
        force = jax.grad(lambda w: -(t * vector(w) ** 2).sum() / 2)

        def leap(_: Any, state: Any) -> Any:
            halfway, momenta = state
            momenta += size * (force(halfway) - (halfway - center) / sd**2)
            return halfway + size * momenta, momenta

        past, momenta = jax.lax.fori_loop(0, leaps, leap, (weights + size / 2 * momenta, momenta))
        end = past - size / 2 * momenta
        return jnp.concatenate([end, momenta, vector(end)])

    return jax.vmap(run, (0, None, None))


def _batched(
    function: Function, rows: Floats, shape: tuple[int, ...], sizes: tuple[int, ...]
) -> Floats:
    results, start = np.empty((len(rows), *shape)), 0
    while left := len(rows) - start:
        size = next((size for size in sizes if size >= left), sizes[-1])
        count = min(size, left)
        batch = np.empty((size, rows.shape[1]))
        batch[:count], batch[count:] = rows[start : start + count], rows[start]
        results[start : start + count] = np.asarray(function(batch))[:count]
        start += count
    return results
