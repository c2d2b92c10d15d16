"""Trees are arrays in nested tuples, lists and dicts, as models take and return them."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from learnbounds.support.errors import InputError

Tree: TypeAlias = Any


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the matching arrays of the trees."""
    if isinstance(tree, Mapping):
        return {
            key: map_leaves(function, tree[key], *(other[key] for other in others)) for key in tree
        }
    if isinstance(tree, tuple | list):
        parts = [map_leaves(function, *branches) for branches in zip(tree, *others, strict=True)]
        if hasattr(tree, "_fields"):
            return type(tree)(*parts)
        return parts if isinstance(tree, list) else tuple(parts)
    return function(tree, *others)


def leaves(tree: Tree) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def count_rows(tree: Tree) -> int:
    """Return the length of the tree's arrays, which must all have the same."""
    first, *_ = leaves(tree)
    return len(first)


def row_shape(tree: Tree) -> tuple[int, ...] | None:
    """Return the shape of one row, or None if the tree is not a single array."""
    return tuple(tree.shape[1:]) if hasattr(tree, "shape") else None


def holds_whole_numbers(tree: Tree) -> bool:
    """Return whether the tree is a single array of integers, in any framework."""
    return "int" in str(getattr(tree, "dtype", ""))


def named_logits(outputs: Tree) -> Tree:
    """Return the key or the attribute `logits`, or all the outputs if they have neither."""
    if isinstance(outputs, Mapping) and "logits" in outputs:
        return outputs["logits"]
    return getattr(outputs, "logits", outputs)


def main_output(outputs: Tree) -> Any:
    """Return the logits, or else the first array that has rows, or else None."""
    arrays = (part for part in leaves(named_logits(outputs)) if getattr(part, "shape", ()))
    return next(arrays, None)


def with_logits(outputs: Tree, logits: Any) -> Tree:
    """Return a copy of the outputs in which `logits_of` finds these."""
    if isinstance(outputs, Mapping):
        return type(outputs)(**{**outputs, "logits": logits})
    if not hasattr(outputs, "logits"):
        return logits
    if hasattr(outputs, "_replace"):
        return outputs._replace(logits=logits)
    changed = copy.copy(outputs)
    object.__setattr__(changed, "logits", logits)  # This works on a frozen dataclass too.
    return changed


def logits_of(outputs: Tree) -> Any:
    """Return the one array among a model's outputs that a built-in loss reads."""
    outputs = named_logits(outputs)
    if not getattr(outputs, "shape", ()):
        raise InputError(
            f"model: it returns a {type(outputs).__name__}, not an array with a row for each "
            "sample; give `loss` as a function of those outputs and the targets"
        )
    return outputs
