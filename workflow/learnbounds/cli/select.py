"""`learnbounds select`: how many tacit units a table supports."""

import json
from pathlib import Path
from typing import Any

import click

from learnbounds.cli.options import UserPath, json_option
from learnbounds.cli.outputs import (
    FILE,
    check_targets,
    csv_written_whole,
    write_plot,
    written_whole,
)
from learnbounds.cli.reading import (
    READING_HELP,
    list_option,
    may_search_for_groups,
    no_groups_option,
    reading_options,
)
from learnbounds.cli.terminal import echo_warnings
from learnbounds.support.errors import InputError


@click.command(short_help="Fit a model to your table, and choose its size.", epilog=READING_HELP)
@click.argument("data", type=UserPath())
@list_option("--inputs", "COLS", "The input columns.", required=True)
@list_option("--outputs", "COLS", "The columns of numbers to predict. Give this or --label.")
@list_option(
    "--label",
    "COL",
    "The column of classes to predict. It may also be several columns of 0 and 1, with at most "
    "one 1 in a row.",
)
@list_option(
    "--concepts",
    "COLS",
    "The concept columns, which hold numbers, yes and no, or other text. A row with an empty "
    "concept still informs the outputs.",
)
@list_option(
    "--groups",
    "COL",
    "A column that names groups of rows, such as patients. Each group is held out whole. Without "
    "this, the table is searched for rows that belong together.",
)
@no_groups_option
@list_option(
    "--time",
    "COL",
    "A column of numbers, or of dates such as 2024-01-31 14:30. Each period is then tested on a "
    "fit to the rows before it.",
)
@click.option(
    "--ridge",
    metavar="auto|X",
    help="The ridge penalty, or 0 for none. By default the penalty that predicts best is "
    "chosen. Giving auto does the same, and also accepts constant and collinear columns.",
)
@click.option(
    "--noise",
    type=click.Choice(["full", "unit"]),
    default="full",
    show_default=True,
    help="With full, the noise covariance is estimated, so the choice does not depend on the "
    "columns' units. With unit, it is taken to be the identity.",
)
@click.option(
    "--intercept/--no-intercept", default=True, help="Whether to fit an intercept, as by default."
)
@click.option(
    "--drop-constant",
    is_flag=True,
    help="Give constant inputs no weight. Otherwise they stop a regression, unless --ridge asks "
    "for a penalty.",
)
@click.option(
    "--tacit-dim",
    type=int,
    metavar="N",
    help="Show and save the model with this many tacit units, instead of the best one.",
)
@click.option("--save", type=FILE, help="Write the model as JSON, for `learnbounds predict`.")
@click.option(
    "--weights",
    type=FILE,
    help="Write all the model's weights as CSV, with the columns layer, from, to, weight and "
    "identified.",
)
@click.option("--predictions", type=FILE, help="Write each row's predictions as CSV.")
@click.option("--new-data", type=FILE, help="Make --predictions for this table instead of DATA.")
@click.option(
    "--plot", type=FILE, help="Draw the scores and the concept report, as .png, .pdf or .svg."
)
@json_option
@reading_options
def select(
    data: Path,
    tacit_dim: int | None,
    save: Path | None,
    weights: Path | None,
    predictions: Path | None,
    new_data: Path | None,
    plot: Path | None,
    as_json: bool,
    **keys: Any,
) -> None:
    """Fit a partial concept bottleneck model to the table DATA, and choose its size.

    The model predicts the outputs from the inputs through hidden units. Some are the concepts that
    you have labelled, and the others are tacit. This fits every number of tacit units, chooses one,
    and reports on held-out rows whether the concepts can be trusted. Without concepts, it chooses
    the rank of a reduced rank regression.

    The singular Bayesian information criterion (sBIC) makes the choice, but a unit must gain more
    than noise could. Cross-validation decides instead if rows belong together, if the likelihood
    has no maximum, or if more units predict clearly better.

    The options of the fit and of reading are also arguments of `select_model` and keys under
    `datasets:` in a config, spelled with underscores. There, --no-intercept is `intercept: false`
    and --no-groups is `groups: false`. Warnings go to standard error.

    \b
    Examples:
      learnbounds select meat.csv --inputs 'x_*' --outputs fat --concepts water
      learnbounds select birds.csv --inputs 'f*' --label species --save fit.json
    """
    from learnbounds.cli.select_text import echo_report, echo_scores, echo_weights
    from learnbounds.concepts.opening import open_file
    from learnbounds.concepts.options import ColumnOptions
    from learnbounds.concepts.saved import predict_file, write_weights
    from learnbounds.concepts.select import select_from_table
    from learnbounds.tables.table import faults_in

    find_groups = may_search_for_groups(keys["groups"], keys.pop("no_groups"))
    options = ColumnOptions.parse(keys)
    if new_data and not predictions:
        raise InputError("--new-data: also give --predictions, the file to write")
    targets = {"--save": save, "--weights": weights, "--predictions": predictions, "--plot": plot}
    check_targets(targets, sources=(data, new_data))
    with faults_in(data):
        table = open_file(data, options)
        selection = select_from_table(table, options, tacit_dim, find_groups=find_groups)
    model = selection.model if tacit_dim is None else selection.fit(tacit_dim)
    warnings = list(selection.warnings)
    if predictions:
        with csv_written_whole(predictions) as file:
            reading_warnings = predict_file(model, new_data or data, options, file)
        if new_data:  # The selection already has the warnings about DATA.
            warnings += reading_warnings
    if save:
        with written_whole(save) as path:
            model.save(path)
    if weights:
        with written_whole(weights) as path:
            write_weights(model, path)
    if plot:
        from learnbounds.concepts.report.figure import draw
        from learnbounds.concepts.stage import to_xarray

        write_plot(lambda: draw(data.name, to_xarray(selection, {})), plot)
    if as_json:
        click.echo(json.dumps(selection.to_dict() | {"model": model.to_dict()}, allow_nan=False))
    else:
        click.echo(f"Read as {table.description}.")
        echo_scores(selection)
        echo_weights(model)
        if selection.concept_report:
            echo_report(selection.concept_report)
    echo_warnings(warnings)
