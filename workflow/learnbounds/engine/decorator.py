"""`@lb.study`, and all that a study declares. The library and the pipeline do the rest."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    ParamSpec,
    Protocol,
    cast,
    overload,
)

from learnbounds.engine.axes.keys import Cells, Function
from learnbounds.engine.axes.kinds import Paths
from learnbounds.engine.axes.signature import read_keys
from learnbounds.engine.cubes.in_memory import compute_dataset
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.constraints import read_constraints
from learnbounds.engine.declaration.costs import read_cost
from learnbounds.engine.declaration.parts import (
    Simulation,
)
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.declaration.variables import (
    Variable,
)
from learnbounds.engine.randomness.streams import cell_stream
from learnbounds.engine.results.returned import checked_results
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr


Options = ParamSpec("Options")
# The latest study of each name in this process, so that `lb.plot` finds its figures.
DEFINED: dict[str, "Study"] = {}


class StudyFunction(Study):
    """A function under `@lb.study`. It can still be called as it was written."""

    def sweep(self, /, **keys: Any) -> "xr.Dataset":
        """The cube for a config section's keys, computed in memory and not stored."""
        return compute_dataset(self, keys)


class _Decorator(Protocol[Options]):
    @overload
    def __call__(self, function: Function, /) -> StudyFunction: ...
    @overload
    def __call__(
        self, *_: Options.args, **__: Options.kwargs
    ) -> Callable[[Function], StudyFunction]: ...


def _decorator(
    declare: Callable[Concatenate[Function, Options], StudyFunction],
) -> _Decorator[Options]:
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
) -> StudyFunction:
    """Make a function a study, which a config can sweep once its file is under `plugins:`.

    The function is one replicate of one cell. It returns a dict of numbers or of xarray DataArrays,
    or a Dataset, whose dimensions join the cube's. Its first argument is a NumPy generator that
    depends on the seed, the cell and the replicate alone; or its first two are `seed` and
    `replicate`. Each other is a key, annotated as `int`, `float`, `str`, `bool`, `Path` or a
    `Literal` of texts, each perhaps `| None`. `Axis` and `Setting` add a key's range and meaning.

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
    made = StudyFunction(
        function, keys, constraints, tuple(checks), limits, tuple(headline), references
    )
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
        optional=tuple(n for n, key in keys.items() if key.takes_none and key.default is None),
    )
    return made
