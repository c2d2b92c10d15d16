"""The experiment for any family: draw rows from a truth, and sum each member's `log_prob`.

Trials with a uniform truth come first. The members that failed most then race, which picks Le Cam's
pair for each n. It is scored on fresh draws, so that being picked does not inflate it. Every trial
grows one data set through all the sample sizes.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.members import Family
from learnbounds.bounds.normals import normal_mean_kl
from learnbounds.bounds.rule import NEGLIGIBLE, Mean, Record, bayes_fails
from learnbounds.bounds.worst import WorstSearch, places_in_blocks
from learnbounds.engine.randomness.streams import random_stream
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

MAX_SCORES = 10**12
MAX_ROWS = 10**10
# Of members × sample sizes, for the records.
MAX_RECORDED = 10**7
# A KL formula is called on every pair of up to this many members, and past that on random pairs.
MAX_EXACT_KL = 500
_BLOCK_VALUES, _BLOCK_TRIALS, _FEWEST_TRIALS = 1 << 20, 1 << 12, 32
# The race has this many members, and this share of the trials.
_FIELD, _RACE = 16, 0.5
_CHECKED_MEMBERS, _CHECKED_ROWS = 12, 4096
# Standard errors that sampling never gives, however many pairs are checked.
_CLEAR = 7
# A likelihood ratio against the truth passes eᵏ with a chance of at most e⁻ᵏ.
_IMPOSSIBLE_NATS = 45


class SampledClass:
    """Simulates any family, at all sample sizes at once."""

    # The cost of a user's log_prob is unknown, so only a small class is searched beyond the budget.
    always_searched = 100

    def __init__(self, family: Family, n_samples: Floats, trials: int, seed: int) -> None:
        _check_limits(family.size, n_samples, trials)
        self._family, self._sizes, self._trials = family, n_samples.astype(np.int64), trials
        self._rng = random_stream(seed, "class_bounds")
        self.mean_kl: dict[str, float] = {}
        # A truth that has a close rival for one kind of answer is likely to have one for another.
        self._entrants: list[int] = []

    def work(self, search: WorstSearch | None) -> float:
        """The most rows that `curves` has all members score."""
        rows = self._trials * (1 + _RACE) * self._sizes[-1]
        if search and search.is_made:
            leaders_rows = self._sizes[-len(search.suspects) :].sum()
            rows += search.budget * self._sizes[-1] + self._trials * leaders_rows
        return float(rows)

    def curves(
        self, answers: Answers, search: WorstSearch | None, advance: Callable[[float], object]
    ) -> dict[str, Floats]:
        """The lower bounds along n, and with a `search` the upper one. It sets `mean_kl`."""
        experiment = SampledExperiment(self._family, answers, self._sizes, self._rng, advance)
        lower = experiment.lower_bounds(self._trials, self._entrants)
        self._entrants = lower.pairs[:, 0].tolist()
        self.mean_kl = self.mean_kl or experiment.mean_kl(lower.simulated_kl, self._trials)
        upper = search.run(experiment.count_failures, len(self._sizes)) if search else {}
        return lower.curves | upper


def _check_limits(size: int, n_samples: Floats, trials: int) -> None:
    """The limits leave out the search for the worst truth, which has a budget of its own."""
    last = n_samples[-1]
    rows = trials * ((1 + _RACE) * last + n_samples[-min(size, _FIELD) :].sum())
    if rows > MAX_ROWS or rows * size > MAX_SCORES:
        raise InputError(
            f"n_samples: {trials:,} trials up to n = {last:g} would score {rows:.2g} rows under "
            f"each of {size:,} members, past the limits of {MAX_ROWS:.0e} rows and "
            f"{MAX_SCORES:.0e} scores; give a smaller n_samples or fewer trials"
        )
    if size * len(n_samples) > MAX_RECORDED:
        raise InputError(f"n_samples: give at most {MAX_RECORDED // size:,} sizes for this class")


class LowerBounds(NamedTuple):
    """The Bayes error, the information and Le Cam's bound along n, with its pair at each n."""

    curves: dict[str, Floats]
    pairs: Ints
    simulated_kl: Mean | None


