"""The versions of the installed libraries, and which of them provide a worker's modules."""

import json
import re
import sys
from collections.abc import Collection, Mapping
from functools import cache
from importlib import metadata
from typing import Any

_COMMIT_DIGITS = 12
# The first part of each path in a library's list of files.
_TOP_LEVEL_NAME = re.compile(r"^\w+(?=[./]|$)", re.MULTILINE)


class LibraryVersions:
    """The versions that are installed for the process that made this object.

    Listing them all would add a sixth to an unchanged run, so each is looked up when it is asked
    for. Pickling does list them all, because the job that gets the copy may see other libraries.
    """

    def __init__(self, listed: Mapping[str, str] | None = None) -> None:
        self._listed = listed

    def of(self, library: str) -> str | None:
        """None if the library is not installed."""
        if self._listed is None:
            return _installed_version(library)
        return self._listed.get(_normalised(library))

    def __reduce__(self) -> tuple[Any, ...]:
        return LibraryVersions, (self._listed or _all_versions(),)


def providers(entries: Collection[str]) -> list[str]:
    """The libraries that own these files and folders, which lie directly in site-packages.

    learnbounds is left out, because its results are kept by their studies' `revision`.
    """
    # An underscore marks the hooks that every Python runs as it starts.
    names = {entry.partition(".")[0] for entry in entries if not entry.startswith("_")}
    modules = {name for name in names if name.isidentifier()}
    modules -= {*sys.stdlib_module_names, "learnbounds"}
    namesakes = {module for module in modules if _installed_version(module) is not None}
    found = {_normalised(module) for module in namesakes}
    if others := modules - namesakes:
        for library, its_modules in _modules_by_library():
            if not others.isdisjoint(its_modules) and "Name" in library.metadata:
                found.add(_normalised(library.name))
    return sorted(found)


@cache
def _installed_version(name: str) -> str | None:
    for library in metadata.distributions(name=name):
        return _version(library, library.metadata)
    return None


@cache
def _all_versions() -> dict[str, str]:
    versions: dict[str, str] = {}
    for library in metadata.distributions():
        fields = library.metadata  # Each use of it parses the file again.
        if "Name" in fields and (version := _version(library, fields)):
            versions.setdefault(_normalised(fields["Name"]), version)
    return versions


def _version(library: metadata.Distribution, fields: metadata.PackageMetadata) -> str | None:
    """What is installed from git keeps one version for many commits, so the commit is added."""
    if "Version" not in fields:  # An interrupted uninstall can leave an empty folder.
        return None
    origin = json.loads(library.read_text("direct_url.json") or "{}")
    if source := origin.get("vcs_info"):
        return f"{fields['Version']}+{source['commit_id'][:_COMMIT_DIGITS]}"
    return fields["Version"]


@cache
def _modules_by_library() -> list[tuple[metadata.Distribution, set[str]]]:
    """`metadata.packages_distributions` is five times slower, and misses a lone compiled module."""
    found = []
    for library in metadata.distributions():
        listings = (library.read_text(name) or "" for name in ("top_level.txt", "RECORD"))
        found.append((library, set(_TOP_LEVEL_NAME.findall("\n".join(listings)))))
    return found


def _normalised(name: str) -> str:
    """A library's name as shards record it, which is as in the name of a wheel."""
    return re.sub(r"[-_.]+", "_", name).lower()
