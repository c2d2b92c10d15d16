"""The `rlct_mcmc` estimate for one truth that the user gives as matrices."""

import logging
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.engine.axes.keys import Cells
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.library import checked_keywords
from learnbounds.engine.randomness.streams import random_stream
from learnbounds.engine.sweeps.parsing import parse_cell
from learnbounds.families.pcbm.common.sampling import MAX_WIDTH, check_precision, widest_layer
from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc
from learnbounds.families.pcbm.theory.coefficients import ROUNDING_EPSILONS
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.support.arguments import plain_seed, true_weights, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# A singular value s counts in full once t·s² is past this, and not at all when t·s² is below 1.
_RESOLVED_ENERGY = 1e4
# The prior pulls the weights off the truth. An estimate that this raises by more is flagged.
_MAX_PRIOR_BIAS = 0.05
# Entries of the true map past this would overflow when they are squared and multiplied by t.
_MAX_ENTRY = 1e100
_MAX_SEED = 2**63 - 1


class _SampledFields(NamedTuple):
    rlct_estimate: float
    rlct_estimate_se: float
    ess: float
    rhat: float
    converged: bool


class SampledCoefficient(_SampledFields):
    """A learning coefficient that was sampled at given weights, with its diagnostics.

    It unpacks as (`rlct_estimate`, `rlct_estimate_se`, `ess`, `rhat`, `converged`). `rhat_rank`
    and `near_limit` are attributes only.

    Attributes
    ----------
    rlct_estimate, rlct_estimate_se
        The mean of tK/2, and its standard error, which covers sampling noise alone.
    ess
        The effective number of draws of K, over all chains.
    rhat, rhat_rank
        Split R̂, and its rank-normalised, folded form. Both are near 1 if the chains agree.
    converged
        Whether the chains pass the checks of `estimate_rlct`. If not, raise `sweeps`.
    near_limit
        Whether t is large enough, for this truth and prior, that the estimate is close to λ.
    """

    rhat_rank: float = math.nan
    near_limit: bool | None = None

    def __repr__(self) -> str:
        others = f"rhat_rank={self.rhat_rank}, near_limit={self.near_limit}"
        return f"{super().__repr__().removesuffix(')')}, {others})"


@checked_keywords
def estimate_rlct_from_weights(
    a: ArrayLike,
    b: ArrayLike,
    concept_dim: int,
    *,
    seed: int | np.random.Generator = 0,
    sweeps: int = 5000,
    chains: int = 8,
    inverse_temperature: float | None = None,
    prior_sd: float = 1,
) -> SampledCoefficient:
    """The learning coefficient at the truth A⁰ = `a` (M×H) and B⁰ = `b` (H×N), by sampling.

    The estimate is t·E[K]/2, as in `estimate_rlct`, and `pcbm_rlct_from_weights` gives the exact
    value. A warning is logged if the chains have not converged, and if the t or the prior that you
    give leaves them far from the limit.

    Parameters
    ----------
    a, b
        The true weights.
    concept_dim
        H₂. The last H₂ hidden units are the concepts.
    seed, sweeps, chains, prior_sd
        As in `estimate_rlct`, one value each.
    inverse_temperature
        t. A singular value s of the truth counts in full once t·s² is 10⁴, and acts as 0 if it is
        far below 1/√t. So the default is 10⁸, or as much more as the smallest one needs. A truth
        that needs more than float64 can sample is refused.

    Examples
    --------
    Here the second concept repeats the first, so λ is 3.5 where a generic truth has 4:

    >>> result = estimate_rlct_from_weights([[1, 1]], [[1, 0, 0], [1, 0, 0]], concept_dim=2)
    >>> round(result.rlct_estimate, 1), result.converged
    (3.5, True)
    """
    from learnbounds.families.pcbm.studies.rlct_mcmc.simulate import anneal_and_sample

    a, b, concepts = true_weights(a, b, concept_dim)
    outputs, hidden = a.shape
    inputs = b.shape[1]
    tacit = hidden - concepts
    shape = {
        "input_dim": whole("the number of columns of b", inputs, 1, MAX_WIDTH),
        "output_dim": whole("the number of rows of a", outputs, 1, MAX_WIDTH),
        "tacit_dim": tacit,
        "concept_dim": concepts,
        "true_rank": 0,
    }
    usual_t = rlct_mcmc.keys["inverse_temperature"].default
    settings = {
        "sweeps": sweeps,
        "chains": chains,
        "inverse_temperature": usual_t if inverse_temperature is None else inverse_temperature,
        "prior_sd": prior_sd,
    }
    cell = parse_cell(rlct_mcmc, shape | settings)
    seed = whole("seed", plain_seed(seed), 0, _MAX_SEED)
    rng = random_stream(seed, "given truth", *shape.values())
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        truth = np.vstack([a @ b, b[tacit:]])
    _check_scale(truth, cell)
    spectrum = _spectrum(truth, np.abs(a) @ np.abs(b), cell)
    if inverse_temperature is None:
        cell["inverse_temperature"] = _default_temperature(spectrum, cell)
    values = anneal_and_sample(truth, tacit, concepts, rng, **{key: cell[key] for key in settings})
    checks = (*rlct_mcmc.checks, *_scale_checks(spectrum, cell))
    failed = [check for check in checks if check.fails(cell | values)]
    for check in failed:
        logging.getLogger("learnbounds").warning("estimate_rlct_from_weights: %s", check)
    return _result(values, failed)


