"""Reads a PyTorch Dataset, a loader or a stream once, into memory or into temporary files.

The loss must be one fixed function, so the rows are read twice to see that they stay the same.
"""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from learnbounds.measure import torch_batches
from learnbounds.measure.dict_batches import padding_for, row_hashes, with_implied_mask
from learnbounds.measure.lazy_rows import memory_limit
from learnbounds.measure.row_file import RowFile
from learnbounds.measure.torch_loaders import in_order
from learnbounds.measure.trees import Tree, count_rows, leaves, map_leaves
from learnbounds.samplers.kinetic.deadline import Deadline
from learnbounds.support.errors import InputError

# A Dataset is read this many rows at a time. That has no effect on the result.
_READING_BATCH_SIZE = 256
# The temporary files may take this share of the free disk, since other programs need it too.
_SHARE_OF_DISK = 0.5
# Nothing tells an endless stream from a long one, so one with no length is refused once it has
# passed any of these. They take some seconds to read.
_MAX_STREAM_ROWS = 1_000_000
_MAX_STREAM_BATCHES = 100_000
_MAX_STREAM_BYTES = 2**32


class LoadedRows(NamedTuple):
    """All the rows, as a pair or a dict of arrays, with what `NetworkData` says about them."""

    arrays: Tree
    ragged_keys: tuple[str, ...]
    is_shuffled: bool = False


def read(data: Any, pad_token: int, files: ExitStack, deadline: Deadline) -> LoadedRows:
    """Read all the rows. Temporary files last until `files` is closed."""
    if type(data) is TensorDataset and len(data.tensors) == 2:
        return LoadedRows(data.tensors, ragged_keys=())
    with torch.random.fork_rng(devices=[]):
        # A collator that masks tokens at random then masks the same ones in every call.
        torch.default_generator.manual_seed(0)
        store = _BatchStore(pad_token, files)
        hashes = []
        for batch in _batches(data, deadline):
            store.append(batch)
            hashes.extend(row_hashes(batch))
        if not hashes:
            raise InputError("data: it gave no rows; give a Dataset or DataLoader that has some")
        again = _hashes(data, deadline) if _may_change(data) else hashes
        is_shuffled = hashes != again
        if is_shuffled and sorted(hashes) != sorted(again):
            raise InputError(
                "data: its rows change from pass to pass; turn off augmentation, drop_last and "
                "sampling with replacement, or draw the rows once, as iter(loader) does"
            )
    return store.loaded()._replace(is_shuffled=is_shuffled)


def _may_change(data: Any) -> bool:
    """A list cannot change, and an iterator can be read only once."""
    return not isinstance(data, list | tuple | Iterator)


def _hashes(data: Any, deadline: Deadline) -> list[int]:
    batches = _batches(data, deadline)
    return [value for batch in batches for value in row_hashes(batch)]


class _BatchStore:
    """A `RowFile` for each array of the batches."""

    def __init__(self, pad_token: int, files: ExitStack) -> None:
        self._pad_token = pad_token
        self._files = files
        self._row_files: Tree = None
        self._mask_is_implied = False

    def append(self, given: Tree) -> None:
        batch = with_implied_mask(given)
        self._mask_is_implied = batch is not given
        if self._row_files is None and isinstance(batch, dict):
            self._row_files = {key: self._open(key) for key in batch}
        elif self._row_files is None:
            self._row_files = map_leaves(lambda _: self._open(None), batch)
        if _structure(batch) != _structure(self._row_files):
            raise InputError("data: its batches differ in their keys or parts; give each the same")
        map_leaves(RowFile.append, self._row_files, batch)

    def loaded(self) -> LoadedRows:
        row_files = self._row_files
        ragged_keys: tuple[str, ...] = ()
        if isinstance(row_files, dict) and "attention_mask" in row_files:
            ragged_keys = tuple(key for key, file in row_files.items() if file.is_ragged)
        elif any(file.is_ragged for file in leaves(row_files)):
            raise InputError(
                "data: its batches differ in shape; pad all rows to one length, or give dicts "
                "with an attention_mask"
            )
        if self._mask_is_implied and not ragged_keys:
            del row_files["attention_mask"]
        return LoadedRows(map_leaves(RowFile.as_array, row_files), ragged_keys)

    def _open(self, key: Any) -> RowFile:
        file = self._files.enter_context(tempfile.SpooledTemporaryFile(memory_limit()))  # noqa: SIM115
        return RowFile(file, padding_for(key, self._pad_token))


