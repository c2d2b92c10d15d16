"""Is Fano's bound tight on a variant of Yang and Honorio's hard class?"""

from itertools import permutations, product
from typing import Literal

import numpy as np

import learnbounds as lb

BOUNDS = ("fano_error", "information_fano_error", "le_cam_error", "bayes_error", "worst_error")


def members(input_dim: int, rank: int, gain: float, amplitudes: str) -> list[lb.BackwardsNetwork]:
    """Networks of one layer, diag(an r×r permutation, c·I), with every choice of signs in w₀."""
    levels = np.minimum(np.arange(1, input_dim + 1), input_dim - 1)
    squares = 2.0**-levels if amplitudes == "halving" else np.full(input_dim, 1 / input_dim)
    diagonal = np.diag(np.where(np.arange(input_dim) < rank, 1, gain))
    layers = [diagonal[[*order, *range(rank, input_dim)]] for order in permutations(range(rank))]
    return [
        lb.BackwardsNetwork(np.multiply(signs, np.sqrt(squares)), [layer])
        for layer in layers
        for signs in product([1, -1], repeat=input_dim)
    ]


@lb.study
def variant(
    rng: np.random.Generator,
    *,
    input_dim: int,
    rank: int,
    gain: float,
    amplitudes: Literal["halving", "equal"],
    n_samples: int,
    trials: int = 2000,
) -> dict[str, float]:
    """Bounds on the chance of a wrong mean, in a hard class with another c or equal amplitudes."""
    networks = members(input_dim, rank, gain, amplitudes)
    seed = int(rng.integers(2**63))
    # The class is symmetric, so any member is a worst truth.
    bounds = lb.class_bounds(
        networks, n_samples, excess=0, trials=trials, seed=seed, representatives=[0]
    )
    return {name: values.item() for name, values in bounds.items() if name.startswith(BOUNDS)}
