"""What the chains say: the mean energy, its error, what speaks against it, and its limit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from learnbounds.samplers.diagnostics import diagnose
from learnbounds.samplers.kinetic.kernel import Block
from learnbounds.support.arrays import Floats

# A check fails if it is off by more than chance allows, and by enough to matter. These are the
# shares that matter: of the estimate, and for the virial of the number of weights.
_DRIFT, _SPREAD, _STEP_SHIFT, _VIRIAL = 0.01, 0.02, 0.03, 0.02
# Chains that have not had the time to cross the flat directions differ more.
_MAX_RHAT, _MAX_BRIEF_RHAT = 1.15, 1.5
# Halving the step and the minibatches' variance leaves a quarter of the bias: a third of the shift.
_BIAS_PER_SHIFT = 1 / 3
# A flat curve changes by less than this share over two decades.
_FLAT = 0.03
# For the limit: the ratios of one decade's rise to the last that are tried; how far a point may
# lie off the law, as a share of its distance from the top; and the error of what is extrapolated.
_RATIOS, _MISFIT, _REMAINDER = np.linspace(0.2, 0.72, 53), 0.02, 0.15
# The first decades rise faster. This share of the whole rise, give or take as much, dies away by
# this ratio a decade. Without it, deep networks read low by up to three standard errors.
_EARLY_SHARE, _EARLY_RATIO = 0.3, 0.2
_FITTED_POINTS, _MAX_MISFIT = 4, 10


@dataclass(frozen=True)
class Estimate:
    """The mean energy at one nβ. Tolerances are shares of `scale`, which is above 0 if llc is 0.

    `too_coarse` says that the `fault` calls for a shorter step, not a longer run.
    """

    llc: float
    se: float
    scale: float
    fault: str = ""
    too_coarse: bool = False

    def checked_by(self, coarse: "Estimate") -> "Estimate":
        """With the bias that a run at twice the step shows, in its error or as its fault."""
        shift, chance = abs(self.llc - coarse.llc), math.hypot(self.se, coarse.se)
        bias = _BIAS_PER_SHIFT * math.sqrt(max(0, shift**2 - chance**2))
        widened = replace(self, se=math.hypot(self.se, bias))
        if self.fault or shift <= max(_STEP_SHIFT * self.scale, 2.5 * chance):
            return widened
        move = f"from {coarse.llc:.4g} to {self.llc:.4g}"
        fault = f"the result moves with the step or the batch size, {move}"
        return replace(widened, fault=fault, too_coarse=True)


def scale_of(blocks: Sequence[Block]) -> float:
    """The mean energy's size, or twice the energy's spread if that is more."""
    energy = np.concatenate([block.energy for block in blocks], axis=1)
    centred = energy - energy.mean()
    # Neighbouring steps share the energy, but not the minibatch's error.
    variance = max(0, np.mean(centred[:, 1:] * centred[:, :-1]))
    return float(max(abs(energy.mean()), 2 * math.sqrt(variance), 1e-3))


def estimate(blocks: Sequence[Block], dim: int, brief: bool) -> Estimate:
    """From at least eight blocks."""
    energy = np.array([block.energy.mean(1) - block.heat for block in blocks]).T
    virial = np.array([block.virial.mean(1) - 2 * block.heat for block in blocks]).T
    scale = scale_of(blocks)
    se, rhat = _standard_error(energy), float(diagnose(energy).rhat)

    early, late = (part.mean() for part in np.array_split(energy, 2, axis=1))
    quarters = np.array([part.mean(1) for part in np.array_split(virial, 4, axis=1)])
    virial_se = quarters.std(ddof=1) / math.sqrt(quarters.size)
    # Without the trend, so that a drift does not excuse itself.
    time = np.linspace(-1, 1, len(blocks))
    halves_se = 2 * _standard_error(energy - time * (energy.mean(0) @ time) / (time @ time))
    means, fault, hot = energy.mean(1), "", False
    if abs(late - early) > max(_DRIFT * scale, 3 * halves_se):
        fault = f"the chains still drift, from {early:.4g} to {late:.4g}"
    elif rhat > (_MAX_BRIEF_RHAT if brief else _MAX_RHAT) and means.std(ddof=1) > _SPREAD * scale:
        fault = f"the chains disagree, from {means.min():.4g} to {means.max():.4g}"
    elif abs(virial.mean() - dim) > max(_VIRIAL * dim, 4 * virial_se):
        fault = f"the virial check fails: E[(w − w*)·∇U] is {virial.mean() / dim:.3g} times d"
        hot = bool(virial.mean() > dim)
    return Estimate(float(energy.mean()), se, scale, fault, hot)


def _standard_error(traces: Floats) -> float:
    ess = float(diagnose(traces).ess)
    # A short run's own mean hides some of its variance.
    return float(traces.std()) / math.sqrt(max(ess - 4, ess / 3))


def is_flat(points: Sequence[Estimate]) -> bool:
    """Whether the last point is no other than those before it."""
    *earlier, top = points
    return all(abs(top.llc - point.llc) <= _FLAT * top.scale for point in earlier)


def limit_of(points: Sequence[Estimate]) -> Estimate:
    """Where estimates a decade apart end, if each rise is a fixed share of the one before.

    The curve nears λ like a power of nβ, which is −1/6 for five linear layers. That is too slow to
    wait for. Each ratio gives a line to fit, and the limits are averaged by their likelihood.
    """
    points = points[-_FITTED_POINTS:]
    top, before = points[-1], points[-2]
    values = np.array([point.llc for point in points])
    errors = np.hypot([point.se for point in points], _MISFIT * (top.llc - values))
    early = _EARLY_SHARE * (top.llc - values[0]) * _EARLY_RATIO ** np.arange(len(values))
    covariance = np.diag(errors**2 + (1e-3 * top.scale) ** 2) + np.outer(early, early)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    targets = whitening @ (values + early)
    limits, variances, misfits = np.zeros((3, len(_RATIOS)))
    for index, ratio in enumerate(_RATIOS):
        design = whitening @ np.stack([np.ones(len(values)), ratio ** np.arange(len(values))], 1)
        solver = np.linalg.pinv(design)
        line = solver @ targets
        limits[index], variances[index] = line[0], solver[0] @ solver[0]
        misfits[index] = ((design @ line - targets) ** 2).sum()
    chances = np.exp((misfits.min() - misfits) / 2)
    limit = float(np.average(limits, weights=chances))
    variance = np.average(variances + (limits - limit) ** 2, weights=chances)
    se = math.sqrt(variance * max(1, misfits.min() / 2) + (_REMAINDER * (limit - top.llc)) ** 2)
    # A fall is the start of a descent to lower loss, and a bad fit that of another rise.
    falls = before.llc - top.llc > max(_DRIFT * top.scale, 2.5 * math.hypot(top.se, before.se))
    fault = "the curve is not flat" * bool(falls or misfits.min() > _MAX_MISFIT)
    return Estimate(limit, se, top.scale, fault)
