"""Starts Snakemake on an agenda, in this process, so that the run and its lock end together."""

import os
import sys
from collections.abc import Sequence
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path

from learnbounds.config.model import Config
from learnbounds.pipeline import snakefile, status
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.interrupts import stopping_jobs_on_interrupt
from learnbounds.pipeline.jobs import FAILURES, REFUSAL, STOPS, Jobs
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.session import session
from learnbounds.pipeline.snakefile_config import RESULTS_URI
from learnbounds.store import layout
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
    with session(config, results, packing, _say, recompute) as (agenda, run):
        if agenda.has_work or options:
            profile = project.SLURM_PROFILE if slurm else project.BASE_PROFILE
            common = ["--local-cores" if slurm else "--cores", str(cores), "--workflow-profile"]
            _prune_snakemake_logs()
            if exit_code := _snakemake(agenda.jobs(), run, [*common, str(profile), *options]):
                _report_failure(results, run)
                raise SystemExit(exit_code)
            if not agenda.is_done():
                return  # The options asked Snakemake for only part of the work.
        _say(status.closing(agenda))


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
        ours = (
            log
            for log in logs
            if os.fsencode(f"Snakefile: {project.SNAKEFILE}") in log.read_bytes()
        )
        for log in list(ours)[_KEPT_LOGS - 1 :]:
            log.unlink()


def _report_failure(results: Path, run: Path) -> None:
    if (run / REFUSAL).is_file():
        raise InputError((run / REFUSAL).read_text(encoding="utf-8"))
    reports, stops = (
        [path.read_text(encoding="utf-8") for path in sorted(run.glob(f"{folder}/*"))]
        for folder in (FAILURES, STOPS)
    )
    advice = " `learnbounds export --partial` gives the cells that did not fail." * bool(reports)
    closing = (
        "The run did not finish. Finished cells are kept, and the same command goes on from them. "
        f"Logs are in {results / layout.LOGS}.{advice}"
    )
    print(*reports[:_SHOWN_FAILURES], *stops, closing, sep="\n", file=sys.stderr)


def _snakemake(jobs: Jobs, run: Path | None, arguments: Sequence[str]) -> int:
    from snakemake.cli import main

    folder, place = Path.cwd(), jobs.results.absolute().as_uri()
    if snakefile.is_misread(jobs.results):
        # Snakemake cannot take such a path, so it works inside the folder, or else leaves it out.
        folder = jobs.results if jobs.results.is_dir() else folder
        jobs = replace(jobs, results=Path("." if jobs.results.is_dir() else "no-results-yet"))
    if run:
        jobs.save(run)
    snakefile.LAUNCHED.append(jobs)
    with chdir(folder), stopping_jobs_on_interrupt():
        try:
            main(
                [
                    "--config",
                    f"{RESULTS_URI}={place}",
                    "--snakefile",
                    str(project.SNAKEFILE),
                    *arguments,
                ]
            )
        except SystemExit as stop:
            return int(stop.code or 0)
        finally:
            snakefile.LAUNCHED.pop()
    return 0
