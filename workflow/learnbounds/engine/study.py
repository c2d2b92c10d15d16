"""`@lb.study`, and all that a study declares. The library and the pipeline do the rest."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from numbers import Integral
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)

import numpy as np

from learnbounds.engine.axes import Paths
from learnbounds.engine.checks import FLAGS, Check
from learnbounds.engine.claim import Claim
from learnbounds.engine.costs import Cost, read_cost
from learnbounds.engine.grid import Grid
from learnbounds.engine.keys import (
    Cells,
    Constraint,
    Function,
    Key,
    checked_results,
    named,
    read_constraints,
    read_keys,
)
from learnbounds.engine.streams import cell_stream
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import source_key

if TYPE_CHECKING:
    import xarray as xr

    from learnbounds.engine.finding import Finding

Hook = TypeVar("Hook", bound=Function)
Options = ParamSpec("Options")
# The latest study of each name in this process, so that `lb.plot` finds its figures.
DEFINED: dict[str, "Study"] = {}


@dataclass(frozen=True)
class Variable:
    """A float variable of a cube. `equation` says where it comes from.

    A closed form or a summary may name the axes `dims` that it depends on, if not all. `pooling`
    says how a simulated variable's replicates combine; an "error" is that of a mean.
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

    def sweep(self, /, **keys: Any) -> "xr.Dataset":
        """The cube for a config section's keys, computed in memory and not stored."""
        from learnbounds.engine.library import compute_dataset

        return compute_dataset(self, keys)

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
                raise InputError(f"{self.name}: {one!r} is not an lb.Variable along its axes")
            found[one.name] = own = replace(one, dims=dims if one.dims is None else one.dims)
            if isinstance(own, Estimate):
                found[own.error.name] = own.error
        return tuple(found.values())


class _Decorator(Protocol[Options]):
    @overload
    def __call__(self, function: Function, /) -> Study: ...
    @overload
    def __call__(self, *_: Options.args, **__: Options.kwargs) -> Callable[[Function], Study]: ...


def _decorator(declare: Callable[Concatenate[Function, Options], Study]) -> _Decorator[Options]:
    """For use with its options or without. A refusal names the study."""

    @functools.wraps(declare)
    def decorate(function: Any = None, /, **options: Any) -> Any:
        if function is None:
            return functools.partial(decorate, **options)
        name = getattr(function, "__name__", repr(function))
        if not re.fullmatch(r"[A-Za-z]\w{0,59}", name, re.ASCII):
            raise InputError(
                f"{name} cannot name a study; define a function whose name starts with a "
                "letter and has up to 60 ASCII letters, digits and underscores"
            )
        try:
            DEFINED[name] = declare(function, **options)  # type: ignore[call-arg]
        except ValueError as error:
            raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
        return DEFINED[name]

    return cast(_Decorator[Options], decorate)


