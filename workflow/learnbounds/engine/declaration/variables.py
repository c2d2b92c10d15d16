"""`@lb.study`, and all that a study declares. The library and the pipeline do the rest."""

from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Literal,
)

from learnbounds.engine.results.labelled import NUMBER, ArrayLayout

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Variable:
    """A float variable of a cube. `equation` says where it comes from.

    A closed form or a summary may name the axes `dims` that it depends on, if not all. The
    dimensions of an array that a study or a summary returns are added to those. `pooling` says how
    a simulated variable's replicates combine; an "error" is that of a mean.
    """

    name: str
    long_name: str
    equation: str = ""
    dims: tuple[str, ...] | None = None
    units: str = "1"
    pooling: Literal["mean", "error", "sum", "max", "min"] = "mean"
    draws: str | None = None


class Estimate(Variable):
    """A `Variable` with a standard error, `<name>_se`: as returned, or else from the replicates.

    If it is a mean of independent draws, `draws` names the setting that counts them, and the
    replicates' errors pool exactly.
    """

    @property
    def error(self) -> Variable:
        """The variable of its standard error."""
        name, long_name = f"{self.name}_se", f"standard error of {self.name}"
        return Variable(name, long_name, self.equation, self.dims, self.units, "error", self.draws)


@dataclass(frozen=True)
class ArrayVariable(Variable):
    """A variable of which each cell has an array. Its dimensions follow those of the sweep."""

    layout: ArrayLayout = NUMBER


def layout_of(variable: Variable) -> ArrayLayout:
    return variable.layout if isinstance(variable, ArrayVariable) else NUMBER


def with_layout(variable: Variable, layout: ArrayLayout) -> Variable:
    return ArrayVariable(**vars(variable), layout=layout) if layout.dims else variable
