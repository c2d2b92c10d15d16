"""`learnbounds init` and `learnbounds run`."""

import sys
from pathlib import Path

import click

from learnbounds.cli.options import config_option, results_option
from learnbounds.support import host, project
from learnbounds.support.errors import InputError


@click.command()
@config_option
def init(config: Path) -> None:
    """Write a config file to start from: the default sweep, with every key explained."""
    try:
        with config.open("xb") as file:
            file.write(project.DEFAULT_CONFIG.read_bytes())
    except FileExistsError:
        raise InputError(f"{config} exists; move it, or name another file with --config") from None
    click.echo(f"Wrote {config}. Edit it if you like, then start the sweep with `learnbounds run`.")


@click.command()
@config_option
@results_option
@click.option("--cores", type=click.IntRange(min=1), help="Local cores to use.  [default: all]")
@click.option("--slurm", is_flag=True, help="Submit the heavy jobs to Slurm.")
@click.option("--account", help="The Slurm account to charge.")
@click.option("--partition", help="The Slurm partition to use.")
@click.option(
    "--max-runtime",
    type=click.IntRange(min=1),
    metavar="MINUTES",
    help="The longest that a job may ask for.  [default: the partition's limit]",
)
@click.option(
    "--recompute",
    multiple=True,
    metavar="SWEEP",
    help="Simulate this sweep afresh. Its old shards stay until gc.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="SWEEP",
    help="Accept this sweep's stored cells under today's libraries and environment.",
)
@click.option(
    "--cell-timeout",
    type=click.FloatRange(min=1e-3),
    metavar="SECONDS",
    help="Fail a cell that takes longer.  [default: no limit]",
)
@click.option(
    "--keep-going", is_flag=True, help="Try every cell, even if the first all fail alike."
)
@click.option("--dry-run", "-n", is_flag=True, help="Say what is stored and what is to do.")
@click.option(
    "--verbose", "-v", is_flag=True, help="Show Snakemake's messages, not a progress bar."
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
    """Run a sweep, computing only what the results folder lacks."""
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
    keep_going |= not {"-k", "--keep-going"}.isdisjoint(snakemake_options)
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
