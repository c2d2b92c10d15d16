"""Options that several subcommands share."""

from pathlib import Path
from typing import Any

import click

from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path


class UserPath(click.Path):
    """The type of every path. It expands the `~` in `--results=~/a`, which no shell does."""

    def __init__(self, dir_okay: bool = True, exists: bool = False) -> None:
        super().__init__(exists=exists, dir_okay=dir_okay, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(user_path(value), param, ctx)


config_option = click.option(
    "--config",
    type=UserPath(),
    default="config.yaml",
    show_default=True,
    metavar="FILE",
    help="The config file, in YAML or JSON.",
)
results_option = click.option(
    "--results",
    type=UserPath(),
    default="results",
    show_default=True,
    metavar="DIR",
    help="The results folder.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
)


def check_is_results_folder(results: Path) -> None:
    if not results.is_dir():
        raise InputError(f"{results} is not a results folder; name one with --results")
