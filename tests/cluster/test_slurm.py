import os
import shutil
from typing import NamedTuple

import pytest
import xarray as xr

from sweeps import EVERY_STUDY, QUICK_POLLING, RISK, ROOT, Sweep, wait_until

pytestmark = pytest.mark.cluster


# A cell waits while there is a file `hold`, and reports whether it got the launcher's environment.
PLUGIN = """
import os, pathlib, time
import learnbounds as lb

@lb.study(seconds=50)
def waiting(rng, *, size: int):
    pathlib.Path("started").touch()
    while pathlib.Path("hold").exists():
        time.sleep(0.1)
    return {"on_node": "SLURM_JOB_ID" in os.environ, "copied": "MARK" in os.environ}
"""


def held_sweep(folder, sizes):
    (folder / "hold").touch()
    (folder / "plugin.py").write_text(PLUGIN)
    config = {"plugins": ["plugin.py"], "waiting": {"size": sizes}, "shard_seconds": 3600}
    return Sweep(folder, config)


class QueuedJob(NamedTuple):
    """A line of `squeue`. Snakemake puts the name of the job's rule into the `comment`."""

    number: str
    comment: str
    memory: str
    time_limit: str
    account: str
    partition: str

    @property
    def megabytes(self):
        return int(self.memory.rstrip("M"))

    @property
    def minutes(self):
        return int(self.time_limit.partition(":")[0])


def jobs(slurm, states):
    lines = slurm("squeue", "-h", "-t", states, "-o", "%i|%k|%m|%l|%a|%P").splitlines()
    return [QueuedJob(*line.split("|")) for line in lines]


def test_every_study_runs_through_sbatch_and_a_cancelled_job_is_retried(slurm, tmp_path):
    config = EVERY_STUDY | {"risk": RISK | {"trials": 30_000_000}, "shard_seconds": 100}
    cluster = Sweep(tmp_path / "résultats du cluster", config)
    log = tmp_path / "run.log"
    with log.open("w") as output:
        names = ("--account", "theory-1", "--partition", "work")
        run = cluster.start("run", "--slurm", *names, "--", *QUICK_POLLING, stdout=output)
        try:

            def running_simulation():
                assert run.poll() is None, log.read_text()
                return [job for job in jobs(slurm, "running") if "simulate_risk" in job.comment]

            (cancelled,) = wait_until(running_simulation)
            slurm("scancel", cancelled.number)
            assert run.wait(1200) == 0, log.read_text()
        finally:
            run.kill()

    assert [job.number for job in jobs(slurm, "cancelled")] == [cancelled.number]
    completed = jobs(slurm, "completed")
    (retried,) = [job for job in completed if job.comment == cancelled.comment]
    assert retried.megabytes == 2 * cancelled.megabytes
    assert retried.minutes == 2 * cancelled.minutes
    assert {(job.account, job.partition) for job in completed} == {("theory-1", "work")}
    submitted = " ".join(job.comment for job in completed)
    for rule in ("fano_bounds", "rlct_bounds", "estimate_rlct", "simulate_posterior", "aggregate"):
        assert f"rule_{rule}" in submitted

    local = Sweep(tmp_path / "local", config)
    local.run()
    for study in EVERY_STUDY:
        xr.testing.assert_identical(cluster.cube(study), local.cube(study))


def test_plain_snakemake_submits_through_the_profile(slurm, tmp_path):
    before = len(jobs(slurm, "completed"))
    sweep = Sweep(tmp_path, {"risk": RISK})
    profile = ("--profile", ROOT / "workflow" / "profiles" / "slurm")
    sweep.snakemake(*profile, "--default-resources", "slurm_partition=work", *QUICK_POLLING)
    assert len(jobs(slurm, "completed")) == before + 2
    assert sweep.cube("risk").mean_error.notnull().all()


def test_a_plugin_runs_with_no_environment_no_home_and_a_short_limit(slurm, tmp_path, monkeypatch):
    home, sbatch = tmp_path / "home", tmp_path / "bin" / "sbatch"
    home.touch()  # Not even root can make a folder in a file.
    sbatch.parent.mkdir()
    replaced = f"${{@/#--export=ALL/--export=HOME={home}}}"
    sbatch.write_text(f'#!/bin/bash\nexec {shutil.which("sbatch")} "{replaced}"\n')
    sbatch.chmod(0o755)
    monkeypatch.setenv("PATH", str(sbatch.parent), prepend=os.pathsep)
    for name in ("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MARK"):
        monkeypatch.setenv(name, str(home))

    sweep, log = held_sweep(tmp_path, [1, 2]), tmp_path / "run.log"
    with log.open("w") as output:
        options = ("--slurm", "--partition", "short", "--", *QUICK_POLLING)
        run = sweep.start("run", *options, stdout=output)
        try:
            wait_until(lambda: (tmp_path / "started").exists() or run.poll() is not None)
            assert run.poll() is None, log.read_text()
            slurm("scancel", jobs(slurm, "running")[0].number)
            (tmp_path / "hold").unlink()
            assert run.wait(600) == 0, log.read_text()
        finally:
            run.kill()

    # The hour-long shard was split to fit, and the retry asked for the limit, not twice 9 minutes.
    shards = [
        job for job in jobs(slurm, "all") if "waiting" in job.comment and job.partition == "short"
    ]
    assert sorted(job.time_limit for job in shards) == ["10:00", "9:00", "9:00"]
    cube = sweep.cube("waiting")
    assert cube.on_node.all()
    assert not cube.copied.any()
    assert list(sweep.results.glob("logs/plot/*.log"))
    logs = "".join(path.read_text() for path in sweep.results.glob("logs/*/*.log"))
    assert "MPLCONFIGDIR" not in logs


def test_a_users_profile_keeps_its_resources_and_arrays_get_the_largest(slurm, tmp_path):
    (tmp_path / "profile").mkdir()
    profile = "default-resources: {slurm_partition: short}\nslurm-array-jobs: simulate_sized"
    (tmp_path / "profile/config.yaml").write_text(profile)
    plugin = "import learnbounds as lb\n@lb.study(seconds=100, megabytes=lambda size: size)\n"
    (tmp_path / "plugin.py").write_text(plugin + "def sized(*, size: int):\n    return size")
    config = {"plugins": ["plugin.py"], "sized": {"size": [10, 1000]}, "plots": {"sized": False}}
    sweep, options = Sweep(tmp_path, config), ("--profile", "profile", *QUICK_POLLING)
    sweep.command("run", "--slurm", "--account", "007", "--", *options)
    shards = [job for job in jobs(slurm, "completed") if "simulate_sized" in job.comment]
    assert len(shards) == 2
    for job in shards:
        assert "_" in job.number
        assert job.megabytes >= 2300
        assert (job.time_limit, job.account, job.partition) == ("10:00", "007", "short")
    assert sweep.cube("sized").value.values.tolist() == [10, 1000]


def test_ctrl_c_cancels_the_jobs(slurm, tmp_path):
    options = ("--slurm", "--partition", "work", "--", *QUICK_POLLING)
    held_sweep(tmp_path, 1).interrupt(*options, when=(tmp_path / "started").exists)
    wait_until(lambda: not jobs(slurm, "pending,running"), seconds=60)
