"""Unicode's mathematical alphabets: bold, script, double-struck and the rest."""

import re
import unicodedata
from functools import cache
from typing import NamedTuple

# The letterlike symbols come first, since they only fill the gaps of the later block.
_CODES = (*range(0x2100, 0x2150), *range(0x1D400, 0x1D800))
_STYLE = re.compile("bold|italic|script|fraktur|double-struck|sans-serif|monospace")
_OLDER_NAMES = {"black-letter": "fraktur", "planck constant": "italic"}


class Letter(NamedTuple):
    plain: str
    styles: frozenset[str]


def styles_in(name: str) -> frozenset[str]:
    """The styles that a character's name, or a MathML `mathvariant`, speaks of."""
    return frozenset(_STYLE.findall(name))


def letter_of(character: str) -> Letter:
    """Split a character into its plain letter and its styles. An ordinary one has no style.

    >>> letter_of("ℝ")
    Letter(plain='R', styles=frozenset({'double-struck'}))
    """
    kind, _, code = unicodedata.decomposition(character).partition(" ")
    if kind != "<font>":
        return Letter(character, frozenset())
    name = unicodedata.name(character).lower()
    for older, style in _OLDER_NAMES.items():
        name = name.replace(older, style)
    return Letter(chr(int(code, 16)), styles_in(name))


def styled(character: str, styles: frozenset[str]) -> str:
    """The character with these styles added, or as it is if Unicode has no such letter.

    >>> styled("w", styles_in("bold")), styled("ℒ", styles_in("bold-italic"))
    ('𝐰', '𝓛')
    """
    plain, own = letter_of(character)
    # Digits and script letters have no italics.
    for wanted in (own | styles, own | (styles - {"italic"})):
        if found := _characters().get(Letter(plain, wanted)):
            return found
    return character


@cache
def _characters() -> dict[Letter, str]:
    letters = {letter_of(chr(code)): chr(code) for code in _CODES}
    return {letter: character for letter, character in letters.items() if letter.styles}
