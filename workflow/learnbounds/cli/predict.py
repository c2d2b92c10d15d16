"""`learnbounds predict`: a saved model's predictions for a table."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from learnbounds.cli.options import UserPath
from learnbounds.cli.outputs import FILE, check_targets, csv_written_whole
from learnbounds.cli.reading import SEE_READING_HELP, list_option, reading_options
from learnbounds.cli.terminal import echo_warnings


@click.command(short_help="Predict for new rows with a saved model.", epilog=SEE_READING_HELP)
@click.argument("model", type=UserPath())
@click.argument("data", type=UserPath())
@list_option(
    "--concepts",
    "COLS",
    "Use these concepts of DATA, in the rows that have them. The prediction is conditioned on "
    "them, so the change is not a causal effect.",
)
@click.option(
    "--std",
    is_flag=True,
    help="Add the standard deviation of each output of a regression. It comes from held-out "
    "errors, and does not grow for unusual inputs.",
)
@click.option("--output", "-o", type=FILE, help="Write to this file instead of standard output.")
@reading_options
def predict(
    model: Path, data: Path, concepts: list[str], std: bool, output: Path | None, **keys: Any
) -> None:
    """Predict for each row of the table DATA with a saved model, and write CSV.

    MODEL is a file from `learnbounds select --save`, or a run's selection/<name>.nc. DATA needs
    only the model's inputs, in any order. The model remembers its levels, its markers of missing
    values and the range of each column.

    Each row of the result has the row's number, its outputs or its class and probabilities, and its
    concepts. A row that lacks an input, or has a level that the fit never saw, is an error. With
    --drop-missing it gets empty cells instead. A name that a spreadsheet would run as a formula
    gets an apostrophe in front.

    \b
    Example:
      learnbounds predict fit.json new.csv -o predictions.csv
    """
    from learnbounds.concepts.saved import load_model, predict_file
    from learnbounds.tables.options import ReadingOptions

    options = ReadingOptions.parse(keys)
    check_targets({"--output": output}, sources=(model, data))
    fitted = load_model(model)
    if output:
        with csv_written_whole(output) as file:
            warnings = predict_file(fitted, data, options, file, concepts, std)
    else:
        # A fault far down the table must not leave half an answer in a pipe.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
            warnings = predict_file(fitted, data, options, file, concepts, std)
            file.seek(0)
            shutil.copyfileobj(file, sys.stdout)
    echo_warnings(warnings)
