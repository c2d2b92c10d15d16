"""Refuses data that have no fit."""

import math

import numpy as np

from learnbounds.concepts.fit.linear import first_dependence
from learnbounds.concepts.fit.scan import Statistics, Tally
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.names import listed
from learnbounds.tables.options import option

# Squares, ratios and sums of such numbers stay within float64.
_SMALLEST, _LARGEST = 1e-120, 1e120
# Of a column's size. Spreadsheets write 15 digits, so an exact sum comes back this inexact.
_EXACTLY_COLLINEAR = 1e-14


class NoNoiseError(InputError):
    """An output or concept is an exact combination of other columns."""


def refuse_unusable(tally: Tally) -> None:
    """Raise an `InputError` for a table that no penalty can fit."""
    if tally.n_samples < 2:
        dropped = f" {dropped_rows(tally)}" if tally.n_dropped else ""
        raise InputError(
            f"too few rows: {tally.n_samples:,} can be used, and any fit needs at least 2; "
            f"add rows.{dropped}"
        )
    for name, lowest, highest in zip(tally.names, tally.lowest, tally.highest, strict=True):
        if lowest > highest:
            raise InputError(f"column {name!r} has no value in the rows used; leave it out")
        size = max(-lowest, highest)
        if size and not _SMALLEST <= size <= _LARGEST:
            raise InputError(
                f"column {name!r} has values of size {size:.3g}, outside {_SMALLEST:g} to "
                f"{_LARGEST:g}; rescale it"
            )


def refuse_unfit(statistics: Statistics, options: FitOptions) -> None:
    """Raise an `InputError` unless the likelihood has one finite maximum."""
    if shortage := row_shortage(statistics, options):
        dropped = f" {dropped_rows(statistics)}" if statistics.n_dropped else ""
        raise InputError(
            f"too few rows: {shortage}; add rows, choose fewer columns or give "
            f"{option('ridge', 'auto')}.{dropped}"
        )
    refuse_unusable(statistics)
    _check_constants(statistics, options.intercept)
    sizes = np.maximum(np.abs(statistics.lowest), np.abs(statistics.highest))
    # With unit noise the residuals are not inverted, so only the inputs must be independent.
    count = len(statistics.names if options.noise == "full" else statistics.inputs)
    scales = sizes[:count] * math.sqrt(statistics.factor.rows)
    tied = first_dependence(statistics.factor.triangle[:count, :count], scales, _EXACTLY_COLLINEAR)
    if tied:
        *others, name = (statistics.names[position] for position in tied)
        if not others:
            raise InputError(
                f"column {name!r} is constant to 14 digits; leave it out, or subtract its offset"
            )
        error: type[InputError]
        error, harm = NoNoiseError, "it has no noise"
        if tied[-1] < len(statistics.inputs):
            error, harm = InputError, "the weights have no one value"
        raise error(
            f"column {name!r} is exactly collinear with {listed(others)}, so {harm}; leave out "
            f"one of these columns, or give {option('ridge', 'auto')}"
        )


def row_shortage(statistics: Statistics, options: FitOptions) -> str:
    """How the rows fall short of a maximum-likelihood fit, or nothing if they do not."""
    parts = [counted(len(statistics.inputs), "input")]
    needed = len(statistics.inputs) + options.intercept
    if options.noise == "full":
        parts.append(counted(len(statistics.outputs), "output"))
        parts += [counted(len(statistics.concepts), "concept")] * bool(statistics.concepts)
        needed += len(statistics.outputs) + len(statistics.concepts)
    parts += ["an intercept"] * options.intercept
    rows, state = statistics.factor.rows, "can be used"
    if rows < statistics.n_samples:
        # Near the bare minimum, the likelihood would trust the few labels without limit.
        needed, state = 2 * needed, "have every concept"
    needed = max(needed, 2)  # The criterion has log log n in it.
    if rows >= needed:
        return ""
    return f"{rows:,} {state}, and a model with {', '.join(parts)} needs at least {needed:,}"


def varying_inputs(tally: Tally, intercept: bool) -> Bools:
    """Which inputs tell something. Without an intercept, a constant one is the user's own."""
    lowest, highest = tally.lowest[: len(tally.inputs)], tally.highest[: len(tally.inputs)]
    varying: Bools = (lowest < highest) | ((lowest != 0) & (not intercept))
    if not varying.any():
        raise InputError("every input is constant, so none tells anything; choose other inputs")
    return varying


def _check_constants(statistics: Statistics, intercept: bool) -> None:
    inputs = len(statistics.inputs)
    constant = statistics.lowest == statistics.highest
    constant[:inputs] = ~varying_inputs(statistics, intercept)
    names = [statistics.names[position] for position in np.flatnonzero(constant)]
    fix = "" if constant[inputs:].any() else f", or give {option('drop_constant')}"
    if len(names) == 1:
        raise InputError(f"column {names[0]!r} is constant, so it tells nothing; leave it out{fix}")
    if names:
        raise InputError(
            f"columns {listed(names)} are constant and tell nothing; leave them out{fix}"
        )


def dropped_rows(tally: Tally) -> str:
    """How many rows were left out, and for which column most."""
    gaps = tally.gaps[: len(tally.inputs) + len(tally.outputs)]
    worst, rows = int(np.argmax(gaps)), counted(tally.n_samples + tally.n_dropped, "row")
    cause = f"missing values; column {tally.names[worst]!r} lacks the most, {gaps[worst]:,}"
    if sum(gaps) < tally.n_dropped:
        cause = "a missing group or time" + ", or another value" * any(gaps)
    return f"Dropped {tally.n_dropped:,} of {rows} for {cause}."
