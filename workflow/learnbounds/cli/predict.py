"""`learnbounds predict`: a saved model's predictions for a table."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from learnbounds.cli.options import UserPath
from learnbounds.cli.outputs import FILE, check_targets, written_whole
from learnbounds.cli.reading import list_option, reading_options
from learnbounds.cli.terminal import echo_warnings


@click.command()
@click.argument("model", type=UserPath())
@click.argument("data", type=UserPath())
@list_option("--concepts", "COLS", "Intervene with these of DATA's concepts, where it has them.")
@click.option("--std", is_flag=True, help="Add each output's standard deviation.")
@click.option("--output", "-o", type=FILE, help="Write to this file, not to standard output.")
@reading_options
def predict(
    model: Path, data: Path, concepts: list[str], std: bool, output: Path | None, **keys: Any
) -> None:
    """Predict for each row of a table with a saved model, as CSV.

    MODEL is a file from `learnbounds select --save`, or a run's selection/<name>.nc. DATA needs
    only the model's inputs, in any order.
    """
    from learnbounds.concepts.saved import load_model, predict_file
    from learnbounds.tables.options import ReadingOptions

    options = ReadingOptions.parse(keys)
    check_targets({"--output": output}, sources=(model, data))
    fitted = load_model(model)
    if output:
        with written_whole(output) as path, path.open("w", encoding="utf-8", newline="") as file:
            warnings = predict_file(fitted, data, options, file, concepts, std)
    else:
        # A fault far down the table must not leave half an answer in a pipe.
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as file:
            warnings = predict_file(fitted, data, options, file, concepts, std)
            file.seek(0)
            shutil.copyfileobj(file, sys.stdout)
    echo_warnings(warnings)
