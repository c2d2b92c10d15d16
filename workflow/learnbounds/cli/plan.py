"""`learnbounds plan`: which concepts to label, and on how many samples."""

import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from learnbounds.cli.options import json_option
from learnbounds.cli.outputs import FILE, check_targets, write_plot
from learnbounds.cli.plan_tables import echo_asymptotic_plan, echo_pilot_plan
from learnbounds.cli.reading import (
    SEE_READING_HELP,
    list_option,
    may_search_for_groups,
    no_groups_option,
    reading_options,
)
from learnbounds.cli.terminal import echo_warnings
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

# An option that is in neither of the next two lists is for a pilot only.
_FOR_BOTH = ("sample_cost", "concept_cost", "min_concepts")
_FOR_WIDTHS_ONLY = (
    "input_dim",
    "output_dim",
    "hidden_dim",
    "rank",
    "target_error",
    "relevance",
    "output_classes",
)
_REQUIRED_FOR_WIDTHS = ("input_dim", "output_dim", "hidden_dim", "rank", "target_error")
_REQUIRED_FOR_PILOT = ("inputs", "outputs", "target_rmse")


@click.command(
    short_help="Plan which concepts to label, on how many rows.", epilog=SEE_READING_HELP
)
@click.option("--pilot", metavar="DATA", help="The table of a pilot study.")
@list_option("--inputs", "COLS", "The pilot's input columns.")
@list_option("--outputs", "COLS", "The pilot's output columns.")
@list_option("--concepts", "COLS", "The pilot's columns of concepts to choose among, at most 60.")
@list_option(
    "--groups",
    "COL",
    "The pilot's column that names groups of rows. The plan is then for groups of the same size.",
)
@no_groups_option
@list_option("--time", "COL", "The pilot's column of times, if its rows are a series.")
@click.option(
    "--target-rmse",
    type=float,
    help="With a pilot, the root mean squared error to reach, in the outputs' units.",
)
@list_option(
    "--concept-prices",
    "COL=PRICE",
    "With a pilot, the prices of single concepts, such as water=5. The others cost --concept-cost.",
)
@click.option("--seed", default=0, show_default=True, help="The seed of the pilot's bootstrap.")
@click.option("--input-dim", type=int, help="Without a pilot, the number of inputs.")
@click.option("--output-dim", type=int, help="Without a pilot, the number of real outputs.")
@click.option(
    "--hidden-dim", type=int, help="Without a pilot, the number of hidden units, labelled or tacit."
)
@click.option(
    "--rank",
    type=int,
    help="Without a pilot, the rank of the whole map from inputs to outputs. `learnbounds select` "
    "without concepts estimates it.",
)
@click.option(
    "--target-error",
    type=float,
    help="Without a pilot, the generalization error to reach, in nats a sample. It covers the "
    "concepts as well as the outputs.",
)
@click.option(
    "--relevance",
    type=click.Choice(["best", "worst"]),
    default="best",
    show_default=True,
    help="Without a pilot, how much the concepts explain. At best each explains one direction of "
    "the map, and at worst they explain only what the tacit units have no room for.",
)
@click.option(
    "--output-classes",
    default=0,
    help="Without a pilot, the number of classes of a categorical output, if there is one.",
)
@click.option(
    "--sample-cost", default=1.0, show_default=True, help="The price of a sample with its outputs."
)
@click.option(
    "--concept-cost",
    default=0.0,
    show_default=True,
    help="The price of labelling one concept on one sample.",
)
@click.option(
    "--min-concepts", default=0, show_default=True, help="The fewest concepts that a plan may have."
)
@click.option("--plot", type=FILE, help="Also draw the plan, as .png, .pdf or .svg.")
@json_option
@reading_options
def plan(pilot: str | None, plot: Path | None, as_json: bool, **keys: Any) -> None:
    """Plan which concepts to label, and on how many samples. There are two ways.

    From a pilot study, this ranks the concepts by the share of rows that each saves. It then gives
    the cheapest set of concepts and number of rows that reach the target, with a 90% interval. The
    rows include the pilot's own. The pilot needs 10 more complete rows than it has chosen columns.

    \b
      learnbounds plan --pilot meat.csv --inputs 'x_*' --outputs fat \\
        --concepts water,protein --target-rmse 3 --concept-cost 0.5

    From a network's widths alone, this lists for each number of concepts the exact learning
    coefficient λ, the samples n that bring λ/n down to the target, and their cost. It does not
    choose among them, because only a pilot shows which concepts help the outputs.

    \b
      learnbounds plan --input-dim 10 --output-dim 4 --hidden-dim 3 --rank 2 \\
        --target-error 0.01
    """
    for_both = {key: keys.pop(key) for key in _FOR_BOTH}
    for_widths = {key: keys.pop(key) for key in _FOR_WIDTHS_ONLY}
    for_pilot = keys
    if pilot is None:
        _check_flags(for_widths, _REQUIRED_FOR_WIDTHS, forbidden=for_pilot, mode="without --pilot")
        _plan_from_widths(for_widths | for_both, plot, as_json)
    else:
        _check_flags(for_pilot, _REQUIRED_FOR_PILOT, forbidden=for_widths, mode="with --pilot")
        _plan_from_pilot(user_path(pilot), for_pilot, for_both, plot, as_json)


def _check_flags(
    keys: dict[str, Any], required: Collection[str], forbidden: Collection[str], mode: str
) -> None:
    """Refuse an option that is for the other way of planning, and ask for any that is absent."""
    source = click.get_current_context().get_parameter_source
    see_help = "see `learnbounds plan --help`"
    if misplaced := [name for name in forbidden if source(name) is ParameterSource.COMMANDLINE]:
        raise InputError(f"{_as_flags(misplaced)} cannot be used {mode}; {see_help}")
    if absent := [name for name in required if keys[name] in (None, [])]:
        raise InputError(f"{mode}, also give {_as_flags(absent)}; {see_help}")


def _as_flags(names: Collection[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


def _plan_from_pilot(
    path: Path, keys: dict[str, Any], costs: dict[str, Any], plot: Path | None, as_json: bool
) -> None:
    from learnbounds.concepts.plan.from_pilot import decide
    from learnbounds.concepts.plan.prices import Goal
    from learnbounds.tables.options import ReadingOptions
    from learnbounds.tables.table import FileTable, faults_in

    check_targets({"--plot": plot}, sources=(path,))
    find_groups = may_search_for_groups(keys["groups"], keys.pop("no_groups"))
    roles = {role: keys.pop(role) for role in ("inputs", "outputs", "concepts")}
    for role in ("groups", "time"):
        if names := keys.pop(role):
            roles[role] = names
    prices = dict(map(_named_price, keys.pop("concept_prices")))
    goal = Goal(keys.pop("target_rmse"), concept_prices=prices, seed=keys.pop("seed"), **costs)
    options = ReadingOptions.parse(keys)  # Only the options of reading are left.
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
    if name:
        with suppress(ValueError):
            return name, float(value)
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
