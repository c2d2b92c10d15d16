"""A result as a few named numbers, by which two computations of it are compared."""

import zlib
from itertools import product

import numpy as np

from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.results.labelled import LabelledArray
from learnbounds.support.arrays import Floats

# A larger array is cut into this many parts, each with one checksum.
_MAX_ENTRIES = 256


def named_entries(name: str, result: LabelledArray | float) -> dict[str, float]:
    """Such as `loss[step=3]`, whose error is `loss[step=3]_se`. Labels may be in any order."""
    if not isinstance(result, LabelledArray):
        return {name: result}
    layout = result.layout
    if not layout.dims:
        return {name: result.values.item()}
    orders = {dim: np.argsort(layout.coordinates[dim].values) for dim in sorted(layout.dims)}

    def in_order(values: Floats, dims: tuple[str, ...]) -> Floats:
        values = values[np.ix_(*(orders[dim] for dim in dims))]
        return values.transpose(np.argsort(dims)).ravel()

    values = in_order(result.values, layout.dims)
    labels = {key: in_order(c.values, c.dims) for key, c in layout.coordinates.items()}
    if values.size <= _MAX_ENTRIES:
        estimate = name.removesuffix("_se")
        ending = name.removeprefix(estimate)
        cells = product(*(labels.pop(dim).tolist() for dim in orders))
        places = (cell_label(dict(zip(orders, cell, strict=True))) for cell in cells)
        names = (f"{estimate}[{place}]{ending}" for place in places)
        entries = dict(zip(names, values.tolist(), strict=True))
    else:
        parts = enumerate(np.array_split(values, _MAX_ENTRIES), 1)
        entries = {f"{name}[checksum of part {n}]": _checksum(part) for n, part in parts}
    return entries | {f"{name}[checksum of {key}]": _checksum(v) for key, v in labels.items()}


def variable_of(entry: str) -> str:
    """The name of the result that an entry is of."""
    name, _, rest = entry.partition("[")
    return f"{name}_se" if rest.endswith("]_se") else name


def _checksum(values: Floats) -> float:
    """A sum of positive terms, so that rounding changes it no more than it does any value.

    The weights tell the places and the signs apart.
    """
    if values.dtype.kind == "U":
        return float(zlib.crc32(ascii(values.tolist()).encode()))
    values = values.astype(np.float64)
    is_finite = np.isfinite(values)
    weights = np.linspace(1, 2, values.size) * np.where(values < 0, 3, 1) / (6 * values.size)
    total = float(weights[is_finite] @ np.abs(values[is_finite]))
    # Which values are NaN or infinite changes it by a factor from 1/2 to 1.
    others = ascii([np.flatnonzero(~is_finite).tolist(), values[~is_finite].tolist()])
    factor = 1 - zlib.crc32(others.encode()) / 2**33
    return factor * total if is_finite.all() else factor * (total or 1.0)
