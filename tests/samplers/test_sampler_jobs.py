"""What a pipeline job needs of the samplers: a cache, one thread, and few dependencies."""

import json
import os
import shutil
import subprocess
import sys

from learnbounds.engine.discovery.built_in import simulation_modules
from learnbounds.support.fingerprint import PACKAGE_DIR, imported_modules

JOB = """
import json, os, threading, numpy as np, learnbounds
from learnbounds.families.pcbm.simulation import gibbs
from learnbounds.families.pcbm.studies.posterior.study import posterior
from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc

def threads():
    tasks = "/proc/self/task"
    if not os.path.isdir(tasks):
        return threading.active_count()
    # Arrow's allocator, which pandas loads, keeps one thread that computes nothing.
    return sum("jemalloc" not in open(f"{tasks}/{task}/comm").read() for task in os.listdir(tasks))

shape = dict(input_dim=150, output_dim=4, tacit_dim=1, concept_dim=1, true_rank=1)
settings = dict(sweeps=16, chains=1, prior_sd=1.0)
values = rlct_mcmc(1, 0, **shape, **settings, inverse_temperature=100.0)
cells = posterior(1, 0, **shape, **settings, n_samples=np.array([2e3]), datasets=2)
print(json.dumps({
    "values": [*values.values(), *(column.item() for column in cells.values())],
    "package": learnbounds.__file__,
    "loaded": sum(gibbs._run.stats.cache_hits.values()),
    "threads": threads(),
}))
"""


def run_python(code, **environment):
    inherited = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", code]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_read_only_install_compiles_once_and_threads_change_nothing(tmp_path):
    site = tmp_path / "site"
    shutil.copytree(PACKAGE_DIR, site / "learnbounds", ignore=shutil.ignore_patterns("__pycache__"))
    installed = sorted(site.rglob("*"))
    # A file in place of the home folder leaves no user cache, even for root.
    (tmp_path / "home").touch()
    home = str(tmp_path / "home")
    places = {
        "PYTHONPATH": str(site),
        "HOME": home,
        "XDG_CACHE_HOME": home,
        "TMPDIR": str(tmp_path),
    }
    try:
        for path in installed:
            path.chmod(0o555)
        first, second = (
            run_python(JOB, **places, OPENBLAS_NUM_THREADS=count, NUMBA_NUM_THREADS="4")
            for count in ("1", "4")
        )
    finally:
        for path in installed:
            path.chmod(0o755)
    assert first["package"].startswith(str(site))
    assert sorted(site.rglob("*")) == installed
    assert (first["loaded"], second["loaded"]) == (0, 1)
    assert first["threads"] == 1
    assert first["values"] == second["values"]


def test_the_studies_import_without_the_heavy_libraries():
    code = (
        "import json, sys; from learnbounds.engine.discovery.built_in import STUDY_NAMES;"
        "from learnbounds.engine.discovery.registry import load_study;"
        "list(map(load_study, STUDY_NAMES));"
        "print(json.dumps(list(sys.modules)))"
    )
    assert not {"numba", "scipy", "xarray"} & set(run_python(code))


def test_a_simulation_knows_neither_the_formulas_nor_the_other_study():
    tempered, sampled = (
        imported_modules(*simulation_modules(study)) for study in ("rlct_mcmc", "posterior")
    )
    assert not [name for name in tempered | sampled if ".theory" in name or name.endswith(".study")]
    assert not [name for name in tempered if "posterior" in name or "predictive" in name]
    assert not [name for name in sampled if "tempered" in name]
