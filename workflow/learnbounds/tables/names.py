"""Finds the columns that a user means by a list of names and globs."""

import csv
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import combinations
from numbers import Real
from typing import Any

from learnbounds.support.errors import InputError

#: For each role, such as "inputs" or "label", the names and globs of its columns.
Roles = Mapping[str, Sequence[str]]

#: The most columns that can be chosen, after dummy-coding. A fit's memory grows as their square.
MAX_COLUMNS = 5000
#: The most columns that a file can have.
MAX_HEADER_WIDTH = 200_000
#: A message lists this many names if the user has to choose among them.
MANY_NAMES = 12

_FEW_NAMES = 6
_LONGEST_NAME_SHOWN = 60
# A column is suggested for a misspelt name only if difflib finds them at least this alike.
_LEAST_LIKENESS = 0.7
_GLOB = re.compile(r"[*?\[]")


def split_list(value: Any) -> tuple[str, ...]:
    """The items of a list, or of one comma-separated string, in which quotes protect commas."""
    if value is None:
        return ()
    if isinstance(value, str):
        items = csv.reader([" ".join(value.splitlines())], skipinitialspace=True)
        return tuple(item.strip() for item in next(items, []) if item.strip())
    is_list = isinstance(value, Iterable) and not isinstance(value, Mapping)
    values = list(value) if is_list else [value]
    for item in values:
        if isinstance(item, bool) or not isinstance(item, str | Real):
            raise ValueError(
                f"{item!r:.40} is not text; give a list, or one comma-separated string, in quotes"
            )
    return tuple(str(item).strip() for item in values)


def listed(names: Sequence[str], most: int = _FEW_NAMES) -> str:
    """Quote names for a message. If there are more than `most`, the middle is left out."""
    quoted = [repr(_shortened(name)) for name in names]
    if len(quoted) > most:
        return f"{', '.join(quoted[: most - 2])}, ..., {quoted[-1]} ({len(quoted)} in all)"
    return ", ".join(quoted)


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME_SHOWN:
        return name
    return name[: _LONGEST_NAME_SHOWN - len("...")] + "..."


def tidy(name: str) -> str:
    """The name without padding or byte-order marks, with one spelling of each space and accent."""
    unmarked = name.replace("\ufeff", "").replace("ï»¿", "")
    return " ".join(unicodedata.normalize("NFC", unmarked).split())


class Header:
    """A table's column names, which can be searched by name and by glob.

    Case counts only where it tells two columns apart. `matrices` gives further names, each of which
    stands for several positions.
    """

    def __init__(self, cells: Iterable[str], matrices: Mapping[str, range] | None = None) -> None:
        self._matrices = matrices or {}
        self.names = [tidy(cell) for cell in cells]
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(self.names):
            if name:
                self._positions[name.casefold()].append(position)

    def named(self, name: str) -> list[int]:
        """The positions of the columns that have this name, which is not taken as a glob."""
        name = tidy(name)
        group = self._positions.get(name.casefold(), [])
        return [p for p in group if self.names[p] == name] or group

    def matches(self, pattern: str) -> list[int]:
        """The positions that match. The pattern is tried as a name, a matrix and then a glob."""
        pattern = tidy(pattern)
        if found := self.named(pattern) or self._matrices.get(pattern):
            return list(found)
        if not _GLOB.search(pattern):
            return []
        folded = pattern.casefold()
        groups = [group for key, group in self._positions.items() if fnmatchcase(key, folded)]
        in_any_case = sorted(position for group in groups for position in group)
        in_this_case = [p for p in in_any_case if fnmatchcase(self.names[p], pattern)]
        case_tells_apart = any(len(group) > 1 for group in groups)
        return in_this_case if in_this_case and case_tells_apart else in_any_case

    def resolve(self, roles: Roles) -> dict[str, list[int]]:
        """The positions of each role's columns, in the order asked for."""
        chosen = {
            role: dict.fromkeys(p for pattern in patterns for p in self._required(role, pattern))
            for role, patterns in roles.items()
        }
        for first, second in combinations(chosen, 2):
            if shared := chosen[first].keys() & chosen[second].keys():
                check_roles(self.names[min(shared)], first, second)
        check_width(sum(map(len, chosen.values())))
        return {role: list(positions) for role, positions in chosen.items()}

    def _required(self, role: str, pattern: str) -> list[int]:
        """The positions that match. There must be some, and no two may share a name."""
        positions = self.matches(pattern)
        if not positions:
            names = [name for name in self.names if name]
            fix = _advice_on_unmatched(pattern, names)
            raise InputError(
                f"{role}: {pattern!r} matches no column; {fix} The header has "
                f"{listed(names, MANY_NAMES)}"
            )
        [(name, count)] = Counter(self.names[p].casefold() for p in positions).most_common(1)
        if count > 1:
            first, second, *_ = self._positions[name]
            raise InputError(
                f"{role}: the name {self.names[first]!r} is duplicated, in columns {first + 1} "
                f"and {second + 1}; rename one"
            )
        return positions


def _advice_on_unmatched(pattern: str, names: Sequence[str]) -> str:
    # A lone name with commas is more likely a header that was read with the wrong delimiter.
    if len(names) > 1:
        for name in names:
            if "," in name and pattern in map(str.strip, name.split(",")):
                return f"""put a name that has a comma in double quotes, as in '"{name}"'."""
    nearest = get_close_matches(pattern, names, n=1, cutoff=_LEAST_LIKENESS)
    return f"did you mean {nearest[0]!r}?" if nearest else "choose among the columns."


def check_roles(name: str, first: str, second: str) -> None:
    """Refuse a column in two roles. Groups and time may also be inputs, as a trend is."""
    if {first, second} not in ({"inputs", "groups"}, {"inputs", "time"}):
        raise InputError(
            f"column {name!r} is in both {first} and {second}; give each column one role"
        )


def check_header_width(columns: int, holder: str) -> None:
    """Refuse a file with too many columns. `holder` is what the message says has them."""
    if columns > MAX_HEADER_WIDTH:
        raise InputError(
            f"{holder} has {columns:,} columns, past the limit of {MAX_HEADER_WIDTH:,}; save only "
            "those that are needed, with a row for each sample"
        )


def check_width(columns: int) -> None:
    """Refuse a choice of too many columns."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{columns:,} columns are chosen, past the limit of {MAX_COLUMNS:,}; choose fewer"
        )
