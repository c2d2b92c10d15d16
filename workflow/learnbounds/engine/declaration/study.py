"""A study as the rest of the package reads it. `lb.study` builds one from a function."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.keys import Cells, Function, Key
from learnbounds.engine.declaration.checks import FLAGS, Check
from learnbounds.engine.declaration.constraints import Constraint
from learnbounds.engine.declaration.parts import ClosedForm, Plot, Simulation, Summary
from learnbounds.engine.declaration.variables import Variable
from learnbounds.engine.statements.claim import Claim
from learnbounds.engine.statements.finding import Finding
from learnbounds.support.arrays import Bools
from learnbounds.support.fingerprint import source_key

if TYPE_CHECKING:
    import xarray as xr


class StudyAddress(NamedTuple):
    """What `load_study` needs to find a study in another process."""

    name: str
    place: str | None


@dataclass(eq=False, repr=False)
class Study:
    """Everything that a study declares, and where its code lies."""

    function: Function
    keys: dict[str, Key]
    constraints: tuple[Constraint, ...]
    checks: tuple[Check, ...]
    limits: Callable[[Cells], None] | None
    headline: tuple[str, ...]
    references: str
    # None for a vectorised study, which has only closed forms.
    simulation: Simulation | None = None
    closed_forms: list[ClosedForm] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    # What the decorators `claim` and `finding` have added.
    added_claims: list[Claim] = field(default_factory=list)
    added_findings: list[Function] = field(default_factory=list)

    # The fields below are filled in by `engine.discovery`, on a copy of the study.

    # The plugin file or the entry point that it came from. A built-in study has None.
    place: str | None = None
    # Its source files outside this package.
    files: tuple[str, ...] = ()
    # The modules inside this package that decide its cube.
    modules: tuple[str, ...] = ()
    # The modules with its `CLAIMS` and `findings`, which are imported only when these are wanted.
    reports: tuple[str, ...] = ()
    # Whether its figures and findings need a plain cube, in which every axis is a dimension and no
    # setting is one. Those of the built-in studies do.
    plain_figures: bool = False
    hash_source: Callable[[], str] = lambda: "unknown"

    def __post_init__(self) -> None:
        self.name = self.function.__name__
        self.title = title_of(self.function)
        self.axes = tuple(name for name, key in self.keys.items() if key.is_axis)
        self.simulated_axes = tuple(axis for axis in self.axes if self.keys[axis].simulated)
        if self.simulation and not self.simulation.is_pinned:
            self.simulation = replace(self.simulation, revision=self.source)

    def __repr__(self) -> str:
        return f"<learnbounds study {self.name}({', '.join(self.keys)})>"

    def possible(self, grid: Grid) -> Bools:
        """Which cells of a grid meet the constraints, of those whose axes the grid has."""
        result = np.ones(grid.shape, dtype=bool)
        for constraint in self.constraints:
            if all(axis in grid.values for axis in constraint.axes):
                result &= constraint.holds(*(grid.values[axis] for axis in constraint.axes))
        return result

    @property
    def claims(self) -> list[Claim]:
        claims = list(self.added_claims)
        for module in self.reports:
            claims += getattr(import_module(module), "CLAIMS", ())
        return claims

    @property
    def findings(self) -> Callable[["xr.Dataset"], Finding | list[str]] | None:
        """The function that gives a cube's finding, or its sentences, if the study has one."""
        if self.added_findings:
            return lambda cube: [str(sentence_for(cube)) for sentence_for in self.added_findings]
        return import_module(self.reports[0]).findings if self.reports else None

    @property
    def flags(self) -> dict[str, Variable]:
        """The variables that its checks set."""
        flags = {}
        for name, wording in FLAGS.items():
            reasons = [check.reason for check in self.checks if check.flag == name]
            if reasons:
                equation = f"0 if {'; or '.join(reasons)}"
                flags[name] = Variable(name, wording.long_name, equation, self.simulated_axes)
        return flags

    @property
    def derived(self) -> dict[str, Variable]:
        """The variables that are computed afresh for each cube: closed forms, flags, summaries."""
        exact = {v.name: v for formula in self.closed_forms for v in formula.variables}
        summarised = {v.name: v for summary in self.summaries for v in summary.variables}
        return exact | self.flags | summarised

    @property
    def variables(self) -> tuple[Variable, ...]:
        """All the cube's variables, or none if they are whatever the function returns."""
        if self.simulation and not self.simulation.variables:
            return ()
        simulated = self.simulation.variables if self.simulation else ()
        by_name = {variable.name: variable for variable in simulated} | self.derived
        return tuple(by_name.values())

    @functools.cached_property
    def source(self) -> str:
        """A hash of the function's code, which each shard records."""
        return self.hash_source()

    @property
    def cube_files(self) -> tuple[str, ...]:
        """The files outside this package that shape the cube, other than through stored cells."""
        shapes_values = self.constraints or self.checks or self.derived or self.variables
        withdraws_rows = self.simulation and self.simulation.withdrawn
        sets_attributes = self.references or any(key.meaning for key in self.keys.values())
        return self.files if shapes_values or withdraws_rows or sets_attributes else ()

    @property
    def code_hash(self) -> str:
        """A hash of the code behind the cube."""
        return source_key(*self.modules) if self.modules else self.source

    @property
    def address(self) -> StudyAddress:
        return StudyAddress(self.name, self.place)


def title_of(function: Function) -> str:
    """The first line of its docstring without the full stop, or else its name."""
    first_line, _, _ = (inspect.getdoc(function) or function.__name__).partition("\n")
    return first_line.rstrip(".")


def caption_of(function: Function) -> str:
    """The rest of its docstring, on one line."""
    _, _, rest = (inspect.getdoc(function) or "").partition("\n")
    return " ".join(rest.split())
