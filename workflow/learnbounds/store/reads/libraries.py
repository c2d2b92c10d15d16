"""The installed libraries, and which of them provide the modules that a worker has loaded."""

import json
import re
import sys
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Library(NamedTuple):
    version: str
    folder: Path


@cache
def installed_libraries() -> dict[str, Library]:
    """By the names of their folders, since `importlib.metadata` would slow every run."""
    found = {}
    for folder in (f for entry in sys.path[::-1] for f in Path(entry).glob("*-*.*-info")):
        name, version = folder.stem.split("-")[:2]
        # What is installed from git keeps one version for many commits.
        if (origin := folder / "direct_url.json").is_file() and (
            source := json.loads(origin.read_bytes()).get("vcs_info")
        ):
            version += f"+{source['commit_id'][:12]}"
        found[name.lower()] = Library(version, folder)
    return found


def providers(installed: Collection[str]) -> list[str]:
    """The libraries that own these files and folders. Ours keeps its results by `revision`."""
    # A dash marks metadata, and an underscore the hooks that every Python runs as it starts.
    modules = {name.partition(".")[0] for name in installed if not name.startswith("_")}
    modules = {m for m in modules - sys.stdlib_module_names if m.isidentifier()} - {"learnbounds"}
    found = modules & installed_libraries().keys()
    if rest := modules - found:
        found |= {name for name in installed_libraries() if not rest.isdisjoint(_modules_of(name))}
    return sorted(found)


@cache
def _modules_of(library: str) -> set[str]:
    listings = (
        installed_libraries()[library].folder / name for name in ("top_level.txt", "RECORD")
    )
    text = "\n".join(path.read_text(encoding="utf-8") for path in listings if path.is_file())
    return set(re.findall(r"^\w+(?=[./]|$)", text, re.MULTILINE))
