"""The runs of the chains behind a susceptibility: one for the whole network, and one for each part.

The *advantage* D of a probe is L − ℓ, less its value at w*. A part's susceptibility is then

    E_C[φ·(D − E[D])],

which is one mean product, once the whole network's run has given E[D].
"""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from learnbounds.measure import moment_results as results
from learnbounds.measure.chain_setup import ChainSetup, default_nbeta
from learnbounds.measure.data import NetworkData
from learnbounds.measure.explanations import explain_no_start
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.scored_rows import NO_ENTRIES, ScoredRows
from learnbounds.measure.weight_names import Only
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.moment_run import NO_DRAWS, MomentQuery, MomentRun, record_moments
from learnbounds.samplers.kinetic.moments import (
    MeanProducts,
    SegmentedMoments,
    bytes_for,
    noise_share,
)
from learnbounds.samplers.kinetic.outcome import Measured
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats

_WHOLE = "the whole network"

# A draw's L is taken on this many rows for each unit of nβ, or on all. The choice of rows then adds
# about half as much variance to it as it has itself.
_ROWS_PER_NBETA = 4
# The whole network and the parts each add noise. With this multiple of the precision for each, the
# two together reach it.
_PRECISION_OF_EACH = 1 / math.sqrt(2)
# Most of the noise comes from the losses' linear terms, which average out faster while the chains
# swing freely. On a classifier of digits, this factor on the friction saved two thirds of the time.
_FRICTION_FACTOR = 1 / 4
# Under a deadline, the first run may take this share of the time, since no part has a value without
# it. The others share the rest equally.
_FIRST_SHARE_OF_TIME = 1 / 3


