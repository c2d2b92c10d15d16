"""The n at which the best decoder's mean excess risk falls to a target, at any size of network."""

from typing import Annotated, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from learnbounds.engine.axes.kinds import Number
from learnbounds.engine.randomness.streams import random_stream
from learnbounds.engine.section import Seed, StrictModel
from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.support.arguments import plain_seed
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# Entry k of w₀ holds 2^−k of its squared norm. Later ones than this are too small to move a risk,
# though in the head their noise still competes for the large magnitudes.
_LEADING = 28
_SLOPE_STEP = 0.1
# A small excess can come from rare, costly errors, and enough of them must be seen.
_TRIALS_PER_TARGET, _TRIALS = 40, (4000, 100_000)


class DecoderTrials:
    """The noise of many sample means, decoded at any n. The cost is free of the network's size."""

    def __init__(self, model: RiskModel, trials: int, rng: np.random.Generator) -> None:
        self._head = min(model.rank, _LEADING)
        self._mean = np.exp2(model.log2_mean[:_LEADING])
        variance = model.variance[:_LEADING]
        self._unit_snr = self._mean / np.sqrt(variance) / model.sigma
        self._spread = model.sigma * np.sqrt(variance @ self._mean**2)
        self._noise = rng.standard_normal((trials, len(self._mean)))
        self._rivals = _largest_magnitudes(model.rank - self._head, trials, rng)

    def excess_risks(self, log10_n: float) -> Floats:
        """Of each trial. By symmetry, the truth is the member with w₀'s own order and signs."""
        observed = self._unit_snr * 10 ** (log10_n / 2) + self._noise
        mean, head = self._mean, self._head
        order = np.argsort(-np.hstack([abs(observed[:, :head]), self._rivals]), axis=1)[:, :head]
        signed = np.copysign(mean, observed)
        # Magnitude k goes to the head's k-th largest entry. A rival's own mean counts as 0.
        met = np.take_along_axis(np.hstack([signed[:, :head], 0 * self._rivals]), order, axis=1)
        signal = met @ mean[:head] + signed[:, head:] @ mean[head:]
        return ndtr(-signal / self._spread) - ndtr(-(mean @ mean) / self._spread)


def log10_need(model: RiskModel, target: float, seed: int) -> tuple[float, float]:
    """log₁₀ of the real n ≥ 1 that reaches `target`, and its standard error."""
    trials = int(np.clip(_TRIALS_PER_TARGET / target, *_TRIALS))
    place = (model.input_dim, model.depth, model.rank, model.sigma)
    drawn = DecoderTrials(model, trials, random_stream(seed, "decoder need", *place))

    def surplus(log10_n: float) -> float:
        return float(drawn.excess_risks(log10_n).mean()) - target

    if surplus(0) <= 0:
        return 0.0, 0.0
    high = 2.0
    while surplus(high) > 0:
        high += 2
    root = brentq(surplus, high - 2, high, xtol=1e-4)
    slope = (surplus(root - _SLOPE_STEP) - surplus(root + _SLOPE_STEP)) / (2 * _SLOPE_STEP)
    error = drawn.excess_risks(root).std(ddof=1) / np.sqrt(trials)
    return root, float(error / slope) if slope > 0 else np.nan


def _largest_magnitudes(count: int, trials: int, rng: np.random.Generator) -> Floats:
    """The leading order statistics of `count` values of |N(0, 1)|, from exponential spacings."""
    left = count - np.arange(min(count, _LEADING))
    log_below = -np.cumsum(rng.standard_exponential((trials, len(left))) / left, axis=1)
    return -ndtri(-np.expm1(log_below) / 2)


class SampleNeed(NamedTuple):
    """A target, log₁₀ of the sample size that reaches it, and the standard error of that log."""

    target_excess: float
    log10_n_for_excess: float
    log10_n_for_excess_se: float


class _Arguments(StrictModel):
    input_dim: Annotated[int, Number(2, 10**6, whole=True)]
    depth: Annotated[int, Number(1, 10**6, whole=True)]
    rank: Annotated[int, Number(1, 10**6, whole=True)]
    sigma: Annotated[float, Number(1e-100, 1e100)]
    target_excess: Annotated[float, Number(1e-4, 0.5)]
    seed: Seed


def samples_for_excess(
    input_dim: int,
    depth: int,
    rank: int,
    sigma: float = 1.0,
    target_excess: float = 0.01,
    seed: int | np.random.Generator = 0,
) -> SampleNeed:
    """The n at which the best decoder's mean excess risk over `true_risk` falls to a target.

    It is simulated, to a few percent, at a cost that is free of the size. It is 0, for n = 1, where
    one sample is enough, as when the noise is so large that every classifier is near chance.

    Parameters
    ----------
    input_dim, depth, rank, sigma
        The hard class: p, d and r ≤ p up to 10⁶, and σ.
    target_excess : float
        From 10⁻⁴ to 0.5. The `risk` study reaches smaller ones.
    seed : int or Generator
        It decides the draws.

    Examples
    --------
    >>> round(10 ** samples_for_excess(16, 2, 8).log10_n_for_excess, -2)
    200.0
    """
    seed = plain_seed(seed)
    given = _Arguments.parse(locals())
    if given.rank > given.input_dim:
        raise InputError(f"rank: {given.rank} is not possible; give rank ≤ input_dim")
    model = RiskModel(given.input_dim, given.depth, given.rank, given.sigma)
    return SampleNeed(given.target_excess, *log10_need(model, given.target_excess, given.seed))
