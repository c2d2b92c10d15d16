"""Chooses the files of an archive, with no code from outside the project, credential or home path.

The user's plugins are packed. So are the modules that a study imports from the config's folder, or
from the folder of a plugin that lies elsewhere. Only a SHA-256 is kept of any other module, of an
installed plugin, and of a file that is named with `--leave-out`. `provenance/modules.json` lists
them all. The data that cells read have their SHA-256 in `provenance/inputs.json`.

The config, the text in stored cells and each packed file of the user's are scanned for credentials.
If there is one, no archive is written. The error says where it is, and never what it is.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from learnbounds.archive import credentials, earlier, home
from learnbounds.archive.reading import HOME_HIDDEN
from learnbounds.config.plain_yaml import parse_yaml
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.store import layout
from learnbounds.store.products import new_file
from learnbounds.store.provenance import INPUTS, MODULES, own_files
from learnbounds.store.reads.inputs import reads_of
from learnbounds.store.shards import Shard, read_header
from learnbounds.support.errors import InputError
from learnbounds.support.fingerprint import file_digest
from learnbounds.support.wording import counted

_CONFIG = "config.yaml"
_IF_NO_CREDENTIAL = f"If it is no credential, use `learnbounds archive OUT.zip --allow {_CONFIG}`"
# The summary names this many of the data files.
_SHOWN_DATA_FILES = 3


@dataclass(frozen=True)
class Contents:
    """What an archive will hold.

    `files` has the file to pack under each name, and `with_home` the names of those in which the
    home folder was replaced. `packed` and `left_out` are the user's own files, by their names in
    provenance/. `data_files` are those that the cells read, which are never packed.
    """

    files: dict[str, Path]
    packed: list[str]
    left_out: list[str]
    with_home: list[str]
    data_files: list[str]

    def summary(self) -> str:
        lines = ["Packed these files of yours:", *(f"  {name}" for name in (_CONFIG, *self.packed))]
        if self.left_out:
            lines += ["Kept only the SHA-256 of these:", *(f"  {name}" for name in self.left_out)]
        if self.data_files:
            names = self.data_files[:_SHOWN_DATA_FILES]
            if len(names) < len(self.data_files):
                names.append("...")
            lines.append(
                f"Left out {counted(len(self.data_files), 'data file')} that the cells read: "
                f"{', '.join(names)} ({INPUTS} has the SHA-256 of each)."
            )
        if self.with_home:
            lines.append(
                f"Your home folder is written as {home.MARKER}. `learnbounds restore` puts in the "
                "home of whoever runs it."
            )
        return "\n".join(lines)


def choose_contents(
    results: Path,
    manifest: Mapping[str, Any],
    scratch: Path,
    leave_out: Collection[str] = (),
    allow: Collection[str] = (),
) -> Contents:
    """Choose the files to pack. Those that differ from the published ones are put in `scratch`."""
    config = {}
    if layout.RESOLVED_CONFIG in manifest["files"]:
        config = parse_yaml((results / layout.RESOLVED_CONFIG).read_text(encoding="utf-8"))
    own = own_files(manifest["files"])
    _check_names("--leave-out", leave_out, own)
    _check_names("--allow", allow, [_CONFIG, *own])
    is_earlier = MODULES not in manifest["files"]
    old = earlier.EarlierLayout(config if is_earlier else {})
    files = {name: results / name for name in (*manifest["files"], *manifest["shards"])}
    modules: dict[str, Any] = {"outside": {}, "left_out": {}}
    if not is_earlier:
        modules |= json.loads(files[MODULES].read_bytes())
    packed = []
    for name in own:
        file = files.pop(f"{layout.PROVENANCE}/{name}")
        if is_earlier and old.is_outside(name):
            modules["outside"][earlier.outside_name(name)] = file_digest(file)
        elif name in leave_out:
            modules["left_out"][old.shortened(name)] = file_digest(file)
        else:
            packed.append(name)
            files[f"{layout.PROVENANCE}/{old.shortened(name)}"] = file
    _refuse_credentials(results, manifest, config, packed, allow)
    packed = [old.shortened(name) for name in packed]
    left_out = [*modules["outside"], *modules["left_out"]]
    if own:
        files[MODULES] = _json_file(scratch / "listed", MODULES, modules | {"packed": packed})

    hidden = _copies_without_home(files, old, scratch / "hidden")
    with_home = list(hidden)
    if is_earlier:
        earlier.refuse_figures(results, files, with_home)
    files |= hidden
    listing = _updated_manifest(manifest, files, with_home)
    files[layout.MANIFEST] = _json_file(scratch / "listed", layout.MANIFEST, listing)
    return Contents(files, packed, left_out, with_home, _data_files(files))


def _data_files(files: Mapping[str, Path]) -> list[str]:
    """The files that the cells read, without Python modules and those that were not found."""
    if INPUTS not in files:
        return []
    by_sweep = json.loads(files[INPUTS].read_bytes())
    found = {name for digests in by_sweep.values() for name, digest in digests.items() if digest}
    return sorted(name for name in found if not name.endswith(".py"))


def _copies_without_home(
    files: Mapping[str, Path], old: earlier.EarlierLayout, folder: Path
) -> dict[str, Path]:
    """Copy each file that names the home folder into `folder`, with a marker in its place."""
    hide = home.hiding()
    copies = {}
    for name in filter(_may_name_home, files):
        if home.rewrite(files[name], folder / name, lambda text: hide(old.shortened(text))):
            copies[name] = folder / name
    return copies


def _updated_manifest(
    manifest: Mapping[str, Any], files: Mapping[str, Path], with_home: list[str]
) -> dict[str, Any]:
    """Return the results folder's manifest with the digests of the files that are really packed."""
    shards = set(manifest["shards"])
    digests = {name: file_digest(path) for name, path in files.items() if name not in shards}
    listing = {**manifest, "files": digests}
    if with_home:
        listing[HOME_HIDDEN] = with_home
    return listing


