"""How often each rule finds the true number of tacit units, and how often noise passes for one."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from learnbounds import InputError, select_model
from timing import print_table

TRIALS = 400


class SignalCase(NamedTuple):
    """Tables whose tacit units have these `strengths`, with each of the numbers of rows."""

    inputs: int
    outputs: int
    concepts: int
    strengths: tuple[float, ...]
    row_counts: tuple[int, ...]
    labelled_share: float = 1


class NoiseCase(NamedTuple):
    """Tables of independent `COLUMNS` of one kind. They have either outputs or classes."""

    kind: str
    rows: int
    inputs: int
    outputs: int = 0
    classes: int = 0


SIGNALS = (
    SignalCase(10, 8, 2, strengths=(1, 0.75, 0.5), row_counts=(100, 200, 500)),
    SignalCase(10, 8, 2, strengths=(), row_counts=(50,)),
    SignalCase(10, 5, 0, strengths=(1,), row_counts=(500,)),
    SignalCase(25, 5, 0, strengths=(1,), row_counts=(500,)),
    SignalCase(50, 5, 0, strengths=(1,), row_counts=(500,)),
    SignalCase(30, 3, 1, strengths=(1,), row_counts=(200,)),
    SignalCase(10, 3, 1, strengths=(1,), row_counts=(500,), labelled_share=0.1),
)
Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
COLUMNS: dict[str, Draw] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "1 in 30 is 1": lambda rng, shape: rng.random(shape) < 1 / 30,
    "1 in 500 is 1": lambda rng, shape: rng.random(shape) < 1 / 500,
}
NOISES = (
    NoiseCase("normal", 100, inputs=25, outputs=3),
    NoiseCase("normal", 215, inputs=100, outputs=2),
    NoiseCase("normal", 40, inputs=100, outputs=5),
    NoiseCase("log-normal", 100, inputs=10, outputs=3),
    NoiseCase("log-normal", 30, inputs=60, outputs=3),
    NoiseCase("1 in 30 is 1", 120, inputs=4, outputs=4),
    NoiseCase("1 in 30 is 1", 300, inputs=30, outputs=5),
    NoiseCase("1 in 500 is 1", 3000, inputs=5, outputs=5),
    NoiseCase("normal", 200, inputs=10, classes=3),
    NoiseCase("1 in 30 is 1", 200, inputs=10, classes=3),
)


def draw_table(
    rng: np.random.Generator,
    n: int,
    inputs: int,
    outputs: int,
    concepts: int,
    strengths: Sequence[float],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standard normal inputs and noise, and four independent random matrices of weights.

    All their singular values are 1, but for `strengths` in the tacit units' weights on the outputs.
    """

    def orthonormal(rows: int, columns: int) -> np.ndarray:
        return np.linalg.qr(rng.normal(size=(columns, rows)))[0].T

    tacit = len(strengths)
    x = rng.normal(size=(n, inputs))
    labelled = x @ orthonormal(concepts, inputs).T
    unlabelled = x @ orthonormal(tacit, inputs).T * strengths
    y = labelled @ orthonormal(concepts, outputs) + unlabelled @ orthonormal(tacit, outputs)
    return x, y + rng.normal(size=y.shape), labelled + rng.normal(size=labelled.shape)


def per_cent(flags: Sequence[bool] | np.ndarray) -> str:
    return f"{100 * np.mean(flags):.1f}" if len(flags) else ""


def signal_row(case: SignalCase, n: int) -> list[str]:
    true = len(case.strengths)
    labelled = round(case.labelled_share * n)
    rng = np.random.default_rng([n, case.inputs, case.outputs, case.concepts, true])
    choices = []
    for _ in range(TRIALS):
        x, y, c = draw_table(rng, n, case.inputs, case.outputs, case.concepts, case.strengths)
        c[labelled:] = np.nan
        result = select_model(x, y, c)
        without_ridge = min(result.best_sbic, result.above_noise)  # What `ridge=0` chooses.
        choices.append([result.best, without_ridge, result.best_sbic, result.best_bic])
    best, without_ridge, sbic, bic = np.array(choices).T
    return [
        f"{case.inputs}, {case.outputs}, {case.concepts}",
        ", ".join(map(str, case.strengths)) or "none",
        f"{n:,}" if labelled == n else f"{n:,}, {labelled} labelled",
        *(per_cent(chosen == true) for chosen in (best, without_ridge, sbic, bic)),
        *(per_cent(chosen > true) for chosen in (best, without_ridge, sbic)),
    ]


def noise_row(case: NoiseCase) -> list[str]:
    rng = np.random.default_rng(
        [case.rows, case.inputs, case.outputs or case.classes, len(case.kind)]
    )
    draw = COLUMNS[case.kind]
    results = []
    while len(results) < TRIALS:
        x = draw(rng, (case.rows, case.inputs))
        try:
            if case.classes:
                results.append(select_model(x, label=rng.integers(case.classes, size=case.rows)))
            else:
                results.append(select_model(x, draw(rng, (case.rows, case.outputs))))
        except InputError:  # A rare column came out constant, or equal to another.
            continue
    response = f"{case.classes} classes" if case.classes else case.outputs
    return [
        case.kind,
        f"{case.rows:,}, {case.inputs}, {response}",
        per_cent([result.best > 0 for result in results]),
        per_cent([result.best_sbic > 0 for result in results if result.best_sbic is not None]),
    ]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    print_table(
        f"Finding the true number of tacit units, in per cent of {TRIALS} tables",
        [
            *("inputs, outputs, concepts", "tacit strengths", "rows"),
            *("`best` right", "with `--ridge 0`", "sBIC right", "BIC right"),
            *("`best` too many", "with `--ridge 0`", "sBIC too many"),
        ],
        (signal_row(case, n) for case in SIGNALS for n in case.row_counts),
    )
    print_table(
        f"Finding a unit in pure noise, in per cent of {TRIALS} tables",
        ["columns", "rows, inputs, outputs", "`best`", "sBIC"],
        (noise_row(case) for case in NOISES),
    )


if __name__ == "__main__":
    main()
