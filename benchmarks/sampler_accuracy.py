"""How far the sampled studies are from the exact λ, and why."""

import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from learnbounds import estimate_rlct, simulate_posterior
from learnbounds.families.pcbm.common.keys import SHAPE
from timing import print_table

Shape = tuple[int, ...]
SHAPES = (
    (1, 1, 1, 0, 0),
    (3, 3, 2, 0, 0),
    (3, 3, 2, 4, 1),
    (5, 4, 3, 2, 1),
    (6, 5, 3, 3, 2),
    (20, 20, 12, 8, 4),
)
SHAPE_HEADER = "N, M, H₁, H₂, r"
SCANNED_SHAPES = 500
FINITE_T = Path(__file__).parents[1] / "examples/finite_t/config.yaml"
SIZES = (10, 100, 1000, 10**6)


def values_at(study: Any, shape: Shape, **settings: float) -> dict[str, float]:
    cube = study(**dict(zip(SHAPE, shape, strict=True)), **settings)
    return {name: variable.item() for name, variable in cube.items()}


def with_error(values: dict[str, float], name: str, scale: float = 1, less: float = 0) -> str:
    error = scale * values[f"{name}_se"]
    digits = max(0, 1 - math.floor(math.log10(4 * error)))
    return f"{scale * values[name] - less:.{digits}f} ± {error:.{digits}f}".replace("-", "−")


def random_shape(rng: np.random.Generator, widest: int = 20) -> Shape:
    """Widths up to `widest`, with the ends of each range drawn often."""
    widths = [
        int(rng.choice([low, widest, rng.integers(low, 6), *rng.integers(low, widest + 1, 3)]))
        for low in (1, 1, 0, 0)
    ]
    most = min(widths[:3])
    return (*widths, int(rng.choice([0, most, *rng.integers(0, most + 1, 2)])))


def scan_rows() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    cells = [values_at(estimate_rlct, random_shape(rng), seed=i) for i in range(SCANNED_SHAPES)]
    for multiplicity in (1, 2):
        chosen = [cell for cell in cells if cell["multiplicity"] == multiplicity]
        exact, estimate, se, converged = (
            np.array([cell[name] for cell in chosen])
            for name in ("rlct_exact", "rlct_estimate", "rlct_estimate_se", "converged")
        )
        error = estimate - exact
        off_centre = np.abs(error + (multiplicity - 1) / math.log(1e8))[se > 0] / se[se > 0]
        yield [
            multiplicity,
            len(chosen),
            f"{error.mean():.3f} ± {error.std() / math.sqrt(len(error)):.3f}".replace("-", "−"),
            f"{np.max(np.abs(error) / (0.01 * exact + 0.1)):.2f}",
            f"{np.mean(off_centre <= 1.96):.1%}",
            int((converged == 0).sum()),
        ]


def bias_rows(along: str, **changes: Any) -> Iterator[list[object]]:
    cube = estimate_rlct(**YAML(typ="safe").load(FINITE_T)["rlct_mcmc"] | changes)
    for inputs in cube.input_dim:
        model = cube.sel(input_dim=inputs)
        cells = [{n: v.item() for n, v in model.sel({along: at}).items()} for at in model[along]]
        exact, shape = model.rlct_exact.item(), tuple(model[axis].item() for axis in SHAPE)
        biases = (with_error(cell, "rlct_estimate", less=exact) for cell in cells)
        yield [shape, f"{exact:g}", f"{model.multiplicity.item():g}", *biases]


def sample_size_tables() -> None:
    cells = {
        shape: [values_at(simulate_posterior, shape, n_samples=n) for n in SIZES]
        for shape in SHAPES
    }
    header = [SHAPE_HEADER, "λ", *(f"n = {n:,}" for n in SIZES)]
    entries = {
        "rlct_waic": lambda cell, n: with_error(cell, "rlct_waic"),
        "n·generalization_error": lambda cell, n: with_error(cell, "generalization_error", n),
        "free_energy − λ·log n": lambda cell, n: with_error(
            cell, "free_energy", less=cell["rlct_exact"] * math.log(n)
        ),
    }
    for title, entry in entries.items():
        rows = (
            [shape, f"{row[0]['rlct_exact']:g}", *map(entry, row, SIZES)]
            for shape, row in cells.items()
        )
        print_table(title, header, rows)


def effort_rows() -> Iterator[list[object]]:
    """The data sets and test points are the same in both runs, so only the sampler differs."""
    for shape, n, datasets in (
        ((5, 4, 3, 2, 1), 3, 200),
        ((5, 4, 3, 2, 1), 1000, 200),
        ((20, 20, 12, 8, 4), 20, 24),
        ((20, 20, 12, 8, 4), 1000, 24),
        ((20, 20, 0, 20, 0), 5, 24),
    ):
        short, long = (
            values_at(simulate_posterior, shape, n_samples=n, datasets=datasets, sweeps=sweeps)
            for sweeps in (200, 2000)
        )
        names = ("generalization_error", "rlct_waic", "free_energy")
        changes = (f"{short[name] / long[name] - 1:+.2%}".replace("-", "−") for name in names)
        yield [shape, f"{n:,}", *changes, f"{short['converged']:g}"]


def main() -> None:
    logging.getLogger("learnbounds").setLevel(logging.ERROR)
    print_table(
        f"rlct_mcmc with default settings on {SCANNED_SHAPES} random shapes",
        [
            "m",
            "shapes",
            "mean error",
            "largest error, in units of 1% + 0.1",
            "95% intervals that hold λ − (m−1)/log t",
            "not converged",
        ],
        scan_rows(),
    )
    print_table(
        "rlct_estimate − λ against t",
        [SHAPE_HEADER, "λ", "m", "t = 10²", "10⁴", "10⁶", "10⁸", "10¹²"],
        bias_rows("inverse_temperature"),
    )
    print_table(
        "rlct_estimate − λ against prior_sd, at t = 10⁸",
        [SHAPE_HEADER, "λ", "m", "prior_sd = 0.03", "0.1", "10"],
        bias_rows("prior_sd", prior_sd=[0.03, 0.1, 10], inverse_temperature=1e8),
    )
    sample_size_tables()
    print_table(
        "posterior with default settings, relative to ten times the sweeps",
        [SHAPE_HEADER, "n", "generalization_error", "rlct_waic", "free_energy", "converged"],
        effort_rows(),
    )


if __name__ == "__main__":
    main()
