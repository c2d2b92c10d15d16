"""Scores a PCBM of real outputs. With i tacit units, it is a regression of rank concepts + i."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from learnbounds.concepts.choose.noise_floor import ONE_IN, noise_gains, widened_for_tails
from learnbounds.concepts.choose.rule import (
    Evidence,
    by_likelihood,
    clearly_lower,
    for_dependent_rows,
    for_shrunk_fit,
    no_evidence,
)
from learnbounds.concepts.choose.selection import Selection, asked_for
from learnbounds.concepts.choose.series import most_units
from learnbounds.concepts.choose.warnings import (
    column_warnings,
    few_parts_warnings,
    level_warnings,
    likelihood_warnings,
)
from learnbounds.concepts.fit.bottleneck import Fits
from learnbounds.concepts.fit.checks import (
    refuse_unfit,
    refuse_unusable,
    row_shortage,
    varying_inputs,
)
from learnbounds.concepts.fit.folds import equal_rows
from learnbounds.concepts.fit.regressions import Regressions
from learnbounds.concepts.fit.scan import Scan
from learnbounds.concepts.fit.splits import total_error
from learnbounds.concepts.fit.validation import Candidates
from learnbounds.concepts.options import FitOptions
from learnbounds.concepts.report.concept_report import report_on
from learnbounds.concepts.report.held_out import HeldOutOutputs
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.options import option

# Each step of the search inverts a covariance for every pattern of missing concepts.
_MOST_COVARIANCE_ENTRIES = 20_000
_WORTH_SHRINKING = 0.9


def select_for_outputs(
    whole: Scan, options: FitOptions, fields: dict[str, Any], tacit_dim: int | None
) -> Selection:
    """`fields` are those that every fitted model shares. See `asked_for` for `tacit_dim`."""
    refuse_unusable(whole.statistics)
    used, independent = np.ones(len(fields["inputs"]), dtype=bool), whole.splitter.independent
    if not independent and options.ridge is None:
        options = options.model_copy(update={"ridge": "auto"})
    if options.drop_constant or options.ridge or row_shortage(whole.statistics, options):
        used = varying_inputs(whole.statistics, options.intercept)
    scan = whole.keeping(used)
    statistics = scan.statistics
    warnings = [*column_warnings(whole.statistics, used), *level_warnings(statistics)]
    obstacle = _obstacle(scan, options)
    if obstacle and not options.ridge:
        warnings.append(f"The fit is shrunk, and sBIC has no say, since {obstacle}.")
    regressions = Regressions(scan, options, fields, used)
    ranks, validation = regressions.ranks(not obstacle), regressions.validation
    evidence, fits = None, None
    if not obstacle and independent:
        evidence, fits = _likelihood(regressions)
        warnings += likelihood_warnings(statistics, options)

    penalties = validation.path.penalties()
    if options.ridge and options.ridge != "auto":
        penalties = np.array([options.ridge])
    elif not obstacle:
        penalties = np.append(0, penalties)
    candidates = Candidates(ranks, penalties, regressions.fixed_noise)
    validated = validation.validated(candidates)
    losses = partial(validation.losses, best=validated.errors.sum(axis=0)[-1])
    has_concepts, sizes = bool(statistics.concepts), validation.splits.sizes
    most = most_units(*np.split(scan.series, np.cumsum(regressions.shape[:2]), axis=1))
    if independent:
        best, rule = for_shrunk_fit(
            evidence, losses(validated.errors), regressions.relation, has_concepts
        )
    else:
        rule = "cross_validation"
        best = for_dependent_rows(losses(validated.errors), sizes, most)
    rival = validated.errors[:, best]
    cv_ridge = float(regressions.output_errors(rival).sum())
    if options.ridge == 0:
        fits = fits or regressions.unshrunk_fits()[2]
        validated = validation.validated(replace(candidates, penalties=np.zeros(1)))
        if evidence:
            best, rule = by_likelihood(evidence)
        else:
            best = for_dependent_rows(losses(validated.errors), sizes, most)
        own = validated.errors[:, best]
        error = regressions.output_errors(own).sum()
        if cv_ridge < _WORTH_SHRINKING * error and clearly_lower(losses(rival), losses(own)):
            warnings.append(
                f"A shrunk fit predicts clearly better, with a cross-validated error of "
                f"{cv_ridge:.4g} against {error:.4g}. To use it, give {option('ridge', 'auto')}."
            )
    else:
        fits = regressions.tuned_fits(candidates, validated)

    tacit, by_split = asked_for(tacit_dim, best, len(ranks)), validated.full_penalties
    weights = cache(validated.weights)
    for number in {tacit, 0 if has_concepts else tacit}:
        fits = regressions.measured(fits, number, weights(number))
    model, report = fits.model(tacit), None
    warnings += few_parts_warnings(validation.splits)
    if has_concepts:
        held = HeldOutOutputs(regressions, model, weights, by_split)
        report = report_on(held, model, whole.sample[:, : len(used)], np.ones(len(model.concepts)))

    def error_of(weights: list[Floats]) -> float:
        return float(regressions.output_errors(validation.errors(weights)).sum())

    errors = regressions.output_errors(validated.errors)
    return Selection(
        **(evidence.fields() if evidence else no_evidence(len(ranks), regressions.shape)),
        tacit_dim=np.arange(len(ranks)),
        best=best,
        rule=rule,
        ridge=float(validated.penalties[best]),
        n_samples=statistics.n_samples,
        n_dropped=statistics.n_dropped,
        n_labelled=statistics.factor.rows if has_concepts else None,
        noise=options.noise,
        intercept=options.intercept,
        warnings=warnings,
        cv_error=errors.sum(axis=0),
        cv_error_se=total_error(errors, None if independent else sizes),
        cv_concept_error=regressions.concept_errors(validated.errors) if has_concepts else None,
        cv_least_squares=error_of(validation.unconstrained(np.zeros(len(by_split)))),
        cv_cbm=error_of(validation.through_concepts(by_split)) if has_concepts else None,
        cv_ridge=cv_ridge,
        concept_report=report,
        _fits=fits,
    )


def _obstacle(scan: Scan, options: FitOptions) -> str:
    """Why the likelihood is of no use, if a penalty may stand in for it. Otherwise this raises."""
    statistics = scan.statistics
    shortage = row_shortage(statistics, options)
    if shortage and options.ridge != 0:
        return f"the rows are too few: {shortage}"
    try:
        refuse_unfit(statistics, options)
    except InputError as error:
        if options.ridge:
            return str(error)
        partly_labelled = statistics.factor.rows < statistics.n_samples
        if (
            partly_labelled
            and options.ridge is None
            and np.all(statistics.lowest < statistics.highest)
        ):
            return "some columns are collinear on the rows that have every concept"
        raise
    patterns = equal_rows(np.isnan(scan.folds.values)).max() + 1
    entries = patterns * (len(statistics.outputs) + len(statistics.concepts)) ** 2
    if patterns > 1 and entries > _MOST_COVARIANCE_ENTRIES and options.ridge != 0:
        return f"the concepts are missing in {patterns:,} patterns, too many for the likelihood"
    return ""


def _likelihood(regressions: Regressions) -> tuple[Evidence, Fits]:
    full, relative, fits = regressions.unshrunk_fits()
    (inputs, outputs, concepts), scan = regressions.shape, regressions.scan
    first, unit = regressions.ranks(True)[0], regressions.fixed_noise is not None
    # Where concepts are missing, the few rows that have them set how much noise can gain.
    rows = scan.statistics.factor.rows
    floor = noise_gains(inputs, outputs + concepts, rows, scan.intercept, unit, ONE_IN)
    x, z = np.split(scan.sample[~np.isnan(scan.sample).any(axis=1)], [inputs], axis=1)
    floor = widened_for_tails(floor[first:], np.diff(relative), x, z, first)
    return Evidence.of(full, relative, floor, scan.statistics.n_samples, regressions.shape), fits
