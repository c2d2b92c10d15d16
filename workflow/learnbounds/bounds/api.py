"""`class_bounds`: Fano's and Le Cam's bounds for a user's class, beside the true error."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import xarray as xr

from learnbounds.bounds.answers import (
    Answers,
    ExactAnswers,
    anywhere_within_radius,
    within_excess,
    within_radius,
)
from learnbounds.bounds.distances import distance_table, metric_violation
from learnbounds.bounds.experiment import NetworkClass
from learnbounds.bounds.members import Family, is_linear, listed, network_moments
from learnbounds.bounds.result import bounds_dataset
from learnbounds.bounds.sampled import SampledClass
from learnbounds.bounds.worst import WorstSearch
from learnbounds.engine.axes.kinds import Number
from learnbounds.engine.section import SampleSizes, Seed, StrictModel
from learnbounds.families.backwards.theory.hard_class import HardClass
from learnbounds.samplers.progress import progress_bar
from learnbounds.support.arguments import plain_seed
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Standard errors that sampling never gives, at however many sample sizes.
_CLEAR = 6
_LOG = logging.getLogger("learnbounds")


class _Arguments(StrictModel):
    n_samples: SampleSizes
    excess: Annotated[float, Number(0, 1)] | None
    trials: Annotated[int, Number(2, 10**7, whole=True)]
    seed: Seed
    radius: Annotated[float, Number(0, 1e300)] | None
    level: Annotated[float, Number(1e-12, 1)]


def class_bounds(
    networks: Any,
    n_samples: Any = 1000,
    excess: float | None = None,
    trials: int = 10_000,
    seed: int | np.random.Generator = 0,
    *,
    distance: Any = None,
    radius: float | None = None,
    representatives: Any = None,
    level: float = 0.5,
    progress: bool = True,
) -> xr.Dataset:
    """Lower bounds on the minimax error of a finite class, and simulated values that bracket it.

    Fano's bound is 1 − (I + log 2)/log(|G|/N_max), where N_max is the most truths that one answer
    serves. Le Cam's is (1 − TV)/2 for two truths that no answer serves both of. With
    `radius` or `excess`, these and `bayes_error` hold only for answers that are members.

    Parameters
    ----------
    networks : iterable
        The class G, of up to 20,000 members. Each is a `BackwardsNetwork`, one of SciPy's
        distributions, or has `sample(n, rng)` and `log_prob(rows)`, and perhaps
        `kl_divergence(other)`. If the iterable has a `log_prob(rows)` too, with a column for each
        member, it scores them all. A SciPy distribution with vectors for parameters is a class.
    n_samples : number, list or range
        n, written as an axis of the config file.
    excess : float, optional
        By default an answer must be the truth itself. Given ε, any member will do whose mean
        classifies the truth's data with a risk at most ε above that of the truth's own mean.
    trials : int
        The data sets drawn for each simulated value. The search for the worst truth draws up to
        ten times as many.
    seed : int or Generator
        With the other arguments, this decides every simulated value. From a generator, such as a
        study's `rng`, a number is drawn, which the result has as its attribute `seed`.
    distance : matrix or function of two members, optional
    radius : float, optional
        Given both, any member will do that is at most `radius` from the truth. The result then
        has `any_answer_error`, a lower bound for estimators that may answer anything. It takes the
        distance to be a metric on all answers, and is NaN if the members show that it is none.
    representatives : list of int, optional
        For a symmetric class, the index of one member of each kind. Only these are searched for
        the worst truth, which makes `worst_error` more precise. A `HardClass` needs none. An empty
        list spares the search, and leaves `worst_error` NaN.
    level : float
        The error whose crossing is reported. Le Cam's bound is never above one half.
    progress : bool
        Whether a call that lasts over three seconds shows a bar.

    Returns
    -------
    xarray.Dataset
        Along `n_samples`, the bounds `fano_error`, `information_fano_error` and `le_cam_error`,
        and the bracket `bayes_error` ≤ minimax error ≤ `worst_error`. `n_fano`, `n_bayes` and so
        on are where each falls to `level`. A value is exact unless it has a `<name>_se`. That
        of `worst_error` covers every member that may be worse than `worst_member`, and both are
        NaN if `trials` are too few to try each member.

    Examples
    --------
    >>> from scipy import stats
    >>> bounds = class_bounds([stats.norm(0), stats.norm(1)], n_samples=[1, 16])
    >>> bounds.bayes_error.round(2).values.tolist()
    [0.31, 0.02]
    """
    seed = plain_seed(seed)
    given = _Arguments.parse({k: v for k, v in locals().items() if k in _Arguments.model_fields})
    if (distance is None) != (radius is None):
        raise InputError("distance and radius: give both, or neither")
    members, score_all = listed(networks)
    sizes = np.array(given.n_samples, dtype=np.float64)
    moments = network_moments(members) if all(map(is_linear, members)) else None
    simulation: NetworkClass | SampledClass
    if moments:
        simulation = NetworkClass(*moments, sizes, given.trials, given.seed)
    else:
        simulation = SampledClass(Family(members, score_all), sizes, given.trials, given.seed)
    suspects = _suspects(networks, len(members), distance, representatives)
    search = WorstSearch(suspects, given.trials, simulation.always_searched)

    answers: Answers = ExactAnswers()
    any_answers = None
    if given.excess is not None:
        if not moments or distance is not None:
            raise InputError(
                "excess: it is for linear BackwardsNetworks with no distance; give distance and "
                "radius in its place"
            )
        answers = within_excess(*moments, given.excess)
    elif given.radius is not None:
        distances = distance_table(members, distance)
        answers = within_radius(distances, given.radius)
        any_answers = _any_answers(distances, given.radius)
    if not search.is_affordable:
        _LOG.warning(
            "class_bounds: worst_error is NaN, since every member must be tried as the truth; give "
            "trials of %d or more, or the representatives of a symmetric class",
            search.least_trials,
        )

    work = simulation.work(search) + (simulation.work(None) if any_answers else 0)
    with progress_bar(
        progress,
        total=work,
        bar_format="class_bounds: {percentage:3.0f}%|{bar}| {elapsed}, about {remaining} more",
    ) as bar:

        def advance(done: float) -> None:
            bar.update(min(done, work - bar.n))

        curves = simulation.curves(answers, search, advance)
        if any_answers:
            curves |= _best_lower_bound(simulation.curves(any_answers, None, advance))
        elif given.radius is not None:
            unknown = np.full(len(sizes), np.nan)
            curves |= {"any_answer_error": unknown, "any_answer_error_se": unknown}
        advance(work)

    if representatives is not None:
        _check_representatives(curves)
    counts = {"class_size": len(members), "largest_neighborhood": answers.most_served}
    arguments = given.model_dump(exclude={"n_samples"}, exclude_none=True)
    return bounds_dataset(sizes, curves, simulation.mean_kl | counts, arguments)


def _suspects(networks: Any, size: int, distance: Any, representatives: Any) -> Ints:
    """The members among which the worst truth is."""
    if representatives is not None:
        indices = np.asarray(representatives)
        is_whole = indices.dtype.kind in "iu" or not indices.size
        if not (is_whole and ((indices >= 0) & (indices < size)).all()):
            raise InputError(f"representatives: give a list of indices from 0 to {size - 1}")
        return np.unique(indices).astype(np.int64)
    # Reordering the head's outputs and flipping signs takes any member of the hard class to any
    # other. It keeps the noise, the risks and the class's own distance.
    is_symmetric = type(networks) is HardClass and (
        distance is None or (callable(distance) and distance == networks.distance)
    )
    return np.arange(1 if is_symmetric else size)


def _any_answers(distances: Any, radius: float) -> Answers | None:
    if violation := metric_violation(distances, radius):
        _LOG.warning(
            "class_bounds: any_answer_error is NaN, since distance is no metric: %s. If it is a "
            "square, give the roots of distance and radius",
            violation,
        )
        return None
    return anywhere_within_radius(distances, radius)


def _best_lower_bound(curves: Mapping[str, Floats]) -> dict[str, Floats]:
    """Fano's bounds are never the best, since they bound the Bayes error itself."""
    is_le_cams = curves["le_cam_error"] > curves["bayes_error"]
    le_cam_se = curves.get("le_cam_error_se", 0)
    return {
        "any_answer_error": np.maximum(curves["le_cam_error"], curves["bayes_error"]),
        "any_answer_error_se": np.where(is_le_cams, le_cam_se, curves["bayes_error_se"]),
    }


def _check_representatives(curves: Mapping[str, Floats]) -> None:
    noise = np.hypot(curves["bayes_error_se"], curves["worst_error_se"])
    if (curves["bayes_error"] - curves["worst_error"] > _CLEAR * noise).any():
        raise InputError(
            "representatives: the average member fails more often than any of them, so they do "
            "not stand for the class; give one of each kind, or leave the argument out"
        )
