"""Sets PyTorch's global settings for one call: full precision, gradients, and no caches."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.nn.utils import parametrize

# Where PyTorch 2.9 and later keep `fp32_precision`. Each inherits from those listed before it.
_BACKENDS = (
    "backends",
    "backends.cudnn",
    "backends.mkldnn",
    "backends.cuda.matmul",
    "backends.cudnn.conv",
    "backends.cudnn.rnn",
    "backends.mkldnn.matmul",
    "backends.mkldnn.conv",
    "backends.mkldnn.rnn",
)


@contextmanager
def exact_settings(module: nn.Module) -> Iterator[None]:
    """Apply them. However the call ends, the caller's settings and generators are put back."""
    devices = {weight.device for weight in module.parameters()}
    gpus = [device for device in devices if device.type == "cuda"]
    with ExitStack() as undo:
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        undo.enter_context(torch.random.fork_rng(gpus))
        _turn_off_tf32(undo)
        for kind in {"cpu", *(device.type for device in devices)}:
            if torch.amp.is_autocast_available(kind):
                undo.enter_context(torch.autocast(kind, enabled=False))
        # A model may enter autocast itself.
        undo.enter_context(patch.object(torch, "set_autocast_enabled", lambda *arguments: None))
        # The caller may be inside `parametrize.cached()`.
        undo.enter_context(patch.multiple(parametrize, _cache_enabled=0, _cache={}))
        if any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
            # cuDNN has no gradient for a recurrent layer in inference.
            undo.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False
        yield


def _turn_off_tf32(undo: ExitStack) -> None:
    """Turn it off through PyTorch's older switches and its newer ones, which must agree."""
    matmul = _read_older_switch(torch.get_float32_matmul_precision, default="highest")
    cudnn = _read_older_switch(lambda: torch.backends.cudnn.allow_tf32, default=True)
    if hasattr(torch.backends, "fp32_precision"):
        for backend in attrgetter(*_BACKENDS)(torch):
            undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "none"
    undo.callback(torch.set_float32_matmul_precision, matmul)
    undo.callback(setattr, torch.backends.cudnn, "allow_tf32", cudnn)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def _read_older_switch(read: Callable[[], Any], default: Any) -> Any:
    try:
        return read()
    except RuntimeError:  # The caller has set the newer switches instead.
        return default
