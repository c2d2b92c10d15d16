"""Finds an input that has changed during a run, before a cube is made from it."""

from pathlib import Path

from learnbounds.store.reads.inputs import Files, Folders, Read, declared_digests, reads_of
from learnbounds.store.shards import read_header
from learnbounds.store.simulations import Shards
from learnbounds.support.paths import user_path


def changed_input(folders: Folders, folder: Path, shards: Shards) -> str | None:
    """A file behind these shards that is no longer as the run found it.

    The values of `Path` axes are relative to `folder`.
    """
    files, digests_now = Files(folders), dict[str, str]()
    for name, planned in shards.items():
        header = read_header(folders.results / name)
        reads = reads_of(header)
        for index in sorted({*files.changed_reads(header)} - {*planned.reads}):
            read = reads[index]
            # This job may be on a machine whose other folders differ.
            if read.kind == "file" or (read.kind != "new" and read.path[0] not in "/~"):
                return str(read)
        declared = header.get("inputs", {})
        digests_now |= declared_digests(declared.keys() - digests_now.keys(), folders.plugin)
        changed = [pattern for pattern in declared if digests_now[pattern] != declared[pattern]]
        for axis, digests in header.get("paths", {}).items():
            for path in digests.keys() - {*planned.paths.get(axis, ())}:
                own_file = Read(str(folder / user_path(path)), "working", digests[path])
                if files.has_changed(own_file):
                    changed.append(path)
        if changed:
            return str(max(changed))
    return None
