"""A table of cells as LaTeX that pdflatex compiles, with only `booktabs`.

Each value is rounded to its standard error. A flagged one has a mark such as a dagger, and a note
under the table. Headings and values take the `labels:` at the top of `plots:`, and a name such as
`sigma` or `lambda_max` becomes mathematics. Axes with one value go into a comment.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from learnbounds.engine.axes.labels import value_label
from learnbounds.engine.statements.quoting import rounded
from learnbounds.report.latex_characters import with_commands
from learnbounds.report.typeset import pieces

_MARKS = (r"\dagger", r"\ddagger", r"\S", r"\P", r"\ast")
_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_GREEK = f"{_LOWER} {_UPPER}".split()
# A Greek letter's name, and perhaps a subscript: sigma, lambda_max or beta2.
_SYMBOL_NAME = re.compile(r"(?P<letter>[A-Za-z]+)(?:_(?P<word>[A-Za-z0-9]*)|(?P<digits>\d*))")
# An axis's value has no error, and keeps this many digits.
_AXIS_DIGITS = 12
_SPECIAL = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "*": "{*}",
        "\n": " ",
        "\r": " ",
    }
)


def latex_table(
    name: str,
    frame: pd.DataFrame,
    keys: Sequence[str],
    variables: Sequence[str],
    flags: Mapping[str, Mapping[str, Collection[bool]]],
    labels: Mapping[str, str],
    partial: str | None,
) -> str:
    """Write a table with a column for each of the axes `keys`, and for each of the `variables`.

    `flags[variable][meaning]` says which rows of that variable have that flag.
    """
    fixed = [key for key in keys if frame[key].nunique() == 1 and len(frame) > 1]
    columns = {key: [_value(v, labels) for v in frame[key]] for key in keys if key not in fixed}
    raised = (meaning for own in flags.values() for meaning, rows in own.items() if any(rows))
    marks = dict(zip(dict.fromkeys(raised), _MARKS, strict=False))
    for variable in variables:
        columns[variable] = _variable_column(frame, variable, flags.get(variable, {}), marks)
    notes = [f"$^{{{mark}}}$ {_escaped(meaning.capitalize())}." for meaning, mark in marks.items()]
    if partial:
        notes.append(f"This table is partial: {partial}.")
    table = with_commands(_tabular(columns, labels, notes))

    comments = [rf"% {name}; needs \usepackage{{booktabs}}. Each error is one standard error."]
    if fixed:
        held = ", ".join(f"{key} = {value_label(frame[key].iloc[0])}" for key in fixed)
        comments.append(f"% Held at {' '.join(held.split())}")
    foreign = "".join(dict.fromkeys(character for character in table if not character.isascii()))
    if foreign:
        comments.append(f"% Needs XeLaTeX or LuaLaTeX, and a font that has {foreign}")
    return "\n".join([*comments, table, ""])


def _variable_column(
    frame: pd.DataFrame,
    variable: str,
    flags: Mapping[str, Collection[bool]],
    marks: Mapping[str, str],
) -> list[str]:
    """Write each row's value with its error, and with the `marks` of the flags that it has."""
    errors = frame.get(f"{variable}_se", [math.nan] * len(frame))
    rows_by_mark = {
        marks[meaning]: list(rows) for meaning, rows in flags.items() if meaning in marks
    }
    column = []
    for row, (value, error) in enumerate(zip(frame[variable], errors, strict=True)):
        text = estimate(value, error)
        own_marks = "".join(mark for mark, rows in rows_by_mark.items() if rows[row])
        if own_marks:  # \rlap gives them no width, so that the digits stay in line.
            text += rf"\rlap{{$^{{{own_marks}}}$}}"
        column.append(text)
    return column


def _tabular(columns: Mapping[str, list[str]], labels: Mapping[str, str], notes: list[str]) -> str:
    header = [_heading(column, labels) for column in columns]
    lines = [
        rf"\begin{{tabular}}{{{'r' * len(columns)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in zip(*columns.values(), strict=True)),
        r"\bottomrule",
        *(rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {note}}} \\" for note in notes),
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def estimate(value: float, error: float, digits: int = 6) -> str:
    """A value to the second digit of its error, or to `digits` if it has none."""
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return r"$-\infty$" if value < 0 else r"$\infty$"
    number, spread, power = rounded(value, error, digits)
    text = rf"{number} \pm {spread}" if spread else number
    if power and spread:
        text = f"({text})"
    if power:
        text += rf" \times 10^{{{power}}}"
    return f"${text}$"


def _heading(name: str, labels: Mapping[str, str]) -> str:
    r"""A name's label, or else the name, as mathematics if it is a Greek letter's.

    >>> print(*(_heading(name, {}) for name in ("sigma", "lambda_max", "beta2", "eta_", "nu_a_b")))
    $\sigma$ $\lambda_{\mathrm{max}}$ $\beta_{\mathrm{2}}$ $\eta$ nu\_a\_b
    """
    symbol = _SYMBOL_NAME.fullmatch(name)
    if name in labels or not symbol or symbol["letter"] not in _GREEK:
        return _labelled(name, labels)
    latex = "\\" + symbol["letter"]
    if subscript := symbol["word"] or symbol["digits"]:
        latex += rf"_{{\mathrm{{{subscript}}}}}"
    return f"${latex}$"


def _value(value: Any, labels: Mapping[str, str]) -> str:
    text = value_label(value)
    if isinstance(value, str | bool) or re.fullmatch(r"[\d.]+", text):
        return _labelled(text, labels)
    return estimate(value, math.nan, _AXIS_DIGITS)


def _labelled(text: str, labels: Mapping[str, str]) -> str:
    """Only a label, which the user wrote for typesetting, can hold `$mathematics$`."""
    if text not in labels:
        return _escaped(text)
    return "".join(
        f"${_in_mathematics(part)}$" if is_latex else _escaped(part)
        for part, is_latex in pieces(labels[text])
    )


def _in_mathematics(latex: str) -> str:
    """Escape % and #. A bare % would make a comment of the rest of the row."""
    return re.sub(r"(?<!\\)([%#])", r"\\\1", latex)


def _escaped(text: str) -> str:
    """Escape LaTeX's special characters. Those outside ASCII are left to `with_commands`."""
    return text.translate(_SPECIAL)
