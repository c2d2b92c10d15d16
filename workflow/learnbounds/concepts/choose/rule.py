"""The rule that joins sBIC, the noise floor and held-out errors into a number of tacit units."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from learnbounds.concepts.choose.noise_floor import rank_above_noise, shuffle_test
from learnbounds.concepts.choose.sbic import InformationCriteria, information_criteria
from learnbounds.concepts.fit.bottleneck import FitWidths
from learnbounds.concepts.fit.choice_inputs import LogLikelihoods, RelationSample
from learnbounds.concepts.fit.splits import clearly_positive, total_error
from learnbounds.families.pcbm.theory.rlct import pcbm_generic
from learnbounds.support.arrays import Floats

# A held-out loss is clearly lower if it is so by this many nats, and by this many standard errors
# of the paired difference. A spare unit then seldom wins: benchmarks/selection_accuracy.py counts
# how often.
_LEAST_NATS = 1.0
_STANDARD_ERRORS = 1.5
# To leave 0 units, the outputs' relation to the inputs must have a p-value of at most this.
_SIGNIFICANCE = 0.02
# Where the noise floor was tried first, it has already spent most of the false alarms allowed.
_SIGNIFICANCE_AFTER_FLOOR = 0.01
# The one-sided confidence for rows that belong together. Noise passes far less often than this
# allows, since a fit to noise predicts worse.
_CONFIDENCE = 0.95
# Over more parts than this, which are then small, the log of a loss would favour a bold fit.
_FEW_PARTS = 10


class TacitChoice(NamedTuple):
    """The `best` number of tacit units, and the name of the `rule` that decided it."""

    best: int
    rule: str


@dataclass(frozen=True)
class LikelihoodScores:
    """What the likelihood says about each number of tacit units.

    The `criteria` are relative to the largest model's log-likelihood, which is added last.
    """

    likelihoods: LogLikelihoods
    criteria: InformationCriteria
    noise_floor: Floats

    @classmethod
    def of(
        cls, likelihoods: LogLikelihoods, noise_floor: Floats, n_samples: int, widths: FitWidths
    ) -> "LikelihoodScores":
        criteria = information_criteria(likelihoods.relative, n_samples, *widths)
        return cls(likelihoods, criteria, noise_floor)

    @property
    def best_sbic(self) -> int:
        return int(self.criteria.sbic.argmax())

    @property
    def above_noise(self) -> int:
        return rank_above_noise(self.likelihoods.gains, self.noise_floor)


def likelihood_fields(
    scores: LikelihoodScores | None, count: int, widths: FitWidths
) -> dict[str, Any]:
    """The likelihood's fields of a `Selection`, for `count` numbers of units.

    Without `scores`, only λ is known.
    """
    if scores is None:
        tacit = np.arange(count)
        rlct, _ = pcbm_generic(widths.inputs, widths.outputs, tacit, widths.concepts, tacit)
        return {
            "log_likelihood": np.full(count, np.nan),
            "rlct": rlct,
            "bic": np.full(count, np.nan),
            "sbic": np.full(count, np.nan),
            "posterior": np.full(count, np.nan),
            "best_sbic": None,
            "best_bic": None,
            "gain": np.full(count - 1, np.nan),
            "noise_floor": np.full(count - 1, np.nan),
            "above_noise": None,
        }
    full, relative = scores.likelihoods
    return {
        "log_likelihood": full + relative,
        "rlct": scores.criteria.rlct,
        "bic": full + scores.criteria.bic,
        "sbic": full + scores.criteria.sbic,
        "posterior": scores.criteria.posterior,
        "best_sbic": scores.best_sbic,
        "best_bic": int(scores.criteria.bic.argmax()),
        "gain": scores.likelihoods.gains,
        "noise_floor": scores.noise_floor,
        "above_noise": scores.above_noise,
    }


def clearly_lower(losses: Floats, others: Floats) -> bool:
    """Whether held-out `losses` beat `others`. Both are in nats, on the same rows or folds."""
    savings = others - losses
    return bool(savings.sum() > max(_LEAST_NATS, _STANDARD_ERRORS * total_error(savings)))


def choose_by_likelihood(scores: LikelihoodScores) -> TacitChoice:
    """sBIC's number of tacit units, capped by the noise floor."""
    if scores.best_sbic <= scores.above_noise:
        return TacitChoice(scores.best_sbic, "sbic")
    return TacitChoice(scores.above_noise, "noise_floor")


def choose_for_shrunk_fit(
    scores: LikelihoodScores | None,
    losses: Floats,
    relation_sample: Callable[[], RelationSample],
    has_concepts: bool,
) -> TacitChoice:
    """The choice for independent rows, when the fit may have a penalty.

    It starts from the likelihood's choice, or from 0 without one. It then takes more units for as
    long as the best larger number has clearly lower held-out `losses`, which run by fold or row and
    then by number of units.

    Tuning flatters a fit to noise, so to leave 0 the outputs must also pass a shuffle test of their
    relation to the inputs. Without concepts, that test shows the first unit to be real.
    """
    start = choose_by_likelihood(scores) if scores else TacitChoice(0, "cross_validation")
    best = start.best
    lowest = best + int(losses[:, best:].sum(axis=0).argmin())
    if best == 0 and lowest > 0:
        significance = _SIGNIFICANCE_AFTER_FLOOR if scores else _SIGNIFICANCE
        if shuffle_test(*relation_sample()) > significance:
            return start
        if not has_concepts:
            best = 1
    while clearly_lower(losses[:, lowest], losses[:, best]):
        best += 1
    return start if best == start.best else TacitChoice(best, "cross_validation")


def choose_for_dependent_rows(losses: Floats, sizes: Floats, most: int | None) -> TacitChoice:
    """The fewest tacit units that the best larger number does not clearly beat, up to any `most`.

    `losses` are held out, by independent part and then by number. The parts have these `sizes`.
    """
    if len(sizes) <= _FEW_PARTS:
        # Compared as ratios, one wild part cannot hide a gain that all the parts show.
        losses = sizes[:, None] * np.log(losses + 1e-12 * losses.max() + 1e-300)
    lowest = int(losses.sum(axis=0).argmin())
    best = 0
    while best < lowest:
        if not clearly_positive(losses[:, best] - losses[:, lowest], sizes, _CONFIDENCE):
            break
        best += 1
    if most is not None:
        best = min(best, most)
    return TacitChoice(best, "cross_validation")
