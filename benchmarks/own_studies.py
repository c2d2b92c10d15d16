"""What the pipeline adds to a user's own cells, and how that grows with sweeps and results."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from timing import print_table
from whole_runs import STORE_TOOL, Cost, fresh_run, measure, span

SEEDED_CALLS = "import numpy\nfor seed in range(10**6): numpy.random.default_rng(seed).random()"

CELL_SECONDS = 0.01
CORES = 2

WORK = f"""
import time

def work():
    end = time.process_time() + {CELL_SECONDS}
    while time.process_time() < end:
        pass
"""
PLUGIN = f"""{WORK}
import learnbounds as lb

@lb.study
def busy(rng, *, a: int, b: int):
    work()
    return rng.random()

@lb.study
def trivial(rng, *, a: int, b: int):
    return rng.random()

@lb.study(seconds=0.1)
def wide(*, a: int, results: int):
    return dict.fromkeys(map("y{{}}".format, range(results)), a)

@lb.study(seconds=0.1)
def reading(*, a: int):
    with open("large.bin", "rb") as file:
        return file.read(1)[0]

@lb.study(seconds=1)
def opening(*, files: int):
    start = time.perf_counter()
    for number in range(files):
        with open(f"small/{{number}}") as file:
            file.read()
    return time.perf_counter() - start

@lb.study(seconds=1e-4)
def alternating(*, a: int):
    if a % 2:
        return len(open(f"small/{{a}}").read())
    return len(open(f"small/{{a}}").read())
"""
# The peer at its fastest: a shell job that imports nothing, and no metadata to keep.
JOB_A_CELL = f"""
rule all:
    input: expand("cells/{{cell}}", cell=range(100))

rule cell:
    output: "cells/{{cell}}"
    shell: "{sys.executable} -I -S cell.py > {{output}}"
"""


def cells(folder: Path) -> None:
    """Short cells, packed into shards and as a Snakemake job each."""
    (folder / "cell.py").write_text(f"{WORK}work()")
    (folder / "cells.smk").write_text(JOB_A_CELL)
    quickest = ("--scheduler", "greedy", "--drop-metadata", "--quiet")
    peer = measure(folder, "-m", "snakemake", "-s", "cells.smk", f"-c{CORES}", *quickest)
    ours = fresh_run(folder, {"plugins": ["own.py"], "busy": dict.fromkeys("ab", span(1, 100))})
    rows = []
    for what, count, cost in (("Snakemake, a job a cell", 100, peer), ("ours", 10_000, ours)):
        ideal_seconds = count * CELL_SECONDS
        cpu_ratio = cost.cpu_seconds / ideal_seconds
        wall_ratio = cost.seconds / (ideal_seconds / CORES)
        rows.append([what, f"{count:,}", f"{cpu_ratio:.2f}", f"{wall_ratio:.2f}"])
    header = ["", "cells", "CPU time over the ideal", "wall time over the ideal"]
    print_table("Cells of 10 ms on two cores, with no declared cost", header, rows)


def supervision(folder: Path) -> None:
    """What it costs to follow the cells and their reads, beside a floor that does neither."""
    with (folder / "large.bin").open("wb") as file:
        file.truncate(2**30)
    (folder / "small").mkdir()
    for number in range(10_000):
        (folder / f"small/{number}").write_text(str(number))

    def run(study: str, **keys: object) -> Cost:
        return fresh_run(folder, {"plugins": ["own.py"], study: keys})

    def unchanged() -> float:
        return min(measure(folder, "-m", "learnbounds", "run").cpu_seconds for _ in range(9))

    def kilobytes(count: int) -> float:
        run("alternating", a=span(0, count))
        return sum(path.stat().st_size for path in folder.glob("results/shards/*/*")) / 1000

    def row(work: str, cost: float, floor: str, floor_cost: float) -> list[str]:
        return [work, f"{cost:.2f}", floor, f"{floor_cost:.2f}", f"{cost / floor_cost:.1f}"]

    run("trivial", a=1, b=1)
    idle = unchanged()
    run("reading", a=span(1, 10))
    rows = [row("an unchanged run of cells that read 1 GiB", unchanged(), "of one cell", idle)]

    trivial = run("trivial", a=span(1, 1000), b=span(1, 1000)).cpu_seconds
    loop = measure(folder, "-c", SEEDED_CALLS).cpu_seconds
    rows.append(row("a run of 10⁶ trivial calls", trivial, "a loop that seeds each call", loop))
    rows.append(row("the same run, unchanged", unchanged(), "of one cell", idle))

    run("opening", files=10_000)
    (shard,) = folder.glob("results/shards/opening/*")
    watched = np.load(shard)["values/value"].item()
    start = time.perf_counter()
    for number in range(10_000):
        (folder / f"small/{number}").read_text()
    unwatched = time.perf_counter() - start
    rows.append(
        row("a cell that opens 10,000 files, by the clock", watched, "unwatched", unwatched)
    )
    rows.append(row("its run, unchanged", unchanged(), "of one cell", idle))

    many = kilobytes(3000)
    rows.append(row("kB of shards for 3,000 cells with a file each", many, "300", kilobytes(300)))
    print_table("Following cells, in CPU seconds", ["work", "cost", "floor", "cost", "ratio"], rows)


def _store_shards(folder: Path, sweeps: dict[str, object]) -> None:
    shutil.rmtree(folder / "results", ignore_errors=True)
    config = {"plugins": ["own.py"], "shard_seconds": 1, **sweeps}
    (folder / "config.yaml").write_text(json.dumps(config))
    measure(folder, STORE_TOOL, "simulate")


def growth(folder: Path) -> None:
    """How planning grows with the sweeps, and assembling a cube with its results."""
    from learnbounds.config.model import load_config
    from learnbounds.engine.cubes.assembly import cube_arrays
    from learnbounds.pipeline.agenda import Agenda
    from learnbounds.pipeline.packing import Packing
    from learnbounds.store.coverage import read_simulated

    def planning(count: int) -> float:
        sections = ({"study": "wide", "a": span(10 * i, 10), "results": 1} for i in range(count))
        _store_shards(folder, {f"sweep{i}": section for i, section in enumerate(sections)})
        start = time.process_time()
        agenda = Agenda(load_config(folder / "config.yaml"), folder / "results", Packing())
        assert not agenda.shards.pending
        return time.process_time() - start

    def assembling(count: int) -> float:
        _store_shards(folder, {"wide": {"a": span(1, 320), "results": count}})
        agenda = Agenda(load_config(folder / "config.yaml"), folder / "results", Packing())
        sweep = agenda.config.sweeps["wide"]
        start = time.process_time()
        cube_arrays(sweep, read_simulated(sweep, agenda.results, agenda.sweeps["wide"].shards))
        return time.process_time() - start

    rows = []
    planning(3)  # Imports, and the hashes of the source.
    for what, cost in (("planning stored sweeps", planning), ("assembling results", assembling)):
        few = cost(30)
        many = cost(300)
        rows.append([what, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"])
    print_table("Growth, in CPU seconds", ["work", "30", "300", "ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "own.py").write_text(PLUGIN)
        for part in (cells, supervision, growth):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
