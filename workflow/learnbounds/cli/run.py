"""`learnbounds init` and `learnbounds run`."""

import sys
from pathlib import Path

import click

from learnbounds.cli.options import config_option, results_option
from learnbounds.support import host, project
from learnbounds.support.errors import InputError


@click.command(short_help="Write a config file to start from.")
@config_option
def init(config: Path) -> None:
    """Write a config file to start from.

    It holds the default sweeps, with comments that explain the keys. An existing file is never
    replaced.
    """
    try:
        with config.open("xb") as file:
            file.write(project.DEFAULT_CONFIG.read_bytes())
    except FileExistsError:
        raise InputError(f"{config} exists; move it, or name another file with --config") from None
    click.echo(f"Wrote {config}. Edit it if you like, then start the sweep with `learnbounds run`.")


@click.command(short_help="Run the sweeps of a config.")
@config_option
@results_option
@click.option(
    "--cores",
    type=click.IntRange(min=1),
    metavar="N",
    help="The number of this machine's cores to use. By default, all are used.",
)
@click.option(
    "--slurm",
    is_flag=True,
    help="Submit the heavy jobs to Slurm. Plots, claims and the report are still made here. This "
    "needs the extra learnbounds[slurm].",
)
@click.option("--account", metavar="NAME", help="The Slurm account to charge.")
@click.option("--partition", metavar="NAME", help="The Slurm partition to use.")
@click.option(
    "--max-runtime",
    type=click.IntRange(min=1),
    metavar="MINUTES",
    help="The longest time that a job may ask for. Cells are packed into jobs to fit it. By "
    "default it is the partition's limit.",
)
@click.option(
    "--recompute",
    multiple=True,
    metavar="SWEEP",
    help="Simulate this sweep afresh. Its old results stay until `learnbounds gc` deletes them. "
    "This can be given several times.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="SWEEP",
    help="Accept this sweep's stored cells although a library or an environment variable has "
    "changed. Later runs remember that until the next change, and the report says so. A changed "
    "file is never accepted. This can be given several times.",
)
@click.option(
    "--cell-timeout",
    type=click.FloatRange(min=1e-3),
    metavar="SECONDS",
    help="Fail any cell that takes longer than this. By default there is no limit.",
)
@click.option(
    "--keep-going",
    is_flag=True,
    help="Try every cell, even if the first ones all fail in the same way.",
)
@click.option(
    "--dry-run",
    "-n",
    is_flag=True,
    help="Only say what is stored, what is left to do, and why any stored result is not used.",
)
@click.option(
    "--verbose", "-v", is_flag=True, help="Show Snakemake's messages instead of a progress bar."
)
@click.argument("snakemake_options", nargs=-1, metavar="[-- SNAKEMAKE OPTIONS]")
def run(
    config: Path,
    results: Path,
    cores: int | None,
    slurm: bool,
    account: str | None,
    partition: str | None,
    max_runtime: int | None,
    recompute: tuple[str, ...],
    keep: tuple[str, ...],
    cell_timeout: float | None,
    keep_going: bool,
    dry_run: bool,
    verbose: bool,
    snakemake_options: tuple[str, ...],
) -> None:
    """Run the sweeps of a config, computing only what the results folder lacks.

    After an edit to the config or an interruption, give the same command again: finished cells are
    reused. The cubes, plots and report are replaced together at the end of a run. What each job
    prints is in the results folder, under logs/, and Snakemake's own messages are in
    .snakemake/log/. Options after -- are passed to Snakemake.

    Only one run can use a results folder at a time. If a run was killed, the next one on the same
    machine goes ahead. One on another machine or in another container is refused, and is told
    which lock file to delete.

    On Slurm, a job asks for 800 MB plus 1.5 times its estimated memory, and for 5 minutes plus 4
    times its estimated time. A cell that is estimated to pass the time limit is refused. The last
    example sends one study to another partition. Its timing and its checks follow, except for the
    check after an edit under a pinned revision, whose rule is `recheck`. In a job array, each job
    asks for what the largest of its rule needs.

    The exit status is 0 when the results match the config, 1 when a job has failed, and 2 for bad
    input or a results folder that another run is using.

    \b
    Examples:
      learnbounds run --cores 2
      learnbounds run --slurm --account my-account -- --jobs 200
      learnbounds run --slurm -- --set-resources simulate_risk:slurm_partition=big
    """
    from learnbounds.config.model import load_config
    from learnbounds.pipeline import launch
    from learnbounds.pipeline.display import Display
    from learnbounds.pipeline.packing import Packing
    from learnbounds.pipeline.slurm import check_slurm, on_slurm
    from learnbounds.pipeline.snakefile import only_looks

    if (account or partition) and not slurm:
        raise InputError("--account and --partition are for a cluster; add --slurm")
    launch.check_options(snakemake_options)
    is_preview = dry_run or only_looks(snakemake_options)
    if slurm and not is_preview:
        check_slurm()
    if "-k" in snakemake_options or "--keep-going" in snakemake_options:
        keep_going = True
    # These flags replace the config's keys of the same names.
    flags = {"cell_timeout": cell_timeout, "keep_going": keep_going, "keep": keep}
    sweeps = load_config(config, {key: value for key, value in flags.items() if value})
    launch.check_recompute(sweeps, recompute, keep)
    cores = cores or host.available_cores()
    workers = Packing.workers if slurm else cores
    packing = Packing(
        sweeps.options.shard_seconds, workers, max_runtime or sweeps.options.max_runtime
    )
    if slurm:
        packing = on_slurm(packing, snakemake_options, {"account": account, "partition": partition})
    if is_preview:
        launch.preview(sweeps, results, packing, snakemake_options, recompute)
    else:
        display = Display(sys.stderr)
        launch.run_sweeps(
            sweeps, results, packing, cores, snakemake_options, slurm, recompute, display, verbose
        )
