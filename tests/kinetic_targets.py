"""Targets for the kinetic sampler in NumPy, whose answers are known."""

import math
from functools import partial

import numpy as np


class Separable:
    """A `Target` and its `Arrays`. `function` maps the weights to each one's loss and slope.

    Each row adds its own slope to that, and these sum to 0.
    """

    array = numpy = staticmethod(np.asarray)
    join = staticmethod(np.concatenate)
    dots = staticmethod(np.vecdot)
    tanh = staticmethod(np.tanh)
    chains = 4
    allows_batch_friction = False
    overhead_rows = 1
    loss = 0.0

    def __init__(self, function, dim, seed=0, row_slopes=None):
        self.function = function
        self.dim = dim
        self.arrays = self
        self.rng = np.random.default_rng(seed)
        self.row_slopes = np.zeros((2, dim)) if row_slopes is None else row_slopes
        self.n_rows = len(self.row_slopes)
        self.batch_sizes = []

    def normal(self, shape):
        return self.rng.normal(size=shape)

    def add_product(self, array, left, right):
        return array + left * right

    def compile(self, function):
        return partial(function, self)

    def rows_for(self, wanted):
        return min(max(8, math.ceil(wanted)), self.n_rows)

    def draw_rows(self, count):
        self.batch_sizes.append(count)
        starts = self.rng.integers(self.n_rows, size=(self.chains, 1))
        return None if count == self.n_rows else (starts + np.arange(count)) % self.n_rows

    def gradient(self, x, nbeta, rows, previous=None):
        values, slopes = self.function(x)
        noise = 0 if rows is None else self.row_slopes[rows].mean(1)
        return nbeta * (values + noise * x).sum(1), nbeta * (slopes + noise)

    def shared_row_losses(self, x, count):
        values, _ = self.function(x)
        return values.sum(1) + self.row_slopes[:count] @ x.T


def quadratic(curvatures, **options):
    return Separable(lambda x: (curvatures * x * x / 2, curvatures * x), len(curvatures), **options)


def gaussian_llc(curvatures, nbeta):
    return (nbeta * curvatures / (nbeta * curvatures + 1)).sum() / 2


def assert_friction_balances_noise(network, inputs, residuals, batch_size=20, batches=150):
    """`network` is a linear regression, with its weights as (inputs, outputs) and these residuals.

    At nβ = 1, a step back by a short `move` must add half the gradient's covariance times it.
    """
    n_rows = len(inputs)
    row_gradients = (inputs[:, :, None] * residuals[:, None, :]).reshape(n_rows, -1)
    covariance = np.cov(row_gradients.T) * (1 / batch_size - 1 / n_rows)
    move = np.random.default_rng(0).normal(size=network.dim) / 100
    x = network.model.array(np.zeros((network.chains, network.dim)))
    previous = x - network.model.array(move)
    added = []
    for _ in range(batches):
        rows = network.draw_rows(batch_size)
        _, plain = network.gradient(x, 1.0, rows)
        _, with_friction = network.gradient(x, 1.0, rows, previous)
        added.extend(network.model.numpy(with_friction - plain) @ move)
    se = np.std(added) / math.sqrt(len(added))
    expected = move @ covariance @ move / 2
    assert abs(np.mean(added) - expected) < 4 * se < expected / 8
