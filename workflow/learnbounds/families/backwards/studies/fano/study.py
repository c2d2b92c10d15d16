"""The `fano` study: lower bounds and exact minimax errors for deep networks."""

from typing import Annotated, Any

from learnbounds.engine.declaration.variables import Variable
from learnbounds.engine.decorator import study
from learnbounds.families.backwards.common import keys
from learnbounds.families.backwards.common.keys import MODEL
from learnbounds.support.arrays import Floats, Ints

_CLASS = ("input_dim", "depth", "rank")


def _order(authors: str, year: int, equation: int, dims: tuple[str, ...]) -> Variable:
    long_name = f"log10 of the sufficient sample size of {authors} et al. {year}, order only"
    return Variable(f"log10_n_{authors.lower()}{year}", long_name, f"YH eq. {equation}", dims)


_RECOVERY = (
    Variable("log_class_size", "log of the number of networks, L", "YH eq. 22", _CLASS),
    Variable(
        "kl_max",
        "largest KL divergence between two networks, one sample",
        "learnbounds: 2 kappa, against YH Lemma 3.7",
        MODEL,
    ),
    Variable(
        "kl_isotropic",
        "KL divergence from a network to N(0, sigma^2 I), one sample",
        "learnbounds: exact, for normal distributions",
        MODEL,
    ),
    Variable("kl_isotropic_upper", "upper bound on kl_isotropic", "YH Lemma A.8", MODEL),
    Variable("fano_error", "Fano bound on the chance of a wrong network", "YH eq. 105"),
    Variable(
        "n_recovery",
        "sample size up to which the Fano bound is at least one half",
        "YH Theorems 3.1 and 3.2",
        MODEL,
    ),
    Variable(
        "minimax_error", "exact minimax chance of a wrong mean", "learnbounds: 1 - P(mean right)"
    ),
    Variable(
        "minimax_recovery_error",
        "exact minimax chance of a wrong network",
        "learnbounds: 1 - P(mean right) exp(L' - L)",
    ),
    Variable(
        "log10_n_minimax",
        "log10 of the sample size at which the minimax error is one half",
        "learnbounds: root of minimax_error = 1/2",
        MODEL,
    ),
    _order("Neyshabur", 2015, 28, ("input_dim", "depth")),
    _order("Bartlett", 2017, 29, _CLASS),
    _order("Neyshabur", 2018, 30, _CLASS),
    _order("Golowich", 2018, 31, ("depth", "rank")),
)


@study(
    vectorised=True,
    rule="fano_bounds",
    where=keys.RANK_FITS,
    variables=_RECOVERY,
    headline=("minimax_error", "fano_error", "log10_n_minimax"),
    references=keys.REFERENCES,
)
def fano(
    *,
    input_dim: Annotated[Ints, keys.INPUT_DIM],
    depth: Annotated[Ints, keys.DEPTH],
    rank: Annotated[Ints, keys.RANK],
    sigma: Annotated[Floats, keys.SIGMA.by_default(1)],
    n_samples: Annotated[Floats, keys.N_SAMPLES.by_default(1000)],
) -> dict[str, Floats]:
    """Fano bounds and exact minimax errors for deep networks.

    The networks are Yang and Honorio's hard class G, which `HardClass` describes, and "YH" is
    their paper. Every value is a formula, so nothing is simulated.

    Fano's bound on the chance of a wrong network is 1 − (2n/σ² + log 2)/log|G|. Beside it are the
    distance-Fano bound on the chance of a wrong mean, the exact minimax chances that the two bound,
    and the least excess risk of a wrong mean, which is called the risk gap.
    `log10_risk_gap_simple` is NaN unless p ≥ 3 and r ≤ p/2 + 1, and Lemma A.8 is taken at τ = σ.

    Recovering the mean exactly takes far more samples than classifying well. The paper's lower
    bounds and `log10_n_minimax` are about the first, and `samples_for_excess` is about the second.
    At p = 16, d = 2 and r = 8, they are 1.37·10⁸ samples and about 200.

    The four sizes that are named after authors are sufficient for a small generalization gap, up to
    unknown constants. They predict no learner's excess risk.

    Examples
    --------
    >>> from learnbounds import fano_bounds
    >>> cube = fano_bounds(input_dim=16, depth=2, rank=8)
    >>> f"{cube.n_excess_risk.item():.3g} {10 ** cube.log10_n_minimax.item():.3g}"
    '5.08 1.37e+08'
    """
    from learnbounds.families.backwards.theory.fano import recovery_variables

    return recovery_variables(input_dim, depth, rank, sigma, n_samples)


@fano.closed_form(
    Variable(
        "log_mean_count",
        "log of the number of distinct means, L'",
        "YH eq. 130",
        ("input_dim", "rank"),
    ),
    Variable(
        "distance_fano_error",
        "distance-Fano bound on the chance of a wrong mean",
        "YH eq. 130",
        ("input_dim", "rank", "sigma", "n_samples"),
    ),
    Variable(
        "tight_fano_error",
        "tightened Fano bound on the chance of a wrong mean",
        "learnbounds: max(0, 1 - (n kappa/2 + log 2)/L')",
        (*MODEL, "n_samples"),
    ),
    Variable(
        "n_excess_risk",
        "sample size up to which the distance-Fano bound is at least one half",
        "YH Theorems 3.3 and 3.4",
        ("input_dim", "rank", "sigma"),
    ),
    Variable("true_risk", "risk of classifying with the true mean", "YH eq. 113"),
    Variable("bayes_risk", "risk of the best classifier", "learnbounds: Phi(-sqrt(kappa))"),
    Variable(
        "log10_risk_gap",
        "log10 of the claimed least excess risk of a wrong mean",
        "YH eq. 13 to 15, Lemma A.13",
    ),
    Variable("log10_risk_gap_linear", "log10 of the linearised risk gap", "YH eq. 132"),
    Variable("log10_risk_gap_simple", "log10 of the simplified risk gap", "YH eq. 134"),
    Variable(
        "log10_risk_gap_true",
        "log10 of the true least excess risk of a wrong mean",
        "learnbounds: the cheaper of a sign flip and a swap",
    ),
    dims=MODEL,
    rule="distance_fano_bounds",
)
def excess_risk(**axes: Any) -> dict[str, Floats]:
    from learnbounds.families.backwards.theory.fano import excess_risk_variables

    return excess_risk_variables(**axes)
