"""Opens a saved model, and writes a model's weights and predictions as CSV."""

import csv
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from pydantic import ValidationError

from learnbounds.concepts.fit.model import FittedClassifier, FittedModel
from learnbounds.concepts.fit.model_format import (
    CLASSIFIER_ARRAYS,
    COMMON_ARRAYS,
    FIRST_VERSION,
    FORMAT,
    LATEST_VERSION,
    REGRESSION_ARRAYS,
    SavedNames,
)
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path
from learnbounds.support.wording import counted, spreadsheet_text
from learnbounds.tables.names import Header, listed
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import FileTable, Table, faults_in

_NETCDF_SIGNATURE = b"\x89HDF"
_FIX = "give a file from `learnbounds select --save`, or a run's selection/<name>.nc"


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """Read a fitted model, which is a `FittedClassifier` if it predicts a class.

    Parameters
    ----------
    path : path
        A file from `FittedModel.save` or `learnbounds select --save`, or the pipeline's
        ``selection/<name>.nc``. Neither holds any code.

    Examples
    --------
    >>> import tempfile
    >>> from learnbounds import select_model
    >>> model = select_model([1, 2, 3, 4, 5], [2.1, 3.9, 6.0, 8.1, 9.9], ridge=0).model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.json")
    ...     load_model(f"{folder}/model.json").predict([10]).round(1)
    array([[19.9]])
    """
    path = user_path(path)
    if not path.is_file():
        raise InputError(f"{path}: there is no such file; {_FIX}")
    content = _read(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path}: it holds no model; {_FIX}")
    if content.get("version") not in range(FIRST_VERSION, LATEST_VERSION + 1):
        raise InputError(
            f"{path}: its format is version {content.get('version')!r:.20}, and this learnbounds "
            f"reads up to version {LATEST_VERSION}; upgrade learnbounds"
        )
    try:
        return _build(content)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
    except _DamagedKeyError as error:
        key = str(error)
    raise InputError(f"{path}: the model is damaged at {key!r}; save it again")


class _DamagedKeyError(Exception):
    """Its message is the key of a saved model whose value is wrong."""


def _read(path: Path) -> Any:
    """The content of a JSON or netCDF file, or None if it is plainly neither."""
    with path.open("rb") as file:
        start = file.read(len(_NETCDF_SIGNATURE))
    try:
        if start == _NETCDF_SIGNATURE:
            return _read_netcdf(path)
        # This spares reading a large table that was given in the model's place.
        may_be_json = not start.strip() or start.lstrip().startswith(b"{")
        return json.loads(path.read_bytes()) if may_be_json else None
    except (ValueError, OSError, RecursionError, TypeError):
        raise InputError(f"{path}: it is cut short or holds no model; {_FIX}") from None


def _read_netcdf(path: Path) -> Any:
    import xarray as xr

    result = xr.load_dataset(path, engine="netcdf4")
    arrays = {name: variable.values for name, variable in result.data_vars.items()}
    return json.loads(result.attrs.get("model", "{}")) | arrays


def _build(content: Mapping[str, Any]) -> FittedModel:
    names = SavedNames.model_validate(dict(content))
    _check_input_columns(names)
    sizes = {
        "inputs": len(names.inputs),
        "outputs": len(names.outputs),
        "concepts": len(names.concepts),
        "targets": len(names.outputs) + len(names.concepts),
    }
    fields = names.model_dump(exclude={"label"})
    for name, dims in _expected_arrays(content, is_classifier=names.label is not None).items():
        fields[name] = _checked_array(content, name, dims, sizes)
    if names.label is None:
        return FittedModel(**fields)
    fields["binary"] = fields["binary"] > 0
    return FittedClassifier(**fields, label=names.label)


def _check_input_columns(names: SavedNames) -> None:
    """The table's columns must give as many inputs as the model has, once they are dummy-coded."""
    if not names.input_columns:
        return
    levels = names.levels or {}
    widths = [max(len(levels.get(column, ())) - 1, 1) for column in names.input_columns]
    if sum(widths) != len(names.inputs):
        raise _DamagedKeyError("input_columns")


def _expected_arrays(content: Mapping[str, Any], is_classifier: bool) -> dict[str, tuple[str, ...]]:
    if is_classifier:
        return COMMON_ARRAYS | CLASSIFIER_ARRAYS
    if "error_covariance" in content:  # Standard deviations need the other arrays too.
        return COMMON_ARRAYS | REGRESSION_ARRAYS
    present = {name: dims for name, dims in REGRESSION_ARRAYS.items() if name in content}
    return COMMON_ARRAYS | present


def _checked_array(
    content: Mapping[str, Any], name: str, dims: tuple[str, ...], sizes: dict[str, int]
) -> Floats:
    """One array of a saved model. The first array to have a dimension adds its size to `sizes`."""
    try:
        # The netCDF file leaves out an array with no entries.
        array = np.array(content.get(name, []), dtype=np.float64)
        shape = tuple(sizes.setdefault(dim, len(array)) for dim in dims)
        if array.size == 0:
            array = array.reshape(shape)
    except (TypeError, ValueError, OverflowError):
        raise _DamagedKeyError(name) from None
    if array.shape != shape or not np.isfinite(array).all():
        raise _DamagedKeyError(name)
    return array


class _WeightArray(NamedTuple):
    """An array of a model, the names of its columns and rows, and whether the data fix it."""

    name: str
    sources: list[str]
    targets: list[str]
    identified: bool


