"""The valley move leaves its density unchanged: exact draws stay exact, kind of step by kind."""

from types import SimpleNamespace

import numpy as np
import pytest

from learnbounds.samplers.general import valley_kernels as kernels
from learnbounds.samplers.general.target import Particles, Prior
from learnbounds.samplers.general.valley_move import ValleyMove

T = 1e12
SQUARE = SimpleNamespace(values=lambda w: w * w, slopes=lambda w: 2 * w[:, :, None])
CUSP = SimpleNamespace(
    values=lambda w: w[:, :1] ** 2 - w[:, 1:] * w[:, 1:] ** 2,
    slopes=lambda w: np.stack([2 * w[:, :1], -3 * w[:, 1:] ** 2], axis=1),
)


def charts(count, dim, size, relative=False):
    anchor = np.zeros((count, dim))
    return kernels.Charts(np.full(count, size), np.full(count, relative), anchor, np.ones(count))


def after_moves(model, weights, size, relative, statistic, moves):
    """The statistic of each particle, averaged over the later moves, and the share that moved."""
    rng, particles = np.random.default_rng(1), Particles(model, weights.copy())
    move = ValleyMove(model, Prior.normal(np.zeros(weights.shape[1]), 1.0))
    trace = []
    for _ in range(moves):
        move.step_in(charts(*weights.shape, size, relative), particles, T, rng)
        trace.append(statistic(particles))
    return np.mean(trace[moves // 3 :], axis=0), (particles.weights != weights).any(axis=1).mean()


@pytest.mark.parametrize(("size", "relative"), [(0.1, False), (1.0, True)])
def test_the_energy_of_a_square_stays_gamma(size, relative):
    rng = np.random.default_rng(0)
    weights = (2 * rng.gamma(0.25, size=(10_000, 1)) / T) ** 0.25 * rng.choice([-1, 1], (10_000, 1))
    energies, moved = after_moves(SQUARE, weights, size, relative, lambda p: p.energies(T), 24)
    assert moved > 0.5
    assert abs(energies.mean() - 0.25) < 4 * energies.std() / 100


@pytest.mark.calibration
@pytest.mark.parametrize(("size", "relative"), [(0.1, False), (0.5, True)])
def test_the_tip_of_a_cusp_keeps_its_mass(size, relative):
    # Importance sampling in y and r = x² − y³.
    rng, draws, count = np.random.default_rng(0), 1_000_000, 3000
    y = rng.choice([-1, 1], draws) * np.exp(rng.uniform(-12, 1.5, draws))
    squares = y * y * y + rng.standard_normal(draws) / T**0.5
    x, y = squares[squares > 0] ** 0.5, y[squares > 0]
    density = abs(y) / x * np.exp(-(x**2 + y**2) / 2)
    chosen = rng.choice(len(y), count, p=density / density.sum())
    weights = np.column_stack([x[chosen] * rng.choice([-1, 1], count), y[chosen]])

    def at_tip(particles):
        return np.hypot(*(particles.weights / [1e-3, 1e-2]).T) < 1

    shares, moved = after_moves(CUSP, weights, size, relative, at_tip, 60)
    change = shares - at_tip(Particles(CUSP, weights))
    assert moved > 0.5
    assert abs(change.mean()) < 4 * change.std() / count**0.5


@pytest.mark.parametrize(("dim", "residuals"), [(1, 3), (7, 2), (11, 13)])
def test_the_factorisation_is_lapacks(dim, residuals):
    rng = np.random.default_rng(0)
    slopes, rows = rng.standard_normal((1, dim, residuals)), np.arange(1)
    frames = kernels.Frames(slopes * 0, np.zeros((1, dim, dim)), np.zeros(1), np.zeros((1, dim)))
    weights, values = np.zeros((1, dim)), np.zeros((1, residuals))
    far = np.full(dim, np.inf)
    density = kernels.Density(6.0, np.zeros(dim), sd=1.0, radius=np.inf, low=-far, high=far)
    kernels.fill_frames(
        frames, rows, weights, values, slopes, charts(1, dim, 0.5), density, np.empty(residuals)
    )
    q, r = np.linalg.qr(np.vstack([np.eye(dim), 3 * slopes[0].T]))
    signs = np.sign(np.diag(r))
    assert pytest.approx(signs[:, None] * r) == frames.triangle[0].T
    assert frames.log_det[0] == pytest.approx(np.linalg.slogdet(r)[1])
    vector = rng.standard_normal(dim + residuals)
    top = vector[None, :dim].copy()
    kernels.project_steps(frames, rows, top, vector[None, dim:].copy())
    assert top[0] == pytest.approx(signs * (q.T @ vector))
