"""`@lb.study`, which checks a function and its options, and makes a study of them."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Concatenate, ParamSpec, Protocol, cast, overload

from learnbounds.engine.axes.keys import Cells, Function
from learnbounds.engine.axes.kinds import Paths
from learnbounds.engine.axes.signature import RandomArguments, read_signature
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.constraints import read_constraints
from learnbounds.engine.declaration.costs import read_cost
from learnbounds.engine.declaration.parts import Simulation
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.declaration.variables import Variable, complete_variables
from learnbounds.engine.randomness.streams import cell_stream
from learnbounds.engine.results.returned import checked_results
from learnbounds.engine.study_function import StudyFunction
from learnbounds.support.errors import InputError

StudyOptions = ParamSpec("StudyOptions")
# The latest study of each name in this process, so that `lb.plot` finds its figures.
DEFINED: dict[str, Study] = {}
# A study's name becomes that of a folder and of a Snakemake rule.
_STUDY_NAME = re.compile(r"[A-Za-z]\w{0,59}", re.ASCII)


class _StudyDecorator(Protocol[StudyOptions]):
    """Tells a type checker that both `@study` and `@study(...)` are allowed."""

    @overload
    def __call__(self, function: Function, /) -> StudyFunction: ...
    @overload
    def __call__(
        self, *_: StudyOptions.args, **__: StudyOptions.kwargs
    ) -> Callable[[Function], StudyFunction]: ...


def _as_decorator(
    declare: Callable[Concatenate[Function, StudyOptions], StudyFunction],
) -> _StudyDecorator[StudyOptions]:
    """Let `declare` be used with options or without, and put the study's name in its errors."""

    @functools.wraps(declare)
    def decorate(function: Any = None, /, **options: Any) -> Any:
        if function is None:
            return functools.partial(decorate, **options)
        name = getattr(function, "__name__", repr(function))
        if not _STUDY_NAME.fullmatch(name):
            raise InputError(
                f"{name} cannot name a study; define a function whose name starts with a "
                "letter and has up to 60 ASCII letters, digits and underscores"
            )
        try:
            DEFINED[name] = declare(function, **options)  # type: ignore[call-arg]
        except ValueError as error:
            reason = str(error).removeprefix(f"{name}: ")
            raise InputError(f"{name}: {reason}") from None
        return DEFINED[name]

    return cast(_StudyDecorator[StudyOptions], decorate)


