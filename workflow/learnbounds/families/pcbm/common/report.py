"""What the studies' findings and claims share.

Every claim about a sampled value is asymptotic. So only converged cells near their limit are
checked, and each allowance holds the bias that is left there as well as the sampling error. The
biases are measured and not proved. benchmarks/README.md gives the measurements behind the sizes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from learnbounds.engine.cubes.lookup import count, largest_cell
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import at_most, quoted
from learnbounds.support.wording import counted

UNIT = "learning coefficient"
# Near the limit, an estimate of λ may have a bias of this size.
FINITE_BIAS = 0.05
# An estimate from data sets of a finite size may be off by this share of λ as well.
FINITE_SAMPLE_SHARE = 0.04
# A finding calls a difference clear from this many standard errors.
CLEAR_STANDARD_ERRORS = 3
# A value from a formula is quoted with up to this many digits, which shows all of it.
_EXACT_DIGITS = 10

# The paper states these results for real outputs, and extends only its bound on λ to classes.
WITH_CLASSES = "printed for real outputs; classes are counted as in Corollary 5.2"
# The models for which Corollary 5.1 is known to fail.
MORE_UNITS_THAN_INPUTS = {
    "hidden units outnumber inputs": lambda cube: cube.tacit_dim + cube.concept_dim > cube.input_dim
}

_COMMON_SYMBOLS = {
    r"\lambda": "learning coefficient; lower generalizes better",
    r"\text{CBM}": "concept bottleneck model",
    r"\text{PCBM}": "one with some units unlabelled",
    "N": "inputs",
    "M": "real outputs",
    "H_1": "tacit, or unlabelled, hidden units",
    "H_2": "labelled concepts",
    "r": "true rank of the tacit part",
}
_FURTHER_SYMBOLS = {
    "H": "all hidden units",
    "k": "true rank of the concepts",
    "M^c": "output classes",
    "w": "width of the extra layers",
    "m": r"multiplicity of $\lambda$",
    "t": "inverse temperature",
    "K": "squared distance from the truth",
    "n": "samples",
    "G_n": "generalization error",
    "F_n": "free energy",
    "S_n": "the truth's empirical entropy",
    r"\text{WAIC}": "Watanabe's information criterion",
}


def meanings(cube: xr.Dataset, *further: str) -> dict[str, str]:
    """The symbols that a finding explains: the model's, and the `further` ones of its study."""
    symbols = []
    if "concept_rank" in cube.dims:
        symbols.append("k")
    if "output_classes" in cube.dims and cube.output_classes.any():
        symbols.append("M^c")
    symbols += further
    return _COMMON_SYMBOLS | {symbol: _FURTHER_SYMBOLS[symbol] for symbol in symbols}


def quoted_exactly(value: xr.DataArray) -> str:
    return quoted(value, digits=_EXACT_DIGITS)


def count_where(condition: xr.DataArray) -> int:
    """The number of cells in which `condition` holds."""
    return int(condition.sum())


def bound_source(output_classes: ArrayLike) -> str:
    """The paper's statement that gives `rlct_upper` for models with these numbers of classes."""
    categorical = np.greater(output_classes, 0)
    if categorical.all():
        return "Corollary 5.2"
    if categorical.any():
        return "Theorem 4.1, or Corollary 5.2 with classes"
    return "Theorem 4.1"


def unflagged(cube: xr.Dataset) -> xr.DataArray:
    """The cells that have converged and are near their limit."""
    return (cube.converged == 1) & (cube.near_limit == 1)


def is_usable(cube: xr.Dataset) -> xr.DataArray:
    """The cells that can test a claim.

    A model without hidden units gives 0 whatever the sampler does, and so tests nothing.
    """
    return unflagged(cube) & (cube.rlct_exact > 0)


def multiplicity_bias(cube: xr.Dataset, log_t: Any) -> Any:
    """How far below λ a multiplicity m may put an estimate.

    The estimate is low by (m−1)/(log t − c), where c is up to about half of log t.
    """
    return 2 * (cube.multiplicity - 1) / np.maximum(log_t, 1)


def all_datasets(cube: xr.Dataset) -> Any:
    """The number of data sets behind each cell, over all its replicates."""
    return cube.datasets * cube.replicates


def floored_error(cube: xr.Dataset, error: xr.DataArray, variance: xr.DataArray) -> Any:
    """The standard error, but at least that of a mean of draws with this `variance`.

    n·Gₙ and Fₙ scatter like a χ² variable, whose long tail a few data sets can miss.
    """
    return np.fmax(error, (variance / all_datasets(cube)) ** 0.5)


def agreement(
    cube: xr.Dataset,
    name: str,
    subject: str,
    limit_symbol: str,
    sentences: Sequence[str],
    symbols: Mapping[str, str],
) -> Finding:
    """The finding of how close the variable `name` comes to the exact λ, in cells without a flag.

    `subject` is that variable in words, and `limit_symbol` is the t or n that must grow for it to
    reach λ. The `sentences` follow the answer.
    """
    distance = abs(cube[name] - cube.rlct_exact).where(unflagged(cube))
    if not count(distance):
        return Finding(f"Every model is flagged, so {subject} tests nothing.", symbols=symbols)

    models = counted(count(distance), "model")
    if count(distance) < count(cube[name]):
        models += " without a flag"
    answer = f"Over {models}, {subject} is within {at_most(distance.max())} of the exact one."

    details = list(sentences)
    worst = cube.sel(largest_cell(distance))
    if worst.multiplicity > 1 and worst[name] < worst.rlct_exact:
        multiplicity = int(worst.multiplicity)
        details.append(
            f"The furthest model has multiplicity {multiplicity}, so expect a bias of order "
            rf"$-{multiplicity - 1}/\log {limit_symbol}$."
        )
    return Finding(answer, details, _worst_by_multiplicity(cube, name, distance), symbols)


def _worst_by_multiplicity(
    cube: xr.Dataset, name: str, distance: xr.DataArray
) -> list[dict[str, str]]:
    """A table of the estimate that is furthest from λ, among models with m = 1 and with m > 1."""
    groups = {"$m = 1$": cube.multiplicity == 1, "$m > 1$": cube.multiplicity > 1}
    table = []
    for group, members in groups.items():
        group_distance = distance.where(members)
        if not count(group_distance):
            continue
        worst = cube.sel(largest_cell(group_distance))
        table.append(
            {
                "models": f"{count(group_distance):,} with {group}",
                "worst estimate": quoted(worst[name], worst[f"{name}_se"]),
                r"exact $\lambda$": quoted_exactly(worst.rlct_exact),
            }
        )
    return table
