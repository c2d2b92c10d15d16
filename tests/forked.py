"""Runs commands and their jobs as forks of a process that has the libraries loaded.

Most of a small run is Python starting, once for each job. Here the command, the plan and the job
scripts are the real ones, and only Snakemake is left out: the jobs run one by one, in order.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
from graphlib import TopologicalSorter
from pathlib import Path
from types import SimpleNamespace

from threadpoolctl import threadpool_limits

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(
    [
        "learnbounds.cli.main",
        "learnbounds.pipeline.launch",
        "learnbounds.report.page",
        "learnbounds.report.export",
        "learnbounds.plots.drawing",
        "learnbounds.store.cubes",
        "scipy.stats",
        "tqdm",
    ]
)


def command(folder, arguments, environment=None, without=()):
    """The exit status and output of `learnbounds`. Jobs of the stages `without` are left out."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as output:
        environment = os.environ | (environment or {})
        request = folder, list(map(str, arguments)), environment, without, output.name
        process = _SERVER.Process(target=_command, args=request)
        process.start()
        process.join()
        return process.exitcode, output.read()


def _command(folder, arguments, environment, without, output):
    from learnbounds.cli.main import main
    from learnbounds.pipeline import launch

    gc.freeze()  # A scan would copy every page of the libraries.
    threadpool_limits(1)  # As in a real job, which sets this before NumPy loads.
    os.chdir(folder)
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    sys.path[:0] = environment.get("PYTHONPATH", "").split(os.pathsep)
    # Jobs must not inherit the plugins that the command imports, so their parent is forked first.
    ours, theirs = multiprocessing.Pipe()
    if os.fork() == 0:
        ours.close()
        try:
            theirs.send(_run_jobs(*theirs.recv(), without))
        finally:
            os._exit(0)

    def schedule(jobs, run, _options):
        jobs.save(run)
        ours.send((jobs, Path.cwd()))
        return ours.recv()

    launch._snakemake = schedule
    main(arguments)


def _run_jobs(jobs, folder, without):
    from learnbounds.store import layout

    os.chdir(folder)
    tasks, status = {task.output: task for task in jobs.tasks.values()}, 0
    for name in TopologicalSorter({n: task.inputs for n, task in tasks.items()}).static_order():
        task, output = tasks.get(name), jobs.results / name
        is_ready = task and all((jobs.results / needed).exists() for needed in task.inputs)
        if is_ready and task.stage not in without and not output.exists():
            log = jobs.results / layout.log(task.stage, task.key)
            for path in (output, log):
                path.parent.mkdir(parents=True, exist_ok=True)
            if os.fork() == 0:
                _run_job(task, jobs.results, output, log)
            if os.wait()[1]:
                print(log.read_text(encoding="utf-8"), flush=True)
                status = 1
    return status


def _run_job(task, results, output, log):
    from learnbounds.support.project import SCRIPTS

    sys.modules["__main__"].snakemake = SimpleNamespace(
        threads=1,
        params=SimpleNamespace(results=results),
        wildcards={"key": task.key},
        output=[output],
        log=[log],
    )
    sys.path.insert(0, str(SCRIPTS))
    try:
        script = SCRIPTS / task.code.script
        exec(compile(script.read_bytes(), script, "exec"), {"__name__": "__main__"})
        os._exit(0)
    finally:
        os._exit(1)
