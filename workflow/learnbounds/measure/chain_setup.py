"""Leads from a user's arguments to running chains, for every measurement of a network."""

import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.measure.data import NetworkData, read_data
from learnbounds.measure.guard import check_model
from learnbounds.measure.localization import default_localization
from learnbounds.measure.losses import LOSS_NAMES
from learnbounds.measure.model import Loss, Model
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.weight_names import Only
from learnbounds.samplers.kinetic import warmup
from learnbounds.samplers.kinetic.deadline import NEVER, Deadline
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.progress import status_line
from learnbounds.support.arguments import plain_seed, positive, whole
from learnbounds.support.errors import InputError

# From this κ on a draw takes several steps, so that more chains are worth their warm-up.
_SLOW_CONDITION = 3


class StartedChains(NamedTuple):
    """Chains at w*, the rounding error of their loss, and the weights that it does not use."""

    sampler: KineticSampler
    rounding: float
    unused: tuple[str, ...]


class ChainSetup:
    """The checked arguments of one call, which are described in `measure_llc`.

    Attributes
    ----------
    localization
        γ. If none was given, it is None until the first chains have been started.
    stage
        What is being measured, for the status line.
    """

    def __init__(
        self,
        model: Any,
        loss: str | Loss | None,
        weights: Any,
        localization: float | None,
        labels: str,
        batch_size: int | None,
        seed: int | np.random.Generator,
        seconds: float | None,
    ) -> None:
        if loss is not None and not callable(loss) and loss not in LOSS_NAMES:
            raise InputError(
                f"loss: {loss!r} is not known; give one of {LOSS_NAMES}, or a function"
            )
        if labels not in ("data", "model"):
            raise InputError(f"labels: {labels!r} is not known; give 'data' or 'model'")
        self.localization = None if localization is None else positive("localization", localization)
        self.deadline = NEVER if seconds is None else Deadline.after(positive("seconds", seconds))
        self.stage = ""
        self._model = model
        self._loss = loss
        self._weights = weights
        self._labels = labels
        self._batch_size = None if batch_size is None else whole("batch_size", batch_size, 1)
        self._rng = random_stream(whole("seed", plain_seed(seed)), "measure_llc")

    @contextmanager
    def running(self, name: str, progress: bool) -> Iterator[None]:
        """The other methods work only inside this, which keeps the temporary files."""
        with ExitStack() as files, status_line(name, progress) as show, np.errstate(all="ignore"):
            self._files = files
            self._show = lambda text: show(self.stage + text)
            yield

    def read(self, data: Any) -> NetworkData:
        return read_data(data, self._model, self._files, self.deadline)

    def check_weights(self, only: Only) -> None:
        """Refuse an `only` that does not fit the model."""
        with _adapted(self._model, self._weights, only, seed=0):
            pass

    @contextmanager
    def network(self, data: NetworkData, only: Only) -> Iterator[NetworkLoss]:
        """Borrow the model, with the weights that `only` names set free."""
        rng = self._rng
        with _adapted(self._model, self._weights, only, int(rng.integers(2**31))) as model:
            yield NetworkLoss(
                model, data, self._loss, self._labels, self._batch_size, rng, self.deadline
            )

    def start(self, network: NetworkLoss, nbeta: float | None) -> StartedChains:
        """Check the model, and start chains that will climb to `nbeta`, or with None to a limit."""
        if self.localization is None:
            self.localization = default_localization(network, for_limit=nbeta is None)
        unused = check_model(network, self.localization)
        rounding = network.rounding_error()
        sampler = warmup.start(network, self.localization, self._show, self.deadline)
        # The time for a limit goes into the warm-up, which more chains would not shorten.
        is_slow = nbeta is not None and sampler.condition_at(nbeta) > _SLOW_CONDITION
        if is_slow and network.add_chains():
            sampler = warmup.start(network, self.localization, self._show, self.deadline)
        return StartedChains(sampler, rounding, unused)


def check_precision(precision: float | None, coarsest: float) -> None:
    if precision is not None and not 0.001 <= positive("precision", precision) <= coarsest:
        raise InputError(f"precision: {precision!r} is not possible; give 0.001 to {coarsest}")


def default_nbeta(network: NetworkLoss) -> float:
    return network.n_rows / math.log(network.n_rows)


@contextmanager
def _adapted(model: Any, weights: Any, only: Only, seed: int) -> Iterator[Model]:
    """Wrap the model for its framework, and import no other."""
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from learnbounds.measure.torch_model import borrowed

        if weights is not None:
            raise InputError("weights: a PyTorch module has its own; load them, and leave this out")
        with borrowed(model, only, seed) as torch_model:
            yield torch_model
    elif callable(model) and weights is not None:
        try:
            from learnbounds.measure.jax_model import in_full_precision
        except ModuleNotFoundError:
            raise InputError("model: a function needs pip install 'learnbounds[jax]'") from None
        with in_full_precision(model, weights, only, seed) as jax_model:
            yield jax_model
    else:
        raise InputError(
            "model: give a torch.nn.Module, or a JAX function model(weights, inputs) with weights="
        )