@_decorator
def study(
    function: Any = None,
    /,
    *,
    where: Function | Mapping[str, Function] | None = None,
    inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    revision: int | str | None = None,
    withdrawn: Mapping[str, Callable[[Cells], Any]] | None = None,
    seconds: float | Function | None = None,
    megabytes: float | Function = 500,
    threads: int = 1,
    gpus: int = 0,
    variables: Sequence[Variable] = (),
    checks: Sequence[Check] = (),
    limits: Callable[[Cells], None] | None = None,
    vectorised: bool = False,
    along: str | None = None,
    chaotic: bool = False,
    headline: Sequence[str] = (),
    references: str = "",
    rule: str | None = None,
) -> Study:
    """Make a function a study, which a config can sweep once its file is under `plugins:`.

    The function is one replicate of one cell, and returns a dict of numbers. Its first argument is
    a NumPy generator that depends on the seed, the cell and the replicate alone; or its first two
    are `seed` and `replicate`. Each other is a key, annotated as `int`, `float`, `str`, `bool`,
    `Path` or a `Literal` of texts. `Axis` and `Setting` add a key's range and meaning.

    Parameters
    ----------
    function
        The function, when the decorator is used without arguments.
    where
        A function of some axes that is true in the possible cells. The others are NaN, and are
        never called. Or a dict of such functions by their wording, which are given whole arrays.
    inputs
        Files, folders or globs, relative to the plugin. Its cells are computed again when they
        change, whether or not they read them. What a cell reads on Linux counts without this.
    revision
        Keep stored results until this changes. By default they are computed again when the
        function, or a local module that it imports, changes in more than comments.
    withdrawn
        For a fix that changes only some results of a `revision`: a dict of functions, each under a
        reason. A function gets a dict with an array for each axis and stored result, and each
        setting's value. Where it is true, rows that were stored before the reason was declared are
        computed again.
    seconds
        The time of one cell: a number, a function of some keys, or a function of `cells`, a dict
        with an array for each axis and each setting's value. By default it is measured.
    megabytes
        The memory of one call, given in the same way. A cluster job asks for it.
    threads
        The cores that one call uses. Each job that runs its cells gets that many, and holds BLAS,
        OpenMP and Numba to them.
    gpus
        The GPUs that one call uses. Each job that runs its cells gets that many to itself.
    variables
        A `Variable` or an `Estimate` for each result. By default each result is averaged over the
        replicates and has a standard error.
    checks
        Each `Check` that a cell must pass to be trusted.
    limits
        A function that raises `ValueError` to refuse a sweep. It gets a dict with the list of each
        axis's values and each setting's value.
    vectorised
        The function is a formula. It gets every axis as an array that broadcasts, and returns an
        array for each of `variables`.
    along
        An axis whose values come in one call, as an ascending array. Each result lies along it.
    chaotic
        Rounding can send the function down another path, as it does a Markov chain, so stored
        cells from another processor are compared to their standard errors.
    headline
        The variables of the default figure, which are otherwise those with a standard error.
    references
        The sources that the variables' equations cite.
    rule
        The name of its Snakemake rule, if not `simulate_<name>` or `compute_<name>`.

    Examples
    --------
    >>> @study(where=lambda size: size > 0)
    ... def noise(rng, *, size: int):
    ...     return {"largest": rng.normal(size=size).max()}
    >>> noise.sweep(size=[0, 100], replicates=400).largest.values.round(1).tolist()
    [nan, 2.5]
    """
    if not all(isinstance(check, Check) for check in checks):
        raise ValueError("checks=: give a list of lb.Check")
    draws, keys = read_keys(function)
    constraints = read_constraints(where, keys)
    made = Study(function, keys, constraints, tuple(checks), limits, tuple(headline), references)
    if vectorised:
        if not variables:
            raise ValueError("a vectorised study needs variables=; list what it returns")
        reads = inputs or any(isinstance(key.kind, Paths) for key in keys.values())
        if draws or checks or reads or len(made.axes) < len(keys):
            raise ValueError(
                "a vectorised study is a formula of its axes, with no rng, setting, check or file"
            )
        made.closed_form(*variables, rule=rule or f"compute_{made.name}")(function)
        return made

    if not isinstance(revision, int | str | None):
        raise ValueError(f"revision={revision!r}; give a whole number or text")
    for option, count, least in (("threads", threads, 1), ("gpus", gpus, 0)):
        if not isinstance(count, Integral) or isinstance(count, bool) or count < least:
            raise ValueError(f"{option}={count!r}; give a whole number of at least {least}")
    withdrawn = withdrawn or {}
    if not isinstance(withdrawn, Mapping) or not all(
        isinstance(reason, str) and callable(applies) for reason, applies in withdrawn.items()
    ):
        raise ValueError("withdrawn=: give a dict like {'reason': lambda rows: rows['width'] > 8}")
    if along and (along not in made.simulated_axes or draws == ("rng",)):
        raise ValueError(
            f"along={along!r}; name an axis, and take `seed, replicate` in place of `rng`, so "
            "that a value need not depend on which others come in the same call"
        )
    try:
        listed: Any = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        paths = tuple(map(os.fspath, listed))
    except TypeError:
        raise ValueError(f"inputs={inputs!r}; give a list of paths") from None
    variables = made._expanded(variables, made.simulated_axes)
    needed = {variable.name: variable.pooling != "error" for variable in variables}

    def row(*, seed: int, replicate: int, **cell: Any) -> dict[str, Any]:
        first: tuple[Any, ...] = (seed, replicate) if draws else ()
        if draws == ("rng",):
            first = (cell_stream(seed, cell, replicate),)
        return checked_results(function(*first, **cell), cell, needed, along)

    made.simulation = Simulation(
        function=row,
        as_written=function,
        variables=variables,
        seconds=None if seconds is None else read_cost(made.name, "seconds", seconds, keys),
        megabytes=read_cost(made.name, "megabytes", megabytes, keys),
        threads=int(threads),
        gpus=int(gpus),
        revision=made.source if revision is None else revision,
        is_pinned=revision is not None,
        chaotic=chaotic,
        along=along,
        rule=rule or f"simulate_{made.name}",
        inputs=paths,
        withdrawn=withdrawn,
    )
    return made


def _described(function: Function) -> tuple[str, str]:
    title, _, rest = (inspect.getdoc(function) or function.__name__).partition("\n")
    return title.rstrip("."), " ".join(rest.split())


def cell_label(cell: Mapping[str, Any]) -> str:
    return " ".join(f"{axis}={value_label(value)}" for axis, value in cell.items())


def value_label(value: Any) -> str:
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)
