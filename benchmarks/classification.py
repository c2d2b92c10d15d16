"""How long `PCBMClassifier` takes on frozen features, beside `LogisticRegressionCV`, on one core.

The peer fits only the class, at 10 penalties in 5 folds. The PCBM also fits the concepts, and
cross-validates every number of tacit units. Its time includes the concept report's.
"""

import time
import warnings
from unittest import mock

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

from learnbounds import PCBMClassifier
from learnbounds.concepts.choose import label
from learnbounds.concepts.report.assess import report_on
from timing import print_table

ROWS, FEATURES, CLASSES, CONCEPTS = 10_000, 512, 20, 30
# How far the classes' means lie from the origin, whether the class determines the concepts, and
# the power of k at which the k-th feature's variance falls.
SETTINGS = ((2.5, False, 1), (4.0, True, 0))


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


def compare(distance: float, determined: bool, decay: int) -> list[str]:
    x, y, concepts = draw(distance, determined, decay)
    fits = (LogisticRegressionCV(), {}), (PCBMClassifier(), {"concepts": concepts[:ROWS]})
    seconds, accuracies, reporting = [], [], []

    def timed_report(*arguments: object) -> object:
        start = time.process_time()
        report = report_on(*arguments)
        reporting.append(time.process_time() - start)
        return report

    for model, keys in fits:
        start = time.process_time()
        with mock.patch.object(label, "report_on", timed_report):
            model.fit(x[:ROWS], y[:ROWS], **keys)
        seconds.append(time.process_time() - start)
        accuracies.append(f"{100 * np.mean(model.predict(x[ROWS:]) == y[ROWS:]):.1f}")
    times = (f"{value:.1f}" for value in (*seconds, seconds[1] / seconds[0]))
    added = f"{reporting[0] / (seconds[1] - reporting[0]):.0%}"
    source = "the class" if determined else "the features"
    return ["1/k" if decay else "equal", source, *times, added, *accuracies]


def main() -> None:
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        print_table(
            f"{ROWS:,} rows of {FEATURES} features, {CLASSES} classes and {CONCEPTS} concepts",
            [
                *("variances", "concepts follow", "peer, CPU s", "PCBM, CPU s", "ratio"),
                *("the report adds", "peer's accuracy, %", "PCBM's accuracy, %"),
            ],
            (compare(*setting) for setting in SETTINGS),
        )


if __name__ == "__main__":
    main()
