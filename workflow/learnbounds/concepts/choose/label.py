"""Scores a PCBM of a class, whose K classes count as K − 1 outputs (Corollary 5.2)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from learnbounds.concepts.choose.noise_floor import ONE_IN, noise_gains, widened_for_tails
from learnbounds.concepts.choose.rule import (
    LikelihoodScores,
    TacitChoice,
    choose_by_likelihood,
    choose_for_dependent_rows,
    choose_for_shrunk_fit,
    likelihood_fields,
)
from learnbounds.concepts.choose.selection import Selection, measured_dims, reported_dim
from learnbounds.concepts.choose.series import most_units
from learnbounds.concepts.choose.warnings import class_warnings, column_warnings, few_parts_warnings
from learnbounds.concepts.fit.choice_inputs import LogLikelihoods
from learnbounds.concepts.fit.class_rows import ClassRows
from learnbounds.concepts.fit.classifiers import Classifiers, RankWeights
from learnbounds.concepts.fit.interventions import Interventions
from learnbounds.concepts.fit.logistic import ConceptHead, GaussianHead, JointHead, fit_ranks
from learnbounds.concepts.fit.separation import maximum_likelihood
from learnbounds.concepts.options import FitOptions
from learnbounds.concepts.report.assess import report_on
from learnbounds.concepts.report.held_out_classes import HeldOutClasses
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Showing that a maximum exists takes a Hessian in the weights, so it is sought up to this many.
_MOST_LIKELIHOOD_WEIGHTS = 3000
# The criteria compare log-likelihoods, so each rank's maximum is found to nearly full precision.
_RANK_TOLERANCE = 1e-11


class _MaximumLikelihood(NamedTuple):
    """The likelihood's scores, and the weights at its maximum for each number of tacit units."""

    scores: LikelihoodScores
    weights: list[Floats]


class _HeldOutResults(NamedTuple):
    """How each number of tacit units does on held-out rows. That number is each array's last axis.

    `losses` and `predicted` classes are for each row, and the other two are means.
    """

    losses: Floats
    predicted: Ints
    class_loss: Floats
    concept_error: Floats


def select_for_label(
    data: ClassRows, options: FitOptions, model_fields: dict[str, Any], tacit_dim: int | None
) -> Selection:
    """Choose and fit. The report is on `tacit_dim` units, or by default on the best number.

    `model_fields` are the fields that every fitted model shares.
    """
    if options.noise == "unit":
        raise InputError("noise: unit is for real outputs; leave it out with a label")
    splits = data.splits
    classifiers = Classifiers(data, options)
    has_concepts = classifiers.widths.concepts > 0
    maximum, likelihood_warnings = _seek_maximum(classifiers, options)
    ranks = classifiers.ranks(has_likelihood=maximum is not None)
    weights = classifiers.fit_ranks(ranks)
    held_out = _held_out_results(classifiers, weights)
    scores = maximum.scores if maximum and splits.independent else None
    choice = _choose(classifiers, options, scores, held_out.losses)
    reported = reported_dim(tacit_dim, choice.best, len(ranks))

    interventions = Interventions(classifiers, model_fields)
    model_fields = model_fields | {"outputs": data.classes} | interventions.likelihoods._asdict()
    if maximum and options.ridge == 0:
        factory = classifiers.factory(maximum.weights, model_fields)
    else:
        factory = classifiers.factory([each.whole for each in weights], model_fields)
    for tacit in measured_dims(reported, has_concepts):
        by_split = map(classifiers.on_inputs, weights[tacit].by_split)
        refits = [factory.model_with_weights(tacit, each) for each in by_split]
        factory = factory.with_margins(tacit, refits, splits)

    report = None
    cv_cbm = None
    if has_concepts:
        sequential_scores = classifiers.sequential_scores()
        cv_cbm = _error_rate(classifiers, sequential_scores)
        held = HeldOutClasses(
            classifiers,
            interventions,
            scores=splits.scores(classifiers.design, weights[reported].by_split),
            sequential_scores=sequential_scores,
            joint_scores=splits.scores(classifiers.design, weights[0].by_split),
        )
        steps = interventions.with_first_levels(classifiers.concept_spreads)
        report = report_on(held, factory.model(reported), data.x, steps)

    return Selection(
        **likelihood_fields(scores, len(ranks), classifiers.widths),
        **_held_out_fields(classifiers, held_out),
        tacit_dim=np.arange(len(ranks)),
        best=choice.best,
        rule=choice.rule,
        ridge=classifiers.class_fits.whole.penalty,
        n_samples=len(data.x),
        n_dropped=data.summary.n_dropped,
        n_labelled=int(data.is_complete.sum()) if has_concepts else None,
        noise=options.noise,
        intercept=options.intercept,
        warnings=[
            *column_warnings(data.summary, data.used),
            *likelihood_warnings,
            *few_parts_warnings(splits),
            *class_warnings(data, held_out.predicted[:, reported]),
        ],
        cv_cbm=cv_cbm,
        concept_report=report,
        _fits=factory,
    )


def _choose(
    classifiers: Classifiers, options: FitOptions, scores: LikelihoodScores | None, losses: Floats
) -> TacitChoice:
    data = classifiers.data
    if not data.splits.independent:
        indicators = np.eye(len(data.classes))[data.codes[data.series]]
        most = most_units(data.x[data.series], indicators, data.concepts[data.series])
        return choose_for_dependent_rows(data.splits.totals(losses), data.splits.part_sizes, most)
    if scores and options.ridge == 0:
        return choose_by_likelihood(scores)
    has_concepts = classifiers.widths.concepts > 0
    return choose_for_shrunk_fit(scores, losses, classifiers.relation_sample, has_concepts)


