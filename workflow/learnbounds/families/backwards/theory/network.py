"""The backwards generative network of Yang and Honorio (eq. 19), for any weights."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from learnbounds.families.backwards.simulation.classifiers import (
    MAX_POINTS,
    RiskEstimate,
    classifier_risk,
    is_classifier,
)
from learnbounds.support.arguments import finite_array, positive, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# Two standard errors make 10⁻⁴.
_TOLERANCE = 5e-5
# Once a variance has shrunk by this share, log1p of its change is less accurate than a determinant.
_LARGE_SHRINKAGE = 0.5


class BackwardsNetwork:
    """y = ±1, z₀ ~ N(y·w₀, σ₀²I), z_ℓ ~ N(W_ℓ z_{ℓ−1}, σ_ℓ²I), and x is the last z.

    Parameters
    ----------
    w0 : vector
        The mean of z₀ when y = 1.
    layers : sequence of matrices
        W₁ … W_d, which may be rectangular.
    sigma : float or sequence of floats
        The noise's standard deviation: one for all layers, or the d + 1 values σ₀ … σ_d.

    Examples
    --------
    >>> network = BackwardsNetwork([1.0, 0.0], [[[0.0, 1.0], [1.0, 0.0]]])
    >>> network.mean.tolist(), network.covariance.tolist()
    ([0.0, 1.0], [[2.0, 0.0], [0.0, 2.0]])
    >>> BackwardsNetwork([1.0, 0.0], [[[1.0, 1.0]]], sigma=[1, 3])
    <BackwardsNetwork of widths 2 → 1, sigma=(1.0, 3.0)>
    """

    def __init__(
        self, w0: ArrayLike, layers: Sequence[ArrayLike], sigma: float | Sequence[float] = 1.0
    ) -> None:
        self.w0 = finite_array("w0", w0, 1)
        self.layers = tuple(finite_array(f"layers[{i}]", w, 2) for i, w in enumerate(layers))
        self.sigma = _checked_sigma(sigma, len(self.layers))
        self.widths = (len(self.w0), *(len(layer) for layer in self.layers))
        for index, layer in enumerate(self.layers):
            if layer.shape[1] != self.widths[index]:
                raise InputError(
                    f"layers[{index}]: it has {layer.shape[1]} columns; give "
                    f"{self.widths[index]}, the width of the layer before it"
                )

    def __repr__(self) -> str:
        widths = " → ".join(map(str, self.widths))
        return f"<BackwardsNetwork of widths {widths}, sigma={self.sigma}>"

    @property
    def sigmas(self) -> tuple[float, ...]:
        """σ₀ … σ_d, whether one was given or all."""
        return self.sigma if isinstance(self.sigma, tuple) else (self.sigma,) * len(self.widths)

    @cached_property
    def mean(self) -> Floats:
        """w = W_d⋯W₁w₀. Given y, the mean of x is y·w."""
        mean = self.w0
        for layer in self.layers:
            mean = layer @ mean
        return mean

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of x given y (Lemma 3.6), by S_ℓ = W_ℓ S_{ℓ−1} W_ℓᵀ + σ_ℓ²I."""
        first, *later = self.sigmas
        covariance = np.eye(self.widths[0])
        for layer, sigma in zip(self.layers, later, strict=True):
            covariance = layer @ covariance @ layer.T + (sigma / first) ** 2 * np.eye(len(layer))
        return first**2 * covariance

    def joint_precision(self) -> Floats:
        """The block-tridiagonal precision matrix of (z₀, …, z_d) given y (Lemma 3.5)."""
        edges = np.cumsum([0, *self.widths])
        to_noise = np.eye(edges[-1])
        for index, layer in enumerate(self.layers):
            start, middle, stop = edges[index : index + 3]
            to_noise[middle:stop, start:middle] = -layer
        to_noise /= np.repeat(self.sigmas, self.widths)[:, None]
        return to_noise.T @ to_noise

    def sample(
        self, n_samples: int, rng: np.random.Generator | int | None = None
    ) -> tuple[Floats, Floats]:
        """Inputs x, one to a row, and their labels y, drawn through every layer."""
        rng = np.random.default_rng(rng)
        labels = rng.choice(np.array([-1.0, 1.0]), whole("n_samples", n_samples))
        state = rng.normal(np.outer(labels, self.w0), self.sigmas[0])
        for layer, sigma in zip(self.layers, self.sigmas[1:], strict=True):
            state = rng.normal(state @ layer.T, sigma)
        return state, labels

    def log_prob(self, rows: tuple[Floats, Floats]) -> Floats:
        """The log density of each sample, given inputs and labels as `sample` returns them."""
        inputs, labels = rows
        root = np.linalg.cholesky(self.covariance)
        white = (inputs - np.outer(labels, self.mean)) @ np.linalg.inv(root).T
        constant = np.log(2) + np.log(np.sqrt(2 * np.pi) * np.diag(root)).sum()
        return -np.einsum("ij,ij->i", white, white) / 2 - constant

    def kl_divergence(self, other: "BackwardsNetwork") -> float:
        """The exact KL divergence of one sample (x, y), from this network to `other`."""
        if other.widths[-1] != self.widths[-1]:
            raise InputError(f"other: give a network whose x has {self.widths[-1]} dimensions")
        return self._kl_to_normal(other.mean, other.covariance)

    def kl_to_isotropic(self, tau: float) -> float:
        """The exact KL divergence to Q = N(0, τ²I) with a uniform label."""
        width = self.widths[-1]
        return self._kl_to_normal(np.zeros(width), positive("tau", tau) ** 2 * np.eye(width))

    def kl_to_isotropic_bound(self, tau: float) -> float:
        """Lemma A.8's bound on `kl_to_isotropic`, with its sum over all singular values.

        Where the layers' noise differs, W_ℓ counts as W_ℓ·σ_{ℓ−1}/σ_ℓ, and σ as σ_d.
        """
        sigmas = self.sigmas
        spectrum = np.zeros(1)
        for index, layer in enumerate(self.layers):
            scaled = layer * (sigmas[index] / sigmas[index + 1])
            spectrum = np.linalg.svd(scaled, compute_uv=False) ** 2 * (spectrum.max() + 1)
        width = self.widths[-1]
        ratio = (sigmas[-1] / positive("tau", tau)) ** 2
        spread = ratio * (width + spectrum.sum()) + self.mean @ self.mean / tau**2
        return float(spread - width * np.log(ratio) - width) / 2

    def prediction_risk(self, direction: Any = None) -> float:
        """The chance that a classifier mislabels a fresh sample of this network.

        For sign(vᵀx) it is P(y·vᵀx ≤ 0) = Φ(−vᵀw/√(vᵀΣv)) (eq. 12).

        Parameters
        ----------
        direction : vector, BackwardsNetwork or classifier, optional
            v, or a network whose mean is v; by default w itself. Or any classifier, which is
            scored by `estimate_risk` to a standard error of 5·10⁻⁵, with a warning if 2²⁴ points
            are not enough for that.

        Examples
        --------
        >>> network = BackwardsNetwork([1.0, 0.0], [])
        >>> round(network.prediction_risk([1, 1]), 3)
        0.24
        >>> round(network.prediction_risk(lambda x: x[:, 0] ** 3 + x[:, 1] ** 3), 3)
        0.24
        """
        if is_classifier(direction):
            risk, error = self.estimate_risk(direction)
            if error > _TOLERANCE:
                message = "this risk has a standard error of %.1e; estimate_risk can go further"
                logging.getLogger("learnbounds").warning(message, error)
            return risk
        if isinstance(direction, BackwardsNetwork):
            direction = direction.mean
        v = self.mean if direction is None else finite_array("direction", direction, 1)
        if v.shape != self.mean.shape:
            raise InputError(f"direction: give a vector of length {len(self.mean)}")
        if not v.any():
            return 1.0  # Eq. 12 counts a score of exactly 0 as an error.
        v = v / np.abs(v).max()
        return float(ndtr(-(v @ self.mean) / np.sqrt(v @ self.covariance @ v)))

    def estimate_risk(
        self,
        classifier: Any,
        tolerance: float = _TOLERANCE,
        max_points: int = MAX_POINTS,
        rng: np.random.Generator | int | None = 0,
    ) -> RiskEstimate:
        """Any classifier's risk, with its standard error. A linear model's is exact.

        Any other classifier is scored on fresh points. Labels are not drawn, since E[y | x] is
        known, and only the difference from a linear approximation of the classifier is sampled. A
        larger `tolerance` saves time with a slow classifier.

        Parameters
        ----------
        classifier : object with `predict`, or function
            It maps inputs, one to a row, to labels or scores. Those above 0 mean y = +1.
        tolerance : float
            Fresh points are scored until the standard error is this small.
        max_points : int
            Scoring also stops once about this many points are spent.
        rng : Generator or int
            The source of the points, or its seed.

        Examples
        --------
        >>> risk, error = BackwardsNetwork([1.0], []).estimate_risk(lambda x: x > 1)
        >>> round(risk, 3), error <= 5e-5
        (0.261, True)
        """
        if not is_classifier(classifier):
            raise InputError("classifier: give a function of the inputs, or a model with predict")
        return classifier_risk(
            self.mean,
            self.covariance,
            classifier,
            np.random.default_rng(rng),
            positive("tolerance", tolerance),
            max_points=whole("max_points", max_points, 1),
        )

    def bayes_risk(self) -> float:
        """The risk of the best classifier, sign(xᵀΣ⁻¹w)."""
        return float(ndtr(-np.sqrt(self.mean @ np.linalg.solve(self.covariance, self.mean))))

    def _kl_to_normal(self, mean: Floats, covariance: Floats) -> float:
        root = np.linalg.cholesky(covariance)
        shift = np.linalg.solve(root, self.mean - mean)
        # Whitening the difference keeps a small divergence from drowning in tr − p − log det.
        half = np.linalg.solve(root, self.covariance - covariance)
        excess = np.linalg.eigvalsh(np.linalg.solve(root, half.T))
        if excess.min() > -_LARGE_SHRINKAGE:
            return float(shift @ shift + (excess - np.log1p(excess)).sum()) / 2
        own_log_det = np.linalg.slogdet(self.covariance).logabsdet
        log_ratio = own_log_det - np.linalg.slogdet(covariance).logabsdet
        return float(shift @ shift + excess.sum() - log_ratio) / 2


def _checked_sigma(sigma: Any, depth: int) -> float | tuple[float, ...]:
    if isinstance(sigma, str) or not np.iterable(sigma):
        return positive("sigma", sigma)
    sigmas = tuple(positive(f"sigma[{index}]", value) for index, value in enumerate(sigma))
    if len(sigmas) != depth + 1:
        raise InputError(
            f"sigma: its length is {len(sigmas)}; give one number, or {depth + 1}: "
            "one for z₀ and one for each layer"
        )
    return sigmas
