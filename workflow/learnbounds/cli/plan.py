"""`learnbounds plan`: which concepts to label, and on how many samples."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from learnbounds.cli.outputs import FILE, check_targets, write_plot
from learnbounds.cli.plan_tables import echo_asymptotic_plan, echo_pilot_plan
from learnbounds.cli.reading import finds_groups, list_option, no_groups_option, reading_options
from learnbounds.cli.terminal import echo_warnings
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

_SHARED = ("sample_cost", "concept_cost", "min_concepts")
_WIDTHS_REQUIRED = ("input_dim", "output_dim", "hidden_dim", "rank", "target_error")
_WIDTHS_ONLY = (*_WIDTHS_REQUIRED, "relevance", "output_classes")
_PILOT_REQUIRED = ("inputs", "outputs", "target_rmse")


@click.command()
@click.option("--pilot", metavar="DATA", help="A table from a pilot study, to plan from.")
@list_option("--inputs", "COLS", "The pilot's input columns.")
@list_option("--outputs", "COLS", "The pilot's output columns.")
@list_option("--concepts", "COLS", "The pilot's concept columns: those on offer.")
@list_option("--groups", "COL", "The pilot's column that says which rows belong together.")
@no_groups_option
@list_option("--time", "COL", "The pilot's column of times, if its rows are a series.")
@click.option("--target-rmse", type=float, help="The outputs' error to reach, in their units.")
@click.option("--sample-cost", default=1.0, help="Price of a sample with its outputs (default 1).")
@click.option("--concept-cost", default=0.0, help="Price of one label on one sample (default 0).")
@list_option("--concept-prices", "COL=PRICE", "Prices of single concepts, such as water=5.")
@click.option("--min-concepts", default=0, help="Fewest concepts that the choice may have.")
@click.option("--seed", default=0, help="Seed of the pilot's bootstrap.")
@reading_options
@click.option("--input-dim", type=int, help="Without a pilot: the number of inputs.")
@click.option("--output-dim", type=int, help="Without a pilot: the number of real outputs.")
@click.option("--hidden-dim", type=int, help="Without a pilot: hidden units, labelled or tacit.")
@click.option("--rank", type=int, help="Without a pilot: the rank of the input-to-output map.")
@click.option("--target-error", type=float, help="Without a pilot: the error, in nats a sample.")
@click.option(
    "--relevance",
    type=click.Choice(["best", "worst"]),
    default="best",
    help="Without a pilot: whether concepts explain all they can (the default), or the least.",
)
@click.option(
    "--output-classes", default=0, help="Without a pilot: a categorical output's classes."
)
@click.option("--plot", type=FILE, help="Also draw the plan, as .png, .pdf or .svg.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def plan(pilot: str | None, plot: Path | None, as_json: bool, **keys: Any) -> None:
    """Plan which concepts to label, and on how many samples.

    With --pilot, --inputs, --outputs, --concepts and --target-rmse: ranks the concepts by what
    each saves on the outputs, and gives the cheapest set and number of rows, with an interval.

    With a network's widths and --target-error instead: lists, for each number of concepts, the
    exact learning coefficient λ, the samples that bring λ/n down to the target, and their cost.
    """
    shared = {key: keys.pop(key) for key in _SHARED}
    widths = {key: keys.pop(key) for key in _WIDTHS_ONLY}
    if pilot is None:
        _check_flags(widths, _WIDTHS_REQUIRED, keys, "without --pilot")
        _plan_from_widths(widths | shared, plot, as_json)
    else:
        _check_flags(keys, _PILOT_REQUIRED, widths, "with --pilot")
        _plan_from_pilot(user_path(pilot), keys, shared, plot, as_json)


def _check_flags(
    keys: dict[str, Any], required: Collection[str], foreign: Collection[str], mode: str
) -> None:
    def flags(names: Collection[str]) -> str:
        return ", ".join(f"--{name.replace('_', '-')}" for name in names)

    source = click.get_current_context().get_parameter_source
    if misplaced := [name for name in foreign if source(name) is ParameterSource.COMMANDLINE]:
        raise InputError(f"{flags(misplaced)} cannot be used {mode}; see `learnbounds plan --help`")
    if absent := [name for name in required if keys[name] in (None, [])]:
        raise InputError(f"{mode}, also give {flags(absent)}; see `learnbounds plan --help`")


def _plan_from_pilot(
    path: Path, keys: dict[str, Any], shared: dict[str, Any], plot: Path | None, as_json: bool
) -> None:
    from learnbounds.concepts.plan.from_pilot import decide
    from learnbounds.concepts.plan.prices import Goal
    from learnbounds.tables.options import ReadingOptions
    from learnbounds.tables.table import FileTable, faults_in

    check_targets({"--plot": plot}, sources=(path,))
    find_groups = finds_groups(keys["groups"], keys.pop("no_groups"))
    roles = {role: keys.pop(role) for role in ("inputs", "outputs", "concepts")}
    roles |= {role: names for role in ("groups", "time") if (names := keys.pop(role))}
    prices = dict(map(_named_price, keys.pop("concept_prices")))
    goal = Goal(keys.pop("target_rmse"), concept_prices=prices, seed=keys.pop("seed"), **shared)
    options = ReadingOptions.parse(keys)
    with faults_in(path):
        table = FileTable(path, roles, options)
        result = decide(table, goal, find_groups)
    if plot:
        from learnbounds.concepts.plan.figures import draw_pilot

        write_plot(lambda: draw_pilot(result), plot)
    if as_json:
        click.echo(json.dumps(result.to_dict(), allow_nan=False))
    else:
        click.echo(f"Read as {table.description}.")
        echo_pilot_plan(result)
    echo_warnings(result.warnings)


def _named_price(item: str) -> tuple[str, float]:
    name, _, value = item.rpartition("=")
    try:
        if name:
            return name, float(value)
    except ValueError:
        pass
    raise InputError(f"--concept-prices: {item!r} is not allowed; give COL=PRICE, such as water=5")


def _plan_from_widths(arguments: dict[str, Any], plot: Path | None, as_json: bool) -> None:
    from learnbounds.concepts.plan.from_widths import plan_concepts

    check_targets({"--plot": plot})
    result = plan_concepts(**arguments)
    if plot:
        from learnbounds.concepts.plan.figures import draw_widths

        write_plot(lambda: draw_widths(result), plot)
    if as_json:
        click.echo(json.dumps(result.to_dict(), allow_nan=False))
    else:
        echo_asymptotic_plan(result)
    echo_warnings(result.warnings)
