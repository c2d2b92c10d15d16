"""The finding of `fano`, and the claims that its cube tests."""

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import count, largest_cell
from learnbounds.engine.statements.claim import Claim, Comparison
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import quoted, quoted_power
from learnbounds.families.backwards.common.symbols import MEANINGS, SYMBOLS
from learnbounds.support.wording import counted

_BOUND = "bound of Theorem 3.3"


def findings(cube: xr.Dataset) -> Finding:
    # Imported late, since SciPy's optimisers would slow the job that only checks the claims.
    from learnbounds.families.backwards.simulation.decoder_need import samples_for_excess

    needed = cube.log10_n_minimax
    hardest_cell = largest_cell(needed)
    easiest = _numbers(cube.sel(largest_cell(-needed)))
    hardest = _numbers(cube.sel(hardest_cell))
    decoder = samples_for_excess(*(hardest_cell[axis] for axis in SYMBOLS))
    if decoder.log10_n_for_excess == 0:
        samples = "one sample"
    else:
        samples = f"about {quoted_power(decoder.log10_n_for_excess, digits=2)} samples"
    return Finding(
        f"Finding a deep network's mean takes up to {hardest['samples needed']} "
        f"samples, where Yang and Honorio's lower bound asks for {hardest[_BOUND]}.",
        [
            f"The numbers are exact, for {counted(count(needed), 'network')} of Yang and Honorio's "
            "hard class, in which noisy linear layers turn a label into the data.",
            "That many samples give an even chance of finding the exact mean, however little risk "
            "a wrong mean would add.",
            f"In the hardest network, a mean excess risk of {decoder.target_excess:g} takes the "
            f"same decoder {samples}, by simulation.",
        ],
        [{"network": row, "easiest": easiest[row], "hardest": hardest[row]} for row in hardest],
        MEANINGS,
    )


def _numbers(network: xr.Dataset) -> dict[str, str]:
    """Return one network's column of the finding's table."""
    return {
        r"$p, d, r, \sigma$": ", ".join(quoted(network[axis], digits=7) for axis in SYMBOLS),
        "samples needed": quoted_power(network.log10_n_minimax),
        _BOUND: quoted(network.n_excess_risk),
        "least cost of a wrong mean": quoted_power(network.log10_risk_gap_true),
    }


def half_up_to(cube: xr.Dataset, threshold: str) -> xr.DataArray:
    """One half at the sample sizes that a theorem covers, and NaN at the others."""
    half: xr.DataArray = xr.where(cube.n_samples <= cube[threshold], 0.5, np.nan)
    return half


NEAR_FULL_RANK = {
    "the rank is the full width, or one less at depth 1": lambda cube: (
        (cube["rank"] == cube.input_dim)
        | ((cube["rank"] == cube.input_dim - 1) & (cube.depth == 1))
    )
}


def _positive(bound: xr.DataArray) -> xr.DataArray:
    """Leave out the cells where a lower bound is 0, since those cannot fail and test nothing."""
    return bound.where(bound > 0)


def _log10(values: xr.DataArray) -> xr.DataArray:
    logs: xr.DataArray = xr.apply_ufunc(np.log10, _positive(values))
    return logs


CLAIMS = (
    Claim(
        "Theorem 3.1 and Theorem 3.2",
        "YH",
        "With n <= n_recovery, every decoder misses the network at least half the time",
        "probability",
        lambda cube: Comparison(half_up_to(cube, "n_recovery"), cube.minimax_recovery_error),
    ),
    Claim(
        "Theorem 3.3 and Theorem 3.4",
        "YH",
        "With n <= n_excess_risk, every decoder into the class has an excess risk of at least the "
        "true gap at least half the time",
        "probability",
        lambda cube: Comparison(half_up_to(cube, "n_excess_risk"), cube.minimax_error),
    ),
    Claim(
        "Theorem 3.3 (threshold)",
        "YH",
        "n_excess_risk is at most the n at which the minimax error is one half",
        "powers of ten",
        lambda cube: Comparison(_log10(cube.n_excess_risk), cube.log10_n_minimax),
    ),
    Claim(
        "Lemma 3.7",
        "YH",
        "The KL divergence between two networks is at most 2/sigma^2",
        "powers of ten",
        lambda cube: Comparison(_log10(cube.kl_max), _log10(2 / cube.sigma**2)),
    ),
    Claim(
        "Lemma 3.8 (eq. 130)",
        "YH",
        "distance_fano_error is at most the minimax chance of a wrong mean",
        "probability",
        lambda cube: Comparison(_positive(cube.distance_fano_error), cube.minimax_error),
    ),
    Claim(
        "Lemma A.8",
        "YH",
        "The bound, summed over all singular values, is at least kl_isotropic",
        "nats",
        lambda cube: Comparison(cube.kl_isotropic, cube.kl_isotropic_upper),
    ),
    Claim(
        "Theorem A.9 (eq. 105)",
        "YH",
        "fano_error is at most the minimax chance of a wrong network",
        "probability",
        lambda cube: Comparison(_positive(cube.fano_error), cube.minimax_recovery_error),
    ),
    Claim(
        "Lemma A.13",
        "YH",
        "Every wrong mean has an excess risk of at least (erf c1 - erf c0)/2",
        "powers of ten",
        lambda cube: Comparison(cube.log10_risk_gap, cube.log10_risk_gap_true),
        NEAR_FULL_RANK,
    ),
    Claim(
        "Eq. 134",
        "YH",
        "The simplified gap is at most the linearised gap of eq. 132",
        "powers of ten",
        lambda cube: Comparison(cube.log10_risk_gap_simple, cube.log10_risk_gap_linear),
    ),
    Claim(
        "Tight Fano bound",
        "learnbounds",
        "tight_fano_error is at most the minimax chance of a wrong mean",
        "probability",
        lambda cube: Comparison(_positive(cube.tight_fano_error), cube.minimax_error),
    ),
)
