"""How many particles and moves a measurement takes, and how far it climbs. Needs no Numba."""

import math

POPULATIONS = 16
MAX_T = 1e80
# From here on a Jacobian costs far more than a gradient, and a climb takes many seconds.
MANY_WEIGHTS = 32


def particles_and_moves(dim: int, effort: float) -> tuple[int, float]:
    """A population's size and its moves in an e-fold of t, for `effort` times the usual work.

    Larger models get fewer particles: the tolerance grows as λ, and the noise only as √λ.
    """
    particles = min(32, max(12, 480 / dim)) * math.sqrt(effort)
    return max(4, round(particles)), 16 * math.sqrt(effort)


def hamiltonian_particles_and_moves(dim: int, effort: float) -> tuple[int, float]:
    """Fewer particles do, since each move draws the energy afresh. An even number batches well."""
    return 2 * max(1, round(3 * math.sqrt(effort))), 16 * math.sqrt(effort)


def automatic_efforts(dim: int, hamiltonian: bool = False) -> tuple[float, ...]:
    """The efforts that are tried in turn while the populations disagree."""
    return (1, 3, 9) if dim <= 30 else (1, 3) if dim <= 100 or hamiltonian else (1,)
