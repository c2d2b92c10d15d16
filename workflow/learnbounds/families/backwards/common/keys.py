"""What the declarations of this family's studies share."""

from collections.abc import Iterator

from learnbounds.engine.axes.keys import Axis
from learnbounds.engine.declaration.variables import Variable

REFERENCES = (
    "YH: Yang and Honorio, Information Theoretic Lower Bounds for Feed-Forward "
    "Fully-Connected Deep Networks"
)

INPUT_DIM = Axis("input dimension", 2, 10**6, symbol="p")
DEPTH = Axis("number of hidden layers", 1, 10**6, symbol="d")
RANK = Axis("size of each layer's permutation block", 1, 10**6, symbol="r")
SIGMA = Axis("standard deviation of each layer's noise", 1e-100, 1e100, symbol="σ")
N_SAMPLES = Axis("sample size", 1, 1e300, symbol="n", whole=True)

RANK_FITS = {"rank ≤ input_dim": lambda rank, input_dim: rank <= input_dim}
MODEL = ("input_dim", "depth", "rank", "sigma")


def interval(name: str, method: str) -> Iterator[Variable]:
    """Declare the two limits of the 95% confidence interval of the variable `name`."""
    yield Variable(f"{name}_ci_low", f"lower 95% limit of {name}", method)
    yield Variable(f"{name}_ci_high", f"upper 95% limit of {name}", method)
