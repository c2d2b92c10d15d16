"""Drives whole runs, as a user does, in a folder of their own."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import xarray as xr
from click.testing import CliRunner

import forked
from learnbounds.cli.main import main
from learnbounds.engine.discovery.registry import load_study
from learnbounds.plots.drawing import draw
from learnbounds.plots.options import FigureOptions
from learnbounds.plots.style import paper_style
from learnbounds.report.findings import sweep_findings

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
# A shell has its background commands ignore Ctrl-C, and their children inherit that.
HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)"
QUICK_POLLING = ("--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1")

FANO = {"input_dim": [3, 4], "depth": 1, "rank": [2, 4], "n_samples": [1, 40]}
RISK = {"input_dim": [3, 4], "depth": 1, "rank": 2, "n_samples": [10, 100], "trials": 500}
SHAPE = {"input_dim": 2, "output_dim": 2, "tacit_dim": 1, "concept_dim": 1, "true_rank": 1}
RLCT = SHAPE | {"input_dim": [1, 3], "tacit_dim": [1, 2]}
RLCT_MCMC = SHAPE | {"concept_dim": [0, 1], "sweeps": 500}
POSTERIOR = SHAPE | {"n_samples": [50, 400], "datasets": 8}
EVERY_STUDY = {
    "fano": FANO,
    "risk": RISK,
    "rlct": RLCT,
    "rlct_mcmc": RLCT_MCMC,
    "posterior": POSTERIOR,
}
PNG_ONLY = {"plots": {"formats": "png", "dpi": forked.DPI}}


def no_plots(*studies):
    """The part of a config that turns off the figures of these built-in studies."""
    return {"plots": {plot.name: False for name in studies for plot in load_study(name).plots}}


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


def copy_checkout(target):
    """The files that a clone needs to run, with fresh times."""
    ignored = shutil.ignore_patterns("__pycache__")
    for name in ("workflow", "envs", "profiles"):
        shutil.copytree(ROOT / name, target / name, ignore=ignored, copy_function=shutil.copyfile)
    names = ("Snakefile", "config.yaml", "pyproject.toml", "uv.lock", "README.md", "LICENSE")
    for name in (*names, "Makefile", "CITATION.cff", ".gitignore"):
        shutil.copyfile(ROOT / name, target / name)
    return target


class Sweep:
    """A working folder with a config, whose commands and jobs are new Python processes.

    `source` is the checkout whose code runs, and `environment` has extra variables for commands.
    """

    def __init__(self, folder, config=None, source=ROOT):
        self.folder = folder
        self.source = source
        self.results = folder / "results"
        self.environment = {}
        folder.mkdir(exist_ok=True)
        if config:
            self.configure(config)

    def configure(self, config):
        (self.folder / "config.yaml").write_text(json.dumps(config))

    def variables(self):
        """The whole environment of a command."""
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        ours = {"PYTHONPATH": str(self.source / "workflow"), "PATH": path}
        return os.environ | ours | self.environment

    def start(self, *arguments, program="learnbounds", setup=None, **options):
        """`setup` is Python to run first. A `preexec_fn` could deadlock with JAX's threads."""
        command = [sys.executable, "-m", program, *map(str, arguments)]
        if setup:
            code = f"{setup}\nimport os, sys\nos.execv(sys.argv[1], sys.argv[1:])"
            command = [sys.executable, "-c", code, *command]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.variables(),
            text=True,
            start_new_session=True,
            **pipes | options,
        )

    def command(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=forked.TIMEOUT_SECONDS)[0]
        assert process.returncode == status, output
        return output

    def run(self, config=None, *arguments, **options):
        if config:
            self.configure(config)
        return self.command("run", "--cores", 2, *arguments, **options)

    def interrupt(self, *arguments, when):
        """Start a run and press Ctrl-C once `when()` holds. It must end cleanly."""
        run = self.start("run", *arguments, setup=HEED_CTRL_C)
        try:
            wait_until(lambda: when() or run.poll() is not None)
            os.killpg(run.pid, signal.SIGINT)
            output = run.communicate(timeout=300)[0]
        finally:
            run.kill()
        assert (run.returncode, output.splitlines()[-1]) == (130, "Interrupted."), output
        assert "Traceback" not in output

    def snakemake(self, *arguments, **options):
        common = ("--snakefile", self.source / "Snakefile", "--cores", 2)
        return self.command(*arguments, *common, program="snakemake", **options)

    def cube(self, study):
        return xr.load_dataset(self.results / "cubes" / f"{study}.nc")

    def shards(self, stage="*"):
        return sorted(self.results.glob(f"shards/{stage}/*.npz"))

    def stamps(self, pattern="**/*"):
        """Each file's identity and time, which change when it is written again."""
        stamps = {}
        for path in self.results.glob(pattern):
            name = str(path.relative_to(self.results))
            with suppress(FileNotFoundError):  # A live run removes the log of a job it starts.
                if stat.S_ISREG((found := path.stat()).st_mode) and ".work/lock" not in name:
                    stamps[name] = found.st_ino, found.st_mtime_ns
        return stamps

    def written_since(self, stamps):
        """The shards and published files, bar provenance, that were written after `stamps`."""
        changed = {name for name, stamp in self.stamps().items() if stamps.get(name) != stamp}
        return {name for name in changed if not name.startswith((".work", "logs", "provenance"))}


