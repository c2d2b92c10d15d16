"""`learnbounds archive`, `verify` and `restore`."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from learnbounds.cli.options import UserPath, check_is_results_folder, results_option
from learnbounds.store import layout
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    from learnbounds.archive.reading import Archive

_archive_argument = click.argument("path", metavar="ARCHIVE", type=UserPath())
# An archive's provenance/ has the user's own Python files, and learnbounds' source in source/.
_USERS_PYTHON_FILE = re.compile(r"provenance/(?!source/).*\.py")


@click.command(short_help="Pack the results into one zip, to publish.")
@click.argument("target", metavar="OUT.zip", type=UserPath(dir_okay=False))
@results_option
@click.option(
    "--license",
    "license_name",
    metavar="NAME",
    help="The licence of the results, such as CC-BY-4.0.",
)
@click.option("--force", is_flag=True, help="Replace OUT.zip if it exists.")
@click.option(
    "--leave-out",
    multiple=True,
    metavar="FILE",
    help="Keep only the SHA-256 of this source file of yours. Spell it as the printed list does. "
    "This can be given several times.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="FILE",
    help="Pack this file of yours, or config.yaml, although it seems to hold a credential. This "
    "can be given several times.",
)
def archive(
    target: Path,
    results: Path,
    license_name: str | None,
    force: bool,
    leave_out: tuple[str, ...],
    allow: tuple[str, ...],
) -> None:
    """Pack the results of the last finished run into one zip.

    The zip is a BagIt bag with RO-Crate metadata. It holds the cubes, plots, claims and report, the
    stored cells behind them, the config, the source code and the versions of the libraries. It is
    refused if a published file has changed since the run, or if a cube has cells that this release
    has withdrawn. The rule `snakemake archive` does the same with no options, and writes
    archive.zip in the results folder.

    Your plugins are packed, and so are the modules that they import from your project. Only the
    SHA-256 is kept of any other module, of an installed plugin and of the data that your cells
    read. To publish such a module, move it into the project. The tables under `datasets:` are left
    out, since they may be private. In provenance/, modules.json lists the modules and inputs.json
    lists the data.

    The path of your home folder is replaced by ~author-home, and `restore` puts in the home of
    whoever runs it. Other paths stay as they are, so make the archive under the account that made
    the results. In a study, write `Path.home()` instead of spelling out your home. Otherwise its
    code differs for whoever restores it, and its cells are computed again unless it has a revision.

    If the config, a stored cell or a file of yours seems to hold a credential, nothing is written.
    For a false alarm, give --allow, or end that line of source with `# pragma: allowlist secret`
    and run again. The scan can miss a password under an innocent name, so read the printed list of
    your files.
    """
    from learnbounds.archive.writing import write_archive
    from learnbounds.store.lock import locked

    if target.exists() and not force:
        raise InputError(f"{target} exists; choose another name, or add --force to replace it")
    check_is_results_folder(results)
    with locked(results):
        click.echo(write_archive(results, target, license_name, leave_out, allow))
    click.echo(f"Wrote {target} ({target.stat().st_size / 1e6:,.1f} MB).")


@click.command(short_help="Check that an archive is intact.")
@_archive_argument
@click.option(
    "--recompute",
    "count",
    type=click.IntRange(min=0),
    default=0,
    metavar="K",
    help="Also compute K random cells of each sweep again with the installed learnbounds, and "
    "compare them. This takes as long as those cells did.",
)
@click.option(
    "--plugin",
    "plugins",
    type=UserPath(dir_okay=False, exists=True),
    multiple=True,
    help="A file of studies whose cells should be recomputed too. The file is run, so give only "
    "one that you trust. This can be given several times.",
)
def verify(path: Path, count: int, plugins: tuple[Path, ...]) -> None:
    """Check that an archive is intact, and name every changed, missing or extra file.

    With --recompute, each value must agree to a relative 1e-7. Where other code or another
    processor has led to other random numbers, estimates need only agree within five standard
    errors. No code from the archive is run, so a sweep of the author's own study is skipped unless
    that study is installed or you give --plugin.

    The output says if other code made the archive. That code is in the archive's
    data/provenance/source/, where `make run` repeats the sweep.

    The exit status is 1 if anything differs, and 2 if the zip cannot be read.
    """
    from learnbounds.archive.reading import open_archive

    with open_archive(path) as bag:
        if faults := bag.faults():
            click.echo("\n".join([*faults, f"{path} has {counted(len(faults), 'fault')}."]))
            raise SystemExit(1)
        click.echo(f"{path} is intact.")
        if count and not _recomputes_alike(bag, count, plugins):
            raise SystemExit(1)


def _recomputes_alike(bag: "Archive", count: int, plugins: tuple[Path, ...]) -> bool:
    """Recompute `count` cells of each sweep, print the outcomes, and say whether all agree."""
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
        if not result.same_code:
            verdict += " (the archive was made by other code)"
        click.echo(f"{result.sweep}: recomputed {counted(result.cells, 'cell')}; {verdict}")
        for difference in result.differences:
            click.echo(f"  {difference}")
            alike = False
    return alike


@click.command(short_help="Unpack an archive, to extend its sweeps.")
@_archive_argument
@results_option
def restore(path: Path, results: Path) -> None:
    """Verify an archive, and unpack it into a results folder that is new or empty.

    Nothing is overwritten, and nothing from the archive is run. To extend its sweeps, copy
    provenance/config.yaml out of the folder, edit it, and run it with the same --results. The
    stored cells are reused, unless their study's revision has changed or it has withdrawn them.

    Paths are relative to the config. So put beside it the plugins from provenance/, the tables of
    its `datasets:`, and any module that provenance/modules.json lists as not packed. A run imports
    the plugins, so read them first. It rebuilds the cubes, plots and report, and fits the tables
    again.

    An archive in a newer format than this release knows is refused with a request to upgrade.
    """
    from learnbounds.archive.reading import open_archive
    from learnbounds.archive.restoring import restore_archive

    with open_archive(path) as bag:
        restore_archive(bag, results)
        has_plugins = any(map(_USERS_PYTHON_FILE.fullmatch, bag.results_files()))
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
