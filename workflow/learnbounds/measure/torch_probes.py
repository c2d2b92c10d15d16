"""What a PyTorch module's own code says about its labels and its classes."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from learnbounds.measure.trees import Tree, leaves

_HEADS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_HEADS += (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)  # type: ignore[assignment]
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


def class_axis(module: nn.Module, logits: Callable[[], Tensor]) -> int | None:
    """1 or −1: the axis along which the features of the last layer to run come out, if any."""
    ran: list[nn.Module] = []
    heads = [layer for layer in module.modules() if isinstance(layer, _HEADS)]
    hooks = [head.register_forward_hook(lambda layer, *_: ran.append(layer)) for head in heads]
    try:
        before = logits()
        if not ran:
            return None
        hooks.append(ran[-1].register_forward_hook(_raise_first_feature))
        change = (logits() - before).nan_to_num(0, 0, 0)
    finally:
        for hook in hooks:
            hook.remove()
    for axis in (-1, 1):
        first = torch.zeros_like(change)
        first.select(axis, 0).fill_(1)
        # Less the mean over the classes, which a log-softmax shifts.
        found, wanted = (part - part.mean(axis, keepdim=True) for part in (change, first))
        if (found * wanted).sum() > _ONE_SLICE * found.norm() * wanted.norm():
            return axis
    return None


def _raise_first_feature(layer: nn.Module, inputs: Tree, outputs: Tensor) -> Tensor:
    raised = outputs.clone()
    raised.select(-1 if isinstance(layer, nn.Linear) else 1, 0).add_(1)
    return raised