class PartRuns:
    """Makes the runs, and combines them.

    Attributes
    ----------
    reasons
        Why each run cannot be trusted, or an empty text.
    """

    def __init__(
        self,
        setup: ChainSetup,
        parts: Mapping[str, Only],
        whole: Only,
        per_token: bool | None,
        nbeta: float | None,
        precision: float,
    ) -> None:
        self.nbeta = nbeta
        self.entries = NO_ENTRIES
        self.reasons = {_WHOLE: explain_no_start()}
        self.steps = 0
        self._setup = setup
        self._parts = parts
        self._whole = whole
        self._per_token = per_token
        self._precision_of_each = _PRECISION_OF_EACH * precision
        self._advantages: Measured[Floats] | None = None
        self._part_runs: dict[str, MomentRun] = {}

    def measure(self, data: NetworkData, probes: NetworkData) -> None:
        """Where a part's two terms nearly cancel, E[D] must be known better, so it is run again."""
        run = partial(self._run, data, probes)
        self._keep_if_better(run(None, _mean_advantages, _FIRST_SHARE_OF_TIME))
        if self._advantages is None:
            return
        (advantages,) = self._advantages.value
        for name in self._parts:
            runs_left = len(self._parts) - len(self._part_runs) + 1
            self._part_runs[name] = run(
                name, lambda moments: moments.mean_products(0, advantages), 1 / runs_left
            )
        if noise_share(self._noise_of_whole(self._advantages)) > self._precision_of_each:
            self._keep_if_better(run(None, self._with_noise_of_whole, share_of_time=1))

    def susceptibilities(self) -> Measured[Floats]:
        """Return (parts, entries that count), with NaN for a part that has no draws."""
        found = results.unknown(len(self._parts), self.entries.counted.sum())
        if self._advantages is None:
            return found
        (advantages,) = self._advantages.value
        from_whole = self._noise_of_whole(self._advantages).se
        for index, name in enumerate(self._parts):
            moments, _, relative_bias = self._part_runs[name]
            if moments is None:
                continue
            own = moments.mean_products(0, advantages).means
            # A bias scales both φ and D, so it counts twice in the mean of their product.
            bias = relative_bias * (own.value + moments.mean_products(0, 0).means.value)
            found.value[index] = own.value
            found.se[index] = np.sqrt(own.se**2 + bias**2 + from_whole[index] ** 2)
        return found

    def _noise_of_whole(self, advantages: Measured[Floats]) -> Measured[Floats]:
        """Return the susceptibilities, with only the errors that come from these advantages."""
        found = Measured(*np.zeros((2, len(self._parts), self.entries.counted.sum())))
        for index, run in enumerate(self._part_runs.values()):
            if run.moments is not None:
                found.value[index] = run.moments.mean_products(0, advantages.value[0]).means.value
                found.se[index] = abs(run.moments.left_means()) * advantages.se
        return found

    def _with_noise_of_whole(self, moments: SegmentedMoments) -> MeanProducts:
        found = _mean_advantages(moments)
        return found._replace(means=self._noise_of_whole(found.means))

    def _keep_if_better(self, run: MomentRun) -> None:
        """A deadline may have left the second run of the whole network shorter than the first."""
        if run.moments is None:
            return
        found = results.with_bias(_mean_advantages(run.moments).means, run.relative_bias)
        known = self._advantages
        if known is None or run.verdict.converged or found.se.sum() < known.se.sum():
            self._advantages = found

    def _run(
        self,
        data: NetworkData,
        probe_data: NetworkData,
        part: str | None,
        reduce: Callable[[SegmentedMoments], MeanProducts],
        share_of_time: float,
    ) -> MomentRun:
        """Run a part, or with None the whole network, for a share of the time that is left."""
        setup = self._setup
        label = _WHOLE if part is None else repr(part)
        setup.stage = f"{label}: "
        only = self._whole if part is None else self._parts[part]
        try:
            with setup.network(data, only) as network:
                probes = ScoredRows(network, probe_data, "probes", self._per_token)
                if self.entries is NO_ENTRIES:
                    self._take_entries(probes)
                nbeta = self.nbeta = self.nbeta or default_nbeta(network)
                chains = setup.start(network, nbeta)
                chains.sampler.deadline = setup.deadline.share(share_of_time)
                rows = network.rows_for(_ROWS_PER_NBETA * nbeta)
                query = MomentQuery(
                    observe=_observer(network, probes, rows, is_whole=part is None),
                    left=np.arange(1),
                    right=1 + probes.counted_values,
                    rows=rows + probes.n_rows,
                    reduce=reduce,
                    precision=self._precision_of_each,
                    friction_factor=_FRICTION_FACTOR,
                )
                found = record_moments(chains.sampler, nbeta, chains.rounding, query)
                self.reasons[label] = results.reason_for(found, network, chains)
                self.steps += chains.sampler.steps_taken * network.chains
        except OutOfTimeError:
            self.reasons[label] = explain_no_start()
            return NO_DRAWS
        return found

    def _take_entries(self, probes: ScoredRows) -> None:
        """Refuse a result that would not fit."""
        self.entries = probes.entries
        parts, entries = len(self._parts), probes.entries.counted.size
        needed = (parts + 1) * bytes_for(1, entries)
        results.check_size("probes", (parts, entries), needed, "give fewer probes or parts")


def _observer(
    network: NetworkLoss, probes: ScoredRows, rows: int, is_whole: bool
) -> Callable[[Array], Array]:
    """Return a function that gives φ, or 1 for the whole network, and then the advantages."""
    arrays = network.arrays
    trained_losses = probes.losses(arrays.array(np.zeros((network.chains, network.dim))))
    ones = arrays.array(np.ones((1, network.chains)))

    def observe(x: Array) -> Array:
        rise = network.mean_rise(x, rows)
        advantages = rise - (probes.losses(x) - trained_losses)
        if is_whole:
            return arrays.join([ones, advantages])
        if rows < network.n_rows:
            # On the same rows, the noise of the two factors would bias their product.
            rise = network.mean_rise(x, rows)
        return arrays.join([rise, advantages])

    return observe


def _mean_advantages(moments: SegmentedMoments) -> MeanProducts:
    return moments.mean_products(0, 0)
