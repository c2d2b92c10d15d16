"""`learnbounds gc`: list or delete the stored shards that nothing needs."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from learnbounds.cli.options import check_is_results_folder, config_option, results_option
from learnbounds.store import layout
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    from learnbounds.store.usage import UsedConfig


@click.command(short_help="List or delete stored results that nothing needs.")
@config_option
@results_option
@click.option(
    "--delete", is_flag=True, help="Delete the listed shards. Without this, nothing is changed."
)
@click.option(
    "--forget",
    multiple=True,
    metavar="ID",
    help="Keep nothing for the config that gc lists under this ID. With --delete, it is also "
    "dropped from the record. This can be given several times.",
)
@click.option(
    "--unrecorded",
    is_flag=True,
    help="Include the shards that were stored before the folder recorded its configs. Any config "
    "may need those, so first run each config that you still use.",
)
def gc(
    config: Path, results: Path, delete: bool, forget: tuple[str, ...], unrecorded: bool
) -> None:
    """List the stored shards that nothing needs, or delete them.

    A shard is a file of computed cells. It is kept while the published results need any of its
    cells, or while a config that has run in this results folder does.

    Each run records its config. This command plans every recorded config as it is today, which
    imports its plugins, and prints what it keeps for each. Nothing is kept for a config that has
    been deleted or renamed. If a config no longer loads, every shard of its studies is kept. So are
    shards that read files from an outside folder which is now missing or empty, as on an unmounted
    disk, until their cells are stored again.

    Snakemake's --delete-all-output and --forceall leave stored shards alone. The folders logs/ and
    .work/ among the results hold no stored cells, and you may delete them between runs.
    """
    from learnbounds.store.lock import locked
    from learnbounds.store.publishing import read_manifest
    from learnbounds.store.usage import Usage

    check_is_results_folder(results)
    read_manifest(results)  # This refuses a folder that a newer release wrote.
    config_source = click.get_current_context().get_parameter_source("config")
    with locked(results) if delete else nullcontext():
        usage = Usage.read(results)
        recorded = _without(usage.located(results), forget)
        needed: set[str] = set()
        # A folder that only `lb.run` has used needs no config.yaml.
        if config_source != ParameterSource.DEFAULT or config.exists() or not usage.configs:
            needed |= _kept_for_file(config, results)
        for used in recorded:
            if not _is_same_config(used, config):
                needed |= _kept_for_recorded(used, results)
        only_published = set(read_manifest(results).get("shards", ())) - needed

        others = _other_shards(results, needed | only_published)
        older_than_record = set() if unrecorded else others.intersection(usage.unrecorded)
        unneeded = sorted(others - older_than_record)
        n_bytes = sum((results / name).stat().st_size for name in unneeded)
        for name in unneeded:
            click.echo(results / name)
            if delete:
                (results / name).unlink()
        if delete and (forget or unneeded):
            Usage(recorded, sorted(set(usage.unrecorded).difference(unneeded))).write(results)

    if older_than_record:
        click.echo(
            f"Keeping {counted(len(older_than_record), 'shard')} from before the folder recorded "
            "its configs. Run each config that still uses the folder once, then add --unrecorded."
        )
    if only_published:
        click.echo(
            f"Keeping {counted(len(only_published), 'shard')} that only the published results "
            "still use. Run the edited config first, and then gc again."
        )
    amount = f"{counted(len(unneeded), 'shard')} ({n_bytes / 1e6:,.1f} MB)"
    if unneeded and delete:
        click.echo(f"Deleted {amount}.")
    elif unneeded:
        click.echo(f"Nothing needs {amount}. Add --delete to delete them.")
    elif not older_than_record and not only_published:
        click.echo("The folder's configs or the published results need every stored shard.")


def _without(configs: list["UsedConfig"], forgotten: Collection[str]) -> list["UsedConfig"]:
    known = {used.id for used in configs}
    for name in forgotten:
        if name not in known:
            raise InputError(
                f"--forget: no config has the ID {name!r}; `learnbounds gc` lists them"
            )
    return [used for used in configs if used.id not in forgotten]


def _is_same_config(used: "UsedConfig", config: Path) -> bool:
    """Whether planning a recorded config would only repeat the plan of `--config`."""
    is_here = Path(used.working) == Path.cwd() and Path(used.folder) == config.parent.resolve()
    is_plain = not used.keys and not used.outside_code
    return is_here and is_plain and used.file == config.name and config.exists()


def _other_shards(results: Path, needed: set[str]) -> set[str]:
    """The stored shards that are not needed. Only its checksum shows that a file is a shard."""
    from learnbounds.store.shards import is_intact

    paths = layout.hashed(results, layout.shard("*", "*"))
    stored = [path.relative_to(results).as_posix() for path in paths]
    return {name for name in stored if name not in needed and is_intact(results / name)}


def _kept_for_file(config: Path, results: Path) -> set[str]:
    """The shards that `--config` needs. This also prints why any stored shard is not used."""
    from learnbounds.pipeline.needed import needs_of_file

    needs = needs_of_file(config, results)
    for line in (*needs.unused, *needs.cautions):
        click.echo(line)
    return set(needs.shards)


def _kept_for_recorded(used: "UsedConfig", results: Path) -> set[str]:
    """The stored shards that a recorded config needs. This also prints their number."""
    from learnbounds.pipeline.needed import needs_of_recorded

    if used.is_deleted():
        return set()
    needs = needs_of_recorded(used, results)
    kept = {name for name in needs.shards if (results / name).exists()}
    click.echo(f"Keeping {counted(len(kept), 'shard')} for {used} (--forget {used.id})")
    for caution in needs.cautions:
        click.echo(f"  {caution}")
    return kept
