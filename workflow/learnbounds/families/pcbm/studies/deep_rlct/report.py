"""The finding of `deep_rlct`, and the claims that its cube tests."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import count, largest_cell
from learnbounds.engine.statements.claim import Claim, Comparison
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import quoted
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import UNIT, meanings
from learnbounds.plots.slicing import describe
from learnbounds.support.wording import counted


def findings(cube: xr.Dataset) -> Finding:
    deep = cube.rlct_exact.where(cube.encoder_depth + cube.decoder_depth > 0)
    saving, symbols = cube.rlct_shallow - deep, meanings(cube, "w", "m")
    if not count(saving):
        answer = "No network has extra layers, so these are Hayashi and Sawada's models."
        return Finding(answer, symbols=symbols)
    share = saving / cube.rlct_shallow.where(cube.rlct_shallow > 0, 1)
    network = cube.sel(cell := largest_cell(share))
    answer = (
        f"Extra linear layers lower the learning coefficient of {int((saving > 0).sum()):,} of "
        f"{counted(count(saving), 'network')}, by up to {share.max().item():.0%}, and raise that "
        f"of {int((saving < 0).sum()) or 'none'}."
    )
    largest = (
        f"The table has the largest fall, at {describe(cell, PCBM_SYMBOLS)}."
        if share.max() > 0
        else f"The table is for {describe(cell, PCBM_SYMBOLS)}."
    )
    depths = f"{cell['encoder_depth']} before the bottleneck, {cell['decoder_depth']} after"
    table = [
        {"extra layers": layers, r"$\lambda$": quoted(value, digits=10)}
        for layers, value in (("none", network.rlct_shallow), (depths, network.rlct_exact))
    ]
    ties = f"The multiplicity $m$ reaches {cube.multiplicity.max().item():,.0f}."
    return Finding(answer, [*_bottleneck_place(cube.rlct_exact), ties, largest], table, symbols)


def _bottleneck_place(exact: xr.DataArray) -> Iterator[str]:
    """Compares each network with its mirror image, whose two depths are swapped."""
    depths = np.intersect1d(exact.encoder_depth, exact.decoder_depth)
    exact = exact.sel(encoder_depth=depths, decoder_depth=depths)
    mirror = exact.rename(encoder_depth="decoder_depth", decoder_depth="encoder_depth")
    change = (exact - mirror).where(exact.encoder_depth > exact.decoder_depth)
    if count(change):
        yield (
            f"Of {counted(count(change), 'pair')} of networks with their two depths swapped, the "
            f"later bottleneck has the lower coefficient in {int((change < 0).sum()):,} and the "
            f"earlier one in {int((change > 0).sum()):,}."
        )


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
