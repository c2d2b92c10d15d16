"""What the pipeline adds to a user's own cells, and how that grows with sweeps and results."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from timing import print_table
from whole_runs import STORE_TOOL, fresh_run, measure, span

# The last release whose cells ran in the job's own process, unwatched and unseeded.
UNSUPERVISED = "68e223f"

WORK = """
import time

def work():
    end = time.process_time() + 0.01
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
    (folder / "cell.py").write_text(f"{WORK}work()")
    (folder / "cells.smk").write_text(JOB_A_CELL)
    quickest = ("--scheduler", "greedy", "--drop-metadata", "--quiet")
    peer = measure(folder, "-m", "snakemake", "-s", "cells.smk", "-c2", *quickest)
    ours = fresh_run(folder, {"plugins": ["own.py"], "busy": dict.fromkeys("ab", span(1, 100))})
    rows = [
        [what, f"{calls:,}", *(f"{100 * t / calls:.2f}" for t in (c.cpu_seconds, 2 * c.seconds))]
        for what, calls, c in (("Snakemake, a job a cell", 100, peer), ("ours", 10_000, ours))
    ]
    header = ["", "cells", "CPU time over the ideal", "wall time over the ideal"]
    print_table("Cells of 10 ms on two cores, with no declared cost", header, rows)


def supervision(folder: Path) -> None:
    root = Path(__file__).resolve().parents[1]
    subprocess.run(["git", "archive", "-o", folder / "old.tar", UNSUPERVISED], cwd=root, check=True)
    shutil.unpack_archive(folder / "old.tar", folder / "old")
    with (folder / "large.bin").open("wb") as file:
        file.truncate(2**30)
    trivial = {"plugins": ["own.py"], "trivial": dict.fromkeys("ab", span(1, 1000))}

    def unchanged() -> float:
        return min(measure(folder, "-m", "learnbounds", "run").cpu_seconds for _ in range(5))

    def costs(source: Path) -> list[float]:
        with patch.dict(os.environ, PYTHONPATH=str(source / "workflow")):
            # This run comes first, since it also compiles the release's bytecode.
            fresh_run(folder, {"plugins": ["own.py"], "reading": {"a": span(1, 10)}})
            return [unchanged(), fresh_run(folder, trivial).cpu_seconds, unchanged()]

    work = [
        "an unchanged run, of cells that read 1 GiB",
        "10⁶ trivial calls",
        "the same, unchanged",
    ]
    rows = [
        [what, f"{old:.2f}", f"{new:.2f}", f"{new / old:.2f}"]
        for what, old, new in zip(work, costs(folder / "old"), costs(root), strict=True)
    ]
    print_table("Supervision, in CPU seconds", ["work", UNSUPERVISED, "today", "ratio"], rows)


def _stored(folder: Path, sweeps: dict[str, object]) -> None:
    shutil.rmtree(folder / "results", ignore_errors=True)
    config = {"plugins": ["own.py"], "shard_seconds": 1, **sweeps}
    (folder / "config.yaml").write_text(json.dumps(config))
    measure(folder, STORE_TOOL, "simulate")


def growth(folder: Path) -> None:
    from learnbounds.config.model import load_config
    from learnbounds.engine.cube import cube_arrays
    from learnbounds.pipeline.agenda import Agenda
    from learnbounds.pipeline.packing import Packing
    from learnbounds.store.simulations import read_simulated

    def planning(count: int) -> float:
        sections = ({"study": "wide", "a": span(10 * i, 10), "results": 1} for i in range(count))
        _stored(folder, {f"sweep{i}": section for i, section in enumerate(sections)})
        start = time.process_time()
        agenda = Agenda(load_config(folder / "config.yaml"), folder / "results", Packing())
        assert not agenda.shards.pending
        return time.process_time() - start

    def assembling(count: int) -> float:
        _stored(folder, {"wide": {"a": span(1, 320), "results": count}})
        agenda = Agenda(load_config(folder / "config.yaml"), folder / "results", Packing())
        sweep, start = agenda.config.sweeps["wide"], time.process_time()
        cube_arrays(sweep, read_simulated(sweep, agenda.results, agenda.sweeps["wide"].shards))
        return time.process_time() - start

    rows = []
    planning(3)  # Imports, and the hashes of the source.
    for what, cost in (("planning stored sweeps", planning), ("assembling results", assembling)):
        few, many = cost(30), cost(300)
        rows.append([what, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"])
    print_table("Growth, in CPU seconds", ["work", "30", "300", "ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "own.py").write_text(PLUGIN)
        for part in (cells, supervision, growth):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(scratch))
