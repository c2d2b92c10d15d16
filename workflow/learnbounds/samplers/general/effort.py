"""How many particles and moves a measurement takes, and how far t may rise. It needs no Numba.

An effort of 1 is the usual amount of work. The particles and the moves each grow as its root.
"""

import math
from typing import NamedTuple

POPULATIONS = 16
MAX_T = 1e80
# From this many weights on, a Jacobian costs far more than a gradient, and a run is slow.
MANY_WEIGHTS = 32

# Larger models get fewer particles, since the tolerance grows as λ and the noise only as √λ. A
# population has about this many weights in all, as far as the two limits below allow.
WEIGHTS_PER_POPULATION = 480
MIN_PARTICLES = 12
MAX_PARTICLES = 32
# However small the effort is, a population keeps this many particles.
_FEWEST_PARTICLES = 4
# Hamiltonian moves draw the energy afresh, so this many pairs of particles are enough.
_HAMILTONIAN_PAIRS = 3
_MOVES_PER_EFOLD = 16

# A run that ends in disagreement is repeated with more effort, while the model's size allows that.
_MAX_WEIGHTS_FOR_TWO_RETRIES = 30
_MAX_WEIGHTS_FOR_ONE_RETRY = 100


class Workload(NamedTuple):
    """The particles in each population, and the moves that each takes while t grows e-fold."""

    particles: int
    moves_per_efold: float


def particles_and_moves(dim: int, effort: float) -> Workload:
    """The work of valley moves on a model with `dim` weights."""
    usual = min(MAX_PARTICLES, max(MIN_PARTICLES, WEIGHTS_PER_POPULATION / dim))
    particles = max(_FEWEST_PARTICLES, round(usual * math.sqrt(effort)))
    return Workload(particles, _MOVES_PER_EFOLD * math.sqrt(effort))


def hamiltonian_particles_and_moves(dim: int, effort: float) -> Workload:
    """The work of Hamiltonian moves. The number of particles is even, which batches well."""
    pairs = max(1, round(_HAMILTONIAN_PAIRS * math.sqrt(effort)))
    return Workload(2 * pairs, _MOVES_PER_EFOLD * math.sqrt(effort))


def automatic_efforts(dim: int, hamiltonian: bool = False) -> tuple[float, ...]:
    """The efforts that are tried in turn while the populations disagree."""
    if dim <= _MAX_WEIGHTS_FOR_TWO_RETRIES:
        return (1, 3, 9)
    if dim <= _MAX_WEIGHTS_FOR_ONE_RETRY or hamiltonian:
        return (1, 3)
    return (1,)
