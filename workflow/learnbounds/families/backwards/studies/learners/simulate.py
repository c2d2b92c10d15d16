"""Trained learners on the hard class: draw a network, draw real samples, train and score."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.backwards.simulation.classifiers import classifier_risk, linear_risk
from learnbounds.families.backwards.simulation.decoder_need import DecoderTrials
from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.families.backwards.studies.learners.training import (
    LEARNERS,
    LinearRule,
    TrainedRule,
    TrainingTask,
)
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.support.arrays import Floats, Ints

# A rule that is not linear is scored to this standard error …
_TOLERANCE = 1e-4
# … or to this share of its excess over the Bayes risk, if that is more.
_SHARE_OF_EXCESS = 0.01
# Samples are drawn in whole blocks of this many values, so that their number changes none of them.
_BLOCK_VALUES = 1 << 14


class TrueNetwork(NamedTuple):
    """A member of the hard class. Unit i of layer ℓ reads unit `sources[ℓ, i]` before it."""

    model: RiskModel
    w0: Floats
    sources: Ints

    def mean(self) -> Floats:
        mean = self.w0
        for source in self.sources:
            mean = mean[source] * self.model.layer_gain
        return mean

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw inputs and labels through every layer. A smaller count gives a prefix of them."""
        model = self.model
        inputs = []
        labels = []
        block = max(1, _BLOCK_VALUES // model.input_dim)
        for _ in range(0, count, block):
            labels.append(rng.choice([-1.0, 1.0], block))
            state = rng.normal(np.outer(labels[-1], self.w0), model.sigma)
            for source in self.sources:
                state = rng.normal(state[:, source] * model.layer_gain, model.sigma)
            inputs.append(state)
        return np.concatenate(inputs)[:count], np.concatenate(labels)[:count]


def draw_truth(model: RiskModel, rng: np.random.Generator) -> TrueNetwork:
    sources = np.tile(np.arange(model.input_dim), (model.depth, 1))
    sources[:, : model.rank] = rng.permuted(sources[:, : model.rank], axis=1)
    signs = rng.choice([-1.0, 1.0], model.input_dim)
    return TrueNetwork(model, signs * np.exp2(model.log2_source), sources)


def simulate_model(
    model: RiskModel,
    learner: str,
    n_samples: Floats,
    seed: int,
    replicate: int,
    trials: int,
    epochs: int,
    learning_rate: float,
) -> dict[str, Floats]:
    """The variables of the `learners` study for one model and learner, along `n_samples`."""
    covariance = np.diag(model.sigma**2 * model.variance)
    shape = (trials, len(n_samples))
    over_true = np.empty(shape)
    over_best = np.empty(shape)
    unconverged = np.empty(shape, dtype=bool)
    for trial in range(trials):
        # The learner is not in this stream: all of them are given the same samples.
        place = (*model.coordinates, trial)
        rng = random_stream(seed, "learners data", *place, replicate=replicate)
        truth = draw_truth(model, rng)
        inputs, labels = truth.sample(int(n_samples[-1]), rng)
        mean = truth.mean()
        true_risk = linear_risk(mean, covariance, mean)
        best_risk = linear_risk(mean, covariance, mean / model.variance)
        for point, n in enumerate(map(int, n_samples)):
            rng = random_stream(seed, f"learners {learner}", *place, n, replicate=replicate)
            with one_blas_thread():
                task = TrainingTask(inputs[:n], labels[:n], model, epochs, learning_rate, rng)
                fit = LEARNERS[learner](task)
                risk = _risk(fit, mean, covariance, rng)
            over_true[trial, point] = risk - true_risk
            over_best[trial, point] = risk - best_risk
            unconverged[trial, point] = not fit.converged

    error = over_true.std(axis=0, ddof=1) / np.sqrt(trials)
    return {
        "excess_risk": over_true.mean(axis=0),
        "excess_risk_se": error,
        "bayes_excess_risk": over_best.mean(axis=0),
        "bayes_excess_risk_se": error,
        "fits": np.full(len(n_samples), float(trials)),
        "unconverged_fits": unconverged.sum(axis=0, dtype=np.float64),
    }


def simulate_directly(
    model: RiskModel, learner: str, n_samples: Floats, seed: int, replicate: int, trials: int
) -> dict[str, Floats]:
    """Many trials of a learner that sees only the sample mean, which is drawn in place of rows."""
    stream = f"learners direct {learner}"
    rng = random_stream(seed, stream, *model.coordinates, replicate=replicate)
    kind = DecoderTrials if learner == "decoder" else SampleMeanTrials
    drawn = kind(model, trials, rng)
    means = np.empty(len(n_samples))
    spreads = np.empty(len(n_samples))
    for point, log10_n in enumerate(np.log10(n_samples)):
        risks = drawn.excess_risks(log10_n)
        means[point] = risks.mean()
        spreads[point] = risks.std(ddof=1)
    return {"direct_excess_risk": means, "direct_excess_risk_se": spreads / np.sqrt(trials)}


class SampleMeanTrials:
    """Draws the noise of many sample means once, and scores them as classifiers at any n.

    In the head and in the tail, that noise is one normal along the mean and a χ² across it.
    """

    def __init__(self, model: RiskModel, trials: int, rng: np.random.Generator) -> None:
        head_and_tail = np.split(np.arange(model.input_dim), [model.rank])
        blocks = [block for block in head_and_tail if block.size]
        self._lengths = np.array([np.linalg.norm(np.exp2(model.log2_mean[b])) for b in blocks])
        self._variances = model.sigma**2 * model.variance[[block[0] for block in blocks]]
        self._along = rng.standard_normal((trials, len(blocks)))
        self._across = 2 * rng.gamma([(b.size - 1) / 2 for b in blocks], size=self._along.shape)

    def excess_risks(self, log10_n: float) -> Floats:
        lengths = self._lengths
        variances = self._variances
        noise = variances / 10**log10_n
        along = lengths + np.sqrt(noise) * self._along
        margins = along @ lengths / np.sqrt((along**2 + noise * self._across) @ variances)
        return ndtr(-margins) - ndtr(-(lengths @ lengths) / np.sqrt(lengths**2 @ variances))


def _risk(fit: TrainedRule, mean: Floats, covariance: Floats, rng: np.random.Generator) -> float:
    if isinstance(fit.rule, LinearRule):
        return linear_risk(mean, covariance, *fit.rule)
    return classifier_risk(mean, covariance, fit.rule, rng, _TOLERANCE, _SHARE_OF_EXCESS).risk
