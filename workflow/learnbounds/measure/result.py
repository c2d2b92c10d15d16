"""What `measure_rlct` returns."""

import math
from typing import TYPE_CHECKING

from learnbounds.samplers.general.measuring import Measurement

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


class MeasuredCoefficient(Measurement):
    """A learning coefficient measured by sampling, and the curve that it was read from.

    Attributes
    ----------
    rlct, rlct_se
        The mean of t·E[K]/2 over the top of the ladder, and its standard error. With
        multiplicity m > 1 the mean is low by about (m−1)/log t, which the error leaves out.
    tolerance, relative_tolerance
        How far from λ a converged `rlct` may lie: 2% + 0.02, and that as a share of `rlct`.
    converged, reason
        Whether to trust `rlct`; if not, why, and what to change.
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
    """

    def __repr__(self) -> str:
        within = f"converged to within {self.relative_tolerance:.0%}"
        verdict = within if self.converged else f"NOT converged: {self.reason}"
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
        """The curve and the reading, beside a conjectured λ if `expected` is given."""
        from learnbounds.measure.curve_plot import curve_figure

        figure = curve_figure(
            self.t,
            self.rlct_curve,
            self.rlct_curve_se,
            labels=("inverse temperature t", "t·E[K]/2"),
            reading=(self.rlct, self.rlct_se, self.read_from),
            converged=self.converged,
            expected=expected,
        )
        # λ is at most half the number of weights, so such a curve has run away.
        if self.rlct_curve.max() > 5 * (1 + len(self.prior_center)):
            figure.axes[0].set_yscale("symlog", linthresh=1)
        figure.axes[0].set_ylim(bottom=0)
        return figure
