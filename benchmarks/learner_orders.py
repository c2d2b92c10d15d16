"""The samples that trained learners need, and how they grow beside the paper's sizes."""

import numpy as np
import xarray as xr

from learnbounds import train_learners
from learnbounds.families.backwards.studies.learners.report import powers
from timing import print_table

ONE_NETWORK = {"input_dim": 16, "depth": 2, "rank": 8, "target_excess": 0.01}
# Each learner's trials, and the sample sizes that bracket its need.
PRICES = {
    "decoder": (2, [100, 200, 400]),
    "logistic": (400, [300, 600, 1200]),
    "relu_tuned": (100, [300, 600, 1200]),
    "relu": (40, [2400, 4800]),
}
RANKS, DEPTHS, TARGET = {8: [2, 4, 8], 16: [2, 8], 32: [2, 8, 16]}, [1, 2, 4], 0.02
# The same, with sizes in multiples of the width.
GROWTH = {
    "decoder": (2, [0.25, 0.5, 1, 2, 4, 8, 16, 32]),
    "logistic": (40, [4, 10, 25, 60]),
    "relu_tuned": (24, [4, 10, 25, 60]),
    "relu": (8, [20, 60, 180]),
}
ORDERS = ("bartlett2017", "neyshabur2018", "golowich2018", "neyshabur2015")


def price_row(learner: str) -> list[object]:
    trials, sizes = PRICES[learner]
    cube = train_learners(**ONE_NETWORK, n_samples=sizes, learner=learner, trials=trials)
    ends = (10 ** cube[f"log10_n_for_excess{end}"].item() for end in ("", "_ci_low", "_ci_high"))
    return [f"`{learner}`", f"{cube.fits.min().item():,.0f}", *(f"{n:,.0f}" for n in ends)]


def needs(learner: str) -> xr.Dataset:
    trials, multiples = GROWTH[learner]
    cubes = [
        train_learners(
            input_dim=width,
            depth=depth,
            rank=ranks,
            n_samples=[int(width * multiple) for multiple in multiples],
            learner=learner,
            trials=trials,
            target_excess=TARGET,
        ).drop_dims("n_samples")
        for width, ranks in RANKS.items()
        for depth in DEPTHS
    ]
    return xr.merge(cubes, compat="no_conflicts", join="outer").squeeze(drop=True)


def growth_row(name: str, log10_n: xr.DataArray, errors: xr.DataArray | None = None) -> list[str]:
    """At r = 2 and 8, and at r = p/2. A formula's powers are those of the same fit."""
    spread = 0 * log10_n if errors is None else errors
    fixed = powers(log10_n.sel(rank=[2, 8]), spread.sel(rank=[2, 8]))
    half = powers(
        log10_n.where(2 * log10_n["rank"] == log10_n.input_dim), spread, ("input_dim", "depth")
    )
    cells = (
        f"{x:z.2f}" + f" ± {se:.2f}" * (errors is not None)
        for x, se in [*fixed.values(), *half.values()]
    )
    return [name, *cells]


def main() -> None:
    header = ["learner", "trials", "n", "95% from", "to"]
    print_table("The n for an excess risk of 0.01 at (16, 2, 8)", header, map(price_row, PRICES))
    rows = []
    for learner in GROWTH:
        cube = needs(learner)
        found = cube.log10_n_for_excess
        name = f"`{learner}`, {found.count().item()} networks"
        rows.append(growth_row(name, found, cube.log10_n_for_excess_se))
    formulas = {name: np.log10(cube[name]) for name in ("n_recovery", "n_excess_risk")}
    formulas |= {name: cube[f"log10_n_{name}"] for name in ORDERS}
    rows += [growth_row(name, size.broadcast_like(found)) for name, size in formulas.items()]
    header = ["size", "of p", "of d", "of r", "of p, at r = p/2", "of d, at r = p/2"]
    print_table(f"The n for an excess risk of {TARGET}, as a power of each axis", header, rows)


if __name__ == "__main__":
    main()
