"""The studies that a config may name, and how a job finds its study and its sweep again."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.built_in import STUDY_NAMES, load_built_in
from learnbounds.engine.discovery.plugins import installed_origins, load_plugin
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.errors import InputError


class Registry:
    """The built-in studies, those of the plugin `files`, and those of installed packages.

    The files are imported at once, so a faulty plugin is refused even if no sweep uses it.
    Installed packages are imported only if there are such files, or if a name is not built in.
    One that fails to import matters only if a config needs it, so its error is kept in
    `import_faults`.
    """

    def __init__(self, files: Sequence[Path] = ()) -> None:
        self._files = files
        self.import_faults: list[str] = []
        self._own = self._load_own() if files else None

    @property
    def own(self) -> dict[str, Study]:
        """The user's own studies by name, which are all those that are not built in."""
        if self._own is None:
            self._own = self._load_own()
        return self._own

    @property
    def names(self) -> list[str]:
        return [*STUDY_NAMES, *self.own]

    def find(self, name: str) -> Study | None:
        return load_study(name) if name in STUDY_NAMES else self.own.get(name)

    def _load_own(self) -> dict[str, Study]:
        studies = [study for path in self._files for study in load_plugin(str(path))]
        for origin in installed_origins():
            try:
                studies += load_plugin(origin)
            except InputError as error:
                self.import_faults.append(str(error))
        return _by_unique_name(studies)


def load_study(name: str, place: str | None = None) -> Study:
    """Load the study that has this `Study.address`."""
    candidates = _plugin_studies(place) if place else [load_built_in(name)]
    for study in candidates:
        if study.name == name:
            return study
    raise InputError(f"{place} no longer defines the study {name}; run again")


def sweep_spec(sweep: Sweep) -> dict[str, Any]:
    """The arguments with which `load_sweep` rebuilds the sweep in another process."""
    return {
        "name": sweep.name,
        "study": sweep.study.address,
        "section": sweep.section,
        "seed": sweep.grid.values["seed"].item(0),
    }


def load_sweep(name: str, study: Sequence[Any], section: Mapping[str, Any], seed: int) -> Sweep:
    return parse_sweep(load_study(*study), section, seed, name)


@cache
def _plugin_studies(origin: str) -> list[Study]:
    return load_plugin(origin)


def _by_unique_name(studies: Sequence[Study]) -> dict[str, Study]:
    """Refuse two studies whose names differ at most in case. The same study may come twice."""
    by_folded_name: dict[str, Study] = {}
    for study in studies:
        folded = study.name.casefold()
        if folded in STUDY_NAMES:
            raise InputError(
                f"{study.place}: {study.name} is a built-in study; rename the function"
            )
        first = by_folded_name.setdefault(folded, study)
        if first.name != study.name or first.source != study.source:
            raise InputError(
                f"{study.place}: {study.name} is also a study of {first.place}; rename one"
            )
    return {study.name: study for study in by_folded_name.values()}
