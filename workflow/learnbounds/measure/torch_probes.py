"""Asks a PyTorch module's own code how it reads its labels, and where it puts its classes."""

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
    functional.conv1d: 1,
    functional.conv2d: 1,
    functional.conv3d: 1,
    functional.conv_transpose1d: 1,
    functional.conv_transpose2d: 1,
    functional.conv_transpose3d: 1,
}
# A change in the logits is that of one class if its cosine with such a change is above this.
_MIN_COSINE = 0.9


def own_loss(call: Callable[..., Tree], labels: Tensor | None) -> float | None:
    """Return the loss that the model computes, given any `labels` under a usual keyword."""
    for keyword in ("labels", "targets"):
        try:
            outputs = call() if labels is None else call(**{keyword: labels.clone()})
        except Exception:  # It takes no labels, or not these.
            continue
        if (loss := loss_among(outputs)) is not None:
            return float(loss.detach())
    return None


def loss_among(outputs: Tree) -> Tensor | None:
    parts = leaves(_entry_named_loss(outputs))
    return next((part for part in parts if isinstance(part, Tensor) and part.ndim == 0), None)


def _entry_named_loss(outputs: Tree) -> Tree:
    """Return the key or the attribute `loss`, or all the outputs if they have neither."""
    if isinstance(outputs, Mapping) and outputs.get("loss") is not None:
        return outputs["loss"]
    return getattr(outputs, "loss", outputs)


def class_axis(logits: Callable[[], Tensor]) -> int | None:
    """Return the axis, 1 or −1, along which the features of the model's last layer come out.

    The first feature of that layer is raised, to see which slice of the logits follows it.
    """
    with _LayerCounter() as counter:
        before = logits()
    with _LayerCounter(raised=counter.count):
        change = (logits() - before).nan_to_num(nan=0, posinf=0, neginf=0)
    for axis in (-1, 1):
        first_class = torch.zeros_like(change)
        first_class.select(axis, 0).fill_(1)
        # The mean over the classes is removed, because a log-softmax shifts it.
        found = change - change.mean(axis, keepdim=True)
        expected = first_class - first_class.mean(axis, keepdim=True)
        if (found * expected).sum() > _MIN_COSINE * found.norm() * expected.norm():
            return axis
    return None


class _LayerCounter(TorchFunctionMode):
    """Counts the layers that run, and adds 1 to the first feature of the one numbered `raised`."""

    def __init__(self, raised: int | None = None) -> None:
        super().__init__()
        self.count = 0
        self._raised = raised

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outputs = func(*args, **(kwargs or {}))
        if func in _FEATURE_AXES:
            self.count += 1
            if self.count == self._raised:
                outputs.select(_FEATURE_AXES[func], 0).add_(1)
        return outputs
