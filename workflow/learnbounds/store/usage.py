"""The record of the configs that have run in a results folder, which tells `gc` what to keep.

Each run, even an interrupted one, adds its config and working folder. The record is never archived,
and follows a project that is moved or copied with its results. `pipeline.needed` plans each
recorded config as it is today.
"""

import json
import os
import textwrap
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from learnbounds.config.model import TOP_LEVEL_KEYS, Config, Options, load_config, parse_config
from learnbounds.store import layout
from learnbounds.store.atomic import write_bytes
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import key_of

# These change how a run goes, and not which shards it needs.
_RUN_OPTIONS = Options.model_fields.keys() - {"seed"}


@dataclass(frozen=True)
class UsedConfig:
    """A config, and where it ran."""

    # The results folder, the working folder and the config's own folder, all absolute.
    results: str
    working: str
    folder: str
    # The config's file in `folder`, and the keys that replaced some of that file's. A config that
    # was a dict has no file, so the keys are all of it.
    file: str | None
    keys: dict[str, Any]
    is_mount_point: bool
    # The folders of shards that it last used.
    stages: list[str]
    # The modules that it imported from outside its project.
    outside_code: list[str]

    @classmethod
    def of(cls, config: Config, results: Path) -> Self:
        stages = set()
        for study in (sweep.study for sweep in config.sweeps.values()):
            if study.simulation:
                stages.add(study.name)
            else:
                stages.update(form.name for form in study.closed_forms)
        keys = config.overrides if config.file else _sweeps_of(config)
        keys = {key: value for key, value in keys.items() if key not in _RUN_OPTIONS}
        return cls(
            results=str(results.resolve()),
            working=str(Path.cwd()),
            folder=str(config.folder),
            file=config.file,
            keys=json.loads(json.dumps(keys, default=str)),
            is_mount_point=config.folder.is_mount(),
            stages=sorted(stages),
            outside_code=sorted(set().union(*config.outside_files().values())),
        )

    @property
    def id(self) -> str:
        return key_of(self.working, self.folder, self.file, self.keys)[:8]

    def __str__(self) -> str:
        if self.file is None:
            sweeps = {key: value for key, value in self.keys.items() if key not in TOP_LEVEL_KEYS}
            return f"a dict {textwrap.shorten(str(sweeps), 80)}, run in {self.working}"
        overridden = f" with --config {', '.join(self.keys)}" if self.keys else ""
        return f"{Path(self.folder, self.file)}{overridden}"

    def has_file(self) -> bool:
        return self.file is not None and os.path.lexists(Path(self.folder, self.file))

    def is_deleted(self) -> bool:
        """Whether its file is known to be gone. A missing folder may only be unmounted."""
        folder = Path(self.folder)
        if self.file is None or not os.access(folder, os.R_OK | os.X_OK):
            return False
        is_unmounted = self.is_mount_point and not folder.is_mount()
        return not self.has_file() and not is_unmounted

    def moved_with(self, results: Path) -> Self:
        """Where it would be if it had moved along with its results, which are now at `results`."""

        def moved(path: str) -> str:
            return os.path.normpath(results / os.path.relpath(path, self.results))

        return replace(
            self, results=str(results), working=moved(self.working), folder=moved(self.folder)
        )

    def load(self) -> Config:
        """The config as it is today. This imports its plugins, and enters its working folder."""
        os.chdir(self.working)
        if self.file is None:
            config = parse_config(self.keys, Path(self.folder))
        else:
            config = load_config(Path(self.folder, self.file), self.keys)
        imported = {file for sweep in config.sweeps.values() for file in sweep.study.files}
        for file in self.outside_code:
            # Under another PYTHONPATH the same config is another study, with other shards.
            if file not in imported and Path(file).exists():
                raise InputError(f"it last ran with {file}, which it does not import here")
        return config


def _sweeps_of(config: Config) -> dict[str, Any]:
    """The keys that decide a config's shards, with the plugins where they really are."""
    keys = {key: value for key, value in config.resolved().items() if key in config.sweeps}
    plugins = [
        str(file.relative_to(config.folder) if file.is_relative_to(config.folder) else file)
        for file in config.plugins()
    ]
    return {"seed": config.options.seed, "plugins": plugins, **keys}


@dataclass(frozen=True)
class Usage:
    """A folder's record. `unrecorded` shards are older than it, so any config may need them."""

    configs: list[UsedConfig]
    unrecorded: list[str]

    @classmethod
    def read(cls, results: Path) -> Self:
        try:
            stored = json.loads((results / layout.USAGE).read_bytes())
            return cls([UsedConfig(**fields) for fields in stored["configs"]], stored["unrecorded"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            shards = layout.hashed(results, layout.shard("*", "*"))
            return cls([], [path.relative_to(results).as_posix() for path in shards])

    def write(self, results: Path) -> None:
        """Save the record. The caller holds the folder's lock."""
        write_bytes(results / layout.USAGE, json.dumps(asdict(self), indent=1).encode())

    def located(self, results: Path) -> list[UsedConfig]:
        """The configs where they are today, if the folder has been moved or copied."""
        results = results.resolve()
        found = {}
        elsewhere = [used for used in self.configs if used.results != str(results)]
        # A config file in its old place beside the results shows that the project came along.
        came_along = {used.results for used in elsewhere if used.moved_with(results).has_file()}
        for used in self.configs:
            moved = used.moved_with(results)
            if used.results not in came_along or not os.access(moved.folder, os.F_OK):
                found[used.id] = used
                continue
            if not os.access(moved.working, os.F_OK):
                moved = replace(moved, working=used.working)
            found[moved.id] = moved
            # The original of a copied project has results of its own, and needs nothing here.
            is_copy = os.access(used.results, os.F_OK) and not results.samefile(used.results)
            if used.has_file() and not is_copy:
                found[used.id] = used
        return list(found.values())


def record_use(config: Config, results: Path) -> None:
    """Add a config to the folder's record. The caller holds the lock."""
    usage = Usage.read(results)
    used = UsedConfig.of(config, results)
    configs = {other.id: other for other in usage.located(results)} | {used.id: used}
    if list(configs.values()) != usage.configs:
        replace(usage, configs=list(configs.values())).write(results)
