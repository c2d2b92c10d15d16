"""Your own model as a study: the learning coefficient of the plane curve xᵃ = yᵇ.

    learnbounds run --config examples/own_model/config.yaml

It needs no JAX, since it gives the Jacobian. Add exponents to the config and run it again: only
the new cells are measured.
"""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import learnbounds as lb


@lb.study(seconds=10)
def curves(rng: np.random.Generator, *, a: int, b: int) -> dict[str, float]:
    """Learning coefficients of the singularities xᵃ − yᵇ."""

    def residuals(w: np.ndarray) -> np.ndarray:
        x, y = w
        return np.array([x**a - y**b])

    def jacobian(w: np.ndarray) -> np.ndarray:
        x, y = w
        return np.array([[a * x ** (a - 1), -b * y ** (b - 1)]])

    measured = lb.measure_rlct(
        residuals=residuals,
        jacobian=jacobian,
        dim=2,
        radius=1,
        seed=int(rng.integers(2**32)),
    )
    return {"rlct": measured.rlct, "rlct_se": measured.rlct_se, "converged": measured.converged}


def conjecture(cube: xr.Dataset) -> xr.DataArray:
    return ((1 / cube.a + 1 / cube.b) / 2).clip(max=0.5)


@curves.claim
def newton_polygon(cube: xr.Dataset) -> tuple[xr.DataArray, xr.DataArray]:
    """The coefficient is min(1, 1/a + 1/b)/2, to within 2% + 0.02"""
    error = abs(cube.rlct - conjecture(cube)).where(cube.converged == 1)
    return error, 0.02 * conjecture(cube) + 0.02


@curves.plot
def against_conjecture(cube: xr.Dataset) -> Figure:
    """Measured against conjectured coefficients

    Bars are ±2 standard errors.
    """
    figure = Figure((4, 3.5), layout="constrained")
    axes = figure.subplots()
    arrays = xr.broadcast(conjecture(cube), cube.rlct, 2 * cube.rlct_se)
    axes.errorbar(*(array.to_numpy().ravel() for array in arrays), fmt="o")
    axes.axline((0.4, 0.4), slope=1, color="grey", linewidth=1)
    axes.set(xlabel="min(1, 1/a + 1/b)/2", ylabel="measured λ")
    return figure
