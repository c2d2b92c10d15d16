"""Turns a result into a few named numbers, by which two computations of it can be compared."""

import zlib
from itertools import product

import numpy as np

from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.results.labelled import LabelledArray
from learnbounds.support.arrays import Floats

# A larger array is cut into this many parts, and each part is compared by a checksum.
_MAX_ENTRIES = 256
# In a checksum, the weights rise from 1 to this along the array, which tells the places apart.
_LAST_WEIGHT = 2
# A negative value weighs this many times as much, which tells the signs apart.
_NEGATIVE_WEIGHT = 3
_CRC_VALUES = 2**32


def named_entries(name: str, result: LabelledArray | float) -> dict[str, float]:
    """Name each number of a result, as in `loss[step=3]`, whose error is `loss[step=3]_se`.

    The entries do not depend on the order of the array's dimensions or of its labels.
    """
    if not isinstance(result, LabelledArray):
        return {name: result}
    layout = result.layout
    if not layout.dims:
        return {name: result.values.item()}
    orders = {dim: np.argsort(layout.coordinates[dim].values) for dim in sorted(layout.dims)}

    def sorted_flat(values: Floats, dims: tuple[str, ...]) -> Floats:
        by_label = values[np.ix_(*(orders[dim] for dim in dims))]
        return by_label.transpose(np.argsort(dims)).ravel()

    values = sorted_flat(result.values, layout.dims)
    labels = {
        key: sorted_flat(coordinate.values, coordinate.dims)
        for key, coordinate in layout.coordinates.items()
    }
    if values.size <= _MAX_ENTRIES:
        # The names of the entries hold the dimensions' labels, which so need no checksum.
        dimension_labels = {dim: labels.pop(dim) for dim in orders}
        entries = _entry_for_each_number(name, values, dimension_labels)
    else:
        entries = {}
        for number, part in enumerate(np.array_split(values, _MAX_ENTRIES), start=1):
            entries[f"{name}[checksum of part {number}]"] = _checksum(part)
    for key, coordinate_values in labels.items():
        entries[f"{name}[checksum of {key}]"] = _checksum(coordinate_values)
    return entries


def variable_of(entry: str) -> str:
    """The name of the result that an entry belongs to."""
    name, _, rest = entry.partition("[")
    return f"{name}_se" if rest.endswith("]_se") else name


def _entry_for_each_number(
    name: str, values: Floats, labels: dict[str, Floats]
) -> dict[str, float]:
    estimate = name.removesuffix("_se")
    suffix = name.removeprefix(estimate)
    combinations = product(*(along_dim.tolist() for along_dim in labels.values()))
    entries = {}
    for combination, value in zip(combinations, values.tolist(), strict=True):
        place = cell_label(dict(zip(labels, combination, strict=True)))
        entries[f"{estimate}[{place}]{suffix}"] = value
    return entries


def _checksum(values: Floats) -> float:
    """A weighted sum of positive terms, so that rounding changes it no more than any one value."""
    if values.dtype.kind == "U":
        return float(_crc(values.tolist()))
    values = values.astype(np.float64)
    is_finite = np.isfinite(values)
    by_place = np.linspace(1, _LAST_WEIGHT, values.size)
    by_sign = np.where(values < 0, _NEGATIVE_WEIGHT, 1)
    # The weights add up to at most 1, so the sum cannot overflow.
    weights = by_place * by_sign / (_LAST_WEIGHT * _NEGATIVE_WEIGHT * values.size)
    total = float(weights[is_finite] @ np.abs(values[is_finite]))
    if total == 0 and not is_finite.all():
        total = 1.0
    # Which values are NaN or infinite changes the sum by a factor between 1/2 and 1.
    not_finite = [np.flatnonzero(~is_finite).tolist(), values[~is_finite].tolist()]
    factor = 1 - _crc(not_finite) / (2 * _CRC_VALUES)
    return factor * total


def _crc(items: list[object]) -> int:
    return zlib.crc32(ascii(items).encode())
