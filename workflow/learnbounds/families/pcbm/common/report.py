"""What the studies' findings and claims share.

Every claim about a sampled value is asymptotic. So only converged cells near their limit are
checked, and each allowance holds the bias that is left there as well as the sampling error.
docs/benchmarks.md gives the measurements behind the sizes.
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
# The bias allowed near the limit: a constant, and at finite n a share of λ.
FINITE_BIAS = 0.05
FINITE_SAMPLE_SHARE = 0.04

# The paper states these results for real outputs, and extends only its bound on λ to classes.
WITH_CLASSES = "printed for real outputs; classes are counted as in Corollary 5.2"

MORE_UNITS_THAN_INPUTS = {
    "hidden units outnumber inputs": lambda cube: cube.tacit_dim + cube.concept_dim > cube.input_dim
}
_MEANINGS = {
    r"\lambda": "learning coefficient; lower generalizes better",
    r"\text{CBM}": "concept bottleneck model",
    r"\text{PCBM}": "one with some units unlabelled",
    "N": "inputs",
    "M": "real outputs",
    "H_1": "tacit, or unlabelled, hidden units",
    "H_2": "labelled concepts",
    "r": "true rank of the tacit part",
}
_FURTHER = {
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
    """What a finding explains: the model's symbols, and the `further` ones that its study uses."""
    own = ["k"] * ("concept_rank" in cube.dims)
    own += ["M^c"] * ("output_classes" in cube.dims and bool(cube.output_classes.any()))
    return _MEANINGS | {symbol: _FURTHER[symbol] for symbol in (*own, *further)}


def bound_source(output_classes: ArrayLike) -> str:
    """The statement that gives `rlct_upper` for models with these numbers of classes."""
    categorical = np.greater(output_classes, 0)
    if categorical.all():
        return "Corollary 5.2"
    return "Theorem 4.1, or Corollary 5.2 with classes" if categorical.any() else "Theorem 4.1"


def unflagged(cube: xr.Dataset) -> xr.DataArray:
    return (cube.converged == 1) & (cube.near_limit == 1)


def is_usable(cube: xr.Dataset) -> xr.DataArray:
    """A model without hidden units gives 0 whatever the sampler does, and so tests nothing."""
    return unflagged(cube) & (cube.rlct_exact > 0)


def multiplicity_bias(cube: xr.Dataset, log_t: Any) -> Any:
    """The estimates are low by (m−1)/(log t − c), where c is up to about half of log t."""
    return 2 * (cube.multiplicity - 1) / np.maximum(log_t, 1)


def floored(cube: xr.Dataset, error: xr.DataArray, variance: xr.DataArray) -> Any:
    """n·Gₙ and Fₙ scatter like a χ² of this variance, whose skew a few data sets can hide."""
    return np.fmax(error, (variance / (cube.datasets * cube.replicates)) ** 0.5)


def agreement(
    cube: xr.Dataset,
    name: str,
    subject: str,
    strength: str,
    sentences: Sequence[str],
    symbols: Mapping[str, str],
) -> Finding:
    """How close the cells without a flag come to the exact value, at a finite `strength`."""
    distance = abs(cube[name] - cube.rlct_exact).where(unflagged(cube))
    if not count(distance):
        return Finding(f"Every model is flagged, so {subject} tests nothing.", symbols=symbols)
    groups = {"$m = 1$": cube.multiplicity == 1, "$m > 1$": cube.multiplicity > 1}
    table = []
    for group, members in groups.items():
        if size := count(distance.where(members)):
            worst = cube.sel(largest_cell(distance.where(members)))
            table.append(
                {
                    "models": f"{size:,} with {group}",
                    "worst estimate": quoted(worst[name], worst[f"{name}_se"]),
                    r"exact $\lambda$": quoted(worst.rlct_exact, digits=10),
                }
            )
    worst, bias = cube.sel(largest_cell(distance)), []
    if worst.multiplicity > 1 and worst[name] < worst.rlct_exact:
        ties = int(worst.multiplicity) - 1
        bias.append(
            f"The furthest model has multiplicity {ties + 1}, so expect a bias of order "
            rf"$-{ties}/\log {strength}$."
        )
    models = counted(count(distance), "model")
    models += " without a flag" * (count(distance) < count(cube[name]))
    answer = f"Over {models}, {subject} is within {at_most(distance.max())} of the exact one."
    return Finding(answer, [*sentences, *bias], table, symbols)
