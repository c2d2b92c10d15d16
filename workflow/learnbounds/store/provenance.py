"""What it takes to repeat a run: the resolved config, the source and the installed versions."""

import json
import platform
import shutil
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from learnbounds.config.model import Config, place_in_project
from learnbounds.config.reading import to_yaml
from learnbounds.store import layout
from learnbounds.store.products import has_digest, new_file
from learnbounds.store.reads.inputs import Folders, Read, Shards, reads_of
from learnbounds.store.shards import read_header
from learnbounds.support import project
from learnbounds.support.fingerprint import file_digest
from learnbounds.support.home import with_tilde

_REQUIREMENTS = f"{layout.PROVENANCE}/requirements.txt"
INPUTS = f"{layout.PROVENANCE}/inputs.json"
MODULES = f"{layout.PROVENANCE}/modules.json"


def provenance_files(plugins: Iterable[str]) -> list[str]:
    """The names that `write_provenance` writes, given the places of the user's files."""
    source = (f"{layout.SOURCE}/{name}" for name in project.source_files())
    own = (f"{layout.PROVENANCE}/{place}" for place in plugins)
    return [layout.RESOLVED_CONFIG, _REQUIREMENTS, f"{layout.SOURCE}/config.yaml", *source, *own]


def write_provenance(folder: Path, config: Mapping[str, Any], plugins: Mapping[str, str]) -> None:
    """Save the config, the source and the versions.

    `plugins` maps each place beside the resolved config to the user's file that goes there.
    """
    new_file(folder, layout.RESOLVED_CONFIG).write_text(to_yaml(config), encoding="utf-8")
    for place, file in plugins.items():
        shutil.copyfile(file, new_file(folder, f"{layout.PROVENANCE}/{place}"))
    # The copy beside the Snakefile makes this sweep the default one of the saved source.
    if "plugins" in config:
        config = {**config, "plugins": [f"../{place}" for place in config["plugins"]]}
    new_file(folder, f"{layout.SOURCE}/config.yaml").write_text(to_yaml(config), encoding="utf-8")
    new_file(folder, _REQUIREMENTS).write_text(_pinned_versions(), encoding="utf-8")
    for name, path in project.source_files().items():
        shutil.copyfile(path, new_file(folder, f"{layout.SOURCE}/{name}"))


def outside_digests(config: Config) -> dict[str, dict[str, str]]:
    """For each sweep, the SHA-256 of each module that its plugin imports from outside."""
    return {
        name: {with_tilde(file): file_digest(Path(file)) for file in files}
        for name, files in config.outside_files().items()
        if files
    }


def write_inputs(
    folder: Path,
    results: Path,
    sweeps: Mapping[str, tuple[Folders, Shards]],
    project_folders: Mapping[Path, str],
    outside: Mapping[str, Mapping[str, str]],
) -> None:
    """Save the digest of each file behind each sweep, and the modules that cells imported late.

    A late import is copied if it lies in one of the config's `project_folders`, and is otherwise
    listed with the modules that are `outside`, as `outside_digests` gives them.
    """
    if not sweeps:
        return
    outside_modules: dict[str, str] = {}
    for modules in outside.values():
        outside_modules |= modules
    record = {}
    for sweep, (folders, shards) in sweeps.items():
        declared, reads = _files_behind(results, shards)
        digests: dict[str, str | None] = {**outside.get(sweep, {}), **declared}
        for read in reads:
            digests[read.path] = read.digest
            file = folders.place_of(read)
            if read.digest and file.suffix == ".py" and has_digest(file, read.digest):
                if place := place_in_project(file, project_folders):
                    shutil.copyfile(file, new_file(folder, f"{layout.PROVENANCE}/{place}"))
                else:
                    outside_modules[with_tilde(str(file.resolve()))] = read.digest
        record[sweep] = {_without_home(name): digest for name, digest in digests.items()}
    new_file(folder, INPUTS).write_text(json.dumps(record, indent=1, sort_keys=True))
    listing = json.dumps({"outside": outside_modules}, indent=1, sort_keys=True)
    new_file(folder, MODULES).write_text(listing)


def _files_behind(results: Path, shards: Shards) -> tuple[dict[str, str], list[Read]]:
    """The digests of the declared files, and the reads of content, that still hold."""
    declared: dict[str, str] = {}
    reads: list[Read] = []
    for name, changes in shards.items():
        header = read_header(results / name)
        declared |= header.get("inputs", {})
        for axis, digests in header.get("paths", {}).items():
            changed_paths = changes.paths.get(axis, ())
            declared |= {path: digests[path] for path in digests if path not in changed_paths}
        changed_reads = set(changes.reads)
        reads += [read for index, read in enumerate(reads_of(header)) if index not in changed_reads]
    return declared, [read for read in dict.fromkeys(reads) if _is_of_content(read)]


def _without_home(name: str) -> str:
    return with_tilde(name) if name.startswith("/") else name


def _is_of_content(read: Read) -> bool:
    """Whether its digest is a file's SHA-256, and it is not a second name for another read."""
    if read.kind == "optional":
        return read.base != "plugin"
    return read.kind in ("file", "new")


def own_files(names: Iterable[str]) -> list[str]:
    """The user's source files among published `names`, by their places in provenance/."""
    ours = (layout.RESOLVED_CONFIG, layout.MANIFEST, _REQUIREMENTS, INPUTS, MODULES)
    workflow = (f"{layout.SOURCE}/workflow/", *provenance_files(()))
    return sorted(
        name.removeprefix(f"{layout.PROVENANCE}/")
        for name in names
        if name.startswith(f"{layout.PROVENANCE}/") and not name.startswith((*ours, *workflow))
    )


def _pinned_versions() -> str:
    """A requirements file of all that is installed."""
    versions: dict[str, str] = {}
    for package in metadata.distributions():
        fields = package.metadata  # Each use of it parses the file again.
        if "Name" in fields and fields["Name"] != "learnbounds":
            versions.setdefault(fields["Name"].lower(), fields["Version"])
    pins = "".join(f"{name}=={version}\n" for name, version in sorted(versions.items()))
    system = f"{platform.system()} {platform.machine()}"
    return f"# Python {platform.python_version()} on {system}\n{pins}"
