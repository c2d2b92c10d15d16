"""What `learnbounds fano` and `learnbounds rlct` share: each prints the results for one model."""

import json
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import xarray as xr

Command = Callable[..., None]


def number_option(
    flag: str, meaning: str, default: str | None = None
) -> Callable[[Command], Command]:
    """An option for a number, which is required unless it has a default.

    It is passed on as text, so that the study's own checks apply and 1e6 counts as a whole number.
    """
    if default is None:
        return click.option(flag, metavar="NUMBER", help=meaning, required=True)
    return click.option(flag, metavar="NUMBER", help=meaning, default=default, show_default=True)


def echo_answer(cubes: Sequence["xr.Dataset"], headline: str, as_json: bool) -> None:
    """Print the variables of some cubes of one cell each. The JSON also has the last one's axes."""
    variables = {str(name): variable for cube in cubes for name, variable in cube.items()}
    values = {name: variable.item() for name, variable in variables.items()}
    if as_json:
        cell = {name: axis.item() for name, axis in cubes[-1].coords.items()}
        finite = {name: value if math.isfinite(value) else None for name, value in values.items()}
        click.echo(json.dumps(cell | finite, indent=1))
        return
    click.echo(headline + "\n")
    width = max(map(len, values))
    for name, value in values.items():
        text = "n/a" if math.isnan(value) else f"{value:.7g}"
        click.echo(f"{name:<{width}}  {text:>13}  {variables[name].long_name}")
