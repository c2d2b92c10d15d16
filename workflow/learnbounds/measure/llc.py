"""`measure_llc`: the local learning coefficient of a trained network."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.measure import losses
from learnbounds.measure.guard import check_at, check_model
from learnbounds.measure.localization import local_scale, own_scale
from learnbounds.measure.model import Loss, Model, listed
from learnbounds.measure.network import Network
from learnbounds.samplers.kinetic.kernel import Chains
from learnbounds.samplers.kinetic.schedule import Curve, Schedule
from learnbounds.samplers.progress import status_line
from learnbounds.support.arguments import plain_seed, positive, whole
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_NO_MINIMUM = (
    "the result is negative, so the weights are at no minimum of this loss: lower losses lie "
    'nearby. With labels="model" they are at one by construction'
)


@dataclass(frozen=True, repr=False)
class LocalCoefficient:
    """A local learning coefficient, measured by sampling.

    Attributes
    ----------
    llc, llc_se
        nβ·(E[L(w)] − L(w*)) at the largest nβ, and its standard error. With `nbeta="limit"`, what
        the curve has yet to rise is added, and the error includes that.
    converged, reason
        Whether the sampler measured what was asked for, at every nβ of a list; and if not, why.
        `reason` also explains a negative result.
    near_limit
        Whether `llc` was seen to stay the same over the last two decades of nβ.
    nbeta, localization
        The nβ and γ of `llc`.
    loss, n_rows
        L(w*), and the number of rows that it is the mean of.
    wbic
        n·L(w*) + llc·log n. That is the local WBIC if nβ = n/log n, the default.
    steps
        The steps of all chains together.
    curve
        A Dataset of `llc`, `llc_se` and `converged` along `nbeta`.
    unused
        The names of the moving weights that have no effect on the loss. They add nothing to `llc`.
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

    def __repr__(self) -> str:
        verdict = "converged" if self.converged else "NOT converged"
        verdict += ", near the limit" * self.near_limit + f": {self.reason}" * bool(self.reason)
        if self.unused:
            verdict += f"; unused: {listed(self.unused)}"
        return (
            f"<LocalCoefficient {self.llc:.4g} ± {self.llc_se:.2g} at nβ = {self.nbeta:.4g}, "
            f"γ = {self.localization:.4g}, {verdict}>"
        )

    def plot(self, expected: float | None = None) -> "Figure":
        """The curve and the result, beside a conjectured λ if `expected` is given."""
        from learnbounds.measure.curve_plot import curve_figure

        return curve_figure(
            *(self.curve[name].to_numpy() for name in ("nbeta", "llc", "llc_se")),
            labels=("inverse temperature nβ", "local learning coefficient"),
            reading=(self.llc, self.llc_se, self.nbeta),
            converged=self.converged,
            expected=expected,
        )


def measure_llc(
    model: Any,
    data: Any,
    loss: str | Loss,
    *,
    weights: Any = None,
    nbeta: float | Sequence[float] | Literal["limit"] | None = None,
    localization: float | None = None,
    labels: Literal["data", "model"] = "data",
    only: str | Sequence[str] | None = None,
    batch_size: int | None = None,
    seed: int | np.random.Generator = 0,
    precision: float | None = None,
    progress: bool = True,
) -> LocalCoefficient:
    """Measure the local learning coefficient of a trained network (Lau et al. 2023).

    It is nβ·(E[L(w)] − L(w*)) under the density ∝ exp(−nβ·L(w) − γ‖w − w*‖²/2), where L is the
    mean loss and w* the given weights. The step, the batch size and the chains' length are found
    by the sampler. The model is evaluated as in inference and in full precision, is checked against
    plain calls of itself, and is left exactly as it was.

    Parameters
    ----------
    model
        A `torch.nn.Module`, or a JAX function `model(weights, inputs)`.
    data
        `(inputs, targets)`, or a PyTorch Dataset or DataLoader of such pairs. A module takes a
        tuple of inputs as its arguments, and a dict as its keywords.
    loss
        `"cross_entropy"`, of logits with the classes on their last or second axis;
        `"squared_error"`, half the sum over a row's outputs; or a function `f(outputs, targets)`
        that gives one loss a row. With `"cross_entropy"`, a causal language model's targets may be
        its own tokens, or be shifted already.
    weights
        For a JAX function, its weights as a tree of arrays. Of Flax's variables, `params` move.
    nbeta
        A number, by default n/log n; a list, for a curve; or `"limit"`, to climb until the curve
        is flat.
    localization
        γ. By default the least at which a draw of all trainable weights from the localizing normal
        changes the outputs by a quarter of their variance; the limit, which does not depend on γ,
        takes a weaker one.
        To compare networks or checkpoints, give them all the same.
    labels
        `"model"` puts the model's own predictions in place of the targets, so that w* is a minimum.
    only
        Names or globs of the weights or layers that move. Frozen weights never do.
    batch_size
        The most rows in one pass through the model. A step takes as many passes as its bias needs.
    seed
        The same seed gives the same result on the same machine. It is a whole number, or a
        generator to draw one from, such as a study's `rng`.
    precision
        The standard error to aim for, as a share of the result: by default 0.01 for a small
        network, 0.02 for a large one, and 0.015 for the limit.
    progress
        Show how far the chains have come, once a call has taken a few seconds.

    Returns
    -------
    LocalCoefficient
        With `llc`, `llc_se`, `converged`, `near_limit`, `reason`, `curve` and `plot()`. A reason
        is also logged.

    Examples
    --------
    A linear regression is regular, so λ is half its 20 weights:

    >>> x = np.random.default_rng(0).normal(size=(100, 5))
    >>> w = np.ones((5, 4))
    >>> result = measure_llc(lambda w, x: x @ w, (x, x @ w), "squared_error", weights=w, nbeta=1e3)
    >>> round(result.llc), result.converged
    (10, True)
    """
    nbetas = _nbetas(nbeta)
    gamma = None if localization is None else positive("localization", localization)
    batch_size = None if batch_size is None else whole("batch_size", batch_size, 1)
    if precision is not None and not 0.001 <= positive("precision", precision) <= 0.1:
        raise InputError(f"precision: {precision!r} is not possible; give 0.001 to 0.1")
    if not callable(loss) and loss not in losses.NAMES:
        raise InputError(f"loss: {loss!r} is not known; give one of {losses.NAMES}, or a function")
    if labels not in ("data", "model"):
        raise InputError(f"labels: {labels!r} is not known; give 'data' or 'model'")
    rng = random_stream(whole("seed", plain_seed(seed)), "measure_llc")
    pairs = _pairs(data)

    with (
        status_line("measure_llc", progress) as show,
        _adapted(model, weights, only, int(rng.integers(2**31))) as adapter,
        np.errstate(all="ignore"),
    ):
        network = Network(adapter, pairs, loss, labels, batch_size, rng)
        if gamma is None:
            # The limit does not depend on γ, and a weak one reaches it sooner.
            scale = own_scale(adapter.centre()) / 2 if nbetas is None else local_scale(network)
            gamma = float(f"{scale:.2g}")
        unused = check_model(network, gamma)
        precision = precision or (0.015 if nbetas is None else 0.01 if network.small else 0.02)
        schedule = Schedule(network, gamma, precision, network.rounding(), show)
        n = network.n_rows
        curve = schedule.to_limit() if nbetas is None else schedule.at(nbetas or [n / math.log(n)])
        result = _result(curve, network, schedule.chains, unused, to_limit=nbetas is None)
        if result.converged:
            result = _checked_where_chains_are(result, network, schedule.chains)
    if result.reason:
        prefix = "" if result.converged else "not converged: "
        logging.getLogger("learnbounds").warning("measure_llc: %s%s", prefix, result.reason)
    return result


