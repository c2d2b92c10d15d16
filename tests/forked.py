"""Runs commands and their jobs as forks of a server that has already loaded the libraries.

Most of a small run's time goes into starting Python, once for the command and once for each job.
Here the command, its plan and its job scripts are the real ones, but each starts as a fork, and
the jobs run one at a time. Snakemake takes part only on request, since it is slow to start too.
"""

import atexit
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from importlib import import_module
from multiprocessing import forkserver
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from learnbounds.support.host import THREAD_VARIABLES

TESTS = Path(__file__).parent
ROOT = TESTS.parent
TIMEOUT_SECONDS = 1200
# Nobody looks at these runs' figures, and at the usual 200 the report is slow to compress them.
DPI = 40

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["forked", "preloaded"])


@dataclass(frozen=True)
class Request:
    """A command to run: `program` is "learnbounds" or "snakemake", from the checkout `source`.

    `ForkedSweep` explains the other fields.
    """

    program: str
    arguments: list[str]
    folder: Path
    source: Path
    environment: Mapping[str, str]
    saves_library: bool
    setup: str
    with_snakemake: bool
    without: Collection[str]

    @property
    def may_run_jobs(self):
        is_run = self.program == "snakemake" or self.arguments[0] == "run"
        return is_run and "--dry-run" not in self.arguments


class Command:
    """A command that has been started. It and its jobs form a process group."""

    def __init__(self, request):
        _start_server()
        descriptor, name = tempfile.mkstemp(prefix="output-")
        os.close(descriptor)
        self._output = Path(name)
        self._process = _CONTEXT.Process(target=_run_command, args=(request, self._output))
        self._process.start()
        self.pid = self._process.pid

    @property
    def status(self):
        """The exit status, or None while the command runs."""
        return self._process.exitcode

    def wait(self):
        """Wait for the command to end, and return its output."""
        self._process.join(TIMEOUT_SECONDS)
        return self.kill()

    def kill(self):
        """End the command and its jobs at once, and return the output so far."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.join()
        output = self._output.read_text(encoding="utf-8")
        self._output.unlink()
        return output


def _start_server():
    """Start it unless it runs already. Like a real job, it loads NumPy with one thread."""
    variables = dict.fromkeys(THREAD_VARIABLES, "1")
    variables["PYTHONPATH"] = os.pathsep.join([str(TESTS), str(ROOT / "workflow")])
    with mock.patch.dict(os.environ, variables):
        forkserver.ensure_running()


def _run_command(request, output):
    import preloaded  # The server has it, unless it met an ImportError, which it would hide.

    _become_new_process(request, output)
    os.fsync = lambda _: None  # Waiting for the disk matters only if the power fails.
    if not request.saves_library:
        files = preloaded.SOURCE_WITHOUT_LIBRARY
        mock.patch("learnbounds.support.project.source_files", files.copy).start()
    exec(request.setup, {})
    if request.may_run_jobs:
        _start_jobs_as_forks(request)
    sys.argv = [request.program, *request.arguments]
    try:
        runpy.run_module(request.program, run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A run of plain Snakemake ends there. Forks skip this step.


def _start_jobs_as_forks(request):
    # Jobs must not inherit the plugins that the command imports, so their parent is forked first.
    job_parent = _JobParent()
    mock.patch("learnbounds.pipeline.first_jobs._call", job_parent.run_first_job).start()
    if request.with_snakemake:
        mock.patch("snakemake.script.PythonScript.execute_script", job_parent.run_job).start()
    else:
        schedule = partial(_schedule, job_parent, request.without)
        mock.patch("learnbounds.pipeline.launch._snakemake", schedule).start()


def _become_new_process(request, output):
    """Take on the state that a new Python would have for this request."""
    os.setsid()
    os.chdir(request.folder)
    os.environ.clear()
    os.environ.update(request.environment)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    multiprocessing.set_start_method(None, force=True)
    sys.path[:0] = request.environment["PYTHONPATH"].split(os.pathsep)
    if request.source != ROOT:
        for name in [name for name in sys.modules if name.partition(".")[0] == "learnbounds"]:
            del sys.modules[name]
        import_module("learnbounds.pipeline.launch")


def _schedule(job_parent, without, jobs, run, _options):
    """In Snakemake's place, run each missing job whose inputs exist. Return the exit status."""
    from learnbounds.store import layout
    from learnbounds.support.project import SCRIPTS

    jobs.save(run)
    tasks = {task.output: task for task in jobs.tasks.values()}
    order = TopologicalSorter({name: task.inputs for name, task in tasks.items()}).static_order()
    status = 0
    for task in (tasks[name] for name in order if name in tasks):
        output = jobs.results / task.output
        log = jobs.results / layout.log(task.stage, task.key)
        has_inputs = all((jobs.results / name).exists() for name in task.inputs)
        if task.stage in without or output.exists() or not has_inputs:
            continue
        output.parent.mkdir(parents=True, exist_ok=True)
        log.parent.mkdir(parents=True, exist_ok=True)
        snakemake = SimpleNamespace(
            threads=1,
            params=SimpleNamespace(results=jobs.results),
            wildcards={"key": task.key},
            output=[output],
            log=[log],
        )
        if job_parent.run(SCRIPTS / task.code.script, {"snakemake": snakemake}):
            print(log.read_text(encoding="utf-8"), flush=True)
            status = 1
    return status


class _JobParent:
    """A process that runs one script at a time, each in a fork of itself."""

    def __init__(self):
        self._lock = threading.Lock()
        self._pipe, theirs = multiprocessing.Pipe()
        if os.fork() == 0:
            self._pipe.close()
            try:
                while True:  # Until the command ends, which closes the pipe.
                    theirs.send(_run_script(*theirs.recv()))
            finally:
                os._exit(0)
        theirs.close()

    def run(self, script, variables):
        """Run a script with these global variables, and return its exit status."""
        with self._lock:
            self._pipe.send((Path(script).absolute(), variables, Path.cwd()))
            return self._pipe.recv()

    def run_first_job(self, _python_arguments, message, **_streams):
        """Run a job that the command starts by itself, before it has planned the others."""
        snakemake, script = message
        return self.run(script, {"snakemake": snakemake})

    def run_job(self, script, edit=False):
        """Run a script that Snakemake has written, and fail as its shell would."""
        if status := self.run(script, {}):
            raise subprocess.CalledProcessError(status, script)


def _run_script(script, variables, folder):
    if child := os.fork():
        _, status = os.waitpid(child, 0)
        return os.waitstatus_to_exitcode(status)
    status = 1
    try:
        os.chdir(folder)
        sys.path.insert(0, str(script.parent))
        # A study's worker shuts Python down. This ends it before it frees all the server's modules.
        atexit.register(os._exit, 0)
        runpy.run_path(str(script), variables, "__main__")
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
