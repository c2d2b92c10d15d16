"""The description of a variable of a cube."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from learnbounds.engine.results.labelled import NUMBER, ArrayLayout


@dataclass(frozen=True)
class Variable:
    """Describes a variable of a cube: a result of a study, a closed form or a summary.

    Every variable is float64. It has only the dimensions that it depends on, and is NaN where
    those name an impossible cell. It carries `long_name`, `units` and `equation` as attributes.

    Attributes
    ----------
    name
        Its name in the cube, and in the dict that the function returns.
    long_name
        What it is, in a few words that can label the axis of a figure.
    equation
        The formula or the source that it comes from.
    dims
        The axes that a closed form or a summary depends on, if not all. The dimensions of an array
        that a study or a summary returns need no mention here, and follow these in the cube.
    units
        Its units, where "1" means a pure number.
    pooling
        How the replicates of a simulated variable are combined. "error" is for the standard error
        of a mean, which `Estimate` declares for you.
    draws
        For an `Estimate` that is a mean of independent draws, the setting that counts them.
    """

    name: str
    long_name: str
    equation: str = ""
    dims: tuple[str, ...] | None = None
    units: str = "1"
    pooling: Literal["mean", "error", "sum", "max", "min"] = "mean"
    draws: str | None = None


class Estimate(Variable):
    """A `Variable` that has a standard error, which is the variable `<name>_se`.

    If the function returns `<name>_se`, the errors of the replicates are pooled. If it does not,
    the error comes from the scatter of the replicates, and is NaN when there is only one.

    If the estimate is a mean of independent draws, let `draws` name the setting that counts them.
    The pooled error is then exactly what one run of all the replicates' draws would report.
    """

    @property
    def error(self) -> Variable:
        """The variable that holds its standard error."""
        return Variable(
            name=f"{self.name}_se",
            long_name=f"standard error of {self.name}",
            equation=self.equation,
            dims=self.dims,
            units=self.units,
            pooling="error",
            draws=self.draws,
        )


@dataclass(frozen=True)
class ArrayVariable(Variable):
    """A variable of which each cell has an array. Its dimensions follow those of the sweep."""

    layout: ArrayLayout = NUMBER


def layout_of(variable: Variable) -> ArrayLayout:
    return variable.layout if isinstance(variable, ArrayVariable) else NUMBER


def with_layout(variable: Variable, layout: ArrayLayout) -> Variable:
    return ArrayVariable(**vars(variable), layout=layout) if layout.dims else variable


def complete_variables(
    variables: Iterable[Any], default_dims: tuple[str, ...], axes: tuple[str, ...]
) -> tuple[Variable, ...]:
    """Give each declared variable its dimensions, and put each estimate's error after it."""
    complete: dict[str, Variable] = {}
    for variable in variables:
        if not isinstance(variable, Variable) or set(variable.dims or default_dims) - set(axes):
            raise ValueError(
                f"{variable!r} is not an lb.Variable along its axes; the dimensions of a returned "
                "array need no mention in dims="
            )
        if variable.dims is None:
            variable = replace(variable, dims=default_dims)
        complete[variable.name] = variable
        if isinstance(variable, Estimate):
            complete[variable.error.name] = variable.error
    return tuple(complete.values())