@_as_decorator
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

    The function computes one replicate of one cell, and the first line of its docstring is the
    study's title. Its first argument is a NumPy generator that depends on the seed, the cell and
    the replicate alone. It may instead begin with `seed, replicate`, or take neither. Every other
    argument is a key, annotated as `int`, `float`, `str`, `bool`, `Path` or a `Literal` of texts,
    each perhaps with `| None`. `Axis` and `Setting` add a key's range and meaning.

    It returns a dict or a named tuple of numbers and xarray DataArrays, or a Dataset, or a single
    result, which is called `value`. The cube has each result's mean over the replicates, and its
    standard error `<name>_se`. That is the larger of the error from the replicates' scatter and the
    function's own `<name>_se`, pooled. A NaN, or a false result named `converged`, is stored with a
    warning.

    Parameters
    ----------
    function
        The function, when the decorator is used without arguments.
    where
        A function of some axes that is true in the possible cells. The other cells are NaN, and
        are never computed. It may also be a dict of such functions, each under its wording, and
        those are given whole arrays.
    inputs
        Files, folders or globs, relative to the plugin. The study is computed again when they
        change. On Linux, what a cell reads counts without this, so it is for files that no cell
        opens itself, such as those that a server reads for it.
    revision
        Stored results are kept across edits of the code until this changes. After an edit, a run
        computes a few stored cells again and stops if they differ. To keep results across an edit
        that you did not pin in time, use the revision that `learnbounds run --dry-run` prints.
    withdrawn
        For a fix that changes only some results of a `revision`: a dict of functions, each under a
        reason. A function gets a dict with an array for each axis and stored result, with a value
        for each replicate of each cell, and with each setting's value. Where it is true, rows that
        were stored before the reason was declared are computed again, once. Leave the entry in
        place, in the same words, for as long as you keep the old shards.
    seconds
        The time of one cell, which sizes shards and Slurm jobs. It is a number, a function of some
        keys, or a function of `cells`, which is a dict with an array for each axis and with each
        setting's value. By default a first run times a few calls for at most 20 seconds and keeps
        their results, and later runs fit a power law to the stored times. If no call ends in 20
        seconds, each is assumed to take five minutes, so declare the time of slow cells.
    megabytes
        The memory of one call, given in the same ways. A cluster job asks for it.
    threads
        The cores that one call uses. Each job that runs its cells gets that many, and holds BLAS,
        OpenMP, Numba and PyTorch to them.
    gpus
        The GPUs that one call uses. Each job that runs its cells gets that many to itself.
    variables
        A `Variable` or an `Estimate` for each result, which describes it and says how to pool it.
    checks
        Each `Check` that a cell must pass to be trusted.
    limits
        A function that raises `ValueError` to refuse a sweep. It gets a dict with the list of each
        axis's values, and with each setting's value.
    vectorised
        If true, the function is a formula and nothing is simulated. It gets every axis as an array
        that broadcasts, and returns an array for each of `variables`.
    along
        An axis whose values come in one call, as an ascending array. Each result lies along it.
        The function must then take `seed, replicate` in place of a generator.
    chaotic
        Set this if rounding can send the function down another path, as it does a Markov chain.
        Stored cells from another processor are then compared to within their standard errors.
    headline
        The variables of the default figure. By default they are those of `variables` that have a
        standard error, or else all the results.
    references
        The sources that the variables' equations cite.
    rule
        The name of its Snakemake rule, if not `simulate_<name>` or `compute_<name>`.

    Returns
    -------
    StudyFunction
        It can still be called as the function was written. Its method `sweep` computes a cube in
        memory, and its decorators `closed_form`, `summary`, `plot`, `claim` and `finding` add to
        the study. Each has its own help, as in `help(noise.summary)`.

    Notes
    -----
    **Where it runs.** Each cell starts in the working folder, and may use joblib or a process
    pool. A plugin can import the modules beside it. An installed package needs no `plugins:` if it
    names a study, or a module of studies, as an entry point of the group `learnbounds.studies`.

    **Failing cells.** A cell that raises, crashes, is killed for memory or passes `cell_timeout`
    costs only itself. The run names it and publishes nothing, and `learnbounds export --partial`
    gives the other cells. The next run tries only the failed ones, unless your fix changed the
    code. If a sweep's first five cells all fail in the same way, the rest are not tried, unless you
    set `keep_going`.

    **When results are computed again.** Files count by their content, so touching one or moving
    the project changes nothing. `learnbounds run --dry-run` names what has changed.

    - With no `revision`, the whole study is computed again if you edit the function, what it uses
      in its file, or a local module that the file imports. Comments, docstrings, other studies,
      figures, claims and whatever is written inside the decorator do not count.
    - If a file that a cell read has changed, or a folder that it listed, the cells that may depend
      on it are computed again. If your study checks for a missing file, creating that file reruns
      those cells. A file of a `Path` axis affects only its own cells.
    - If an environment variable that your code reads has changed, or a library that a cell
      imports, the cells are computed again. The run asks first if that would take over ten CPU
      minutes.
    - Other changes, as in a database server, cannot be seen. A run that adds cells computes a few
      stored ones again, and computes them all if those differ. `recompute` starts a sweep afresh.

    **Random draws.** Draw from the first argument where you can. Every `seed=` in this library
    accepts it. The global generators of `random`, NumPy and PyTorch are seeded for each call too.
    So is a generator that your plugin or a local module keeps, like `RNG = default_rng(0)`. Its
    draws then depend on the seed, the cell, the replicate and the state in which the import left
    it. This covers NumPy's generators, `SeedSequence.spawn`, `random.Random` and `torch.Generator`,
    also inside containers, objects and functions, and in modules that a cell imports. `sweep`
    starts from the state in which it finds them, and restores it afterwards. There are limits:

    - A draw at import, such as a fixed teacher, is the same for all cells. A draw in a module's
      `functools.cache` function is the same for all cells that pass the same numbers, texts or
      paths.
    - A draw that you keep in another way, as in `if W is None: W = RNG.normal()`, comes from the
      first cell of each job, and so differs between jobs. Make it at import.
    - A generator with no seed gets the same seed in every job of a run. `sweep` cannot do that,
      since you have imported the module already.
    - A generator that a cell makes and keeps for later cells is not seeded. Make it at import.
    - The processes of joblib, or of a "spawn" or "forkserver" pool, import your module afresh and
      repeat the same draws. Pass each task one of `rng.spawn(n)`.
    - In a container of over 10,000 items, only the first 100 and one of each type are searched,
      unless those hold a generator.

    **Returning arrays.** The dimensions of a returned array follow those of the sweep, and the
    cube's attribute `result_dimensions` lists them. A lone DataArray with dimensions keeps its
    name. A call may return 10**7 numbers, and a sweep 2 * 10**8 over all its cells and replicates.
    Replicates are pooled entry by entry. Even an index is averaged, so read an index only from a
    sweep with one replicate. Checks and `withdrawn` functions get DataArrays, and apply to a cell
    if they are true of any of its entries.

    - Every cell must return the same coordinates and units. The labels along a dimension must
      differ from each other and may come in any order, and the cube has the first cell's order. If
      two rows disagree, the error names both and no cube is made, but the cells stay stored.
    - A dimension with no coordinate is numbered from 0. Dates and other objects become text.
    - A coordinate with no dimension, as `sel` leaves, is dropped. `reset_coords()` makes it a
      result.
    - A dimension may have the name of a key only if it holds just the cell's own value, or is the
      axis `along`. A single number may too, if it is the cell's own value. Both are then dropped.
    - `long_name` and `units` are kept, unless `variables` describes the result. So is
      `nan_means`, a text that says why some entries are NaN, which then cause no warning. Other
      attributes are dropped, and so are a Dataset's own, such as `reason`.
    - One NaN stands for a whole array of NaN. A result of texts or complex numbers fails the cell.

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
    random_arguments, keys = read_signature(function)
    declared = StudyFunction(
        function=function,
        keys=keys,
        constraints=read_constraints(where, keys),
        checks=tuple(checks),
        limits=limits,
        headline=tuple(headline),
        references=references,
    )
    name = declared.name
    if vectorised:
        _check_vectorised(declared, random_arguments, variables, has_inputs=bool(inputs))
        add_closed_form = declared.closed_form(*variables, rule=rule or f"compute_{name}")
        add_closed_form(function)
        return declared

    if not isinstance(revision, int | str | None):
        raise ValueError(f"revision={revision!r}; give a whole number or text")
    _check_count("threads", threads, least=1)
    _check_count("gpus", gpus, least=0)
    withdrawn = withdrawn or {}
    _check_withdrawn(withdrawn)
    if along:
        _check_along(along, declared, random_arguments)
    input_paths = _input_paths(inputs)
    variables = complete_variables(variables, declared.simulated_axes, declared.axes)
    declared.simulation = Simulation(
        function=_row_function(function, random_arguments, variables, along),
        as_written=function,
        variables=variables,
        seconds=None if seconds is None else read_cost(name, "seconds", seconds, keys),
        megabytes=read_cost(name, "megabytes", megabytes, keys),
        threads=int(threads),
        gpus=int(gpus),
        revision=declared.source if revision is None else revision,
        is_pinned=revision is not None,
        chaotic=chaotic,
        along=along,
        rule=rule or f"simulate_{name}",
        inputs=input_paths,
        withdrawn=withdrawn,
        optional=tuple(k for k, key in keys.items() if key.takes_none and key.default is None),
    )
    return declared


