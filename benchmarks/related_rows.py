"""How often `select_model` finds rows that belong together, a unit in their noise, and a real one.

Give part of a design's name to run only the designs that have it.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from learnbounds import InputError, Selection, select_model
from timing import print_table

# Tables of noise, and tables with a unit. A classifier is slower, and gets half as many.
NOISE_TRIALS = 200
SIGNAL_TRIALS = 50
Rng = np.random.Generator
Arguments = dict[str, Any]


def arguments(x: np.ndarray, y: np.ndarray, label: bool, **others: np.ndarray) -> Arguments:
    frame = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(y).add_prefix("y")).assign(**others)
    if label:
        frame["class"] = y[:, 0] > np.median(y[:, 0])
        return {"inputs": "x*", "label": "class", "data": frame}
    return {"inputs": "x*", "outputs": "y*", "data": frame}


def grouped(
    rng: Rng,
    signal: float,
    sizes: Any,
    order: str,
    share: float = 0.9,
    inputs: int = 4,
    label: bool = False,
    missed: float = 0,
) -> Arguments:
    """Groups of these `sizes`, in an `order` by "group", by "wave" or "shuffled".

    A `share` of each column's variance is its group's, and each row may be `missed`. Only shuffled
    rows have a column that names their groups.
    """
    members = np.repeat(np.arange(len(sizes)), sizes)
    values = share**0.5 * rng.normal(size=(len(sizes), inputs + 2))[members]
    values += (1 - share) ** 0.5 * rng.normal(size=values.shape)
    rows = np.arange(len(members))
    if order == "shuffled":
        rows = rng.permutation(rows)
    if order == "wave":
        rows = np.argsort(rows - np.searchsorted(members, members), kind="stable")
    rows = rows[rng.random(len(rows)) >= missed]
    x, noise = np.split(values[rows], [inputs], axis=1)
    names = {"site": np.char.add("s", members[rows].astype(str))} if order == "shuffled" else {}
    return arguments(x, signal * x[:, :1] + noise, label, **names)


def series(
    rng: Rng,
    signal: float,
    memory: float,
    told: bool,
    inputs: int = 4,
    label: bool = False,
    jitter: float = 0,
    drift: float = 0,
) -> Arguments:
    """An autoregression of 300 rows, whose time `select_model` may be `told`.

    Each step has a mean of size `drift`, and each value an error of size `jitter`.
    """
    steps = rng.normal(size=(300, inputs + 2)) + drift * rng.normal(size=inputs + 2)
    values = lfilter([max(1 - memory**2, 0.01) ** 0.5], [1, -memory], steps, axis=0)
    x, noise = np.split(values + jitter * rng.normal(size=values.shape), [inputs], axis=1)
    keys = arguments(x, signal * x[:, :1] + noise, label, day=np.arange(300))
    if told:
        keys["time"] = "day"
    return keys


def independent(rng: Rng, signal: float, by: str | None, label: bool = False) -> Arguments:
    x, noise = np.split(rng.standard_t(4, size=(240, 6)), [4], axis=1)
    site = np.char.add("s", rng.integers(30, size=240).astype(str))
    keys = arguments(x, signal * (x[:, :1] + np.tanh(x[:, :1])) + noise, label, site=site)
    if by:
        keys["data"] = keys["data"].sort_values(by, kind="stable")
    return keys


FORTY = [6] * 40
UNEQUAL = np.geomspace(1, 50, 100).astype(int)
DESIGNS: dict[str, Callable[[Rng, float], Arguments]] = {
    "40 groups of 6, in a column": partial(grouped, sizes=FORTY, order="shuffled"),
    "40 groups of 6, in a column, share 0.3": partial(
        grouped, sizes=FORTY, order="shuffled", share=0.3
    ),
    "40 groups of 6, in a column, 60 inputs": partial(
        grouped, sizes=FORTY, order="shuffled", inputs=60
    ),
    "40 groups of 6, in a column, a class": partial(
        grouped, sizes=FORTY, order="shuffled", label=True
    ),
    "100 groups of 1 to 50, in a column": partial(grouped, sizes=UNEQUAL, order="shuffled"),
    "8 groups of 30, in a column": partial(grouped, sizes=[30] * 8, order="shuffled"),
    "40 groups of 6, sorted by group": partial(grouped, sizes=FORTY, order="group"),
    "40 groups of 6, sorted by group, share 0.3": partial(
        grouped, sizes=FORTY, order="group", share=0.3
    ),
    "40 groups of 6, sorted by group, a class": partial(
        grouped, sizes=FORTY, order="group", label=True
    ),
    "8 groups of 30, sorted by group": partial(grouped, sizes=[30] * 8, order="group"),
    "8 groups of 30, sorted by group, share 0.5": partial(
        grouped, sizes=[30] * 8, order="group", share=0.5
    ),
    "40 groups of 6, sorted by wave": partial(grouped, sizes=FORTY, order="wave"),
    "40 groups of 6, sorted by wave, share 0.5": partial(
        grouped, sizes=FORTY, order="wave", share=0.5
    ),
    "120 groups of 2, sorted by wave": partial(grouped, sizes=[2] * 120, order="wave"),
    "40 groups of 6, sorted by wave, 1 row in 100 missed": partial(
        grouped, sizes=FORTY, order="wave", missed=0.01
    ),
    "40 groups of 6, sorted by wave, 1 row in 10 missed": partial(
        grouped, sizes=FORTY, order="wave", missed=0.1
    ),
    "memory 0.9, with `time`": partial(series, memory=0.9, told=True),
    "memory 0.9, without": partial(series, memory=0.9, told=False),
    "random walks, with `time`": partial(series, memory=1, told=True),
    "random walks, with `time`, a class": partial(series, memory=1, told=True, label=True),
    "random walks, with `time`, 30 inputs": partial(series, memory=1, told=True, inputs=30),
    "random walks that drift, with `time`": partial(series, memory=1, told=True, drift=0.3),
    "random walks measured with error, with `time`": partial(
        series, memory=1, told=True, jitter=0.5
    ),
    "random walks, without": partial(series, memory=1, told=False),
    "independent rows": partial(independent, by=None),
    "independent rows, sorted by an input": partial(independent, by="x0"),
    "independent rows, sorted by an output": partial(independent, by="y0"),
    "independent rows, sorted by their class": partial(independent, by="class", label=True),
}


def fits(name: str, signal: float, trials: int) -> list[Selection | None]:
    """None stands for a table that was refused."""
    rng = np.random.default_rng([*name.encode(), round(signal)])
    found = []
    for _ in range(trials // 2 if "class" in name else trials):
        try:
            found.append(select_model(**DESIGNS[name](rng, signal)))
        except InputError:
            found.append(None)
    return found


def row(name: str) -> list[str]:
    noise = fits(name, 0, NOISE_TRIALS)
    signal = fits(name, 1, SIGNAL_TRIALS)
    groups_found = [fit is not None and fit.groups is not None for fit in noise + signal]
    refused = [fit is None for fit in noise + signal]
    false_unit = [fit is not None and fit.best > 0 for fit in noise]
    real_unit = [fit is not None and fit.best > 0 for fit in signal]
    columns = groups_found, refused, false_unit, real_unit
    return [name, *(f"{100 * np.mean(flags):.1f}" for flags in columns)]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    names = [name for name in DESIGNS if any(part in name for part in sys.argv[1:] or [""])]
    header = ["rows", "groups found", "refused", "unit in noise", "real unit found"]
    print_table("Rows that belong together, in per cent", header, map(row, names))


if __name__ == "__main__":
    main()
