"""The format of a saved model.

A saved model is one JSON object, and holds no code. It has the keys `format` and `version`, those
of `SavedNames`, and each of the model's arrays as nested lists. A pipeline's netCDF file has the
arrays as variables, and the rest as JSON in its attribute `model`.
"""

import json
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat

FORMAT = "learnbounds model"
FIRST_VERSION = 1
#: This version added text concepts. A model that has none is still written in the first version.
LATEST_VERSION = 2

#: The arrays that every model has, with the names of their dimensions.
COMMON_ARRAYS = {
    "concept_to_output": ("outputs", "concepts"),
    "identified_contrasts": ("contrasts", "outputs"),
    "input_to_concept": ("concepts", "inputs"),
    "input_to_tacit": ("tacit", "inputs"),
    "tacit_to_output": ("outputs", "tacit"),
    "input_centre": ("inputs",),
    "output_centre": ("outputs",),
    "concept_centre": ("concepts",),
}
#: The targets are the outputs and then the concepts. A regression may lack any of these arrays.
REGRESSION_ARRAYS = {
    "noise_covariance": ("targets", "targets"),
    "error_covariance": ("targets", "targets"),
    "concept_rows": ("concepts",),
}
CLASSIFIER_ARRAYS = {
    "binary": ("concepts",),
    "concept_slope": ("concepts",),
    "concept_trust": ("concepts",),
    "concept_offset": ("concepts", "outputs"),
    "concept_sd": ("concepts", "outputs"),
}


class SavedNames(BaseModel):
    """The fields of a `FittedModel` that are not arrays. Only a classifier has a `label`."""

    inputs: list[str] = Field(min_length=1)
    outputs: list[str] = Field(min_length=1)
    concepts: list[str]
    input_columns: list[str] | None
    levels: dict[str, list[str]] | None
    missing: list[str] | None
    label: str | None
    not_missing: list[str] | None = None
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] | None = None


def model_header(model: Any) -> dict[str, Any]:
    """All that is saved of a `FittedModel`, except for its arrays."""
    has_text_concepts = len(model.concept_columns) < len(model.concepts)
    version = LATEST_VERSION if has_text_concepts else FIRST_VERSION
    names = {name: getattr(model, name, None) for name in SavedNames.model_fields}
    return {"format": FORMAT, "version": version} | names


def model_json(model: Any) -> str:
    """The text of a saved `FittedModel`."""
    content = model_header(model)
    for name in COMMON_ARRAYS | REGRESSION_ARRAYS | CLASSIFIER_ARRAYS:
        array = getattr(model, name, None)
        if array is not None:
            content[name] = array.tolist()
    return json.dumps(content, allow_nan=False) + "\n"
