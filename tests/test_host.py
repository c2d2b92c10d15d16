"""Login nodes and odd locales, as far as a test can make them."""

import json
import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from learnbounds.cli import main as entry
from learnbounds.support import caches, host
from sweeps import ROOT

POOLS = """
import atexit, json, os, sys, threadpoolctl
os.sched_getaffinity = lambda pid: range(64)
def report():
    import pyarrow, scipy.linalg
    sizes = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    print(json.dumps([max(sizes), pyarrow.cpu_count(), os.environ["OMP_NUM_THREADS"]]))
atexit.register(report)
"""
COMMAND = "from learnbounds.cli.main import main; main()"
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def python(*arguments, folder=None, **variables):
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    environment |= {"PYTHONPATH": str(ROOT / "workflow"), **variables}
    options = {"capture_output": True, "cwd": folder, "env": environment, "check": False}
    return subprocess.run([sys.executable, *arguments], **options)


def pools(code, *arguments, **variables):
    return json.loads(python("-c", POOLS + code, *arguments, **variables).stdout.splitlines()[-1])


def test_commands_cap_the_pools_and_the_library_does_not():
    assert pools(COMMAND, "--help", OMP_NUM_THREADS="64") == [1, 1, "1"]
    assert pools(COMMAND, "select", "--help")[1:] == [4, "4"]
    library = "import learnbounds.cli.main; learnbounds.select_model"
    assert pools(library, OMP_NUM_THREADS="7")[1:] == [7, "7"]


@pytest.mark.parametrize(("limit", "cores"), [(2, 1), (22, 3), (1000, 64)])
def test_cores_fit_the_limit_on_threads(monkeypatch, limit, cores):
    refusing = f"""
import _thread
allowed = iter(range({limit}))
_thread.start_new_thread = lambda *arguments: next(allowed)
"""
    monkeypatch.setattr(host, "_COUNT_THREADS", refusing + host._COUNT_THREADS)
    monkeypatch.setattr(host, "available_cores", lambda: 64)
    monkeypatch.setattr(os, "environ", {"OPENBLAS_NUM_THREADS": "8"})
    assert (host.usable_cores(64), host.threads_for_a_fit()) == (cores, min(cores, 8))


def test_caches_leave_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # Not even root can make a folder in a file.
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "home")})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    caches.rehouse_caches()
    for name in ("XDG_CACHE_HOME", "MPLCONFIGDIR"):
        assert os.environ[name].startswith(f"{tmp_path}/learnbounds-{os.getuid()}")
    os.environ["MPLCONFIGDIR"] = str(tmp_path / "mine")
    caches.rehouse_caches()
    assert os.environ["MPLCONFIGDIR"] == str(tmp_path / "mine")


@pytest.mark.parametrize("locale", [ASCII, {"PYTHONIOENCODING": "latin-1"}])
def test_a_narrow_locale_takes_any_name(tmp_path, locale):
    done = python("-m", "learnbounds", "init", "--config", "λ.yaml", folder=tmp_path, **locale)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith((b"Wrote \\u03bb.yaml", "Wrote λ.yaml".encode()))
    assert (tmp_path / "λ.yaml").exists()


def test_plain_snakemake_says_how_to_leave_an_ascii_locale(tmp_path):
    (tmp_path / "config.yaml").write_text("fano: {input_dim: 4, depth: 1, rank: 2}")
    arguments = ("--snakefile", ROOT / "Snakefile", "--cores", "1", "--config", "results=été")
    done = python("-m", "snakemake", *arguments, folder=tmp_path, **ASCII)
    assert done.returncode == 2
    assert done.stderr.endswith(b"set PYTHONUTF8=1\n")


@pytest.mark.parametrize("wrapped", [False, True])
def test_ctrl_c_gives_one_line(monkeypatch, wrapped):
    def interrupted(name):
        if wrapped:
            raise ImportError("initialization failed") from KeyboardInterrupt()
        raise KeyboardInterrupt

    monkeypatch.setattr(entry, "import_module", interrupted)
    result = CliRunner().invoke(entry.main, ["fano"])
    assert (result.exit_code, result.output) == (130, "Interrupted.\n")


@pytest.mark.parametrize("name", entry.main.list_commands(None))
def test_every_path_on_the_command_line_is_read_as_users_write_it(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").touch()
    (tmp_path / "~a.csv").touch()
    for parameter in entry.main.get_command(None, name).params:
        if isinstance(parameter.type, click.Path):
            assert parameter.type("~/a") == tmp_path / "a", parameter.name
            assert str(parameter.type("~a.csv")) == "~a.csv"
            with pytest.raises(ValueError, match="NUL"):
                parameter.type("a\0")
