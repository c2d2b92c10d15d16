"""The studies that a config may name: built in, from its plugins, or installed."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.built_in import (
    STUDY_NAMES,
    load_built_in,
)
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.errors import InputError


class Registry:
    """Installed packages are imported only when a config has plugins or names an unknown study."""

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._files = files
        self.import_faults: list[str] = []
        if files:
            self.own  # noqa: B018 - A fault in a plugin is refused even if no sweep uses it.

    @property
    def names(self) -> list[str]:
        return [*STUDY_NAMES, *self.own]

    def find(self, name: str) -> Study | None:
        return load_study(name) if name in STUDY_NAMES else self.own.get(name)

    @cached_property
    def own(self) -> dict[str, Study]:
        from learnbounds.engine.discovery.plugins import installed_origins, load_plugin

        studies = [study for path in self._files for study in load_plugin(str(path))]
        for origin in installed_origins():
            try:
                studies += load_plugin(origin)
            except InputError as error:  # It matters only if the config needs that package.
                self.import_faults.append(str(error))
        found: dict[str, Study] = {}
        for study in studies:
            if study.name.casefold() in STUDY_NAMES:
                raise InputError(
                    f"{study.place}: {study.name} is a built-in study; rename the function"
                )
            first = found.setdefault(study.name.casefold(), study)
            if (first.name, first.source) != (study.name, study.source):
                raise InputError(
                    f"{study.place}: {study.name} is also a study of {first.place}; rename one"
                )
        return {study.name: study for study in found.values()}


def load_study(name: str, place: str | None = None) -> Study:
    """The study at an address. It is imported by name, so that no hash takes in another's."""
    for study in _plugin_studies(place) if place else [load_built_in(name)]:
        if study.name == name:
            return study
    raise InputError(f"{place} no longer defines the study {name}; run again")


@cache
def _plugin_studies(origin: str) -> list[Study]:
    from learnbounds.engine.discovery.plugins import load_plugin

    return load_plugin(origin)


def sweep_spec(sweep: Sweep) -> dict[str, Any]:
    """What `load_sweep` needs to rebuild the sweep in another process."""
    seed = sweep.grid.values["seed"].item(0)
    return {
        "name": sweep.name,
        "study": sweep.study.address,
        "section": sweep.section,
        "seed": seed,
    }


def load_sweep(name: str, study: Sequence[Any], section: Mapping[str, Any], seed: int) -> Sweep:
    return parse_sweep(load_study(*study), section, seed, name)
