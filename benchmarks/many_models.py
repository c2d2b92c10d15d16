"""Fills and aggregates a store of many cheap cells without Snakemake, for other benchmarks."""

import json
import sys
from pathlib import Path

from learnbounds.config.model import load_config
from learnbounds.engine.cubes.assembly import cube_arrays
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.shard_tasks import ShardPlanner
from learnbounds.store.coverage import read_simulated
from learnbounds.store.cubes import write_cube
from learnbounds.store.shard_writer import ShardWriter
from learnbounds.store.supervisor import Supervisor

CONFIG, RESULTS = Path("config.yaml"), Path("results")


def configure(models: str) -> None:
    """About 25 models to a shard, so that the shards grow in number with the models."""
    axes = {"input_dim": {"start": 10, "stop": 19}, "rank": {"start": 1, "stop": 10}}
    axes["depth"] = {"start": 1, "stop": int(models) // 100}
    risk = axes | {"n_samples": [10**power for power in range(16)], "trials": 10}
    CONFIG.write_text(json.dumps({"risk": risk, "shard_seconds": 0.0405}))


def simulate() -> None:
    config = load_config(CONFIG)
    planner = ShardPlanner(RESULTS, Packing(config.options.shard_seconds))
    RESULTS.mkdir(exist_ok=True)
    for task in [task for sweep in config.sweeps.values() for task in planner.add(sweep).pending]:
        supervisor = Supervisor(task.spec["request"], RESULTS)
        list(ShardWriter(RESULTS / task.output, task.spec["header"], supervisor).simulate())


def aggregate() -> None:
    sweep = load_config(CONFIG).sweeps["risk"]
    tables = read_simulated(sweep, RESULTS, ShardPlanner(RESULTS, Packing()).add(sweep).shards)
    write_cube(Path("risk.nc"), sweep, cube_arrays(sweep, tables).values())


if __name__ == "__main__":
    steps = {"configure": configure, "simulate": simulate, "aggregate": aggregate}
    steps[sys.argv[1]](*sys.argv[2:])
