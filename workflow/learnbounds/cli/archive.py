"""`learnbounds archive`, `verify` and `restore`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from learnbounds.cli.options import UserPath, results_option
from learnbounds.store import layout
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    from learnbounds.archive.reading import Archive

_archive_argument = click.argument("path", metavar="ARCHIVE", type=UserPath())


@click.command()
@click.argument("target", metavar="OUT.zip", type=UserPath(dir_okay=False))
@results_option
@click.option("--license", "license_name", help="The results' licence, such as CC-BY-4.0.")
@click.option("--force", is_flag=True, help="Replace OUT.zip if it exists.")
@click.option(
    "--leave-out",
    multiple=True,
    metavar="FILE",
    help="Keep only the SHA-256 of this source file of yours.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="FILE",
    help="Pack this file of yours although it seems to hold a credential.",
)
def archive(
    target: Path,
    results: Path,
    license_name: str | None,
    force: bool,
    leave_out: tuple[str, ...],
    allow: tuple[str, ...],
) -> None:
    """Write the last finished run as one zip: a BagIt bag with RO-Crate metadata."""
    from learnbounds.archive.writing import write_archive
    from learnbounds.store.lock import locked

    if target.exists() and not force:
        raise InputError(f"{target} exists; choose another name, or add --force to replace it")
    if not results.is_dir():
        raise InputError(f"{results} is not a results folder; name one with --results")
    with locked(results):
        click.echo(write_archive(results, target, license_name, leave_out, allow))
    click.echo(f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB).")


@click.command()
@_archive_argument
@click.option(
    "--recompute",
    "count",
    type=click.IntRange(min=0),
    default=0,
    metavar="K",
    help="Also recompute K random cells of each sweep and compare.",
)
@click.option(
    "--plugin",
    "plugins",
    type=UserPath(dir_okay=False, exists=True),
    multiple=True,
    help="A file of studies that you trust, to recompute their cells too. It is run.",
)
def verify(path: Path, count: int, plugins: tuple[Path, ...]) -> None:
    """Name every changed, missing or extra file of an archive. Exits 1 if there is any."""
    from learnbounds.archive.reading import open_archive

    with open_archive(path) as bag:
        if faults := bag.faults():
            click.echo("\n".join([*faults, f"{path} has {counted(len(faults), 'fault')}."]))
            raise SystemExit(1)
        click.echo(f"{path} is intact.")
        if count and not _recomputes_alike(bag, count, plugins):
            raise SystemExit(1)


def _recomputes_alike(bag: "Archive", count: int, plugins: tuple[Path, ...]) -> bool:
    import numpy as np

    from learnbounds.archive.recomputing import recompute
    from learnbounds.engine.discovery.registry import Registry

    alike = True
    registry = Registry([plugin.resolve() for plugin in plugins])
    for result in recompute(bag, count, np.random.default_rng(), registry):
        if not result.cells:
            click.echo(
                f"{result.sweep}: not recomputed, since code from an archive is never run; if you "
                "trust its plugin, name that file with --plugin"
            )
            continue
        verdict = "they differ" if result.differences else "they agree"
        if other := result.cells_with_other_draws:
            verdict += f" ({other:,} drew other random numbers, so only sampling error was checked)"
        note = "" if result.same_code else " (the archive was made by other code)"
        click.echo(f"{result.sweep}: recomputed {counted(result.cells, 'cell')}; {verdict}{note}")
        for difference in result.differences:
            click.echo(f"  {difference}")
        alike &= not result.differences
    return alike


@click.command()
@_archive_argument
@results_option
def restore(path: Path, results: Path) -> None:
    """Unpack an archive into an empty results folder, ready to be extended."""
    from learnbounds.archive.reading import open_archive
    from learnbounds.archive.restoring import restore_archive

    with open_archive(path) as bag:
        restore_archive(bag, results)
        has_plugins = any(
            re.fullmatch(r"provenance/(?!source/).*\.py", n) for n in bag.results_files()
        )
    click.echo(
        f"Restored to {results}. To extend it, copy {results / layout.RESOLVED_CONFIG} to "
        f"config.yaml, edit that, and run `learnbounds run --results {shlex.quote(str(results))}`."
    )
    if has_plugins:
        click.echo(
            f"Its own studies are the .py files in {results / layout.PROVENANCE}. Nothing has run "
            "them; read them, then copy them with the config. modules.json there names any module "
            "that they need and the archive lacks."
        )
