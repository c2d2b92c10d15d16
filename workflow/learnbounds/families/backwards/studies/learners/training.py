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

_HELD_OUT_SHARE = 0.2
# Scikit-learn needs a sample of each label on both sides of that split, which takes this many
# samples of each label, and this many in all.
_FEWEST_OF_A_LABEL = 2
_FEWEST_TO_SPLIT = 10
# LDA needs more samples than labels.
_FEWEST_FOR_LDA = 3
# The batch grows with n, so that SGD's own noise shrinks along with that of the data.
_BATCHES_AN_EPOCH = 20
_SMALLEST_BATCH = 8
# A narrow network's units can all die, so training starts afresh up to this many times.
_STARTS = 5
# The most steps that logistic regression may take.
_LBFGS_STEPS = 1000
# The weight decays that `relu_tuned` tries, from a slight one to one that kills the network. Each
# is multiplied by the number of samples and divided by the number of weight matrices.
_PENALTIES = 0.05 * 2 ** (np.arange(11) / 3)
_STEPS_A_PENALTY = 16


@dataclass(frozen=True)
class TrainingTask:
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
    """Predicts +1 where weights·x + offset > 0."""

    weights: Floats
    offset: float = 0.0


class TrainedRule(NamedTuple):
    """What a learner returns: a linear rule, or a function that is true where it predicts +1."""

    rule: LinearRule | Callable[[Floats], Any]
    converged: bool = True


def _decoder(task: TrainingTask) -> TrainedRule:
    """The likeliest mean in the class: the sample mean's signs, and its order on the head."""
    observed = task.sample_mean
    rank = task.model.rank
    magnitudes = np.exp2(task.model.log2_mean)
    magnitudes[np.argsort(-abs(observed[:rank]))] = magnitudes[:rank].copy()
    return TrainedRule(LinearRule(np.copysign(magnitudes, observed)))


def _sample_mean(task: TrainingTask) -> TrainedRule:
    return TrainedRule(LinearRule(task.sample_mean))


def _lda(task: TrainingTask) -> TrainedRule:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    if not task.rarer_label_count or len(task.labels) < _FEWEST_FOR_LDA:
        return _failed_fit(task)
    with warnings.catch_warnings(action="ignore"):  # With n < p, collinear inputs are expected.
        return TrainedRule(_rule_of(LinearDiscriminantAnalysis().fit(task.inputs, task.labels)))


def _logistic(task: TrainingTask) -> TrainedRule:
    from sklearn.linear_model import LogisticRegression

    if not task.rarer_label_count:
        return _failed_fit(task)
    fitted = LogisticRegression(max_iter=_LBFGS_STEPS)
    converged = _fit_and_check_convergence(fitted, task.inputs, task.labels)
    return TrainedRule(_rule_of(fitted), converged)


def _relu(task: TrainingTask) -> TrainedRule:
    """Train a ReLU network by SGD with early stopping. Start again if it predicts one label."""
    from sklearn.neural_network import MLPClassifier

    count = len(task.labels)
    if not task.rarer_label_count:
        return _failed_fit(task)
    scale = np.sqrt(np.mean(task.inputs**2))
    inputs = task.inputs / scale
    for _ in range(_STARTS):
        network = MLPClassifier(
            (task.model.input_dim,) * task.model.depth,
            solver="sgd",
            learning_rate_init=task.learning_rate,
            batch_size=min(count, max(_SMALLEST_BATCH, count // _BATCHES_AN_EPOCH)),
            max_iter=task.epochs,
            early_stopping=(
                count >= _FEWEST_TO_SPLIT and task.rarer_label_count >= _FEWEST_OF_A_LABEL
            ),
            validation_fraction=_HELD_OUT_SHARE,
            random_state=int(task.rng.integers(2**32)),
        )
        try:
            converged = _fit_and_check_convergence(network, inputs, task.labels)
        except ValueError:  # The weights overflowed.
            continue
        if _predicts_both_labels(network, inputs):
            return TrainedRule(partial(_predicts_plus, network, scale), converged)
    return _failed_fit(task)


def _relu_tuned(task: TrainingTask) -> TrainedRule:
    """The same network with weight decay, whose strength is chosen on held-out training samples."""
    kept = len(task.labels) - max(1, round(_HELD_OUT_SHARE * len(task.labels)))
    if len(set(task.labels[:kept])) < 2:
        return _failed_fit(task)
    scale = np.sqrt(np.mean(task.inputs**2))
    inputs = task.inputs / scale
    labels = task.labels

    def held_out_score(network: Any) -> float:
        """Score by a cosine, since the log loss would punish a decayed network for being unsure."""
        votes = 2 * network.predict_proba(inputs[kept:])[:, 1] - 1
        return float(votes @ labels[kept:] / np.linalg.norm(votes))

    for _ in range(_STARTS):
        if path := _decay_path(task, inputs[:kept], labels[:kept]):
            chosen = max(path, key=held_out_score)
            refitted = deepcopy(chosen).set_params(alpha=chosen.alpha * len(labels) / kept)
            _fit_and_check_convergence(refitted, inputs, labels)
            # Under a strong penalty these last steps can kill the network, so keep the better one.
            better = max(refitted, chosen, key=held_out_score)
            return TrainedRule(partial(_predicts_plus, better, scale))
    return _failed_fit(task)


def _decay_path(task: TrainingTask, inputs: Floats, labels: Floats) -> list[Any]:
    """Return the network after a few steps at each rising penalty, while it predicts both labels.

    From a fresh start, a deep network either overfits or decays to 0, whatever the penalty.
    """
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier(
        (task.model.input_dim,) * task.model.depth,
        solver="lbfgs",
        max_iter=_STEPS_A_PENALTY,
        warm_start=True,
        random_state=int(task.rng.integers(2**32)),
    )
    path = []
    for penalty in _PENALTIES / (task.model.depth + 1):
        _fit_and_check_convergence(network.set_params(alpha=penalty * len(labels)), inputs, labels)
        if not _predicts_both_labels(network, inputs):
            break
        path.append(deepcopy(network))
    return path


def _predicts_both_labels(network: Any, inputs: Floats) -> bool:
    return bool(np.ptp(network.predict(inputs)) > 0)


def _predicts_plus(network: Any, scale: float, inputs: Floats) -> Any:
    return network.predict_proba(inputs / scale)[:, 1] > 0.5


def _fit_and_check_convergence(estimator: Any, inputs: Floats, labels: Floats) -> bool:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(inputs, labels)
    # Scikit-learn's SGD swallows Ctrl-C, and would hand back a half-trained network.
    if any("interrupted" in str(warning.message) for warning in caught):
        raise KeyboardInterrupt
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)


def _rule_of(estimator: Any) -> LinearRule:
    return LinearRule(estimator.coef_[0], float(estimator.intercept_[0]))


def _failed_fit(task: TrainingTask) -> TrainedRule:
    """A constant rule, whose risk is one half."""
    return TrainedRule(LinearRule(np.zeros(task.model.input_dim)), converged=False)


LEARNERS: dict[str, Callable[[TrainingTask], TrainedRule]] = {
    "decoder": _decoder,
    "sample_mean": _sample_mean,
    "lda": _lda,
    "logistic": _logistic,
    "relu": _relu,
    "relu_tuned": _relu_tuned,
}
