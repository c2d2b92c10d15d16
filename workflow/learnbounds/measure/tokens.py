"""Keeps padding out of the loss, for a dict of tokens with an `attention_mask`.

All the rows are held at one length. A pass is cut after its last real token, which saves time, and
is done only once a comparison has shown that the padding after a row does not change its loss.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from learnbounds.measure.class_targets import IGNORED
from learnbounds.measure.data import NetworkData
from learnbounds.measure.lazy_rows import chunks, derived
from learnbounds.measure.model import MODEL_ERRORS, Model, take_rows
from learnbounds.measure.trees import (
    Tree,
    count_rows,
    holds_whole_numbers,
    main_output,
    map_leaves,
    row_shape,
)
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats, Ints

# The inputs that a tokenizer gives for each token.
_TOKENIZER_KEYS = ("input_ids", "attention_mask", "token_type_ids", "position_ids", "inputs_embeds")
# The keys that start like this may run along another text, as a translator's do.
TARGET_TEXT_KEYS = ("labels", "decoder_")


@dataclass(frozen=True)
class TokenLayout:
    """Which arrays run along the tokens, on their second axis, and where each row ends.

    Attributes
    ----------
    keys
        The inputs that do.
    has_token_outputs
        Whether the outputs do, and with them the targets. A classifier's do not, and a translator's
        run along another text.
    lengths, width
        The length of each row without the padding after its last real token, and that of all the
        rows with it.
    """

    keys: tuple[str, ...]
    has_token_outputs: bool
    lengths: Ints
    width: int

    def cut_inputs(self, inputs: Mapping[str, Array], length: int) -> dict[str, Array]:
        keys = (*self.keys, "labels") if self.has_token_outputs else self.keys
        return {
            key: self._cut(array, length) if key in keys else array for key, array in inputs.items()
        }

    def cut_targets(self, targets: Tree, length: int) -> Tree:
        if not self.has_token_outputs:
            return targets
        return map_leaves(lambda array: self._cut(array, length), targets)

    def _cut(self, array: Array, length: int) -> Array:
        """The result is contiguous, since a model may take a view of it."""
        if not _has_width(array, self.width):
            return array
        part = array[:, :length]
        return part.reshape(-1).reshape(part.shape)


def find_layout(model: Model, data: NetworkData) -> TokenLayout | None:
    """See what follows the tokens, by calling the model on one token fewer."""
    if not data.is_dict:
        return None
    tokens = data.inputs.get("attention_mask", data.inputs.get("input_ids"))
    if getattr(tokens, "ndim", 0) != 2 or tokens.shape[1] < 2:
        return None
    width = tokens.shape[1]
    as_wide = [key for key, array in data.inputs.items() if _has_width(array, width)]
    lengths = _lengths(model, data, width)
    sample = take_rows(model, data.inputs, slice(2))
    outputs_are_as_wide = _has_width(main_output(model.outputs(sample)), width)
    ragged = [key for key in data.ragged_keys if not key.startswith(TARGET_TEXT_KEYS)]
    # Any other input is cut only if the model fails otherwise.
    for keys in ([key for key in as_wide if key in (*_TOKENIZER_KEYS, *ragged)], as_wide):
        layout = TokenLayout(tuple(keys), False, lengths, width)
        try:
            shorter = main_output(model.outputs(layout.cut_inputs(sample, width - 1)))
        except MODEL_ERRORS:
            continue
        outputs_follow = outputs_are_as_wide and _has_width(shorter, width - 1)
        return replace(layout, has_token_outputs=outputs_follow or "labels" in keys)
    # The model takes only this one length.
    return TokenLayout(tuple(as_wide), outputs_are_as_wide, lengths, width)


def _has_width(array: Tree, width: int) -> bool:
    return (row_shape(array) or ())[:1] == (width,)


def _lengths(model: Model, data: NetworkData, width: int) -> Ints:
    mask = data.inputs.get("attention_mask")
    if mask is None:
        return np.full(count_rows(data.inputs), width)
    trailing = [(model.numpy(mask[rows])[:, ::-1] != 0).argmax(axis=1) for rows in chunks(mask)]
    return width - np.concatenate(trailing)


def token_mask(data: NetworkData, layout: TokenLayout | None) -> Array | None:
    """Return the attention mask if it says which of the model's outputs are real."""
    if layout is None or not layout.has_token_outputs:
        return None
    return data.inputs.get("attention_mask")


def ignoring_padding(model: Model, labels: Tree, mask: Array | None) -> Tree:
    """Return the labels with −100 on the padding, if they are a class for each token."""
    if mask is None or row_shape(labels) != row_shape(mask) or not holds_whole_numbers(labels):
        return labels

    def ignored(labels: Array, mask: Array) -> Array:
        classes: Floats = np.where(model.numpy(mask) != 0, model.numpy(labels), IGNORED)
        return model.load(classes.astype(np.int64))

    return derived(ignored, labels, mask)
