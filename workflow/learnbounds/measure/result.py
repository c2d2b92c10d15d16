"""What `measure_rlct` returns."""

import math
from typing import TYPE_CHECKING

from learnbounds.samplers.general.measuring import Measurement

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

# λ is at most half the number of weights, so a curve this many times above that has run away.
_RUNAWAY_FACTOR = 5


class MeasuredCoefficient(Measurement):
    """A learning coefficient measured by sampling, and the curve that it was read from.

    Attributes
    ----------
    rlct, rlct_se
        The mean of t·E[K]/2 over the last third of the ladder in log t, and its standard error,
        which is the sampling error alone. With multiplicity m > 1 the mean is low by about
        (m−1)/log t.
    tolerance, relative_tolerance
        How far from λ a converged `rlct` may lie: 2% + 0.02, and that as a share of `rlct`. It
        may lie up to 2(m−1)/log t further below. Both are a large share of a small λ.
    converged, reason
        Whether to trust `rlct`; if not, why, and what to change. The notes list the reasons.
    outcome
        The same as an enum, for programs. Its `name` is "CONVERGED", or names the failure.
    weights
        The particles at the last t, one in each row. They show which zero was measured.
    t, rlct_curve, rlct_curve_se
        The curve: t·E[K]/2 and its standard error at each t of the ladder.
    read_from
        The t from which the curve was averaged.
    effort, prior_center, prior_sd
        What the climb that gave this result used.
    residual_scales
        The factors that brought the residuals to one scale, or None if they needed none. K and
        t refer to the scaled residuals.

    Notes
    -----
    A result has not converged for one of these reasons.

    - **The curve has not flattened.** At `max_t` it still moves by 1.5 tolerances over the last
      half of the ladder. Raise `max_t`.
    - **The populations disagree.** Three standard errors, or the correction for the particles' lag,
      exceed the tolerance. Raise `effort`.
    - **The residuals never reach zero.** Either tK/2 is far above its variance, or K falls only as
      the weights run off. Check the truth, or raise `radius` or `prior_sd`.
    - **Float64 runs out.** The residuals no longer follow their Jacobian over a small step. Move
      the truth to 0, and avoid cancellation.
    - **There is a kink or a flat region.** The climb has failed where the slopes jump or vanish.
      Make the model analytic, or use `measure_llc`.
    """

    def __repr__(self) -> str:
        if self.converged:
            verdict = f"converged to within {self.relative_tolerance:.0%}"
        else:
            verdict = f"NOT converged: {self.reason}"
        return (
            f"<MeasuredCoefficient λ = {self.rlct:.4g} ± {self.rlct_se:.2g} from "
            f"t = {self.read_from:.0e} to {self.t[-1]:.0e}, {verdict}>"
        )

    @property
    def relative_tolerance(self) -> float:
        """`tolerance` as a share of `rlct`, which is large where λ is small."""
        return self.tolerance / self.rlct if self.rlct > 0 else math.inf

    @property
    def curve(self) -> "xr.Dataset":
        """The curve as a Dataset of `rlct` and `rlct_se` along `t`."""
        import xarray as xr

        variables = {
            "rlct": ("t", self.rlct_curve, {"long_name": "t E[K]/2"}),
            "rlct_se": ("t", self.rlct_curve_se, {"long_name": "standard error of t E[K]/2"}),
        }
        return xr.Dataset(variables, {"t": ("t", self.t, {"long_name": "inverse temperature"})})

    def plot(self, expected: float | None = None) -> "Figure":
        """Draw the curve and the reading, beside a conjectured λ if `expected` is given."""
        from learnbounds.measure.curve_plot import CurveReading, curve_figure

        figure = curve_figure(
            self.t,
            self.rlct_curve,
            self.rlct_curve_se,
            x_label="inverse temperature t",
            y_label="t·E[K]/2",
            reading=CurveReading(self.rlct, self.rlct_se, self.read_from, self.converged),
            expected=expected,
        )
        (axes,) = figure.axes
        if self.rlct_curve.max() > _RUNAWAY_FACTOR * (1 + len(self.prior_center)):
            axes.set_yscale("symlog", linthresh=1)
        axes.set_ylim(bottom=0)
        return figure
