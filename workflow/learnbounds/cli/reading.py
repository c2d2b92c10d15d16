"""The options and the help that the commands which read a table share."""

from collections.abc import Callable
from typing import Any

import click

from learnbounds.support.errors import InputError
from learnbounds.tables.names import split_list

READING_HELP = """
A table may be delimited text (plain, gzip, bzip2, xz or zipped), a Parquet file or a folder of its
parts, an xlsx workbook, or NumPy's npz. The content decides the format. Text and Parquet are
streamed. Titles above the header are skipped. Rows of units below it are skipped with a warning. In
Parquet and npz, a matrix x has the columns x1, x2 and so on, and the name x chooses them all.

COLS is a comma-separated list of names and globs, such as 'x_*,age'. Put double quotes round a name
that holds a comma. Case counts only where it tells two columns apart. Giving a list option again
adds to it.

A value is missing if its cell is empty or holds NA, N/A, NaN, NULL, None, #N/A or <NA>, except that
None can be a level. Whatever could be read in two ways is refused, and the message names the option
that settles it. That includes 1,234 where no other cell shows the decimal mark, a code such as -999
that lies far outside its column, and a closing row of totals. A code inside its column's range
cannot be detected, and nor can subtotals.

A file can have 200,000 columns, of which 5,000 can be chosen, and a column can have 1,000 levels. A
line can have 4 million characters, and a cell 131,072. A workbook can unpack to 1 GB and have 25
million cells in a sheet, and the chosen arrays of an npz file can take 4 GB. A file that unpacks to
more than 16 MiB and to more than 500 times its size is refused.
"""
SEE_READING_HELP = "`learnbounds select --help` explains how a table is read."


def list_option(flag: str, metavar: str, description: str, required: bool = False) -> Any:
    """An option for a comma-separated list. Giving the option again adds to the list."""
    return click.option(
        flag, metavar=metavar, help=description, required=required, multiple=True, callback=_joined
    )


def _joined(_context: click.Context, _option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [item for text in lists for item in split_list(text)]


no_groups_option = click.option(
    "--no-groups",
    is_flag=True,
    help="Take the rows to be independent, and do not search for rows that belong together.",
)


def may_search_for_groups(groups: list[str], no_groups: bool) -> bool:
    if groups and no_groups:
        raise InputError("--groups and --no-groups are both given; leave one out")
    return not no_groups


# Each of these is a field of `ReadingOptions`.
_READING_OPTIONS = (
    click.option(
        "--drop-missing",
        is_flag=True,
        help="Leave out and count the rows that have a missing value. Without this, a missing "
        "value is an error, except in a concept.",
    ),
    list_option(
        "--missing",
        "TEXT",
        "Further markers of a missing value. Their rows are left out and counted, unless the "
        "marker is in a concept. 99 holds for every column, and 'q*=99' for those that match.",
    ),
    list_option(
        "--not-missing",
        "NUMBERS",
        "Real values that were refused as likely codes for a missing value, as in 99 or age=99.",
    ),
    list_option(
        "--categorical",
        "COLS",
        "The inputs and concepts that have levels, or auto for every input that holds text or has "
        "a categorical type. Such an input becomes a column of 0 and 1 for each level but the "
        "first, named as in site=north.",
    ),
    list_option(
        "--keep-case",
        "COLS",
        "The columns whose levels differ by case, as the genotypes Aa and aa do. In other columns "
        "such spellings are one level, with a warning.",
    ),
    click.option(
        "--delimiter",
        default="auto",
        metavar="NAME",
        help="What separates the cells: comma, semicolon, tab, pipe or space. By default it is "
        "found from the file.",
    ),
    click.option(
        "--decimal",
        default="auto",
        metavar="MARK",
        help="The decimal mark: point or comma. By default it is found from the file.",
    ),
    click.option(
        "--thousands",
        default="none",
        metavar="MARK",
        help="The thousands separator, point or comma, for numbers such as 1,234.",
    ),
    click.option(
        "--encoding",
        default="auto",
        metavar="NAME",
        help="The text's encoding, such as cp1251. It is needed if the file is not wholly in "
        "UTF-8, UTF-16, UTF-32 or Windows-1252.",
    ),
    click.option(
        "--header-line",
        type=int,
        metavar="N",
        help="The line that names the columns, counting from 1. By default it is looked for in "
        "the first 200 lines.",
    ),
    click.option("--data-line", type=int, metavar="N", help="The line of the first row of data."),
    list_option("--column-names", "NAMES", "Names for all the columns, in place of a header."),
    click.option(
        "--row-names/--no-row-names",
        default=None,
        help="Whether rows that are longer than the header start with a row name, as R writes "
        "them, or end with an extra cell.",
    ),
    click.option(
        "--comments/--no-comments",
        default=None,
        help="Whether full rows that start with # are comments or data.",
    ),
    click.option(
        "--sheet",
        metavar="NAME",
        help="The sheet of a workbook, or the file in a zip. By default it is the only visible "
        "sheet with the chosen columns, or the zip's only table.",
    ),
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options to a command, which takes them as `**keys` for `ReadingOptions.parse`."""
    for option in reversed(_READING_OPTIONS):
        command = option(command)
    return command
