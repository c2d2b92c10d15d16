"""Text with `$…$` in it as HTML, with the mathematics as MathML, which browsers typeset."""

import html
import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

from learnbounds.report.alphabets import styled, styles_in

# Pandoc's rule, which leaves "from $5 to $10" alone.
_MATHEMATICS = re.compile(r"(?<!\\)\$(?=\S)((?:\\.|[^$\\])+)(?<=\S)\$(?!\d)")
# A line must not break around the operator in a text such as "p = 16".
_OPERATOR = re.compile(r"(?<=\S) ([=×±]) (?=[\d−])")
# LaTeX can also ask for links and styles, which a user's text must not get.
_LAYOUT = {"mathvariant", "stretchy", "fence", "form", "accent", "width", "linethickness"}
# Other packages' names for alphabets, which the converter would drop.
_ALPHABETS = {
    "boldsymbol": "bm|pmb|mathbfit",
    "mathbb": "mathds|mathbbm",
    "mathrm": "mathup|mathregular|mathdefault",
    "mathit": "mathnormal",
}
# It also drops the alphabet of some single letters, as in \mathrm{d}, but not that of a group.
_SINGLE_LETTER = re.compile(r"(\\mathrm)\{([A-Za-z])\}")


def pieces(text: str) -> list[tuple[str, bool]]:
    r"""The parts of `text`, each with whether it is mathematics.

    >>> pieces(r"$x^2$ costs \$1")
    [('x^2', True), (' costs $1', False)]
    """
    found = []
    for index, part in enumerate(_MATHEMATICS.split(text)):
        is_latex = index % 2 == 1  # `split` puts each match between the texts around it.
        if part:
            found.append((part if is_latex else part.replace(r"\$", "$"), is_latex))
    return found


def typeset(text: str) -> Markup:
    return Markup().join(
        mathematics(part) if is_latex else _OPERATOR.sub("\u00a0\\1\u00a0", part)
        for part, is_latex in pieces(text)
    )


def with_variables(text: str, meanings: Mapping[str, str]) -> Markup:
    """`typeset`, with each variable's name explained where it is pointed at."""

    def explained(found: re.Match[str]) -> str:
        word = found.group()
        if word in meanings and "_" in word:  # A name with no underscore may be a plain word.
            return Markup('<abbr title="{}">{}</abbr>').format(meanings[word], word)
        return word

    return Markup(re.sub(r"\w+", explained, typeset(text)))


def mathematics(latex: str) -> Markup:
    """Convert LaTeX to MathML. If it does not parse, it is shown as it was written."""
    try:
        root: Element = convert_to_element(_with_known_alphabets(latex))
    except Exception:  # The parser's errors share no other base.
        return escape(f"${latex}$")
    for element in root.iter():
        element.attrib = {k: v for k, v in element.attrib.items() if k in _LAYOUT}
        if element.text:
            element.text = html.unescape(element.text)
        _spell_out_alphabet(element)
        if element.text == "/":
            element.attrib |= {"lspace": "0", "rspace": "0"}
        elif element.tag == "mi" and len(element.text or "") > 1:  # Such as log.
            element.set("class", "function")
    return Markup(tostring(root, encoding="unicode", short_empty_elements=False))


def _with_known_alphabets(latex: str) -> str:
    for known, others in _ALPHABETS.items():
        latex = re.sub(rf"\\(?:{others})(?![A-Za-z])", rf"\\{known}", latex)
    return _SINGLE_LETTER.sub(r"\1{{\2}}", latex)


def _spell_out_alphabet(element: Element) -> None:
    """Chromium ignores every `mathvariant` but "normal", so use the alphabet's own characters."""
    styles = styles_in(element.get("mathvariant", ""))
    if not (styles and element.text):
        return
    text = "".join(styled(character, styles) for character in element.text)
    if text != element.text:
        element.text = text
        del element.attrib["mathvariant"]
