"""What a PyTorch module's own code says about its labels and its classes."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from learnbounds.measure.trees import Tree, leaves

# The axis on which each kind of layer puts its features.
_FEATURE_AXES = {
    functional.linear: -1,
    **{getattr(functional, f"conv{kind}{n}d"): 1 for kind in ("", "_transpose") for n in (1, 2, 3)},
}
# The share of a change in the logits that one slice must explain, to be one class.
_ONE_SLICE = 0.9


def own_loss(call: Callable[..., Tree], labels: Tensor) -> float | None:
    """The loss that the model computes if it is given `labels`, under one of their usual names."""
    for keyword in ("labels", "targets"):
        try:
            outputs = call(**{keyword: labels.clone()})
        except Exception:  # It takes no labels, or not these.
            continue
        named = outputs.get("loss") if isinstance(outputs, Mapping) else None
        for part in leaves(getattr(outputs, "loss", outputs) if named is None else named):
            if isinstance(part, Tensor) and not part.ndim:
                return float(part.detach())
    return None


def class_axis(logits: Callable[[], Tensor]) -> int | None:
    """1 or −1: the axis along which the features of the last layer to run come out, if any."""
    with _Layers() as layers:
        before = logits()
    with _Layers(raised=layers.count):
        change = (logits() - before).nan_to_num(0, 0, 0)
    for axis in (-1, 1):
        first = torch.zeros_like(change)
        first.select(axis, 0).fill_(1)
        # Less the mean over the classes, which a log-softmax shifts.
        found, wanted = (part - part.mean(axis, keepdim=True) for part in (change, first))
        if (found * wanted).sum() > _ONE_SLICE * found.norm() * wanted.norm():
            return axis
    return None


class _Layers(TorchFunctionMode):
    """Counts the layers that run, and adds 1 to the first feature of the one numbered `raised`."""

    def __init__(self, raised: int | None = None) -> None:
        super().__init__()
        self.count, self._raised = 0, raised

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = func(*args, **(kwargs or {}))
        if func in _FEATURE_AXES:
            self.count += 1
            if self.count == self._raised:
                outputs.select(_FEATURE_AXES[func], 0).add_(1)
        return outputs
