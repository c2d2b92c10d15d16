"""Finds the workflow's files, in a checkout or in an installed copy."""

import os
from pathlib import Path

from learnbounds.support.fingerprint import PACKAGE_DIR
from learnbounds.support.host import THREAD_VARIABLES

# An installed copy carries the files of a checkout in this folder.
_BUNDLED = PACKAGE_DIR / "_project"
ROOT = _BUNDLED if _BUNDLED.is_dir() else PACKAGE_DIR.parents[1]

SNAKEFILE = ROOT / "Snakefile"
FIRST_SNAKEFILE = ROOT / "workflow" / "rules" / "first.smk"
DEFAULT_CONFIG = ROOT / "config.yaml"
SCRIPTS = ROOT / "workflow" / "scripts"
BASE_PROFILE = ROOT / "profiles" / "default"
SLURM_PROFILE = ROOT / "workflow" / "profiles" / "slurm"

_TOP_LEVEL = (
    "Snakefile",
    "Makefile",
    "pyproject.toml",
    "uv.lock",
    "README.md",
    "LICENSE",
    "CITATION.cff",
)
_FOLDERS = (
    "envs",
    "profiles",
    "workflow/rules",
    "workflow/scripts",
    "workflow/profiles",
    "workflow/report",
)
_SUFFIXES = (".py", ".pyi", ".smk", ".yaml", ".rst", ".html", ".css", ".js", ".typed")


def source_files() -> dict[str, Path]:
    """The files of a checkout that can be installed and run, by their place in it."""
    files = {name: ROOT / name for name in _TOP_LEVEL if (ROOT / name).is_file()}
    folders = {name: ROOT / name for name in _FOLDERS} | {"workflow/learnbounds": PACKAGE_DIR}
    for name, folder in folders.items():
        for path in sorted(folder.rglob("*")):
            place = path.relative_to(folder)
            is_hidden = any(part.startswith(".") or part == _BUNDLED.name for part in place.parts)
            if path.suffix in _SUFFIXES and not is_hidden:
                files[f"{name}/{place.as_posix()}"] = path
    return files


def snakefile() -> str:
    """The path of the workflow's Snakefile, to `include` or to use as a `module` in your own.

    A module's `config:` is a whole learnbounds config, and may name its folder as `results`. Give
    two modules two folders, and ask for their cubes by the module's name, as in `bounds.cube(...)`.
    With `include:`, the config is read as plain Snakemake reads it, or from your `configfile:` if
    that has a sweep.
    """
    return str(SNAKEFILE)


def child_environment() -> dict[str, str]:
    """An environment in which a new Python finds this copy of the library, and has one thread."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1")
    if _BUNDLED.is_dir():
        return environment
    paths = filter(None, (str(PACKAGE_DIR.parent), os.environ.get("PYTHONPATH")))
    return environment | {"PYTHONPATH": os.pathsep.join(paths)}
