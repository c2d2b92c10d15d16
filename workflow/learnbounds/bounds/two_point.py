"""Le Cam's bound: the exact error of the best test between two members, (1 − TV)/2.

With A(s) = ∫p^(1−s) q^s for one sample, that error is (1/2π)·∫₀^∞ Re[A(s)ⁿ / (s(1 − s))] dt
along s = c + it, for any c in (0, 1). For normal distributions A has a closed form.
The integral is good to about 10⁻⁴ of its value. Equal covariances need only Φ.

The bound is taken over the 8 pairs of least Bhattacharyya distance among the 256 of least KL
divergence. If all members share one covariance, those hold the best pair. Otherwise they may not,
and the result is still a lower bound.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log1p, ndtr

from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.support.arrays import Floats, Ints

# The exact error is computed for this many pairs, those of least Bhattacharyya distance.
_FINALISTS = 8
# The values of c that are tried. The one nearest the saddle point is used.
_CONTOURS = np.arange(1, 32) / 32
# The nodes are t = _UNIT·sinh(x). The unit is below the distance to the nearest pole.
_UNIT = 0.02
# x runs up to this, which takes t to 10¹².
_REACH = 32.0
# The spacing of x is refined through these values, until the integral settles.
_STEPS = 0.25 / 4.0 ** np.arange(6)
# It has settled when a refinement changes it by less than this share.
_SETTLED = 1e-7
# A refinement leaves out the nodes whose terms were under this share of the first.
_NEGLIGIBLE_TERM = 1e-12
# The exponential of a lower log is about to underflow, so the error is reported as 0.
_LOG_UNDERFLOW = -700
# Under this, a difference of log-determinants would be mostly rounding.
_CANCELLED = 1e-10
_BLOCK_VALUES = 1 << 20


def le_cam_errors(likelihoods: Likelihoods, pairs: Ints, n_samples: Floats) -> Floats:
    """The largest two-point error at each n, over those `pairs` that overlap most."""
    errors = np.zeros(len(n_samples))
    blocks = np.array_split(pairs, 1 + len(pairs) * likelihoods.matrix_size // _BLOCK_VALUES)
    distances = np.concatenate([_bhattacharyya(*_contrasts(likelihoods, b)) for b in blocks])
    finalists = pairs[np.argsort(distances)[:_FINALISTS]]
    for shift, change in zip(*_contrasts(likelihoods, finalists), strict=True):
        excess, axes = np.linalg.eigh(change)
        pair = NormalPair(axes.T @ shift[:, 0], excess)
        errors = np.maximum(errors, [pair.test_error(n) for n in n_samples])
    return errors


def _contrasts(likelihoods: Likelihoods, pairs: Ints) -> tuple[Floats, Floats]:
    """Return each pair's first mean, and its covariance less I, when the second is N(0, I)."""
    offsets = likelihoods.offsets(pairs[:, 0], pairs[:, 1])
    stretch = offsets[:, 1:, 1:]
    return offsets[:, 1:, :1], stretch + stretch.mT + stretch @ stretch.mT


def _bhattacharyya(shifts: Floats, changes: Floats) -> Floats:
    """Return −log A(½) of each pair. Where log-determinants would cancel, use the leading term."""
    identity = np.eye(changes.shape[-1])
    middle = identity + changes / 2
    log_det_first = np.linalg.slogdet(identity + changes).logabsdet
    logs = np.linalg.slogdet(middle).logabsdet / 2 - log_det_first / 4
    leading = (changes**2).sum(axis=(1, 2)) / 16
    separation = (shifts * np.linalg.solve(middle, shifts)).sum(axis=(1, 2)) / 8
    return separation + np.where(leading < _CANCELLED, leading, logs)


class NormalPair:
    """p = N(shift, I + diag(excess)) against q = N(0, I)."""

    def __init__(self, shift: Floats, excess: Floats) -> None:
        self._shift = shift
        self._excess = excess

    def test_error(self, n_samples: float) -> float:
        """The least mean error of a test between the two, given n samples."""
        if not self._excess.any():
            return float(ndtr(-np.sqrt(n_samples) * np.linalg.norm(self._shift) / 2))
        with np.errstate(over="ignore"):
            heights = n_samples * self._log_affinity(_CONTOURS) - np.log(_CONTOURS - _CONTOURS**2)
        if heights.min() < _LOG_UNDERFLOW:
            return 0.0
        # Through the saddle point nothing cancels, so a tiny error keeps its digits.
        contour = _CONTOURS[heights.argmin()]
        reach = _REACH
        error = np.inf
        for step in _STEPS:
            x = np.arange(step / 2, reach, step)
            s = contour + 1j * _UNIT * np.sinh(x)
            terms = np.exp(n_samples * self._log_affinity(s)) / (s * (1 - s)) * np.cosh(x)
            previous = error
            error = terms.real.sum() * _UNIT * step / (2 * np.pi)
            if abs(error - previous) <= _SETTLED * error:
                break
            reach = x[abs(terms) >= _NEGLIGIBLE_TERM * abs(terms[0])].max() + step
        return float(np.clip(error, 0, 0.5))

    def _log_affinity(self, s: NDArray[Any]) -> NDArray[Any]:
        """Return log A(s) for each s."""
        s = s[:, None]
        logs = log1p(s * self._excess) - s * log1p(self._excess)
        return -(logs + s * (1 - s) * self._shift**2 / (1 + s * self._excess)).sum(axis=1) / 2
