"""Scores a PCBM of real outputs. With i tacit units, it is a regression of rank concepts + i."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from learnbounds.concepts.choose.noise_floor import ONE_IN, noise_gains, widened_for_tails
from learnbounds.concepts.choose.rule import (
    LikelihoodScores,
    TacitChoice,
    choose_by_likelihood,
    choose_for_dependent_rows,
    choose_for_shrunk_fit,
    clearly_lower,
    likelihood_fields,
)
from learnbounds.concepts.choose.selection import Selection, measured_dims, reported_dim
from learnbounds.concepts.choose.series import most_units
from learnbounds.concepts.choose.warnings import (
    column_warnings,
    few_parts_warnings,
    level_warnings,
    likelihood_warnings,
)
from learnbounds.concepts.fit.bottleneck import ModelFactory
from learnbounds.concepts.fit.candidates import Candidates
from learnbounds.concepts.fit.checks import (
    refuse_unusable,
    refuse_without_maximum,
    row_shortage,
    varying_inputs,
)
from learnbounds.concepts.fit.choice_inputs import LogLikelihoods
from learnbounds.concepts.fit.folds import pattern_numbers
from learnbounds.concepts.fit.regressions import Regressions
from learnbounds.concepts.fit.scan import ScannedTable
from learnbounds.concepts.fit.splits import total_error
from learnbounds.concepts.fit.validation import Validated
from learnbounds.concepts.options import FitOptions
from learnbounds.concepts.report.assess import report_on
from learnbounds.concepts.report.held_out_outputs import HeldOutOutputs
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.options import option

# Each step of the search inverts a covariance for every pattern of missing concepts.
_MOST_COVARIANCE_ENTRIES = 20_000
# A user who forbids a penalty is warned if one would cut the error to this share of its size.
_WORTH_SHRINKING = 0.9


class _ChosenRegression(NamedTuple):
    """A choice, with the fits that it is among and the cross-validation of those fits.

    `cv_ridge` is the error with the best penalty, even if the user forbids one.
    """

    choice: TacitChoice
    factory: ModelFactory
    validated: Validated
    scores: LikelihoodScores | None
    cv_ridge: float
    warnings: list[str]


def select_for_outputs(
    whole: ScannedTable, options: FitOptions, model_fields: dict[str, Any], tacit_dim: int | None
) -> Selection:
    """Choose and fit. The report is on `tacit_dim` units, or by default on the best number.

    `model_fields` are the fields that every fitted model shares.
    """
    refuse_unusable(whole.summary)
    if not whole.splitter.independent and options.ridge is None:
        options = options.model_copy(update={"ridge": "auto"})
    used = _used_inputs(whole, options)
    scan = whole.keeping(used)
    summary = scan.summary
    warnings = [*column_warnings(whole.summary, used), *level_warnings(summary)]
    obstacle = _obstacle_to_likelihood(scan, options)
    if obstacle and not options.ridge:
        warnings.append(f"The fit is shrunk, and sBIC has no say, since {obstacle}.")

    regressions = Regressions(scan, options, model_fields, used)
    chosen = _choose(regressions, has_likelihood=not obstacle)
    best = chosen.choice.best
    validated = chosen.validated
    count = len(validated.penalties)
    warnings += chosen.warnings
    warnings += few_parts_warnings(regressions.validation.splits)

    reported = reported_dim(tacit_dim, best, count)
    weights = cache(validated.weights)
    factory = chosen.factory
    for tacit in measured_dims(reported, has_concepts=bool(summary.concepts)):
        factory = regressions.with_held_out_errors(factory, tacit, weights(tacit))
    report = None
    if summary.concepts:
        model = factory.model(reported)
        held = HeldOutOutputs(regressions, model, weights, validated.full_rank_penalties)
        x = whole.sample[:, : len(used)]
        report = report_on(held, model, x, steps=np.ones(len(model.concepts)))

    return Selection(
        **likelihood_fields(chosen.scores, count, regressions.widths),
        **_held_out_fields(regressions, validated),
        tacit_dim=np.arange(count),
        best=best,
        rule=chosen.choice.rule,
        ridge=float(validated.penalties[best]),
        n_samples=summary.n_samples,
        n_dropped=summary.n_dropped,
        n_labelled=summary.n_complete if summary.concepts else None,
        noise=options.noise,
        intercept=options.intercept,
        warnings=warnings,
        cv_ridge=chosen.cv_ridge,
        concept_report=report,
        _fits=factory,
    )


def _used_inputs(scan: ScannedTable, options: FitOptions) -> Bools:
    """Which inputs to fit. A constant one is kept, to be refused, unless the fit may drop it."""
    if options.drop_constant or options.ridge or row_shortage(scan.summary, options):
        return varying_inputs(scan.summary, options.intercept)
    return np.ones(len(scan.summary.inputs), dtype=bool)


def _obstacle_to_likelihood(scan: ScannedTable, options: FitOptions) -> str:
    """Why the likelihood cannot be used. It is empty if the likelihood can be.

    This raises an `InputError` instead if the options let no penalty stand in for it.
    """
    summary = scan.summary
    shortage = row_shortage(summary, options)
    if shortage and options.ridge != 0:
        return f"the rows are too few: {shortage}"
    try:
        refuse_without_maximum(summary, options)
    except InputError as error:
        if options.ridge:
            return str(error)
        is_partly_labelled = summary.n_complete < summary.n_samples
        all_vary = np.all(summary.lowest < summary.highest)
        if options.ridge is None and is_partly_labelled and all_vary:
            return "some columns are collinear on the rows that have every concept"
        raise
    patterns = pattern_numbers(np.isnan(scan.compressed.values)).max() + 1
    entries = patterns * (len(summary.outputs) + len(summary.concepts)) ** 2
    if patterns > 1 and entries > _MOST_COVARIANCE_ENTRIES and options.ridge != 0:
        return f"the concepts are missing in {patterns:,} patterns, too many for the likelihood"
    return ""


def _choose(regressions: Regressions, has_likelihood: bool) -> _ChosenRegression:
    scan = regressions.scan
    options = regressions.options
    validation = regressions.validation
    scores = None
    unshrunk_factory = None
    warnings: list[str] = []
    if has_likelihood and scan.splitter.independent:
        likelihoods, unshrunk_factory = regressions.maximum_likelihood()
        scores = _likelihood_scores(regressions, likelihoods)
        warnings += likelihood_warnings(scan.summary, options)

    # The best penalty is sought even if the user forbids one, to tell them what it would gain.
    candidates = _candidates(regressions, has_likelihood)
    shrunk = validation.validate(candidates)
    full_rank_errors = shrunk.errors.sum(axis=0)[-1]

    def losses(errors: Floats) -> Floats:
        return validation.losses(errors, full_rank_errors)

    inputs, outputs, _ = regressions.widths
    most = most_units(*np.split(scan.series, [inputs, inputs + outputs], axis=1))
    part_sizes = validation.splits.part_sizes
    if scan.splitter.independent:
        has_concepts = bool(scan.summary.concepts)
        choice = choose_for_shrunk_fit(
            scores, losses(shrunk.errors), regressions.relation_sample, has_concepts
        )
    else:
        choice = choose_for_dependent_rows(losses(shrunk.errors), part_sizes, most)
    shrunk_errors = shrunk.errors[:, choice.best]
    cv_ridge = float(regressions.output_errors(shrunk_errors).sum())
    if options.ridge != 0:
        factory = regressions.tuned_fits(candidates, shrunk)
        return _ChosenRegression(choice, factory, shrunk, scores, cv_ridge, warnings)

    if unshrunk_factory is None:
        _, unshrunk_factory = regressions.maximum_likelihood()
    unshrunk = validation.validate(replace(candidates, penalties=np.zeros(1)))
    if scores:
        choice = choose_by_likelihood(scores)
    else:
        choice = choose_for_dependent_rows(losses(unshrunk.errors), part_sizes, most)
    unshrunk_errors = unshrunk.errors[:, choice.best]
    cv_error = regressions.output_errors(unshrunk_errors).sum()
    is_much_lower = cv_ridge < _WORTH_SHRINKING * cv_error
    if is_much_lower and clearly_lower(losses(shrunk_errors), losses(unshrunk_errors)):
        warnings.append(
            f"A shrunk fit predicts clearly better, with a cross-validated error of "
            f"{cv_ridge:.4g} against {cv_error:.4g}. To use it, give {option('ridge', 'auto')}."
        )
    return _ChosenRegression(choice, unshrunk_factory, unshrunk, scores, cv_ridge, warnings)


def _candidates(regressions: Regressions, has_likelihood: bool) -> Candidates:
    ridge = regressions.options.ridge
    penalties = regressions.validation.path.penalties()
    if ridge and ridge != "auto":
        penalties = np.array([ridge])
    elif has_likelihood:
        penalties = np.append(0, penalties)
    return Candidates(regressions.ranks(has_likelihood), penalties, regressions.fixed_noise)


def _likelihood_scores(regressions: Regressions, likelihoods: LogLikelihoods) -> LikelihoodScores:
    scan = regressions.scan
    widths = regressions.widths
    # Where concepts are missing, the few rows that have them set how much noise can gain.
    floor = noise_gains(
        widths.inputs,
        widths.outputs + widths.concepts,
        scan.summary.n_complete,
        scan.intercept,
        unit_noise=regressions.fixed_noise is not None,
        one_in=ONE_IN,
    )
    complete_sample = scan.sample[~np.isnan(scan.sample).any(axis=1)]
    x, z = np.split(complete_sample, [widths.inputs], axis=1)
    first = widths.ranks[0]
    floor = widened_for_tails(floor[first:], likelihoods.gains, x, z, first)
    return LikelihoodScores.of(likelihoods, floor, scan.summary.n_samples, widths)


def _held_out_fields(regressions: Regressions, validated: Validated) -> dict[str, Any]:
    """The fields of a `Selection` that give its cross-validated errors and their baselines."""
    validation = regressions.validation
    splits = validation.splits

    def error_of(weights: list[Floats]) -> float:
        return float(regressions.output_errors(validation.errors(weights)).sum())

    errors = regressions.output_errors(validated.errors)
    fields = {
        "cv_error": errors.sum(axis=0),
        "cv_error_se": total_error(errors, None if splits.independent else splits.part_sizes),
        "cv_least_squares": error_of(validation.full_rank_weights(np.zeros(len(splits)))),
    }
    if regressions.widths.concepts:
        fields["cv_concept_error"] = regressions.concept_errors(validated.errors)
        fields["cv_cbm"] = error_of(validation.sequential_weights(validated.full_rank_penalties))
    return fields
