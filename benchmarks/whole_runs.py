"""Whole runs: large closed-form sweeps, many models, two cores, the default sweep."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from learnbounds.support import project
from timing import print_table

# The child of a large process starts with that process's peak memory, so this one stays small.
STORE_TOOL = Path(__file__).with_name("many_models.py")


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    cpu_seconds: float


def measure(folder: Path, *arguments: object) -> Cost:
    """A Python command's wall time, its largest process's peak memory, and the CPU time of all."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise SystemExit(log.read())
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(seconds, mebibytes, usage.ru_utime + usage.ru_stime)


def fresh_run(folder: Path, config: dict[str, Any] | None, cores: int = 2) -> Cost:
    shutil.rmtree(folder / "results", ignore_errors=True)
    text = json.dumps(config) if config else project.DEFAULT_CONFIG.read_text()
    (folder / "config.yaml").write_text(text)
    return measure(folder, "-m", "learnbounds", "run", "--cores", cores)


def span(start: int, count: int) -> dict[str, int]:
    return {"start": start, "stop": start + count - 1}


def large_grids(scale: int) -> dict[str, dict[str, Any]]:
    """Grids of `scale` million cells, every one possible."""
    sizes = {"start": 100, "stop": 1e100, "num": 100, "scale": "log"}
    networks = {"input_dim": span(100, 100), "depth": span(1, 10 * scale), "rank": span(1, 10)}
    shapes = {name: span(10, 10) for name in ("input_dim", "output_dim", "tacit_dim")}
    shapes |= {"concept_dim": span(0, 10 * scale), "true_rank": 2}
    return {
        "`fano`, 100 n a model": {"fano": networks | {"n_samples": sizes}},
        "`fano`, one n a model": {
            "fano": networks | {"depth": span(1, 100 * scale), "rank": span(1, 100)}
        },
        "`rlct`, 100 n a model": {"rlct": shapes | {"n_samples": sizes}},
        "`rlct`, one n a model": {
            "rlct": shapes | {"concept_dim": span(0, 100 * scale), "true_rank": span(0, 10)}
        },
    }


def closed_forms(folder: Path) -> None:
    # The input exists, so there is "nothing to be done". With no input, the rule would be run.
    (folder / "empty.smk").write_text("rule all:\n    input: 'empty.smk'\n")
    idle = min(measure(folder, "-m", "snakemake", "-s", "empty.smk", "-c2") for _ in range(5))
    rows = []
    for name, config in large_grids(1).items():
        one, ten = fresh_run(folder, config), fresh_run(folder, large_grids(10)[name])
        ratios = f"{one.seconds / idle.seconds:.1f}", f"{ten.seconds / one.seconds:.1f}"
        memory = f"{one.mebibytes:.0f}", f"{ten.mebibytes:.0f}"
        rows.append([name, f"{one.seconds:.1f}", ratios[0], memory[0], ratios[1], memory[1]])
    print_table(
        f"Closed-form sweeps on two cores; a no-op Snakemake start takes {idle.seconds:.2f} s",
        ["grid", "10⁶ cells (s)", "over no-op", "peak MiB", "10⁷ over 10⁶", "peak MiB at 10⁷"],
        rows,
    )


def planning_and_aggregation(folder: Path) -> None:
    rows = []
    for models in (1_000, 10_000):
        shutil.rmtree(folder / "results", ignore_errors=True)
        measure(folder, STORE_TOOL, "configure", models)
        plan = ("-m", "snakemake", "-s", project.SNAKEFILE, "--dry-run", "-c2")
        costs = [measure(folder, *plan)]
        measure(folder, STORE_TOOL, "simulate")
        costs += [measure(folder, *plan), measure(folder, STORE_TOOL, "aggregate")]
        shards = len(list(folder.glob("results/shards/risk/*")))
        rows.append([f"{models:,}", shards, *(f"{s:.2f} s, {m:.0f} MiB" for s, m, _ in costs)])
    print_table(
        "Planning and aggregation of simulated models, 16 n each",
        ["models", "shards", "planning, none stored", "planning, all stored", "aggregation"],
        rows,
    )


def two_cores(folder: Path) -> None:
    shapes = {"input_dim": span(5, 4), "output_dim": span(4, 4), "tacit_dim": [2, 3, 4]}
    config = {"rlct_mcmc": shapes | {"concept_dim": [1, 2], "true_rank": 1, "sweeps": 200_000}}
    one, two = (fresh_run(folder, config, cores).seconds for cores in (1, 2))
    row = [f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}"]
    print_table("A sweep that is mostly sampling", ["one core (s)", "two (s)", "ratio"], [row])


def default_sweep(folder: Path) -> None:
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba")
    cold, warm = fresh_run(folder, None), fresh_run(folder, None)
    again = measure(folder, "-m", "learnbounds", "run")
    print_table(
        "The default sweep on two cores",
        ["first ever, compiling (s)", "into an empty folder (s)", "unchanged (s)"],
        [[f"{cold.seconds:.0f}", f"{warm.seconds:.0f}", f"{again.seconds:.1f}"]],
    )


if __name__ == "__main__":
    parts = (closed_forms, planning_and_aggregation, default_sweep, two_cores)
    with tempfile.TemporaryDirectory() as scratch:
        for part in parts:
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
