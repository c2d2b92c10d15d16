"""The time that each simulation declares for a model, against the CPU time that it takes.

Shards are sized and cluster time is requested from the declared time, so it should be within a
factor of 4. Imports and compilation are left out. The cells stress one term of a model each.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.sweeps.calls import Simulator
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.families.pcbm.common.keys import SHAPE
from timing import print_table

Case = tuple[tuple[int, ...], dict[str, Any]]
FEW = {"datasets": 8}
BRIEF = {"datasets": 8, "sweeps": 16, "chains": 1}
CURVE = {"n_samples": [10, 1e3, 1e5, 1e7, 1e9]}
CASES: dict[str, list[Case]] = {
    "rlct_mcmc": [
        ((1, 1, 1, 0, 0), {}),
        ((5, 4, 3, 2, 1), {}),
        ((5, 4, 3, 2, 1), {"sweeps": 10}),
        ((5, 4, 3, 2, 1), {"sweeps": 200_000}),
        ((5, 4, 3, 2, 1), {"chains": 128}),
        ((20, 20, 20, 20, 8), {}),
        ((1000, 1, 1, 0, 1), {"sweeps": 100}),
        ((2, 1000, 2, 1, 1), {}),
        ((300, 300, 2, 0, 1), {"sweeps": 1000}),
        ((2, 2, 150, 0, 0), {"sweeps": 10, "inverse_temperature": 1}),
    ],
    "posterior": [
        ((1, 1, 1, 0, 0), {"n_samples": 1}),
        ((5, 4, 3, 2, 1), {"n_samples": 1000}),
        ((5, 4, 3, 2, 1), {"n_samples": 1e12, "sweeps": 2000} | FEW),
        ((20, 20, 12, 8, 4), {"n_samples": 1000} | FEW),
        ((100, 1, 1, 0, 1), {"n_samples": 1e4} | BRIEF),
        ((300, 3, 2, 1, 1), {"n_samples": 1e4} | FEW),
        ((1000, 1, 1, 0, 1), {"n_samples": 10} | FEW),
        ((1000, 1, 1, 0, 1), {"n_samples": 2000} | FEW),
        ((3, 200, 2, 1, 1), {"n_samples": 100} | FEW),
        ((2, 1000, 1, 0, 1), {"n_samples": 1000} | BRIEF),
        ((2, 2, 50, 50, 1), {"n_samples": 10} | BRIEF),
    ],
    "risk": [
        ((3, 1, 2), {"n_samples": 100, "trials": 10**6}),
        ((16, 2, 8), {"trials": 10**5} | CURVE),
        ((64, 2, 64), {"trials": 10**5} | CURVE),
        ((4096, 2, 1), {"n_samples": 100, "trials": 2000}),
        ((4096, 1000, 4096), {"trials": 1000} | CURVE),
        ((4, 2, 2), {"n_samples": 2, "trials": 10**5, "sampler": "layers"}),
        ((16, 2, 8), {"n_samples": 1000, "trials": 300, "sampler": "layers"}),
        ((256, 50, 128), {"n_samples": 10, "trials": 100, "sampler": "layers"}),
    ],
}


def declared_and_measured(study: str, case: Case) -> tuple[float, float]:
    axes = ("input_dim", "depth", "rank") if study == "risk" else SHAPE
    sweep = parse_sweep(load_study(study), dict(zip(axes, case[0], strict=True)) | case[1])
    ((arguments, positions),) = sweep.variants(np.ones(sweep.rows.shape, dtype=bool))
    table = sweep.table(positions)
    assert sweep.simulation.seconds is not None
    declared = declared_cost(sweep.simulation.seconds, table, arguments).sum()
    simulator = Simulator(sweep.simulation, table, arguments)
    start = time.process_time()
    simulator.call(slice(0, len(positions)))
    return declared, time.process_time() - start


def rows() -> Iterator[list[object]]:
    for study, cases in CASES.items():
        declared_and_measured(study, cases[0])  # Imports and compiles.
        for shape, settings in cases:
            declared, measured = declared_and_measured(study, (shape, settings))
            chosen = ", ".join(f"{key} {_shown(value)}" for key, value in settings.items())
            times = (f"{declared:.2g}", f"{measured:.2g}", f"{measured / declared:.2f}")
            yield [f"`{study}`", shape, chosen or "defaults", *times]


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"({len(value)} values)"
    return value if isinstance(value, str) else f"{value:g}"


if __name__ == "__main__":
    header = ["study", "model", "settings", "declared (s)", "measured (s)", "measured ÷ declared"]
    print_table("Declared and measured time of one model", header, rows())
