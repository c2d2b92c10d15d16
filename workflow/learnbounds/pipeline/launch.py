"""Starts Snakemake on an agenda, in this process, so that the run and its lock end together."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.pipeline import snakefile, status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.endings import JobsFailedError, raise_refusal
from learnbounds.pipeline.first_jobs import Submission
from learnbounds.pipeline.interrupts import stopping_jobs_on_interrupt
from learnbounds.pipeline.jobs import FAILURES, STOPS, Jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.session import session
from learnbounds.pipeline.slurm import on_slurm
from learnbounds.pipeline.snakemake_options import for_our_snakefile, parse_options
from learnbounds.support import project
from learnbounds.support.errors import InputError

_SHOWN_FAILURES, _KEPT_LOGS = 3, 20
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
        if fix := _OWN_OPTIONS.get(option.split("=")[0]):
            raise InputError(f"{option} cannot be passed on to Snakemake; {fix}")


def run_sweeps(
    config: Config,
    results: Path,
    packing: Packing,
    cores: int,
    options: Sequence[str],
    slurm: bool,
    recompute: Sequence[str] = (),
) -> None:
    """Bring `results` up to date. Raises `SystemExit` or `InputError` if a job fails."""
    profile = project.SLURM_PROFILE if slurm else project.BASE_PROFILE
    common = ["--local-cores" if slurm else "--cores", str(cores), "--workflow-profile"]
    arguments, submission = [*common, str(profile), *options], None
    if slurm or options:
        parsed = parse_options(for_our_snakefile(arguments))
        if parsed.submits_jobs and not packing.on_cluster:  # By an executor among the options.
            packing = on_slurm(packing, options, {})
        if parsed.submits_jobs or parsed.deploys_software:
            submission = Submission(for_our_snakefile(arguments), Path.cwd(), verbose=True)
    try:
        with session(config, results, packing, _say, recompute, submission) as (agenda, run):
            if agenda.has_work or options:
                _prune_snakemake_logs()
                if _snakemake(agenda.jobs(), run, arguments):
                    raise_refusal(run)
                    raise JobsFailedError(*_failed_cells(run))
                if not agenda.is_done():
                    return  # The options asked Snakemake for only part of the work.
            _say(status.closing(agenda))
    except JobsFailedError as error:
        print(error.report(results), file=sys.stderr)
        raise SystemExit(1) from None


def preview(
    config: Config,
    results: Path,
    packing: Packing,
    options: Sequence[str],
    recompute: Sequence[str],
) -> None:
    """A dry run, and Snakemake's own if there are options. It leaves the results folder alone."""
    agenda = Agenda(config, results, packing, recompute)
    _say(status.opening(agenda, explain=True))
    if options:
        common = ["--cores", "1", "--workflow-profile", str(project.BASE_PROFILE), "--dry-run"]
        raise SystemExit(_snakemake(agenda.jobs(), None, [*common, *options]))


def _say(text: str) -> None:
    print(text, flush=True)


def _prune_snakemake_logs() -> None:
    """Snakemake adds a log for every run. A user's own workflow may keep its logs there too."""
    with suppress(OSError):
        logs = sorted(Path(".snakemake/log").glob("*.snakemake.log"), reverse=True)
        for log in list(filter(_is_our_log, logs))[_KEPT_LOGS - 1 :]:
            log.unlink()


def _is_our_log(log: Path) -> bool:
    content, snakefiles = log.read_bytes(), (project.SNAKEFILE, project.FIRST_SNAKEFILE)
    return any(os.fsencode(f"Snakefile: {path}") in content for path in snakefiles)


def _failed_cells(run: Path) -> list[str]:
    reports, stops = (
        [path.read_text(encoding="utf-8") for path in sorted(run.glob(f"{folder}/*"))]
        for folder in (FAILURES, STOPS)
    )
    advice = (
        ["`learnbounds export --partial` gives the cells that did not fail."] if reports else []
    )
    return [*reports[:_SHOWN_FAILURES], *stops, *advice]


def _snakemake(jobs: Jobs, run: Path | None, arguments: Sequence[str]) -> int:
    with snakefile.handed_over(jobs, run) as config, stopping_jobs_on_interrupt():
        return parse_options([*config, *for_our_snakefile(arguments)]).execute()
