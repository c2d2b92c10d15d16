"""What the keys of a dict mean, as Hugging Face's tokenizers and collators use them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from learnbounds.measure.class_targets import IGNORED
from learnbounds.measure.trees import Tree, leaves

# If there are no other keys, a mask of ones is sure to change nothing. It would with
# `position_ids`, which mark texts that are packed into one row.
_PLAIN_TOKEN_KEYS = {"input_ids", "token_type_ids", "labels"}


def padding_for(key: Any, pad_token: int) -> int:
    """Return the value with which the rows under a key are extended."""
    return {"input_ids": pad_token, "labels": IGNORED}.get(key, 0)


def with_implied_mask(batch: Tree) -> Tree:
    """Give a dict of plain tokens the mask that it needs to be padded."""
    if isinstance(batch, dict) and "input_ids" in batch and set(batch) <= _PLAIN_TOKEN_KEYS:
        return batch | {"attention_mask": np.ones_like(batch["input_ids"])}
    return batch


def row_hashes(batch: Tree) -> list[int]:
    """Return a number for each row that stays the same unless the row changes.

    Of tokens, only the text counts. Its padding may differ, and so may the tokens that a collator
    hides at random for a masked language model, which it keeps in the labels.
    """
    if isinstance(batch, dict) and "input_ids" in batch:
        tokens = batch["input_ids"]
        if "labels" in batch and batch["labels"].shape == tokens.shape:
            tokens = np.where(batch["labels"] == IGNORED, tokens, batch["labels"])
        masks = batch.get("attention_mask", np.ones_like(tokens))
        if masks.shape == tokens.shape:
            return [hash(row[mask != 0].tobytes()) for row, mask in zip(tokens, masks, strict=True)]
    rows = zip(*leaves(batch), strict=True)
    return [hash(tuple(part.tobytes() for part in row)) for row in rows]


def numeric_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the text that a data set keeps beside its tokens, and call its `label` `labels`."""
    kept = {key: value for key, value in columns.items() if not _is_text(value)}
    if "label" in kept and "labels" not in kept:
        kept["labels"] = kept.pop("label")
    return kept


def _is_text(value: Any) -> bool:
    if isinstance(value, list | tuple) and value:
        return _is_text(value[0])
    return isinstance(value, str)
