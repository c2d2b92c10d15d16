"""A study's threads and GPUs, as Slurm is asked for them and as its cells find them."""

import re

import pytest

import learnbounds as lb
from sweeps import QUICK_POLLING, ROOT, Sweep, wait_until

pytestmark = pytest.mark.cluster

PLUGIN = """
import os, time
import numba, threadpoolctl
import learnbounds as lb

@lb.study(threads=2, gpus=1)
def {name}(*, x: int):
    time.sleep(0.1)
    print(f"cell job={{os.getenv('SLURM_JOB_ID')}} devices={{os.getenv('CUDA_VISIBLE_DEVICES')}}")
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    os.umask(mask := os.umask(0))  # It is in no file and no variable, so only a check can see it.
    return {{"value": min(*pools, numba.config.NUMBA_NUM_THREADS), "mask": mask}}
"""


def project(folder, name, xs):
    (folder / "own.py").write_text(PLUGIN.format(name=name))
    return {"plugins": ["own.py"], name: {"x": xs}, "plots": {name: False}}


def requests(slurm):
    """The rule, cores, GPUs and partition of each job that has completed, by its number."""
    columns = "JobID:|,Comment:|,NumCPUs:|,tres-per-job:|,Partition:"
    found = {}
    for line in slurm("squeue", "-h", "-t", "completed", "-O", columns).splitlines():
        number, comment, cores, resources, partition = line.split("|")
        rule = re.match(r"rule_(.*?)(_wildcards|$)", comment)[1]
        gpus = re.search(r"gpu[:=](\d+)", resources)
        found[number] = rule, int(cores), int(gpus[1]) if gpus else 0, partition
    return found


def since(slurm, before):
    return sorted(job for number, job in requests(slurm).items() if number not in before)


def cells_ran_on_gpus_of_jobs(sweep):
    logs = "".join(path.read_text() for path in sweep.results.glob("logs/*/*.log"))
    cells = re.findall(r"cell job=.*", logs)
    return cells and all(re.fullmatch(r"cell job=\d+ devices=[01]", cell) for cell in cells)


def test_timing_shards_and_checks_are_jobs_with_the_studys_requests(slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # As on a login node.
    sweep, before = Sweep(tmp_path, project(tmp_path, "wide", [1, 2, 3, 4, 5])), requests(slurm)
    command = ("run", "--slurm", "--partition", "work", "--", *QUICK_POLLING)
    output = sweep.command(*command, setup="import os; os.umask(2)")
    assert since(slurm, before) == [
        ("aggregate", 1, 0, "work"),
        ("simulate_wide", 2, 1, "work"),
        ("time_wide", 2, 1, "work"),
    ]
    assert (sweep.cube("wide").value == 2).all()
    assert cells_ran_on_gpus_of_jobs(sweep)
    assert re.search(r"100% done: (\d)/\1 cells", output)
    assert len(output.splitlines()) < 20, output

    sweep.configure(project(tmp_path, "wide", [1, 2, 3, 4, 5, 6]))
    before = requests(slurm)
    assert "wide: 0 of 6 cells stored" in sweep.command(*command, setup="import os; os.umask(7)")
    assert since(slurm, before) == [
        ("aggregate", 1, 0, "work"),
        ("recheck_wide", 2, 1, "work"),
        ("simulate_wide", 2, 1, "work"),
    ]
    assert (sweep.cube("wide").mask == 7).all()


def test_a_modules_first_jobs_follow_the_resources_set_for_its_rule(slurm, tmp_path):
    config = project(tmp_path, "placed", [1, 2, 3, 4, 5])
    module = f"module bounds:\n    snakefile: {lb.snakefile()!r}\n    config: {config!r}\n\n"
    (tmp_path / "Snakefile").write_text(module + "use rule * from bounds as bounds_*\n")
    sweep, before = Sweep(tmp_path), requests(slurm)
    options = ["--profile", ROOT / "workflow/profiles/slurm", "--cores", 1, *QUICK_POLLING]
    options += ["--default-resources", "slurm_partition=work"]
    options += ["--set-resources", "bounds_simulate_placed:slurm_partition=short"]
    sweep.command("bounds_all", *options, program="snakemake")
    assert since(slurm, before) == [
        ("bounds_aggregate", 1, 0, "work"),
        ("bounds_simulate_placed", 2, 1, "short"),
        ("time_placed", 2, 1, "short"),
    ]
    assert (sweep.cube("placed").value == 2).all()


def test_a_refused_submission_is_shown_once(slurm, tmp_path):
    sweep = Sweep(tmp_path, project(tmp_path, "greedy", [1]))
    plugin = tmp_path / "own.py"
    plugin.write_text(plugin.read_text().replace("gpus=1", "gpus=3"))
    output = sweep.command("run", "--slurm", "--partition", "work", "--", *QUICK_POLLING, status=1)
    assert output.count("Requested node configuration is not available") == 1, output
    assert output.splitlines()[-1].startswith("The run did not finish.")


def test_ctrl_c_cancels_a_first_job(slurm, tmp_path):
    sweep = Sweep(tmp_path, project(tmp_path, "queued", [1]))
    options = ("--slurm", "--partition", "idle", "--", *QUICK_POLLING)  # Where no job starts.
    sweep.interrupt(*options, when=lambda: "time_queued" in slurm("squeue", "-h", "-o", "%k"))
    wait_until(lambda: not slurm("squeue", "-h"), seconds=60)