def _check_names(option: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            choices = f"give one of {', '.join(known)}" if known else "there is none, so remove it"
            raise InputError(f"{option}: {name} is not among your files that it takes; {choices}")


def _refuse_credentials(
    results: Path,
    manifest: Mapping[str, Any],
    config: Mapping[str, Any],
    own: Collection[str],
    allow: Collection[str],
) -> None:
    if _CONFIG not in allow:
        if found := next(credentials.in_data(config), None):
            raise InputError(
                f"the config's {found.place} seems to hold a credential ({found.kind}), which "
                "the cubes, shards and report repeat. Have the study read it from an environment "
                f"variable, and run again. {_IF_NO_CREDENTIAL}"
            )
        if found := next(_in_stored_rows(results, manifest["shards"]), None):
            raise InputError(
                f"stored cells seem to hold a credential in {found.place} ({found.kind}). Once it "
                "is in no axis's value and in no path that the study opens, replace the cells with "
                f"`learnbounds run --recompute SWEEP`. {_IF_NO_CREDENTIAL}"
            )
    faults = {}
    for name in own:
        if name in allow:
            continue
        source = (results / layout.PROVENANCE / name).read_text("utf-8", errors="replace")
        if first := next(credentials.in_source(source), None):
            faults[name] = f"{name}, {first.place} ({first.kind})"
    if faults:
        options = " ".join(f"--leave-out {shlex.quote(name)}" for name in faults)
        raise InputError(
            f"there seems to be a credential in {' and in '.join(faults.values())}, so nothing was "
            f"packed. Leave it out with `learnbounds archive OUT.zip {options}`, or remove the "
            "credential and run again. For a false alarm, use --allow in place of --leave-out"
        )


def _in_stored_rows(results: Path, shards: Collection[str]) -> Iterator[credentials.Credential]:
    """Scan the axes' values and the recorded paths in the shards of the user's studies.

    Scanning the config is not enough, since a shard may hold cells that the config no longer has.
    """
    texts = defaultdict[tuple[str, str], set[str]](set)
    for name in shards:
        path = results / name
        study = path.parent.name
        if study in STUDY_NAMES:
            continue
        for axis, column in Shard(path).coordinates.items():
            if column.dtype.kind in "UO":
                texts[study, axis] |= {v for v in column.ravel().tolist() if isinstance(v, str)}
        # A library may test whether an address is a file, which leaves it with single slashes.
        addresses = (read.path for read in reads_of(read_header(path)) if ":/" in read.path)
        texts[study, "reads"] |= {re.sub(":/+", "://", address) for address in addresses}
    for keys, values in texts.items():
        yield from credentials.in_data(sorted(values), *keys)


def _may_name_home(name: str) -> bool:
    """Figures are drawn without it, and the workflow's source has none of the user's text."""
    if name.startswith("plots/"):
        return False
    return not name.startswith(f"{layout.SOURCE}/") or name == f"{layout.SOURCE}/{_CONFIG}"


def _json_file(folder: Path, name: str, data: Any) -> Path:
    path = new_file(folder, name)
    path.write_text(json.dumps(data, indent=1), encoding="utf-8")
    return path
