"""Learning coefficients of deep linear PCBMs: one network, or a cube of them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from learnbounds.families.pcbm.deep_shapes import MAX_DEPTH, TrueRanks, generic_ranks
from learnbounds.families.pcbm.theory.coefficients import MAX_WIDTH, LearningCoefficient
from learnbounds.families.pcbm.theory.rank_paths import cheapest_paths
from learnbounds.families.pcbm.theory.rlct import Coefficients, pcbm_exact
from learnbounds.support.arguments import whole
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError

# Networks are solved in chunks of about this many layers in all, to fit the processor's cache.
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
    λ is that of K = ‖Y − Y⁰‖² + ‖C − C⁰‖², where Y and C are the network's maps from the input to
    the outputs and to the concepts. As in the paper, the weights lie in a compact set, whose
    interior is assumed to hold one of the most singular exact fits.

    2λ is the least cost of a path of ranks that starts at N. A step from ρ′ to ρ costs::

        encoder layer of width w    (ρ′−ρ)(w − ρ + s)            s ≤ ρ ≤ min(ρ′, w)
        bottleneck                  (ρ′−ρ)(H₁ − ρ + s) + H₂ρ′    s ≤ ρ ≤ min(ρ′, H₁ + k)
        decoder layer of width w    (ρ′−ρ)(w − ρ + q)            q ≤ ρ ≤ min(ρ′, w)
        output                      Mρ′

    The multiplicity is the length of the longest chain of cheapest paths. docs/appendix.md has the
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
    before = _hidden_widths("encoder", encoder)
    after = _hidden_widths("decoder", decoder)

    # Each dictionary holds the limits on a rank, under the names that an error message gives them.
    encoder_limits = {
        "input_dim": inputs,
        "the narrowest encoder layer": min(before, default=inputs),
    }
    decoder_limits = {
        "output_dim": outputs,
        "the narrowest decoder layer": min(after, default=outputs),
    }
    if joint_rank is not None:
        encoder_limits["joint_rank"] = _rank("joint_rank", joint_rank, encoder_limits)
    k = _rank("concept_rank", concept_rank, encoder_limits | {"concept_dim": concepts})
    bottleneck_limits = encoder_limits | {"tacit_dim + concept_rank": tacit + k}
    q = _rank("output_rank", output_rank, bottleneck_limits | decoder_limits)
    s = _rank("joint_rank", joint_rank, bottleneck_limits | {"concept_rank + output_rank": k + q})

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
    tightest = min(limits, key=lambda limit: limits[limit])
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
    ranks = generic_ranks(
        input_dim,
        output_dim,
        concept_dim,
        true_rank,
        width,
        encoder_depth,
        decoder_depth,
        concept_rank,
    )
    sizes = (input_dim, output_dim, tacit_dim, concept_dim)
    depths, *columns = np.broadcast_arrays(
        encoder_depth + decoder_depth, *sizes, width, encoder_depth, *ranks
    )
    networks = np.array([column.ravel() for column in columns], dtype=np.int64)
    exact = np.empty(depths.size)
    multiplicity = np.empty(depths.size)
    for depth in np.unique(depths):
        cells = np.flatnonzero(depths == depth)
        layers = len(cells) * (depth + 2)  # The bottleneck and the outputs are layers too.
        for chunk in np.array_split(cells, 1 + layers // _CHUNK_LAYERS):
            exact[chunk], multiplicity[chunk] = _solve_at_depth(int(depth), *networks[:, chunk])
    shallow = pcbm_exact(*sizes, ranks.concept, residual_rank=ranks.joint - ranks.concept)
    return {
        "rlct_exact": exact.reshape(depths.shape),
        "multiplicity": multiplicity.reshape(depths.shape),
        "rlct_shallow": shallow.rlct,
    }


def _solve_at_depth(
    depth: int,
    inputs: Ints,
    outputs: Ints,
    tacit: Ints,
    concepts: Ints,
    width: Ints,
    encoder_depth: Ints,
    *ranks: Ints,
) -> Coefficients:
    """The coefficients of networks that all have `depth` extra layers."""
    is_bottleneck = np.arange(depth + 1)[:, None] == encoder_depth
    widths = np.vstack([np.where(is_bottleneck, tacit, width), outputs])
    return cheapest_paths(inputs, widths, encoder_depth, concepts, TrueRanks(*ranks))
