"""`learnbounds gc`."""

from contextlib import nullcontext
from pathlib import Path

import click

from learnbounds.cli.options import config_option, results_option
from learnbounds.store import layout
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted


@click.command()
@config_option
@results_option
@click.option("--delete", is_flag=True, help="Delete them. Without this, nothing is changed.")
def gc(config: Path, results: Path, delete: bool) -> None:
    """List the shards that neither the config nor the published results need."""
    from learnbounds.config.model import load_config
    from learnbounds.pipeline.packing import Packing
    from learnbounds.pipeline.shard_tasks import ShardPlanner
    from learnbounds.store.lock import locked
    from learnbounds.store.publishing import read_manifest
    from learnbounds.store.shards import is_intact

    sweeps = load_config(config).sweeps.values()
    if not results.is_dir():
        raise InputError(f"{results} is not a results folder; name one with --results")
    read_manifest(results)  # Refuses a folder that a newer release wrote.
    with locked(results) if delete else nullcontext():
        planner = ShardPlanner(results, Packing(), keep=[sweep.name for sweep in sweeps])
        names = [name for sweep in sweeps for name in planner.add(sweep).shards]
        needed = {results / name for name in (*names, *read_manifest(results).get("shards", ()))}
        # Only its checksum shows that a file is ours.
        stored = layout.hashed(results, layout.shard("*", "*"))
        unneeded = [path for path in stored if path not in needed and is_intact(path)]
        for name, store in planner.stores.items():
            for reason in store.unused():
                click.echo(f"{name}: {reason}")
        megabytes = sum(path.stat().st_size for path in unneeded) / 1e6
        for path in unneeded:
            click.echo(path)
            if delete:
                path.unlink()
    amount = f"{counted(len(unneeded), 'shard')} ({megabytes:,.1f} MB)"
    if not unneeded:
        click.echo(f"{config} or the published results need every stored shard.")
    elif delete:
        click.echo(f"Deleted {amount}.")
    else:
        click.echo(f"Nothing needs {amount}. Add --delete to delete them.")
