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
from typing import Any, NamedTuple, NoReturn

from learnbounds.config.model import Config
from learnbounds.pipeline import status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.failures import JobsFailedError
from learnbounds.pipeline.first_jobs import Submission
from learnbounds.pipeline.jobs import Jobs, saved_run
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.session import session
from learnbounds.pipeline.slurm import on_slurm
from learnbounds.pipeline.snakefile_config import RESULTS_URI, config_of, results_of
from learnbounds.pipeline.snakemake_options import parse_options
from learnbounds.support import host, project
from learnbounds.support.caches import rehouse_caches
from learnbounds.support.errors import InputError
from learnbounds.support.gpus import usable_gpus

# Snakemake's options that only show something: a dry run, a list, a summary or a graph.
_ONLY_LOOKS = re.compile(
    r"-[pFfkqt]*[nlSD]\w*|-h|--(help|dry.*|list.*|lint|(detailed-)?summary|(d3)?dag|\w+graph)(=.*)?"
)


class _StartedRun(NamedTuple):
    config: dict[str, Any]
    jobs: Jobs


# The jobs that `handed_over` has for a Snakemake in this process.
_launched: list[Jobs] = []
# The runs that plain Snakemake has started, by results folder. They last until the process exits.
_started: dict[Path, _StartedRun] = {}
_until_exit = ExitStack()
atexit.register(_until_exit.close)


def plan_jobs(workflow: Any) -> Jobs:
    """The jobs from which the Snakefile makes its rules. Bad input ends the process."""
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
    folder = Path.cwd()
    uri = jobs.results.absolute().as_uri()
    # Snakemake cannot take such a path, so it works inside the folder. A dry run may have none.
    if _has_brackets(jobs.results) and jobs.results.is_dir():
        folder = jobs.results
        jobs = replace(jobs, results=Path())
    elif _has_brackets(jobs.results):
        jobs = replace(jobs, results=Path("no-results-yet"))
    if run:
        jobs.save(run)
    _launched.append(jobs)
    try:
        with chdir(folder):
            yield ["--config", f"{RESULTS_URI}={uri}"]
    finally:
        _launched.pop()


@cache
def fresh_file() -> str:
    """A file newer than any result. As an input it makes Snakemake look past an existing output."""
    return _until_exit.enter_context(tempfile.NamedTemporaryFile(prefix="learnbounds-")).name


def _has_brackets(path: Path) -> bool:
    """Whether Snakemake would take a part of this path for a wildcard."""
    return bool(re.search("[{}<>]", str(path)))


def only_looks(options: Sequence[str]) -> bool:
    """Whether Snakemake's options ask for a dry run, a graph or a list."""
    return any(map(_ONLY_LOOKS.fullmatch, options))


def _find_jobs(workflow: Any) -> Jobs:
    results = results_of(workflow)
    if not workflow.is_main_process:
        rehouse_caches()  # On a node, Slurm's job step starts one more Snakemake.
        return saved_run(results).jobs
    if _has_brackets(results):
        raise InputError(
            f"results: Snakemake takes the brackets in {results} for a wildcard; rename the "
            "folder, or use `learnbounds run --results`"
        )
    # A module's Snakefile is parsed again for each `use rule`.
    place = results.resolve()
    if place not in _started:
        _started[place] = _StartedRun(dict(workflow.config), _start(workflow, results))
    if _started[place].config != workflow.config:
        raise InputError(f"two configs write to {results}; give each a `results` of its own")
    return _started[place].jobs


def _start(workflow: Any, results: Path) -> Jobs:
    """Start a run for plain Snakemake, or only plan one if Snakemake will run nothing."""
    config = config_of(workflow)
    _check_locale(Path.cwd(), results, *config.sweeps, *config.datasets.items())
    packing, submission = _where_jobs_run(workflow, config)
    if workflow.output_settings.dryrun or only_looks(sys.argv[1:]):
        agenda = Agenda(config, results, packing)
        _say(status.opening(agenda, explain=True))
        return agenda.jobs()
    agenda, run = _until_exit.enter_context(session(config, results, packing, _say, (), submission))
    _until_exit.callback(_say_closing, agenda)
    jobs = agenda.jobs()
    jobs.save(run)
    return jobs


