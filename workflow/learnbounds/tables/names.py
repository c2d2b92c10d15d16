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

Roles = Mapping[str, Sequence[str]]

MAX_COLUMNS = 5000
MAX_HEADER_WIDTH = 200_000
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


def listed(names: Sequence[str], most: int = 6) -> str:
    """Names for a message, shortened in the middle when there are many."""
    shown = [repr(name if len(name) <= 60 else f"{name[:57]}...") for name in names]
    if len(shown) > most:
        return f"{', '.join(shown[: most - 2])}, ..., {shown[-1]} ({len(shown)} in all)"
    return ", ".join(shown)


def tidy(name: str) -> str:
    """A name without padding or byte-order marks, in one spelling of each space and accent."""
    unmarked = name.replace("\ufeff", "").replace("ï»¿", "")
    return " ".join(unicodedata.normalize("NFC", unmarked).split())


class Header:
    """A table's column names. `matrices` gives names that stand for several positions."""

    def __init__(self, cells: Iterable[str], matrices: Mapping[str, range] | None = None) -> None:
        self._matrices = matrices or {}
        self.names = [tidy(cell) for cell in cells]
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(self.names):
            if name:
                self._positions[name.casefold()].append(position)

    def named(self, name: str) -> list[int]:
        """Positions with this very name. Case counts only where it tells two columns apart."""
        name = tidy(name)
        group = self._positions.get(name.casefold(), [])
        return [p for p in group if self.names[p] == name] or group

    def matches(self, pattern: str) -> list[int]:
        """Positions that `pattern` names: as a column, else as a matrix, else as a glob."""
        pattern = tidy(pattern)
        if found := self.named(pattern) or self._matrices.get(pattern):
            return list(found)
        if not _GLOB.search(pattern):
            return []
        folded = pattern.casefold()
        groups = [group for key, group in self._positions.items() if fnmatchcase(key, folded)]
        exact = [p for group in groups for p in group if fnmatchcase(self.names[p], pattern)]
        if exact and any(len(group) > 1 for group in groups):
            return sorted(exact)
        return sorted(position for group in groups for position in group)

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
        positions = self.matches(pattern)
        if not positions:
            names = [name for name in self.names if name]
            nearest = get_close_matches(pattern, names, n=1, cutoff=0.7)
            fix = (
                f"did you mean {nearest[0]!r}? The" if nearest else "choose among the columns. The"
            )
            raise InputError(
                f"{role}: {pattern!r} matches no column; {fix} header has {listed(names, 12)}"
            )
        name, count = Counter(self.names[p].casefold() for p in positions).most_common(1)[0]
        if count > 1:
            first, second = (position + 1 for position in self._positions[name][:2])
            raise InputError(
                f"{role}: the name {self.names[first - 1]!r} is duplicated, in columns {first} "
                f"and {second}; rename one"
            )
        return positions


def check_roles(name: str, first: str, second: str) -> None:
    """Refuse a column in two roles. Groups and time may also be inputs, as a trend is."""
    if {first, second} not in ({"inputs", "groups"}, {"inputs", "time"}):
        raise InputError(
            f"column {name!r} is in both {first} and {second}; give each column one role"
        )


def check_header_width(columns: int, holder: str) -> None:
    if columns > MAX_HEADER_WIDTH:
        raise InputError(
            f"{holder} has {columns:,} columns, past the limit of {MAX_HEADER_WIDTH:,}; save only "
            "those that are needed, with a row for each sample"
        )


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{columns:,} columns are chosen, past the limit of {MAX_COLUMNS:,}; choose fewer"
        )
