"""Arrays in tuples, lists and dicts, as models take and return them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from learnbounds.support.errors import InputError

Tree: TypeAlias = Any


def each(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """`function` of each array of the trees, in their shape."""
    if isinstance(tree, Mapping):
        return {key: each(function, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, tuple | list):
        parts = [each(function, *branches) for branches in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    return function(tree, *others)


def leaves(tree: Tree) -> list[Any]:
    found: list[Any] = []
    each(found.append, tree)
    return found


def logits_of(outputs: Tree) -> Any:
    """The one array that a built-in loss reads."""
    outputs = getattr(outputs, "logits", outputs)
    if not getattr(outputs, "shape", ()):
        raise InputError(
            f"model: it returns a {type(outputs).__name__}, not an array with a row for each "
            "sample; give `loss` as a function of those outputs and the targets"
        )
    return outputs
