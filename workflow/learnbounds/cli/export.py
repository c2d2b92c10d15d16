"""`learnbounds export`: one sweep's stored results as a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from learnbounds.cli.options import UserPath, config_option, results_option
from learnbounds.cli.outputs import check_targets, written_whole
from learnbounds.cli.terminal import echo_warnings
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    from learnbounds.config.model import Config


@click.command(short_help="Write a sweep as netCDF, CSV or a LaTeX table.")
@click.argument("name", metavar="SWEEP")
@click.argument("target", metavar="OUT.{nc,csv,tex}", type=UserPath(dir_okay=False))
@config_option
@results_option
@click.option(
    "--partial",
    is_flag=True,
    help="Write an unfinished sweep, with NaN in each cell that lacks a replicate. The file says "
    "that it is partial. Without this, such a sweep is refused.",
)
@click.option(
    "--variables",
    metavar="NAMES",
    help="Write only these variables, separated by commas, and only the dimensions that they have.",
)
@click.option(
    "--slice",
    "slices",
    multiple=True,
    metavar="AXIS=VALUES",
    help="Write only these values of an axis, or of a dimension that the study returns, as in "
    "depth=1,2. Write null for None. This can be given several times.",
)
def export(
    name: str,
    target: Path,
    config: Path,
    results: Path,
    partial: bool,
    variables: str | None,
    slices: tuple[str, ...],
) -> None:
    """Write the stored results of the sweep named SWEEP to a file.

    Nothing is simulated, so this also works while a run is going on. The end of the file's name
    chooses the format.

    A .nc file is the cube, in netCDF.

    A .csv file has a row for each possible cell, up to 200 million, and a column for each axis and
    variable. If the study returns arrays, each of their entries gets a row. Text that a spreadsheet
    would run as a formula gets an apostrophe in front.

    A .tex file is a booktabs table of the main variables, with at most 2,000 rows. Each estimate is
    rounded to its standard error, and has a dagger if it is flagged. Headings and values take the
    `labels:` under `plots:` in the config. A comment at the top lists any characters that need
    XeLaTeX or LuaLaTeX.

    With --partial, an unfinished sweep is marked as such: netCDF by the attribute `partial`, CSV by
    the columns `pending` and `partial`, and LaTeX in a last row.

    \b
    Example:
      learnbounds export ridge table.tex --slice n_samples=20,320
    """
    from learnbounds.config.model import load_config
    from learnbounds.engine.axes.spelling import unknown_key
    from learnbounds.report import export as exporting

    write = exporting.WRITERS.get(target.suffix.lower())
    if write is None:
        raise InputError(f"end the name {target.name!r} in .nc, .csv or .tex")
    _check_is_not_published(target, results)
    loaded = load_config(config)
    check_targets({"OUT": target}, sources=tuple(table.path for table in loaded.datasets.values()))
    sweeps = loaded.sweeps
    if name not in sweeps:
        raise InputError(f"{config}: {unknown_key(name, sweeps, 'sweep')}")
    cube = exporting.stored_cube(sweeps[name], results)
    pending = cube.attrs.get("partial")  # Such as "4 of 8 cells are pending".
    if pending and not partial:
        message = f"{name}: {pending} in {results}"
        if reason := _why_shards_are_unused(loaded, name, results):
            message += f" ({reason})"
        raise InputError(f"{message}; finish with `learnbounds run`, or add --partial")
    echo_warnings(_warnings(loaded, name, results))

    names = [text.strip() for text in variables.split(",")] if variables else []
    labels = (loaded.plots_section or {}).get("labels", {})
    excerpt = exporting.CubeExport(sweeps[name], cube, names, slices, labels)
    with written_whole(target) as path:
        write(excerpt, path)
    click.echo(f"Wrote {target}, marked as partial: {pending}." if pending else f"Wrote {target}.")


def _check_is_not_published(target: Path, results: Path) -> None:
    from learnbounds.store.publishing import read_manifest

    published = [results / file for file in read_manifest(results).get("files", ())]
    if target.resolve() in map(Path.resolve, published):
        raise InputError(f"{target} is a published result, which runs replace; give another name")


def _why_shards_are_unused(config: "Config", name: str, results: Path) -> str | None:
    """The first reason why some of the sweep's stored shards do not count, if there is one."""
    from learnbounds.store.coverage import Coverage
    from learnbounds.store.simulations import Store

    store = Store(results, config.sweeps[name], trusts_unseen=True)
    store.cover(Coverage(config.sweeps[name]))
    return next(iter(store.unused()), None)


def _warnings(config: "Config", name: str, results: Path) -> Iterator[str]:
    """The warnings that a run would give about the sweep's stored cells.

    Raises an `InputError` if a run has found that today's code gives other values.
    """
    from learnbounds.pipeline.packing import Packing
    from learnbounds.pipeline.shard_tasks import ShardPlanner
    from learnbounds.store import products
    from learnbounds.store.rechecking import code_check, environment_check

    study = config.sweeps[name].study
    if study.simulation is None:
        return
    # A run checks a study's cells over all of its sweeps, so they are all planned.
    planner = ShardPlanner(results, Packing(), trusts_unseen=True)
    planned = {
        sweep_name: planner.add(sweep)
        for sweep_name, sweep in config.sweeps.items()
        if sweep.study.name == study.name
    }
    store = planner.stores[study.name]
    yield from planned[name].warnings(name)
    headers = (store.headers.get(shard, {}) for shard in planned[name].shards)
    if not all(header.get("is_complete", True) for header in headers):
        yield f"{name}: the system did not report which files its cells read, so one may be newer"
    if not config.options.recheck:
        return

    check = code_check(store)
    if check and check.concerns(name) and not products.is_intact(results / check.output):
        if (results / check.rejection).is_file():
            raise InputError((results / check.rejection).read_text(encoding="utf-8"))
        yield f"{name}: other code made its cells, and `learnbounds run` has not checked them"

    pending_seconds = {shard: task.seconds for shard, task in planner.pending.items()}
    check = environment_check(store, pending_seconds)
    if check and (results / check.output / products.WARNINGS).is_file():
        text = (results / check.output / products.WARNINGS).read_text(encoding="utf-8")
        yield from (line for line in text.splitlines() if line.startswith(f"{name}: "))
