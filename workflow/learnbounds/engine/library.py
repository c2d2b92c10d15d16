"""A study as a function of the library, which computes a whole sweep in memory."""

import functools
import inspect
import re
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from learnbounds.engine.axes.keys import REQUIRED
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.in_memory import compute_dataset
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.registry import load_study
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
