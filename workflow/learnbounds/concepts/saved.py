"""Opens a saved model, and writes a model's weights and predictions as CSV."""

import csv
import json
import os
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from pydantic import ValidationError

from learnbounds.concepts.fit.model import (
    ARRAYS,
    FORMAT,
    OF_CLASSIFIER,
    OF_REGRESSION,
    VERSIONS,
    FittedClassifier,
    FittedModel,
    SavedNames,
)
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
        ``selection/<name>.nc``.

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
    if content.get("version") not in VERSIONS:
        raise InputError(
            f"{path}: its format is version {content.get('version')!r:.20}, and this learnbounds "
            f"reads up to version {VERSIONS[-1]}; upgrade learnbounds"
        )
    try:
        return _build(content)
    except ValidationError as error:
        fault = str(error.errors()[0]["loc"][0])
    except _DamageError as error:
        fault = str(error)
    raise InputError(f"{path}: the model is damaged at {fault!r}; save it again")


class _DamageError(Exception):
    pass


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(len(_NETCDF_SIGNATURE))
    try:
        if start != _NETCDF_SIGNATURE:
            # This spares reading a large table that was given in the model's place.
            return json.loads(path.read_bytes()) if start.lstrip()[:1] in b"{" else None
        import xarray as xr

        result = xr.load_dataset(path, engine="netcdf4")
        arrays = {name: variable.values for name, variable in result.data_vars.items()}
        return json.loads(result.attrs.get("model", "{}")) | arrays
    except (ValueError, OSError, RecursionError, TypeError):
        raise InputError(f"{path}: it is cut short or holds no model; {_FIX}") from None


def _build(content: Mapping[str, Any]) -> FittedModel:
    names = SavedNames.model_validate(dict(content)).model_dump()
    sizes = {role: len(names[role]) for role in ("inputs", "outputs", "concepts")}
    coded = [len((names["levels"] or {}).get(name, ())) for name in names["input_columns"] or ()]
    if coded and sum(max(levels - 1, 1) for levels in coded) != sizes["inputs"]:
        raise _DamageError("input_columns")
    sizes["targets"] = sizes["outputs"] + sizes["concepts"]
    if (label := names.pop("label")) is not None:
        shapes = ARRAYS | OF_CLASSIFIER
    else:
        shapes = ARRAYS | {name: dims for name, dims in OF_REGRESSION.items() if name in content}
        if "error_covariance" in content:
            shapes |= OF_REGRESSION
    arrays: dict[str, Any] = {}
    for name, dims in shapes.items():
        try:
            # The netCDF file leaves out an array with no entries.
            array = np.array(content.get(name, []), dtype=np.float64)
            shape = [sizes.setdefault(dim, len(array)) for dim in dims]
            arrays[name] = array.reshape(shape) if array.size == 0 else array
        except (TypeError, ValueError, OverflowError):
            raise _DamageError(name) from None
        if list(arrays[name].shape) != shape or not np.isfinite(array).all():
            raise _DamageError(name)
    if label is None:
        return FittedModel(**names, **arrays)
    arrays["binary"] = arrays["binary"] > 0
    return FittedClassifier(**names, **arrays, label=label)


def write_weights(model: FittedModel, target: Path) -> None:
    """One row a weight, saying whether endless rows would fix it, and any 95% interval."""
    tacit = [f"tacit {unit + 1}" for unit in range(model.tacit_dim)]
    ones = ["intercept"]
    layers = (
        ("concept_to_output", model.concepts, model.outputs, model.weights_identified),
        ("input_to_output", model.inputs, model.outputs, True),
        ("output_intercept", ones, model.outputs, True),
        ("input_to_concept", model.inputs, model.concepts, True),
        ("concept_intercept", ones, model.concepts, True),
        ("input_to_tacit", model.inputs, tacit, False),
        ("tacit_to_output", tacit, model.outputs, False),
    )
    with target.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["layer", "from", "to", "weight", "identified", "low", "high"])
        for layer, sources, ends, identified in layers:
            weights, margins = getattr(model, layer).ravel(), (model.margins or {}).get(layer)
            ends_of = (
                [] if margins is None else [weights - margins.ravel(), weights + margins.ravel()]
            )
            numbers = np.column_stack([weights, *ends_of]).tolist()
            for names, (weight, *interval) in zip(product(ends, sources), numbers, strict=True):
                end, source = map(spreadsheet_text, names)
                flag = str(identified).lower()
                writer.writerow([layer, source, end, weight, flag, *(interval or ["", ""])])


def predict_file(
    model: FittedModel,
    path: Path,
    options: ReadingOptions,
    target: TextIO,
    concepts: Sequence[str] = (),
    std: bool = False,
) -> list[str]:
    """Write a row for each of the file's, and return any warnings about it.

    `concepts` names the concepts to intervene with. A row that lacks an input keeps its place,
    with empty cells. `std` adds each output's standard deviation.
    """
    if std and isinstance(model, FittedClassifier):
        raise InputError("--std is for outputs; a class comes with its probabilities")
    columns = list(model.concept_columns)
    header, chosen = Header(columns), set()
    for pattern in concepts:
        # A matrix's name stands for its numbered columns.
        numbered = header.matches(f"{pattern}[0-9]*") or header.matches(f"{pattern}_[0-9]*")
        if not (positions := header.matches(pattern) or numbered):
            choice = f"choose among {listed(columns)}" if columns else "it has none"
            raise InputError(f"concepts: {pattern!r} matches no concept of the model; {choice}")
        chosen |= set(positions)
    roles = {
        "inputs": model.coding.input_columns,
        "concepts": [columns[position] for position in sorted(chosen)],
    }
    coding = model.coding
    markers = {
        "missing": (*options.missing, *coding.missing),
        "not_missing": (*options.not_missing, *coding.not_missing),
    }
    with faults_in(path):
        table = FileTable(
            path,
            roles,
            options.model_copy(update=markers),
            may_be_missing=["concepts"],
            levels=coding.levels,
            ranges=coding.ranges,
        )
        n_empty = _write_predictions(model, table, roles["concepts"], std, target)
    warnings = table.warnings
    if n_empty:
        warnings.append(f"Left {counted(n_empty, 'row')} empty, for a missing input.")
    return [f"{path}: {warning}" for warning in warnings]


def _write_predictions(
    model: FittedModel, table: Table, concepts: list[str], std: bool, file: TextIO
) -> int:
    """Returns the number of rows that have no prediction."""
    names = [f"{name}_predicted" for name in (*model.outputs, *model.concepts)]
    names += [f"{name}_std" for name in model.outputs if std]
    if isinstance(model, FittedClassifier):
        chances = [f"{name}_probability" for name in model.classes]
        names = [f"{model.label}_predicted", *chances, *names[len(chances) :]]
        classes = np.array([spreadsheet_text(name) for name in model.classes], dtype=object)
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["row", *map(spreadsheet_text, names)])
    row, n_empty = 1, 0
    for block in table.blocks():
        x, values = np.split(block, [len(model.inputs)], axis=1)
        known = model.coding.known_concepts(concepts, values) if concepts else None
        responses = model.respond(x, known)
        deviations = [model.deviations(x, known)] if std else []
        cells = np.hstack([responses, model.expected_concepts(x), *deviations]).astype(object)
        if isinstance(model, FittedClassifier):
            cells = np.column_stack([classes[responses.argmax(axis=1)], cells])
        is_empty = np.isnan(x).any(axis=1)
        cells[is_empty] = ""
        n_empty += int(is_empty.sum())
        writer.writerows([number, *line] for number, line in enumerate(cells.tolist(), row))
        row += len(block)
    return n_empty
