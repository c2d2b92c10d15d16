"""The finding of `deep_rlct`, and the claims that its cube tests."""

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import count, largest_cell
from learnbounds.engine.statements.claim import Claim, Comparison
from learnbounds.engine.statements.finding import Finding
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import UNIT, count_where, meanings, quoted_exactly
from learnbounds.plots.slicing import describe
from learnbounds.support.wording import counted


def findings(cube: xr.Dataset) -> Finding:
    """How much extra layers lower λ, and where the bottleneck does best."""
    symbols = meanings(cube, "w", "m")
    deep = cube.rlct_exact.where(cube.encoder_depth + cube.decoder_depth > 0)
    fall = cube.rlct_shallow - deep
    if not count(fall):
        answer = "No network has extra layers, so these are Hayashi and Sawada's models."
        return Finding(answer, symbols=symbols)

    share = fall / cube.rlct_shallow.where(cube.rlct_shallow > 0, 1)
    answer = (
        f"Extra linear layers lower the learning coefficient of {count_where(fall > 0):,} of "
        f"{counted(count(fall), 'network')}, by up to {share.max().item():.0%}, and raise that "
        f"of {count_where(fall < 0) or 'none'}."
    )
    sentences = _compare_with_mirror_images(cube.rlct_exact)
    sentences.append(f"The multiplicity $m$ reaches {cube.multiplicity.max().item():,.0f}.")
    cell = largest_cell(share)
    if share.max() > 0:
        sentences.append(f"The table has the largest fall, at {describe(cell, PCBM_SYMBOLS)}.")
    else:
        sentences.append(f"The table is for {describe(cell, PCBM_SYMBOLS)}.")

    network = cube.sel(cell)
    depths = f"{cell['encoder_depth']} before the bottleneck, {cell['decoder_depth']} after"
    table = [
        {"extra layers": "none", r"$\lambda$": quoted_exactly(network.rlct_shallow)},
        {"extra layers": depths, r"$\lambda$": quoted_exactly(network.rlct_exact)},
    ]
    return Finding(answer, sentences, table, symbols)


def _compare_with_mirror_images(exact: xr.DataArray) -> list[str]:
    """A sentence on the pairs of networks whose two depths are swapped, if the cube has any."""
    depths = np.intersect1d(exact.encoder_depth, exact.decoder_depth)
    exact = exact.sel(encoder_depth=depths, decoder_depth=depths)
    mirror = exact.rename(encoder_depth="decoder_depth", decoder_depth="encoder_depth")
    change = (exact - mirror).where(exact.encoder_depth > exact.decoder_depth)
    if not count(change):
        return []
    return [
        f"Of {counted(count(change), 'pair')} of networks with their two depths swapped, the "
        f"later bottleneck has the lower coefficient in {count_where(change < 0):,} and the "
        f"earlier one in {count_where(change > 0):,}."
    ]


def _without_extra_layers(cube: xr.Dataset) -> Comparison:
    shallow = cube.encoder_depth + cube.decoder_depth == 0
    return Comparison(abs(cube.rlct_exact - cube.rlct_shallow).where(shallow), 0)


CLAIMS = (
    Claim(
        "Deep coefficient (three layers)",
        "learnbounds",
        "With no extra layers, the cheapest path gives the three-layer coefficient",
        UNIT,
        _without_extra_layers,
    ),
    Claim(
        "Deep coefficient (depth)",
        "learnbounds",
        "Extra layers never raise the learning coefficient of a given truth",
        UNIT,
        lambda cube: Comparison(cube.rlct_exact, cube.rlct_shallow),
    ),
)
