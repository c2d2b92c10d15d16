"""`@lb.study`, and all that a study declares. The library and the pipeline do the rest."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import (
    TYPE_CHECKING,
    Any,
)

import numpy as np

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.keys import Cells, Function, Key
from learnbounds.engine.declaration.callbacks import named
from learnbounds.engine.declaration.checks import FLAGS, Check
from learnbounds.engine.declaration.constraints import Constraint
from learnbounds.engine.declaration.parts import (
    ClosedForm,
    Hook,
    Plot,
    Simulation,
    Summary,
)
from learnbounds.engine.declaration.variables import (
    Estimate,
    Variable,
)
from learnbounds.engine.statements.claim import Claim
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import source_key

if TYPE_CHECKING:
    import xarray as xr

    from learnbounds.engine.statements.finding import Finding


@dataclass(eq=False, repr=False)
class Study:
    """A function under `@lb.study`. It can still be called as it was written.

    Its methods `closed_form`, `summary`, `plot`, `claim` and `finding` decorate other functions.
    """

    function: Function
    keys: dict[str, Key]
    constraints: tuple[Constraint, ...]
    checks: tuple[Check, ...]
    limits: Callable[[Cells], None] | None
    headline: tuple[str, ...]
    references: str
    simulation: Simulation | None = None
    closed_forms: list[ClosedForm] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    _claims: list[Claim] = field(default_factory=list)
    _sentences: list[Function] = field(default_factory=list)

    # The rest is known to a loader. `place` is a file or an entry point, if the name is not enough.
    place: str | None = None
    # Its code: the files outside this package, and the modules inside that decide the cube.
    files: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    # Modules with `CLAIMS` and `findings`, which are imported only when these are wanted.
    reports: tuple[str, ...] = ()
    # Whether figures and findings need a cube whose axes are dimensions, and no setting is.
    plain_figures: bool = False
    hash_source: Callable[[], str] = lambda: "unknown"

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.function, updated=())
        self.name, self.title = self.function.__name__, _described(self.function)[0]
        self.axes = tuple(name for name, key in self.keys.items() if key.is_axis)
        self.simulated_axes = tuple(axis for axis in self.axes if self.keys[axis].simulated)
        if self.simulation and not self.simulation.is_pinned:
            self.simulation = replace(self.simulation, revision=self.source)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __repr__(self) -> str:
        return f"<learnbounds study {self.name}({', '.join(self.keys)})>"

    def closed_form(
        self, *variables: Variable, dims: tuple[str, ...] | None = None, rule: str | None = None
    ) -> Callable[[Hook], Hook]:
        """Add variables that a formula gives. Correcting it costs no simulation.

        The function takes the axes that it names, as arrays that broadcast, and returns an array
        for each variable. `dims` serves for the variables that have none of their own.
        """

        def add(function: Hook) -> Hook:
            name = rule or f"{self.name}_{function.__name__}"
            own = self._expanded(variables, dims or self.axes)
            axes = named("closed_form", function, self.axes)
            self.closed_forms.append(ClosedForm(name, function, own, axes))
            return function

        return add

    def summary(
        self, *variables: Variable, dims: tuple[str, ...] | None = None, along: str | None = None
    ) -> Callable[[Hook], Hook]:
        """Add variables computed from the pooled cube. Changing them costs no simulation.

        The function takes the cube, with each setting and `replicates` as a coordinate, and returns
        a DataArray for each variable. It works cell by cell, unless it names the axis `along` which
        it looks. Where that axis is zipped or derived, or others follow it, the variables are NaN.
        """
        if not self.simulation:
            raise InputError(f"{self.name}: a vectorised study has no summary; use closed_form")

        def add(function: Hook) -> Hook:
            own = self._expanded(variables, dims or self.simulated_axes)
            self.summaries.append(Summary(function, own, along))
            return function

        return add

    def plot(self, draw: Hook) -> Hook:
        """Add the figure `<sweep>_<function>`. `draw(cube)` returns a Matplotlib Figure.

        The first line of its docstring is the title, and the rest is the caption.
        """
        title, caption = _described(draw)
        plot = Plot(draw.__name__, title, lambda cubes: draw(cubes[self.name]), caption)
        self.plots = [*(other for other in self.plots if other.name != plot.name), plot]
        return draw

    def claim(self, compare: Hook) -> Hook:
        """Add a row to the claims table. The first line of the docstring is its statement.

        `compare(cube)` returns `(smaller, larger)` or `(smaller, larger, allowance)`. A cell is
        violated where `smaller` exceeds `larger` by more than the allowance.
        """
        self._claims.append(Claim(compare.__name__, self.name, _described(compare)[0], "", compare))
        return compare

    def finding(self, tell: Hook) -> Hook:
        """Add to the report. `tell(cube)` returns a sentence."""
        self._sentences.append(tell)
        return tell

    def possible(self, grid: Grid) -> Bools:
        """Where a part of the grid meets every constraint among the keys that it has."""
        result = np.ones(grid.shape, dtype=bool)
        for constraint in self.constraints:
            if set(constraint.axes) <= set(grid.values):
                result &= constraint.holds(*(grid.values[axis] for axis in constraint.axes))
        return result

    @property
    def claims(self) -> list[Claim]:
        listed = (getattr(import_module(name), "CLAIMS", ()) for name in self.reports)
        return [*self._claims, *(claim for claims in listed for claim in claims)]

    @property
    def findings(self) -> "Callable[[xr.Dataset], Finding | list[str]] | None":
        """What gives a cube's finding, or its sentences."""
        if self._sentences:
            return lambda cube: [str(tell(cube)) for tell in self._sentences]
        return next((import_module(name).findings for name in self.reports), None)

    @property
    def flags(self) -> dict[str, Variable]:
        """The variables that its checks set."""
        reasons = {flag: [c.reason for c in self.checks if c.flag == flag] for flag in FLAGS}
        return {
            flag: Variable(flag, FLAGS[flag][0], f"0 if {'; or '.join(own)}", self.simulated_axes)
            for flag, own in reasons.items()
            if own
        }

    @property
    def derived(self) -> dict[str, Variable]:
        """The variables that are computed afresh for each cube."""
        exact = {v.name: v for formula in self.closed_forms for v in formula.variables}
        return exact | self.flags | {v.name: v for s in self.summaries for v in s.variables}

    @property
    def variables(self) -> tuple[Variable, ...]:
        """All of the cube's, or none if they are whatever the function returns."""
        if self.simulation and not self.simulation.variables:
            return ()
        simulated = self.simulation.variables if self.simulation else ()
        return tuple(({v.name: v for v in simulated} | self.derived).values())

    @functools.cached_property
    def source(self) -> str:
        """A hash of the function's code, which shards keep as provenance."""
        return self.hash_source()

    @property
    def cube_files(self) -> tuple[str, ...]:
        """The files outside this package that shape the cube, other than through stored cells."""
        shaping = self.constraints or self.checks or self.derived or self.variables
        withdrawn = self.simulation and self.simulation.withdrawn
        described = any(key.meaning for key in self.keys.values()) or self.references
        return self.files if shaping or withdrawn or described else ()

    @property
    def code_hash(self) -> str:
        """A hash of the code behind the cube."""
        return source_key(*self.modules) if self.modules else self.source

    @property
    def address(self) -> tuple[str, str | None]:
        """What `registry.load_study` needs to find the study in another process."""
        return self.name, self.place

    def _expanded(self, variables: Iterable[Any], dims: tuple[str, ...]) -> tuple[Variable, ...]:
        """With their dimensions, and each estimate's error beside it."""
        found: dict[str, Variable] = {}
        for one in variables:
            if not isinstance(one, Variable) or not set(one.dims or dims) <= set(self.axes):
                raise InputError(
                    f"{self.name}: {one!r} is not an lb.Variable along its axes; the dimensions "
                    "of a returned array need no mention in dims="
                )
            found[one.name] = own = replace(one, dims=dims if one.dims is None else one.dims)
            if isinstance(own, Estimate):
                found[own.error.name] = own.error
        return tuple(found.values())


def _described(function: Function) -> tuple[str, str]:
    title, _, rest = (inspect.getdoc(function) or function.__name__).partition("\n")
    return title.rstrip("."), " ".join(rest.split())
