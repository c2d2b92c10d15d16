"""Refuses a table that cannot be fitted, with a message that says why."""

import math

import numpy as np

from learnbounds.concepts.fit.factor import first_dependence
from learnbounds.concepts.fit.scan import ColumnSummary, RegressionSummary
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.names import listed
from learnbounds.tables.options import option

# Squares, ratios and sums of numbers between these two sizes stay within float64.
_SMALLEST = 1e-120
_LARGEST = 1e120
# As a share of a column's size. Spreadsheets write 15 digits, so an exact sum is this inexact.
_EXACTLY_COLLINEAR = 1e-14
# sBIC has log log n in it, which needs two rows.
_FEWEST_ROWS = 2


class NoNoiseError(InputError):
    """An output or concept is an exact combination of other columns."""


def refuse_unusable(summary: ColumnSummary) -> None:
    """Raise an `InputError` for a table that cannot be fitted with any penalty."""
    if summary.n_samples < _FEWEST_ROWS:
        raise _too_few_rows(
            summary,
            f"{summary.n_samples:,} can be used, and any fit needs at least {_FEWEST_ROWS}; "
            "add rows",
        )
    for name, lowest, highest in zip(summary.names, summary.lowest, summary.highest, strict=True):
        if lowest > highest:
            raise InputError(f"column {name!r} has no value in the rows used; leave it out")
        size = max(-lowest, highest)
        if size and not _SMALLEST <= size <= _LARGEST:
            raise InputError(
                f"column {name!r} has values of size {size:.3g}, outside {_SMALLEST:g} to "
                f"{_LARGEST:g}; rescale it"
            )


def refuse_without_maximum(summary: RegressionSummary, options: FitOptions) -> None:
    """Raise an `InputError` unless the likelihood has one finite maximum."""
    if shortage := row_shortage(summary, options):
        raise _too_few_rows(
            summary, f"{shortage}; add rows, choose fewer columns or give {option('ridge', 'auto')}"
        )
    refuse_unusable(summary)
    _refuse_constant(summary, options.intercept)
    _refuse_collinear(summary, options.noise)


def row_shortage(summary: RegressionSummary, options: FitOptions) -> str:
    """Says how the rows fall short of a maximum-likelihood fit. It is empty if they do not."""
    parts = [counted(len(summary.inputs), "input")]
    needed = len(summary.inputs)
    if options.noise == "full":
        parts.append(counted(len(summary.outputs), "output"))
        if summary.concepts:
            parts.append(counted(len(summary.concepts), "concept"))
        needed += len(summary.outputs) + len(summary.concepts)
    if options.intercept:
        parts.append("an intercept")
        needed += 1
    available = f"{summary.n_complete:,} can be used"
    if summary.n_complete < summary.n_samples:
        # Near the bare minimum, the likelihood would trust the few labels without limit.
        needed *= 2
        available = f"{summary.n_complete:,} have every concept"
    needed = max(needed, _FEWEST_ROWS)
    if summary.n_complete >= needed:
        return ""
    return f"{available}, and a model with {', '.join(parts)} needs at least {needed:,}"


def varying_inputs(summary: ColumnSummary, intercept: bool) -> Bools:
    """Which inputs carry any information."""
    lowest = summary.lowest[: len(summary.inputs)]
    highest = summary.highest[: len(summary.inputs)]
    varying: Bools = lowest < highest
    if not intercept:
        # A constant input other than 0 is then the user's own intercept.
        varying |= lowest != 0
    if not varying.any():
        raise InputError("every input is constant, so none tells anything; choose other inputs")
    return varying


def dropped_rows_sentence(summary: ColumnSummary) -> str:
    """Says how many rows were left out, and which column caused most of that."""
    n_missing = summary.n_missing[: len(summary.inputs) + len(summary.outputs)]
    if sum(n_missing) >= summary.n_dropped:
        worst = int(np.argmax(n_missing))
        cause = (
            f"missing values; column {summary.names[worst]!r} lacks the most, {n_missing[worst]:,}"
        )
    elif any(n_missing):
        cause = "a missing group or time, or another value"
    else:
        cause = "a missing group or time"
    all_rows = counted(summary.n_samples + summary.n_dropped, "row")
    return f"Dropped {summary.n_dropped:,} of {all_rows} for {cause}."


def _too_few_rows(summary: ColumnSummary, details: str) -> InputError:
    message = f"too few rows: {details}."
    if summary.n_dropped:
        message += f" {dropped_rows_sentence(summary)}"
    return InputError(message)


def _refuse_constant(summary: RegressionSummary, intercept: bool) -> None:
    inputs = len(summary.inputs)
    constant = summary.lowest == summary.highest
    constant[:inputs] = ~varying_inputs(summary, intercept)
    names = [summary.names[position] for position in np.flatnonzero(constant)]
    other_fix = "" if constant[inputs:].any() else f", or give {option('drop_constant')}"
    if len(names) == 1:
        raise InputError(
            f"column {names[0]!r} is constant, so it tells nothing; leave it out{other_fix}"
        )
    if names:
        raise InputError(
            f"columns {listed(names)} are constant and tell nothing; leave them out{other_fix}"
        )


def _refuse_collinear(summary: RegressionSummary, noise: str) -> None:
    # With unit noise the residuals are not inverted, so only the inputs must be independent.
    count = len(summary.names if noise == "full" else summary.inputs)
    sizes = np.maximum(np.abs(summary.lowest), np.abs(summary.highest))
    scales = sizes[:count] * math.sqrt(summary.n_complete)
    triangle = summary.factor.triangle[:count, :count]
    collinear = first_dependence(triangle, scales, _EXACTLY_COLLINEAR)
    if not collinear:
        return
    *others, name = (summary.names[position] for position in collinear)
    if not others:
        raise InputError(
            f"column {name!r} is constant to 14 digits; leave it out, or subtract its offset"
        )
    fault = f"column {name!r} is exactly collinear with {listed(others)}"
    fix = f"leave out one of these columns, or give {option('ridge', 'auto')}"
    if collinear[-1] < len(summary.inputs):
        raise InputError(f"{fault}, so the weights have no one value; {fix}")
    raise NoNoiseError(f"{fault}, so it has no noise; {fix}")
