"""Opens a user's table for a fit. It imports little, since every run checks its tables with it."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from learnbounds.concepts.options import ColumnOptions, DatasetSection
from learnbounds.tables.names import Roles
from learnbounds.tables.table import FileTable, Table, faults_in

TableT = TypeVar("TableT", bound=Table)

#: A row may lack values in these roles, and still be used.
OPTIONAL_ROLES = ("concepts",)
# The role in which a label of several columns is read, as numbers.
_INDICATORS = "label columns"


def open_file(path: Path, options: ColumnOptions) -> FileTable:
    opener = partial(FileTable, path, options=options, may_be_missing=OPTIONAL_ROLES)
    return open_named(opener, options)


def open_named(opener: Callable[[Roles], TableT], options: ColumnOptions) -> TableT:
    """Open a table with the columns that the options name.

    A label that names several columns is read as their indicators of the classes.
    """
    has_glob = any(character in pattern for pattern in options.label for character in "*?[")
    if len(options.label) > 1 or has_glob:
        roles = {
            _INDICATORS if role == "label" else role: patterns
            for role, patterns in options.roles.items()
        }
        table = opener(roles)
        if len(table.names[_INDICATORS]) > 1:
            return table
    return opener(options.roles)


def check_dataset(section: DatasetSection, path: Path) -> None:
    """Raise an `InputError` for a fault in the file's header or its first block of rows."""
    with faults_in(path), closing(open_file(path, section).blocks()) as blocks:
        next(blocks)
