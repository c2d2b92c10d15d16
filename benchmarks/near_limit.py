"""Whether cells with `near_limit` 1 are near λ, at the lowest t or n that earns the flag."""

import logging
from collections.abc import Iterator

import numpy as np

from learnbounds import InputError
from learnbounds.engine.cubes.lookup import with_settings
from learnbounds.engine.discovery.registry import load_study
from learnbounds.families.pcbm.common.keys import MODEL
from sampler_accuracy import random_shape
from timing import print_table

# The models with the largest bias for their size, and one whose concepts a wide prior traps.
HARD = ((1, 1, 1, 0, 0, 0), (2, 2, 2, 0, 0, 0), (10, 10, 10, 0, 0, 0), (1, 10, 0, 1, 0, 1))
STRENGTHS = np.geomspace(10, 1e14, 1301).round()
ESTIMATES = {
    "rlct_estimate": (load_study("rlct_mcmc"), "inverse_temperature", "sampled", {}),
    "rlct_waic": (load_study("posterior"), "n_samples", "WAIC", {"datasets": 24}),
}


def models(count: int, widest: int) -> list[tuple[int, ...]]:
    rng = np.random.default_rng(0)
    shapes = [random_shape(rng, widest) for _ in range(count)]
    return [*HARD, *((*shape, int(rng.integers(min(shape[0], shape[3]) + 1))) for shape in shapes)]


def edge_cells(name: str, prior_sd: float) -> Iterator[tuple[float, str]]:
    """Each converged model's error over the claims table's allowance, and its values."""
    study, strength, label, settings = ESTIMATES[name]
    (claim,) = (claim for claim in study.claims if claim.name == f"Exact coefficient ({label})")
    for model in models(26, 20) if name == "rlct_estimate" else models(12, 8):
        keys = dict(zip(MODEL, model, strict=True)) | {"prior_sd": prior_sd}
        cells = keys | {strength: STRENGTHS}
        far = np.any([c.fails(cells) for c in study.checks if c.flag == "near_limit"], axis=0)
        try:
            cube = study.sweep(**keys, **settings, **{strength: STRENGTHS[far.argmin()]})
        except InputError:  # Past what float64 can sample.
            continue
        compared = claim.compare(with_settings(cube))
        if np.isfinite(share := (compared.smaller / compared.larger).item()):
            value, error = cube[name].item(), cube[f"{name}_se"].item()
            yield share, f"{value:.2f} ± {error:.2f} for {cube.rlct_exact.item():g}"


def rows() -> Iterator[list[object]]:
    for name in ESTIMATES:
        for prior_sd in (0.03, 0.3, 1, 10, 100):
            cells = list(edge_cells(name, prior_sd))
            share, values = max(cells)
            yield [f"`{name}`", prior_sd, len(cells), f"{share:.2f}", values]


if __name__ == "__main__":
    logging.getLogger("learnbounds").setLevel(logging.ERROR)
    header = ["estimate", "prior_sd", "models checked", "largest error ÷ allowance", "that model"]
    print_table("Cells at the edge of near_limit", header, rows())
