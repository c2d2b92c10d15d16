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
from learnbounds.bounds.members import Family, is_linear, list_members, network_moments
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

# Chance never gives a difference of this many standard errors, at however many sample sizes.
_SIGNIFICANT_ERRORS = 6
_LOG = logging.getLogger("learnbounds")


class _BoundsArguments(StrictModel):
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

    One member of the class G, the *truth*, generates n samples, and an estimator *answers* with its
    guess. An answer *serves* a truth if it counts as correct for it, and N_max is the most truths
    that one answer serves. The result has Fano's and Le Cam's lower bounds on the chance of
    failure. It also has `bayes_error` ≤ minimax error ≤ `worst_error`, which shows how loose those
    bounds are.

    With `radius` or `excess`, Fano's bounds, Le Cam's and `bayes_error` hold only for estimators
    that answer with a member. Another estimator can do better: if the means are 20 unit vectors
    and the radius is 1.1, the answer 0 never fails. Use `any_answer_error` for those.

    Parameters
    ----------
    networks : iterable
        The class G, of up to 20,000 members. See "Members" below.
    n_samples : number, list or range
        n, written as an axis of the config file.
    excess : float, optional
        For linear networks only. By default an answer must be the truth itself, and another entry
        of the list is wrong even if it has the same distribution. Given ε, a member is correct if
        its mean classifies the truth's data with a risk at most ε above that of the truth's own
        mean. A mean of 0 has the risk 1, as in Yang and Honorio's eq. 12.
    trials : int
        The number of data sets drawn for each simulated value. The search for the worst truth draws
        up to ten times as many.
    seed : int or Generator
        With the other arguments, this decides every simulated value. From a generator, such as a
        study's `rng`, a number is drawn, which the result has as its attribute `seed`.
    distance : matrix or function of two members, optional
        A matrix has a row for each truth. A function is allowed for up to 3,000 members.
    radius : float, optional
        Given both `distance` and `radius`, a member is correct if it is at most `radius` from the
        truth, and the result has `any_answer_error` too.
    representatives : list of int, optional
        For a symmetric class, the index of one member of each kind. Only these are searched for
        the worst truth, which makes `worst_error` more precise. The symmetry is your claim, though
        it is refused if `bayes_error` clearly contradicts it. A `HardClass` needs none. An empty
        list skips the search, and leaves `worst_error` NaN.
    level : float
        The error at which `n_fano`, `n_bayes` and so on are read. Le Cam's bound is never above
        one half.
    progress : bool
        Whether a call that lasts over three seconds shows a bar.

    Returns
    -------
    xarray.Dataset
        Its one dimension is `n_samples`. A value is exact unless it has a standard error,
        `<name>_se`. That of a failure rate is never below 1/`trials`, since rarer failures go
        unseen.

        - `fano_error`: max(0, 1 − (n·`mean_kl` + log 2)/log(|G|/N_max)). This is Fano's bound, or
          Duchi and Wainwright's if N_max > 1.
        - `information_fano_error`: the same with `mutual_information` in place of n·`mean_kl`. Its
          gap to `fano_error` is the loss from bounding the information by pairwise divergences.
          Its gap to `bayes_error` is the loss in Fano's inequality itself.
        - `le_cam_error`: (1 − TV)/2, where TV is the total variation distance between the n
          samples of two close truths that share no answer.
        - `bayes_error`: the failure rate of the Bayes rule when the truth is uniform. That rule
          gives the answer that serves the most posterior mass. This is a lower bound.
        - `any_answer_error`: with a `radius`, a lower bound for every estimator.
        - `worst_error`: the failure rate of the Bayes rule at its worst truth, whose index is
          `worst_member`. This is an upper bound, within its standard error.
        - `n_fano`, `n_information_fano`, `n_le_cam`, `n_bayes`, `n_any_answer`, `n_worst`: the n
          at which each error falls to `level`. All but the first are interpolated, and are NaN
          unless `n_samples` brackets them.
        - `mutual_information`: E[log p(data | truth)/p(data)] in nats, by simulation.
        - `mean_kl`: the KL divergence of one sample, averaged over all |G|² ordered pairs. If it is
          infinite, `fano_error` is 0 and the other values still hold.
        - `class_size`, `largest_neighborhood`: |G| and N_max.

    Notes
    -----
    **Members.** A member is one of the following.

    - A SciPy distribution, such as `stats.norm(0, 1)` or `stats.Normal(mu=0)`. A class of normal
      ones has an exact `mean_kl`.
    - An object with `sample(n, rng)` and `log_prob(rows)`, which work on NumPy arrays. `log_prob`
      gives one log density a row, with its normalizing constant, and −∞ outside the support. A
      `kl_divergence(other)` is used if there is one; past 500 members, on random pairs. PyTorch's
      distributions must be wrapped in this way, since they draw from a generator of their own.
    - A `BackwardsNetwork`. Members may differ in depth, hidden widths and noise, but not in output
      width. A subclass that changes the distribution must define both `sample` and `log_prob`.

    In place of the list, you may give one SciPy distribution with vectors for parameters: a frozen
    univariate one, a `stats.Normal`, `Uniform` or `Binomial`, or a `stats.poisson_binom` with a row
    of chances for each member. If a list has a `log_prob(rows)` of its own, with a column for each
    member, that scores them all at once, which makes 10,000 members practical. A `log_prob` that
    has the wrong shape, is NaN or disagrees with `sample` is refused, and so is a KL formula that
    is clearly too low.

    If a likelihood is intractable because of hidden variables, let the members reveal them in their
    samples. More data cannot hurt, so every lower bound then still holds, but `worst_error` is no
    longer an upper bound for the original class.

    **Any answer.** Under a metric, the truths that one answer serves lie within twice the radius
    of each other. `any_answer_error` is therefore the larger of `bayes_error` at twice the radius,
    and Le Cam's bound for two truths that are further apart than that. `distance` must be a metric
    on all possible answers, though distinct ones may be 0 apart. If the members show that it is
    not, `any_answer_error` is NaN, with a warning. They cannot always show it, and past 464 members
    only triangles through near neighbours are tested. For a squared distance, give its square root
    and that of the radius.

    **The worst truth.** Every member is tried as the truth, and `worst_error_se` covers those that
    were not ruled out. The minimax error exceeds `worst_error` by two standard errors at most about
    2 times in 100. Two standard errors of `n_worst` likewise reach the n at which that upper limit
    falls to `level`, and `n_worst` is NaN if `n_samples` does not go so far. Members that are about
    equally hard share the search, which widens the error: at the default `trials`, to about 0.013
    for 20 members, 0.03 for 100 and 0.08 for 500. `worst_error` is NaN, with a warning, for a class
    of over 0.31 × `trials` members that also has over 100, or over 2,500 linear networks.

    **Limits.** A call may draw 10¹⁰ rows and compute 10¹² scores. The search for the worst truth
    can take four times as many again. Memory does not grow with n or `trials`. Linear networks
    take a faster route, whose cost does not grow with n. They need an output width p ≤ 500 and
    members × (p + 1)² ≤ 10⁷, which takes under 1 GiB. An n that would tell rounding errors apart,
    past about 10²⁴, is refused. A trial costs |G|·p² operations, or |G|·p if all members share one
    covariance, and a large `excess` adds up to |G|².

    Examples
    --------
    >>> from scipy import stats
    >>> bounds = class_bounds([stats.norm(0), stats.norm(1)], n_samples=[1, 16])
    >>> bounds.bayes_error.round(2).values.tolist()
    [0.31, 0.02]
    """
    given = _BoundsArguments.parse(
        {
            "n_samples": n_samples,
            "excess": excess,
            "trials": trials,
            "seed": plain_seed(seed),
            "radius": radius,
            "level": level,
        }
    )
    if (distance is None) != (radius is None):
        raise InputError("distance and radius: give both, or neither")
    members, score_all = list_members(networks)
    sizes = np.array(given.n_samples, dtype=np.float64)
    moments = network_moments(members) if all(map(is_linear, members)) else None
    simulation: NetworkClass | SampledClass
    if moments:
        simulation = NetworkClass(*moments, sizes, given.trials, given.seed)
    else:
        simulation = SampledClass(Family(members, score_all), sizes, given.trials, given.seed)
    candidates = _worst_candidates(networks, len(members), distance, representatives)
    search = WorstSearch(candidates, given.trials, simulation.always_searched)

    answers: Answers = ExactAnswers()
    any_answers = None
    if given.excess is not None:
        if not moments or distance is not None:
            raise InputError(
                "excess: it applies only to linear BackwardsNetworks, and not together with a "
                "distance; give distance and radius in its place"
            )
        answers = within_excess(*moments, given.excess)
    elif given.radius is not None:
        distances = distance_table(members, distance)
        answers = within_radius(distances, given.radius)
        any_answers = _answers_outside_class(distances, given.radius)
    if not search.is_affordable:
        _LOG.warning(
            "class_bounds: worst_error is NaN, since every member must be tried as the truth; give "
            "trials of %d or more, or the representatives of a symmetric class",
            search.least_trials,
        )

    curves = _simulate(simulation, answers, any_answers, search, progress)
    if given.radius is not None and any_answers is None:
        unknown = np.full(len(sizes), np.nan)
        curves |= {"any_answer_error": unknown, "any_answer_error_se": unknown}
    if representatives is not None:
        _check_representatives(curves)
    counts = {"class_size": len(members), "largest_neighborhood": answers.most_served}
    arguments = given.model_dump(exclude={"n_samples"}, exclude_none=True)
    return bounds_dataset(sizes, curves, simulation.mean_kl | counts, arguments)


def _simulate(
    simulation: NetworkClass | SampledClass,
    answers: Answers,
    any_answers: Answers | None,
    search: WorstSearch,
    progress: bool,
) -> dict[str, Floats]:
    """Run the simulation under a progress bar, and a second time if there are `any_answers`."""
    work = simulation.work(search)
    if any_answers:
        work += simulation.work(None)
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
        advance(work)
    return curves


def _worst_candidates(networks: Any, size: int, distance: Any, representatives: Any) -> Ints:
    """Return the indices of the members that must be searched for the worst truth."""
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


def _answers_outside_class(distances: Any, radius: float) -> Answers | None:
    """Return the answers behind `any_answer_error`, or None if the distance is not a metric."""
    if violation := metric_violation(distances, radius):
        _LOG.warning(
            "class_bounds: any_answer_error is NaN, since distance is not a metric: %s. If it is a "
            "squared distance, give the square roots of distance and radius",
            violation,
        )
        return None
    return anywhere_within_radius(distances, radius)


def _best_lower_bound(curves: Mapping[str, Floats]) -> dict[str, Floats]:
    """Take the larger of Le Cam's bound and the Bayes error. Fano's are never above the latter."""
    le_cam_is_larger = curves["le_cam_error"] > curves["bayes_error"]
    le_cam_se = curves.get("le_cam_error_se", 0)
    return {
        "any_answer_error": np.maximum(curves["le_cam_error"], curves["bayes_error"]),
        "any_answer_error_se": np.where(le_cam_is_larger, le_cam_se, curves["bayes_error_se"]),
    }


def _check_representatives(curves: Mapping[str, Floats]) -> None:
    noise = np.hypot(curves["bayes_error_se"], curves["worst_error_se"])
    if (curves["bayes_error"] - curves["worst_error"] > _SIGNIFICANT_ERRORS * noise).any():
        raise InputError(
            "representatives: the average member fails more often than any of them, so they do "
            "not stand for the class; give one of each kind, or leave the argument out"
        )
