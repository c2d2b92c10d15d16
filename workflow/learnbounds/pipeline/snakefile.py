"""What the Snakefile calls: it joins the run that started it, or else starts one."""

import atexit
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from learnbounds.pipeline import status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.jobs import Jobs, running_jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.session import session
from learnbounds.pipeline.slurm import on_slurm
from learnbounds.pipeline.snakefile_config import config_of, results_of
from learnbounds.support import host
from learnbounds.support.caches import rehouse_caches
from learnbounds.support.errors import InputError

# `learnbounds run` hands its jobs to the Snakefile here.
LAUNCHED: list[Jobs] = []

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
        if LAUNCHED:
            return LAUNCHED[-1]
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
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        _until_exit.close()
        os._exit(2)  # Snakemake would wrap any exception, even SystemExit, in a traceback.


@cache
def fresh_file() -> str:
    """A file newer than any result. As an input it makes Snakemake look past an existing output."""
    return _until_exit.enter_context(tempfile.NamedTemporaryFile(prefix="learnbounds-")).name


def is_misread(path: Path) -> bool:
    return bool(re.search("[{}<>]", str(path)))


def only_looks(options: Sequence[str]) -> bool:
    """Whether Snakemake's options ask for a dry run, a graph or a list."""
    return any(map(_LOOKING.fullmatch, options))


def _start(workflow: Any, results: Path) -> Jobs:
    config, resources = config_of(workflow), workflow.resource_settings
    _check_locale(
        str(Path.cwd()), str(results), *map(str, [*config.sweeps, *config.datasets.items()])
    )
    workers = max(resources.cores or 1, min(resources.nodes or 1, Packing.workers))
    packing = Packing(config.options.shard_seconds, workers, config.options.max_runtime)
    if resources.nodes and resources.nodes != resources.cores:
        is_command = "snakemake" in Path(sys.argv[0]).parts[-2:]  # And not a program that calls it.
        named = ["--default-resources", *getattr(resources.default_resources, "args", [])]
        packing = on_slurm(packing, sys.argv[1:] if is_command else named, {})
    if workflow.output_settings.dryrun or only_looks(sys.argv[1:]):
        agenda = Agenda(config, results, packing)
        _say(status.opening(agenda, explain=True))
        return agenda.jobs()
    agenda, run = _until_exit.enter_context(session(config, results, packing, _say))
    _until_exit.callback(lambda: _say(status.closing(agenda)) if agenda.is_done() else None)
    jobs = agenda.jobs()
    jobs.save(run)
    return jobs


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _check_locale(*names: str) -> None:
    """`learnbounds` leaves an ASCII locale by itself, but Snakemake has already started in it."""
    if sys.getfilesystemencoding() == "ascii":
        if not all(map(str.isascii, names)):
            raise InputError("a name or path is beyond this ASCII locale; set PYTHONUTF8=1")
        os.environ["PYTHONUTF8"] = "1"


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
