"""What the pipeline does for an entry of `datasets:`, whose result is a netCDF file (CF-1.11)."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from learnbounds.concepts.choose.selection import Selection
from learnbounds.concepts.fit.model import model_header
from learnbounds.concepts.opening import open_file
from learnbounds.concepts.options import DatasetSection
from learnbounds.concepts.select import select_from_table
from learnbounds.engine.cubes.metadata import axis_attributes, file_attributes, variable_attributes
from learnbounds.support.fingerprint import file_digest, source_key
from learnbounds.tables.table import faults_in


class Variable(NamedTuple):
    name: str
    dims: tuple[str, ...]
    long_name: str
    equation: str
    units: str = "1"


_ALONG = ("tacit_dim",)
_ERROR = "mean of (y − ŷ)² over rows and outputs, or the share of rows in the wrong class"
_OF_SELECTION = (
    Variable("log_likelihood", _ALONG, "maximised log-likelihood", "ℓᵢ at rank min(H₂ + i, N)"),
    Variable(
        "rlct",
        _ALONG,
        "learning coefficient when every tacit unit is needed",
        "λᵢᵢ = H₂N/2 + Mk/2 + λ_R(N − k, i, M, i), k = min(H₂, N)",
    ),
    Variable("bic", _ALONG, "Bayesian information criterion, larger is better", "ℓᵢ − λᵢᵢ log n"),
    Variable(
        "sbic",
        _ALONG,
        "singular Bayesian information criterion, larger is better",
        "log Lᵢ, with Σ_{j≤i} (Lᵢ − Lᵢⱼ)Lⱼ = 0 and Lᵢⱼ = exp(ℓᵢ) n^(−λᵢⱼ) (log n)^(mᵢⱼ−1)",
    ),
    Variable("posterior", _ALONG, "posterior probability under a uniform prior", "Lᵢ / Σ Lⱼ"),
    Variable(
        "best",
        (),
        "number of tacit units to use",
        "min(best_sbic, above_noise); a shrunk fit takes more if they predict clearly better",
    ),
    Variable("best_sbic", (), "number of tacit units that sBIC chooses", "argmax sbic"),
    Variable("best_bic", (), "number of tacit units that BIC chooses", "argmax bic"),
    Variable("gain", ("added_unit",), "log-likelihood that a tacit unit adds", "ℓᵢ − ℓᵢ₋₁"),
    Variable(
        "noise_floor",
        ("added_unit",),
        "gain that fitting noise passes about 1 time in 50",
        "Tracy-Widom approximation to the largest root of an (N − H₂ − i + 1) × (M − i + 1) block, "
        "or for heavy tails what shuffled rows gain",
    ),
    Variable(
        "above_noise",
        (),
        "number of tacit units that gain more than noise would",
        "count of leading units with gain > noise_floor",
    ),
    Variable("n_samples", (), "number of rows used", "n"),
    Variable("n_dropped", (), "number of rows dropped for a missing value", "rows read − n"),
    Variable("n_labelled", (), "number of rows used that have every concept", "at most n"),
    Variable("ridge", (), "ridge penalty of the best model, in standardised columns", "α"),
    Variable("cv_error", _ALONG, "cross-validated error", _ERROR),
    Variable("cv_error_se", _ALONG, "standard error of cv_error", "from its folds or rows"),
    Variable("cv_log_loss", _ALONG, "cross-validated loss of the class", "mean of −log p(y | x)"),
    Variable("cv_concept_error", _ALONG, "cross-validated error of concepts", "mean of (c − ĉ)²"),
    Variable("cv_least_squares", (), "cross-validated error of least squares", _ERROR),
    Variable("cv_logistic", (), "cross-validated error of logistic regression", _ERROR),
    Variable("cv_cbm", (), "cross-validated error of a full CBM, fitted concepts first", _ERROR),
    Variable("cv_ridge", (), "cross-validated error of the fit that predicts best", _ERROR),
    Variable("cv_balanced_accuracy", _ALONG, "cross-validated balanced accuracy", "mean recall"),
    Variable("base_error", (), "error of always answering the commonest class", _ERROR),
)
_BY_CLASS = ("concept", "output")
_GIVEN_CLASS = "given the class, a concept's mean or log-odds is slope·score + offset"
_OF_MODEL = (
    Variable(
        "input_to_output", ("output", "input"), "weight of an input on an output", "A₁B₁ + A₂B₂"
    ),
    Variable("output_intercept", ("output",), "intercept of an output", "ȳ − (A₁B₁ + A₂B₂)x̄"),
    Variable("input_to_concept", ("concept", "input"), "weight of an input on a concept", "B₂"),
    Variable("concept_intercept", ("concept",), "intercept of a concept", "c̄ − B₂x̄"),
    Variable("concept_to_output", ("output", "concept"), "weight of a concept on an output", "A₂"),
    Variable("input_to_tacit", ("tacit_unit", "input"), "weight of an input on a tacit unit", "B₁"),
    Variable(
        "tacit_to_output", ("output", "tacit_unit"), "weight of a tacit unit on an output", "A₁"
    ),
    Variable(
        "identified_contrasts",
        ("contrast", "output"),
        "combination of outputs that no tacit unit moves",
        "U, with UA₁ = 0",
    ),
    Variable(
        "identified_weights",
        ("contrast", "concept"),
        "identified weight of a concept on a combination of outputs",
        "UA₂",
    ),
    Variable("input_centre", ("input",), "centre of an input", "x̄"),
    Variable("output_centre", ("output",), "output at the inputs' centre", "ȳ"),
    Variable("concept_centre", ("concept",), "concept's score at the inputs' centre", "c̄"),
    Variable(
        "noise_covariance",
        ("target", "other_target"),
        "covariance of the errors in the outputs and then the concepts",
        "Σ",
    ),
    Variable("error_covariance", ("target", "other_target"), "covariance of held-out errors", "Σ′"),
    Variable("concept_rows", ("concept",), "held-out rows that have a concept", "at most n"),
    Variable("binary", ("concept",), "whether a concept's score is its log-odds", "1 or 0"),
    Variable("concept_slope", ("concept",), "slope of a concept on its score", _GIVEN_CLASS),
    Variable("concept_trust", ("concept",), "power of a known concept's likelihood", "τ"),
    Variable("concept_offset", _BY_CLASS, "offset of a concept in a class", _GIVEN_CLASS),
    Variable("concept_sd", _BY_CLASS, "spread of a real concept in a class", _GIVEN_CLASS),
)
_REFERENCES = (
    "Drton and Plummer (2017), A Bayesian information criterion for singular models; "
    "Hayashi and Sawada, Upper Bound of Bayesian Generalization Error in Partial Concept "
    "Bottleneck Model"
)


def to_xarray(selection: Selection, attributes: dict[str, Any]) -> xr.Dataset:
    """The scores and the best model. What has no value is left out."""
    model = selection.model
    variables = {
        v.name: xr.Variable(v.dims, getattr(selection, v.name), variable_attributes(v))
        for v in _OF_SELECTION
        if _has_values(getattr(selection, v.name))
    }
    for v in _OF_MODEL:
        values = getattr(model, v.name, None)
        if _has_values(values) and (model.concepts or "contrast" not in v.dims):
            comment = {"comment": "Of the best model, in the units of the table's columns."}
            variables[v.name] = xr.Variable(
                v.dims, 1 * np.asarray(values), variable_attributes(v) | comment
            )
            if v.name in (model.margins or {}):
                meaning = {"long_name": f"half the width of the 95% interval of {v.name}"}
                variables[f"{v.name}_margin"] = variables[v.name].copy(
                    data=(model.margins or {})[v.name]
                )
                variables[f"{v.name}_margin"].attrs |= meaning | {"equation": "t × jackknife s.e."}
    if model.concepts:
        variables["concept_to_output"].attrs["identification"] = model.identification
    coordinates: dict[str, Any] = {
        "tacit_dim": (
            "tacit_dim",
            selection.tacit_dim,
            axis_attributes("tacit_dim", "number of tacit hidden units"),
        )
    }
    if "gain" in variables:
        label = {"long_name": "number of the tacit unit that is added", "units": "1"}
        coordinates["added_unit"] = ("added_unit", selection.tacit_dim[1:], label)
    for role, names in (
        ("input", model.inputs),
        ("output", model.outputs),
        ("concept", model.concepts),
    ):
        if names:
            labels = np.array(names, dtype=object)
            coordinates[f"{role}_name"] = (
                role,
                labels,
                {"long_name": f"name of the {role} column"},
            )
    texts = {
        "noise": selection.noise,
        "warnings": json.dumps(selection.warnings),
        "rule": selection.rule,
        "decision": selection.decision,
        "model": json.dumps(model_header(model)),
    }
    texts |= {role: name for role in ("groups", "time") if (name := getattr(selection, role))}
    if selection.concept_report:
        texts["concept_report"] = json.dumps(selection.concept_report.to_dict())
    return xr.Dataset(variables, coordinates, attributes | texts)


def _has_values(values: Any) -> bool:
    return values is not None and not np.isnan(values).all()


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
