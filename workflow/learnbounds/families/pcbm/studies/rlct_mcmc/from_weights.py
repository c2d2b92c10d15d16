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
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.support.arguments import plain_seed, true_weights, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# A singular value s counts in full once t·s² is past this, and not at all when it is below 1.
_RESOLVED = 1e4
# The prior pulls the weights off the truth, which adds about pull²/(2t) to the estimate.
_MAX_PULL_BIAS = 0.05


class _SampledFields(NamedTuple):
    rlct_estimate: float
    rlct_estimate_se: float
    ess: float
    rhat: float
    converged: bool


class SampledCoefficient(_SampledFields):
    """t·E[K]/2 and its diagnostics, named as in the `rlct_mcmc` cube.

    It unpacks as (`rlct_estimate`, `rlct_estimate_se`, `ess`, `rhat`, `converged`). `rhat_rank`
    and `near_limit` are attributes only.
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
        t. A singular value of the truth that is far below 1/√t acts as 0. So the default is 10⁸, or
        as much more as the smallest needs, and a truth that needs more than float64 has is refused.

    Examples
    --------
    Here the second concept repeats the first, so λ is 3.5 where a generic truth has 4:

    >>> result = estimate_rlct_from_weights([[1, 1]], [[1, 0, 0], [1, 0, 0]], concept_dim=2)
    >>> round(result.rlct_estimate, 1), result.converged
    (3.5, True)
    """
    from learnbounds.families.pcbm.studies.rlct_mcmc.simulate import anneal_and_sample

    a, b, concepts = true_weights(a, b, concept_dim)
    (outputs, hidden), inputs = a.shape, b.shape[1]
    shape = {
        "input_dim": whole("the number of columns of b", inputs, 1, MAX_WIDTH),
        "output_dim": whole("the number of rows of a", outputs, 1, MAX_WIDTH),
        "tacit_dim": hidden - concepts,
        "concept_dim": concepts,
        "true_rank": 0,
    }
    usual = rlct_mcmc.keys["inverse_temperature"].default
    settings = {
        "sweeps": sweeps,
        "chains": chains,
        "inverse_temperature": usual if inverse_temperature is None else inverse_temperature,
        "prior_sd": prior_sd,
    }
    cell = parse_cell(rlct_mcmc, shape | settings)
    seed = whole("seed", plain_seed(seed), 0, 2**63 - 1)
    rng = random_stream(seed, "given truth", *shape.values())
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        truth = np.vstack([a @ b, b[hidden - concepts :]])
    _check_scale(truth, cell)
    spectrum = _spectrum(truth, np.abs(a) @ np.abs(b), cell)
    if inverse_temperature is None:
        cell["inverse_temperature"] = _default_temperature(spectrum, cell)
    values = anneal_and_sample(
        truth, hidden - concepts, concepts, rng, *(cell[k] for k in settings)
    )
    checks = (*rlct_mcmc.checks, *_scale_checks(spectrum, cell))
    failed = [check for check in checks if check.fails(cell | values)]
    for check in failed:
        logging.getLogger("learnbounds").warning("estimate_rlct_from_weights: %s", check)
    rhat_rank, flags = values.pop("rhat_rank"), {check.flag for check in failed}
    result = SampledCoefficient(**values, converged="converged" not in flags)
    result.rhat_rank, result.near_limit = rhat_rank, "near_limit" not in flags
    return result


def _check_scale(truth: Floats, cell: Cells) -> None:
    if not np.abs(truth).max() < 1e100:
        raise InputError("a, b: the weights are too large to sample; scale them down")
    norm = float(np.linalg.norm(truth, 2))
    try:
        check_precision("inverse_temperature", cell, norm)
    except ValueError as error:
        raise InputError(
            f"a, b: with a truth of norm {norm:.3g}, {error}, or scale the weights down"
        ) from None


class _Spectrum(NamedTuple):
    """The singular values that are above rounding. λ depends on these two ranks."""

    whole_map: Floats
    concepts: Floats

    @property
    def needed_temperature(self) -> float:
        """The least t at which every one counts in full."""
        smallest = np.concatenate([self.whole_map, self.concepts]).min(initial=np.inf)
        with np.errstate(over="ignore", divide="ignore"):
            return float(_RESOLVED / smallest**2)


def _spectrum(truth: Floats, term_sizes: Floats, cell: Cells) -> _Spectrum:
    """`term_sizes` are |A⁰|·|B⁰|, which set the rounding of a product that cancels."""
    whole_map, concepts = np.linalg.svdvals(truth), np.linalg.svdvals(truth[cell["output_dim"] :])
    scale = max(whole_map[0], term_sizes.max())
    rounding = 32 * widest_layer(cell) * np.finfo(np.float64).eps * scale
    return _Spectrum(whole_map[whole_map > rounding], concepts[concepts > rounding])


def _default_temperature(spectrum: _Spectrum, cell: Cells) -> float:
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
    """Whether t is too low for this truth."""
    t = cell["inverse_temperature"]
    pull = (len(spectrum.whole_map) + (spectrum.concepts**2).sum()) / cell["prior_sd"] ** 4
    return Check(
        f"a singular value of the truth is below {(_RESOLVED / t) ** 0.5:.2g}, so the estimate may "
        "be that of a lower rank",
        "raise inverse_temperature or scale the weights up",
        lambda _: t < spectrum.needed_temperature,
        "near_limit",
    ), Check(
        "the truth lies far out in the prior, so the estimate is too high",
        "raise inverse_temperature or prior_sd",
        lambda _: pull / (2 * t) > _MAX_PULL_BIAS,
        "near_limit",
    )