def _result(values: dict[str, float], failed: list[Check]) -> SampledCoefficient:
    cleared_flags = {check.flag for check in failed}
    result = SampledCoefficient(
        rlct_estimate=values["rlct_estimate"],
        rlct_estimate_se=values["rlct_estimate_se"],
        ess=values["ess"],
        rhat=values["rhat"],
        converged="converged" not in cleared_flags,
    )
    result.rhat_rank = values["rhat_rank"]
    result.near_limit = "near_limit" not in cleared_flags
    return result


def _check_scale(truth: Floats, cell: Cells) -> None:
    """Refuse a truth that is too large for float64 at the cell's t."""
    if not np.abs(truth).max() < _MAX_ENTRY:
        raise InputError("a, b: the weights are too large to sample; scale them down")
    norm = float(np.linalg.norm(truth, 2))
    try:
        check_precision("inverse_temperature", cell, norm)
    except ValueError as error:
        raise InputError(
            f"a, b: with a truth of norm {norm:.3g}, {error}, or scale the weights down"
        ) from None


class _Spectrum(NamedTuple):
    """The singular values of the whole true map and of its concepts' part, which decide λ.

    Those that are no larger than rounding error are left out.
    """

    whole_map: Floats
    concepts: Floats

    @property
    def needed_temperature(self) -> float:
        """The least t at which every one counts in full."""
        smallest = np.concatenate([self.whole_map, self.concepts]).min(initial=np.inf)
        with np.errstate(over="ignore", divide="ignore"):
            return float(_RESOLVED_ENERGY / smallest**2)


def _spectrum(truth: Floats, term_sizes: Floats, cell: Cells) -> _Spectrum:
    """`term_sizes` are |A⁰|·|B⁰|, which set the rounding of a product that cancels."""
    whole_map = np.linalg.svdvals(truth)
    concepts = np.linalg.svdvals(truth[cell["output_dim"] :])
    scale = max(whole_map.max(), term_sizes.max())
    rounding = ROUNDING_EPSILONS * widest_layer(cell) * np.finfo(np.float64).eps * scale
    return _Spectrum(whole_map[whole_map > rounding], concepts[concepts > rounding])


def _default_temperature(spectrum: _Spectrum, cell: Cells) -> float:
    """The usual t, or as much more as the smallest singular value needs."""
    needed = max(float(cell["inverse_temperature"]), spectrum.needed_temperature)
    try:
        raised = parse_cell(rlct_mcmc, {**cell, "inverse_temperature": needed})
        check_precision("inverse_temperature", raised, spectrum.whole_map.max(initial=0))
    except ValueError:
        raise InputError(
            f"a, b: the truth's smallest singular value needs t = {needed:.1g}, which is past what "
            "float64 can sample. If it counts, rescale the weights or use pcbm_rlct_from_weights. "
            "If it stands for 0, give inverse_temperature=1e8"
        ) from None
    return needed


def _scale_checks(spectrum: _Spectrum, cell: Cells) -> tuple[Check, Check]:
    """The checks of whether t is too low for this particular truth."""
    t = cell["inverse_temperature"]
    least_resolved = (_RESOLVED_ENERGY / t) ** 0.5
    lower_rank = Check(
        f"a singular value of the truth is below {least_resolved:.2g}, so the estimate may be that "
        "of a lower rank",
        "raise inverse_temperature or scale the weights up",
        lambda _: t < spectrum.needed_temperature,
        flag="near_limit",
    )
    # The prior's pull adds about pull²/(2t) to the estimate.
    squared_pull = (len(spectrum.whole_map) + (spectrum.concepts**2).sum()) / cell["prior_sd"] ** 4
    far_out = Check(
        "the truth lies far out in the prior, so the estimate is too high",
        "raise inverse_temperature or prior_sd",
        lambda _: squared_pull / (2 * t) > _MAX_PRIOR_BIAS,
        flag="near_limit",
    )
    return lower_rank, far_out
