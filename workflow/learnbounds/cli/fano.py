"""`learnbounds fano`: the sample sizes that one deep linear network needs."""

from typing import TYPE_CHECKING, Any

import click

import learnbounds
from learnbounds.cli.answers import echo_answer, number_option
from learnbounds.cli.options import json_option
from learnbounds.support.wording import power_of_ten

if TYPE_CHECKING:
    import xarray as xr

_LONG_NAMES = {
    "target_excess": "mean excess risk to be reached",
    "log10_n_for_excess": "log10 of the sample size at which the best decoder reaches it",
    "log10_n_for_excess_se": "standard error of log10_n_for_excess",
}


@click.command(short_help="Print the samples that one deep network needs.")
@number_option("--input-dim", "The width p of every layer.")
@number_option("--depth", "The number d of hidden layers.")
@number_option("--rank", "The size r of each layer's permutation block.")
@number_option("--sigma", "The standard deviation of each layer's noise.", default="1")
@number_option("--n-samples", "The sample size n at which errors are given.", default="1000")
@number_option("--target-excess", "The excess risk to find a sample size for.", default="0.01")
@json_option
def fano(as_json: bool, target_excess: Any, **cell: str) -> None:
    """Print how many samples one deep linear network needs.

    There are two answers. Recovering the network's mean exactly has a lower bound from Fano's
    inequality. Reaching a small excess risk can take far fewer samples, and is simulated. All the
    quantities follow, each with its meaning. No file is written.

    \b
    Example:
      learnbounds fano --input-dim 16 --depth 2 --rank 8
    """
    cube = learnbounds.fano_bounds(**cell)
    model = {axis: cube[axis].item() for axis in ("input_dim", "depth", "rank", "sigma")}
    need = learnbounds.samples_for_excess(**model, target_excess=target_excess)
    for name, value in need._asdict().items():
        cube[name] = ((), value, {"long_name": _LONG_NAMES[name]})
    echo_answer([cube], f"{_exact_mean_sentence(cube)}\n{_small_excess_sentence(cube)}", as_json)


def _exact_mean_sentence(cube: "xr.Dataset") -> str:
    return (
        f"The exact mean: Theorem 3.3 asks for more than {cube.n_excess_risk.item():.3g} samples, "
        f"and finding it half of the time takes {power_of_ten(cube.log10_n_minimax.item())}. That "
        f"resolves a risk gap of {power_of_ten(cube.log10_risk_gap_true.item())}."
    )


def _small_excess_sentence(cube: "xr.Dataset") -> str:
    target = cube.target_excess.item()
    log10_n = cube.log10_n_for_excess.item()
    samples = f"about {power_of_ten(log10_n)} samples" if log10_n else "one sample"
    return (
        f"An excess risk of {target:g}: the same decoder takes {samples}, by simulation. Its mean "
        f"risk is then within {target:g} of the true mean's {cube.true_risk.item():.3g}."
    )
