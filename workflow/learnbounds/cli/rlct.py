"""`learnbounds rlct`: the learning coefficient of one model."""

from typing import TYPE_CHECKING

import click

import learnbounds
from learnbounds.cli.answers import echo_answer, number_option
from learnbounds.cli.options import json_option

if TYPE_CHECKING:
    import xarray as xr

_SHAPE = ("input_dim", "output_dim", "tacit_dim", "concept_dim", "true_rank")


@click.command(short_help="Print the learning coefficient of one model.")
@number_option("--input-dim", "The number N of inputs.")
@number_option("--output-dim", "The number M of real outputs.")
@number_option("--tacit-dim", "The number H1 of tacit units, the hidden units without labels.")
@number_option("--concept-dim", "The number H2 of concepts, the hidden units with labels.")
@number_option("--true-rank", "The rank r of the true map through the tacit units.")
@number_option("--output-classes", "The classes of a categorical output, or 0.", default="0")
@number_option("--n-samples", "The sample size n at which errors are given.", default="1000")
@click.option("--estimate", is_flag=True, help="Also measure the coefficient by sampling.")
@number_option("--seed", "The random seed for --estimate.", default="0")
@json_option
def rlct(as_json: bool, estimate: bool, seed: str, **cell: str) -> None:
    """Print the learning coefficient of one partial concept bottleneck model.

    The coefficient is also called the real log canonical threshold (RLCT). The answer has its exact
    value, its multiplicity and Hayashi and Sawada's upper bound. All the quantities follow, each
    with its meaning. No file is written.

    \b
    Example:
      learnbounds rlct --input-dim 5 --output-dim 4 --tacit-dim 3 \\
        --concept-dim 2 --true-rank 1
    """
    cube = learnbounds.rlct_bounds(**cell)
    source = "Corollary 5.2" if cube.output_classes.item() else "Theorem 4.1"
    headline = (
        f"The learning coefficient is {cube.rlct_exact.item():.15g}, with multiplicity "
        f"{cube.multiplicity.item():g}; {source} bounds it by {cube.rlct_upper.item():.15g}."
    )
    if estimate:
        sampled = _sample(cube, seed)
        echo_answer([sampled, cube], f"{headline} {_estimate_sentence(sampled)}", as_json)
    else:
        echo_answer([cube], headline, as_json)


def _sample(cube: "xr.Dataset", seed: str) -> "xr.Dataset":
    """Real outputs have a Gibbs sampler. A softmax needs the general one, which is slower."""
    shape = {axis: cube[axis].item() for axis in _SHAPE}
    classes = cube.output_classes.item()
    if not classes:
        return learnbounds.estimate_rlct(seed=seed, **shape)
    return learnbounds.estimate_nonlinear_rlct(
        seed=seed, activation="linear", output_classes=classes, **shape
    )


def _estimate_sentence(sampled: "xr.Dataset") -> str:
    estimate = f"{sampled.rlct_estimate.item():.3f} ± {sampled.rlct_estimate_se.item():.3f}"
    if sampled.converged.item():
        return f"Sampling gives {estimate}."
    return f"Sampling gives {estimate}, but has not converged."
