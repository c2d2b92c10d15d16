"""Fitted models of outputs and of a class, and their predictions."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from learnbounds.concepts.fit.coding import Coding, concept_positions, first_levels, text_concepts
from learnbounds.concepts.fit.concept_likelihoods import ConceptLikelihoods, concept_means
from learnbounds.concepts.fit.folds import pattern_numbers
from learnbounds.concepts.fit.model_format import model_json
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path
from learnbounds.support.wording import counted
from learnbounds.tables.codes import Ranges

#: The arrays whose entries get 95% intervals.
WITH_MARGINS = (
    "concept_to_output",
    "identified_weights",
    "input_to_output",
    "output_intercept",
    "input_to_concept",
    "concept_intercept",
)
# A whole number that fits 64 bits, written in the one way that turns back into the same text.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class _Correction(NamedTuple):
    """Some `rows` that know the same `concepts`, and the `slopes` Σ_cc⁻¹·Σ_cy of those concepts."""

    rows: Ints
    concepts: Ints
    slopes: Floats


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """A PCBM with a given number of tacit units, in the columns' own units.

    With x an input less `input_centre`, the concepts are ``concept_centre + B₂x`` and the outputs
    ``output_centre + A₁B₁x + A₂B₂x``. Each matrix has a row for each thing that it predicts.

    Attributes
    ----------
    inputs, outputs, concepts : lists
        The names of the matrices' rows and columns. A text concept appears once for each level, as
        in "shape=round". Its weights in A₂ are relative to its first level.
    concept_to_output : array (outputs, concepts)
        A₂. Unless `weights_identified`, it is one of many that fit equally well. See the notes.
    identified_contrasts : array (contrasts, outputs)
        U, the combinations of outputs that no tacit unit moves. `identified_weights` gives their
        concept weights UA₂, on which all equally good fits agree.
    input_to_concept : array (concepts, inputs)
        B₂, which is always identified.
    input_to_tacit, tacit_to_output : arrays (tacit units, inputs) and (outputs, tacit units)
        B₁ and A₁, for uncorrelated tacit units of variance 1. They are not identified.
    input_centre, output_centre, concept_centre : arrays
        The columns' means, or zeros for a model without an intercept.
    noise_covariance : array
        The covariance of the errors in the outputs and then the concepts, which interventions use.
        It comes from held-out errors, unless the fit had ``ridge=0`` and every concept.
    input_columns, levels : list and dict
        The inputs as the table named them, and the levels of the inputs and concepts that are text.
    missing, not_missing : lists
        The table's own markers of a missing value, and its real values that look like markers.
        Both hold for new rows too.
    ranges : dict
        Each column's lowest and highest value. A likely marker far outside them is refused.
    error_covariance, concept_rows : arrays or None
        The covariance of this model's own held-out errors, and how many of the held-out rows had
        each concept. They give the standard deviations of predictions.
    margins : dict or None
        Half the width of each weight's 95% interval, by the name of its array. The intervals come
        from the jackknife over the folds, and are not saved. Like `error_covariance`, they are
        measured for the chosen number of tacit units, and if there are concepts also for 0.

    Notes
    -----
    Adding TB₂ to B₁ and taking A₁T from A₂ changes no prediction, for any matrix T. So with tacit
    units, no amount of data fixes a single concept-to-output weight. `concept_to_output` is the
    solution whose tacit units are uncorrelated with the fitted concepts, which credits the concepts
    with all that they can explain.

    In a regression with M outputs and i tacit units, the data do fix the weights of the M − i
    combinations of outputs that those units leave unmoved. This holds if i is the true number and
    the inputs predict every concept separately. If they cannot, A₂ is not identified even at i = 0.

    A weight that is identified can still be too unstable to read, so look at its interval.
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
        return (
            f"{type(self).__name__}(inputs={len(self.inputs)}, outputs={len(self.outputs)}, "
            f"concepts={len(self.concepts)}, tacit_dim={self.tacit_dim})"
        )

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
        return Coding(
            input_columns=self.input_columns or self.inputs,
            concept_columns=self.concept_columns,
            levels=self.levels or {},
            missing=self.missing or [],
            not_missing=self.not_missing or [],
            ranges=self.ranges or {},
        )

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
            return claim + self._interval_clause()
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
        if not len(self.identified_contrasts):
            return caution
        combinations = counted(len(self.identified_contrasts), "combination")
        claim = f"The weights of {combinations} of outputs are identified"
        return f"{caution} {claim}{self._interval_clause()}"

    def predict(self, inputs: Any, concepts: Any = None, return_std: bool = False) -> Any:
        """The outputs for each row of `inputs`, of shape (rows, outputs).

        Parameters
        ----------
        inputs : array or data frame
            An array has the model's inputs in order. A data frame's are found by name. A row
            with a missing value or an unseen level gives NaN.
        concepts : array or data frame, optional
            The concepts that are known, with NaN for the others. A data frame may hold only some.
            The prediction then moves by Σ_yc·Σ_cc⁻¹·(c − ĉ), for the `noise_covariance` Σ. That
            conditions on the concepts, and is not a causal effect.
        return_std : bool
            Also return the standard deviation of each prediction's error. See `deviations`.
        """
        x, known = self.coded(inputs, concepts)
        outputs = self.respond(x, known)
        return (outputs, self.deviations(x, known)) if return_std else outputs

    def predict_concepts(self, inputs: Any) -> Floats:
        """The concepts for each row of `inputs`, of shape (rows, concepts). See `predict`."""
        x, _ = self.coded(inputs)
        return self.expected_concepts(x)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `load_model` and `learnbounds predict`.

        The file holds the names, weights, levels, markers of missing values and each column's
        range, and no code. Its "format" is "learnbounds model". Its "version" is 1, or 2 if the
        model has text concepts.
        """
        user_path(path).write_text(model_json(self), encoding="utf-8")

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
            concept_errors = known - self._concept_scores(x)
            for rows, concepts, slopes in self._corrections(known):
                outputs[rows] += concept_errors[np.ix_(rows, concepts)] @ slopes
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
        n_outputs = len(self.outputs)
        variances = np.tile(np.diagonal(self.error_covariance)[:n_outputs], (len(x), 1))
        if known is not None:
            for correction in self._corrections(known):
                variances[correction.rows] = _corrected_variances(
                    correction, self.error_covariance, self.concept_rows
                )
        return np.where(np.isnan(x).any(axis=1, keepdims=True), np.nan, np.sqrt(variances))

    def expected_concepts(self, x: Floats) -> Floats:
        """The concepts for `coded` inputs. A text concept's levels have chances that sum to 1."""
        scores = self._concept_scores(x)
        for levels in text_concepts(self.concept_columns):
            chances = np.maximum(scores[:, levels], 0)
            scores[:, levels] = chances / chances.sum(axis=1, keepdims=True)
        return scores

    def to_dict(self) -> dict[str, Any]:
        """The names and weights as JSON values. Each of the `margins` is named <array>_margin."""
        content = {
            "tacit_dim": self.tacit_dim,
            "inputs": self.inputs,
            "outputs": self.outputs,
            "concepts": self.concepts,
            "weights_identified": self.weights_identified,
            "identification": self.identification,
        }
        for name in *WITH_MARGINS, "identified_contrasts", "input_to_tacit", "tacit_to_output":
            content[name] = getattr(self, name).tolist()
        for name, margins in (self.margins or {}).items():
            content[f"{name}_margin"] = margins.tolist()
        return content

    def _interval_clause(self) -> str:
        """The end of a sentence that calls `identified_weights` identified."""
        if self.margins is None:
            return (
                ", so enough rows would determine them. This model has no intervals to show "
                "whether these rows do."
            )
        excludes_zero = np.abs(self.identified_weights) > self.margins["identified_weights"]
        excludes_zero = excludes_zero[:, ~first_levels(self.concept_columns)]
        if excludes_zero.all():
            return ", and no 95% interval includes 0."
        return (
            f" in principle, but these rows leave the sign unknown for {np.sum(~excludes_zero):,} "
            f"out of {excludes_zero.size:,}, because the 95% interval includes 0."
        )

    def _corrections(self, known: Floats) -> Iterator[_Correction]:
        """A correction for each set of concepts that some row knows."""
        if self.noise_covariance is None:
            raise InputError("concepts: this model holds no noise covariance; fit it again")
        n_outputs = len(self.outputs)
        # Working in correlations makes the solution independent of the columns' units.
        scales = np.sqrt(np.diagonal(self.noise_covariance)) + 1e-150
        correlations = self.noise_covariance / np.outer(scales, scales)
        unused = np.isnan(known) | first_levels(self.concept_columns)
        pattern = pattern_numbers(unused)
        order = np.argsort(pattern, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(pattern[order])) + 1):
            concepts = np.flatnonzero(~unused[rows[:1]])
            targets = n_outputs + concepts
            slopes, *_ = np.linalg.lstsq(
                correlations[np.ix_(targets, targets)], correlations[targets, :n_outputs]
            )
            yield _Correction(rows, concepts, slopes / scales[targets, None] * scales[:n_outputs])

    def _output_scores(self, x: Floats) -> Floats:
        return self.output_centre + (x - self.input_centre) @ self.input_to_output.T

    def _concept_scores(self, x: Floats) -> Floats:
        return self.concept_centre + (x - self.input_centre) @ self.input_to_concept.T


