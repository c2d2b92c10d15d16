"""What the declarations of this family's studies share: axes, possible cells and the formulas."""

from collections.abc import Callable
from typing import Any

from learnbounds.engine.axes.keys import Axis, Cells
from learnbounds.engine.declaration.variables import Variable

REFERENCES = (
    "PCBM: Hayashi and Sawada, Upper Bound of Bayesian Generalization Error in Partial Concept "
    "Bottleneck Model"
)
SHAPE = ("input_dim", "output_dim", "tacit_dim", "concept_dim", "true_rank")
# The last axis is optional, and a cube has it only if its sweep names it.
MODEL = (*SHAPE, "concept_rank")

INPUT_DIM = Axis("input dimension", 1, 10**6, symbol="N")
OUTPUT_DIM = Axis("number of real outputs", 0, 10**6, symbol="M")
TACIT_DIM = Axis("number of tacit hidden units", 0, 10**6, symbol="H₁")
CONCEPT_DIM = Axis("number of labelled concepts", 0, 10**6, symbol="H₂")
TRUE_RANK = Axis("true rank of the tacit part", 0, 10**6, symbol="r")
CONCEPT_RANK = Axis("true rank of the concepts' weights", 0, 10**6, symbol="k", takes_none=False)
OUTPUT_CLASSES = Axis(
    "number of classes of the categorical output, 0 for none", 0, 10**6, symbol="Mᶜ"
)
N_SAMPLES = Axis("sample size", 1, 1e300, symbol="n", whole=True, default=1000)
WIDTH = Axis("width of each extra hidden layer", 1, 10**6, symbol="w")
ENCODER_DEPTH = Axis("number of hidden layers before the bottleneck", 0, 200, default=0)
DECODER_DEPTH = Axis("number of hidden layers after the bottleneck", 0, 200, default=0)

# The symbol of each axis, for the titles of figures and tables.
PCBM_SYMBOLS = {
    "input_dim": INPUT_DIM.symbol,
    "output_dim": OUTPUT_DIM.symbol,
    "tacit_dim": TACIT_DIM.symbol,
    "concept_dim": CONCEPT_DIM.symbol,
    "true_rank": TRUE_RANK.symbol,
    "concept_rank": CONCEPT_RANK.symbol,
    "width": WIDTH.symbol,
    "output_classes": OUTPUT_CLASSES.symbol,
}

# What a cell must satisfy to be possible: the condition in words, and its test.
Conditions = dict[str, Callable[..., Any]]
RANKS_FIT: Conditions = {
    "true_rank ≤ input_dim": lambda true_rank, input_dim: true_rank <= input_dim,
    "true_rank ≤ tacit_dim": lambda true_rank, tacit_dim: true_rank <= tacit_dim,
    "concept_rank ≤ input_dim": lambda concept_rank, input_dim: concept_rank <= input_dim,
    "concept_rank ≤ concept_dim": lambda concept_rank, concept_dim: concept_rank <= concept_dim,
}
RANKS_FIT_REAL_OUTPUTS: Conditions = RANKS_FIT | {
    "true_rank ≤ output_dim": lambda true_rank, output_dim: true_rank <= output_dim
}
HAS_OUTPUTS: Conditions = {
    "output_dim ≥ 1 or output_classes ≥ 2": (
        lambda output_dim, output_classes: (output_dim >= 1) | (output_classes >= 2)
    )
}

# The closed forms that stand beside a study's measurements.
COEFFICIENTS = (
    Variable(
        "rlct_exact",
        "exact learning coefficient for a generic truth",
        "learnbounds: H2 N/2 + M k/2 + lambda_R(N - k, H1, M, min(r, N - k)), "
        "k = concept_rank or else min(H2, N)",
    ),
    Variable("rlct_upper", "upper bound on the learning coefficient", "PCBM Theorem 4.1"),
    Variable(
        "multiplicity",
        "multiplicity of the exact learning coefficient",
        "learnbounds: that of the lambda_R in rlct_exact",
    ),
)


def refuse_one_class(values: Cells) -> None:
    if 1 in values["output_classes"]:
        raise ValueError(
            "output_classes: one class carries no information; give 0 for none, or at least 2"
        )
