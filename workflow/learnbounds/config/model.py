"""Checks a whole config, and turns it into the sweeps, data sets and figures that it asks for."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator

from learnbounds.concepts.options import DatasetSection
from learnbounds.config.figures import FigureEntry, parse_figures
from learnbounds.config.reading import read_config_file
from learnbounds.config.sweep_names import sweep_names
from learnbounds.engine.axes.kinds import Boolean, Number, is_many
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import Registry
from learnbounds.engine.section import Seed, StrictModel
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.child_site.sitecustomize import is_library
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

# The name of a sweep, a data set or a figure becomes that of a file.
_FILE_NAME = re.compile(r"\w([\w .-]{0,58}\w)?")


class Options(StrictModel):
    """The top-level keys of a config that have a plain value. `help(lb.run)` describes them."""

    seed: Seed = 0
    shard_seconds: Annotated[float, Number(1e-6, 1e6)] | None = None
    max_runtime: Annotated[int, Number(1, 10**7, whole=True)] | None = None
    recheck: Annotated[bool, Boolean()] = True
    cell_timeout: Annotated[float, Number(1e-3, 1e9)] | None = None
    keep_going: Annotated[bool, Boolean()] = False
    keep: Annotated[tuple[str, ...], PlainValidator(sweep_names)] = ()


# Every other top-level key names a sweep.
TOP_LEVEL_KEYS = ("plugins", "datasets", "plots", *Options.model_fields)


@dataclass(frozen=True)
class DatasetEntry:
    """An entry of `datasets:`, with its path resolved against the config file."""

    section: DatasetSection
    path: Path


@dataclass(frozen=True)
class Config:
    """A config that has been checked. Its paths are relative to `folder`.

    If it was read from a file in that folder, `file` is the file's name, and `overrides` has the
    top-level keys that replaced the file's own.
    """

    folder: Path
    options: Options
    sweeps: dict[str, Sweep]
    datasets: dict[str, DatasetEntry]
    figures: list[FigureEntry]
    plots_section: Any
    file: str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def resolved(self) -> dict[str, Any]:
        """Everything that decides the results, as a config that works beside `plugin_files`."""
        resolved: dict[str, Any] = {"seed": self.options.seed}
        origins = {sweep.study.place for sweep in self.sweeps.values()}
        plugins = [place for place, path in self.plugin_files().items() if path in origins]
        if plugins:
            resolved["plugins"] = plugins
        for name, sweep in self.sweeps.items():
            if name == sweep.study.name:
                resolved[name] = sweep.section
            else:
                resolved[name] = {"study": sweep.study.name, **sweep.section}
        if self.datasets:
            resolved["datasets"] = {
                name: entry.section.model_dump(mode="json") for name, entry in self.datasets.items()
            }
        if self.plots_section:
            resolved["plots"] = self.plots_section
        return resolved

    def plugins(self) -> list[Path]:
        """The files under `plugins:` that a sweep uses."""
        places = dict.fromkeys(sweep.study.place for sweep in self.sweeps.values())
        return [Path(place) for place in places if place and Path(place).is_absolute()]

    def project_folders(self) -> dict[Path, str]:
        """The user's project: the config's folder, and that of each plugin that lies elsewhere.

        Each comes with the prefix that the copies of its files get beside the resolved config.
        """
        folders = {self.folder: ""}
        for plugin in self.plugins():
            if not any(plugin.is_relative_to(folder) for folder in folders):
                folders[plugin.parent] = f"plugins/{len(folders)}/"
        return folders

    def plugin_files(self) -> dict[str, str]:
        """The project's source files, each under a relative path that keeps its imports working."""
        folders = self.project_folders()
        plugins = self.plugins()
        sources = (Path(file) for sweep in self.sweeps.values() for file in sweep.study.files)
        files = {}
        for path in dict.fromkeys(sources):
            place = place_in_project(path, folders, is_named=path in plugins)
            if place:
                files[place] = str(path)
        return files

    def outside_files(self) -> dict[str, list[str]]:
        """For each sweep, the source files of its study that are not part of the project."""
        inside = set(self.plugin_files().values())
        return {
            name: [file for file in sweep.study.files if file not in inside]
            for name, sweep in self.sweeps.items()
        }


