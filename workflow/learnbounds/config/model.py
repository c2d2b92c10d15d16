"""A whole config, validated."""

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
from learnbounds.engine.axes.kinds import Boolean, Number
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import Registry
from learnbounds.engine.section import Seed, StrictModel
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.child_site.sitecustomize import is_library
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path

# A sweep's, a data set's or a figure's name becomes a file name.
_FILE_NAME = re.compile(r"\w([\w .-]{0,58}\w)?")


def _sweep_names(given: Any) -> tuple[str, ...]:
    names = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("give the names of sweeps, like [probe]")
    return tuple(names)


class Options(StrictModel):
    seed: Seed = 0
    shard_seconds: Annotated[float, Number(1e-6, 1e6)] | None = None
    max_runtime: Annotated[int, Number(1, 10**7, whole=True)] | None = None
    recheck: Annotated[bool, Boolean()] = True
    cell_timeout: Annotated[float, Number(1e-3, 1e9)] | None = None
    keep_going: Annotated[bool, Boolean()] = False
    keep: Annotated[tuple[str, ...], PlainValidator(_sweep_names)] = ()


TOP_LEVEL_KEYS = ("plugins", "datasets", "plots", *Options.model_fields)


@dataclass(frozen=True)
class DatasetEntry:
    """An entry of `datasets:`, with its path resolved against the config file."""

    section: DatasetSection
    path: Path


@dataclass(frozen=True)
class Config:
    """`folder` is the one that the config's paths are relative to.

    If it was read from a file there, `file` is that file's name, and `overrides` replaced its keys.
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
        """Everything that decides the results, as a config that stands beside `plugin_files`."""
        origins = {sweep.study.place for sweep in self.sweeps.values()}
        plugins = [place for place, path in self.plugin_files().items() if path in origins]
        sweeps = {
            name: {"study": s.study.name, **s.section} if name != s.study.name else s.section
            for name, s in self.sweeps.items()
        }
        datasets = {name: d.section.model_dump(mode="json") for name, d in self.datasets.items()}
        optional = {"plugins": plugins, **sweeps, "datasets": datasets, "plots": self.plots_section}
        return {"seed": self.options.seed} | {
            key: value for key, value in optional.items() if value or key in sweeps
        }

    def plugins(self) -> list[Path]:
        """The files under `plugins:` that a sweep uses."""
        places = dict.fromkeys(sweep.study.place for sweep in self.sweeps.values())
        return [Path(place) for place in places if place and Path(place).is_absolute()]

    def project_folders(self) -> dict[Path, str]:
        """The user's project: the config's folder, and that of each plugin that lies elsewhere.

        Each has the prefix that its files get beside the resolved config.
        """
        folders = {self.folder: ""}
        for plugin in self.plugins():
            if not any(map(plugin.is_relative_to, folders)):
                folders[plugin.parent] = f"plugins/{len(folders)}/"
        return folders

    def plugin_files(self) -> dict[str, str]:
        """The project's source files, by a relative place that keeps their imports working."""
        folders, plugins = self.project_folders(), self.plugins()
        files = {}
        for path in dict.fromkeys(Path(f) for s in self.sweeps.values() for f in s.study.files):
            if place := place_in_project(path, folders, is_named=path in plugins):
                files[place] = str(path)
        return files

    def outside_files(self) -> dict[str, list[str]]:
        """For each sweep, the source files of its study that are no part of the project."""
        inside = set(self.plugin_files().values())
        return {n: [f for f in s.study.files if f not in inside] for n, s in self.sweeps.items()}


def place_in_project(path: Path, folders: Mapping[Path, str], is_named: bool = False) -> str | None:
    """The place of a source file's copy, by `Config.project_folders`. None if it lies outside.

    A link counts as its target. An environment in the project's folder is no part of the project,
    unless the config names the file.
    """
    path = path.resolve()
    if is_library(str(path)) and not is_named:
        return None
    for folder, prefix in folders.items():
        if path.is_relative_to(folder):
            return prefix + "/".join(part.lstrip(".") for part in path.relative_to(folder).parts)
    return None


