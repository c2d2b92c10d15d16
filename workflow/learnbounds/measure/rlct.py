"""`measure_rlct`: the learning coefficient of a model that is given by its residuals."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.measure.numpy_residuals import Function, NumpyResiduals
from learnbounds.measure.reasons import name_float32, name_kink_or_flat_region
from learnbounds.measure.result import MeasuredCoefficient
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.samplers.general.conditioning import check_jacobian, condition
from learnbounds.samplers.general.descent import prior_that_reaches
from learnbounds.samplers.general.effort import (
    MANY_WEIGHTS,
    MAX_T,
    POPULATIONS,
    automatic_efforts,
    hamiltonian_particles_and_moves,
)
from learnbounds.samplers.general.hamiltonian_move import HamiltonianMove
from learnbounds.samplers.general.measuring import (
    AnnealingPlan,
    look_further,
    measure,
    rung_progress,
)
from learnbounds.samplers.general.target import Prior
from learnbounds.samplers.general.valley_move import ValleyMove
from learnbounds.support.arguments import finite_array, plain_seed, positive, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

_MAX_WEIGHTS, _MAX_JACOBIAN_ENTRIES = 1000, 1_000_000


def measure_rlct(
    residuals: Function,
    dim: int,
    jacobian: Function | None = None,
    center: ArrayLike | None = None,
    radius: float | None = None,
    seed: int | np.random.Generator = 0,
    *,
    bounds: tuple[ArrayLike | None, ArrayLike | None] | None = None,
    effort: float | None = None,
    populations: int = POPULATIONS,
    prior_sd: float | None = None,
    min_t: float | None = None,
    max_t: float = MAX_T,
    progress: bool = True,
) -> MeasuredCoefficient:
    """Measure the learning coefficient λ of K(w) = ‖r(w)‖², for an analytic r that has a zero.

    Under the density ∝ exp(−tK/2)·prior, t·E[K]/2 → λ − (m−1)/log t, where m is the multiplicity.
    Separate populations of particles follow that density as t rises, until the curve is flat.
    A converged result is meant to be within 2% + 0.02 + 2(m−1)/log t of λ.

    Parameters
    ----------
    residuals
        Maps one weight vector to the vector r, in float64. A JAX function, unless `jacobian`
        is given.
    dim
        The number of weights, at most 1,000.
    jacobian
        Maps one weight vector to the matrix ∂r[i]/∂w[j]. With it, NumPy alone is enough.
    center, radius
        Keep w in this ball, for the local coefficient. `center` alone centres the prior.
    seed
        The same seed gives the same result on the same machine. It is a whole number, or a
        generator to draw one from, such as a study's `rng`.
    bounds
        (low, high), each a number, a vector or None. No weight outside them is tried, and a zero
        on a bound counts.
    effort
        The work to spend, as a multiple of the usual. By default it starts at 1, and is raised
        while the populations disagree.
    populations
        How many populations the standard error comes from.
    prior_sd
        The normal prior's standard deviation. By default it is 1, or radius/√dim in a ball.
        Unless it or `radius` is given, more singular zeros are sought further out as well.
    min_t, max_t
        Climb at least, and at most, this far. `min_t` defaults to between 10⁹ and 10¹⁷.
    progress
        Show how far t has risen, once a call has taken a few seconds.

    Returns
    -------
    MeasuredCoefficient
        With `rlct`, `rlct_se`, `converged`, `reason`, `weights`, `curve` and `plot()`. A result
        that has not converged is also logged.

    Examples
    --------
    r = w₀·w₁² has λ = 1/4:

    >>> result = measure_rlct(lambda w: w[:1] * w[1:] ** 2, dim=2, radius=1)
    >>> abs(result.rlct - 0.25) < 0.02, result.converged
    (True, True)
    """
    dim = whole("dim", dim, 1, _MAX_WEIGHTS)
    prior = _prior(dim, center, radius, prior_sd, bounds)
    effort = None if effort is None else _within("effort", effort, 1e-2, 1e3)
    max_t = _within("max_t", max_t, 1, 1e200)
    min_t = None if min_t is None else _within("min_t", min_t, 1, max_t)
    populations = whole("populations", populations, 8, 1024)
    rng = random_stream(whole("seed", plain_seed(seed)), "measure_rlct")
    point = prior.draw(1, rng)[0]

    with (
        np.errstate(all="ignore"),
        _model(residuals, jacobian, point) as model,
        rung_progress(progress) as report,
        one_blas_thread(),
    ):
        _check_size(dim, model.count)
        if jacobian:
            check_jacobian(model, prior, rng)
        adapts = radius is None and prior_sd is None
        if adapts:
            prior = prior_that_reaches(condition(model, prior, rng), prior, rng)
        # A trajectory would cross the bounds.
        hamiltonian = dim >= MANY_WEIGHTS and model.has_gradient and not prior.is_bounded
        efforts = (effort,) if effort else automatic_efforts(dim, hamiltonian)
        schedule = AnnealingPlan(ValleyMove, efforts, populations, min_t, max_t, report)
        if hamiltonian:
            move = partial(HamiltonianMove, leapfrog=model.leapfrog)
            schedule = replace(schedule, move=move, sizes=hamiltonian_particles_and_moves)
        result = measure(model, prior, schedule, rng)
        if adapts:
            result = look_further(result, model, prior, schedule, rng)
        if model.has_float32_constants:
            result = name_float32(result)
        result = name_kink_or_flat_region(result, model)
    if not result.converged:
        logging.getLogger("learnbounds").warning("measure_rlct: not converged: %s", result.reason)
    return MeasuredCoefficient(**vars(result))


@contextmanager
def _model(residuals: Function, jacobian: Function | None, point: Floats) -> Iterator[Any]:
    for name, function in (("residuals", residuals), ("jacobian", jacobian)):
        if not callable(function) and (function is not None or name == "residuals"):
            raise InputError(f"{name}: give a function of one weight vector")
    if jacobian is None and find_spec("jax") is None:
        raise InputError(
            "jacobian: give it, or install JAX to have it derived: pip install 'learnbounds[jax]'"
        )
    if jacobian is None or "jax" in sys.modules:
        from learnbounds.measure import jax_residuals

    if jacobian is None:
        with jax_residuals.compiled(residuals, point) as model:
            yield model
    else:
        with jax_residuals.in_float64() if "jax" in sys.modules else nullcontext():
            yield NumpyResiduals(residuals, jacobian, point)


def _prior(dim: int, center: Any, radius: float | None, sd: float | None, bounds: Any) -> Prior:
    low, high = _bounds(dim, bounds)
    middle = np.zeros(dim).clip(low, high) if center is None else finite_array("center", center, 1)
    if len(middle) != dim:
        raise InputError(
            f"center: it has {len(middle)} entries; give one for each of {dim} weights"
        )
    if (outside := np.flatnonzero((middle < low) | (middle > high))).size:
        raise InputError(f"center: entry {outside[0]} is outside the bounds; give one within them")
    sd = None if sd is None else _within("prior_sd", sd, 1e-100, 1e100)
    if radius is None:
        prior = Prior.normal(middle, sd or min(1.0, float((high - low).max())))
    else:
        radius = _within("radius", radius, max(1e-100, 1e-9 * np.abs(middle).max()), 1e100)
        # Within bounds, draws are kept only if they fall in the ball.
        widest = radius if bounds is None else radius / math.sqrt(dim)
        prior = Prior(middle, min(sd or radius / math.sqrt(dim), widest), radius)
    if bounds is not None:  # Rounding would put every draw on a bound.
        _within("prior_sd", prior.sd, 1e-12 * np.abs(middle).max(), 1e100)
    return prior._replace(low=low, high=high)


def _bounds(dim: int, bounds: Any) -> tuple[Floats, Floats]:
    try:
        pair = zip((None, None) if bounds is None else bounds, (-np.inf, np.inf), strict=True)
        low, high = (np.full(dim, no if end is None else end, np.float64) for end, no in pair)
    except (TypeError, ValueError):
        raise InputError(
            f"bounds: give (low, high), each None, a number or a vector of {dim} numbers"
        ) from None
    roomy = high > low + 1e-9 * np.minimum(abs(low), abs(high)).clip(1e-90, 1e100)
    if (wrong := np.flatnonzero(~roomy)).size:
        raise InputError(
            f"bounds: weight {wrong[0]} has no room from {low[wrong[0]]:g} to {high[wrong[0]]:g}; "
            "give low < high, with ±inf for no bound, and leave a fixed weight out of w"
        )
    return low, high


def _within(name: str, value: float, low: float, high: float) -> float:
    if not low <= positive(name, value) <= high:
        raise InputError(
            f"{name}: {value!r} is not possible; give a number from {low:g} to {high:g}"
        )
    return float(value)


def _check_size(dim: int, count: int) -> None:
    if dim * count > _MAX_JACOBIAN_ENTRIES:
        raise InputError(
            f"residuals: {count:,} of them are too many for {dim} weights; return at most "
            f"{_MAX_JACOBIAN_ENTRIES // dim:,}, since more inputs seldom change λ"
        )
