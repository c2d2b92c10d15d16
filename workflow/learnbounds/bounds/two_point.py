"""Le Cam's bound: the exact error of the best test between two members, (1 − TV)/2.

With A(s) = ∫p^(1−s) q^s for one sample, that error is (1/2π)·∫₀^∞ Re[A(s)ⁿ / (s(1 − s))] dt
along s = c + it, for any c in (0, 1). For normal distributions A has a closed form.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log1p, ndtr

from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.support.arrays import Floats, Ints

_FINALISTS = 8
_CONTOURS = np.arange(1, 32) / 32
# The nodes are t = _UNIT·sinh(x), up to 10¹². The unit is below the nearest pole's distance.
_UNIT, _REACH = 0.02, 32.0
_STEPS = 0.25 / 4.0 ** np.arange(6)
_SETTLED = 1e-7
_UNDERFLOW = -700
_BLOCK_VALUES = 1 << 20


def le_cam_errors(likelihoods: Likelihoods, pairs: Ints, n_samples: Floats) -> Floats:
    """The largest two-point error at each n, over those `pairs` that overlap most."""
    errors = np.zeros(len(n_samples))
    blocks = np.array_split(pairs, 1 + len(pairs) * likelihoods.roots[0].size // _BLOCK_VALUES)
    distances = np.concatenate([_bhattacharyya(*_contrasts(likelihoods, b)) for b in blocks])
    finalists = pairs[np.argsort(distances)[:_FINALISTS]]
    for shift, change in zip(*_contrasts(likelihoods, finalists), strict=True):
        excess, axes = np.linalg.eigh(change)
        pair = NormalPair(axes.T @ shift[:, 0], excess)
        errors = np.maximum(errors, [pair.test_error(n) for n in n_samples])
    return errors


def _contrasts(likelihoods: Likelihoods, pairs: Ints) -> tuple[Floats, Floats]:
    """The first member's mean, and its covariance less I, where the second is N(0, I)."""
    offsets = likelihoods.offsets(pairs[:, 0], pairs[:, 1])
    stretch = offsets[:, 1:, 1:]
    return offsets[:, 1:, :1], stretch + stretch.mT + stretch @ stretch.mT


def _bhattacharyya(shifts: Floats, changes: Floats) -> Floats:
    """−log A(½) of each pair. Where log-determinants would cancel, its leading term."""
    identity = np.eye(changes.shape[-1])
    middle = identity + changes / 2
    logs = np.linalg.slogdet(middle)[1] / 2 - np.linalg.slogdet(identity + changes)[1] / 4
    leading = (changes**2).sum(axis=(1, 2)) / 16
    separation = (shifts * np.linalg.solve(middle, shifts)).sum(axis=(1, 2)) / 8
    return separation + np.where(leading < 1e-10, leading, logs)


class NormalPair:
    """p = N(shift, I + diag(excess)) against q = N(0, I)."""

    def __init__(self, shift: Floats, excess: Floats) -> None:
        self._shift, self._excess = shift, excess

    def test_error(self, n_samples: float) -> float:
        """The least mean error of a test between the two, given n samples."""
        if not self._excess.any():
            return float(ndtr(-np.sqrt(n_samples) * np.linalg.norm(self._shift) / 2))
        with np.errstate(over="ignore"):
            heights = n_samples * self._log_affinity(_CONTOURS) - np.log(_CONTOURS - _CONTOURS**2)
        if heights.min() < _UNDERFLOW:
            return 0.0
        # Through the saddle point nothing cancels, so a tiny error keeps its digits.
        contour, reach, error = _CONTOURS[heights.argmin()], _REACH, np.inf
        for step in _STEPS:
            x = np.arange(step / 2, reach, step)
            s = contour + 1j * _UNIT * np.sinh(x)
            terms = np.exp(n_samples * self._log_affinity(s)) / (s * (1 - s)) * np.cosh(x)
            previous, error = error, terms.real.sum() * _UNIT * step / (2 * np.pi)
            if abs(error - previous) <= _SETTLED * error:
                break
            reach = x[abs(terms) >= 1e-12 * abs(terms[0])].max() + step
        return float(np.clip(error, 0, 0.5))

    def _log_affinity(self, s: NDArray[Any]) -> NDArray[Any]:
        s = s[:, None]
        logs = log1p(s * self._excess) - s * log1p(self._excess)
        return -(logs + s * (1 - s) * self._shift**2 / (1 + s * self._excess)).sum(axis=1) / 2
