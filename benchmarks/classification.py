"""How long `PCBMClassifier` takes on frozen features, beside `LogisticRegressionCV`, on one core.

The peer fits only the class, at 10 penalties in 5 folds. The PCBM also fits the concepts, and
cross-validates every number of tacit units. Its time includes the concept report's.
"""

import time
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

from learnbounds import PCBMClassifier
from learnbounds.concepts.choose import label
from learnbounds.concepts.report.assess import report_on
from timing import print_table

ROWS = 10_000
FEATURES = 512
CLASSES = 20
CONCEPTS = 30


class Setting(NamedTuple):
    """A kind of table.

    The classes' means lie `distance` from the origin. If the concepts are not `determined` by the
    class, they follow the features. The k-th feature's variance falls as k to the power `decay`.
    """

    distance: float
    determined: bool
    decay: int


SETTINGS = (Setting(2.5, determined=False, decay=1), Setting(4.0, determined=True, decay=0))


def draw(
    distance: float, determined: bool, decay: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Normal features round each class's mean, scaled and then rotated."""
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=2 * ROWS)
    means = rng.normal(size=(CLASSES, FEATURES)) * distance / np.sqrt(FEATURES)
    x = means[y] + rng.normal(size=(len(y), FEATURES))
    if determined:
        concepts = (rng.random((CLASSES, CONCEPTS)) < 0.4)[y]
    else:
        logits = x @ rng.normal(size=(FEATURES, CONCEPTS)) * 2 / np.sqrt(FEATURES)
        concepts = logits > rng.logistic(size=logits.shape)
    mixing = np.linalg.qr(rng.normal(size=(FEATURES, FEATURES)))[0]
    return x / np.arange(1, FEATURES + 1) ** (decay / 2) @ mixing, y, concepts.astype(float)


def compare(setting: Setting) -> list[str]:
    x, y, concepts = draw(*setting)
    report_seconds = 0.0

    def timed_report(*arguments: object) -> object:
        nonlocal report_seconds
        start = time.process_time()
        report = report_on(*arguments)
        report_seconds += time.process_time() - start
        return report

    def seconds_and_accuracy(model: BaseEstimator, **keys: np.ndarray) -> tuple[float, float]:
        start = time.process_time()
        model.fit(x[:ROWS], y[:ROWS], **keys)
        seconds = time.process_time() - start
        return seconds, np.mean(model.predict(x[ROWS:]) == y[ROWS:])

    peer_seconds, peer_accuracy = seconds_and_accuracy(LogisticRegressionCV())
    with mock.patch.object(label, "report_on", timed_report):
        seconds, accuracy = seconds_and_accuracy(PCBMClassifier(), concepts=concepts[:ROWS])
    return [
        "1/k" if setting.decay else "equal",
        "the class" if setting.determined else "the features",
        f"{peer_seconds:.1f}",
        f"{seconds:.1f}",
        f"{seconds / peer_seconds:.1f}",
        f"{report_seconds / (seconds - report_seconds):.0%}",
        f"{100 * peer_accuracy:.1f}",
        f"{100 * accuracy:.1f}",
    ]


def main() -> None:
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        print_table(
            f"{ROWS:,} rows of {FEATURES} features, {CLASSES} classes and {CONCEPTS} concepts",
            [
                *("variances", "concepts follow", "peer, CPU s", "PCBM, CPU s", "ratio"),
                *("the report adds", "peer's accuracy, %", "PCBM's accuracy, %"),
            ],
            (compare(setting) for setting in SETTINGS),
        )


if __name__ == "__main__":
    main()
