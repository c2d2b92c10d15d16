"""A column's levels: which spellings are one level, and what number each level has.

2 and 2.0 are one level, 01 and 1 are two, and None is a level like any other. Spellings that differ
only in case, or by a closing point, comma or semicolon, are one level unless the user says to keep
them apart. That level takes the commonest spelling, and a warning lists the others.
"""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.cells import CellError
from learnbounds.tables.names import MANY_NAMES, listed
from learnbounds.tables.options import option

MAX_LEVELS = 1000
_MERGES_NAMED = 3
_NUMBER = re.compile(r"[+-]?\d{1,15}(\.\d*)?", re.ASCII)
_WITH_UNIT = re.compile(r"(?P<before>[$€£]?)\s*[+-]?\d*[.,]?\d+\s*(?P<after>[^\d<>+-]*)")
_LIKELY_MISSING_MARKER = re.compile(r"\?+|\.+|--+")


def folded(name: str) -> str:
    """The name without the differences that are usually typing slips: case and a closing stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".,;\0") or name


def usual_spellings(counts: Mapping[str, int], column: str) -> dict[str, str]:
    """Map each spelling to the commonest of its level, whatever the order of the rows."""
    usual: dict[str, str] = {}
    # A tie goes to the spelling that sorts last, which has the fewest capitals.
    for name in sorted(counts, key=lambda name: (counts[name], name), reverse=True):
        usual.setdefault(folded(name), name)
    if len(usual) == 1 and len(counts) > 1:
        raise InputError(
            f"column {column!r} holds only {listed(sorted(counts))}, which differ only in case and "
            f"so are one level; leave it out, or if case tells them apart give "
            f"{option('keep_case', column)}"
        )
    return {name: usual[folded(name)] for name in counts}


def spelling_notice(spellings: Mapping[str, str], column: str) -> Iterator[str]:
    """A warning that says which spellings were read as another, if any were."""
    others = defaultdict(list)
    for name, usual in sorted(spellings.items()):
        if name != usual:
            others[usual].append(name)
    if not others:
        return
    merges = [f"{listed(names)} as {usual!r}" for usual, names in others.items()]
    text = "; ".join(merges[:_MERGES_NAMED])
    if len(merges) > _MERGES_NAMED:
        text += f", and so for {len(merges):,} levels in all"
    yield (
        f"In column {column!r}, read {text}. If these are different levels, as the genotypes Aa "
        f"and aa are, give {option('keep_case', column)}."
    )


def in_order(names: Iterable[str]) -> list[str]:
    """Sort levels, so that the order of the rows changes no result: numbers first, by value."""

    def value(name: str) -> float:
        return float(name) if _NUMBER.fullmatch(name) else math.inf

    return sorted(names, key=lambda name: (value(name), name))


def check_unasked_levels(names: Sequence[str], column: str) -> None:
    """Refuse a concept of text that seems to be a measurement, or to mark its missing values.

    This is for a concept that the user has not named as categorical.
    """
    fix = f"if they are levels, give {option('categorical', column)}"
    if markers := [name for name in names if _LIKELY_MISSING_MARKER.fullmatch(name)]:
        raise InputError(
            f"the concept {column!r} holds {listed(markers)}; if such cells are missing values, "
            f"give {option('missing', repr(markers[0]))}, and {fix}"
        )
    units = {_unit_of(name) for name in names}
    # Two values give the same fit as levels and as numbers.
    if len(names) > 2 and len(units) == 1 and "" not in units:
        raise InputError(
            f"the concept {column!r} holds {listed(names)}; write a measurement in plain digits, "
            f"without its unit, or {fix}"
        )


def _unit_of(name: str) -> str:
    """The unit of a level such as 45% or $3. It is empty for any other level."""
    match = _WITH_UNIT.fullmatch(name)
    return match["before"] + match["after"] if match else ""


class Levels:
    """Gives each level of a column a code, which is its position in `names`.

    Parameters
    ----------
    names : sequence of str, optional
        The levels. Without them, each new spelling becomes a level when it is met.
    may_be_new : bool
        Whether a level that is not among `names` is missing. Otherwise it is an error.
    keep_case : bool
        Whether a cell must be spelt exactly as one of `names`. It also must if two of `names`
        differ only in case.
    """

    def __init__(
        self, names: Sequence[str] | None = None, may_be_new: bool = False, keep_case: bool = False
    ) -> None:
        self._is_fixed = names is not None
        self._may_be_new = may_be_new
        self.names = list(names or ())
        self._codes = {name: code for code, name in enumerate(self.names)}
        self._by_folded = {folded(name): name for name in self.names}
        if keep_case or len(self._by_folded) < len(self.names):
            self._by_folded = {}
        self._respelled: dict[str, str] = {}
        self._new: set[str] = set()

    def code(self, name: str) -> float:
        """The level's code. For an unknown level it is NaN, or a `CellError` is raised."""
        if name in self._codes:
            return self._codes[name]
        if not self._is_fixed:
            return self._add(name)
        usual = self.spelling(name)
        if usual in self._codes:
            if len(self._respelled) < MAX_LEVELS:
                self._respelled[name] = usual
            return self._codes[usual]
        if not self._may_be_new:
            raise CellError(
                f"{listed([name])} was not in the data that the model was fitted to, which had "
                f"{listed(self.names, MANY_NAMES)}; correct it, or fit again with rows that have it"
            )
        if len(self._new) < MAX_LEVELS:
            self._new.add(name)
        return math.nan

    def spelling(self, name: str) -> str:
        """The spelling of the level that `name` stands for, or `name` itself if there is none."""
        return self._by_folded.get(folded(name), name)

    def warnings(self, column: str) -> Iterator[str]:
        """The warnings about the cells that have been coded so far."""
        if self._new:
            yield (
                f"Column {column!r} has {counted(len(self._new), 'level')} that the model was not "
                f"fitted to, read as missing: {listed(sorted(self._new))}."
            )
        yield from spelling_notice(self._respelled, column)

    def _add(self, name: str) -> int:
        if len(self.names) == MAX_LEVELS:
            raise CellError(
                f"the column has more than {MAX_LEVELS:,} different values, the limit for classes "
                "and categories; leave it out if it names the rows, or merge its rare values"
            )
        self._codes[name] = len(self.names)
        self.names.append(name)
        return self._codes[name]
