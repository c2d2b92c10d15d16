"""What a pipeline job needs of the samplers: a cache, one thread, and few dependencies."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from learnbounds.engine.discovery.built_in import simulation_modules
from learnbounds.support.fingerprint import PACKAGE_DIR, imported_modules

PCBM = "learnbounds.families.pcbm"
KERNEL_JOB = """
import json, numpy as np, learnbounds
from learnbounds.samplers import jacobi

jacobi.symmetric_eigen(np.eye(2))
loaded = sum(jacobi._rotate_to_diagonal.dispatcher.stats.cache_hits.values())
print(json.dumps({"package": learnbounds.__file__, "loaded": loaded}))
"""
SAMPLING_JOB = """
import json, os, threading, numpy as np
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
    "threads": threads(),
}))
"""


def run_python(code, **environment):
    command = [sys.executable, "-B", "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_read_only_install_compiles_once(tmp_path):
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
        "NUMBA_CACHE_DIR": "",
    }
    try:
        for path in installed:
            path.chmod(0o555)
        first = run_python(KERNEL_JOB, **places)
        second = run_python(KERNEL_JOB, **places)
    finally:
        for path in installed:
            path.chmod(0o755)
    assert first["package"].startswith(str(site))
    assert sorted(site.rglob("*")) == installed
    assert (first["loaded"], second["loaded"]) == (0, 1)


def test_the_samplers_start_no_threads_and_those_of_blas_change_nothing():
    one = run_python(SAMPLING_JOB, OPENBLAS_NUM_THREADS="1", NUMBA_NUM_THREADS="4")
    four = run_python(SAMPLING_JOB, OPENBLAS_NUM_THREADS="4", NUMBA_NUM_THREADS="4")
    assert one["threads"] == 1
    assert one["values"] == four["values"]


def test_the_studies_import_without_the_heavy_libraries():
    code = (
        "import json, sys; from learnbounds.engine.discovery.built_in import STUDY_NAMES;"
        "from learnbounds.engine.discovery.registry import load_study;"
        "list(map(load_study, STUDY_NAMES));"
        "print(json.dumps(list(sys.modules)))"
    )
    assert not {"numba", "scipy", "xarray"} & set(run_python(code))


def forbidden_among(modules, study):
    """The formulas, the declarations of studies, and every module of another study."""
    own_folder = f"{PCBM}.studies.{study}."
    return {
        name
        for name in modules
        if name.startswith(f"{PCBM}.theory.")
        or name == f"{own_folder}study"
        or (name.startswith(f"{PCBM}.studies.") and not name.startswith(own_folder))
    }


@pytest.mark.parametrize(
    "study", ["rlct_mcmc", "posterior", "estimators", "deep_rlct_mcmc", "nonlinear_rlct"]
)
def test_a_simulation_knows_neither_the_formulas_nor_another_study(study):
    simulation = imported_modules(*simulation_modules(study))
    assert f"{PCBM}.studies.{study}.simulate" in simulation
    assert forbidden_among(simulation, study) == set()


def test_the_search_for_forbidden_modules_finds_each_kind():
    """The declaration of `deep_rlct_mcmc` imports formulas and another study, as it may."""
    declaration = f"{PCBM}.studies.deep_rlct_mcmc.study"
    found = forbidden_among(imported_modules(declaration), "deep_rlct_mcmc")
    assert found >= {declaration, f"{PCBM}.theory.rlct", f"{PCBM}.studies.deep_rlct.study"}
    another_simulation = imported_modules(*simulation_modules("posterior"))
    assert f"{PCBM}.studies.posterior.simulate" in forbidden_among(another_simulation, "rlct_mcmc")