def write_weights(model: FittedModel, target: Path) -> None:
    """Write a CSV row for each weight, with whether it is identified and any 95% interval."""
    tacit = [f"tacit {unit + 1}" for unit in range(model.tacit_dim)]
    layers = [
        _WeightArray("concept_to_output", model.concepts, model.outputs, model.weights_identified),
        _WeightArray("input_to_output", model.inputs, model.outputs, identified=True),
        _WeightArray("output_intercept", ["intercept"], model.outputs, identified=True),
        _WeightArray("input_to_concept", model.inputs, model.concepts, identified=True),
        _WeightArray("concept_intercept", ["intercept"], model.concepts, identified=True),
        _WeightArray("input_to_tacit", model.inputs, tacit, identified=False),
        _WeightArray("tacit_to_output", tacit, model.outputs, identified=False),
    ]
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["layer", "from", "to", "weight", "identified", "low", "high"])
        for layer in layers:
            writer.writerows(_weight_rows(model, layer))


def _weight_rows(model: FittedModel, layer: _WeightArray) -> Iterator[list[Any]]:
    weights = getattr(model, layer.name).ravel()
    margins = (model.margins or {}).get(layer.name)
    lows = highs = [""] * len(weights)
    if margins is not None:
        lows = (weights - margins.ravel()).tolist()
        highs = (weights + margins.ravel()).tolist()
    identified = "true" if layer.identified else "false"
    names = product(map(spreadsheet_text, layer.targets), map(spreadsheet_text, layer.sources))
    for (target, source), weight, low, high in zip(
        names, weights.tolist(), lows, highs, strict=True
    ):
        yield [layer.name, source, target, weight, identified, low, high]


def predict_file(
    model: FittedModel,
    path: Path,
    options: ReadingOptions,
    target: TextIO,
    concepts: Sequence[str] = (),
    std: bool = False,
) -> list[str]:
    """Write a CSV row of predictions for each row of the file, and return any warnings about it.

    Each row has its number, its outputs or its class and probabilities, and its concepts. A row
    that lacks an input keeps its place, with empty cells. A name that a spreadsheet would run as a
    formula gets a leading apostrophe.

    `concepts` names the concepts to intervene with. `std` adds each output's standard deviation.
    """
    if std and isinstance(model, FittedClassifier):
        raise InputError("--std is for outputs; a class comes with its probabilities")
    known = _matching_concepts(model, concepts)
    coding = model.coding
    markers = {
        "missing": (*options.missing, *coding.missing),
        "not_missing": (*options.not_missing, *coding.not_missing),
    }
    with faults_in(path):
        table = FileTable(
            path,
            {"inputs": coding.input_columns, "concepts": known},
            options.model_copy(update=markers),
            may_be_missing=["concepts"],
            levels=coding.levels,
            ranges=coding.ranges,
        )
        n_empty = _write_predictions(model, table, known, std, target)
    warnings = table.warnings
    if n_empty:
        warnings.append(f"Left {counted(n_empty, 'row')} empty, for a missing input.")
    return [f"{path}: {warning}" for warning in warnings]


def _matching_concepts(model: FittedModel, patterns: Sequence[str]) -> list[str]:
    """The model's concepts that match any of the patterns, in the model's order."""
    columns = list(model.concept_columns)
    header = Header(columns)
    chosen: set[int] = set()
    for pattern in patterns:
        # A matrix's name stands for its numbered columns.
        numbered = header.matches(f"{pattern}[0-9]*") or header.matches(f"{pattern}_[0-9]*")
        positions = header.matches(pattern) or numbered
        if not positions:
            fix = f"choose among {listed(columns)}" if columns else "it has none"
            raise InputError(f"concepts: {pattern!r} matches no concept of the model; {fix}")
        chosen.update(positions)
    return [columns[position] for position in sorted(chosen)]


def _prediction_headings(model: FittedModel, std: bool) -> list[str]:
    if isinstance(model, FittedClassifier):
        headings = [f"{model.label}_predicted", *(f"{name}_probability" for name in model.classes)]
    else:
        headings = [f"{name}_predicted" for name in model.outputs]
    headings += [f"{name}_predicted" for name in model.concepts]
    if std:
        headings += [f"{name}_std" for name in model.outputs]
    return ["row", *map(spreadsheet_text, headings)]


def _write_predictions(
    model: FittedModel, table: Table, concepts: list[str], std: bool, file: TextIO
) -> int:
    """Write the predictions, and return the number of rows that have none."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_prediction_headings(model, std))
    output_names = np.array([spreadsheet_text(name) for name in model.outputs], dtype=object)
    first_row = 1
    n_empty = 0
    for block in table.blocks():
        x, values = np.split(block, [len(model.inputs)], axis=1)
        known = model.coding.known_concepts(concepts, values) if concepts else None
        responses = model.respond(x, known)
        numbers = [responses, model.expected_concepts(x)]
        if std:
            numbers.append(model.deviations(x, known))
        cells = np.hstack(numbers).astype(object)
        if isinstance(model, FittedClassifier):
            cells = np.column_stack([output_names[responses.argmax(axis=1)], cells])
        is_empty = np.isnan(x).any(axis=1)
        cells[is_empty] = ""
        n_empty += int(is_empty.sum())
        writer.writerows([number, *line] for number, line in enumerate(cells.tolist(), first_row))
        first_row += len(block)
    return n_empty
