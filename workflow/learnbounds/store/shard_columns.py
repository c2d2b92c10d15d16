"""Columns of Python objects as plain arrays, since a shard holds nothing pickled."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.results.labelled import (
    NUMBER,
    ArrayLayout,
    Coordinate,
    LabelledArray,
    as_labelled,
)

Entries = dict[str, NDArray[Any]]
# The folder inside a shard for an axis that holds None.
WITH_NONE = "json_coordinates"
# The folder for a result that was an xarray array.
ARRAYS = "arrays"


def as_json(column: NDArray[Any]) -> NDArray[Any]:
    """The column with each value as JSON text."""
    values = column.ravel().tolist()
    texts = {value: json.dumps(value) for value in set(values)}
    return np.array([texts[value] for value in values]).reshape(column.shape)


def from_json(texts: NDArray[Any]) -> NDArray[Any]:
    unique, places = np.unique(texts, return_inverse=True)
    return np.array([json.loads(text) for text in unique], dtype=object)[places]


def array_entries(name: str, column: NDArray[Any]) -> Entries:
    """The entries of a shard for a result that is an array in some rows.

    They hold the rows' numbers end to end, each row's layout, and each distinct coordinate once.
    Rows may differ in their layouts. Whether they can share a cube is decided when it is made.
    """
    results = list(map(as_labelled, column.tolist()))
    layouts = {result.layout.key: result.layout for result in results}
    indices = {key: index for index, key in enumerate(layouts)}
    described = json.dumps(list(map(_described, layouts.values())))
    coordinates = (own for layout in layouts.values() for own in layout.coordinates.values())
    return {
        f"{ARRAYS}/{name}": np.concatenate([result.values.ravel() for result in results]),
        f"layout_of_row/{name}": np.array([indices[result.layout.key] for result in results]),
        f"layouts/{name}": np.array(described.encode()),
        **{f"labels/{coordinate.key}": coordinate.values for coordinate in coordinates},
    }


def array_column(name: str, read: Callable[[str], NDArray[Any]]) -> NDArray[Any]:
    """The column that `array_entries` has stored. `read` gives an entry by its name."""
    layouts = [_layout(each, read) for each in json.loads(read(f"layouts/{name}").item())]
    numbers = read(f"{ARRAYS}/{name}")
    indices = read(f"layout_of_row/{name}").tolist()
    column = np.empty(len(indices), dtype=object)
    start = 0
    for row, index in enumerate(indices):
        layout = layouts[index]
        values = numbers[start : start + layout.size].reshape(layout.shape)
        column[row] = values.item() if layout.key == NUMBER.key else LabelledArray(values, layout)
        start += layout.size
    return column


def _described(layout: ArrayLayout) -> dict[str, Any]:
    coordinates = {
        name: {"dims": own.dims, "labels": own.key, "attributes": own.attributes}
        for name, own in layout.coordinates.items()
    }
    return {"dims": layout.dims, "coordinates": coordinates, "attributes": layout.attributes}


def _layout(described: Mapping[str, Any], read: Callable[[str], NDArray[Any]]) -> ArrayLayout:
    coordinates = {
        name: Coordinate(tuple(own["dims"]), read(f"labels/{own['labels']}"), own["attributes"])
        for name, own in described["coordinates"].items()
    }
    return ArrayLayout(tuple(described["dims"]), coordinates, described["attributes"])
