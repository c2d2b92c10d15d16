from types import SimpleNamespace

import pytest

import learnbounds as lb
from learnbounds.config.model import parse_config
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.pipeline import slurm
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.shard_tasks import ShardPlanner
from sweeps import POSTERIOR, RISK

THOUSAND_MODELS = {"input_dim": range(1, 11), "output_dim": range(1, 11), "tacit_dim": range(1, 11)}


def pending(results, study, section, **packing):
    sweep = parse_sweep(load_study(study), section)
    return ShardPlanner(results, Packing(**packing)).add(sweep).pending


@pytest.mark.parametrize("study", ["rlct_mcmc", "posterior"])
def test_a_thousand_models_make_tens_of_jobs(tmp_path, study):
    tasks = pending(tmp_path, study, THOUSAND_MODELS | {"concept_dim": 2, "true_rank": 1})
    assert 4 <= len(tasks) < 50
    assert sum(len(task.spec["request"].rows["input_dim"]) for task in tasks) == 1000
    assert max(task.seconds for task in tasks) < 2 * min(task.seconds for task in tasks)


def test_resources_follow_size_and_attempt(tmp_path):
    def task(study, section):
        return pending(tmp_path, study, section, shard_seconds=1e6)[0]

    short, long = task("risk", RISK), task("risk", RISK | {"trials": 10**10})
    assert long.runtime(1) > max(long.seconds / 60, 10 * short.runtime(1))
    small, large = task("posterior", POSTERIOR), task("posterior", POSTERIOR | {"input_dim": 500})
    assert large.mem_mb(1) > small.mem_mb(1)
    assert long.runtime(2) > long.runtime(1)
    assert large.mem_mb(2) > large.mem_mb(1)


@pytest.mark.parametrize("limit", [3, 30, 240])
def test_shards_fit_a_time_limit_and_no_attempt_asks_for_more(tmp_path, limit):
    section = RISK | {"depth": range(1, 2000), "trials": 2 * 10**8}
    assert pending(tmp_path, "risk", section)[0].runtime(3) > limit
    tasks = pending(tmp_path, "risk", section, max_runtime=limit)
    assert max(task.runtime(3, limit) for task in tasks) == limit
    assert 3 * max(task.seconds for task in tasks) < 60 * limit


def test_a_cell_that_no_job_could_finish_is_refused(tmp_path):
    with pytest.raises(lb.InputError, match="a job may run for 2; choose a longer partition"):
        pending(tmp_path, "risk", RISK | {"trials": 10**10}, max_runtime=2)


@pytest.mark.parametrize(
    ("named", "minutes"),
    [(None, 240), ("long", 3000), ("debug", 30), ("long,debug", 30), ("free", None)],
)
def test_a_partitions_limit_is_read_from_sinfo(tmp_path, monkeypatch, named, minutes):
    listing = "short* 4:00:00\nlong 2-02:00:00\ndebug 30:00\nfree infinite"
    (tmp_path / "sinfo").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "sinfo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert slurm.on_slurm(Packing(), [], {"partition": named}).max_runtime == minutes
    (tmp_path / "config.yaml").write_text(f"default-resources: {{slurm_partition: '{named}'}}")
    options = ["--profile", str(tmp_path)] if named else []
    assert slurm.on_slurm(Packing(), options, {"account": "a"}).max_runtime == minutes


def test_in_an_array_each_job_asks_for_what_the_largest_needs(tmp_path):
    section = POSTERIOR | {"input_dim": [2, 500], "n_samples": 1000}
    config = parse_config({"posterior": section, "shard_seconds": 1e-3}, tmp_path)

    def asked(in_arrays):
        jobs = Agenda(config, tmp_path, Packing(1e-3, in_arrays=in_arrays)).jobs()
        keys = [SimpleNamespace(key=key) for key in jobs.pending("posterior").split("|")]
        return [(jobs.mem_mb(key, 1), jobs.runtime(key, 1)) for key in keys]

    small, large = sorted(asked(False))
    assert small < large
    assert asked(True) == [large, large]
