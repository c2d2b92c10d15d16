"""The finding of `nonlinear_rlct`, and the claims that its cube tests.

Only converged cells are checked. An allowance is the sampling error, plus half the sampler's
tolerance for what is left of the finite-t bias.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import Cell, count
from learnbounds.engine.statements.claim import Claim, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import at_most, measured_span, quoted
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import (
    MORE_UNITS_THAN_INPUTS,
    UNIT,
    WITH_CLASSES,
    meanings,
    multiplicity_bias,
)
from learnbounds.plots.slicing import describe, spread_cells
from learnbounds.samplers.general.effort import POPULATIONS
from learnbounds.samplers.general.verdict import tolerance
from learnbounds.support.wording import counted

TANH_CONDITION = (
    "The tanh gain needs the full CBM's true units to have weights that are non-zero and distinct "
    "up to sign, as they are here; with a zero unit it can vanish."
)
# A gain counts from this many standard errors.
_CLEAR = 3
_MAX_ROWS = 6


def findings(cube: xr.Dataset) -> Finding:
    trusted = cube.where(cube.converged == 1)
    distance = abs(trusted.rlct_estimate - trusted.rlct_exact)
    gain = trusted.gain_estimate.where(
        (cube.activation == "tanh") & (cube.tacit_dim > cube.true_rank)
    )
    told = []
    if count(gain):
        wins = int((gain > _CLEAR * cube.gain_estimate_se).sum())
        told += [
            "With tanh units and a generic truth, unlabelled spare units lower the learning "
            f"coefficient in {wins:,} of {counted(count(gain), 'model')}.",
            f"The measured gain is {measured_span(gain, cube.gain_estimate_se)}; only a lower "
            "bound on it is proved.",
            "It also counts the full CBM's cost of predicting its extra labels, so the outputs "
            "alone need not be predicted better.",
            TANH_CONDITION,
        ]
    if count(distance):
        categorical = (cube.output_classes + cube.binary_concepts > 0).all()
        kind = "categorical linear model" if categorical else "linear model"
        told.append(
            f"Over {counted(count(distance), kind)}, the sampled learning coefficient is within "
            f"{at_most(distance.max())} of the exact one."
        )
    if not told and count(trusted.rlct_estimate):
        sampled = measured_span(trusted.rlct_estimate, cube.rlct_estimate_se)
        told.append(f"The sampled learning coefficient is {sampled}.")
    if not count(gain):
        told += ["No cell has converged."] * (not told)
        told.append("The sampler sees only a network's outputs and their slopes, and no formula.")
    cells = spread_cells(trusted.rlct_estimate.notnull(), _MAX_ROWS)
    shared, names = told_apart(cells)
    total = count(cube.rlct_estimate)
    heading = shared + f" ({len(cells)} of {total:,} models)" * (len(cells) < total)
    table = [
        {
            heading: name,
            r"sampled $\lambda$": quoted(model.rlct_estimate, model.rlct_estimate_se),
            "exact": quoted(model.rlct_exact, digits=10).replace("NaN", "unknown"),
            "full CBM": quoted(model.rlct_cbm_exact, digits=10),
        }
        for name, model in zip(names, map(cube.sel, cells), strict=True)
    ]
    return Finding(told[0], told[1:], table, meanings(cube))


def told_apart(cells: list[Cell]) -> tuple[str, list[str]]:
    """What the models share, and what tells each from the others."""
    shared = {k: v for cell in cells[:1] for k, v in cell.items() if all(c[k] == v for c in cells)}
    own = ({k: v for k, v in cell.items() if k not in shared} for cell in cells)
    return describe_model(shared), [describe_model(cell) or "PCBM" for cell in own]


def describe_model(cell: Mapping[str, Any]) -> str:
    """A cell, or a part of one, such as "tanh, N = 2, H₁ = 3, 1 binary concept"."""
    binary = cell.get("binary_concepts")
    parts = (
        cell.get("activation"),
        describe(cell, PCBM_SYMBOLS),
        counted(binary, "binary concept") if binary else "",
        "trained separately" if cell.get("training") == "separate" else "",
    )
    return ", ".join(filter(None, parts))


def _measured(cube: xr.Dataset, where: xr.DataArray, name: str = "rlct_estimate") -> Measured:
    """An estimate in the cells that test something. A multiplicity lowers only λ's."""
    value = cube[name].where(where & (cube.converged == 1) & (cube.rlct_cbm_exact > 0))
    shortfall = multiplicity_bias(cube, np.log(cube.read_from)) if name == "rlct_estimate" else 0
    bias = tolerance(cube.rlct_estimate) / 2
    return Measured(value, cube[f"{name}_se"], bias, shortfall, POPULATIONS - 1)


def _is_categorical(cube: xr.Dataset) -> xr.DataArray:
    return (cube.training == "joint") & (cube.output_classes + cube.binary_concepts > 0)


CLAIMS = (
    Claim(
        "Corollary 5.1 (sampled)",
        "PCBM",
        "With linear units, gain_estimate over the sampled full CBM is at least gain_lower "
        f"({WITH_CLASSES})",
        UNIT,
        lambda c: _measured(
            c, (c.training == "joint") & (c.activation == "linear"), "gain_estimate"
        ).at_least(c.gain_lower),
        MORE_UNITS_THAN_INPUTS,
    ),
    Claim(
        "Corollary 5.2 (sampled)",
        "PCBM",
        "With a softmax output or Bernoulli concepts, rlct_estimate is at most rlct_upper",
        UNIT,
        lambda c: _measured(c, _is_categorical(c)).at_most(c.rlct_upper),
    ),
    Claim(
        "Eq. 48 (sampled)",
        "PCBM",
        "Trained separately, with no more concepts than inputs, rlct_estimate equals rlct_upper",
        UNIT,
        lambda c: _measured(
            c, (c.training == "separate") & (c.concept_dim <= c.input_dim)
        ).agrees_with(c.rlct_upper),
    ),
    Claim(
        "Exact coefficient (general sampler)",
        "learnbounds",
        "With linear units, rlct_estimate is within sampling error and finite-t bias of rlct_exact",
        UNIT,
        lambda c: _measured(c, c.activation == "linear").agrees_with(c.rlct_exact),
    ),
    Claim(
        "Tanh bound (sampled)",
        "learnbounds",
        "With tanh units, rlct_estimate is at most rlct_count_upper",
        UNIT,
        lambda c: _measured(c, c.activation == "tanh").at_most(c.rlct_count_upper),
    ),
)