def load_config(path: Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and validate a config file. `overrides` replace whole top-level keys."""
    try:
        data = read_config_file(path)
        if not isinstance(data, dict | None):
            raise InputError("give `key: value` lines; `learnbounds init` writes an example")
        config = parse_config({**(data or {}), **(overrides or {})}, path.absolute().parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not path.is_file():  # A pipe cannot be read again.
        return config
    return replace(config, file=path.name, overrides=_plain(overrides or {}))


def parse_config(data: Mapping[str, Any], folder: Path) -> Config:
    options = Options.parse({key: data[key] for key in Options.model_fields if key in data})
    try:
        registry = Registry(_plugin_paths(_plain(data.get("plugins")), folder))
    except InputError as error:
        raise InputError(f"plugins: {error}") from None
    for name in set(TOP_LEVEL_KEYS) & set(registry.own if data.get("plugins") else ()):
        raise InputError(f"plugins: {name} is a key of the config, so no study can have that name")
    found: dict[str, Sweep] = {}
    for key, section in data.items():
        if key not in TOP_LEVEL_KEYS:
            sweep = _parse_sweep(key, section, registry, options.seed, folder.resolve())
            found[file_name("sweeps", key, found)] = sweep
    # In a fixed order, so that reordering a config changes nothing.
    rank = {name: index for index, name in enumerate(STUDY_NAMES)}
    order = sorted(found, key=lambda name: (rank.get(name, len(rank)), name))
    sweeps = {name: found[name] for name in order}
    for name in options.keep:
        if name not in sweeps:
            raise InputError(f"keep: {unknown_key(name, sweeps, 'sweep')}")
    datasets = _parse_datasets(_plain(data.get("datasets")), folder)
    if not sweeps and not datasets:
        names = ", ".join(registry.names)
        raise InputError(f"there is nothing to run; add datasets or one of {names}")
    plots = _plain(data.get("plots"))
    figures, taken = parse_figures(plots, sweeps, datasets), list[str]()
    for figure in figures:
        taken.append(file_name("plots", figure.name, taken) if figure.is_new else figure.name)
    return Config(folder.resolve(), options, sweeps, datasets, figures, plots)


def file_name(where: str, key: Any, taken: Collection[str]) -> str:
    name = str(key)
    if not _FILE_NAME.fullmatch(name):
        raise InputError(
            f"{where}: {name!r} cannot name a file; use up to 60 letters, digits and "
            "underscores, with spaces, dots and hyphens only inside"
        )
    if name.casefold() in map(str.casefold, taken):
        raise InputError(f"{where}: {name!r} is used twice, apart from case; rename one")
    return name


def _plain(value: Any) -> Any:
    """What a dict from Python holds, as a file would have given it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _plugin_paths(entries: Any, folder: Path) -> list[Path]:
    paths = []
    for entry in entries if isinstance(entries, list) else filter(None, [entries]):
        if not isinstance(entry, str):
            raise InputError("give a list of Python files, like [ridge.py]")
        path = folder / user_path(entry)
        if not path.is_file():
            raise InputError(f"there is no file {path}; give a path relative to the config file")
        paths.append(path.resolve())
    return list(dict.fromkeys(paths))


def _parse_sweep(key: Any, section: Any, registry: Registry, seed: int, folder: Path) -> Sweep:
    name, named = str(key), isinstance(section, Mapping) and "study" in section
    wanted = str(section["study"]) if named else name
    if (study := registry.find(wanted)) is None:
        if named:
            faults = [f"{name}.study: {unknown_key(wanted, registry.names, 'study', 'studies')}"]
        else:
            faults = [unknown_key(name, (*registry.names, *TOP_LEVEL_KEYS))]
        if isinstance(section, Mapping):
            faults.append("(a named sweep needs `study:`, and a study of your own `plugins:`)")
        raise InputError(" ".join([*faults, *registry.import_faults]))
    if name != wanted and (name in STUDY_NAMES or (study.place and name in registry.own)):
        raise InputError(f"{name}.study: {name} is the name of another study; rename this sweep")
    return parse_sweep(study, {} if section is None else section, seed, name, folder)


def _parse_datasets(entries: Any, folder: Path) -> dict[str, DatasetEntry]:
    if not isinstance(entries, dict | None):
        raise InputError("datasets: give each a name, like `meats: {path: meats.csv, inputs: …}`")
    datasets: dict[str, DatasetEntry] = {}
    for key, entry in sorted((entries or {}).items(), key=lambda item: str(item[0])):
        name = file_name("datasets", key, datasets)
        section = DatasetSection.parse(entry, f"datasets.{name}")
        try:
            datasets[name] = DatasetEntry(section, folder / user_path(section.path))
        except InputError as error:
            raise InputError(f"datasets.{name}.path: {error}") from None
    return datasets
