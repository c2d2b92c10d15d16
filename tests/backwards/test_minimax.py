"""The exact minimax error, against an ODE solver and mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.stats import norm

from learnbounds import fano_bounds


def snrs(p, d, r, sigma, n):
    """Each coordinate's mean over its standard error: the head's, weakest first, and the tail's."""
    c = mp.mpf(1) / (p - r + 1)
    sizes = [
        mp.mpf(2) ** (mp.mpf(-min(k, p - 1)) / 2) * mp.sqrt(n) / sigma for k in range(1, p + 1)
    ]
    tail_gain = c**d / mp.sqrt(mp.fsum(c ** (2 * j) for j in range(d + 1)))
    return [a / mp.sqrt(d + 1) for a in sizes[:r][::-1]], [a * tail_gain for a in sizes[r:]]


def success_by_ode(p, d, r, sigma, n):
    head, tail = snrs(p, d, r, sigma, n)
    means = np.array([float(mean) for mean in head if mean < 90])
    ordered = 1.0
    if len(means):

        def slope(z, below):
            change = np.exp(-((z - means) ** 2) / 2) / np.sqrt(2 * np.pi)
            change[1:] *= below[:-1]
            return change

        span = (0, means[-1] + 10)
        start = np.zeros(len(means))
        solved = solve_ivp(slope, span, start, "DOP853", rtol=1e-11, atol=1e-13, max_step=0.5)
        ordered = solved.y[-1, -1] * (2 if r == p else 1)
    return ordered * norm.cdf([float(min(x, 50)) for x in tail]).prod()


def error_by_mpmath(p, d, r, sigma, n):
    """For r ≤ 3, as one integral over the second coordinate."""
    head, tail = snrs(p, d, r, sigma, n)
    tail_is_right = mp.fprod(mp.ncdf(x) for x in tail)
    if r == 1:
        return 1 - mp.ncdf(head[0]) * tail_is_right
    first_is_negative = mp.ncdf(-head[0])

    def density(z):
        above = mp.ncdf(head[2] - z) if r == 3 else 1
        return mp.npdf(z - head[1]) * (mp.ncdf(z - head[0]) - first_is_negative) * above

    # Beyond 18 standard deviations lies less than 10⁻⁷⁰.
    cuts = mp.linspace(max(0, head[1] - 18), head[1] + 18, 7)
    ordered = mp.quad(density, cuts, method="gauss-legendre") * (2 if r == p else 1)
    return 1 - ordered * tail_is_right


def cell(p, d, r, sigma=1, n=1000):
    return fano_bounds(input_dim=p, depth=d, rank=r, sigma=sigma, n_samples=n).squeeze()


CLASSES = [(2, 1, 1), (2, 1, 2), (3, 1, 2), (3, 2, 3), (4, 1, 4), (5, 1, 3), (9, 2, 8), (12, 1, 2)]
CLASSES += [(16, 2, 8), (30, 3, 30), (70, 1, 69), (200, 20, 100), (900, 1000, 900)]


@pytest.mark.parametrize(("p", "d", "r"), CLASSES)
def test_error_and_its_half_way_point(p, d, r):
    needed = mp.mpf(10) ** cell(p, d, r, 3).log10_n_minimax.item()
    assert success_by_ode(p, d, r, 3, needed) == pytest.approx(0.5, abs=1e-9)
    sizes = {1, *(max(1, float(mp.nint(needed * f))) for f in (1e-4, 0.03, 0.4, 3, 9, 14, 40))}
    cube = cell(p, d, r, 3, sorted(sizes))
    success = np.array([success_by_ode(p, d, r, 3, n) for n in cube.n_samples.values])
    share = np.exp(cube.log_mean_count - cube.log_class_size).item()
    np.testing.assert_allclose(cube.minimax_error, 1 - success, rtol=0, atol=1e-9)
    np.testing.assert_allclose(cube.minimax_recovery_error, 1 - success * share, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("p", "d", "r"), [(3, 1, 3), (6, 1, 3), (14, 1, 12), (40, 1, 1)])
@pytest.mark.parametrize("sigma", [1e3, 1e7, 1e20])
def test_nearly_pure_noise(p, d, r, sigma):
    error = cell(p, d, r, sigma, 1).minimax_error.item()
    assert error == pytest.approx(1 - success_by_ode(p, d, r, sigma, 1), abs=1e-10)


@pytest.mark.parametrize(
    ("p", "d", "r", "n"),
    [
        (2, 1, 2, 700),
        (2, 1, 1, 1500),
        (3, 1, 3, 1100),
        (3, 1, 3, 1200),
        (3, 1, 3, 15_000),
        (3, 1, 2, 15_000),
        (4, 1, 3, 2400),
        (4, 1, 3, 30_000),
        (6, 2, 2, 2e6),
    ],
)
def test_tiny_errors_keep_their_digits(p, d, r, n):
    with mp.workdps(60):
        expected = float(error_by_mpmath(p, d, r, 1, n))
    assert 0 < expected < 1e-3
    assert cell(p, d, r, 1, n).minimax_error.item() == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("depth", [30, 1000])
def test_half_way_point_on_the_plateau_of_a_one_coordinate_tail(depth):
    """Here the error is within 2^−depth of ½ for many decades of n."""

    def imbalance(log10_n):
        (low, high), (tail,) = snrs(3, depth, 2, 1, mp.mpf(10) ** log10_n)
        head_error = mp.ncdf((low - high) / mp.sqrt(2)) + mp.ncdf(-low)
        return mp.log(head_error * 2 * mp.ncdf(tail) / mp.erf(tail / mp.sqrt(2)))

    found = cell(3, depth, 2).log10_n_minimax.item()
    assert imbalance(found - 1e-8) > 0 > imbalance(found + 1e-8)


def test_half_way_point_far_past_the_range_of_floats():
    needed = mp.mpf(10) ** cell(4096, 1000, 2048).log10_n_minimax.item()
    assert success_by_ode(4096, 1000, 2048, 1, needed) == pytest.approx(0.5, abs=1e-9)


def test_error_never_rises_with_n():
    sizes = {"start": 1, "stop": 1e12, "num": 2000, "scale": "log"}
    cube = fano_bounds(input_dim=[2, 5, 9], depth=[1, 3], rank=[1, 2, 4, 5, 9], n_samples=sizes)
    assert not (cube.minimax_error.diff("n_samples") > 1e-13).any()
    assert not (cube.minimax_error < cube.tight_fano_error).any()