def place_in_project(path: Path, folders: Mapping[Path, str], is_named: bool = False) -> str | None:
    """The relative path of a source file's copy, or None if it lies outside `folders`.

    `folders` is what `Config.project_folders` returns. A link counts as its target. A Python
    environment inside a folder is not part of the project, unless the config names the file.
    """
    path = path.resolve()
    if is_library(str(path)) and not is_named:
        return None
    for folder, prefix in folders.items():
        if path.is_relative_to(folder):
            visible_parts = (part.lstrip(".") for part in path.relative_to(folder).parts)
            return prefix + "/".join(visible_parts)
    return None


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and check a config file. `overrides` replace whole top-level keys."""
    overrides = overrides or {}
    try:
        data = read_config_file(path)
        if not isinstance(data, dict | None):
            raise InputError("give `key: value` lines; `learnbounds init` writes an example")
        config = parse_config({**(data or {}), **overrides}, path.absolute().parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not path.is_file():  # A pipe cannot be read again.
        return config
    return replace(config, file=path.name, overrides=_as_plain_data(overrides))


def parse_config(data: Mapping[str, Any], folder: Path) -> Config:
    """Check a config whose paths are relative to `folder`. This imports its plugins."""
    if is_many(data.get("seed")):
        raise InputError(
            "seed: give one whole number at the top level; a sweep's own `seed` may be a list"
        )
    options = Options.parse({key: data[key] for key in Options.model_fields if key in data})
    registry = _load_plugins(_as_plain_data(data.get("plugins")), folder)
    sweeps = _parse_sweeps(data, registry, options.seed, folder.resolve())
    for name in options.keep:
        if name not in sweeps:
            raise InputError(f"keep: {unknown_key(name, sweeps, 'sweep')}")
    datasets = _parse_datasets(_as_plain_data(data.get("datasets")), folder)
    if not sweeps and not datasets:
        names = ", ".join(registry.names)
        raise InputError(f"there is nothing to run; add datasets or one of {names}")
    plots_section = _as_plain_data(data.get("plots"))
    figures = parse_figures(plots_section, sweeps, datasets)
    for index, figure in enumerate(figures):
        if figure.is_new:
            _check_file_name("plots", figure.name, [other.name for other in figures[:index]])
    return Config(folder.resolve(), options, sweeps, datasets, figures, plots_section)


def _load_plugins(entries: Any, folder: Path) -> Registry:
    if not entries:
        return Registry()
    try:
        registry = Registry(_plugin_paths(entries, folder))
    except InputError as error:
        raise InputError(f"plugins: {error}") from None
    for name in registry.own:
        if name in TOP_LEVEL_KEYS:
            raise InputError(
                f"plugins: {name} is a key of the config, so no study can have that name"
            )
    return registry


def _plugin_paths(entries: Any, folder: Path) -> list[Path]:
    if not isinstance(entries, list):
        entries = [entries]
    paths = []
    for entry in entries:
        if not isinstance(entry, str):
            raise InputError("give a list of Python files, like [ridge.py]")
        path = folder / user_path(entry)
        if not path.is_file():
            raise InputError(f"there is no file {path}; give a path relative to the config file")
        paths.append(path.resolve())
    return list(dict.fromkeys(paths))


def _parse_sweeps(
    data: Mapping[str, Any], registry: Registry, seed: int, folder: Path
) -> dict[str, Sweep]:
    """The sweeps come in a fixed order, so that reordering a config changes nothing."""
    sweeps: dict[str, Sweep] = {}
    for key, section in data.items():
        if key in TOP_LEVEL_KEYS:
            continue
        name = str(key)
        study = _find_study(name, section, registry)
        _refuse_top_level_keys(name, section, study)
        sweep = parse_sweep(study, {} if section is None else section, seed, name, folder)
        _check_file_name("sweeps", name, sweeps)
        sweeps[name] = sweep
    built_in = [name for name in STUDY_NAMES if name in sweeps]
    others = sorted(name for name in sweeps if name not in STUDY_NAMES)
    return {name: sweeps[name] for name in (*built_in, *others)}


def _refuse_top_level_keys(name: str, section: Any, study: Study) -> None:
    if not isinstance(section, Mapping):
        return
    # A sweep may have a seed of its own, and in some studies `datasets` is a count.
    for key in TOP_LEVEL_KEYS:
        if key in section and key not in (*study.keys, "seed", "datasets"):
            raise InputError(
                f"{name}.{key}: this key applies to the whole config; put it at the top level"
            )


def _find_study(name: str, section: Any, registry: Registry) -> Study:
    """A sweep has the study that its key `study` names, or else the study of its own name."""
    names_study = isinstance(section, Mapping) and "study" in section
    wanted = str(section["study"]) if names_study else name
    study = registry.find(wanted)
    if study is None:
        if names_study:
            message = f"{name}.study: {unknown_key(wanted, registry.names, 'study', 'studies')}"
        else:
            message = unknown_key(name, (*registry.names, *TOP_LEVEL_KEYS))
        if isinstance(section, Mapping):
            message += " (a named sweep needs `study:`, and a study of your own `plugins:`)"
        raise InputError(" ".join([message, *registry.import_faults]))
    # For a built-in study, installed packages are not imported just to compare their names.
    if name != wanted and (name in STUDY_NAMES or (study.place and name in registry.own)):
        raise InputError(f"{name}.study: {name} is the name of another study; rename this sweep")
    return study


def _parse_datasets(entries: Any, folder: Path) -> dict[str, DatasetEntry]:
    if entries is None:
        return {}
    if not isinstance(entries, dict):
        raise InputError("datasets: give each a name, like `meats: {path: meats.csv, inputs: …}`")
    datasets: dict[str, DatasetEntry] = {}
    for key in sorted(entries, key=str):
        name = str(key)
        _check_file_name("datasets", name, datasets)
        if isinstance(entries[key], dict) and "no_groups" in entries[key]:
            raise InputError(
                f"datasets.{name}: unknown key 'no_groups'; for no groups, write `groups: false`"
            )
        section = DatasetSection.parse(entries[key], f"datasets.{name}")
        try:
            datasets[name] = DatasetEntry(section, folder / user_path(section.path))
        except InputError as error:
            raise InputError(f"datasets.{name}.path: {error}") from None
    return datasets


def _check_file_name(where: str, name: str, taken: Collection[str]) -> None:
    if not _FILE_NAME.fullmatch(name):
        raise InputError(
            f"{where}: {name!r} cannot name a file; use up to 60 letters, digits and "
            "underscores, with spaces, dots and hyphens only inside"
        )
    if name.casefold() in map(str.casefold, taken):  # Some file systems ignore case.
        raise InputError(f"{where}: {name!r} is used twice, apart from case; rename one")


def _as_plain_data(value: Any) -> Any:
    """Convert tuples, paths and arrays in a config from Python to what a file would have given."""
    if isinstance(value, Mapping):
        return {key: _as_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_as_plain_data(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
