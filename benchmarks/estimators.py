"""n times the generalization error of each point estimate, beside the formula and Bayes."""

import logging
from collections.abc import Iterator
from typing import Any

from learnbounds import simulate_estimators
from learnbounds.families.pcbm.common.keys import SHAPE
from timing import print_table

SHAPES = ((5, 4, 3, 2, 1), (10, 8, 3, 2, 1), (8, 6, 2, 1, 0), (10, 8, 1, 2, 1), (10, 8, 0, 2, 0))


def scaled(shape: tuple[int, ...], n: float, **settings: Any) -> tuple[Any, list[str]]:
    cell = dict(zip(SHAPE, shape, strict=True))
    cube = simulate_estimators(**cell, n_samples=n, **settings)
    means, errors = cube.generalization_error, cube.generalization_error_se
    pairs = zip(means.values.ravel(), errors.values.ravel(), strict=True)
    return cube, [f"{n * mean:.2f} ± {n * error:.2f}" for mean, error in pairs]


def rows() -> Iterator[list[object]]:
    for shape in SHAPES:
        cube, exact = scaled(
            shape, 1e4, estimator=["maximum_likelihood", "sequential"], datasets=10_000
        )
        trained = (scaled(shape, n, estimator="sgd", datasets=500)[1][0] for n in (1e3, 1e4, 1e6))
        limits = f"{cube.rlct_exact.item():g}", f"{cube.ml_coefficient.item():.2f}"
        yield [shape, *limits, *exact, *trained]


def main() -> None:
    logging.getLogger("learnbounds").setLevel(logging.ERROR)
    print_table(
        "n·Gₙ of point estimates",
        [
            "N, M, H₁, H₂, r",
            "Bayes, λ",
            "formula",
            "maximum likelihood, n = 10⁴",
            "sequential, n = 10⁴",
            *(f"SGD, n = {n}" for n in ("10³", "10⁴", "10⁶")),
        ],
        rows(),
    )


if __name__ == "__main__":
    main()