def _nbetas(nbeta: Any) -> list[float] | None:
    """None for the limit, and no values for the default."""
    if nbeta is None:
        return []
    if isinstance(nbeta, str) and nbeta == "limit":
        return None
    if isinstance(nbeta, str) or not np.size(nbeta):
        raise InputError(f"nbeta: {nbeta!r} is not possible; give a number, a list or 'limit'")
    return sorted({positive("nbeta", value) for value in np.ravel(nbeta).tolist()})


@contextmanager
def _adapted(
    model: Any, weights: Any, only: str | Sequence[str] | None, seed: int
) -> Iterator[Model]:
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from learnbounds.measure.torch_model import borrowed

        if weights is not None:
            raise InputError("weights: a PyTorch module has its own; load them, and leave this out")
        with borrowed(model, only, seed) as adapter:
            yield adapter
    elif callable(model) and weights is not None:
        try:
            from learnbounds.measure.jax_model import in_full_precision
        except ModuleNotFoundError:
            raise InputError("model: a function needs pip install 'learnbounds[jax]'") from None
        with in_full_precision(model, weights, only, seed) as network:
            yield network
    else:
        raise InputError(
            "model: give a torch.nn.Module, or a JAX function model(weights, inputs) with weights="
        )


def _pairs(data: Any) -> Any:
    loaders = sys.modules.get("torch.utils.data")
    if not loaders:
        return data
    # A wrapper around a loader need be no more than iterable.
    wraps = isinstance(data, Iterable) and not isinstance(data, Sequence | Mapping | Iterator)
    if isinstance(data, loaders.Dataset) or (wraps and not hasattr(data, "shape")):
        from learnbounds.measure.torch_data import read_pairs

        return read_pairs(data)
    return data


def _checked_where_chains_are(
    result: LocalCoefficient, network: Network, chains: Chains
) -> LocalCoefficient:
    """A model may go wrong only further out, as one does that clips its own weights."""
    try:
        check_at(network, chains.position, chains.localization)
    except InputError as error:
        result.curve["converged"][:] = False
        reason = f"where the chains went, {error}"
        return replace(result, converged=False, near_limit=False, reason=reason)
    return result


def _result(
    curve: Curve, network: Network, chains: Chains, unused: tuple[str, ...], to_limit: bool
) -> LocalCoefficient:
    import xarray as xr

    nbeta, top, n = max(curve.points), curve.result, network.n_rows
    asked = {nbeta: top} if to_limit else curve.points
    faults = [f"at nβ = {at:.3g}, {point.fault}" for at, point in asked.items() if point.fault]
    columns = {
        "llc": [point.llc for point in curve.points.values()],
        "llc_se": [point.se for point in curve.points.values()],
        "converged": [not point.fault for point in curve.points.values()],
    }
    return LocalCoefficient(
        llc=top.llc,
        llc_se=top.se,
        converged=not faults,
        near_limit=curve.near_limit and not top.fault,
        reason="; ".join([*faults, *[_NO_MINIMUM] * (top.llc < 0)]),
        nbeta=nbeta,
        localization=chains.localization,
        loss=network.loss,
        n_rows=n,
        wbic=n * network.loss + top.llc * math.log(n),
        steps=chains.steps_taken * network.chains,
        curve=xr.Dataset(
            {name: ("nbeta", values) for name, values in columns.items()},
            {"nbeta": list(curve.points)},
        ),
        unused=unused,
    )
