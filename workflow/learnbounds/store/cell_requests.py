"""What a worker is asked to compute."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store.reads.environment import Environment
from learnbounds.store.reads.inputs import Folders, Inputs
from learnbounds.support.paths import user_path


@dataclass(frozen=True)
class CellRequest:
    """Rows to compute, with the study as it was when the run was planned."""

    # The arguments of `load_study`.
    address: tuple[str, str | None]
    # The study's source hash, and the user's files that it covers.
    source: str
    code: tuple[str, ...]
    # The axis of which one call computes many values, if there is one.
    along: str | None
    folders: Folders
    # The values of `Path` axes are relative to `folder`. `paths` has their digests, axis by axis.
    folder: Path
    paths: Mapping[str, Mapping[str, str]]
    # The settings, which are the same in every row.
    arguments: Mapping[str, Any]
    rows: CellTable
    # None for a built-in study.
    environment: Environment | None

    @property
    def study(self) -> str:
        name, _plugin = self.address
        return name

    def files_of_row(self, row: int) -> dict[str, str]:
        """The planned digest of each file that a row's `Path` axes name, by its whole path."""
        files = {}
        for axis, digests in self.paths.items():
            if name := self.rows[axis].item(row):
                files[os.path.normpath(self.folder / user_path(name))] = digests[name]
        return files


def request_for(
    sweep: Sweep, inputs: Inputs, rows: CellTable, arguments: Mapping[str, Any]
) -> CellRequest:
    paths = {}
    for axis in sweep.folders:
        digests = inputs.paths(sweep, axis)
        names = sorted(set(rows[axis].tolist()) - {None})
        paths[axis] = {name: digests[name] for name in names}
    study = sweep.study
    return CellRequest(
        address=study.address,
        source=study.source,
        code=study.files,
        along=sweep.simulation.along,
        folders=inputs.folders,
        folder=sweep.folder,
        paths=paths,
        arguments=arguments,
        rows=rows,
        environment=inputs.environment if study.files else None,
    )
