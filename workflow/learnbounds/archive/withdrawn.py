"""Keeps cells that a built-in study has withdrawn out of a new archive."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from learnbounds.engine.cubes.lookup import section_of
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store import layout
from learnbounds.store.coverage import Coverage, usable_rows
from learnbounds.store.opening import opened
from learnbounds.store.reads.inputs import Changes
from learnbounds.store.shards import Shard, read_header
from learnbounds.support.errors import InputError


def refuse_withdrawn(results: Path, manifest: Mapping[str, Any]) -> None:
    """Refuse a published cube that its shards no longer cover once withdrawn rows are left out."""
    paths = [results / name for name in manifest["shards"]]
    for study in map(load_study, {path.parent.name for path in paths} & set(STUDY_NAMES)):
        if not (study.simulation and study.simulation.withdrawn):
            continue
        stored = [(Shard(p), read_header(p)) for p in paths if p.parent.name == study.name]
        for sweep in _published_sweeps(study, results, manifest):
            coverage = Coverage(sweep)
            for shard, header in stored:
                _, rows = usable_rows(study, shard, header, Changes())
                coverage.take(rows, header["arguments"])
            if coverage.missing.any():
                raise InputError(
                    f"{results / layout.cube(sweep.name)} has cells that this release has "
                    "withdrawn; `learnbounds run` computes them again"
                )


def _published_sweeps(study: Study, results: Path, manifest: Mapping[str, Any]) -> Iterator[Sweep]:
    for file in manifest["files"]:
        name = PurePosixPath(file).stem
        if file == layout.cube(name):
            with opened({name: results / file}) as cubes:
                cube = cubes[name]
                if cube.attrs["study"] == study.name:
                    yield parse_sweep(study, section_of(cube), int(cube.attrs.get("seed", 0)), name)