def _corrected_variances(
    correction: _Correction, covariance: Floats, concept_rows: Floats
) -> Floats:
    """The variances of the outputs' errors after a correction, given the errors' `covariance`."""
    n_concepts, n_outputs = correction.slopes.shape
    targets = np.append(np.arange(n_outputs), n_outputs + correction.concepts)
    combinations = np.vstack([np.eye(n_outputs), -correction.slopes])
    variances = np.sum(combinations * (covariance[np.ix_(targets, targets)] @ combinations), axis=0)
    # The slopes were fitted to the same rows, which flatters them.
    n_rows = concept_rows[correction.concepts].min(initial=np.inf)
    freedom = max(n_rows - n_concepts - 2, 1)
    return np.maximum(variances, 0) * (1 + 2 * n_concepts / freedom)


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
    concept_slope, concept_offset : arrays (concepts,) and (concepts, classes)
        How a concept depends on the class: its mean or log-odds is slope·score + offset. These are
        fitted to the concept's held-out scores, and interventions use them.
    concept_sd : array (concepts, classes)
        A real concept is normal about that mean, with this standard deviation.
    concept_trust : array (concepts,)
        The power τ of each concept's likelihood in an intervention. It is 1 for a concept that the
        class determines. The others share a cross-validated τ from 0 to 1, which is lower if they
        repeat each other within a class, or tell nothing.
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
        are_numbers = all(_WHOLE_NUMBER.fullmatch(name) for name in self.classes)
        classes = np.array(self.classes).astype(int if are_numbers else object)
        probabilities = self.predict_proba(inputs, concepts)
        likeliest = classes[probabilities.argmax(axis=1)]
        lacks_input = np.isnan(probabilities[:, 0])
        if lacks_input.any():
            return np.where(lacks_input, np.array(None), likeliest)
        return np.asarray(likeliest)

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
            self._check_binary(known)
            scores = self._concept_scores(x)
            likelihoods = ConceptLikelihoods(
                binary=self.binary,
                concept_slope=self.concept_slope,
                concept_offset=self.concept_offset,
                concept_sd=self.concept_sd,
                concept_trust=self.concept_trust,
            )
            for columns in self.concept_columns.values():
                logits += likelihoods.evidence(columns, known[:, columns], scores[:, columns])
        probabilities: Floats = softmax(logits, axis=1)
        return probabilities

    def expected_concepts(self, x: Floats) -> Floats:
        """The concepts for `coded` inputs: for a binary one, the probability that it is 1."""
        return concept_means(self._concept_scores(x), self.binary, self.concept_columns)

    def to_dict(self) -> dict[str, Any]:
        """The names and weights as JSON values, with the label, classes and binary concepts."""
        own = {"label": self.label, "classes": self.classes, "binary": self.binary.tolist()}
        return super().to_dict() | own

    def _check_binary(self, known: Floats) -> None:
        is_wrong = self.binary & (known != 0) & (known != 1) & ~np.isnan(known)
        if is_wrong.any():
            row, concept = np.argwhere(is_wrong)[0]
            raise InputError(
                f"concepts: {self.concepts[concept]!r} is binary, but holds "
                f"{known[row, concept]:g}; give 0, 1 or a missing value"
            )