class ForkedSweep(Sweep):
    """A sweep whose commands and jobs are forks, and take a fraction of the time: see `forked`.

    Snakemake takes part if it is the program, if options are passed on to it after `--`, or if a
    command is run `with_snakemake`. Otherwise a run can do `without` the jobs of some stages.

    Copying the library's hundreds of files into the provenance would be a third of a small run, so
    only a sweep that `saves_library` does it. The rest of the source is always saved.
    """

    def __init__(self, folder, config=None, source=ROOT, saves_library=False):
        super().__init__(folder, config, source)
        self.saves_library = saves_library

    def copy(self, folder):
        shutil.copytree(self.folder, folder, symlinks=True)
        return type(self)(folder, source=self.source, saves_library=self.saves_library)

    def start(self, *arguments, program="learnbounds", setup="", with_snakemake=False, without=()):
        request = forked.Request(
            program=program,
            arguments=list(map(str, arguments)),
            folder=self.folder,
            source=self.source,
            environment=self.variables(),
            saves_library=self.saves_library,
            setup=setup,
            with_snakemake=with_snakemake or program == "snakemake" or "--" in arguments,
            without=without,
        )
        return forked.Command(request)

    def command(self, *arguments, status=0, **options):
        command = self.start(*arguments, **options)
        output = command.wait()
        assert command.status == status, output
        return output


class Lab(ForkedSweep):
    """A project with one study, `own(x)`. Its methods take the sweep's keys, when they change."""

    def write(self, texts):
        for name, text in texts.items():
            (self.folder / name).parent.mkdir(exist_ok=True, parents=True)
            (self.folder / name).write_text(text)

    def define(self, body, top="", axis="int", options="seconds=0.01"):
        lines = [
            "import contextlib, ctypes, functools, os, subprocess, sys, tempfile, time",
            "from pathlib import Path\nimport numpy as np\nimport learnbounds as lb",
            f"{top}\n@lb.study({options})\ndef own(*, x: {axis}):",
            textwrap.indent(textwrap.dedent(body), "    "),
        ]
        self.write({"own.py": "\n".join(lines) + "\n"})

    def finish(self, *arguments, status=0, without=(), **keys):
        if keys:
            self.configure({"plugins": ["own.py"], "own": keys, "plots": {"own": False}})
        return self.command("run", *arguments, status=status, without=without)

    def plan(self, **keys):
        return self.finish("--dry-run", **keys)

    def simulate(self, *arguments, without=(), **keys):
        """A run as far as the cube."""
        return self.finish(*arguments, without=("claims", "provenance", *without), **keys)

    def values(self, **keys):
        self.simulate(**keys)
        self.command("export", "own", "values.nc")
        return xr.load_dataset(self.folder / "values.nc").value.values.tolist()


def check_cf(sweep, studies, *options):
    """Assert that these published cubes follow the CF conventions."""
    paths = [sweep.results / "cubes" / f"{study}.nc" for study in studies]
    check = [BIN / "compliance-checker", "--test=cf:1.11", "--criteria=strict", *options, *paths]
    checked = subprocess.run(check, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout
    assert checked.stdout.count("All tests passed!") == len(paths), checked.stdout


def drawings(cubes):
    """Each figure of these studies by name, drawn from the cubes of the studies that declare it."""
    plots = {}
    for study, cube in ((load_study(name), cube) for name, cube in cubes.items()):
        for plot in study.plots:
            plots.setdefault(plot.name, []).append((study, cube))
    with paper_style():
        return {name: draw(used, name, FigureOptions()) for name, used in plots.items()}


def told(cube):
    """The text of a built-in study's findings in the report."""
    return " ".join(map(str, sweep_findings(load_study(cube.attrs["study"]), cube).values()))


def call(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output
