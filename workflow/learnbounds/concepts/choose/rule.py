"""sBIC (Drton and Plummer 2017), and the rule that joins it with held-out errors into a choice."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from learnbounds.concepts.choose.noise_floor import rank_above_noise, shuffle_test
from learnbounds.concepts.fit.splits import clearly_positive, total_error
from learnbounds.families.pcbm.theory.rlct import pcbm_generic
from learnbounds.support.arrays import Floats

# With both, a spare unit seldom wins: benchmarks/selection_accuracy.py counts how often.
_LEAST_NATS, _STANDARD_ERRORS = 1.0, 1.5
# One-sided. Noise passes far less often than this allows, since a fit to noise predicts worse.
_CONFIDENCE = 0.95
# Over more parts than this, which are then small, the log of a loss would favour a bold fit.
_FEW_PARTS = 10


class Criteria(NamedTuple):
    """One value for each number of tacit units, from 0 up. Larger is better, except for λ."""

    rlct: Floats
    bic: Floats
    sbic: Floats
    posterior: Floats


def information_criteria(
    log_likelihood: Floats, n_samples: int, inputs: int, outputs: int, concepts: int
) -> Criteria:
    """BIC, sBIC and the posterior of models with 0, 1, … tacit units.

    With (λᵢⱼ, mᵢⱼ) the coefficient of i units when j are true, and
    Lᵢⱼ = exp(ℓᵢ)·n^(−λᵢⱼ)·(log n)^(mᵢⱼ−1), sBICᵢ is log Lᵢ for the positive root of
    Σ_{j≤i} (Lᵢ − Lᵢⱼ)·Lⱼ = 0.

    Notes
    -----
    Every step stays in logs, so the ℓᵢ may differ by any amount. A constant added to them is
    added to both criteria; leave a large one out to keep the posterior's digits.
    """
    log_n = math.log(n_samples)
    rlct, bic, sbic = np.empty((3, len(log_likelihood)))
    for tacit, fit in enumerate(log_likelihood):
        rlcts, multiplicities = pcbm_generic(inputs, outputs, tacit, concepts, np.arange(tacit + 1))
        evidence = fit - rlcts * log_n + (multiplicities - 1) * math.log(log_n)
        rlct[tacit], bic[tacit] = rlcts[-1], evidence[-1]
        sbic[tacit] = _log_root(evidence, sbic[:tacit]) if tacit else evidence[0]
    weights = np.exp(sbic - sbic.max())
    return Criteria(rlct, bic, sbic, weights / weights.sum())


def _log_root(evidence: Floats, smaller: Floats) -> float:
    """log L for L² + bL − c = 0, given log Lᵢⱼ for j ≤ i and log Lⱼ for j < i."""
    log_own, log_total = float(evidence[-1]), float(np.logaddexp.reduce(smaller))
    # c is the total of the Lⱼ times this weighted mean of the Lᵢⱼ.
    log_mean = float(np.logaddexp.reduce(evidence[:-1] + (smaller - log_total)))
    log_sqrt_c = (log_mean + log_total) / 2
    scale = max(log_own, log_total, log_sqrt_c)
    b = math.exp(log_total - scale) - math.exp(log_own - scale)
    log_half_sum = math.log((abs(b) + math.hypot(b, 2 * math.exp(log_sqrt_c - scale))) / 2)
    if b <= 0:
        return scale + log_half_sum
    # The usual formula cancels here, so divide the roots' product by the other root.
    return log_mean + (log_total - scale) - log_half_sum


@dataclass(frozen=True)
class Evidence:
    """What the likelihood says of each number of tacit units.

    `relative` is the log-likelihood less `full`, that of the largest model, and so are the
    criteria. `full` is added last, so that its size costs the choice no digits.
    """

    full: float
    relative: Floats
    criteria: Criteria
    gain: Floats
    noise_floor: Floats

    @classmethod
    def of(
        cls, full: float, relative: Floats, floor: Floats, n_samples: int, shape: tuple[int, ...]
    ) -> "Evidence":
        """`shape` counts the inputs, the free outputs and the concepts."""
        criteria = information_criteria(relative, n_samples, *shape)
        return cls(full, relative, criteria, np.diff(relative), floor)

    @property
    def best_sbic(self) -> int:
        return int(self.criteria.sbic.argmax())

    @property
    def above_noise(self) -> int:
        return rank_above_noise(self.gain, self.noise_floor)

    def fields(self) -> dict[str, Any]:
        """Its part of a `Selection`."""
        return {
            "log_likelihood": self.full + self.relative,
            "rlct": self.criteria.rlct,
            "bic": self.full + self.criteria.bic,
            "sbic": self.full + self.criteria.sbic,
            "posterior": self.criteria.posterior,
            "best_sbic": self.best_sbic,
            "best_bic": int(self.criteria.bic.argmax()),
            "gain": self.gain,
            "noise_floor": self.noise_floor,
            "above_noise": self.above_noise,
        }


def no_evidence(count: int, shape: tuple[int, int, int]) -> dict[str, Any]:
    """`Evidence.fields` for `count` numbers of units where the likelihood has no maximum."""
    inputs, outputs, concepts = shape
    tacit = np.arange(count)
    return (
        {name: np.full(count, np.nan) for name in ("log_likelihood", "bic", "sbic", "posterior")}
        | {name: np.full(count - 1, np.nan) for name in ("gain", "noise_floor")}
        | dict.fromkeys(("best_sbic", "best_bic", "above_noise"))
        | {"rlct": pcbm_generic(inputs, outputs, tacit, concepts, tacit)[0]}
    )


def clearly_lower(losses: Floats, others: Floats) -> bool:
    """Whether held-out `losses` beat `others`. Both are in nats, on the same rows or folds."""
    savings = others - losses
    return bool(savings.sum() > max(_LEAST_NATS, _STANDARD_ERRORS * total_error(savings)))


def by_likelihood(evidence: Evidence) -> tuple[int, str]:
    """sBIC's number of tacit units capped by the noise floor, and which of the two decided."""
    best = min(evidence.best_sbic, evidence.above_noise)
    return best, "sbic" if best == evidence.best_sbic else "noise_floor"


