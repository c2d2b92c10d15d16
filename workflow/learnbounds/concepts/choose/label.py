"""Scores a PCBM of a class, whose K classes count as K − 1 outputs (Corollary 5.2)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from learnbounds.concepts.choose.noise_floor import ONE_IN, noise_gains, widened_for_tails
from learnbounds.concepts.choose.rule import (
    Evidence,
    by_likelihood,
    for_dependent_rows,
    for_shrunk_fit,
    no_evidence,
)
from learnbounds.concepts.choose.selection import Selection, asked_for
from learnbounds.concepts.choose.series import most_units
from learnbounds.concepts.choose.warnings import column_warnings, few_parts_warnings
from learnbounds.concepts.fit.class_rows import ClassRows
from learnbounds.concepts.fit.classifiers import Classifiers
from learnbounds.concepts.fit.interventions import Interventions
from learnbounds.concepts.fit.logistic import (
    Concepts,
    Head,
    Multinomial,
    Normal,
    Softmax,
    Stack,
    fit_head,
    fit_ranks,
)
from learnbounds.concepts.fit.splits import clearly_positive
from learnbounds.concepts.options import FitOptions
from learnbounds.concepts.report.concept_report import report_on
from learnbounds.concepts.report.held_out import HeldOutClasses
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed

#: Showing that a maximum exists takes a Hessian in the class's weights.
MAX_LIKELIHOOD_WEIGHTS = 3000

_MAXIMUM_TOLERANCE = 1e-13
_BLOCK_ROWS = 2000


def select_for_label(
    data: ClassRows, options: FitOptions, fields: dict[str, Any], tacit_dim: int | None
) -> Selection:
    """`fields` are those that every fitted model shares. See `asked_for` for `tacit_dim`."""
    from sklearn.metrics import recall_score

    if options.noise == "unit":
        raise InputError("noise: unit is for real outputs; leave it out with a label")
    models, warnings = Classifiers(data, options), list(column_warnings(data.tally, data.used))
    (inputs, outputs, concepts), splits = models.shape, data.splits
    affordable = inputs * (outputs + concepts) <= MAX_LIKELIHOOD_WEIGHTS
    wanted = splits.independent or options.ridge == 0
    evidence, unshrunk = (wanted and affordable and likelihood(models)) or (None, [])
    if options.ridge == 0 and not evidence:
        raise InputError(
            "ridge: 0 needs a likelihood with a maximum, but the inputs separate a class or a "
            f"concept, or there are too few rows or over {MAX_LIKELIHOOD_WEIGHTS:,} weights; "
            "give auto"
        )
    if wanted and not affordable:
        warnings.append(
            f"The model has over {MAX_LIKELIHOOD_WEIGHTS:,} weights, so the likelihood's maximum "
            "was not sought."
        )
    ranks = models.ranks(evidence is not None)
    weights = list(models.held_out(ranks))

    def scores(tacit: int) -> Floats:
        return splits.scores(models.design, weights[tacit][1:])

    def error_of(scores: Floats) -> float:
        return float(splits.mean(models.guesses(scores) != data.codes)[0])

    columns = (_held_out(models, scores(tacit)) for tacit in range(len(ranks)))
    losses, guesses, class_losses, concept_errors = (
        np.array(c).T for c in zip(*columns, strict=True)
    )
    if not splits.independent:
        evidence, rule = None, "cross_validation"
        indicators = np.eye(len(data.classes))[data.codes[data.series]]
        most = most_units(data.x[data.series], indicators, data.concepts[data.series])
        best = for_dependent_rows(splits.totals(losses), splits.sizes, most)
    elif evidence and options.ridge == 0:
        best, rule = by_likelihood(evidence)
    else:
        best, rule = for_shrunk_fit(evidence, losses, models.relation, concepts > 0)

    tacit, laws = asked_for(tacit_dim, best, len(ranks)), Interventions(models, fields)
    fields = fields | {"outputs": data.classes} | laws.laws._asdict()
    fits = models.fits(unshrunk if options.ridge == 0 else [own for own, *_ in weights], fields)
    for number in {tacit, 0 if concepts else tacit}:
        refits = [fits.refitted(number, models.for_inputs(each)) for each in weights[number][1:]]
        fits = fits.measured(number, refits, splits)
    model, report, cv_cbm = fits.model(tacit), None, None
    warnings += few_parts_warnings(splits)
    if concepts:
        cv_cbm = error_of(sequential := models.through_concepts())
        held = HeldOutClasses(models, laws, scores(tacit), (sequential, scores(0)))
        report = report_on(held, model, data.x, laws.widened(models.spreads[None])[0])

    truth, (errors, errors_se) = (
        data.codes[splits.tested],
        splits.mean(guesses != data.codes[:, None]),
    )
    recall = partial(recall_score, truth, labels=np.unique(truth), average="macro")
    return Selection(
        **(evidence.fields() if evidence else no_evidence(len(ranks), models.shape)),
        tacit_dim=np.arange(len(ranks)),
        best=best,
        rule=rule,
        ridge=models.nested[0].whole.penalty,
        n_samples=len(data.x),
        n_dropped=data.tally.n_dropped,
        n_labelled=int(np.sum(~np.isnan(data.concepts).any(axis=1))) if concepts else None,
        noise=options.noise,
        intercept=options.intercept,
        warnings=[*warnings, *_class_warnings(data, guesses[:, tacit])],
        cv_error=errors,
        cv_error_se=errors_se,
        cv_log_loss=class_losses,
        cv_concept_error=concept_errors if concepts else None,
        cv_logistic=error_of(models.nested[0].scores),
        cv_cbm=cv_cbm,
        cv_balanced_accuracy=np.array([recall(column) for column in guesses[splits.tested].T]),
        base_error=1 - np.bincount(truth).max().item() / len(truth),
        concept_report=report,
        _fits=fits,
    )


def _class_warnings(data: ClassRows, guesses: Ints) -> Iterator[str]:
    splits, names = data.splits, np.array(data.classes, dtype=object)
    counts = np.bincount(data.codes[splits.tested], minlength=len(names))
    if single := names[np.bincount(data.codes) == 1].tolist():
        yield f"A class with one row cannot be predicted when held out: {listed(single)}."
    gains = 1.0 * (guesses == data.codes) - (data.codes == counts.argmax())
    if not clearly_positive(splits.totals(gains), splits.sizes):
        base_rate, commonest = 1 - counts.max() / counts.sum(), names[counts.argmax()]
        yield (
            f"The error rate is not clearly below the base rate, {base_rate:.4g}, which is that "
            f"of always answering {commonest!r}."
        )
    unused = np.bincount(guesses[splits.tested], minlength=len(names)) == 0
    if never := names[unused & (counts > 1)].tolist():
        yield (
            f"{listed(never)} {'is' if len(never) == 1 else 'are'} never predicted on held-out "
            "rows. To find such a class, rank the rows by its probability."
        )


def _held_out(models: Classifiers, scores: Floats) -> tuple[Floats, Ints, float, float]:
    """Each row's loss and guess, the class's mean loss, and the concepts' squared error."""
    tested = models.splits.tested
    (softmax, own), *concepts = Stack(models.heads).where(tested).split(scores[tested])
    squares = [head.squared_errors(part) for head, part in concepts if isinstance(head, Concepts)]
    error = np.mean(np.concatenate(squares) * models.spreads[models.order] ** 2) if squares else 0
    class_loss = float(softmax.evaluate(own)[0].mean())
    return models.joint_losses(scores), models.guesses(scores), class_loss, float(error)


