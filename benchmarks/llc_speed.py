"""`measure_llc` on all of Fashion-MNIST, beside the release before it. `make bench-llc` runs it.

Each call has a process of its own, on one thread, and is timed in CPU seconds. The baseline comes
from the git history. Name parts to run only those: speed, accuracy.
"""

import json
import logging
import math
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import torch

import learnbounds as lb
from timing import print_table

ROOT = Path(__file__).parent.parent
BASELINE = "8987e42"
N_ROWS = 60_000
# The baseline has no budget of its own, and is stopped after this many CPU seconds.
BASELINE_SECONDS = 540
SEEDS = 3


class Setting(NamedTuple):
    """A ReLU network of one hidden layer, its steps of Adam, and what to measure it with."""

    width: int
    steps: int
    is_annealed: bool
    localization: float
    precision: float = 0.02

    def __str__(self) -> str:
        training = "annealed" if self.is_annealed else "stopped short"
        return f"784-{self.width}-10, {training}, γ = {self.localization:,g}"


SETTINGS = [
    Setting(64, 10_000, True, 1000),
    Setting(64, 10_000, True, 100),
    # Its coefficient is a small difference of large terms, so 2% of it would take long.
    Setting(48, 3000, False, 300, precision=0.05),
]


class Reading(NamedTuple):
    llc: float
    se: float
    converged: bool
    seconds: float

    def __str__(self) -> str:
        return f"{self.llc:.1f} ± {self.se:.1f}{'' if self.converged else ', flagged'}"


def save_trained(setting: Setting, path: Path) -> None:
    from llc_cases import Case, fashion_rows, perceptron

    images, classes = map(torch.as_tensor, fashion_rows(N_ROWS))
    case = Case(perceptron(784, setting.width, 10), (images.float(), classes), "cross_entropy")
    optimizer = torch.optim.Adam(case.model.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, setting.steps)
    for _ in range(setting.steps):
        optimizer.zero_grad()
        case.mean_loss(case.model, torch.randint(N_ROWS, (128,))).backward()
        optimizer.step()
        if setting.is_annealed:
            schedule.step()
    torch.save(tuple(case), path)


def measure_here(path: str, options: dict[str, Any]) -> None:
    """Print a reading by whichever learnbounds this process imports."""
    if "seconds" in options:
        limit = options.pop("seconds") + math.ceil(time.process_time())
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
    arguments = torch.load(path, weights_only=False)
    start = time.process_time()
    result = lb.measure_llc(*arguments, progress=False, **options)
    print(json.dumps([result.llc, result.llc_se, result.converged, time.process_time() - start]))


def measure(source: Path, path: Path, **options: Any) -> Reading | None:
    """Measure with the library under `source`. Return None if the process ran out of `seconds`."""
    done = subprocess.run(
        [sys.executable, __file__, "--call", str(path), json.dumps(options)],
        env=os.environ | {"PYTHONPATH": str(source / "workflow")},
        stdout=subprocess.PIPE,
    )
    if done.returncode < 0:
        return None
    done.check_returncode()
    return Reading(*json.loads(done.stdout))


def speed(folder: Path) -> Iterator[list[object]]:
    """Today's code is asked for the standard error that the baseline reached with that seed."""
    archive = subprocess.check_output(["git", "archive", BASELINE, "workflow"], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    path = folder / "case.pt"
    for setting in SETTINGS:
        save_trained(setting, path)
        olds = []
        news = []
        for seed in range(SEEDS):
            options = {
                "localization": setting.localization,
                "precision": setting.precision,
                "seed": seed,
            }
            # Once it has been stopped, the baseline is not waited for again.
            if None not in olds:
                olds.append(measure(folder, path, seconds=BASELINE_SECONDS, **options))
            if olds[-1] is not None:
                options["precision"] = olds[-1].se / abs(olds[-1].llc)
            news.append(measure(ROOT, path, **options))
        ours = ["; ".join(map(str, news)), f"{mean_seconds(news):.0f}"]
        if None in olds:
            bound = f"< {mean_seconds(news) / BASELINE_SECONDS:.2f}"
            yield [setting, "stopped", f"> {BASELINE_SECONDS}", *ours, bound]
        else:
            ratio = f"{mean_seconds(news) / mean_seconds(olds):.2f}"
            yield [setting, "; ".join(map(str, olds)), f"{mean_seconds(olds):.0f}", *ours, ratio]


def mean_seconds(readings: list[Reading]) -> float:
    return sum(reading.seconds for reading in readings) / len(readings)


def accuracy(folder: Path) -> Iterator[list[object]]:
    """Minibatches against all the rows in each step, both to a smaller error than the default."""
    path = folder / "case.pt"
    for setting in SETTINGS[:2]:
        save_trained(setting, path)
        options = {"localization": setting.localization, "seed": SEEDS}
        full = measure(ROOT, path, batch_size=N_ROWS, precision=0.012, **options)
        ours = measure(ROOT, path, precision=0.005, **options)
        error = math.hypot(full.se, ours.se) / full.llc
        difference = f"{ours.llc / full.llc - 1:+.1%} ± {error:.1%}"
        yield [setting, full, f"{full.seconds:.0f}", ours, f"{ours.seconds:.0f}", difference]


PARTS = {
    "speed": (speed, ["network", BASELINE, "seconds", "today", "seconds", "ratio"]),
    "accuracy": (accuracy, ["network", "all rows", "seconds", "batches", "seconds", "difference"]),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    match sys.argv[1:]:
        case ["--call", path, options]:
            measure_here(path, json.loads(options))
        case parts:
            for part in parts or PARTS:
                rows_of, header = PARTS[part]
                with tempfile.TemporaryDirectory() as folder:
                    print_table(f"Fashion-MNIST: {part}", header, rows_of(Path(folder)))