def _row_function(
    function: Function,
    random_arguments: RandomArguments,
    variables: Sequence[Variable],
    along: str | None,
) -> Function:
    """Wrap the user's function, so that it takes `seed` and `replicate` and checks its results."""
    # A standard error need not be returned, since the replicates can give one.
    is_required = {variable.name: variable.pooling != "error" for variable in variables}
    takes_generator = random_arguments is RandomArguments.GENERATOR
    takes_seed = random_arguments is RandomArguments.SEED_AND_REPLICATE

    def compute_row(*, seed: int, replicate: int, **cell: Any) -> dict[str, Any]:
        if takes_generator:
            returned = function(cell_stream(seed, cell, replicate), **cell)
        elif takes_seed:
            returned = function(seed, replicate, **cell)
        else:
            returned = function(**cell)
        return checked_results(returned, cell, is_required, along)

    return compute_row


def _check_vectorised(
    declared: Study,
    random_arguments: RandomArguments,
    variables: Sequence[Variable],
    has_inputs: bool,
) -> None:
    if not variables:
        raise ValueError("a vectorised study needs variables=; list what it returns")
    keys = declared.keys.values()
    is_random = random_arguments is not RandomArguments.NONE
    reads_files = has_inputs or any(isinstance(key.kind, Paths) for key in keys)
    has_settings = not all(key.is_axis for key in keys)
    if is_random or reads_files or has_settings or declared.checks:
        raise ValueError(
            "a vectorised study is a formula of its axes, with no rng, setting, check or file"
        )


def _check_count(option: str, count: Any, least: int) -> None:
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < least:
        raise ValueError(f"{option}={count!r}; give a whole number of at least {least}")


def _check_withdrawn(withdrawn: Any) -> None:
    is_valid = isinstance(withdrawn, Mapping) and all(
        isinstance(reason, str) and callable(applies) for reason, applies in withdrawn.items()
    )
    if not is_valid:
        raise ValueError("withdrawn=: give a dict like {'reason': lambda rows: rows['width'] > 8}")


def _check_along(along: str, declared: Study, random_arguments: RandomArguments) -> None:
    if along not in declared.simulated_axes or random_arguments is RandomArguments.GENERATOR:
        raise ValueError(
            f"along={along!r}; name an axis, and take `seed, replicate` in place of `rng`, so "
            "that a value need not depend on which others come in the same call"
        )


def _input_paths(inputs: Any) -> tuple[str, ...]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    try:
        return tuple(os.fspath(path) for path in paths)
    except TypeError:
        raise ValueError(f"inputs={inputs!r}; give a list of paths") from None
