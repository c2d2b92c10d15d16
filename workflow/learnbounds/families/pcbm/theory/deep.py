"""Learning coefficients of deep linear PCBMs: one network, or a cube of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from learnbounds.families.pcbm.common.deep_shapes import MAX_DEPTH, TrueRanks, generic_ranks
from learnbounds.families.pcbm.theory.coefficients import MAX_WIDTH, LearningCoefficient
from learnbounds.families.pcbm.theory.rank_paths import cheapest_paths
from learnbounds.families.pcbm.theory.rlct import pcbm_exact
from learnbounds.support.arguments import whole
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError

# Layers solved at once, over all their networks. So many stay in the processor's cache.
_CHUNK_LAYERS = 2**15


def deep_pcbm_rlct(
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    *,
    encoder: Sequence[int] = (),
    decoder: Sequence[int] = (),
    concept_rank: int | None = None,
    output_rank: int | None = None,
    joint_rank: int | None = None,
) -> LearningCoefficient:
    """The learning coefficient and multiplicity of a deep linear PCBM.

    Linear layers lead from the inputs through `encoder` to the bottleneck, and on through
    `decoder` to the outputs. With no concepts this is a deep linear network, whose true rank is
    `output_rank`. A rank that is left out is the largest that the layers and given ranks allow.

    Parameters
    ----------
    input_dim, output_dim : int
        N and M, each at least 1.
    tacit_dim, concept_dim : int
        H₁ and H₂, the bottleneck's unlabelled and labelled units.
    encoder, decoder : sequence of int
        The widths of the hidden layers before and after the bottleneck, up to 1,000 layers each.
    concept_rank, output_rank : int, optional
        k and q, the ranks of the true maps from the input to the concepts and to the outputs.
    joint_rank : int, optional
        s, the rank of those two maps stacked. It lies between max(k, q) and k + q.

    Returns
    -------
    LearningCoefficient

    Notes
    -----
    2λ is the least cost of a path of ranks that starts at N. A step from ρ′ to ρ costs::

        encoder layer of width w    (ρ′−ρ)(w − ρ + s)            s ≤ ρ ≤ min(ρ′, w)
        bottleneck                  (ρ′−ρ)(H₁ − ρ + s) + H₂ρ′    s ≤ ρ ≤ min(ρ′, H₁ + k)
        decoder layer of width w    (ρ′−ρ)(w − ρ + q)            q ≤ ρ ≤ min(ρ′, w)
        output                      Mρ′

    The multiplicity is the length of the longest chain of cheapest paths. docs/deep.md has the
    derivation.

    Examples
    --------
    >>> deep_pcbm_rlct(
    ...     4, 5, tacit_dim=4, concept_dim=1, decoder=[4],
    ...     concept_rank=1, output_rank=3, joint_rank=3,
    ... )
    LearningCoefficient(rlct=11.5, multiplicity=2)
    """
    inputs = whole("input_dim", input_dim, 1, MAX_WIDTH)
    outputs = whole("output_dim", output_dim, 1, MAX_WIDTH)
    tacit = whole("tacit_dim", tacit_dim, 0, MAX_WIDTH)
    concepts = whole("concept_dim", concept_dim, 0, MAX_WIDTH)
    before, after = _hidden_widths("encoder", encoder), _hidden_widths("decoder", decoder)

    encoded = {"input_dim": inputs, "the narrowest encoder layer": min(before, default=inputs)}
    decoded = {"output_dim": outputs, "the narrowest decoder layer": min(after, default=outputs)}
    if joint_rank is not None:
        encoded["joint_rank"] = _rank("joint_rank", joint_rank, encoded)
    k = _rank("concept_rank", concept_rank, encoded | {"concept_dim": concepts})
    passed = encoded | {"tacit_dim + concept_rank": tacit + k}
    q = _rank("output_rank", output_rank, passed | decoded)
    s = _rank("joint_rank", joint_rank, passed | {"concept_rank + output_rank": k + q})

    value, multiplicity = cheapest_paths(
        inputs=np.array([inputs]),
        widths=np.array([*before, tacit, *after, outputs])[:, None],
        bottleneck=np.array([len(before)]),
        concepts=np.array([concepts]),
        ranks=TrueRanks(k, q, s),
    )
    return LearningCoefficient(value.item(), multiplicity.item())


def _hidden_widths(name: str, widths: Any) -> list[int]:
    if isinstance(widths, str | Mapping) or not isinstance(widths, Iterable):
        raise InputError(f"{name}: {widths!r} is not possible; give a list of widths, as in [8, 4]")
    listed = list(widths)
    if len(listed) > MAX_DEPTH:
        raise InputError(f"{name}: it has {len(listed):,} layers; give at most {MAX_DEPTH:,}")
    return [whole(name, width, 1, MAX_WIDTH) for width in listed]


def _rank(name: str, value: int | None, limits: Mapping[str, int]) -> int:
    """`value` if it is within every limit, or the tightest limit if it is None."""
    tightest = min(limits, key=limits.__getitem__)
    rank = limits[tightest] if value is None else whole(name, value)
    if rank > limits[tightest]:
        raise InputError(
            f"{name}: the network cannot hold a truth of rank {rank}, since {tightest} is "
            f"{limits[tightest]}; give at most that"
        )
    return rank


def deep_variables(
    input_dim: Ints,
    output_dim: Ints,
    tacit_dim: Ints,
    concept_dim: Ints,
    true_rank: Ints,
    width: Ints,
    encoder_depth: Ints,
    decoder_depth: Ints,
    concept_rank: Ints | None = None,
) -> dict[str, Any]:
    """Every variable of the `deep_rlct` study."""
    extra = (width, encoder_depth, decoder_depth)
    ranks = generic_ranks(input_dim, output_dim, concept_dim, true_rank, *extra, concept_rank)
    sizes = (input_dim, output_dim, tacit_dim, concept_dim)
    grid = np.broadcast_arrays(*sizes, *extra, *ranks)
    table = np.array([column.ravel() for column in grid], dtype=np.int64)
    exact, multiplicity = np.empty((2, table.shape[1]))
    depths = np.broadcast_to(encoder_depth + decoder_depth, grid[0].shape).ravel()
    for depth in np.unique(depths):
        rows = np.flatnonzero(depths == depth)
        for chunk in np.array_split(rows, 1 + len(rows) * (depth + 2) // _CHUNK_LAYERS):
            exact[chunk], multiplicity[chunk] = _of_one_depth(int(depth), table[:, chunk])
    return {
        "rlct_exact": exact.reshape(grid[0].shape),
        "multiplicity": multiplicity.reshape(grid[0].shape),
        "rlct_shallow": pcbm_exact(*sizes, ranks.concept, ranks.joint - ranks.concept)[0],
    }


def _of_one_depth(depth: int, table: Ints) -> tuple[Any, Any]:
    inputs, outputs, tacit, concepts, width, bottleneck, _, *ranks = table
    hidden = np.where(np.arange(depth + 1)[:, None] == bottleneck, tacit, width)
    widths = np.vstack([hidden, outputs])
    return cheapest_paths(inputs, widths, bottleneck, concepts, TrueRanks(*ranks))
