"""`learnbounds rlct`."""

from typing import TYPE_CHECKING

import click

import learnbounds
from learnbounds.cli.answers import json_option, number_option, show

if TYPE_CHECKING:
    import xarray as xr

_SHAPE = ("input_dim", "output_dim", "tacit_dim", "concept_dim", "true_rank")


@click.command()
@number_option("--input-dim", "N, the number of inputs.")
@number_option("--output-dim", "M, the number of real outputs.")
@number_option("--tacit-dim", "H1, the number of unlabelled hidden units.")
@number_option("--concept-dim", "H2, the number of labelled concepts.")
@number_option("--true-rank", "r, the rank of the true tacit part.")
@number_option("--output-classes", "Classes of a categorical output, 0 for none.", "0")
@number_option("--n-samples", "n, the sample size.", "1000")
@click.option("--estimate", is_flag=True, help="Also measure the coefficient by sampling.")
@number_option("--seed", "The seed for --estimate.", "0")
@json_option
def rlct(as_json: bool, estimate: bool, seed: str, **cell: str) -> None:
    """The learning coefficient of one partial concept bottleneck model."""
    cubes = [cube := learnbounds.rlct_bounds(**cell)]
    source = "Corollary 5.2" if cube.output_classes.item() else "Theorem 4.1"
    headline = (
        f"The learning coefficient is {cube.rlct_exact.item():.15g}, with multiplicity "
        f"{cube.multiplicity.item():g}; {source} bounds it by {cube.rlct_upper.item():.15g}."
    )
    if estimate:
        cubes.insert(0, sampled := _sample(cube, seed))
        value, error = sampled.rlct_estimate.item(), sampled.rlct_estimate_se.item()
        headline += f" Sampling gives {value:.3f} ± {error:.3f}"
        headline += "." if sampled.converged.item() else ", but has not converged."
    show(cubes, headline, as_json)


def _sample(cube: "xr.Dataset", seed: str) -> "xr.Dataset":
    """Real outputs have a Gibbs sampler. A softmax needs the general one, which is slower."""
    shape = {axis: cube[axis].item() for axis in _SHAPE}
    if not (classes := cube.output_classes.item()):
        return learnbounds.estimate_rlct(seed=seed, **shape)
    return learnbounds.estimate_nonlinear_rlct(
        seed=seed, activation="linear", output_classes=classes, **shape
    )
