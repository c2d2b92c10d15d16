"""Characters outside ASCII, as commands that pdflatex knows with no package.

This covers accented Latin letters, Greek letters, mathematical signs such as ℓ, √ and ≪, and
alphabets such as ℝ and 𝐰. Other scripts and a few rare signs stay as they are, and need XeLaTeX or
LuaLaTeX. pylatexenc has most of the commands. The tables here are for the characters whose commands
in pylatexenc need a package.
"""

import re
import unicodedata
from typing import NamedTuple

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from learnbounds.report.alphabets import Letter, letter_of

# Signs that pylatexenc lacks, or sets as text where an author would write mathematics.
_SIGNS = {
    "ε": r"\epsilon",
    "ɛ": r"\varepsilon",
    "φ": r"\phi",
    "µ": r"\mu",
    "ℓ": r"\ell",
    "ℏ": r"\hbar",
    "ħ": r"\hbar",
    "√": r"\surd",
    "×": r"\times",
    "·": r"\cdot",
    "÷": r"\div",
    "¬": r"\neg",
    "°": r"{}^\circ",
    "′": "{}'",
    "←": r"\leftarrow",
    "→": r"\rightarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "⊨": r"\models",
    "⟂": r"\perp",
    "⫫": r"\perp\!\!\!\perp",
    "⟦": r"[\![",
    "⟧": r"]\!]",
}
# Where a text has both forms of a letter, the first must differ from the second.
_TWO_FORMS = {("ε", "ϵ"): r"\varepsilon", ("φ", "ϕ"): r"\varphi"}
# The two fonts of `amssymb`, each sign at its position. A space is a position that we do not use.
_AMS_FONTS = {
    "msa": "⊡⊞⊠□■ ◊⧫↻↺ ⇋⊟⊩⊪ ↠↞⇇⇉⇈⇊↾⇂↿⇃↣↢⇆⇄↰↱⇝↭↫↬≗≿≳⪆⊸∴∵≑≜≾≲⪅⪕⪖⋞⋟ ≦⩽≶‵ ≓≒ ≧⩾≷"
    "⊏⊐⊳⊲⊵⊴★≬▼▸◂  ▵▲▿≖⋚⋛⪋⪌ ⇛⇚✓⊻⌅  ∡∢   ⋐⋑⋓⋒⋏⋎⋋⋌⫅⫆≏≎  ⌜⌝  ⋔∔∽⋍⌞⌟ ∁⊺⊚⊛⊝",
    "msb": "  ≰≱≮≯⊀⊁≨≩  ⪇⪈   ⋩⋦⋧  ⪵⪶⪹⪺⪉⪊        ⫋⫌  ⊊⊋⊈⊉∦∤  ⊬⊮⊭⊯⋭⋬⋪⋫↚↛⇍⇏⇎↮⋇∅"
    "∄ABCDEFGHIJKLMNOPQRSTUVWXYZ              ℶℷℸ⋖⋗⋉⋊  ∖  ≊⪸⪷↶↷ ϰ   ϶",
}
# These look the same as a character that LaTeX has.
_LOOK_ALIKES = str.maketrans("∎▪▴▾✔", "■■▲▼✓", "\u200b\ufe0f\ufeff")
# LaTeX's default encoding lacks these, and T1 has them.
_ONLY_IN_T1 = "«»ÐÞðþĐđŊŋ‚„‹›ĄąĘęĮįŲų˛"
# pylatexenc's commands for these are in no standard package, or draw another character.
_NO_COMMAND = "ĦŦŧĿŀŉƕƞəɸʔʞϒ‑⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞↜↝⇅⇵∟∬∭∯∰∱∻∾≆≋≌≙≛≭≴≵≸≹⊧⊫⊶⊷⊹⊾⋘⋙⋨⋰⌆⌕⌖♩♭♮♯⟿⨏⨖"


class _Accent(NamedTuple):
    in_text: str | None
    in_mathematics: str | None


_ACCENTS = {
    "\u0300": _Accent("`", "grave"),
    "\u0301": _Accent("'", "acute"),
    "\u0302": _Accent("^", "hat"),
    "\u0303": _Accent("~", "tilde"),
    "\u0304": _Accent("=", "bar"),
    "\u0305": _Accent(None, "overline"),
    "\u0306": _Accent("u", "breve"),
    "\u0307": _Accent(".", "dot"),
    "\u0308": _Accent('"', "ddot"),
    "\u030a": _Accent("r", "mathring"),
    "\u030b": _Accent("H", None),
    "\u030c": _Accent("v", "check"),
    "\u0323": _Accent("d", None),
    "\u0326": _Accent("textcommabelow", None),
    "\u0327": _Accent("c", None),
    "\u20d7": _Accent(None, "vec"),
}
# A character with its accents, or any other that is not ASCII.
_TO_REPLACE = re.compile(rf"[^\W_][{''.join(_ACCENTS)}]+|[^\x00-\x7f]")
_DOLLAR = re.compile(r"(?<!\\)\$")


class _LatexForms(NamedTuple):
    in_text: str
    in_mathematics: str


def _text(latex: str) -> _LatexForms:
    return _LatexForms(latex, rf"\mbox{{{latex}}}")


def _mathematics(latex: str) -> _LatexForms:
    return _LatexForms(f"${latex}$", latex)


