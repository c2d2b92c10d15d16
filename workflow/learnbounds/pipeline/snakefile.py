"""What the Snakefile calls: it joins the run that started it, or else starts one."""

import atexit
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from learnbounds.pipeline import status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.failures import JobsFailedError
from learnbounds.pipeline.first_jobs import Submission
from learnbounds.pipeline.jobs import Jobs, running_jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.session import session
from learnbounds.pipeline.slurm import on_slurm
from learnbounds.pipeline.snakefile_config import RESULTS_URI, config_of, results_of
from learnbounds.pipeline.snakemake_options import parse_options
from learnbounds.support import host, project
from learnbounds.support.caches import rehouse_caches
from learnbounds.support.errors import InputError
from learnbounds.support.gpus import usable_gpus

# See `handed_over`.
_launched: list[Jobs] = []

_LOOKING = re.compile(
    r"-[pFfkqt]*[nlSD]\w*|-h|--(help|dry.*|list.*|lint|(detailed-)?summary|(d3)?dag|\w+graph)(=.*)?"
)
_until_exit = ExitStack()
atexit.register(_until_exit.close)
_started: dict[Path, tuple[Any, Jobs]] = {}


def plan_jobs(workflow: Any) -> Jobs:
    _call_python_by_name_if_needed()
    _keep_within_thread_limit(workflow)
    try:
        jobs = _launched[-1] if _launched else _find_jobs(workflow)
    except (InputError, OSError) as error:
        _exit(2, f"Error: {error}")
    except JobsFailedError as error:
        _exit(1, error.report(results_of(workflow)))
    _provide_resources(workflow, jobs)
    return jobs


@contextmanager
def handed_over(jobs: Jobs, run: Path | None) -> Iterator[list[str]]:
    """Give `jobs` to the Snakemake that the block starts, and yield the options that it needs."""
    folder, place = Path.cwd(), jobs.results.absolute().as_uri()
    if is_misread(jobs.results):
        # Snakemake cannot take such a path, so it works inside the folder, or else leaves it out.
        folder = jobs.results if jobs.results.is_dir() else folder
        jobs = replace(jobs, results=Path("." if jobs.results.is_dir() else "no-results-yet"))
    if run:
        jobs.save(run)
    _launched.append(jobs)
    try:
        with chdir(folder):
            yield ["--config", f"{RESULTS_URI}={place}"]
    finally:
        _launched.pop()


@cache
def fresh_file() -> str:
    """A file newer than any result. As an input it makes Snakemake look past an existing output."""
    return _until_exit.enter_context(tempfile.NamedTemporaryFile(prefix="learnbounds-")).name


def is_misread(path: Path) -> bool:
    return bool(re.search("[{}<>]", str(path)))


def only_looks(options: Sequence[str]) -> bool:
    """Whether Snakemake's options ask for a dry run, a graph or a list."""
    return any(map(_LOOKING.fullmatch, options))


def _find_jobs(workflow: Any) -> Jobs:
    results = results_of(workflow)
    if not workflow.is_main_process:
        rehouse_caches()  # On a node, Slurm's job step starts one more Snakemake.
        return running_jobs(results)[0]
    if is_misread(results):
        raise InputError(
            f"results: Snakemake takes the brackets in {results} for a wildcard; rename the "
            "folder, or use `learnbounds run --results`"
        )
    # A module's Snakefile is parsed again for each `use rule`.
    if (place := results.resolve()) not in _started:
        _started[place] = dict(workflow.config), _start(workflow, results)
    if _started[place][0] != workflow.config:
        raise InputError(f"two configs write to {results}; give each a `results` of its own")
    return _started[place][1]


def _start(workflow: Any, results: Path) -> Jobs:
    config, resources = config_of(workflow), workflow.resource_settings
    _check_locale(
        str(Path.cwd()), str(results), *map(str, [*config.sweeps, *config.datasets.items()])
    )
    packing = Packing(
        config.options.shard_seconds,
        resources.cores or resources.nodes or 1,
        config.options.max_runtime,
    )
    submission = None
    if resources.nodes or workflow.deployment_settings.deployment_method:
        options = _options(workflow)
        with chdir(workflow.rundir):  # Where it was before --directory.
            parsed = parse_options(options)
            if parsed.submits_jobs:
                workers = min(resources.nodes or 1, Packing.workers)
                packing = on_slurm(replace(packing, workers=workers), options, {})
        if parsed.submits_jobs or parsed.deploys_software:
            submission = Submission(options, Path(workflow.rundir), verbose=True)
    if workflow.output_settings.dryrun or only_looks(sys.argv[1:]):
        agenda = Agenda(config, results, packing)
        _say(status.opening(agenda, explain=True))
        return agenda.jobs()
    agenda, run = _until_exit.enter_context(session(config, results, packing, _say, (), submission))
    _until_exit.callback(lambda: _say(status.closing(agenda)) if agenda.is_done() else None)
    jobs = agenda.jobs()
    jobs.save(run)
    return jobs


def _options(workflow: Any) -> list[str]:
    """Those of the command. A program that calls Snakemake has none, so ours stand in for them."""
    if "snakemake" in Path(sys.argv[0]).parts[-2:]:
        return sys.argv[1:]
    resources = workflow.resource_settings
    if resources.nodes and resources.nodes != resources.cores:
        named = ["--default-resources", *getattr(resources.default_resources, "args", [])]
        return ["--workflow-profile", str(project.SLURM_PROFILE), *named]
    methods = [m.item_to_choice() for m in workflow.deployment_settings.deployment_method]
    return ["--cores", str(resources.cores or 1), *(["--sdm", *methods] if methods else [])]


def _exit(code: int, text: str) -> NoReturn:
    _say(text)
    _until_exit.close()
    os._exit(code)  # Snakemake would wrap any exception, even SystemExit, in a traceback.


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _check_locale(*names: str) -> None:
    """`learnbounds` leaves an ASCII locale by itself, but Snakemake has already started in it."""
    if sys.getfilesystemencoding() == "ascii":
        if not all(map(str.isascii, names)):
            raise InputError("a name or path is beyond this ASCII locale; set PYTHONUTF8=1")
        os.environ["PYTHONUTF8"] = "1"


def _provide_resources(workflow: Any, jobs: Jobs) -> None:
    """Snakemake cuts each job's requests down to its totals, and starts only the jobs that fit."""
    tasks, totals = jobs.tasks.values(), workflow.global_resources
    if jobs.packing.on_cluster:
        # --cores describes the login node, and must not limit a job on another.
        threads = max(task.threads for task in tasks)
        if (totals.get("_cores").value or threads) < threads:
            workflow.register_resource("_cores", threads)
    elif any(task.gpus for task in tasks) and (usable := len(usable_gpus())):
        workflow.register_resource("gpu", min(usable, totals.get("gpu").value or usable))


def _keep_within_thread_limit(workflow: Any) -> None:
    """Run fewer jobs at once on a login node that has more processors than it allows threads."""
    cores = workflow.resource_settings.cores
    if cores and workflow.is_main_process and (usable := host.usable_cores(cores)) < cores:
        _say(f"Using {usable} of {cores} cores, to stay within this machine's limit on threads.")
        workflow.register_resource("_cores", usable)


def _call_python_by_name_if_needed() -> None:
    """Snakemake puts Python's path into shell commands unquoted, which a space would break."""
    python = Path(sys.executable)
    if shlex.quote(sys.executable) != sys.executable:
        os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        sys.executable = python.name