def _structure(tree: Tree) -> Tree:
    return map_leaves(lambda _: None, tree)


def _batches(data: Any, deadline: Deadline) -> Iterator[Tree]:
    """Yield one epoch. An endless loader is read until, after its length, it starts again."""
    if _holds_rows(data):
        loader: Any = DataLoader(data, _READING_BATCH_SIZE, collate_fn=torch_batches.as_batches)
    else:
        loader = in_order(data)
    limits = _SizeLimits(_length_of(loader))
    first_hashes: list[int] = []
    for index, item in enumerate(loader):
        deadline.check()
        batches = [torch_batches.as_arrays(batch) for batch in _batches_in(item, data)]
        if index == 0:
            first_hashes = row_hashes(batches[0])
        elif index == limits.length and row_hashes(batches[0]) == first_hashes:
            return
        limits.check(batches)
        yield from batches


def _batches_in(item: Any, data: Any) -> list[Any]:
    if _holds_rows(data):
        return list(item)
    return torch_batches.as_batches([item]) if _is_row_of_tokens(item) else [item]


def _holds_rows(data: Any) -> bool:
    """Return whether this is a Dataset, PyTorch's or Hugging Face's, and not a loader."""
    return isinstance(data, Dataset) or hasattr(data, "column_names")


def _is_row_of_tokens(item: Any) -> bool:
    """A batch's `input_ids` has two axes. One that is a list of tensors was collated wrongly."""
    if not isinstance(item, Mapping) or "input_ids" not in item:
        return False
    tokens = item["input_ids"]
    if isinstance(tokens, list):
        return all(isinstance(token, int) for token in islice(tokens, 1))
    return getattr(tokens, "ndim", None) == 1


def _length_of(loader: Iterable[Any]) -> int | None:
    try:
        return len(loader)  # type: ignore[arg-type]
    except (TypeError, AttributeError):
        return None


class _SizeLimits:
    """Refuses a loader of `length` items as soon as it is seen to be too large, or endless."""

    def __init__(self, length: int | None) -> None:
        self.length = length
        self._items = 0
        self._batches = 0
        self._rows = 0
        self._bytes = 0
        on_disk = _SHARE_OF_DISK * shutil.disk_usage(tempfile.gettempdir()).free
        self._max_bytes = max(on_disk, memory_limit())

    def check(self, batches: list[Tree]) -> None:
        """Count the batches of one more item."""
        self._items += 1
        self._batches += len(batches)
        self._rows += sum(map(count_rows, batches))
        self._bytes += sum(part.nbytes for part in leaves(batches))
        expected_bytes: float = self._bytes
        if self.length is not None and self._items <= self.length:
            expected_bytes *= self.length / self._items
        elif (
            self._rows > _MAX_STREAM_ROWS
            or self._batches > _MAX_STREAM_BATCHES
            or self._bytes > _MAX_STREAM_BYTES
        ):
            raise InputError(
                f"data: it has not ended after {self._rows:,} rows, and gives no length; the loss "
                "is a mean over a fixed set of rows, so give the first batches of an endless "
                "stream, as itertools.islice(loader, 100), or give a long one a __len__"
            )
        if expected_bytes > self._max_bytes:
            raise InputError(
                f"data: its {expected_bytes / 2**30:.1f} GiB need more than half of the free disk "
                f"in {tempfile.gettempdir()}; set TMPDIR to a larger folder, or give a Subset"
            )
