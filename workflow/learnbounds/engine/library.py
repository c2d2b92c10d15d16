"""A study as a function of the library, which computes a whole sweep in memory."""

import functools
import inspect
import logging
import re
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from learnbounds.engine.axes import SEED, is_many, unknown_key
from learnbounds.engine.cells import Outcomes
from learnbounds.engine.cube import Simulated, cube_arrays, to_dataset, warning_lines
from learnbounds.engine.keys import REQUIRED
from learnbounds.engine.parsing import parse_sweep
from learnbounds.engine.registry import load_study
from learnbounds.engine.streams import GLOBAL_GENERATORS
from learnbounds.engine.study import Study
from learnbounds.engine.sweep import Sweep
from learnbounds.support.arguments import plain_seed
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_SWEEP_HELP = """Each key takes a value, a list, a range such as `{"start": 1, "stop": 8}`,
or arithmetic on other keys. A setting is a dimension of the cube only if it has a list."""
_SIMULATION_HELP = """replicates : a whole number, default 1
    Independent repeats of each cell, which are pooled.
seed : a whole number, or a NumPy generator to draw one from, default 0
    With a cell and the settings, it decides every simulated value. It is a setting too."""
_ZIP_HELP = """zip : a list of keys, default None
    Keys whose lists are paired and not crossed. The first is the dimension."""


def library_function(package: str, name: str) -> Callable[..., "xr.Dataset"]:
    """The study in the folder `package` as a function, with its keys in the signature and help."""
    folder = package.rpartition(".")[2]
    study: Study = getattr(import_module(f"{package}.study"), folder)

    def function(**keys: Any) -> "xr.Dataset":
        return compute_dataset(load_study(folder), keys)

    defaults = {name: key.default for name, key in study.keys.items()}
    defaults |= {"replicates": 1, "seed": 0, "zip": None} if study.simulation else {"zip": None}
    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [keyword(k) if d is REQUIRED else keyword(k, default=d) for k, d in defaults.items()]
    )
    function.__module__, function.__name__, function.__qualname__ = package, name, name
    function.__doc__ = _manual(study)
    return function


def _manual(study: Study) -> str:
    """The function's docstring, with its keys, possible cells, variables and checks."""
    prose, *examples = re.split(r"(?=\n\nExamples\n-)", inspect.getdoc(study.function) or "")
    needs = "; ".join(constraint.wording for constraint in study.constraints)
    keys = [key.help(name) for name, key in study.keys.items()]
    keys += [_SIMULATION_HELP, _ZIP_HELP] if study.simulation else [_ZIP_HELP]
    errors = {variable.name for variable in study.variables if variable.pooling == "error"}
    variables = [
        f"- `{v.name}`{f', with `{v.name}_se`' * (f'{v.name}_se' in errors)}: {v.long_name}"
        + "".join(f"\n    - 0 if {c.reason}: {c.remedy}" for c in study.checks if c.flag == v.name)
        for v in study.variables
        if v.name not in errors
    ]
    parts = [
        prose,
        _SWEEP_HELP + f"\nA cell is NaN unless it has {needs}." * bool(needs),
        "\n".join(["Parameters", "----------", *keys]),
        "\n".join(["Variables", "---------", *variables]),
    ]
    return "\n\n".join(parts) + "".join(examples)


def checked_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Report a misspelt or missing keyword as a config would, with an `InputError`."""
    parameters = inspect.signature(function).parameters

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for key in keywords.keys() - parameters.keys():
            raise InputError(unknown_key(key, parameters))
        for key, parameter in parameters.items():
            if parameter.default is parameter.empty and key not in keywords and not arguments:
                raise InputError(f"{key}: this key is missing; add it")
        return function(*arguments, **keywords)

    return checked


def compute_dataset(study: Study, keywords: Mapping[str, Any]) -> "xr.Dataset":
    """The cube of `study` for a library function's arguments. None leaves an optional one out."""
    optional = {"zip", *(name for name, key in study.keys.items() if key.default is None)}
    data = {k: value for k, value in keywords.items() if value is not None or k not in optional}
    if isinstance(seeds := data.get("seed"), list | tuple):
        data["seed"] = [plain_seed(each) for each in seeds]
    try:
        lone = study.simulation and not is_many(data.get("seed"))
        seed = int(SEED.one(plain_seed(data.pop("seed", 0)))) if lone else 0
    except ValueError as error:
        raise InputError(f"seed: {error}") from None
    return sweep_dataset(parse_sweep(study, data, seed, folder=Path.cwd()))


def sweep_dataset(sweep: Sweep) -> "xr.Dataset":
    arrays = cube_arrays(sweep, _simulate(sweep) if sweep.study.simulation else [])
    for line in warning_lines(sweep, arrays):
        logging.getLogger("learnbounds").warning(line)
    return to_dataset(sweep, arrays.values())


def _simulate(sweep: Sweep) -> list[Simulated]:
    from tqdm.auto import tqdm

    wanted, tables = sweep.possible(sweep.rows), []
    bar = tqdm(desc=sweep.name, total=int(wanted.sum()), unit="cell", delay=5, leave=False)
    with bar, GLOBAL_GENERATORS.borrowed():
        for arguments, positions in sweep.variants(wanted):
            outcomes = Outcomes(sweep.simulation, sweep.table(positions), arguments, sweep.folders)
            for model in outcomes.models():
                try:
                    outcomes.simulate(model)
                except InputError as error:
                    cell = outcomes.label(model.start)
                    raise InputError(f"{sweep.name} failed at {cell}: {error}") from None
                bar.update(model.stop - model.start)
            columns = outcomes.columns
            tables.append(Simulated(positions, list(columns), columns.__getitem__))
    return tables
