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

# Only this many of the largest entries of w₀ are simulated. Entry k holds 2^−k of its squared norm,
# so the rest hold 4·10⁻⁹, too little to move a risk. In the head their noise still competes for the
# large magnitudes, so the largest of that noise is drawn directly.
_LEADING = 28
# A small excess can come from rare, costly errors, and enough of them must be seen. So the number
# of trials is this over the target, within the two limits below.
_TRIALS_TIMES_TARGET = 40
_FEWEST_TRIALS = 4000
_MOST_TRIALS = 100_000
# These three are in log₁₀ n: the step that brackets the root, its tolerance, and the step for the
# slope that turns the error of the risk into one of n.
_BRACKET_STEP = 2.0
_ROOT_TOLERANCE = 1e-4
_SLOPE_STEP = 0.1


class DecoderTrials:
    """Draws the noise of many sample means once, and decodes them at any n.

    The cost does not depend on the network's size.
    """

    def __init__(self, model: RiskModel, trials: int, rng: np.random.Generator) -> None:
        self._head = min(model.rank, _LEADING)
        self._mean = np.exp2(model.log2_mean[:_LEADING])
        variance = model.variance[:_LEADING]
        self._unit_snr = self._mean / np.sqrt(variance) / model.sigma
        self._spread = model.sigma * np.sqrt(variance @ self._mean**2)
        self._noise = rng.standard_normal((trials, len(self._mean)))
        # The head's entries past the leading ones are pure noise, and rival them for a magnitude.
        self._rivals = _largest_magnitudes(model.rank - self._head, trials, rng)

    def excess_risks(self, log10_n: float) -> Floats:
        """Return each trial's excess risk. By symmetry, the truth has w₀'s own order and signs."""
        mean = self._mean
        head = self._head
        observed = self._unit_snr * 10 ** (log10_n / 2) + self._noise
        # The decoder gives magnitude k to the head's k-th largest observed entry.
        magnitudes = np.hstack([abs(observed[:, :head]), self._rivals])
        order = np.argsort(-magnitudes, axis=1)[:, :head]
        # A true entry counts against the signal if its sign is decoded wrongly. A rival's is 0.
        signed = np.copysign(mean, observed)
        true_entries = np.hstack([signed[:, :head], np.zeros_like(self._rivals)])
        matched = np.take_along_axis(true_entries, order, axis=1)
        signal = matched @ mean[:head] + signed[:, head:] @ mean[head:]
        return ndtr(-signal / self._spread) - ndtr(-(mean @ mean) / self._spread)


def log10_need(model: RiskModel, target: float, seed: int) -> tuple[float, float]:
    """log₁₀ of the real n ≥ 1 that reaches `target`, and its standard error."""
    trials = int(np.clip(_TRIALS_TIMES_TARGET / target, _FEWEST_TRIALS, _MOST_TRIALS))
    drawn = DecoderTrials(model, trials, random_stream(seed, "decoder need", *model.coordinates))

    def surplus(log10_n: float) -> float:
        return float(drawn.excess_risks(log10_n).mean()) - target

    if surplus(0) <= 0:
        return 0.0, 0.0
    high = _BRACKET_STEP
    while surplus(high) > 0:
        high += _BRACKET_STEP
    root = brentq(surplus, high - _BRACKET_STEP, high, xtol=_ROOT_TOLERANCE)
    slope = (surplus(root - _SLOPE_STEP) - surplus(root + _SLOPE_STEP)) / (2 * _SLOPE_STEP)
    error = drawn.excess_risks(root).std(ddof=1) / np.sqrt(trials)
    return root, float(error / slope) if slope > 0 else np.nan


def _largest_magnitudes(count: int, trials: int, rng: np.random.Generator) -> Floats:
    """The leading order statistics of `count` values of |N(0, 1)|, from exponential spacings."""
    left = count - np.arange(min(count, _LEADING))
    log_below = -np.cumsum(rng.standard_exponential((trials, len(left))) / left, axis=1)
    return -ndtri(-np.expm1(log_below) / 2)


class SampleNeed(NamedTuple):
    """The sample size at which the best decoder reaches an excess risk.

    Attributes
    ----------
    target_excess
        The mean excess risk to be reached.
    log10_n_for_excess, log10_n_for_excess_se
        log₁₀ of the sample size that reaches it, and the standard error of that log.
    """

    target_excess: float
    log10_n_for_excess: float
    log10_n_for_excess_se: float


class _NeedArguments(StrictModel):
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

    The result is log₁₀ n. It is simulated to a few percent, at a cost that does not depend on the
    network's size. It is 0 where one sample is enough, as when the noise is so large that every
    classifier is near chance.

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
    given = _NeedArguments.parse(
        {
            "input_dim": input_dim,
            "depth": depth,
            "rank": rank,
            "sigma": sigma,
            "target_excess": target_excess,
            "seed": plain_seed(seed),
        }
    )
    if given.rank > given.input_dim:
        raise InputError(f"rank: {given.rank} is not possible; give rank ≤ input_dim")
    model = RiskModel(given.input_dim, given.depth, given.rank, given.sigma)
    return SampleNeed(given.target_excess, *log10_need(model, given.target_excess, given.seed))
