"""What it costs to reach a generalization error, for each number of labelled concepts."""

import math
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

import numpy as np

from learnbounds.concepts.plan.prices import as_decimal, check_prices
from learnbounds.families.pcbm.theory import rlct
from learnbounds.families.pcbm.theory.coefficients import MAX_WIDTH, pcbm_rlct
from learnbounds.support.arguments import positive, whole
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# A plan has a row for each number of concepts.
MAX_HIDDEN_DIM = 10_000
# A number of samples must fit a 64-bit integer.
_MAX_SAMPLES = 10**18
# With fewer samples per input than this, there is a warning that λ/n is only asymptotic.
_SAMPLES_PER_INPUT = 10
_ASSUMPTIONS = (
    "The answer is asymptotic: the expected error is taken as λ/n, its leading term.",
    "The model is linear, with Gaussian noise of known variance, and contains the truth.",
    "The error is the Kullback-Leibler divergence of the Bayesian prediction, in nats a sample. "
    "It covers the concepts as well as the outputs, so each labelled concept is more to learn.",
)
_RELEVANCE = {
    "best": "Each labelled concept explains one direction of the input-to-output map, until none "
    "is left. At worst, the concepts explain only what the tacit units have no room for.",
    "worst": "The labelled concepts explain only as much of the input-to-output map as the tacit "
    "units have no room for.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The options for a data collection. Each array runs along `concept_dim`, from 0 up.

    Attributes
    ----------
    concept_dim, tacit_dim : arrays
        How the hidden units are split.
    tacit_rank : array
        The true rank that is left to the tacit units.
    rlct_exact, rlct_upper : arrays
        The exact λ, and Hayashi and Sawada's bound on it: Theorem 4.1, or with output classes
        Corollary 5.2.
    n_samples, n_samples_upper : arrays
        The least n for which λ/n is at most the target, by the exact λ and by the bound.
    n_samples_worst : array
        `n_samples` if the concepts explain as little of the map as they can.
    cost : array
        The price of `n_samples` samples, each with all its concept labels.
    best : int
        The cheapest number of concepts that is at least `min_concepts`. It is no advice: λ counts
        the concepts' own errors, so fewer are cheaper. `plan_from_pilot` chooses concepts.
    assumptions, warnings : lists of str
        What every such plan rests on, and any reasons to read this one with care.
    """

    concept_dim: Ints
    tacit_dim: Ints
    tacit_rank: Ints
    rlct_exact: Floats
    rlct_upper: Floats
    n_samples: Ints
    n_samples_upper: Ints
    n_samples_worst: Ints
    cost: Floats
    best: int
    min_concepts: int
    target_error: float
    assumptions: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        return (
            f"<Plan for an error of {self.target_error:g}: {self.n_samples[0]:,} samples with no "
            f"concept, {self.n_samples[-1]:,} with {self.concept_dim[-1]}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """Every attribute as a JSON value."""
        return {f.name: np.asarray(getattr(self, f.name)).tolist() for f in fields(self)}


def plan_concepts(
    input_dim: int,
    output_dim: int,
    hidden_dim: int,
    rank: int,
    target_error: float,
    *,
    sample_cost: float = 1,
    concept_cost: float = 0,
    min_concepts: int = 0,
    relevance: str = "best",
    output_classes: int = 0,
) -> Plan:
    """The samples and cost that reach `target_error`, for each number of labelled concepts.

    Parameters
    ----------
    input_dim, output_dim, hidden_dim : int
        The network's widths, with at most 10,000 hidden units. Each of those is either a labelled
        concept or tacit.
    rank : int
        The assumed rank of the whole map from inputs to outputs, which is at most the least width.
        `select_model` without concepts estimates it from a pilot study.
    target_error : float
        The expected generalization error to reach, in nats a sample.
    sample_cost, concept_cost : float
        The price of one sample with its outputs, and of one concept label on one sample.
    min_concepts : int
        The fewest concepts that `best` may have.
    relevance : {"best", "worst"}
        How much of the map the concepts explain. With H₂ concepts and H₁ tacit units, "best"
        leaves the tacit units a rank of max(0, rank − H₂), and "worst" one of min(rank, H₁).
    output_classes : int
        The classes of a categorical output beside the real ones, or 0 (Corollary 5.2).

    Returns
    -------
    Plan
        Each label is one more thing to learn, so λ and the cost never fall as a concept is added.
        Only a pilot shows which concepts help the outputs: see `plan_from_pilot`.

    Notes
    -----
    λ depends on the rank of the part of the map that runs through the tacit units. That depends on
    which concepts are labelled, and the two values of `relevance` bracket it. Where the tacit units
    are fewer than `rank`, even "worst" assumes that the concepts carry the other directions. With
    concepts that do not, the model is wrong, and no number of samples reaches a small error. To
    find the tacit rank for your own concepts, run `select_model` with them on a pilot study: it is
    the number of tacit units chosen.

    The answer is asymptotic. It takes the expected error as λ/n, and ignores smaller terms. There
    is a warning when the `best` row has fewer than 10 samples per input.

    The model is linear, has Gaussian noise of known variance and no intercept, and contains the
    truth. For q outputs and concepts, intercepts would add q/2 to λ, and an unknown covariance
    q(q + 1)/4.

    The error is the Kullback-Leibler divergence from the truth to the Bayesian prediction of both
    the outputs and the concepts. So rows with more concepts meet the target on a larger task, and
    the plan does not say which model predicts the outputs alone best.

    Examples
    --------
    >>> plan = plan_concepts(10, 4, 3, rank=2, target_error=0.01, min_concepts=1)
    >>> plan.n_samples.tolist(), plan.best
    ([1300, 1450, 1600, 2100], 1)
    """
    hidden = whole("hidden_dim", hidden_dim, 1, MAX_HIDDEN_DIM)
    inputs = whole("input_dim", input_dim, 1, MAX_WIDTH)
    # This call only checks the two arguments that describe the outputs.
    pcbm_rlct(inputs, output_dim, hidden, 0, 0, output_classes=output_classes)
    outputs = int(rlct.free_outputs(int(output_dim), int(output_classes)))
    rank = whole("rank", rank, 0)
    narrowest = min(inputs, outputs, hidden)
    if rank > narrowest:
        raise InputError(
            f"rank: a network of widths {inputs}, {hidden} and {outputs} cannot have rank {rank}; "
            f"give at most {narrowest}, or widen it"
        )
    target = positive("target_error", target_error)
    least = whole("min_concepts", min_concepts, 0, hidden)
    per_sample, per_label = check_prices(sample_cost, concept_cost)
    if relevance not in _RELEVANCE:
        raise InputError(f"relevance: {relevance!r} is not possible; give best or worst")

    concepts = np.arange(hidden + 1)
    tacit = hidden - concepts
    # Where the tacit units are fewer than the rank, even the worst concepts must carry the rest.
    ranks = {"best": np.maximum(rank - concepts, 0), "worst": np.minimum(rank, tacit)}
    exact = {}
    for case, tacit_rank in ranks.items():
        exact[case], _ = rlct.pcbm_generic(inputs, outputs, tacit, concepts, tacit_rank)
    upper = rlct.pcbm_upper(inputs, outputs, tacit, concepts, ranks[relevance])
    samples = _samples_needed(exact[relevance], target)
    costs = [n * (per_sample + count * per_label) for count, n in enumerate(samples.tolist())]
    best = min(range(least, hidden + 1), key=lambda count: costs[count])
    warnings = []
    if samples[best] < _SAMPLES_PER_INPUT * inputs:
        warnings.append(
            f"At n = {samples[best]:,} there are fewer than {_SAMPLES_PER_INPUT} samples per "
            "input, so λ/n may be far from the true error. Choose a smaller target error."
        )
    return Plan(
        concept_dim=concepts,
        tacit_dim=tacit,
        tacit_rank=ranks[relevance],
        rlct_exact=exact[relevance],
        rlct_upper=upper,
        n_samples=samples,
        n_samples_upper=_samples_needed(upper, target),
        n_samples_worst=_samples_needed(exact["worst"], target),
        cost=np.array(costs, dtype=np.float64),
        best=best,
        min_concepts=least,
        target_error=target,
        assumptions=[*_ASSUMPTIONS, _RELEVANCE[relevance]],
        warnings=warnings,
    )


def _samples_needed(rlcts: Floats, target_error: float) -> Ints:
    """The least n for which each λ/n is at most the target, in exact arithmetic."""
    target = as_decimal(target_error)
    samples = [math.ceil(Fraction(value) / target) for value in rlcts.tolist()]
    if max(samples) > _MAX_SAMPLES:
        raise InputError(
            f"target_error: {target_error:g} needs more than {_MAX_SAMPLES:.0e} samples; give a "
            "larger error"
        )
    return np.array(samples)
