"""`@lb.study`, and all that a study declares. The library and the pipeline do the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import (
    TYPE_CHECKING,
    Any,
    NamedTuple,
    TypeVar,
)

from learnbounds.engine.axes.keys import Cells, Function
from learnbounds.engine.declaration.costs import Cost
from learnbounds.engine.declaration.variables import Variable

if TYPE_CHECKING:
    import xarray as xr


Hook = TypeVar("Hook", bound=Function)


class ClosedForm(NamedTuple):
    """`name` is its rule's. `function` takes the `axes` by keyword, shaped to broadcast."""

    name: str
    function: Function
    variables: tuple[Variable, ...]
    axes: tuple[str, ...]


class Summary(NamedTuple):
    function: Function
    variables: tuple[Variable, ...]
    along: str | None


@dataclass(frozen=True)
class Simulation:
    """What is stored of a study. `function` takes a cell, settings, `seed` and `replicate`."""

    function: Function
    as_written: Function  # What `function` calls.
    variables: tuple[Variable, ...]
    seconds: Cost | None
    megabytes: Cost
    threads: int
    gpus: int
    revision: int | str
    is_pinned: bool  # Or the revision is the hash of the code.
    chaotic: bool
    along: str | None
    rule: str
    inputs: tuple[str, ...]
    withdrawn: Mapping[str, Callable[[Cells], Any]]
    # Keys whose default is None. A cell where one is None is the cell that leaves it out.
    optional: tuple[str, ...]


@dataclass(frozen=True)
class Plot:
    """A figure. `function` takes cubes by study, and returns a `plots.style.Drawing`.

    Studies that declare the same plot share one figure, which gets the cubes of those that run.
    """

    name: str
    title: str
    function: Callable[[Mapping[str, "xr.Dataset"]], Any]
    caption: str = ""  # For a function that returns a bare Figure.
    automatic: bool = True
    modules: tuple[str, ...] = ()  # Those that `function` imports when it is called.


def on_request(draw: Hook) -> Hook:
    """Marks a figure of a plots.py that is drawn only when a config names it."""
    return draw
