"""What the pipeline does for an entry of `datasets:`, whose result is a netCDF file (CF-1.11).

The file holds the scores and the best model, so it is a saved model too. Its text is in global
attributes, which also record the table's SHA-256.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from learnbounds.concepts.choose.selection import Selection
from learnbounds.concepts.fit.model import FittedModel
from learnbounds.concepts.fit.model_format import model_header
from learnbounds.concepts.opening import open_file
from learnbounds.concepts.options import DatasetSection
from learnbounds.concepts.select import select_from_table
from learnbounds.concepts.stored_variables import MODEL_VARIABLES, SELECTION_VARIABLES
from learnbounds.engine.cubes.metadata import axis_attributes, file_attributes, variable_attributes
from learnbounds.support.fingerprint import file_digest, source_key
from learnbounds.tables.table import faults_in

_REFERENCES = (
    "Drton and Plummer (2017), A Bayesian information criterion for singular models; "
    "Hayashi and Sawada, Upper Bound of Bayesian Generalization Error in Partial Concept "
    "Bottleneck Model"
)


def to_xarray(selection: Selection, attributes: dict[str, Any]) -> xr.Dataset:
    """The scores and the best model. What has no value is left out."""
    variables = {}
    for stored in SELECTION_VARIABLES:
        values = getattr(selection, stored.name)
        if _has_values(values):
            variables[stored.name] = xr.Variable(stored.dims, values, variable_attributes(stored))
    variables |= _model_variables(selection.model)
    coordinates = _coordinates(selection, has_gains="gain" in variables)
    return xr.Dataset(variables, coordinates, attributes | _text_attributes(selection))


def _has_values(values: Any) -> bool:
    return values is not None and not np.isnan(values).all()


def _model_variables(model: FittedModel) -> dict[str, xr.Variable]:
    variables = {}
    margins = model.margins or {}
    for stored in MODEL_VARIABLES:
        name = stored.name
        values: Any = getattr(model, name, None)
        if not _has_values(values) or ("contrast" in stored.dims and not model.concepts):
            continue
        if values.dtype == bool:  # netCDF has no booleans.
            values = values.astype(np.int64)
        described = variable_attributes(stored)
        described["comment"] = "Of the best model, in the units of the table's columns."
        variables[name] = xr.Variable(stored.dims, values, described)
        if name in margins:
            of_margin = described | {
                "long_name": f"half the width of the 95% interval of {name}",
                "equation": "t × jackknife s.e.",
            }
            variables[f"{name}_margin"] = xr.Variable(stored.dims, margins[name], of_margin)
    if model.concepts:
        variables["concept_to_output"].attrs["identification"] = model.identification
    return variables


def _coordinates(selection: Selection, has_gains: bool) -> dict[str, xr.Variable]:
    described = axis_attributes("tacit_dim", "number of tacit hidden units")
    coordinates = {"tacit_dim": xr.Variable("tacit_dim", selection.tacit_dim, described)}
    if has_gains:
        described = {"long_name": "number of the tacit unit that is added", "units": "1"}
        coordinates["added_unit"] = xr.Variable("added_unit", selection.tacit_dim[1:], described)
    model = selection.model
    roles = {"input": model.inputs, "output": model.outputs, "concept": model.concepts}
    for role, names in roles.items():
        if names:
            labels = np.array(names, dtype=object)
            described = {"long_name": f"name of the {role} column"}
            coordinates[f"{role}_name"] = xr.Variable(role, labels, described)
    return coordinates


def _text_attributes(selection: Selection) -> dict[str, str]:
    texts = {
        "noise": selection.noise,
        "warnings": json.dumps(selection.warnings),
        "rule": selection.rule,
        "decision": selection.decision,
        "model": json.dumps(model_header(selection.model)),
    }
    if selection.groups:
        texts["groups"] = selection.groups
    if selection.time:
        texts["time"] = selection.time
    if selection.concept_report:
        texts["concept_report"] = json.dumps(selection.concept_report.to_dict())
    return texts


def write_selection(name: str, section: DatasetSection, path: Path, target: Path) -> None:
    """Choose the tacit units for the table at `path`, and write the result as netCDF-4."""
    with faults_in(path):
        table = open_file(path, section)
        selection = select_from_table(table, section, find_groups=section.groups is not False)
    # The file's name and hash identify it without saying where this user keeps it.
    config = section.model_dump(mode="json") | {"path": Path(section.path).name}
    title = f"Choice of the number of tacit units for {name}"
    attributes = file_attributes(title, _REFERENCES, config, source_key(__name__))
    attributes |= {"dataset": name, "data_sha256": file_digest(path), "read_as": table.description}
    result = to_xarray(selection, attributes)
    encoding = {
        key: {"_FillValue": None, "zlib": variable.ndim > 0}
        for key, variable in result.variables.items()
        if variable.dtype.kind in "if"
    }
    result.to_netcdf(target, engine="netcdf4", format="NETCDF4", encoding=encoding)
