"""`learnbounds fano`."""

from typing import TYPE_CHECKING, Any

import click

import learnbounds
from learnbounds.cli.answers import json_option, number_option, show
from learnbounds.support.wording import power_of_ten

if TYPE_CHECKING:
    import xarray as xr

_LONG_NAMES = {
    "target_excess": "mean excess risk to be reached",
    "log10_n_for_excess": "log10 of the sample size at which the best decoder reaches it",
    "log10_n_for_excess_se": "standard error of log10_n_for_excess",
}


@click.command()
@number_option("--input-dim", "p, the width of every layer.")
@number_option("--depth", "d, the number of hidden layers.")
@number_option("--rank", "r, the size of each layer's permutation block.")
@number_option("--sigma", "The standard deviation of each layer's noise.", "1")
@number_option("--n-samples", "n, the sample size.", "1000")
@number_option("--target-excess", "The excess risk whose price in samples is simulated.", "0.01")
@json_option
def fano(as_json: bool, target_excess: Any, **cell: str) -> None:
    """The samples that one deep network needs: for its exact mean, and for a small excess risk."""
    cube = learnbounds.fano_bounds(**cell)
    model = {axis: cube[axis].item() for axis in ("input_dim", "depth", "rank", "sigma")}
    need = learnbounds.samples_for_excess(**model, target_excess=target_excess)
    for name, value in need._asdict().items():
        cube[name] = ((), value, {"long_name": _LONG_NAMES[name]})
    show([cube], f"{_exact_mean(cube)}\n{_small_excess(cube)}", as_json)


def _exact_mean(cube: "xr.Dataset") -> str:
    return (
        f"The exact mean: Theorem 3.3 asks for more than {cube.n_excess_risk.item():.3g} samples, "
        f"and finding it half of the time takes {power_of_ten(cube.log10_n_minimax.item())}. That "
        f"resolves a risk gap of {power_of_ten(cube.log10_risk_gap_true.item())}."
    )


def _small_excess(cube: "xr.Dataset") -> str:
    target, log10_n = cube.target_excess.item(), cube.log10_n_for_excess.item()
    price = f"about {power_of_ten(log10_n)} samples" if log10_n else "one sample"
    return (
        f"An excess risk of {target:g}: the same decoder takes {price}, by simulation. That buys a "
        f"mean risk within {target:g} of the true mean's {cube.true_risk.item():.3g}."
    )
