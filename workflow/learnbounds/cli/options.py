"""Options that several subcommands share."""

from pathlib import Path
from typing import Any

import click

from learnbounds.support.paths import user_path


class UserPath(click.Path):
    """The type of every path on the command line. No shell expands the `~` of `--results=~/a`."""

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
    help="The sweep, as YAML or JSON.",
)
results_option = click.option(
    "--results",
    type=UserPath(),
    default="results",
    show_default=True,
    metavar="DIR",
    help="The results folder.",
)
