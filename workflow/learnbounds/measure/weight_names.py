"""Chooses the weights that move, by matching the argument `only` against their names and shapes."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import numpy as np

from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError

Only: TypeAlias = str | Sequence[str] | Mapping[str, Any] | None
# The entries of a tensor that move. None stands for all of them.
Mask: TypeAlias = Bools | None

# A message lists at most this many names, since a network can have hundreds.
_MAX_LISTED = 12


def chosen(shapes: Mapping[str, tuple[int, ...]], only: Only) -> dict[str, Mask]:
    """Return the mask of each tensor that `only` matches, as a glob or as the name of a layer."""
    if only is None:
        return dict.fromkeys(shapes)
    if isinstance(only, Mapping) and any(isinstance(mask, Mapping) for mask in only.values()):
        raise InputError(
            "only: it holds dicts where masks should be; give {a weight's full name: its mask}, "
            'such as one head, attention_heads(model)["l0h0"]'
        )
    masks: dict[str, Mask] = {}
    for pattern in patterns_of(only):
        matches = [name for name in shapes if _matches(name, pattern)]
        if not matches:
            raise InputError(
                f"only: {pattern!r} matches no weight that can move; choose from "
                f"{listed(list(shapes))}"
            )
        given = only[pattern] if isinstance(only, Mapping) else None
        for name in matches:
            mask = _checked_mask(name, given, shapes[name])
            masks[name] = union(masks[name], mask) if name in masks else mask
    masks = {name: mask for name, mask in masks.items() if mask is None or mask.any()}
    if not masks:
        raise InputError("only: its masks are False everywhere; make them True where weights move")
    return masks


def union(first: Mask, second: Mask) -> Mask:
    if first is None or second is None:
        return None
    return first | second


def patterns_of(only: Only) -> list[Any]:
    """Return the names in `only`. If it is empty, that is one pattern, which matches nothing."""
    if isinstance(only, list | tuple | set | Mapping) and only:
        return list(only)
    return [only]


def _matches(name: str, pattern: Any) -> bool:
    if not isinstance(pattern, str):
        return False
    return fnmatchcase(name, pattern) or is_within(name, pattern)


def _checked_mask(name: str, given: Any, shape: tuple[int, ...]) -> Mask:
    if given is None:
        return None
    # NumPy cannot read a PyTorch tensor on a GPU.
    mask = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
    if mask.dtype != bool:
        raise InputError(f"only: the mask of {name} holds {mask.dtype}; give True and False")
    # A missing axis is not broadcast, since on a square matrix it could mean rows or columns.
    if mask.ndim != len(shape) or any(
        length not in (1, full) for length, full in zip(mask.shape, shape, strict=True)
    ):
        raise InputError(
            f"only: the mask of {name} has the shape {mask.shape}; give the weight's, {shape}"
        )
    return None if mask.all() else np.broadcast_to(mask, shape)


def is_within(name: str, layer: str) -> bool:
    """Return whether a dotted name is `layer` itself, or something inside it."""
    return f"{name}.".startswith(f"{layer}.")


def listed(names: Sequence[str]) -> str:
    """Join the first few names, for a message."""
    if len(names) > _MAX_LISTED:
        names = [*names[:_MAX_LISTED], "…"]
    return ", ".join(names)
