"""What it takes to repeat a run: the resolved config, the source and the installed versions."""

import json
import os
import platform
import shutil
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from learnbounds.config.reading import to_yaml
from learnbounds.store import layout
from learnbounds.store.inputs import Folders, reads_of
from learnbounds.store.products import has_digest, new_file
from learnbounds.store.shards import read_header
from learnbounds.store.simulations import Shards
from learnbounds.support import project

_REQUIREMENTS = f"{layout.PROVENANCE}/requirements.txt"
_INPUTS = f"{layout.PROVENANCE}/inputs.json"
_SOURCE = f"{layout.PROVENANCE}/source"


def provenance_files(plugins: Iterable[str]) -> list[str]:
    source = (f"{_SOURCE}/{name}" for name in project.source_files())
    own = (f"{layout.PROVENANCE}/{place}" for place in plugins)
    return [layout.RESOLVED_CONFIG, _REQUIREMENTS, f"{_SOURCE}/config.yaml", *source, *own]


def write_provenance(folder: Path, config: Mapping[str, Any], plugins: Mapping[str, str]) -> None:
    """`plugins` maps each place beside the resolved config to the user's file that goes there."""
    new_file(folder, layout.RESOLVED_CONFIG).write_text(to_yaml(config), encoding="utf-8")
    for place, file in plugins.items():
        shutil.copyfile(file, new_file(folder, f"{layout.PROVENANCE}/{place}"))
    # The copy beside the Snakefile makes this sweep the default one of the saved source.
    if "plugins" in config:
        config = {**config, "plugins": [f"../{place}" for place in config["plugins"]]}
    new_file(folder, f"{_SOURCE}/config.yaml").write_text(to_yaml(config), encoding="utf-8")
    new_file(folder, _REQUIREMENTS).write_text(_pinned_versions(), encoding="utf-8")
    for name, path in project.source_files().items():
        shutil.copyfile(path, new_file(folder, f"{_SOURCE}/{name}"))


def write_inputs(folder: Path, results: Path, sweeps: Mapping[str, tuple[Folders, Shards]]) -> None:
    """The digest of each file behind each sweep, and a copy of each module that a cell imported."""
    record: dict[str, dict[str, str | None]] = {}
    for sweep, (folders, shards) in sweeps.items():
        digests = record[sweep] = {}
        for name, changes in shards.items():
            header, changed = read_header(results / name), set(changes.reads)
            digests |= header.get("inputs", {})
            for axis, paths in header.get("paths", {}).items():
                digests |= {n: d for n, d in paths.items() if n not in changes.paths.get(axis, ())}
            for index, read in enumerate(reads_of(header)):
                if index not in changed and (read.kind, read.base) != ("optional", "plugin"):
                    digests[read.path], place = read.digest, folders.place_of(read)
                    if place.suffix == ".py" and has_digest(place, read.digest or ""):
                        parts = Path(os.path.relpath(place, folders.project)).parts
                        inside = Path(*(part.lstrip(".") or "outside" for part in parts))
                        shutil.copyfile(place, new_file(folder, f"{layout.PROVENANCE}/{inside}"))
    if record:
        new_file(folder, _INPUTS).write_text(json.dumps(record, indent=1, sort_keys=True))


def _pinned_versions() -> str:
    versions: dict[str, str] = {}
    for package in metadata.distributions():
        fields = package.metadata  # Each use of it parses the file again.
        if "Name" in fields and fields["Name"] != "learnbounds":
            versions.setdefault(fields["Name"].lower(), fields["Version"])
    pins = "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))
    system = f"{platform.system()} {platform.machine()}"
    return f"# Python {platform.python_version()} on {system}\n{pins}"
