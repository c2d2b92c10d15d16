"""`learnbounds gc`."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from learnbounds.cli.options import config_option, results_option
from learnbounds.store import layout
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    from learnbounds.store.usage import UsedConfig


@click.command()
@config_option
@results_option
@click.option("--delete", is_flag=True, help="Delete them. Without this, nothing is changed.")
@click.option(
    "--forget",
    multiple=True,
    metavar="ID",
    help="Keep nothing for the config that gc lists under this ID.",
)
@click.option(
    "--unrecorded",
    is_flag=True,
    help="Include the shards that were stored before the folder recorded its configs.",
)
def gc(
    config: Path, results: Path, delete: bool, forget: tuple[str, ...], unrecorded: bool
) -> None:
    """List the shards that neither the published results nor any config of the folder need."""
    from learnbounds.pipeline.needed import needs_of_file
    from learnbounds.store.lock import locked
    from learnbounds.store.publishing import read_manifest
    from learnbounds.store.shards import is_intact
    from learnbounds.store.usage import Usage

    if not results.is_dir():
        raise InputError(f"{results} is not a results folder; name one with --results")
    read_manifest(results)  # Refuses a folder that a newer release wrote.
    source = click.get_current_context().get_parameter_source("config")
    with locked(results) if delete else nullcontext():
        usage = Usage.read(results)
        configs = _without(usage.located(results), forget)
        needed = set(read_manifest(results).get("shards", ()))
        # A folder that only `lb.run` has used needs no config.yaml.
        if source != ParameterSource.DEFAULT or config.exists() or not usage.configs:
            needs = needs_of_file(config, results)
            needed |= needs.shards
            for line in (*needs.unused, *needs.cautions):
                click.echo(line)
        for used in configs:
            if not _is_given(used, config):
                needed |= _kept_for(used, results)

        # Only its checksum shows that a file is ours.
        paths = layout.hashed(results, layout.shard("*", "*"))
        stored = [path.relative_to(results).as_posix() for path in paths]
        spare = {name for name in stored if name not in needed and is_intact(results / name)}
        doubtful = set() if unrecorded else spare.intersection(usage.unrecorded)
        unneeded = sorted(spare - doubtful)
        megabytes = sum((results / name).stat().st_size for name in unneeded) / 1e6
        for name in unneeded:
            click.echo(results / name)
            if delete:
                (results / name).unlink()
        if delete and (forget or unneeded):
            Usage(configs, sorted(set(usage.unrecorded).difference(unneeded))).write(results)

    if doubtful:
        click.echo(
            f"Keeping {counted(len(doubtful), 'shard')} from before the folder recorded its "
            "configs. Run each config that still uses the folder once, then add --unrecorded."
        )
    amount = f"{counted(len(unneeded), 'shard')} ({megabytes:,.1f} MB)"
    if unneeded and delete:
        click.echo(f"Deleted {amount}.")
    elif unneeded:
        click.echo(f"Nothing needs {amount}. Add --delete to delete them.")
    elif not doubtful:
        click.echo("The folder's configs or the published results need every stored shard.")


def _without(configs: list["UsedConfig"], forgotten: Collection[str]) -> list["UsedConfig"]:
    for unknown in set(forgotten) - {used.id for used in configs}:
        raise InputError(f"--forget: no config has the ID {unknown!r}; `learnbounds gc` lists them")
    return [used for used in configs if used.id not in forgotten]


def _is_given(used: "UsedConfig", config: Path) -> bool:
    """Whether planning it would only repeat the plan of `--config`."""
    is_here = Path(used.working) == Path.cwd() and Path(used.folder) == config.parent.resolve()
    is_plain = not used.keys and not used.outside_code
    return is_here and is_plain and used.file == config.name and config.exists()


def _kept_for(used: "UsedConfig", results: Path) -> set[str]:
    """The stored shards that a recorded config needs. It prints their number."""
    from learnbounds.pipeline.needed import needs_of_recorded

    if used.is_deleted():
        return set()
    needs = needs_of_recorded(used, results)
    kept = {name for name in needs.shards if (results / name).exists()}
    click.echo(f"Keeping {counted(len(kept), 'shard')} for {used} (--forget {used.id})")
    for caution in needs.cautions:
        click.echo(f"  {caution}")
    return kept
