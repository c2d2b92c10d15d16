"""Turns a user's tokens and names into labels in which every character can be seen."""

import math
import reprlib
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from learnbounds.support.errors import InputError

# Matplotlib brings this font along.
_MAIN_FONT = "DejaVu Sans"
# These have a box for every character, which says nothing about which character it is.
_FONTS_OF_BOXES = ("Last Resort", "LastResort", ".LastResort")
_NORMAL_WEIGHT = 400
_SPACE = "␣"
# What a tokenizer decodes a part of a character to.
_BROKEN_CHARACTER = "\N{REPLACEMENT CHARACTER}"
# SentencePiece writes a space as this.
_PIECE_SPACE = "▁"


class Labels(NamedTuple):
    """Texts, and the keywords with which Matplotlib draws them as they are."""

    texts: list[str]
    keywords: dict[str, Any]


def looked_up(option: str, source: Any, numbers: Iterable[int]) -> list[str]:
    """The text of each number in `source`, which the user gave as the argument `option`."""
    text_of = _reader(option, source)
    texts = []
    for number in numbers:
        try:
            text = text_of(number)
        except LookupError:
            text = None
        if not isinstance(text, str):
            found = "nothing" if text is None else reprlib.repr(text)
            raise InputError(f"{option}: it gives {found} for {number}; it must give a text")
        texts.append(text)
    return texts


def _reader(option: str, source: Any) -> Callable[[int], Any]:
    if hasattr(source, "convert_ids_to_tokens"):
        return partial(_decoded, source)
    if callable(source):
        return source
    if isinstance(source, Mapping):
        return source.__getitem__
    if isinstance(source, Collection) and not isinstance(source, str | set | frozenset):
        return list(source).__getitem__  # A pandas Series would go by its own index.
    raise InputError(
        f"{option}: {reprlib.repr(source)} is not possible; give a list, a dict or a function "
        "that turns a number into a text"
    )


def _decoded(tokenizer: Any, token: int) -> Any:
    """The text of a Hugging Face tokenizer's token, or None if it has no such token."""
    piece = tokenizer.convert_ids_to_tokens(token)
    if piece is None:
        return None
    text = tokenizer.decode([token], clean_up_tokenization_spaces=False)
    if _BROKEN_CHARACTER in text:
        return f"{text}#{token}"  # Only the id tells such tokens apart.
    if piece.startswith(_PIECE_SPACE) and not text.startswith(" "):
        return f" {text}"  # The tokenizer takes it for the start of a text, and drops its space.
    return text


def as_labels(texts: Iterable[str], longest: float = math.inf) -> Labels:
    r"""Cut each text to about `longest` characters, and spell out what could not be seen.

    >>> as_labels([" the", "$x$", "a b\n", "", "unbelievable"], longest=8).texts
    ['␣the', '$x$', 'a b\\n', "''", 'unbeliev…']
    """
    cut = [text if len(text) <= longest else f"{text[: int(longest)]}…" for text in texts]
    lacking = {character for character in "".join(cut) if character.isprintable()}
    lacking -= _characters_in(_MAIN_FONT, lacking)
    fonts = [_MAIN_FONT]
    for font in _other_fonts():
        if lacking and (found := _characters_in(font, lacking)):
            fonts.append(font)
            lacking -= found
    keywords = {"parse_math": False, "fontfamily": fonts}
    return Labels([_visible(text, lacking) for text in cut], keywords)


def _other_fonts() -> list[str]:
    upright = (font for font in fontManager.ttflist if font.style == "normal")
    names = {font.name for font in upright if font.weight == _NORMAL_WEIGHT}
    return sorted(name for name in names if not name.startswith(_FONTS_OF_BOXES))


def _characters_in(font: str, characters: set[str]) -> set[str]:
    face = get_font(findfont(FontProperties(family=[font])))
    return {character for character in characters if face.get_char_index(ord(character))}


def _visible(text: str, lacking: set[str]) -> str:
    # An accent or a variation selector cannot be seen without the letter that it belongs to.
    has_only_marks = all(unicodedata.category(character).startswith("M") for character in text)

    def shown(character: str) -> str:
        if character.isprintable() and character not in lacking and not has_only_marks:
            return character
        return character.encode("unicode_escape").decode()

    inner = text.strip(" ")
    before, _, after = text.partition(inner) if inner else (text, "", "")
    return _SPACE * len(before) + "".join(map(shown, inner)) + _SPACE * len(after) or "''"