def likelihood(models: Classifiers) -> tuple[Evidence, list[Floats]] | None:
    """The evidence and each rank's weights, if the likelihood has a maximum."""
    data, design, ranks = models.data, models.exact, models.ranks(True)
    inputs, (_, outputs, concepts) = design.shape[1] - 1, models.shape
    complete = ~np.isnan(data.concepts).any(axis=1)
    # λ takes the concepts to be distinct.
    if complete.sum() <= inputs + outputs + concepts or ranks != models.ranks(False):
        return None
    heads = [replace(h, variances=None) if isinstance(h, Normal) else h for h in models.heads]
    maxima = []
    for head, start in zip(heads, models.full, strict=True):
        if (weights := maximum(design, head, start)) is None:
            return None
        maxima.append(weights)
    stack = Stack(heads)
    found = fit_ranks(design, stack, np.zeros(stack.width), np.hstack(maxima), ranks, 1e-11)
    values = np.minimum.accumulate([solution.value for solution in found])
    full = -values[-1] - np.sum(~np.isnan(data.concepts) * np.log(models.spreads))
    relative = values[-1] - values
    floor = noise_gains(inputs, stack.width, int(complete.sum()), models.intercept, False, ONE_IN)
    x, z = design[:, 1:], np.hstack([models.softmax.basis.T[data.codes], data.concepts])
    floor = widened_for_tails(
        floor[ranks[0] :], np.diff(relative), x[complete], z[complete], ranks[0]
    )
    evidence = Evidence.of(full, relative, floor, len(design), (inputs, outputs, concepts))
    return evidence, [solution.weights for solution in found]


