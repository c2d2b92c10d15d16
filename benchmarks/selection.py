"""How long `learnbounds select` takes beside reading the same CSV, and how much memory it needs.

Each run is a process of its own on one core, so start-up and imports count.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from timing import print_table

INPUTS = 90
OUTPUTS = 7
CONCEPTS = 3
ROW_COUNTS = (100_000, 1_000_000)
DISTINCT_ROWS = 2_000
REPEATS = 2
SELECT = "learnbounds select"
READERS = {
    "pandas.read_csv": "import sys, pandas; pandas.read_csv(sys.argv[1])",
    "pandas.read_csv in chunks": (
        "import sys, pandas\nfor _ in pandas.read_csv(sys.argv[1], chunksize=10_000): pass"
    ),
    "pyarrow.csv in blocks": (
        "import sys; from pyarrow import csv\n"
        "for _ in csv.open_csv(sys.argv[1], csv.ReadOptions(use_threads=False)): pass"
    ),
}


class Usage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: float


def write_table(path: Path, rows: int) -> None:
    """Repeats one block of inputs, which is quick to write and no quicker to read or factor.

    The noise is new in every row, so the rows are independent and no two are the same.
    """
    rng = np.random.default_rng(0)
    x = rng.normal(size=(DISTINCT_ROWS, INPUTS))
    means = x[:, :5] @ rng.normal(size=(5, OUTPUTS + CONCEPTS))
    starts = [",".join(f"{value:.6f}" for value in row) for row in x]
    end = ",{:.6f}" * (OUTPUTS + CONCEPTS) + "\n"
    counts = {"x": INPUTS, "y": OUTPUTS, "c": CONCEPTS}
    with path.open("w") as file:
        print(",".join(f"{c}{i}" for c, count in counts.items() for i in range(count)), file=file)
        for _ in range(rows // DISTINCT_ROWS):
            z = (means + rng.normal(size=means.shape)).tolist()
            file.writelines(start + end.format(*row) for start, row in zip(starts, z, strict=True))


def measure(arguments: Sequence[str]) -> Usage:
    """Run one Python process with these arguments."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_unit / 1e6)


def compare(path: Path) -> dict[str, Usage]:
    roles = ["--inputs", "x*", "--outputs", "y*", "--concepts", "c*"]
    commands = {SELECT: ["-m", "learnbounds", "select", str(path), *roles, "--json"]}
    commands |= {name: ["-c", code, str(path)] for name, code in READERS.items()}
    rounds = [{name: measure(c) for name, c in commands.items()} for _ in range(REPEATS)]
    return {name: min(measured[name] for measured in rounds) for name in commands}


def main() -> None:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for rows in ROW_COUNTS:
            write_table(path, rows)
            measured = compare(path)
            size = f"{rows:,} ({path.stat().st_size / 1e6:.0f} MB)"
            for name, (seconds, megabytes) in measured.items():
                ratio = measured[SELECT].cpu_seconds / seconds
                table.append([size, name, f"{seconds:.2f}", f"{ratio:.2f}", f"{megabytes:.0f}"])
    print_table(
        f"Choosing tacit units from a CSV of {INPUTS + OUTPUTS + CONCEPTS} columns",
        ["rows", "program", "CPU seconds", "select ÷ this", "peak MB"],
        table,
    )


if __name__ == "__main__":
    main()
