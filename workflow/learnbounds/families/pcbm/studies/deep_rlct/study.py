"""The `deep_rlct` study: learning coefficients of deep linear PCBMs, in closed form."""

from dataclasses import replace
from typing import Annotated, Any

from learnbounds.engine.declaration.variables import Variable
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import keys
from learnbounds.support.arrays import Ints

RANKS_FIT: keys.Conditions = keys.RANKS_FIT_REAL_OUTPUTS | {
    "true_rank ≤ width": lambda true_rank, width, encoder_depth, decoder_depth: (
        (true_rank <= width) | (encoder_depth + decoder_depth == 0)
    ),
    "concept_rank ≤ width": lambda concept_rank, width, encoder_depth: (
        (concept_rank <= width) | (encoder_depth == 0)
    ),
}
_VARIABLES = (
    Variable(
        "rlct_exact",
        "exact learning coefficient for a generic truth",
        "learnbounds: half the cost of the cheapest path of ranks, docs/appendix.md",
    ),
    Variable(
        "multiplicity",
        "multiplicity of the exact learning coefficient",
        "learnbounds: the longest chain of cheapest paths, docs/appendix.md",
    ),
    Variable(
        "rlct_shallow",
        "learning coefficient of the same truth and bottleneck with no extra layers",
        "learnbounds: H2 N/2 + M k/2 + lambda_R(N - k, H1, M, s - k)",
    ),
)


@study(
    vectorised=True,
    rule="deep_rlct",
    where=RANKS_FIT,
    variables=_VARIABLES,
    headline=("rlct_exact", "multiplicity"),
    references=keys.REFERENCES,
)
def deep_rlct(
    *,
    input_dim: Annotated[Ints, keys.INPUT_DIM],
    output_dim: Annotated[Ints, replace(keys.OUTPUT_DIM, low=1)],
    tacit_dim: Annotated[Ints, keys.TACIT_DIM],
    concept_dim: Annotated[Ints, keys.CONCEPT_DIM],
    true_rank: Annotated[Ints, keys.TRUE_RANK],
    concept_rank: Annotated[Ints | None, keys.CONCEPT_RANK] = None,
    width: Annotated[Ints, keys.WIDTH],
    encoder_depth: Annotated[Ints, keys.ENCODER_DEPTH],
    decoder_depth: Annotated[Ints, keys.DECODER_DEPTH],
) -> dict[str, Any]:
    """Learning coefficients of deep partial concept bottleneck models.

    Linear layers lead from the inputs through `encoder_depth` hidden layers to a bottleneck of
    tacit units and concepts, and on through `decoder_depth` hidden layers to the outputs. Every
    extra layer has the same `width`, and depths of 0 and 0 give the PCBM paper's model. Depth never
    raises λ, so the paper's bound in Theorem 4.1 holds for these networks too.

    Each cell is `deep_pcbm_rlct` at a generic truth. The concepts' rank k is min(H₂, N) unless you
    give it, the joint rank is s = min(k + r, N), and the outputs' rank is q = min(s, M). An encoder
    also limits k and s to `width`, and a decoder limits q to it.

    Examples
    --------
    >>> from learnbounds import deep_rlct
    >>> shape = dict(input_dim=6, output_dim=6, tacit_dim=4, concept_dim=2, true_rank=1, width=6)
    >>> deep_rlct(**shape, encoder_depth=[0, 1, 2]).rlct_exact.squeeze().values.tolist()
    [21.0, 20.0, 19.5]
    """
    from learnbounds.families.pcbm.theory.deep import deep_variables

    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank)
    return deep_variables(*shape, width, encoder_depth, decoder_depth, concept_rank)
