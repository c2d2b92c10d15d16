"""`learnbounds export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from learnbounds.cli.options import UserPath, config_option, results_option
from learnbounds.cli.outputs import check_targets, written_whole
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    from learnbounds.config.model import Config


@click.command()
@click.argument("name", metavar="SWEEP")
@click.argument("target", metavar="OUT.{nc,csv,tex}", type=UserPath(dir_okay=False))
@config_option
@results_option
@click.option("--partial", is_flag=True, help="Write what is stored so far, with NaN for the rest.")
@click.option("--variables", metavar="NAMES", help="Only these, separated by commas.")
@click.option(
    "--slice", "slices", multiple=True, metavar="AXIS=VALUES", help="Only these values of an axis."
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
    """Write a sweep as netCDF, tidy CSV or a LaTeX table. Nothing is simulated or locked."""
    from learnbounds.config.model import load_config
    from learnbounds.engine.axes.spelling import unknown_key
    from learnbounds.report import export as exporting
    from learnbounds.store.publishing import read_manifest

    if (write := exporting.WRITERS.get(target.suffix.lower())) is None:
        raise InputError(f"end the name {target.name!r} in .nc, .csv or .tex")
    published = [results / file for file in read_manifest(results).get("files", ())]
    if target.resolve() in map(Path.resolve, published):
        raise InputError(f"{target} is a published result, which runs replace; give another name")
    loaded = load_config(config)
    check_targets({"OUT": target}, sources=tuple(table.path for table in loaded.datasets.values()))
    sweeps = loaded.sweeps
    if name not in sweeps:
        raise InputError(f"{config}: {unknown_key(name, sweeps, 'sweep')}")
    cube = exporting.stored_cube(sweeps[name], results)
    if "partial" in cube.attrs and not partial:
        reasons = "".join(f" ({reason})" for reason in _unused(loaded, name, results))
        raise InputError(
            f"{name}: {cube.attrs['partial']} in {results}{reasons}; finish with "
            "`learnbounds run`, or add --partial"
        )
    for warning in _warnings(loaded, name, results):
        click.echo(f"Warning: {warning}", err=True)
    names = [text.strip() for text in variables.split(",")] if variables else []
    labels = (loaded.plots_section or {}).get("labels", {})
    excerpt = exporting.CubeExport(sweeps[name], cube, names, slices, labels)
    with written_whole(target) as path:
        write(excerpt, path)
    note = f", marked as partial: {cube.attrs['partial']}" if "partial" in cube.attrs else ""
    click.echo(f"Wrote {target}{note}.")


def _unused(config: "Config", name: str, results: Path) -> list[str]:
    """Why the sweep's stored shards are not used."""
    from learnbounds.store.simulations import Coverage, Store

    store = Store(results, config.sweeps[name], trusts_unseen=True)
    store.cover(Coverage(config.sweeps[name]))
    return list(store.unused())[:1]


def _warnings(config: "Config", name: str, results: Path) -> Iterator[str]:
    """What runs have accepted or found of the sweep's stored cells, or have yet to check."""
    from learnbounds.pipeline.packing import Packing
    from learnbounds.pipeline.shard_tasks import ShardPlanner
    from learnbounds.store import products
    from learnbounds.store.rechecking import code_check, environment_check

    planner, study = ShardPlanner(results, Packing(), trusts_unseen=True), config.sweeps[name].study
    if study.simulation is None:
        return
    planned = {n: planner.add(s) for n, s in config.sweeps.items() if s.study.name == study.name}
    store = planner.stores[study.name]
    yield from planned[name].warnings(name)
    if not all(store.headers.get(n, {}).get("is_complete", True) for n in planned[name].shards):
        yield f"{name}: the system did not report which files its cells read, so one may be newer"
    if not config.options.recheck:
        return
    check = code_check(store)
    if check and check.concerns(name) and not products.is_intact(results / check.output):
        if (results / check.rejection).is_file():
            raise InputError((results / check.rejection).read_text(encoding="utf-8"))
        yield f"{name}: other code made its cells, and `learnbounds run` has not checked them"
    check = environment_check(store, {n: task.seconds for n, task in planner.pending.items()})
    if check and (found := results / check.output / products.WARNINGS).is_file():
        lines = found.read_text(encoding="utf-8").splitlines()
        yield from (line for line in lines if line.startswith(f"{name}: "))
