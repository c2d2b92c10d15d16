"""What `measure_llc` returns."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from learnbounds.measure.weight_names import listed
from learnbounds.samplers.kinetic.outcome import LlcOutcome

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class LocalCoefficient:
    """A local learning coefficient, measured by sampling.

    Attributes
    ----------
    llc, llc_se
        nβ·(E[L(w)] − L(w*)) at the largest nβ, and its standard error. The error includes the bias
        that a run at twice the step size shows. With `nbeta="limit"`, what the curve has yet to
        rise is added, and the error includes that too.
    singular_fluctuation, singular_fluctuation_se
        Watanabe's ν = (β/2)·Σᵢ Var(ℓᵢ) at the largest nβ, where ℓᵢ is row i's loss and β = nβ/n,
        and its standard error. The run's length follows the error of `llc` alone. A regular model
        that is right about its noise has ν = half its number of weights, once nβ is large.
    converged
        Whether the sampler measured the quantity that was asked for, at every nβ of a list. A
        failed check first raises the effort, and only then makes this False.
    reason
        Why the result has not converged, and what to do about it. It also explains a negative
        result, and is empty otherwise.
    outcome
        The same as an enum, for programs. Its `name` is "CONVERGED", or names the check that failed
        at the largest nβ that has a failure.
    near_limit
        Whether `llc` was seen not to depend on nβ any more, over the last two decades of it.
    nbeta, localization
        The nβ and γ of `llc`.
    loss, n_rows
        L(w*), and the number of rows that it is the mean of.
    n_predictions
        For a cross-entropy, the number of tokens or other positions that count in L. For other
        losses it is None.
    wbic
        n·L(w*) + llc·log n. That is the local WBIC if nβ = n/log n, the default.
    steps
        The steps of all chains together, including the warm-up.
    curve
        A Dataset of `llc`, `llc_se` and `converged` along `nbeta`.
    trace
        The draws of the last run, at the largest nβ and the shortest step, as a Dataset along
        `chain` and `draw`. See the notes.
    unused
        The names of the moving weights that have no effect on the loss. They add nothing to `llc`.
        Read this list, because a stale copy that the model never renews shows here too.

    Notes
    -----
    Each draw of `trace` is one step. The warm-up is left out, and if the chains diverged there are
    no draws. The variables are these:

    - `loss` is L(w). On a minibatch it is L(w*) plus the batch's mean rise in loss.
    - `energy` is nβ·(L(w) − L(w*)). It keeps the digits that `loss` loses at a large nβ.
    - `minibatch_bias` is the energy that the noise of the minibatches is expected to add, and
      `batch_size` is their number of rows. The bias is 0 where a friction takes that heat out.
    - `virial` is (w − w*)·∇U, where U is minus the log density. Its mean should equal the number
      of moving weights.
    - `fluctuation` has the singular fluctuation as its mean, but for the minibatches' heat. It is
      measured once in ten steps, from the differences between the chains.

    The coordinate `step` counts each chain's steps, and has gaps where steps were not recorded. The
    attributes are `nbeta`, `localization`, `n_weights` and `trained_loss`, which is L(w*).

    `llc` is `(trace.energy - trace.minibatch_bias).mean()`, unless it is an extrapolated limit.

    To converge, the chains must agree, and so must the two halves of the run. The virial must be
    right, and the result must stay the same at half the step size. These checks are necessary but
    prove nothing: a deeper basin that no chain reaches goes unseen.
    """

    llc: float
    llc_se: float
    converged: bool
    near_limit: bool
    reason: str
    nbeta: float
    localization: float
    loss: float
    n_rows: int
    wbic: float
    steps: int
    curve: "xr.Dataset" = field(compare=False)
    unused: tuple[str, ...] = ()
    outcome: LlcOutcome = field(kw_only=True)
    trace: "xr.Dataset" = field(compare=False, kw_only=True)
    singular_fluctuation: float = field(default=math.nan, kw_only=True)
    singular_fluctuation_se: float = field(default=math.nan, kw_only=True)
    n_predictions: int | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "NOT converged"
        if self.near_limit:
            verdict += ", near the limit"
        if self.reason:
            verdict += f": {self.reason}"
        if self.unused:
            verdict += f"; unused: {listed(self.unused)}"
        return (
            f"<LocalCoefficient {self.llc:.4g} ± {self.llc_se:.2g} at nβ = {self.nbeta:.4g}, "
            f"γ = {self.localization:.4g}, {verdict}>"
        )

    def plot(self, expected: float | None = None) -> "Figure":
        """Draw the curve and the result, beside a conjectured λ if `expected` is given."""
        from learnbounds.measure.curve_plot import CurveReading, curve_figure

        return curve_figure(
            self.curve["nbeta"].to_numpy(),
            self.curve["llc"].to_numpy(),
            self.curve["llc_se"].to_numpy(),
            x_label="inverse temperature nβ",
            y_label="local learning coefficient",
            reading=CurveReading(self.llc, self.llc_se, self.nbeta, self.converged),
            expected=expected,
        )
