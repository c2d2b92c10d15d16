"""How often `select_model`'s warnings, intervals and standard deviations are right.

Give any of leaks, coverage and plans to run only those tables.
"""

import sys
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from learnbounds import Selection, plan_from_pilot, select_model
from timing import print_table

TRIALS = 200
# A classifier takes about ten times as long as a regression.
CLASSIFIER_TRIALS = 100
Rng = np.random.Generator
Arguments = dict[str, Any]


def per_cent(values: Iterable[Any]) -> str:
    return f"{100 * np.mean(list(values)):.1f}"


def fits(draw: Callable[[Rng], Arguments], seed: int, most: int = TRIALS) -> list[Selection]:
    trials = CLASSIFIER_TRIALS if "label" in draw(np.random.default_rng(0)) else TRIALS
    rng = np.random.default_rng(seed)
    return [select_model(**draw(rng)) for _ in range(min(trials, most))]


def outputs_of_concepts(
    rng: Rng,
    concepts: int = 2,
    unseen: float = 0.01,
    misread: float = 0,
    tacit: float = 0,
    labelled: int = 300,
) -> Arguments:
    """Outputs that follow true concepts, of which the inputs miss a part of size `unseen`.

    The labels have noise of size `misread`, and a tacit unit has the weight `tacit`.
    """
    x = rng.normal(size=(300, 12))
    c = x[:, :concepts] + unseen * rng.normal(size=(300, concepts))
    y = c @ rng.normal(size=(concepts, 3)) / concepts**0.5 + rng.normal(size=(300, 3))
    y += tacit * x[:, -1:]
    c += misread * rng.normal(size=c.shape)
    c[labelled:] = np.nan
    return {"inputs": x, "outputs": y, "concepts": c}


def output_of_a_score(rng: Rng) -> Arguments:
    """The concept is only the sign of what the output follows."""
    x = rng.normal(size=(300, 12))
    y = x[:, 0] + 0.5 * rng.normal(size=300)
    return {"inputs": x, "outputs": y, "concepts": x[:, 0] > 0}


def species(rng: Rng, distinct: int) -> Arguments:
    """Six classes, among which three 0/1 concepts take `distinct` patterns."""
    y = rng.integers(6, size=240)
    x = 1.2 * rng.normal(size=(6, 8))[y] + rng.normal(size=(240, 8))
    patterns = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 1]])
    return {"inputs": x, "label": y, "concepts": patterns[y % distinct]}


def class_of_concepts(rng: Rng, binary: bool) -> Arguments:
    """A class that follows concepts which the inputs all but determine."""
    x = rng.normal(size=(240, 8))
    c = x[:, :2] + 0.05 * rng.normal(size=(240, 2))
    c = np.sign(c) if binary else c
    y = (c @ [[2, -2, 0], [1, 1, -2]] + rng.gumbel(size=(240, 3))).argmax(axis=1)
    return {"inputs": x, "label": y, "concepts": c > 0 if binary else c}


LEAKS = {
    "yes: 6 classes share 3 patterns of concepts": partial(species, distinct=3),
    "yes: 6 classes share 5 patterns": partial(species, distinct=5),
    "yes: the concept is the sign of what the output follows": output_of_a_score,
    "no, but labels have noise of 0.7 standard deviations": partial(
        outputs_of_concepts, misread=0.7
    ),
    "no: each of 6 classes has its own pattern": partial(species, distinct=6),
    "no: a class follows real concepts": partial(class_of_concepts, binary=False),
    "no: a class follows 0/1 concepts": partial(class_of_concepts, binary=True),
    "no: outputs follow 2 concepts": outputs_of_concepts,
    "no: the same, with a tacit unit": partial(outputs_of_concepts, tacit=1),
    "no: the same, and the inputs miss half of each": partial(outputs_of_concepts, unseen=1),
    "no: 8 concepts, labelled on 40 rows": partial(outputs_of_concepts, concepts=8, labelled=40),
}


def leaks() -> None:
    def row(seed: int, name: str) -> list[object]:
        found = fits(LEAKS[name], seed, TRIALS if name.startswith("no:") else 40)
        return [name, len(found), per_cent(fit.concept_report.leaks for fit in found)]

    header = ["do the concepts leak?", "tables", "warned, %"]
    print_table("Warnings of leakage", header, map(row, range(len(LEAKS)), LEAKS))


