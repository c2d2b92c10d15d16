"""A linear regression with squared error. Its density is normal, so all its moments are known."""

import numpy as np

import learnbounds as lb


def linear(weights, inputs):
    return inputs @ weights["w"]


class Regression:
    """`n` rows of `dim` inputs of unequal scales, and some more rows that are held out.

    The weights lie `off` the least-squares fit in each coordinate.
    """

    def __init__(self, n, dim, held_out=5, off=0.0, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n + held_out, dim)) * np.logspace(0, -0.5, dim)
        y = x @ rng.normal(size=dim) + rng.normal(size=len(x))
        self.data = self.x, self.y = x[:n], y[:n]
        self.held_out = x[n:], y[n:]
        self.w = np.linalg.lstsq(self.x, self.y)[0] + off
        self.hessian = self.x.T @ self.x / n
        self.slope = self.x.T @ (self.x @ self.w - self.y) / n

    def call(self, function, **options):
        options = {"weights": {"w": self.w}, "progress": False} | options
        return function(linear, self.data, "squared_error", **options)

    def influence(self, **options):
        return self.call(lb.measure_influence, **{"queries": self.held_out} | options)

    def susceptibility(self, masks, **options):
        parts = {name: {"w": mask} for name, mask in masks.items()}
        return self.call(lb.measure_susceptibility, probes=self.held_out, parts=parts, **options)

    def normal(self, result, mask=None):
        """Return the mean and the covariance of w − w*, where the `mask` says what moves."""
        nbeta, gamma = float(result.nbeta), float(result.localization)
        moving = np.ix_(*[np.ones(len(self.w), bool) if mask is None else mask] * 2)
        covariance = np.zeros_like(self.hessian)
        precision = nbeta * self.hessian + gamma * np.eye(len(self.w))
        covariance[moving] = np.linalg.inv(precision[moving])
        return -nbeta * covariance @ self.slope, covariance

    def covariances(self, result, left, right):
        mean, covariance = self.normal(result)
        k = left[0] @ covariance @ right[0].T
        errors = [x @ (self.w + mean) - y for x, y in (left, right)]
        return np.outer(*errors) * k + k**2 / 2

    def exact_influence(self, result):
        return -self.covariances(result, self.held_out, self.data)

    def exact_fluctuation(self, result):
        mean, covariance = self.normal(result)
        k = ((self.x @ covariance) * self.x).sum(1)
        errors = self.x @ (self.w + mean) - self.y
        return result.nbeta / 2 * np.mean(errors**2 * k + k**2 / 2)

    def exact_susceptibility(self, result, mask):
        """φ and L − ℓ are quadratic in w − w*, and are given by their Hessians and slopes."""

        def mean_of(hessian, slope, mean, covariance):
            return slope @ mean + (mean @ hessian @ mean + np.trace(hessian @ covariance)) / 2

        part, whole = self.normal(result, mask), self.normal(result)
        mean, covariance = part
        values = []
        for x, y in zip(*self.held_out, strict=True):
            hessian, slope = self.hessian - np.outer(x, x), self.slope - (x @ self.w - y) * x
            with_phi = np.trace(self.hessian @ covariance @ hessian @ covariance) / 2
            with_phi += (self.hessian @ mean + self.slope) @ covariance @ (hessian @ mean + slope)
            shift = mean_of(hessian, slope, *part) - mean_of(hessian, slope, *whole)
            values.append(with_phi + mean_of(self.hessian, self.slope, *part) * shift)
        return np.array(values)
