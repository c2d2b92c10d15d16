import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from ruamel.yaml import YAML

import learnbounds
from sweeps import EVERY_STUDY, ROOT, copy_checkout

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# Snakemake and the command line run outside the jobs' environment.
OUTSIDE_JOBS = ("snakemake", "click")


def test_the_conda_environment_is_in_step_with_pyproject():
    environment = YAML(typ="safe").load(ROOT / "envs" / "learnbounds.yaml")
    python, *packages = environment["dependencies"]
    wanted = {name for name in PROJECT["dependencies"] if not name.startswith(OUTSIDE_JOBS)}
    assert {name.replace("matplotlib-base", "matplotlib") for name in packages} == wanted
    assert python.startswith(f"python{PROJECT['requires-python']}")
    assert environment["channels"] == ["conda-forge"]


def test_there_is_one_version():
    citation = YAML(typ="safe").load(ROOT / "CITATION.cff")
    assert learnbounds.__version__ == PROJECT["version"] == citation["version"]


def test_every_public_name_loads():
    assert all(callable(getattr(learnbounds, name)) for name in learnbounds.__all__)


def run(*command, folder):
    dropped = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    options = {"capture_output": True, "text": True, "cwd": folder, "env": environment}
    done = subprocess.run(command, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.install
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, route):
    uv = shutil.which("uv", path=f"{ROOT / '.venv-uv' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    checkout = copy_checkout(tmp_path / "checkout")
    run(
        uv,
        "export",
        "--frozen",
        "--no-emit-project",
        "--no-hashes",
        "-o",
        "../pins",
        folder=checkout,
    )
    if route == "wheel":
        run(uv, "build", folder=checkout)  # By way of the source distribution.
        (package,) = checkout.glob("dist/*.whl")
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        for step in (("init",), ("add", "."), (*author, "commit", "-m", "test")):
            run("git", *step, folder=checkout)
        package = f"git+{checkout.as_uri()}"
    home = tmp_path / "mon environnement"
    run(uv, "venv", "--python", sys.executable, home, folder=tmp_path)
    install = ("pip", "install", "--python", home, "--constraint", "pins")
    run(uv, *install, package, folder=tmp_path)
    shutil.rmtree(checkout)

    empty = tmp_path / "empty"
    empty.mkdir()
    command = home / "bin" / "learnbounds"
    run(command, "init", folder=empty)
    run(command, "run", "--dry-run", folder=empty)
    studies = EVERY_STUDY if route == "wheel" else {"risk": EVERY_STUDY["risk"]}
    (empty / "config.yaml").write_text(json.dumps(studies))
    run(command, "run", folder=empty)
    assert {path.stem for path in empty.glob("results/cubes/*.nc")} == set(studies)
    assert (empty / "results/provenance/source/workflow/scripts/simulate.py").exists()