def _where_jobs_run(workflow: Any, config: Config) -> tuple[Packing, Submission | None]:
    resources = workflow.resource_settings
    packing = Packing(
        shard_seconds=config.options.shard_seconds,
        workers=resources.cores or resources.nodes or 1,
        max_runtime=config.options.max_runtime,
    )
    if not (resources.nodes or workflow.deployment_settings.deployment_method):
        return packing, None
    options = _options(workflow)
    with chdir(workflow.rundir):  # The options were given there, before any --directory.
        parsed = parse_options(options)
        if parsed.submits_jobs:
            workers = min(resources.nodes or 1, Packing.workers)
            packing = on_slurm(replace(packing, workers=workers), options, {})
    if parsed.submits_jobs or parsed.deploys_software:
        return packing, Submission(options, Path(workflow.rundir), verbose=True)
    return packing, None


def _options(workflow: Any) -> list[str]:
    """Snakemake's options. A program that calls its API has none, so these are made up for it."""
    program = Path(sys.argv[0])
    if "snakemake" in (program.name, program.parent.name):
        return sys.argv[1:]
    resources = workflow.resource_settings
    if resources.nodes and resources.nodes != resources.cores:
        named = ["--default-resources", *getattr(resources.default_resources, "args", [])]
        return ["--workflow-profile", str(project.SLURM_PROFILE), *named]
    options = ["--cores", str(resources.cores or 1)]
    if methods := workflow.deployment_settings.deployment_method:
        options += ["--sdm", *(method.item_to_choice() for method in methods)]
    return options


def _say_closing(agenda: Agenda) -> None:
    if agenda.is_done():
        _say(status.closing(agenda))


def _exit(code: int, text: str) -> NoReturn:
    _say(text)
    _until_exit.close()
    os._exit(code)  # Snakemake would wrap any exception, even SystemExit, in a traceback.


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _check_locale(*names: object) -> None:
    """`learnbounds` leaves an ASCII locale by itself, but Snakemake has already started in it."""
    if sys.getfilesystemencoding() == "ascii":
        if not all(str(name).isascii() for name in names):
            raise InputError(
                "a name or path has a character that this ASCII locale lacks; set PYTHONUTF8=1"
            )
        os.environ["PYTHONUTF8"] = "1"


def _provide_resources(workflow: Any, jobs: Jobs) -> None:
    """Tell Snakemake how many cores and GPUs there are.

    It cuts each job's requests down to these totals, and starts only the jobs that fit.
    """
    tasks = jobs.tasks.values()
    totals = workflow.global_resources
    if jobs.packing.on_cluster:
        # --cores describes the login node, and must not limit a job on another.
        threads = max(task.threads for task in tasks)
        cores = totals.get("_cores").value
        if cores and cores < threads:
            workflow.register_resource("_cores", threads)
    elif any(task.gpus for task in tasks) and (usable := len(usable_gpus())):
        workflow.register_resource("gpu", min(usable, totals.get("gpu").value or usable))


def _keep_within_thread_limit(workflow: Any) -> None:
    """Run fewer jobs at once on a login node that has more processors than it allows threads."""
    cores = workflow.resource_settings.cores
    if not cores or not workflow.is_main_process:
        return
    usable = host.usable_cores(cores)
    if usable < cores:
        _say(f"Using {usable} of {cores} cores, to stay within this machine's limit on threads.")
        workflow.register_resource("_cores", usable)


def _call_python_by_name_if_needed() -> None:
    """Snakemake puts Python's path into shell commands unquoted, which a space would break."""
    python = Path(sys.executable)
    if shlex.quote(sys.executable) != sys.executable:
        os.environ["PATH"] = f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}"
        sys.executable = python.name
