"""Reads the arguments `queries`, `rows` and `probes`, and compares them with `data`."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from learnbounds.measure.chain_setup import ChainSetup
from learnbounds.measure.data import NetworkData
from learnbounds.measure.model import MODEL_ERRORS, first_line
from learnbounds.measure.trees import count_rows, holds_whole_numbers, leaves, map_leaves
from learnbounds.support.errors import InputError


def read_like(setup: ChainSetup, given: Any, data: NetworkData, name: str) -> NetworkData:
    """Read the argument `name`, and refuse it unless it is shaped like the `data`."""
    if given is None or (isinstance(given, list | tuple | Mapping) and len(given) == 0):
        raise InputError(f"{name}: it has no rows; give some, in the form of `data`")
    with reported_as(name):
        rows = setup.read(given)
    if _shapes(rows) != _shapes(data):
        raise InputError(
            f"{name}: its rows are shaped like {_shapes(rows)}, and those of `data` like "
            f"{_shapes(data)}; give them the same form. A single row keeps its first axis, as "
            "in x[:1]"
        )
    check_order(rows, name)
    return rows


def check_order(rows: NetworkData, name: str) -> None:
    """A result knows its rows only by their numbers."""
    if rows.is_shuffled:
        raise InputError(
            f"{name}: its rows come in another order each time, so their numbers in the result "
            "would mean nothing; turn off the shuffling, or give the Dataset itself"
        )


def fewest_entries(data: NetworkData, per_token: bool) -> int:
    """Return a lower bound on the number of entries, which needs no call of the model."""
    tokens = data.targets
    if tokens is None and data.is_dict:
        tokens = data.inputs.get("input_ids")
    if not (per_token and holds_whole_numbers(tokens)):
        return count_rows(data.inputs)
    # A causal model does not predict the first token.
    return len(tokens) * max(1, math.prod(tokens.shape[1:]) - 1)


def _shapes(data: NetworkData) -> str:
    """Describe the shape of a row of each array, apart from what may differ between texts."""
    inputs = data.inputs
    # Whole numbers may be tokens, and then their rows may have any length.
    has_tokens = any(map(holds_whole_numbers, leaves(inputs)))

    def shape(array: Any) -> str:
        if not getattr(array, "shape", ()):
            return "no rows"
        sizes = [str(size) for size in array.shape[1:]]
        if has_tokens and sizes:
            sizes[0] = "any"
        return f"[{', '.join(sizes)}]"

    if not data.is_dict:
        shapes = map_leaves(shape, (inputs, data.targets))
    else:
        # The mask and the labels of a causal model may be left out.
        shapes = {
            key: map_leaves(shape, inputs[key]) for key in sorted(inputs) if key != "attention_mask"
        }
    return str(shapes).replace("'", "")


@contextmanager
def reported_as(name: str) -> Iterator[None]:
    """Blame this argument for the errors of code that otherwise handles `data`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {str(error).removeprefix('data: ')}") from error
    except MODEL_ERRORS as error:
        raise InputError(
            f"{name}: the model or its loss fails on them ({first_line(error)}); give them the "
            "form of `data`"
        ) from error
