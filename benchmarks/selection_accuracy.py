"""How often each rule finds the true number of tacit units, and how often noise passes for one."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from learnbounds import InputError, select_model
from timing import print_table

TRIALS = 400
# Inputs, outputs, concepts, each tacit unit's strength, the share of labelled rows, and the rows.
SIGNALS = (
    (10, 8, 2, (1, 0.75, 0.5), 1, (100, 200, 500)),
    (10, 8, 2, (), 1, (50,)),
    (10, 5, 0, (1,), 1, (500,)),
    (25, 5, 0, (1,), 1, (500,)),
    (50, 5, 0, (1,), 1, (500,)),
    (30, 3, 1, (1,), 1, (200,)),
    (10, 3, 1, (1,), 0.1, (500,)),
)
Draw = Callable[[np.random.Generator, tuple[int, int]], np.ndarray]
COLUMNS: dict[str, Draw] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "log-normal": lambda rng, shape: rng.lognormal(size=shape),
    "1 in 30 is 1": lambda rng, shape: rng.random(shape) < 1 / 30,
    "1 in 500 is 1": lambda rng, shape: rng.random(shape) < 1 / 500,
}
# The columns' distribution, rows, inputs, and outputs or, if negative, classes.
NOISES = (
    ("normal", 100, 25, 3),
    ("normal", 215, 100, 2),
    ("normal", 40, 100, 5),
    ("log-normal", 100, 10, 3),
    ("log-normal", 30, 60, 3),
    ("1 in 30 is 1", 120, 4, 4),
    ("1 in 30 is 1", 300, 30, 5),
    ("1 in 500 is 1", 3000, 5, 5),
    ("normal", 200, 10, -3),
    ("1 in 30 is 1", 200, 10, -3),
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


def signal_row(
    n: int, inputs: int, outputs: int, concepts: int, strengths: Sequence[float], share: float
) -> list[str]:
    rng, choices = np.random.default_rng([n, inputs, outputs, concepts, len(strengths)]), []
    for _ in range(TRIALS):
        x, y, c = draw_table(rng, n, inputs, outputs, concepts, strengths)
        c[round(share * n) :] = np.nan
        result = select_model(x, y, c)
        plain = min(result.best_sbic, result.above_noise)  # What `ridge=0` chooses.
        choices.append([result.best, plain, result.best_sbic, result.best_bic])
    errors = np.array(choices) - len(strengths)
    rates = [*np.mean(errors == 0, axis=0), *np.mean(errors > 0, axis=0)[:3]]
    rows = f"{n:,}" if share == 1 else f"{n:,}, {round(share * n)} labelled"
    setting = f"{inputs}, {outputs}, {concepts}", ", ".join(map(str, strengths)) or "none", rows
    return [*setting, *(f"{100 * rate:.1f}" for rate in rates)]


def noise_row(kind: str, n: int, inputs: int, outputs: int) -> list[str]:
    rng, choices = np.random.default_rng([n, inputs, abs(outputs), len(kind)]), []
    while len(choices) < TRIALS:
        x = COLUMNS[kind](rng, (n, inputs))
        try:
            if outputs < 0:
                result = select_model(x, label=rng.integers(-outputs, size=n))
            else:
                result = select_model(x, COLUMNS[kind](rng, (n, outputs)))
        except InputError:  # A rare column came out constant, or equal to another.
            continue
        choices.append([result.best, result.best_sbic])
    rates = [
        [choice > 0 for choice in rule if choice is not None] for rule in zip(*choices, strict=True)
    ]
    shape = f"{n:,}, {inputs}, {outputs if outputs > 0 else f'{-outputs} classes'}"
    return [kind, shape, *(f"{100 * np.mean(rate):.1f}" if rate else "" for rate in rates)]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    print_table(
        f"Finding the true number of tacit units, in per cent of {TRIALS} tables",
        [
            *("inputs, outputs, concepts", "tacit strengths", "rows"),
            *("`best` right", "with `--ridge 0`", "sBIC right", "BIC right"),
            *("`best` too many", "with `--ridge 0`", "sBIC too many"),
        ],
        (signal_row(n, *setting) for *setting, sizes in SIGNALS for n in sizes),
    )
    print_table(
        f"Finding a unit in pure noise, in per cent of {TRIALS} tables",
        ["columns", "rows, inputs, outputs", "`best`", "sBIC"],
        (noise_row(*setting) for setting in NOISES),
    )


if __name__ == "__main__":
    main()
