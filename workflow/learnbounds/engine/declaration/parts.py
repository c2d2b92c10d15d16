"""The parts of a study that compute or draw: its simulation, closed forms, summaries and plots."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from learnbounds.engine.axes.keys import Cells, Function
from learnbounds.engine.declaration.costs import Cost
from learnbounds.engine.declaration.variables import Variable

if TYPE_CHECKING:
    import xarray as xr

# A function that a decorator hands back unchanged.
Decorated = TypeVar("Decorated", bound=Function)


@dataclass(frozen=True)
class Simulation:
    """The part of a study whose results are stored. Most fields are options of `lb.study`."""

    # Takes a cell, the settings, `seed` and `replicate` by keyword, and returns checked results.
    function: Function
    # The user's own function, which `function` calls.
    as_written: Function
    variables: tuple[Variable, ...]
    seconds: Cost | None
    megabytes: Cost
    threads: int
    gpus: int
    revision: int | str
    # Whether the revision was declared. If it was not, it is the hash of the code.
    is_pinned: bool
    chaotic: bool
    along: str | None
    rule: str
    inputs: tuple[str, ...]
    withdrawn: Mapping[str, Callable[[Cells], Any]]
    # The keys whose default is None. A cell where one is None is the cell that leaves it out.
    optional: tuple[str, ...]


class ClosedForm(NamedTuple):
    """A formula for some variables, under the `name` of its Snakemake rule.

    `function` takes the `axes` by keyword, as arrays that broadcast against each other.
    """

    name: str
    function: Function
    variables: tuple[Variable, ...]
    axes: tuple[str, ...]


class Summary(NamedTuple):
    """Variables that `function` computes from the pooled cube, perhaps looking `along` an axis."""

    function: Function
    variables: tuple[Variable, ...]
    along: str | None


@dataclass(frozen=True)
class Plot:
    """A figure. `function` takes cubes by study, and returns a `Drawing` or a Matplotlib Figure.

    Studies that declare the same plot share one figure, which gets the cubes of those that run.
    """

    name: str
    title: str
    function: Callable[[Mapping[str, "xr.Dataset"]], Any]
    # The caption of a bare Figure. A `Drawing` brings its own.
    caption: str = ""
    # Whether it is drawn even if the config does not name it.
    automatic: bool = True
    # The modules that `function` imports when it is called.
    modules: tuple[str, ...] = ()


def on_request(draw: Decorated) -> Decorated:
    """Mark a figure of a built-in study's plots.py as drawn only when a config names it.

    It changes nothing, since the mark is read from the source of that file.
    """
    return draw
