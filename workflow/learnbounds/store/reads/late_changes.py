"""Finds an input that has changed during a run, before a cube is made from it."""

from collections.abc import Iterator
from pathlib import Path

from learnbounds.store.reads.inputs import (
    Changes,
    Files,
    Folders,
    Header,
    Read,
    Shards,
    declared_digests,
    reads_of,
)
from learnbounds.store.shards import read_header
from learnbounds.support.paths import user_path


def changed_input(folders: Folders, folder: Path, shards: Shards) -> str | None:
    """A file behind these shards that is no longer as the run found it, or None.

    The values of `Path` axes are relative to `folder`.
    """
    files = Files(folders)
    digests_now: dict[str, str] = {}
    for name, planned in shards.items():
        header = read_header(folders.results / name)
        if read := _changed_read(files, header, planned):
            return str(read)
        declared = header.get("inputs", {})
        digests_now |= declared_digests(declared.keys() - digests_now.keys(), folders.plugin)
        changed = [pattern for pattern in declared if digests_now[pattern] != declared[pattern]]
        changed += _changed_axis_values(files, folder, header, planned)
        if changed:
            return str(max(changed))
    return None


def _changed_read(files: Files, header: Header, planned: Changes) -> Read | None:
    """The first read that has changed, apart from those that the plan already knew of."""
    reads = reads_of(header)
    for index in sorted(set(files.changed_reads(header)) - set(planned.reads)):
        read = reads[index]
        # This job may be on another machine, whose folders outside the project differ.
        is_outside = read.path.startswith(("/", "~"))
        if read.kind == "file" or (read.kind != "new" and not is_outside):
            return read
    return None


def _changed_axis_values(
    files: Files, folder: Path, header: Header, planned: Changes
) -> Iterator[str]:
    for axis, digests in header.get("paths", {}).items():
        for path in digests.keys() - set(planned.paths.get(axis, ())):
            if files.has_changed(Read(str(folder / user_path(path)), "working", digests[path])):
                yield path
