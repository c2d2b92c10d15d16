"""Offers a built-in study as a function of the library, with its keys in the signature and help."""

import functools
import inspect
from collections.abc import Callable
from importlib import import_module
from inspect import Parameter
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from learnbounds.engine.axes.keys import REQUIRED, Key
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.in_memory import compute_dataset
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.registry import load_study
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_EXAMPLES_HEADING = "\n\nExamples\n-"
_SWEEP_HELP = """Each key takes a value, a list, a range such as `{"start": 1, "stop": 8}`,
or arithmetic on other keys. A setting is a dimension of the cube only if it has a list."""
_SIMULATION_HELP = """replicates : a whole number, default 1
    Independent repeats of each cell, which are pooled.
seed : a whole number, or a NumPy generator to draw one from, default 0
    With a cell and the settings, it decides every simulated value. It is a setting too."""
_ZIP_HELP = """zip : a list of keys, default None
    Keys whose lists are paired and not crossed. The first is the dimension."""


def library_function(package: str, name: str) -> Callable[..., "xr.Dataset"]:
    """Make the function `name`, which computes a sweep of the study in the folder `package`."""
    _, _, study_name = package.rpartition(".")
    study: Study = getattr(import_module(f"{package}.study"), study_name)

    def function(**keys: Any) -> "xr.Dataset":
        return compute_dataset(load_study(study_name), keys)

    function.__signature__ = _signature(study)  # type: ignore[attr-defined]
    function.__doc__ = _docstring(study)
    function.__module__ = package
    function.__name__ = name
    function.__qualname__ = name
    return function


def checked_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function report a misspelt or missing keyword as a config would."""
    parameters = inspect.signature(function).parameters
    required = [
        key for key, parameter in parameters.items() if parameter.default is Parameter.empty
    ]

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for key in keywords:
            if key not in parameters:
                raise InputError(unknown_key(key, parameters))
        missing = [key for key in required if key not in keywords]
        if missing and not arguments:
            raise InputError(f"{missing[0]}: this key is missing; add it")
        return function(*arguments, **keywords)

    return checked


def _signature(study: Study) -> inspect.Signature:
    defaults = {
        name: Parameter.empty if key.default is REQUIRED else key.default
        for name, key in study.keys.items()
    }
    if study.simulation:
        defaults |= {"replicates": 1, "seed": 0}
    defaults["zip"] = None
    return inspect.Signature(
        [Parameter(name, Parameter.KEYWORD_ONLY, default=value) for name, value in defaults.items()]
    )


def _docstring(study: Study) -> str:
    """The study's own docstring, with its possible cells, keys, variables and checks added."""
    prose, heading, examples = (inspect.getdoc(study.function) or "").partition(_EXAMPLES_HEADING)
    sweep_help = _SWEEP_HELP
    if study.constraints:
        needs = "; ".join(constraint.wording for constraint in study.constraints)
        sweep_help += f"\nA cell is NaN unless it has {needs}."
    sections = [prose, sweep_help, _parameters_section(study), _variables_section(study)]
    return "\n\n".join(sections) + heading + examples


def _parameters_section(study: Study) -> str:
    entries = [_parameter_entry(name, key) for name, key in study.keys.items()]
    if study.simulation:
        entries.append(_SIMULATION_HELP)
    return "\n".join(["Parameters", "----------", *entries, _ZIP_HELP])


def _parameter_entry(name: str, key: Key) -> str:
    heading = f"{name} : {key.values}"
    if key.default is not REQUIRED:
        heading += f", default {_shown_default(key.default)}"
    description = "An axis" if key.is_axis else "A setting"
    meaning = ": ".join(text for text in (key.symbol, key.meaning) if text)
    if meaning:
        description += f", {meaning}"
    return f"{heading}\n    {description}."


def _shown_default(default: Any) -> str:
    if isinstance(default, list | tuple):
        return f"[{', '.join(map(_shown_default, default))}]"
    return f"{default:g}" if isinstance(default, float) else repr(default)


def _variables_section(study: Study) -> str:
    """Each standard error is named beside its estimate, and each check under its flag."""
    errors = {variable.name for variable in study.variables if variable.pooling == "error"}
    lines = ["Variables", "---------"]
    for variable in study.variables:
        if variable.name in errors:
            continue
        names = f"`{variable.name}`"
        if f"{variable.name}_se" in errors:
            names += f", with `{variable.name}_se`"
        lines.append(f"- {names}: {variable.long_name}")
        for check in study.checks:
            if check.flag == variable.name:
                lines.append(f"    - 0 if {check.reason}: {check.remedy}")
    return "\n".join(lines)
