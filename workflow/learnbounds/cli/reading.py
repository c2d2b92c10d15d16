"""The flags of every command that reads a table. Each is a field of `ReadingOptions`."""

from collections.abc import Callable
from typing import Any

import click

from learnbounds.support.errors import InputError
from learnbounds.tables.names import split_list


def _joined(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [item for text in lists for item in split_list(text)]


def list_option(flag: str, metavar: str, description: str, required: bool = False) -> Any:
    """A comma-separated list. Giving the option again adds to it."""
    return click.option(
        flag, metavar=metavar, help=description, required=required, multiple=True, callback=_joined
    )


no_groups_option = click.option(
    "--no-groups", is_flag=True, help="The rows are independent, so look for no groups."
)


def finds_groups(groups: list[str], no_groups: bool) -> bool:
    if groups and no_groups:
        raise InputError("--groups and --no-groups are both given; leave one out")
    return not no_groups


def _text_option(flag: str, metavar: str, description: str, default: str = "auto") -> Any:
    return click.option(flag, default=default, metavar=metavar, help=description)


_OPTIONS = (
    click.option(
        "--drop-missing", is_flag=True, help="Leave out and count rows with a missing value."
    ),
    list_option("--missing", "TEXT", "Markers of rows to leave out, such as -999 or age=99."),
    list_option("--not-missing", "NUMBERS", "Real values that look like such markers."),
    list_option("--categorical", "COLS", "Inputs to dummy-code, or auto for all that hold text."),
    list_option("--keep-case", "COLS", "Columns whose levels differ by case, as Aa and aa do."),
    _text_option("--delimiter", "NAME", "comma, semicolon, tab, pipe or space."),
    _text_option("--decimal", "MARK", "Decimal mark: point or comma."),
    _text_option("--thousands", "MARK", "Separator: point or comma.", default="none"),
    _text_option("--encoding", "NAME", "Text encoding, such as cp1251."),
    click.option("--header-line", type=int, metavar="N", help="The line that names the columns."),
    click.option("--data-line", type=int, metavar="N", help="The line of the first row of data."),
    list_option("--column-names", "NAMES", "Names for all the columns, if there is no header."),
    click.option(
        "--row-names/--no-row-names",
        default=None,
        help="Whether rows that are longer than the header start with a row name.",
    ),
    click.option(
        "--comments/--no-comments",
        default=None,
        help="Whether full rows that start with # are comments, or data.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, or the file in a zip."),
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which takes them as `**keys` for `ReadingOptions.parse`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
