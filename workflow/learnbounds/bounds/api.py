"""`class_bounds`: Fano's and Le Cam's bounds for a user's class, beside the true error."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
import xarray as xr

from learnbounds.bounds.answers import Answers, ExactAnswers, within_excess, within_radius
from learnbounds.bounds.experiment import DATA_SETS_A_TRIAL, Experiment, float_type
from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.bounds.members import Family, is_linear, listed, network_moments
from learnbounds.bounds.pairs import survey_pairs
from learnbounds.bounds.sampled import SampledExperiment, rows_needed
from learnbounds.bounds.two_point import le_cam_errors
from learnbounds.engine.axes import Number
from learnbounds.engine.section import SampleSizes, Seed, StrictModel
from learnbounds.engine.streams import random_stream
from learnbounds.families.backwards.theory.inequalities import fano_inequality
from learnbounds.samplers.progress import progress_bar
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

_CURVES = ("fano", "information_fano", "le_cam", "bayes", "worst")
_LONG_NAMES = {
    "fano_error": "Fano bound, from the mean pairwise KL divergence",
    "information_fano_error": "Fano bound, from the simulated mutual information",
    "le_cam_error": "Le Cam's two-point bound",
    "bayes_error": "failure rate of the Bayes rule, a lower bound on the minimax error",
    "worst_error": "failure rate of the Bayes rule at its worst truth, an upper bound",
    "mutual_information": "mutual information of the truth and the data, in nats",
    "worst_member": "index of the truth at which worst_error was measured",
    "mean_kl": "mean KL divergence over all ordered pairs of members, one sample",
    "class_size": "number of members",
    "largest_neighborhood": "most truths that one answer serves, N_max",
    **{f"n_{curve}": f"sample size at which {curve}_error falls to level" for curve in _CURVES},
}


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
    seed: int = 0,
    *,
    distance: Any = None,
    radius: float | None = None,
    level: float = 0.5,
    progress: bool = True,
) -> xr.Dataset:
    """Lower bounds on the minimax error of a finite class, and simulated values that bracket it.

    Fano's bound is 1 − (I + log 2)/log(|G|/N_max), where N_max is the most truths that one answer
    serves. Le Cam's is (1 − TV)/2 for two truths that no answer serves both of.

    Parameters
    ----------
    networks : iterable
        The class G, of up to 20,000 members. Each is a `BackwardsNetwork`, a frozen SciPy
        distribution, or has `sample(n, rng)` and `log_prob(rows)`, and perhaps
        `kl_divergence(other)`. If the iterable has a `log_prob(rows)` too, with a column for each
        member, it scores them all. A SciPy distribution with vectors for parameters is a class.
    n_samples : number, list or range
        n, written as an axis of the config file.
    excess : float, optional
        By default an answer must be the truth itself. Given ε, any linear network will do whose
        mean classifies the truth's data with a risk at most ε above that of the truth's own mean.
    trials : int
        The data sets drawn for each simulated value.
    seed : int
        With the other arguments, this decides every simulated value.
    distance : matrix or function of two members, optional
    radius : float, optional
        Given both, any member will do that is at most `radius` from the truth.
    level : float
        The error whose crossing is reported. Le Cam's bound is never above one half.
    progress : bool
        Whether a call that lasts over three seconds shows a bar.

    Returns
    -------
    xarray.Dataset
        Along `n_samples`, the bounds `fano_error`, `information_fano_error` and `le_cam_error`,
        and the bracket `bayes_error` ≤ minimax error ≤ `worst_error`. `n_fano`, `n_bayes` and so
        on are where each falls to `level`. A value is exact unless it has a `<name>_se`.

    Examples
    --------
    >>> from scipy import stats
    >>> bounds = class_bounds([stats.norm(0), stats.norm(1)], n_samples=[1, 16])
    >>> bounds.bayes_error.round(2).values.tolist()
    [0.31, 0.02]
    """
    given = _Arguments.parse({k: v for k, v in locals().items() if k in _Arguments.model_fields})
    if (distance is None) != (radius is None):
        raise InputError("distance and radius: give both, or neither")
    members, score_all = listed(networks)
    sizes = np.array(given.n_samples, dtype=np.float64)
    moments = network_moments(members) if all(map(is_linear, members)) else None
    if moments:
        work = len(sizes) * given.trials * DATA_SETS_A_TRIAL
    else:
        work, family = rows_needed(len(members), sizes, given.trials), Family(members, score_all)

    answers: Answers = ExactAnswers()
    if given.excess is not None:
        if not moments or distance is not None:
            raise InputError(
                "excess: it is for linear BackwardsNetworks with no distance; give distance and "
                "radius in its place"
            )
        answers = within_excess(*moments, given.excess)
    elif given.radius is not None:
        answers = within_radius(members, distance, given.radius)

    with progress_bar(
        progress,
        total=work,
        bar_format="class_bounds: {percentage:3.0f}%|{bar}| {elapsed}, about {remaining} more",
    ) as bar:

        def advance(done: float) -> None:
            bar.update(min(done, work - bar.n))

        if moments:
            rows, mean_kl = _of_networks(Likelihoods(*moments), answers, given, advance)
        else:
            rng = random_stream(given.seed, "class_bounds")
            experiment = SampledExperiment(family, answers, sizes.astype(np.int64), rng, advance)
            rows, mean_kl = experiment.run(given.trials)

    curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    counts = {"class_size": len(members), "largest_neighborhood": answers.most_served}
    return _dataset(curves, mean_kl | counts, given)


def _of_networks(
    likelihoods: Likelihoods, answers: Answers, given: _Arguments, advance: Callable[[float], None]
) -> tuple[list[dict[str, float]], dict[str, float]]:
    survey, sizes = survey_pairs(likelihoods, answers), np.array(given.n_samples, dtype=np.float64)
    dtypes = [float_type(likelihoods, survey, n) for n in sizes]
    two_point, rows = le_cam_errors(likelihoods, survey.close_pairs, sizes), []
    for n, dtype, le_cam in zip(sizes, dtypes, two_point, strict=True):
        rng = random_stream(given.seed, "class_bounds", n)
        experiment = Experiment(likelihoods, answers, n, dtype, rng, advance)
        simulated = experiment.run(given.trials, survey.close_pairs[:2].ravel())
        rows.append({"le_cam_error": le_cam, **simulated})
    return rows, {"mean_kl": survey.mean_kl}


def _dataset(
    curves: Mapping[str, Floats], scalars: Mapping[str, float], given: _Arguments
) -> xr.Dataset:
    sizes = np.array(given.n_samples, dtype=np.float64)
    log_ratio = np.log(scalars["class_size"] / scalars["largest_neighborhood"])

    def fano(information: Floats) -> Floats:
        return fano_inequality(np.maximum(information, 0), log_ratio) if log_ratio else 0 * sizes

    mean_kl, kl_error = np.float64(scalars["mean_kl"]), scalars.get("mean_kl_se")
    spare_nats = (1 - given.level) * log_ratio - np.log(2)
    # Infinite information gives the right bound, 0, and none gives the right size, ∞.
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        along_n = {"fano_error": fano(sizes * mean_kl)}
        needs = {"n_fano": spare_nats / mean_kl if spare_nats > 0 else 0.0}
        if kl_error is not None:
            # A bound that is 0 by many errors is not in doubt.
            doubt = fano(sizes * (mean_kl - 4 * kl_error)) / 4
            along_n["fano_error_se"] = np.minimum(sizes * kl_error / (log_ratio or np.inf), doubt)
            needs["n_fano_se"] = needs["n_fano"] and needs["n_fano"] * kl_error / mean_kl
    along_n |= {
        "information_fano_error": fano(curves["mutual_information"]),
        "information_fano_error_se": curves["mutual_information_se"] / (log_ratio or np.inf),
        **curves,
    }
    never_above = {"information_fano": spare_nats <= 0, "le_cam": given.level >= 0.5}
    for curve in _CURVES[1:]:
        values, errors = along_n[f"{curve}_error"], along_n.get(f"{curve}_error_se", 0 * sizes)
        found = (0, 0) if never_above.get(curve) else _crossing(sizes, values, errors, given.level)
        needs[f"n_{curve}"], needs[f"n_{curve}_se"] = map(float, found)

    bounds = xr.Dataset(
        {name: ("n_samples", values) for name, values in along_n.items()},
        {"n_samples": ("n_samples", sizes, {"long_name": "sample size"})},
        given.model_dump(exclude={"n_samples"}, exclude_none=True),
    ).assign({**scalars, **needs})
    for name, variable in bounds.items():
        described = _LONG_NAMES.get(str(name))
        variable.attrs["long_name"] = described or f"standard error of {str(name)[:-3]}"
    return bounds


def _crossing(sizes: Floats, values: Floats, errors: Floats, level: float) -> tuple[float, float]:
    """Where a curve last falls to `level`, and the error of that; NaN unless it is bracketed.

    It is interpolated in √n. The error includes half the gap between doing so in n and in log n.
    """
    (above,) = np.nonzero(values > level)
    if not above.size or above[-1] == len(sizes) - 1:
        return np.nan, np.nan
    (low, high), (before, after), ends = (a[above[-1] :][:2] for a in (sizes, values, errors))
    share, span = (before - level) / (before - after), np.sqrt(high) - np.sqrt(low)
    root = np.sqrt(low) + share * span
    sampling = 2 * root * span * (ends @ [1 - share, share]) / (before - after)
    gap = low + share * (high - low) - low ** (1 - share) * high**share
    return root**2, np.hypot(sampling, gap / 2)
