"""The finding of `nonlinear_rlct`, and the claims that its cube tests.

Only converged cells are checked. An allowance is the sampling error, plus half the sampler's
tolerance for what is left of the finite-t bias.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import Cell, count
from learnbounds.engine.statements.claim import Claim, Comparison, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import at_most, measured_span, quoted
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import (
    CLEAR_STANDARD_ERRORS,
    MORE_UNITS_THAN_INPUTS,
    UNIT,
    WITH_CLASSES,
    count_where,
    meanings,
    multiplicity_bias,
    quoted_exactly,
)
from learnbounds.plots.slicing import describe, spread_cells
from learnbounds.samplers.general.effort import POPULATIONS
from learnbounds.samplers.general.verdict import tolerance
from learnbounds.support.wording import counted

TANH_CONDITION = (
    "The tanh gain needs the full CBM's true units to have weights that are non-zero and distinct "
    "up to sign, as they are here; with a zero unit it can vanish."
)
_MAX_ROWS = 6


class ModelLabels(NamedTuple):
    """What several models share, in words, and what tells each from the others."""

    shared: str
    own: list[str]


def findings(cube: xr.Dataset) -> Finding:
    """What spare tanh units gain, and how close linear models come to their exact λ."""
    converged = cube.where(cube.converged == 1)
    on_gain = _describe_tanh_gain(converged)
    sentences = [*on_gain, *_compare_with_exact(converged)]
    if not sentences:
        sentences.append(_describe_range(converged))
    if not on_gain:
        sentences.append(
            "The sampler sees only a network's outputs and their slopes, and no formula."
        )
    answer, *details = sentences
    return Finding(answer, details, _table(cube, converged), meanings(cube))


def _describe_tanh_gain(cube: xr.Dataset) -> list[str]:
    has_spare_tanh_units = (cube.activation == "tanh") & (cube.tacit_dim > cube.true_rank)
    gain = cube.gain_estimate.where(has_spare_tanh_units)
    if not count(gain):
        return []
    clear_gains = count_where(gain > CLEAR_STANDARD_ERRORS * cube.gain_estimate_se)
    return [
        "With tanh units and a generic truth, unlabelled spare units lower the learning "
        f"coefficient in {clear_gains:,} of {counted(count(gain), 'model')}.",
        f"The measured gain is {measured_span(gain, cube.gain_estimate_se)}; only a lower bound on "
        "it is proved.",
        "It also counts the full CBM's cost of predicting its extra labels, so the outputs alone "
        "need not be predicted better.",
        TANH_CONDITION,
    ]


def _compare_with_exact(cube: xr.Dataset) -> list[str]:
    distance = abs(cube.rlct_estimate - cube.rlct_exact)
    if not count(distance):
        return []
    kind = "categorical linear model" if _is_categorical(cube).all() else "linear model"
    return [
        f"Over {counted(count(distance), kind)}, the sampled learning coefficient is within "
        f"{at_most(distance.max())} of the exact one."
    ]


def _describe_range(cube: xr.Dataset) -> str:
    if not count(cube.rlct_estimate):
        return "No cell has converged."
    sampled = measured_span(cube.rlct_estimate, cube.rlct_estimate_se)
    return f"The sampled learning coefficient is {sampled}."


def _table(cube: xr.Dataset, converged: xr.Dataset) -> list[dict[str, str]]:
    """The sampled and exact values of a few of the converged models."""
    cells = spread_cells(converged.rlct_estimate.notnull(), _MAX_ROWS)
    if not cells:
        return []
    labels = label_models(cells)
    heading = labels.shared
    total = count(cube.rlct_estimate)
    if len(cells) < total:
        heading += f" ({len(cells)} of {total:,} models)"
    return [
        {
            heading: label,
            r"sampled $\lambda$": quoted(model.rlct_estimate, model.rlct_estimate_se),
            "exact": quoted_exactly(model.rlct_exact).replace("NaN", "unknown"),
            "full CBM": quoted_exactly(model.rlct_cbm_exact),
        }
        for label, model in zip(labels.own, map(cube.sel, cells), strict=True)
    ]


def label_models(cells: list[Cell]) -> ModelLabels:
    """Describe one or more models by the axes that they share, and by those that differ."""
    first, *others = cells
    shared = {
        axis: value for axis, value in first.items() if all(cell[axis] == value for cell in others)
    }
    own = []
    for cell in cells:
        differing = {axis: value for axis, value in cell.items() if axis not in shared}
        own.append(describe_model(differing) or "PCBM")
    return ModelLabels(describe_model(shared), own)


def describe_model(cell: Mapping[str, Any]) -> str:
    """A cell or a part of one in words, such as "tanh, N = 2, H₁ = 3, 1 binary concept"."""
    parts = [cell.get("activation"), describe(cell, PCBM_SYMBOLS)]
    if cell.get("binary_concepts"):
        parts.append(counted(cell["binary_concepts"], "binary concept"))
    if cell.get("training") == "separate":
        parts.append("trained separately")
    return ", ".join(part for part in parts if part)


def _is_categorical(cube: xr.Dataset) -> xr.DataArray:
    return cube.output_classes + cube.binary_concepts > 0


def _measured(cube: xr.Dataset, name: str, where: xr.DataArray, shortfall: Any = 0) -> Measured:
    """The estimate `name` in those cells of `where` that have converged and have hidden units."""
    return Measured(
        value=cube[name].where(where & (cube.converged == 1) & (cube.rlct_cbm_exact > 0)),
        error=cube[f"{name}_se"],
        bias=tolerance(cube.rlct_estimate) / 2,
        shortfall=shortfall,
        degrees=POPULATIONS - 1,
    )


def _sampled_rlct(cube: xr.Dataset, where: xr.DataArray) -> Measured:
    shortfall = multiplicity_bias(cube, np.log(cube.read_from))
    return _measured(cube, "rlct_estimate", where, shortfall)


def _gain_against_its_bound(cube: xr.Dataset) -> Comparison:
    where = (cube.training == "joint") & (cube.activation == "linear")
    return _measured(cube, "gain_estimate", where).at_least(cube.gain_lower)


def _categorical_against_the_bound(cube: xr.Dataset) -> Comparison:
    where = (cube.training == "joint") & _is_categorical(cube)
    return _sampled_rlct(cube, where).at_most(cube.rlct_upper)


def _separate_against_the_bound(cube: xr.Dataset) -> Comparison:
    where = (cube.training == "separate") & (cube.concept_dim <= cube.input_dim)
    return _sampled_rlct(cube, where).agrees_with(cube.rlct_upper)


def _linear_against_the_formula(cube: xr.Dataset) -> Comparison:
    return _sampled_rlct(cube, cube.activation == "linear").agrees_with(cube.rlct_exact)


def _tanh_against_the_count(cube: xr.Dataset) -> Comparison:
    return _sampled_rlct(cube, cube.activation == "tanh").at_most(cube.rlct_count_upper)


CLAIMS = (
    Claim(
        "Corollary 5.1 (sampled)",
        "PCBM",
        "With linear units, gain_estimate over the sampled full CBM is at least gain_lower "
        f"({WITH_CLASSES})",
        UNIT,
        _gain_against_its_bound,
        MORE_UNITS_THAN_INPUTS,
    ),
    Claim(
        "Corollary 5.2 (sampled)",
        "PCBM",
        "With a softmax output or Bernoulli concepts, rlct_estimate is at most rlct_upper",
        UNIT,
        _categorical_against_the_bound,
    ),
    Claim(
        "Eq. 48 (sampled)",
        "PCBM",
        "Trained separately, with no more concepts than inputs, rlct_estimate equals rlct_upper",
        UNIT,
        _separate_against_the_bound,
    ),
    Claim(
        "Exact coefficient (general sampler)",
        "learnbounds",
        "With linear units, rlct_estimate is within sampling error and finite-t bias of rlct_exact",
        UNIT,
        _linear_against_the_formula,
    ),
    Claim(
        "Tanh bound (sampled)",
        "learnbounds",
        "With tanh units, rlct_estimate is at most rlct_count_upper",
        UNIT,
        _tanh_against_the_count,
    ),
)