class SampledExperiment:
    """`n_samples` ascend. `advance` is told of each batch of rows that all members have scored."""

    def __init__(
        self,
        family: Family,
        answers: Answers,
        n_samples: Ints,
        rng: np.random.Generator,
        advance: Callable[[float], object],
    ) -> None:
        self._family, self._answers, self._sizes = family, answers, n_samples
        self._rng, self._advance = rng, advance
        # Few trials at once draw long runs of rows, which spares calls of `sample`.
        filling = max(_FEWEST_TRIALS, family.most_drawn * len(n_samples) // int(n_samples[-1]))
        self._block = min(filling, _BLOCK_TRIALS, family.most_drawn, _BLOCK_VALUES // family.size)

    def lower_bounds(self, trials: int, entrants: list[int]) -> LowerBounds:
        """The `entrants` join the race for Le Cam's pair, however seldom they fail."""
        size = self._family.size
        check_rows = int(np.clip(trials * self._sizes[-1] // _CHECKED_MEMBERS, 100, _CHECKED_ROWS))
        spread = np.linspace(0, size - 1, min(size, _CHECKED_MEMBERS)).round().astype(np.int64)
        check_members(self._family, spread, check_rows, self._rng)
        records, mean_kl = self._uniform_trials(trials)
        pairs = self._race(records, trials, entrants)
        if size > _CHECKED_MEMBERS:  # A fault matters most, and shows best, in the closest pair.
            check_members(self._family, np.unique(pairs[-1]), check_rows, self._rng)

        rows = [record.values() for record in records]
        for row, overlap in zip(rows, self._overlaps(pairs, trials), strict=True):
            row["le_cam_error"] = overlap.value / 2
            row["le_cam_error_se"] = overlap.rate_error / 2 if overlap.count else 0
        curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return LowerBounds(curves, pairs, mean_kl)

    def count_failures(self, truths: Ints, draws: int, points: Ints) -> Ints:
        """As `worst.CountFailures`."""
        counts = np.zeros((len(self._sizes), len(truths)), dtype=np.int64)
        for places in places_in_blocks(len(truths), draws, self._block):
            for point, logs in self._grown(truths[places], points):
                weights = _exp_below(logs, logs.max(axis=1))
                fails = bayes_fails(self._answers, weights, truths[places], self._rng)
                counts[point] += np.bincount(places[fails], minlength=len(truths))
        return counts[points]

    def _grown(
        self, truths: Ints, points: Ints, among: Ints | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """At each of the `points` of n_samples, the log-likelihoods of a data set a truth."""
        family, drawn = self._family, 0
        step = min(family.most_drawn // len(truths), family.most_scored)
        logs = np.zeros((len(truths), family.size if among is None else len(among)))
        for point in points.tolist():
            while count := min(step, self._sizes[point] - drawn):
                with np.errstate(divide="ignore", invalid="ignore"):
                    logs += family.score(family.draw(truths, count, self._rng), count, among)
                drawn += count
                self._advance(len(truths) * count * (among is None))
            _check_support(truths, logs[np.arange(len(logs)), truths if among is None else 0])
            yield point, logs

    def _trials_of(
        self, truth: int, trials: int, points: Ints, among: Ints | None = None
    ) -> Iterator[tuple[int, Floats]]:
        block = self._block if among is None else min(_BLOCK_TRIALS, self._family.most_drawn)
        for start in range(0, trials, block):
            yield from self._grown(np.full(min(block, trials - start), truth), points, among)

    def _uniform_trials(self, trials: int) -> tuple[list[Record], Mean | None]:
        """Also the mean KL divergence of one row, or None if it is infinite."""
        size, points = self._family.size, np.arange(len(self._sizes))
        records = [Record(self._answers, size, self._rng) for _ in points]
        # The members take turns, so that none is missed by chance.
        order, mean_kl, finite = self._rng.permutation(size), Mean(), True
        for start in range(0, trials, self._block):
            turns = np.arange(start, min(start + self._block, trials))
            truths = np.sort(order[turns * size // trials])
            for point, logs in self._grown(truths, points):
                own, peak = logs[np.arange(len(logs)), truths], logs.max(axis=1)
                records[point].add(_exp_below(logs, peak), peak - own)
            ratios = logs - own[:, None]
            _check_divergences(truths, ratios)
            if finite := finite and ratios.min() > -np.inf:
                mean_kl.add(-ratios.mean(axis=1) / self._sizes[-1])
        return records, mean_kl if finite else None

    def _race(self, records: list[Record], trials: int, entrants: list[int]) -> Ints:
        """At each n, the pair that overlaps most and shares no answer.

        With no such pair, it is a member and itself.
        """
        size, points = self._family.size, np.arange(len(records))
        ranks = np.array([record.by_failure()[:_FIELD] for record in records[::-1]])
        field = list(dict.fromkeys([*entrants, *ranks.T.ravel().tolist()]))[:_FIELD]
        draws = int(np.ceil(_RACE * trials / len(field)))
        closeness = np.empty((len(field), len(points)))
        rivals = np.empty(closeness.shape, dtype=np.int64)
        for place, truth in enumerate(field):
            overlaps = np.zeros((len(points), size))
            for point, logs in self._trials_of(truth, draws, points):
                overlaps[point] += _exp_below(logs, logs[:, truth]).sum(axis=0)
            overlaps[:, self._answers.served_with(truth)] = -1
            closeness[place] = overlaps.max(axis=1)
            rivals[place] = np.where(closeness[place] < 0, truth, overlaps.argmax(axis=1))
        best = closeness.argmax(axis=0)
        return np.column_stack([np.take(field, best), rivals[best, points]])

    def _overlaps(self, pairs: Ints, trials: int) -> list[Mean]:
        """1 − TV for the pair at each n: the mean of min(1, q/p) under p."""
        overlaps = [Mean() for _ in pairs]
        for pair in np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0):
            (points,) = np.nonzero((pairs == pair).all(axis=1))
            for point, logs in self._trials_of(pair[0], trials, points, pair):
                overlaps[point].add(np.exp(np.minimum(logs[:, 1] - logs[:, 0], 0)))
        return overlaps

    def mean_kl(self, simulated: Mean | None, trials: int) -> dict[str, float]:
        """The mean KL divergence, with its error if it has one."""
        if (of_normals := normal_mean_kl(self._family.given)) is not None:
            return {"mean_kl": of_normals}
        if simulated is None:  # A row of one member that another cannot give proves it.
            return {"mean_kl": np.inf}
        if not self._family.has_kl:
            return {"mean_kl": max(simulated.value, 0), "mean_kl_se": simulated.error}
        members, formula = self._family.members, Mean()
        if exact := len(members) <= MAX_EXACT_KL:
            pairs = np.array([*product(range(len(members)), repeat=2)])
        else:
            pairs = self._rng.integers(len(members), size=(min(trials, MAX_EXACT_KL**2), 2))
        divergences = np.array(
            [members[p].kl_divergence(members[q]) if p != q else 0 for p, q in pairs.tolist()],
            dtype=np.float64,
        )
        if not (valid := divergences > -1e-9).all():
            (p, q), value = pairs[valid.argmin()], divergences[valid.argmin()]
            raise InputError(
                f"networks[{p}]: its kl_divergence to networks[{q}] is {value:.3g}; return a "
                "number of nats that is at least 0"
            )
        if divergences.max() == np.inf:
            return {"mean_kl": np.inf}
        formula.add(divergences)
        error = 0.0 if exact else formula.error
        # Only too low a formula is sure to show, and only that would make Fano's bound false.
        noise = np.hypot(simulated.error, error) + 1 / (trials * self._sizes[-1])
        if trials >= 100 and simulated.value - formula.value > _CLEAR * noise:
            raise InputError(
                f"networks: kl_divergence gives a mean of {formula.value:.3g} over the pairs, but "
                f"sample and log_prob give {simulated.value:.3g} ± {simulated.error:.2g}; mend the "
                "formula, which is for one row and in nats, or remove it"
            )
        return {"mean_kl": max(formula.value, 0)} | ({} if exact else {"mean_kl_se": error})


def _exp_below(logs: Floats, level: Floats) -> Floats:
    """Each likelihood over its row's `level`, and at most 1."""
    ratios = logs - level[:, None]
    return np.exp(np.clip(ratios, NEGLIGIBLE, 0, out=ratios), out=ratios)


def _check_support(truths: Ints, own: Floats) -> None:
    if own.min() == -np.inf:
        raise InputError(
            f"networks[{truths[own.argmin()]}]: its log_prob is -inf for a row of its own sample; "
            "make the two describe the same distribution"
        )


def _disagreement(first: int, second: int, sign: str) -> InputError:
    return InputError(
        f"networks[{first}] and networks[{second}]: log_prob disagrees with sample in one of them: "
        f"{sign}. Make log_prob the density of sample's independent rows, with its normalizing "
        "constant"
    )


def _check_divergences(truths: Ints, ratios: Floats) -> None:
    """`ratios` are log-likelihoods less the truth's. All of one truth's make one data set."""
    distinct, starts = np.unique(truths, return_index=True)
    pooled = np.add.reduceat(ratios, starts) if len(distinct) < len(truths) else ratios
    if pooled.max() > _IMPOSSIBLE_NATS:
        row, rival = np.unravel_index(pooled.argmax(), pooled.shape)
        raise _disagreement(distinct[row], int(rival), "their KL divergence is clearly negative")


def check_members(family: Family, among: Ints, count: int, rng: np.random.Generator) -> None:
    """Tests that each pair's posterior is calibrated on as many rows of one as of the other.

    This finds a mean of q/p under p that is above 1, and one that is wrongly below. Its terms are
    bounded, so that neither heavy tails nor unequal supports raise a false alarm.
    """
    family.draw(among, 1, rng)  # Rows of the wrong shape are named before any is scored.
    tables = []
    for place, truth in enumerate(among[:, None]):
        with np.errstate(divide="ignore", invalid="ignore"):
            counts = np.diff([*range(0, count, family.most_drawn), count])
            batches = (family.draw(truth, rows, rng) for rows in counts)
            tables.append(np.concatenate([family.score(rows, 1, among) for rows in batches]))
            _check_support(truth.repeat(count), tables[-1][:, place])
            family.check_together(family.draw(truth, 3, rng), among)
    is_first = np.repeat([1, 0], count)
    for p, q in combinations(range(len(among)), 2):
        chance = expit(np.concatenate([tables[t][:, p] - tables[t][:, q] for t in (p, q)]))
        signs = {
            "the mean of q/p under p is not what two densities give": np.ones(len(chance)),
            "their rows are easier or harder to tell apart than q/p says": 2 * chance - 1,
        }
        for sign, weights in signs.items():
            misses = (is_first - chance) * weights
            variance = max(misses @ misses, (chance * (1 - chance)) @ weights**2)
            if abs(misses.sum()) > _CLEAR * np.sqrt(variance) + 1e-3:
                raise _disagreement(among[p], among[q], sign)