def visits(rng: Rng, groups: np.ndarray, columns: int) -> np.ndarray:
    """Nine tenths of each column's variance is its group's."""
    own = rng.normal(size=(groups.max() + 1, columns))[groups]
    return 0.9**0.5 * own + 0.1**0.5 * rng.normal(size=own.shape)


def coverage_row(
    rows: int,
    inputs: int,
    concepts: int,
    size: int = 1,
    labelled: int | None = None,
    ridge: float | None = None,
    role: str | None = None,
) -> list[str]:
    """The outputs follow the concepts, noise included.

    Rows come in groups of this `size`, which the fit is given in the `role` "groups" or "time".
    """
    rng = np.random.default_rng([rows, inputs, concepts, size])
    hits = []
    for _ in range(TRIALS):
        members = np.arange(rows + 600) // size
        x = visits(rng, members, inputs)
        noise = visits(rng, members, 2 + concepts)
        weights = rng.normal(size=(concepts, 2))
        c = x[:, :concepts] + 0.5 * noise[:, 2:]
        y = c @ weights + 0.5 * noise[:, :2]
        labels = np.where(np.arange(rows)[:, None] < (labelled or rows), c[:rows], np.nan)
        told = {role: members[:rows]} if role else {}
        model = select_model(x[:rows], y[:rows], labels, ridge=ridge, **told).fit(0)
        inside = [np.abs(model.concept_to_output - weights.T) < model.margins["concept_to_output"]]
        for known in None, c[rows:]:
            mean, deviation = model.predict(x[rows:], known, return_std=True)
            inside.append(np.abs(y[rows:] - mean) < 1.96 * deviation)
        hits.append([np.mean(each) for each in inside])
    return [per_cent(column) for column in zip(*hits, strict=True)]


COVERAGE = {
    "300, 10, 2": partial(coverage_row, 300, 10, 2),
    "60, 10, 6": partial(coverage_row, 60, 10, 6),
    "300, 10, 2, with no penalty": partial(coverage_row, 300, 10, 2, ridge=0),
    "60, 100, 2": partial(coverage_row, 60, 100, 2),
    "300, 10, 2, 50 labelled": partial(coverage_row, 300, 10, 2, labelled=50),
    "300 in groups of 6, 10, 2": partial(coverage_row, 300, 10, 2, size=6, role="groups"),
    "300 in runs of 6 in time, 10, 2": partial(coverage_row, 300, 10, 2, size=6, role="time"),
}


def coverage() -> None:
    header = ["rows, inputs, concepts", "weights", "outputs", "outputs, concepts known"]
    rows = ([name, *row()] for name, row in COVERAGE.items())
    print_table("What 95% intervals cover, in per cent", header, rows)


def plans() -> None:
    """The truth is what least squares needs of groups of 6, found from its simulated error."""
    rng = np.random.default_rng(0)
    target = 1.15

    def table(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        members = np.arange(count) // 6
        x = visits(rng, members, 10)
        return x, x[:, 0] + visits(rng, members, 1)[:, 0], members

    def error(count: int) -> float:
        weight_errors = []
        for _ in range(1000):
            x, y, _ = table(count)
            of_noise, *_ = np.linalg.lstsq(np.c_[np.ones(count), x], y - x[:, 0])
            weight_errors.append(of_noise)
        return float(1 + np.mean(np.sum(np.square(weight_errors), axis=1))) ** 0.5

    needed = next(count for count in range(120, 3000, 6) if error(count) <= target)
    pilots = [table(1200) for _ in range(TRIALS)]
    rows = []
    for told in False, True:
        best = [
            plan_from_pilot(x, y, target_rmse=target, groups=members if told else False).best
            for x, y, members in pilots
        ]
        planned = np.median([each.n_samples if each else np.inf for each in best])
        enough = (not each or (each.n_samples_high or np.inf) >= needed for each in best)
        rows.append(["yes" if told else "no", needed, f"{planned:.0f}", per_cent(enough)])
    header = ["groups held out", "rows needed", "median plan", "high end enough, %"]
    print_table("Plans from a pilot of 200 groups of 6 rows, with 10 inputs", header, rows)


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    for table in leaks, coverage, plans:
        if table.__name__ in sys.argv[1:] or not sys.argv[1:]:
            table()


if __name__ == "__main__":
    main()
