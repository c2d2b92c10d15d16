"""One data set at a time, against quadrature on the models with one hidden unit and one output.

Given the single entry a of A, everything is normal: z = (a, 1)·bᵀx + noise for a concept unit,
and z = a·bᵀx + noise for a tacit one. So only the integral over a needs a grid.
"""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp
from scipy.stats import norm

from learnbounds.families.pcbm.studies.posterior.simulate import (
    PosteriorSampler,
    measure,
    summarise_rows,
)
from learnbounds.samplers.lanes import LANES


class Exact:
    def __init__(self, truth, inputs, noise, prior_sd):
        self.truth, self.inputs, self.noise = truth, inputs, noise
        a, step = np.linspace(-7 * prior_sd, 7 * prior_sd, 801, retstep=True)
        self.loadings = np.column_stack([a, np.ones_like(a)][: len(truth)])
        self.gains = (self.loadings**2).sum(axis=1)
        self.observed = truth @ inputs + noise
        identity = np.eye(len(inputs))
        precision = self.gains[:, None, None] * (inputs @ inputs.T) + identity / prior_sd**2
        pull = self.loadings @ self.observed @ inputs.T
        self.covariance = np.linalg.inv(precision)
        self.mean = np.einsum("aij,aj->ai", self.covariance, pull)
        log_terms = norm.logpdf(a, scale=prior_sd) + np.log(step) + (pull * self.mean).sum(1) / 2
        log_terms -= np.linalg.slogdet(precision * prior_sd**2)[1] / 2
        self.free_energy = ((self.observed**2).sum() - (noise**2).sum()) / 2 - logsumexp(log_terms)
        self.shares = np.exp(log_terms - logsumexp(log_terms))

    def _given_a(self, x, z):
        """The mean and variance of bᵀx, the mean residual's squared norm, and its projection."""
        mean, variance = self.mean @ x, np.einsum("ip,aij,jp->ap", x, self.covariance, x)
        residual = z - self.loadings[:, :, None] * mean[:, None]
        return variance, (residual**2).sum(1), (self.loadings[:, :, None] * residual).sum(1)

    def _log_ratio(self, x, noise):
        """log q/p* at each column."""
        variance, squares, projection = self._given_a(x, self.truth @ x + noise)
        widening = 1 + variance * self.gains[:, None]
        log_density = -(squares - projection**2 * variance / widening + np.log(widening)) / 2
        return -(noise**2).sum(0) / 2 - logsumexp(log_density, axis=0, b=self.shares[:, None])

    @property
    def generalization_error(self):
        nodes, weights = hermegauss(20)
        dimensions = sum(self.truth.shape)
        points = np.reshape(np.meshgrid(*[nodes] * dimensions), (dimensions, -1))
        masses = np.prod(np.meshgrid(*[weights / weights.sum()] * dimensions), axis=0).ravel()
        return self._log_ratio(*np.split(points, [len(self.inputs)])) @ masses

    @property
    def waic_excess(self):
        variance, squares, projection = self._given_a(self.inputs, self.observed)
        spread = variance * self.gains[:, None]
        means = (squares + spread) / 2
        within = projection**2 * variance + spread**2 / 2
        functional_variance = self.shares @ (within + (means - self.shares @ means) ** 2)
        return (self._log_ratio(self.inputs, self.noise) + functional_variance).sum()


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("truth", "size", "prior_sd"),
    [
        ([[0.0]], 1, 1.0),
        ([[0.0]], 200, 1.0),
        ([[1.0]], 10, 2.0),
        ([[1.0]], 50, 0.4),
        ([[0.6, -0.8]], 1, 1.0),
        ([[0.6, -0.8]], 30, 1.0),
        ([[-1.0], [1.0]], 2, 1.5),
        ([[-1.0], [1.0]], 300, 1.0),
    ],
)
def test_every_estimate_matches_quadrature(truth, size, prior_sd):
    rng, truth = np.random.default_rng(size), np.array(truth)
    noise, inputs = (rng.normal(size=(length, size)) for length in truth.shape)
    exact = Exact(truth, inputs, noise, prior_sd)
    concepts = len(truth) - 1
    sampler = PosteriorSampler(1 - concepts, concepts, sweeps=200, chains=4, prior_sd=prior_sd)
    data = [summarise_rows(truth, inputs, noise, size, size)] * LANES
    runs = [measure(data, sampler, rng, rng) for _ in range(50)]
    error = exact.generalization_error
    for name, expected in {
        "free_energy": exact.free_energy,
        "generalization_error": error,
        "rlct_waic": (size * error + exact.waic_excess) / 2,
    }.items():
        values = np.concatenate([run[name] for run in runs])
        standard_error = values.std() / np.sqrt(len(values))
        assert values.mean() == pytest.approx(expected, abs=4 * standard_error), name
        assert standard_error < 0.02 * max(abs(expected), 1 / size if "error" in name else 1)
