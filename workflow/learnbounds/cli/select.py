"""`learnbounds select`: how many tacit units a table supports."""

import json
from pathlib import Path
from typing import Any

import click

from learnbounds.cli.options import UserPath
from learnbounds.cli.outputs import FILE, check_targets, write_plot, written_whole
from learnbounds.cli.reading import finds_groups, list_option, no_groups_option, reading_options
from learnbounds.cli.terminal import echo_warnings
from learnbounds.support.errors import InputError


@click.command()
@click.argument("data", type=UserPath())
@list_option("--inputs", "COLS", "Input columns.", required=True)
@list_option("--outputs", "COLS", "Output columns, to predict numbers.")
@list_option("--label", "COL", "A column of classes, to predict in place of outputs.")
@list_option(
    "--concepts", "COLS", "Concept columns: numbers, yes and no, or text. Cells may be empty."
)
@list_option("--groups", "COL", "Keep rows with one value of this column in one fold.")
@no_groups_option
@list_option("--time", "COL", "Never train on rows that are later in this column.")
@click.option(
    "--ridge",
    metavar="auto|X",
    help="The penalty; by default the one that predicts best. 0 for none.",
)
@click.option(
    "--noise",
    type=click.Choice(["full", "unit"]),
    default="full",
    help="Estimate the noise covariance (full, the default), or take it as the identity.",
)
@click.option("--intercept/--no-intercept", default=True, help="Fit an intercept (the default).")
@click.option("--drop-constant", is_flag=True, help="Give constant inputs no weight.")
@reading_options
@click.option("--tacit-dim", type=int, help="Give the model with this many units, not the best.")
@click.option("--save", type=FILE, help="Write the model as JSON, for `learnbounds predict`.")
@click.option("--weights", type=FILE, help="Write all the model's weights to this CSV file.")
@click.option("--predictions", type=FILE, help="Write each row's predictions to this CSV file.")
@click.option("--new-data", type=FILE, help="Predict for the rows of this file instead of DATA's.")
@click.option("--plot", type=FILE, help="Draw the scores and the report, as .png, .pdf or .svg.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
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
    """Choose the number of tacit units for a table, and fit the model.

    The choice is sBIC's, capped by what noise can gain, or more if they predict clearly better.
    Rows that an unused column or their order shows to belong together are held out together.
    Without concepts, this chooses the rank of a reduced rank regression. COLS is a comma-separated
    list of names or globs, such as 'x_*,age'. The delimiter, decimal mark and encoding are found
    from the file unless they are given.
    """
    from learnbounds.cli.select_text import echo_report, echo_scores, echo_weights
    from learnbounds.concepts.opening import open_file
    from learnbounds.concepts.options import ColumnOptions
    from learnbounds.concepts.saved import predict_file, write_weights
    from learnbounds.concepts.select import select_from_table
    from learnbounds.tables.table import faults_in

    find_groups = finds_groups(keys["groups"], keys.pop("no_groups"))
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
        with (
            written_whole(predictions) as path,
            path.open("w", encoding="utf-8", newline="") as file,
        ):
            of_new_rows = predict_file(model, new_data or data, options, file)
        warnings += of_new_rows if new_data else []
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
