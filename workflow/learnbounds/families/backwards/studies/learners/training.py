"""The learners. Each sees labelled samples and the shape of the class, and nothing of the truth."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.support.arrays import Floats

_HELD_OUT = 0.2
# Scikit-learn needs a sample of each label on both sides of that split.
_FEWEST_OF_A_LABEL, _FEWEST_TO_SPLIT = 2, 10
# The batch grows with n, so that SGD's own noise shrinks along with that of the data.
_BATCHES_AN_EPOCH, _SMALLEST_BATCH = 20, 8
_STARTS = 5
_LBFGS_STEPS = 1000
# Weight decay for each sample, times the number of weight matrices: from slight to fatal.
_PENALTIES = 0.05 * 2 ** (np.arange(11) / 3)
_STEPS_A_PENALTY = 16


@dataclass(frozen=True)
class Lesson:
    """What a learner is given."""

    inputs: Floats
    labels: Floats
    model: RiskModel
    epochs: int
    learning_rate: float
    rng: np.random.Generator

    @property
    def sample_mean(self) -> Floats:
        return self.labels @ self.inputs / len(self.labels)

    @property
    def rarer_label_count(self) -> int:
        return int(len(self.labels) - abs(self.labels.sum())) // 2


class LinearRule(NamedTuple):
    """Says +1 where weights·x + offset > 0."""

    weights: Floats
    offset: float = 0.0


class Fit(NamedTuple):
    rule: LinearRule | Callable[[Floats], Any]
    converged: bool = True


def _decoder(lesson: Lesson) -> Fit:
    """The likeliest mean in the class: the sample mean's signs, and its order on the head."""
    observed, rank = lesson.sample_mean, lesson.model.rank
    magnitudes = np.exp2(lesson.model.log2_mean)
    magnitudes[np.argsort(-abs(observed[:rank]))] = magnitudes[:rank].copy()
    return Fit(LinearRule(np.copysign(magnitudes, observed)))


def _sample_mean(lesson: Lesson) -> Fit:
    return Fit(LinearRule(lesson.sample_mean))


def _lda(lesson: Lesson) -> Fit:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    if not lesson.rarer_label_count or len(lesson.labels) < 3:
        return _no_fit(lesson)
    with warnings.catch_warnings(action="ignore"):  # With n < p, collinear inputs are expected.
        return Fit(_rule_of(LinearDiscriminantAnalysis().fit(lesson.inputs, lesson.labels)))


def _logistic(lesson: Lesson) -> Fit:
    from sklearn.linear_model import LogisticRegression

    if not lesson.rarer_label_count:
        return _no_fit(lesson)
    fitted = LogisticRegression(max_iter=_LBFGS_STEPS)
    converged = _converges(fitted, lesson.inputs, lesson.labels)
    return Fit(_rule_of(fitted), converged)


def _relu(lesson: Lesson) -> Fit:
    """Stopped early on held-out training samples, and started again if it says only one label."""
    from sklearn.neural_network import MLPClassifier

    count = len(lesson.labels)
    if not lesson.rarer_label_count:
        return _no_fit(lesson)
    scale = np.sqrt(np.mean(lesson.inputs**2))
    inputs = lesson.inputs / scale
    for _ in range(_STARTS):
        network = MLPClassifier(
            (lesson.model.input_dim,) * lesson.model.depth,
            solver="sgd",
            learning_rate_init=lesson.learning_rate,
            batch_size=min(count, max(_SMALLEST_BATCH, count // _BATCHES_AN_EPOCH)),
            max_iter=lesson.epochs,
            early_stopping=(
                count >= _FEWEST_TO_SPLIT and lesson.rarer_label_count >= _FEWEST_OF_A_LABEL
            ),
            validation_fraction=_HELD_OUT,
            random_state=int(lesson.rng.integers(2**32)),
        )
        try:
            converged = _converges(network, inputs, lesson.labels)
        except ValueError:  # The weights overflowed.
            continue
        if np.ptp(network.predict(inputs)):
            return Fit(partial(_says_plus, network, scale), converged)
    return _no_fit(lesson)


def _relu_tuned(lesson: Lesson) -> Fit:
    """The same network with weight decay, whose strength is chosen on held-out training samples."""
    kept = len(lesson.labels) - max(1, round(_HELD_OUT * len(lesson.labels)))
    if len(set(lesson.labels[:kept])) < 2:
        return _no_fit(lesson)
    scale = np.sqrt(np.mean(lesson.inputs**2))
    inputs, labels = lesson.inputs / scale, lesson.labels

    def held_out_score(network: Any) -> float:
        """A cosine, unlike the log loss, does not blame a decayed network for being unsure."""
        votes = 2 * network.predict_proba(inputs[kept:])[:, 1] - 1
        return float(votes @ labels[kept:] / np.linalg.norm(votes))

    for _ in range(_STARTS):
        if path := _decay_path(lesson, inputs[:kept], labels[:kept]):
            chosen = max(path, key=held_out_score)
            refitted = deepcopy(chosen).set_params(alpha=chosen.alpha * len(labels) / kept)
            _converges(refitted, inputs, labels)
            # Next to the fatal penalty, these last steps can kill the network.
            return Fit(partial(_says_plus, max(refitted, chosen, key=held_out_score), scale))
    return _no_fit(lesson)


def _decay_path(lesson: Lesson, inputs: Floats, labels: Floats) -> list[Any]:
    """The network after a few steps at each rising penalty, for as long as it says both labels.

    From a fresh start, a deep network either overfits or decays to 0, whatever the penalty.
    """
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier(
        (lesson.model.input_dim,) * lesson.model.depth,
        solver="lbfgs",
        max_iter=_STEPS_A_PENALTY,
        warm_start=True,
        random_state=int(lesson.rng.integers(2**32)),
    )
    path = []
    for penalty in _PENALTIES / (lesson.model.depth + 1):
        _converges(network.set_params(alpha=penalty * len(labels)), inputs, labels)
        if not np.ptp(network.predict(inputs)):
            break
        path.append(deepcopy(network))
    return path


def _says_plus(network: Any, scale: float, inputs: Floats) -> Any:
    return network.predict_proba(inputs / scale)[:, 1] > 0.5


def _converges(estimator: Any, inputs: Floats, labels: Floats) -> bool:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(inputs, labels)
    # Scikit-learn's SGD swallows Ctrl-C, and would hand back a half-trained network.
    if any("interrupted" in str(warning.message) for warning in caught):
        raise KeyboardInterrupt
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)


def _rule_of(estimator: Any) -> LinearRule:
    return LinearRule(estimator.coef_[0], float(estimator.intercept_[0]))


def _no_fit(lesson: Lesson) -> Fit:
    """A constant rule, whose risk is one half."""
    return Fit(LinearRule(np.zeros(lesson.model.input_dim)), converged=False)


LEARNERS: dict[str, Callable[[Lesson], Fit]] = {
    "decoder": _decoder,
    "sample_mean": _sample_mean,
    "lda": _lda,
    "logistic": _logistic,
    "relu": _relu,
    "relu_tuned": _relu_tuned,
}