def _seek_maximum(
    classifiers: Classifiers, options: FitOptions
) -> tuple[_MaximumLikelihood | None, list[str]]:
    """The likelihood's maximum, if it is of use and can be found, and any warning about that."""
    if not classifiers.splits.independent and options.ridge != 0:
        return None, []
    inputs, outputs, concepts = classifiers.widths
    is_affordable = inputs * (outputs + concepts) <= _MOST_LIKELIHOOD_WEIGHTS
    maximum = _maximum(classifiers) if is_affordable else None
    if options.ridge == 0 and maximum is None:
        raise InputError(
            "ridge: 0 needs a likelihood with a maximum, but the inputs separate a class or a "
            f"concept, or there are too few rows or over {_MOST_LIKELIHOOD_WEIGHTS:,} weights; "
            "give auto"
        )
    if is_affordable:
        return maximum, []
    warning = (
        f"The model has over {_MOST_LIKELIHOOD_WEIGHTS:,} weights, so the likelihood's maximum "
        "was not sought."
    )
    return None, [warning]


def _maximum(classifiers: Classifiers) -> _MaximumLikelihood | None:
    """The maximum at each rank, or None if the likelihood has none."""
    data = classifiers.data
    design = classifiers.exact_design
    widths = classifiers.widths._replace(inputs=design.shape[1] - 1)
    ranks = classifiers.ranks(has_likelihood=True)
    complete = data.is_complete
    n_complete = int(complete.sum())
    if n_complete <= widths.inputs + widths.outputs + widths.concepts:
        return None
    # λ takes the concepts to be distinct.
    if ranks != classifiers.ranks(has_likelihood=False):
        return None

    heads = [
        replace(head, variances=None) if isinstance(head, GaussianHead) else head
        for head in classifiers.heads
    ]
    full_rank = []
    for head, start in zip(heads, classifiers.full_weights, strict=True):
        weights = maximum_likelihood(design, head, start)
        if weights is None:
            return None
        full_rank.append(weights)
    joint = JointHead(heads)
    no_penalties = np.zeros(joint.width)
    found = fit_ranks(design, joint, no_penalties, np.hstack(full_rank), ranks, _RANK_TOLERANCE)
    # A larger rank is never worse, even if its search ended at a poorer local minimum.
    losses = np.minimum.accumulate([solution.value for solution in found])
    log_spreads = np.where(np.isnan(data.concepts), 0, np.log(classifiers.concept_spreads))
    likelihoods = LogLikelihoods(full=-losses[-1] - log_spreads.sum(), relative=losses[-1] - losses)

    floor = noise_gains(
        widths.inputs,
        joint.width,
        n_complete,
        classifiers.intercept,
        unit_noise=False,
        one_in=ONE_IN,
    )
    x = design[:, 1:][complete]
    z = np.hstack([classifiers.softmax.indicators, data.concepts])[complete]
    floor = widened_for_tails(floor[ranks[0] :], likelihoods.gains, x, z, ranks[0])
    scores = LikelihoodScores.of(likelihoods, floor, len(design), widths)
    return _MaximumLikelihood(scores, [solution.weights for solution in found])


def _held_out_results(classifiers: Classifiers, weights: list[RankWeights]) -> _HeldOutResults:
    splits = classifiers.splits
    tested_heads = JointHead(classifiers.heads).where(splits.tested)
    concept_variances = classifiers.concept_spreads[classifiers.concept_order] ** 2
    losses = []
    predicted = []
    class_loss = np.zeros(len(weights))
    concept_error = np.zeros(len(weights))
    for tacit, rank_weights in enumerate(weights):
        scores = splits.scores(classifiers.design, rank_weights.by_split)
        losses.append(classifiers.joint_losses(scores))
        predicted.append(classifiers.predicted_classes(scores))
        squared_errors = []
        for head, own_scores in tested_heads.split(scores[splits.tested]):
            if isinstance(head, ConceptHead):
                squared_errors.append(head.squared_errors(own_scores))
            else:
                class_loss[tacit] = head.evaluate(own_scores).losses.mean()
        if squared_errors:
            concept_error[tacit] = np.mean(np.concatenate(squared_errors) * concept_variances)
    return _HeldOutResults(np.array(losses).T, np.array(predicted).T, class_loss, concept_error)


def _held_out_fields(classifiers: Classifiers, held_out: _HeldOutResults) -> dict[str, Any]:
    """The fields of a `Selection` that give its cross-validated errors and their baselines."""
    from sklearn.metrics import recall_score

    splits = classifiers.splits
    codes = classifiers.data.codes
    errors, standard_errors = splits.mean_and_error(held_out.predicted != codes[:, None])
    true = codes[splits.tested]
    balanced_accuracy = [
        recall_score(true, predicted, labels=np.unique(true), average="macro")
        for predicted in held_out.predicted[splits.tested].T
    ]
    return {
        "cv_error": errors,
        "cv_error_se": standard_errors,
        "cv_log_loss": held_out.class_loss,
        "cv_concept_error": held_out.concept_error if classifiers.widths.concepts else None,
        "cv_logistic": _error_rate(classifiers, classifiers.class_fits.held_out_scores),
        "cv_balanced_accuracy": np.array(balanced_accuracy),
        "base_error": 1 - np.bincount(true).max().item() / len(true),
    }


def _error_rate(classifiers: Classifiers, scores: Floats) -> float:
    is_wrong = classifiers.predicted_classes(scores) != classifiers.data.codes
    return float(classifiers.splits.mean(is_wrong))