def maximum(design: Floats, head: Head, start: Floats) -> Floats | None:
    """The maximum-likelihood weights of full rank, or None if the likelihood has no maximum."""
    weights = fit_head(design, head, 0, 1e-6, start).weights
    # A row's own class has probability above a half if its loss is below log 2.
    if isinstance(head, Softmax) and head.evaluate(design @ weights)[0].max() < np.log(2):
        return None
    weights = fit_head(design, head, 0, _MAXIMUM_TOLERANCE, weights).weights
    scores = design @ weights
    # Without an intercept its column is 0.
    design = design[:, design.any(axis=0)]
    design = design / np.linalg.norm(design, axis=0)
    if isinstance(head, Softmax):
        return weights if _overlap(design, head, scores) else None
    assert isinstance(head, Concepts)
    owners = head.owners if isinstance(head, Multinomial) else np.arange(head.width)
    for own in (np.flatnonzero(owners == owner) for owner in np.unique(owners)):
        rows = head.known[:, own[0]] > 0
        if isinstance(head, Normal):
            exists = rows.sum() > design.shape[1] and head.squared_errors(scores)[own[0]] > 1e-10
        else:
            # The scores are logits against the first level, or against 0 of a binary concept.
            codes = head.values[np.ix_(rows, own)] @ np.arange(1, len(own) + 1)
            levels = Softmax(codes.astype(np.intp), len(own) + 1)
            exists = _overlap(design[rows], levels, scores[np.ix_(rows, own)] @ levels.basis.T[1:])
        if not exists:
            return None
    return weights


def _overlap(design: Floats, head: Softmax, scores: Floats) -> bool:
    """Whether no hyperplane separates the classes, even partly, given nearly the best scores.

    A maximum exists if and only if some strictly positive probabilities solve the score equations
    (Albert and Anderson 1984). If a Newton step moves the logits by δ, then p·(1 + δ − pᵀδ) solves
    them exactly, so it is enough that the step is small.
    """
    size, width = design.shape[1], head.width
    p = np.exp(head.log_probabilities(scores)).T
    hessian = np.zeros((size * width, size * width))
    for weights, direction in zip(p.T, head.basis.T, strict=True):
        hessian += np.kron(design.T * weights @ design, np.outer(direction, direction))
    for start in range(0, len(design), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        products = (design[rows, :, None] * (p[rows] @ head.basis.T)[:, None]).reshape(
            -1, len(hessian)
        )
        hessian -= products.T @ products
    if np.linalg.eigvalsh(hessian)[0] < 1e-11:
        return False
    gradient = design.T @ head.evaluate(scores)[1]
    step = np.linalg.solve(hessian, gradient.ravel()).reshape(size, width)
    return bool(np.ptp(design @ step @ head.basis, axis=1).max() < 0.5)