def for_shrunk_fit(
    evidence: Evidence | None,
    losses: Floats,
    relation: Callable[[], tuple[Floats, Floats, Floats]],
    has_concepts: bool,
) -> tuple[int, str]:
    """The number of tacit units, and the name of the rule that decided.

    From the likelihood's choice, or 0 without one, this takes more units for as long as the best
    larger number has clearly lower held-out `losses`, which run by fold or row and then by number.
    Tuning flatters a fit to noise, so leaving 0 also takes a small p-value for the `relation` of
    outputs to inputs. Without concepts, that shows the first unit to be real.
    """
    start, rule = by_likelihood(evidence) if evidence else (0, "cross_validation")
    best, lowest = start, start + int(losses[:, start:].sum(axis=0).argmin())
    if start == 0 and lowest > 0:
        # The noise floor has already spent most of the false alarms allowed.
        if shuffle_test(*relation()) > (0.01 if evidence else 0.02):
            return 0, rule
        best = 0 if has_concepts else 1
    while clearly_lower(losses[:, lowest], losses[:, best]):
        best += 1
    return best, rule if best == start else "cross_validation"


def for_dependent_rows(losses: Floats, sizes: Floats, most: int | None) -> int:
    """The fewest tacit units that the best larger number does not clearly beat, up to any `most`.

    `losses` are held out, by independent part and then by number. The parts have these `sizes`.
    """
    if len(sizes) <= _FEW_PARTS:
        # In ratios, one wild part cannot hide a gain that all the parts show.
        losses = sizes[:, None] * np.log(losses + 1e-12 * losses.max() + 1e-300)
    best, lowest = 0, int(losses.sum(axis=0).argmin())
    while best < lowest and clearly_positive(
        losses[:, best] - losses[:, lowest], sizes, _CONFIDENCE
    ):
        best += 1
    return best if most is None else min(best, most)
