"""Starts Snakemake on an agenda, in this process, so that the run and its lock end together."""

import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.pipeline import snakefile, status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.display import Display
from learnbounds.pipeline.failures import JobsFailedError, export_hints, failed_cells, raise_refusal
from learnbounds.pipeline.first_jobs import Submission
from learnbounds.pipeline.interrupts import stopping_jobs_on_interrupt
from learnbounds.pipeline.jobs import Jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.progress import progress_bar
from learnbounds.pipeline.session import session
from learnbounds.pipeline.slurm import on_slurm
from learnbounds.pipeline.snakemake_options import for_our_snakefile, parse_options
from learnbounds.support import project
from learnbounds.support.errors import InputError

# How many of our logs stay in .snakemake/log/, with that of the new run.
_KEPT_LOGS = 20
# The options of Snakemake that we set ourselves, each with what the user should do instead.
_OWN_OPTIONS = {
    "--config": "edit the config file",
    "-C": "edit the config file",
    "--configfile": "use --config before the `--`",
    "--configfiles": "use --config before the `--`",
    "--directory": "use --results before the `--`",
    "-d": "use --results before the `--`",
}


def check_options(options: Sequence[str]) -> None:
    for option in options:
        name, _, _value = option.partition("=")
        if fix := _OWN_OPTIONS.get(name):
            raise InputError(f"{option} cannot be passed on to Snakemake; {fix}")


def check_recompute(config: Config, recompute: Sequence[str], keep: Sequence[str]) -> None:
    for name in recompute:
        if name not in config.sweeps:
            raise InputError(f"--recompute: {unknown_key(name, config.sweeps, 'sweep')}")
        if name in keep:
            raise InputError(f"{name} is under both --keep and --recompute; choose one")
        if config.sweeps[name].study.simulation is None:
            raise InputError(f"--recompute: {name} simulates nothing, so it is always up to date")


def run_sweeps(
    config: Config,
    results: Path,
    packing: Packing,
    cores: int,
    options: Sequence[str],
    slurm: bool,
    recompute: Sequence[str],
    display: Display,
    verbose: bool = False,
) -> None:
    """Bring `results` up to date. Raises `SystemExit` or `InputError` if a job fails.

    If `verbose`, Snakemake's messages take the place of the progress bar.
    """
    profile = project.SLURM_PROFILE if slurm else project.BASE_PROFILE
    cores_option = "--local-cores" if slurm else "--cores"
    arguments = [cores_option, str(cores), "--workflow-profile", str(profile), *options]
    submission = None
    if slurm or options:
        parsed = parse_options(for_our_snakefile(arguments))
        verbose = verbose or parsed.asks_for_messages
        if parsed.submits_jobs and not packing.on_cluster:  # The options name an executor.
            packing = on_slurm(packing, options, {})
        if parsed.submits_jobs or parsed.deploys_software:
            submission = Submission(for_our_snakefile(arguments), Path.cwd(), verbose)
    try:
        with session(config, results, packing, display.say, recompute, submission) as (agenda, run):
            if agenda.has_work or options:
                _run_jobs(agenda, run, arguments, display, verbose)
                if not agenda.is_done():
                    display.say("Snakemake has done the part of the work that its options ask for.")
                    return
            display.say(status.closing(agenda))
    except JobsFailedError as error:
        display.warn(error.report(results))
        raise SystemExit(1) from None


def preview(
    config: Config,
    results: Path,
    packing: Packing,
    options: Sequence[str],
    recompute: Sequence[str],
) -> None:
    """Say what a run would do, and change nothing. With `options`, Snakemake says so too."""
    agenda = Agenda(config, results, packing, recompute)
    print(status.opening(agenda, explain=True), flush=True)
    if options:
        common = ["--cores", "1", "--workflow-profile", str(project.BASE_PROFILE), "--dry-run"]
        raise SystemExit(_snakemake(agenda.jobs(), None, [*common, *options]))


def _run_jobs(
    agenda: Agenda, run: Path, arguments: Sequence[str], display: Display, verbose: bool
) -> None:
    jobs = agenda.jobs()
    _prune_snakemake_logs()
    with nullcontext() if verbose else progress_bar(jobs, run, display):
        exit_status = _snakemake(jobs, run, arguments)
    if exit_status:
        for report in (*failed_cells(run), *export_hints(run, jobs, agenda.config)):
            display.warn(report)
        raise_refusal(run)
        raise JobsFailedError


def _prune_snakemake_logs() -> None:
    """Snakemake adds a log for every run. A user's own workflow may keep its logs there too."""
    with suppress(OSError):
        logs = sorted(Path(".snakemake/log").glob("*.snakemake.log"), reverse=True)
        for log in list(filter(_is_our_log, logs))[_KEPT_LOGS - 1 :]:
            log.unlink()


def _is_our_log(log: Path) -> bool:
    content = log.read_bytes()
    snakefiles = (project.SNAKEFILE, project.FIRST_SNAKEFILE)
    return any(os.fsencode(f"Snakefile: {path}") in content for path in snakefiles)


def _snakemake(jobs: Jobs, run: Path | None, arguments: Sequence[str]) -> int:
    with snakefile.handed_over(jobs, run) as config, stopping_jobs_on_interrupt():
        return parse_options([*config, *for_our_snakefile(arguments)]).execute()