def with_commands(latex: str) -> str:
    r"""`latex` with a command for each character that has one. Other scripts stay as they are.

    >>> print(with_commands("ℓ₂ of $n ≪ p$"))
    $\ell$\textsubscript{2} of $n \ensuremath{\ll} p$
    """
    latex = unicodedata.normalize("NFC", latex).translate(_LOOK_ALIKES)
    signs = dict(_SIGNS)
    for (first, second), form in _TWO_FORMS.items():
        if first in latex and second in latex:
            signs[first] = form

    def in_text(found: re.Match[str]) -> str:
        command = _command(found.group(), signs)
        return command.in_text if command else found.group()

    def in_mathematics(found: re.Match[str]) -> str:
        character = found.group()
        command = _command(character, signs) or _text(character)
        # This may be inside a `\mbox`, hence `\ensuremath`. An operator gets no braces, which would
        # take away the space around it.
        written = rf"\ensuremath{{{command.in_mathematics}}}"
        is_script = found.string[: found.start()].rstrip().endswith(("_", "^"))
        is_operator = unicodedata.category(character[0]) == "Sm"
        return written if is_operator and not is_script else f"{{{written}}}"

    # Every second part lies between two dollar signs, and so is mathematics.
    return "$".join(
        _TO_REPLACE.sub(in_mathematics if index % 2 else in_text, part)
        for index, part in enumerate(_DOLLAR.split(latex))
    )


def _command(character: str, signs: dict[str, str]) -> _LatexForms | None:
    """Return the LaTeX for one character with any accents on it, or None if there is none."""
    if character.isascii():
        return _LatexForms(character, character)
    if character in signs:
        return _mathematics(signs[character])
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks and all(mark in _ACCENTS for mark in marks):
        return _accented(base, [_ACCENTS[mark] for mark in marks], signs)
    if len(character) > 1:
        return None
    if (letter := letter_of(character)).styles:
        return _in_alphabet(letter, signs)
    for font, positions in _AMS_FONTS.items():
        if character in positions:
            return _mathematics(_in_font(font, rf"\symbol{{{positions.index(character)}}}"))
    kind, _, _ = unicodedata.decomposition(character).partition(" ")
    is_script = kind in ("<sub>", "<super>")
    if not is_script and (known := _from_pylatexenc(character)):
        return known
    # Unicode may spell it with simpler characters, as it does ₂ or ⅓.
    simpler = unicodedata.normalize("NFKC", character)
    if simpler == character:
        return None
    if kind == "<fraction>":  # As a plain 1/3, it would run into the whole number of 1⅓.
        above, below = simpler.split("⁄")
        return _mathematics(rf"\frac{{{above}}}{{{below}}}")
    parts = [_command(part, signs) for part in simpler]
    if None in parts or re.search(r"[\\{}$&#^_%~]", simpler):
        return None
    text = "".join(part.in_text for part in parts if part)
    if is_script:
        script = "subscript" if kind == "<sub>" else "superscript"
        text = rf"\text{script}{{{text}}}"
    return _text(text)


def _from_pylatexenc(character: str) -> _LatexForms | None:
    latex = get_builtin_uni2latex_dict().get(ord(character))
    if latex is None or character in _NO_COMMAND or "CYRILLIC" in unicodedata.name(character, ""):
        return None
    if inside := re.fullmatch(r"\\ensuremath\{(.*)\}", latex):
        return _mathematics(inside[1])
    encoding = r"\fontencoding{T1}\selectfont" if character in _ONLY_IN_T1 else ""
    return _text(f"{{{encoding}{latex}}}")


def _accented(base: str, accents: list[_Accent], signs: dict[str, str]) -> _LatexForms | None:
    command = _command(base, signs)
    if command is None:
        return None
    if all(accent.in_mathematics for accent in accents):
        latex = command.in_mathematics
        for accent in accents:
            latex = rf"\{accent.in_mathematics}{{{latex}}}"
        formula = _mathematics(latex)
    else:
        formula = None
    # A text accent takes one Latin letter.
    text_accent = accents[0].in_text if len(accents) == 1 else None
    if not (base.isascii() and text_accent):
        return formula
    if formula is None:
        return _text(rf"\{text_accent}{{{base}}}")
    dotless = rf"\{base}" if base in "ij" else base
    return formula._replace(in_text=rf"\{text_accent}{{{dotless}}}")


def _in_alphabet(letter: Letter, signs: dict[str, str]) -> _LatexForms | None:
    """Return the LaTeX for a letter of a mathematical alphabet.

    LaTeX's own script and double-struck fonts have only capitals. So a small script letter is set
    in italics, and any other double-struck character in bold.
    """
    plain, styles = letter
    if not plain.isascii():
        if (greek := _command(plain, signs)) is None:
            return None
        latex = greek.in_mathematics
    elif "fraktur" in styles:
        latex = _in_font("euf", plain)
    elif "double-struck" in styles:
        latex = _in_font("msb", plain) if plain.isupper() else rf"\mathbf{{{plain}}}"
    elif "script" in styles:
        latex = rf"\mathcal{{{plain}}}" if plain.isupper() else plain
    elif "sans-serif" in styles:
        latex = rf"\mathsf{{{plain}}}"
    elif "monospace" in styles:
        latex = rf"\mathtt{{{plain}}}"
    elif "italic" in styles:
        latex = plain
    else:
        return _mathematics(rf"\mathbf{{{plain}}}")
    return _mathematics(rf"\mbox{{\boldmath${latex}$}}" if "bold" in styles else latex)


def _in_font(font: str, latex: str) -> str:
    return rf"\mbox{{\usefont{{U}}{{{font}}}{{m}}{{n}}{latex}}}"
