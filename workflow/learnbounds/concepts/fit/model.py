"""Fitted models of outputs and of a class: their predictions, interventions and saved form."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, FiniteFloat
from scipy.special import expit, logit, logsumexp, softmax

from learnbounds.concepts.fit.coding import Coding, concept_positions, first_levels
from learnbounds.concepts.fit.folds import equal_rows
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path
from learnbounds.support.wording import counted
from learnbounds.tables.codes import Ranges

# Version 2 added text concepts. A model that has none is still written as version 1.
FORMAT, VERSIONS = "learnbounds model", (1, 2)

ARRAYS = {
    "concept_to_output": ("outputs", "concepts"),
    "identified_contrasts": ("contrasts", "outputs"),
    "input_to_concept": ("concepts", "inputs"),
    "input_to_tacit": ("tacit", "inputs"),
    "tacit_to_output": ("outputs", "tacit"),
    "input_centre": ("inputs",),
    "output_centre": ("outputs",),
    "concept_centre": ("concepts",),
}
OF_REGRESSION = {
    "noise_covariance": ("targets", "targets"),
    "error_covariance": ("targets", "targets"),
    "concept_rows": ("concepts",),
}
OF_CLASSIFIER = {
    "binary": ("concepts",),
    "concept_slope": ("concepts",),
    "concept_trust": ("concepts",),
    "concept_offset": ("concepts", "outputs"),
    "concept_sd": ("concepts", "outputs"),
}
WITH_MARGINS = (
    *("concept_to_output", "identified_weights"),
    *("input_to_output", "output_intercept", "input_to_concept", "concept_intercept"),
)


class SavedNames(BaseModel):
    inputs: list[str] = Field(min_length=1)
    outputs: list[str] = Field(min_length=1)
    concepts: list[str]
    input_columns: list[str] | None
    levels: dict[str, list[str]] | None
    missing: list[str] | None
    label: str | None
    not_missing: list[str] | None = None
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A PCBM with a given number of tacit units, in the columns' own units.

    With x an input less `input_centre`, the concepts are ``concept_centre + B₂x`` and the outputs
    ``output_centre + A₁B₁x + A₂B₂x``.

    Attributes
    ----------
    concept_to_output : array (outputs, concepts)
        A₂. Unless `weights_identified`, it is one of many that fit equally well: the one for
        which the tacit units are uncorrelated with the fitted concepts.
    identified_contrasts : array (contrasts, outputs)
        The combinations of outputs that no tacit unit moves. `identified_weights` gives their
        concept weights, on which all equally good fits agree.
    input_to_concept : array (concepts, inputs)
        B₂, which is always identified.
    input_to_tacit, tacit_to_output : arrays (tacit units, inputs) and (outputs, tacit units)
        B₁ and A₁, for uncorrelated tacit units of variance 1.
    input_centre, output_centre, concept_centre : arrays
        The columns' means, or zeros for a model without an intercept.
    noise_covariance : array
        That of the errors in the outputs and then the concepts. Interventions use it.
    concepts : list
        A text concept stands here once for each level, as in "shape=round". Its weights in A₂ are
        against its first level.
    input_columns, levels : list and dict
        The inputs as the table named them, and the levels of the inputs and concepts that are text.
    missing, not_missing : lists
        The table's own markers of a missing value, and its real values that look like markers.
        Both hold for new rows too.
    ranges : dict
        Each column's lowest and highest value. A likely marker far outside them is refused.
    error_covariance, concept_rows : arrays or None
        Like `noise_covariance`, for held-out rows; and how many of those had each concept.
    margins : dict or None
        Half the width of each weight's 95% interval, by the name of its array. These three are
        measured for 0 tacit units and for the number chosen. The margins are not saved.
    """

    inputs: list[str]
    outputs: list[str]
    concepts: list[str]
    concept_to_output: Floats
    identified_contrasts: Floats
    input_to_concept: Floats
    input_to_tacit: Floats
    tacit_to_output: Floats
    input_centre: Floats
    output_centre: Floats
    concept_centre: Floats
    noise_covariance: Floats | None = None
    input_columns: list[str] | None = None
    levels: dict[str, list[str]] | None = None
    missing: list[str] | None = None
    error_covariance: Floats | None = None
    concept_rows: Floats | None = None
    margins: dict[str, Floats] | None = None
    not_missing: list[str] | None = None
    ranges: Ranges | None = None

    def __repr__(self) -> str:
        sizes = ", ".join(f"{r}={len(getattr(self, r))}" for r in ("inputs", "outputs", "concepts"))
        return f"{type(self).__name__}({sizes}, tacit_dim={self.tacit_dim})"

    @property
    def tacit_dim(self) -> int:
        """The number of tacit units."""
        return len(self.input_to_tacit)

    @cached_property
    def concept_columns(self) -> dict[str, Ints]:
        """The concepts as the table named them, each with its positions in `concepts`."""
        return concept_positions(self.concepts, self.levels)

    @property
    def coding(self) -> Coding:
        """How new rows become the model's inputs and concepts."""
        columns = self.input_columns or self.inputs
        markers = self.missing or [], self.not_missing or []
        return Coding(columns, self.concept_columns, self.levels or {}, *markers, self.ranges or {})

    @property
    def input_to_output(self) -> Floats:
        """The whole map A₁B₁ + A₂B₂, of shape (outputs, inputs). It is always identified."""
        through_concepts = self.concept_to_output @ self.input_to_concept
        return through_concepts + self.tacit_to_output @ self.input_to_tacit

    @property
    def output_intercept(self) -> Floats:
        """The outputs where every input is 0."""
        return self.output_centre - self.input_to_output @ self.input_centre

    @property
    def concept_intercept(self) -> Floats:
        """The concepts' scores where every input is 0."""
        return self.concept_centre - self.input_to_concept @ self.input_centre

    @property
    def weights_identified(self) -> bool:
        """Whether the data determine every entry of `concept_to_output`."""
        return len(self.identified_contrasts) == len(self.outputs)

    @property
    def identified_weights(self) -> Floats:
        """The concept weights of `identified_contrasts`, of shape (contrasts, concepts)."""
        return self.identified_contrasts @ self.concept_to_output

    @property
    def identification(self) -> str:
        """What the data say about the concept-to-output weights, in words."""
        if not self.concepts:
            return "There are no concepts, and so no concept-to-output weights."
        if self.weights_identified:
            claim = "With no tacit units, all concept-to-output weights are identified"
            return claim + self._stability()
        if self.tacit_dim == 0:
            return (
                "Some fitted concepts are combinations of the others, so the concept-to-output "
                "weights are not identified. These are the smallest that fit, in standard "
                "deviations."
            )
        caution = (
            "Single concept-to-output weights are not identified, since a tacit unit can take "
            "over part of any concept's effect. These, and any intervals, assume that the tacit "
            "units are uncorrelated with the fitted concepts."
        )
        if contrasts := len(self.identified_contrasts):
            fixed = counted(contrasts, "combination")
            return f"{caution} The weights of {fixed} of outputs are identified{self._stability()}"
        return caution

    def predict(self, inputs: Any, concepts: Any = None, return_std: bool = False) -> Any:
        """The outputs for each row of `inputs`, of shape (rows, outputs).

        Parameters
        ----------
        inputs : array or data frame
            An array has the model's inputs in order. A data frame's are found by name. A row
            with a missing value or an unseen level gives NaN.
        concepts : array or data frame, optional
            The concepts that are known, with NaN for the others. A data frame may hold only some.
            The prediction then moves by Σ_yc·Σ_cc⁻¹·(c − ĉ), for the `noise_covariance` Σ.
        return_std : bool
            Also return the standard deviation of each prediction's error. See `deviations`.
        """
        x, known = self.coded(inputs, concepts)
        outputs = self.respond(x, known)
        return (outputs, self.deviations(x, known)) if return_std else outputs

    def predict_concepts(self, inputs: Any) -> Floats:
        """The concepts for each row of `inputs`, of shape (rows, concepts). See `predict`."""
        return self.expected_concepts(self.coded(inputs)[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load_model` and `learnbounds predict`."""
        names = (*ARRAYS, *OF_REGRESSION, *OF_CLASSIFIER)
        arrays = {n: a.tolist() for n in names if (a := getattr(self, n, None)) is not None}
        text = json.dumps(model_header(self) | arrays, allow_nan=False)
        user_path(path).write_text(f"{text}\n", encoding="utf-8")

    def coded(self, inputs: Any, concepts: Any = None) -> tuple[Floats, Floats | None]:
        """A user's inputs and concepts as matrices in the model's order."""
        x = self.coding.input_matrix(inputs)
        if concepts is None:
            return x, None
        return x, self.coding.concept_matrix(concepts, len(x), inputs)

    def respond(self, x: Floats, known: Floats | None = None) -> Floats:
        """The outputs for `coded` rows."""
        outputs = self._output_scores(x)
        if known is not None:
            surprises = known - self._concept_scores(x)
            for rows, concepts, slopes in self._corrections(known):
                outputs[rows] += surprises[np.ix_(rows, concepts)] @ slopes
        return outputs

    def deviations(self, x: Floats, known: Floats | None = None) -> Floats:
        """The root mean squared error of `respond`, as held-out rows showed it.

        It counts the noise and the error in the weights, for rows like the table's. It depends on
        which concepts are known, and does not grow for unusual inputs.
        """
        if self.error_covariance is None or self.concept_rows is None:
            raise InputError(
                "this model has no standard deviations. A regression measures them for the number "
                "of tacit units that it chooses or is told; fit one with this number"
            )
        m, covariance = len(self.outputs), self.error_covariance
        variances = np.tile(np.diagonal(covariance)[:m], (len(x), 1))
        for rows, concepts, slopes in () if known is None else self._corrections(known):
            targets, mix = np.r_[:m, m + concepts], np.vstack([np.eye(m), -slopes])
            # The slopes were fitted to the same rows, which flatters them.
            spare = max(self.concept_rows[concepts].min(initial=np.inf) - len(concepts) - 2, 1)
            squares = np.sum(mix * (covariance[np.ix_(targets, targets)] @ mix), axis=0)
            variances[rows] = np.maximum(squares, 0) * (1 + 2 * len(concepts) / spare)
        return np.where(np.isnan(x).any(axis=1, keepdims=True), np.nan, np.sqrt(variances))

    def expected_concepts(self, x: Floats) -> Floats:
        """The concepts for `coded` inputs. A text concept's levels have chances that sum to 1."""
        scores = self._concept_scores(x)
        for levels in (own for own in self.concept_columns.values() if len(own) > 1):
            chances = np.maximum(scores[:, levels], 0)
            scores[:, levels] = chances / chances.sum(axis=1, keepdims=True)
        return scores

    def to_dict(self) -> dict[str, Any]:
        """The names and weights as JSON values."""
        arrays = (*WITH_MARGINS, "identified_contrasts", "input_to_tacit", "tacit_to_output")
        names = ("inputs", "outputs", "concepts")
        plain = ("tacit_dim", *names, "weights_identified", "identification")
        return (
            {name: getattr(self, name) for name in plain}
            | {name: getattr(self, name).tolist() for name in arrays}
            | {f"{name}_margin": values.tolist() for name, values in (self.margins or {}).items()}
        )

    def _stability(self) -> str:
        """The end of a sentence that calls `identified_weights` identified."""
        if self.margins is None:
            return ": endless rows would fix them. This model has no intervals to say if these do."
        free = ~first_levels(self.concept_columns)
        steady = (np.abs(self.identified_weights) > self.margins["identified_weights"])[:, free]
        if steady.all():
            return ", and no 95% interval includes 0."
        return (
            f" in principle, but these rows leave the sign of {np.sum(~steady):,} of the "
            f"{steady.size:,} unknown: the 95% interval includes 0."
        )

    def _corrections(self, known: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Rows that know the same concepts, those concepts, and Σ_cc⁻¹·Σ_cy for them."""
        if self.noise_covariance is None:
            raise InputError("concepts: this model holds no noise covariance; fit it again")
        m, scales = len(self.outputs), np.sqrt(np.diagonal(self.noise_covariance)) + 1e-150
        correlations = self.noise_covariance / np.outer(scales, scales)
        unused = np.isnan(known) | first_levels(self.concept_columns)
        pattern = equal_rows(unused)
        order = np.argsort(pattern, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pattern[order])) + 1):
            used = m + np.flatnonzero(~unused[rows[:1]])
            slopes = np.linalg.lstsq(correlations[np.ix_(used, used)], correlations[used, :m])[0]
            yield rows, used - m, slopes / scales[used, None] * scales[:m]

    def _output_scores(self, x: Floats) -> Floats:
        return self.output_centre + (x - self.input_centre) @ self.input_to_output.T

    def _concept_scores(self, x: Floats) -> Floats:
        return self.concept_centre + (x - self.input_centre) @ self.input_to_concept.T


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FittedClassifier(FittedModel):
    """A `FittedModel` whose `outputs` are classes. Their scores sum to 0 and enter a softmax.

    Attributes
    ----------
    label : str
        The name of the class column.
    binary : array (concepts,)
        Which concepts are 0 or 1. Their scores B₂x are log-odds, or enter the softmax of a text
        concept's levels.
    concept_slope, concept_offset, concept_sd : arrays (concepts,), (concepts, classes) twice
        How a concept depends on the class: its mean or log-odds is slope·score + offset, and a
        real one is normal with that standard deviation. Interventions use these.
    concept_trust : array (concepts,)
        The power τ, from 0 to 1, of each concept's likelihood in an intervention.
    """

    label: str
    binary: Bools
    concept_slope: Floats
    concept_offset: Floats
    concept_sd: Floats
    concept_trust: Floats

    @property
    def classes(self) -> list[str]:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.outputs

    def predict(self, inputs: Any, concepts: Any = None) -> NDArray[Any]:  # type: ignore[override]
        """Each row's likeliest class, or None if it lacks an input. See `predict_proba`.

        Classes are text, unless they are all whole numbers.
        """
        numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self.classes)
        classes = np.array(self.classes).astype(int if numbered else object)
        probabilities = self.predict_proba(inputs, concepts)
        likeliest, lacking = classes[probabilities.argmax(axis=1)], np.isnan(probabilities[:, 0])
        return np.where(lacking, np.array(None), likeliest) if lacking.any() else likeliest

    def predict_proba(self, inputs: Any, concepts: Any = None) -> Floats:
        """The probability of each class, of shape (rows, classes).

        Parameters
        ----------
        inputs, concepts : arrays or data frames
            As for `FittedModel.predict`. Known concepts update the probabilities by Bayes' rule:
            p(y | x, c) ∝ p(y | x)·Πⱼ p(cⱼ | y, x)^τⱼ.
        """
        return self.respond(*self.coded(inputs, concepts))

    def respond(self, x: Floats, known: Floats | None = None) -> Floats:
        """The classes' probabilities for `coded` rows."""
        logits = self._output_scores(x)
        if known is not None:
            scores = self._concept_scores(x)
            odd = self.binary & (known != 0) & (known != 1) & ~np.isnan(known)
            for row, concept in np.argwhere(odd)[:1]:
                raise InputError(
                    f"concepts: {self.concepts[concept]!r} is binary, but holds "
                    f"{known[row, concept]:g}; give 0, 1 or a missing value"
                )
            laws = ConceptLaws(*(getattr(self, name) for name in ConceptLaws._fields))
            for own in self.concept_columns.values():
                logits += laws.evidence(own, known[:, own], scores[:, own])
        probabilities: Floats = softmax(logits, axis=1)
        return probabilities

    def expected_concepts(self, x: Floats) -> Floats:
        """The concepts for `coded` inputs: for a binary one, the probability that it is 1."""
        return concept_means(self._concept_scores(x), self.binary, self.concept_columns)

    def to_dict(self) -> dict[str, Any]:
        own = {"label": self.label, "classes": self.classes, "binary": self.binary.tolist()}
        return super().to_dict() | own


def concept_means(scores: Floats, binary: Bools, positions: Mapping[str, Ints]) -> Floats:
    """A classifier's concepts, from their scores."""
    means = np.where(binary, expit(scores), scores)
    for levels in (own for own in positions.values() if len(own) > 1):
        means[:, levels] = softmax(scores[:, levels], axis=1)
    return means


def law_scores(scores: Floats) -> Floats:
    """One concept's scores as its law takes them: for levels, each one's log-odds."""
    if scores.shape[1] == 1:
        return scores
    return np.asarray(logit(np.clip(softmax(scores, axis=1), 1e-12, 1 - 1e-12)))


class ConceptLaws(NamedTuple):
    """The fields of a `FittedClassifier` that say how each concept depends on the class."""

    binary: Bools
    concept_slope: Floats
    concept_offset: Floats
    concept_sd: Floats
    concept_trust: Floats

    def evidence(self, own: Ints, values: Floats, scores: Floats) -> Floats:
        """What one concept, at these positions, adds to each row's logits: 0 if it is unknown."""
        known, first = ~np.isnan(values[:, 0] + scores[:, 0]), own[0]
        values, scores = values[known, :, None], law_scores(scores[known])[:, :, None]
        means = self.concept_slope[own, None] * scores + self.concept_offset[own]
        if not self.binary[first]:
            deviations = self.concept_sd[first]
            densities = -(((values - means)[:, 0] / deviations) ** 2) / 2 - np.log(deviations)
        elif len(own) == 1:
            densities = -np.logaddexp(0, (1 - 2 * values) * means)[:, 0]
        else:
            logs = -np.logaddexp(0, -means)
            densities = np.sum(values * logs, axis=1) - logsumexp(logs, axis=1)
        evidence = np.zeros((len(known), means.shape[2]))
        evidence[known] = self.concept_trust[first] * densities
        return evidence


def model_header(model: FittedModel) -> dict[str, Any]:
    """All of a model but its arrays."""
    names = {name: getattr(model, name, None) for name in SavedNames.model_fields}
    has_text = len(model.concept_columns) < len(model.concepts)
    return {"format": FORMAT, "version": VERSIONS[has_text]} | names
