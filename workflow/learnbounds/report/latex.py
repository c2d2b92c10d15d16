"""A table of cells as LaTeX that pdflatex compiles, with only `booktabs`."""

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
    """`flags` has, for a variable, whether each row has the flag of each meaning."""
    fixed = [key for key in keys if frame[key].nunique() == 1 and len(frame) > 1]
    columns = {k: [_value(v, labels) for v in frame[k]] for k in keys if k not in fixed}
    raised = (meaning for own in flags.values() for meaning, rows in own.items() if any(rows))
    marks = dict(zip(dict.fromkeys(raised), _MARKS, strict=False))
    for variable in variables:
        errors = frame.get(f"{variable}_se", [math.nan] * len(frame))
        own = {marks[m]: list(rows) for m, rows in flags.get(variable, {}).items() if m in marks}
        signs = ("".join(m for m, rows in own.items() if rows[i]) for i in range(len(frame)))
        columns[variable] = [
            # A mark has no width, so that the digits stay in line.
            estimate(value, error) + rf"\rlap{{$^{{{sign}}}$}}" * bool(sign)
            for value, error, sign in zip(frame[variable], errors, signs, strict=True)
        ]
    notes = [f"$^{{{mark}}}$ {_escaped(meaning.capitalize())}." for meaning, mark in marks.items()]
    notes += [f"This table is partial: {partial}."] * bool(partial)
    held = ", ".join(f"{key} = {value_label(frame[key].iloc[0])}" for key in fixed)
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
    table = with_commands("\n".join(lines))
    comments = [rf"% {name}; needs \usepackage{{booktabs}}. Each error is one standard error."]
    if held:
        comments.append(f"% Held at {' '.join(held.split())}")
    if foreign := "".join(dict.fromkeys(c for c in table if not c.isascii())):
        comments.append(f"% Needs XeLaTeX or LuaLaTeX, and a font that has {foreign}")
    return "\n".join([*comments, table, ""])


def estimate(value: float, error: float, digits: int = 6) -> str:
    """A value to the second digit of its error, or to `digits` if it has none."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else rf"${'-' * (value < 0)}\infty$"
    number, spread, power = rounded(value, error, digits)
    text = rf"{number} \pm {spread}" if spread else number
    if power:
        text = rf"{f'({text})' if spread else text} \times 10^{{{power}}}"
    return f"${text}$"


def _heading(name: str, labels: Mapping[str, str]) -> str:
    r"""A name's label, or else the name, as mathematics if it is a Greek letter's.

    >>> print(*(_heading(name, {}) for name in ("sigma", "lambda_max", "beta2", "eta_", "nu_a_b")))
    $\sigma$ $\lambda_{\mathrm{max}}$ $\beta_{\mathrm{2}}$ $\eta$ nu\_a\_b
    """
    greek = re.fullmatch(r"([A-Za-z]+)(?:_([A-Za-z0-9]*)|(\d*))", name)
    if name in labels or not greek or greek[1] not in _GREEK:
        return _labelled(name, labels)
    index = greek[2] or greek[3]
    return rf"$\{greek[1]}" + rf"_{{\mathrm{{{index}}}}}" * bool(index) + "$"


def _value(value: Any, labels: Mapping[str, str]) -> str:
    text = value_label(value)
    if isinstance(value, str | bool) or re.fullmatch(r"[\d.]+", text):
        return _labelled(text, labels)
    return estimate(value, math.nan, 12)


def _labelled(text: str, labels: Mapping[str, str]) -> str:
    """Only a label, which the user wrote for typesetting, can hold `$mathematics$`."""
    if text not in labels:
        return _escaped(text)
    return "".join(
        f"${_in_mathematics(part)}$" if is_latex else _escaped(part)
        for part, is_latex in pieces(labels[text])
    )


def _in_mathematics(latex: str) -> str:
    """A bare % would make a comment of the rest of the row."""
    return re.sub(r"(?<!\\)([%#])", r"\\\1", latex)


def _escaped(text: str) -> str:
    """`with_commands` sees to the characters outside ASCII, in the whole table at once."""
    return text.translate(_SPECIAL)
