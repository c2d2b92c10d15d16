"""A column's levels: which spellings are one level, and what each is numbered."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.names import listed
from learnbounds.tables.options import option

MAX_LEVELS = 1000
_NUMBER = re.compile(r"[+-]?\d{1,15}(\.\d*)?", re.ASCII)
_WITH_UNIT = re.compile(r"([$€£]?)\s*[+-]?\d*[.,]?\d+\s*([^\d<>+-]*)")
_GAP_MARK = re.compile(r"\?+|\.+|--+")


class LevelError(Exception):
    """Why a cell has no level."""


def folded(name: str) -> str:
    """Without the differences that are usually slips of the hand: case, and a closing stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".,;\0") or name


def usual_spellings(counts: Mapping[str, int], column: str) -> dict[str, str]:
    """For each spelling, its level's commonest. So the order of the rows changes no name."""
    usual: dict[str, str] = {}
    # A tie goes to the spelling that sorts last, which has the fewest capitals.
    for name in sorted(counts, key=lambda name: (counts[name], name), reverse=True):
        usual.setdefault(folded(name), name)
    if len(usual) == 1 < len(counts):
        raise InputError(
            f"column {column!r} holds only {listed(sorted(counts))}, which differ only in case and "
            f"so are one level; leave it out, or if case tells them apart give "
            f"{option('keep_case', column)}"
        )
    return {name: usual[folded(name)] for name in counts}


def spelling_notice(spellings: Mapping[str, str], column: str) -> Iterator[str]:
    """Says which spellings were read as another, if any were."""
    others = defaultdict(list)
    for name, usual in sorted(spellings.items()):
        if name != usual:
            others[usual].append(name)
    if others:
        merged = [f"{listed(names)} as {usual!r}" for usual, names in others.items()]
        more = f", and so for {len(merged):,} levels in all" if len(merged) > 3 else ""
        yield (
            f"In column {column!r}, read {'; '.join(merged[:3])}{more}. If these are different "
            f"levels, as the genotypes Aa and aa are, give {option('keep_case', column)}."
        )


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, then words. So the order of the rows changes no result."""
    return sorted(names, key=lambda n: (float(n) if _NUMBER.fullmatch(n) else math.inf, n))


def check_unasked_levels(names: Sequence[str], column: str) -> None:
    """Refuse a concept of text that is more likely a measurement, or to have marks for its gaps."""
    fix = f"if they are levels, give {option('categorical', column)}"
    if marks := [name for name in names if _GAP_MARK.fullmatch(name)]:
        raise InputError(
            f"the concept {column!r} holds {listed(marks)}; if such cells are gaps, give "
            f"{option('missing', repr(marks[0]))}, and {fix}"
        )
    matches = [_WITH_UNIT.fullmatch(name) for name in names]
    units = {"".join(match.groups()) if match else "" for match in matches}
    # Two values fit alike as levels and as numbers.
    if len(names) > 2 and len(units) == 1 and "" not in units:
        raise InputError(
            f"the concept {column!r} holds {listed(names)}; write a measurement in plain digits, "
            f"without its unit, or {fix}"
        )


class Levels:
    """Numbers a column's levels: those in `names`, or without it each new spelling as it is met.

    A cell may differ in case from one of `names`, unless `keep_case` is set or two of them differ
    only so themselves.
    """

    def __init__(
        self, names: Sequence[str] | None = None, may_be_new: bool = False, keep_case: bool = False
    ) -> None:
        self._is_fixed, self._may_be_new = names is not None, may_be_new
        self.names = list(names or ())
        self._codes = {name: code for code, name in enumerate(self.names)}
        self._by_folded = {folded(name): name for name in self.names}
        if keep_case or len(self._by_folded) < len(self.names):
            self._by_folded = {}
        self._respelled: dict[str, str] = {}
        self._new: set[str] = set()

    def code(self, name: str) -> float:
        if name in self._codes:
            return self._codes[name]
        if not self._is_fixed:
            return self._add(name)
        if (usual := self.spelling(name)) in self._codes:
            if len(self._respelled) < MAX_LEVELS:
                self._respelled[name] = usual
            return self._codes[usual]
        if not self._may_be_new:
            raise LevelError(
                f"{listed([name])} was not in the data that the model was fitted to, which had "
                f"{listed(self.names, 12)}; correct it, or fit again with rows that have it"
            )
        if len(self._new) < MAX_LEVELS:
            self._new.add(name)
        return math.nan

    def spelling(self, name: str) -> str:
        """That of the level which `name` stands for, or `name` itself if there is none."""
        return self._by_folded.get(folded(name), name)

    def warnings(self, column: str) -> Iterator[str]:
        """About the cells that have been coded so far."""
        if self._new:
            yield (
                f"Column {column!r} has {counted(len(self._new), 'level')} that the model was not "
                f"fitted to, read as missing: {listed(sorted(self._new))}."
            )
        yield from spelling_notice(self._respelled, column)

    def _add(self, name: str) -> int:
        if len(self.names) == MAX_LEVELS:
            raise LevelError(
                f"the column has more than {MAX_LEVELS:,} different values, the limit for classes "
                "and categories; leave it out if it names the rows, or merge its rare values"
            )
        self._codes[name] = len(self.names)
        self.names.append(name)
        return self._codes[name]
