"""Which of the paths that a study uses can be its inputs, and how a shard names them."""

import os
import re
import site
import sys
import tempfile
import traceback
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
import psutil

from learnbounds.store import layout
from learnbounds.store.reads.inputs import Folders, Kind, Read
from learnbounds.support import project
from learnbounds.support.caches import cache_folder
from learnbounds.support.child_site.sitecustomize import is_library
from learnbounds.support.fingerprint import PACKAGE_DIR

_SYSTEM = ("/proc", "/sys", "/var/run", "/var/cache", "/var/spool", "/var/lib/sss", "/System")
_LOCAL_FILE_SYSTEMS = ("ext", "xfs", "btrfs", "zfs", "tmpfs", "overlay", "rootfs")
# Where the system and a Python environment each keep their programs, under their prefix.
_SOFTWARE = ("bin", "sbin", "lib", "lib64", "libexec", "include", "etc", "ssl", "pyvenv.cfg")
# What libraries keep for their own speed or access. One that is not listed counts as an input,
# which can cost time but never a wrong result.
_CACHES = ("snakemake", "matplotlib", "fontconfig", "arviz", "torch_extensions", "torch/kernels")
_CACHE_VARIABLES = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "CUDA_CACHE_PATH",
)
_NO_INPUT = re.compile(
    r"""
    ^/dev(?!/shm/) | ^/dev/shm/sem\. | ^/run/(?!media/) | \.(cpython-\d+\.pyc | nbi | nbc)$
    | /share/(locale | fonts | fontconfig | zoneinfo | terminfo)(/|$)
    | (^|/)(__pycache__ | \.snakemake | \.nv | \.triton | \.pytensor | torchinductor_[^/]+)(/|$)
    | /(\.locks | \.ssh | \.aws | \.netrc | huggingface/(token | \.[^/]+) | tex\.cache)(/|$)
    | /fontlist-v[^/]+$ | /func_code\.py[^/]*$ | /[0-9a-f]{32}/(output\.pkl | metadata\.json)
    """,
    re.VERBOSE,
)


class InputPaths:
    """`code` are the files that the study's source hash covers."""

    def __init__(self, folders: Folders, code: Collection[str], is_on_node: bool) -> None:
        self._folders, self._is_on_node = folders, is_on_node
        # A traceback reads the source of whatever has called the study.
        self._code = {*code, *(f.f_code.co_filename for f, _ in traceback.walk_stack(None))}
        self._home, self._project = f"{Path.home()}/", f"{folders.project}/"
        source = b"".join(Path(file).read_bytes() for file in code)
        self._can_move = os.fsencode(self._project) not in source
        self._libraries = sorted(
            _prefixes(filter(is_library, sys.path)), reverse=True
        )  # Inner first.
        prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix} - {str(folders.project)}
        others: list[str | Path] = [
            *_SYSTEM,
            *(Path(prefix, name) for prefix in prefixes for name in _SOFTWARE),
            *(platformdirs.user_cache_path(name) for name in _CACHES),
            *filter(None, [cache_folder(), *map(os.environ.get, _CACHE_VARIABLES)]),
            *(PACKAGE_DIR, project.SCRIPTS),
            *(folders.results / name for name in (layout.WORK, layout.SHARDS, layout.LOGS)),
        ]
        # A variable may point a cache at a folder that holds much else, such as /tmp.
        wide = (folders.project, Path(tempfile.gettempdir()), platformdirs.user_cache_path())
        self._others = _prefixes(f for f in others if not any(w.is_relative_to(f) for w in wide))
        searched = (os.environ.get(name, "").split(":") for name in ("PATH", "LD_LIBRARY_PATH"))
        self._searched = _prefixes(f for path in searched for f in path if f.startswith("/"))
        self._published = _prefixes(folders.published)
        # Resolving a path looks at the folders above it, which differ once a project has moved.
        ends = [str(folders.working), str(folders.results), self._home, tempfile.gettempdir()]
        ends += [*code, sys.executable, site.getusersitepackages(), *sys.path, *self._others]
        self.on_the_way = {str(folder) for end in ends for folder in Path(end, "_").parents}

    def library_of(self, place: str) -> str | None:
        """The name under which an installed file lies, such as `numpy`. None for other files."""
        for folder in self._libraries:
            if place.startswith(folder):
                return place[len(folder) :].removeprefix("__pycache__/").partition("/")[0]
        return None

    def counts(self, place: str, is_content: bool) -> bool:
        """A run adds to its own results, so there only the content of a file counts."""
        if place in self._code or f"{place}/".startswith(self._others):
            return False
        if _NO_INPUT.search(place.removeprefix(self._project)):
            return False
        return is_content or not f"{place}/".startswith(self._published)

    def named(self, place: str, is_relative: bool, state: str | None, kind: Kind) -> list[Read]:
        """By where the study will look once the project has moved, and never by a home's name."""
        if is_relative:
            return [Read(os.path.relpath(place, self._folders.working), "working", state, kind)]
        beside = os.path.relpath(place, self._folders.plugin)
        is_in_project = f"{place}/".startswith(self._project)
        if is_in_project and self._can_move:
            return [Read(beside, "plugin", state, kind)]
        if state is None and f"{Path(place).parent}/" in self._searched:
            return []  # A program was sought there, along the PATH.
        is_at_home = place.startswith(self._home) and self._home != "//"
        name = f"~/{place.removeprefix(self._home)}" if is_at_home else place
        if self._is_on_node and not (is_at_home or is_in_project) and _is_local(place):
            return [Read(name, "working", state, "optional")] if kind == "file" else []
        reads = [Read(name, "working", state, kind)]
        if kind == "file" and (not is_at_home or self._project.startswith(self._home)):
            reads.append(Read(beside, "plugin", state, "optional"))  # As `../data` moves along.
        return reads


def _is_local(place: str) -> bool:
    """Whether it is on a disk of this machine's own, which other machines cannot see."""
    real = Path(place).resolve()
    mounts = (mount for mount in _mounts() if real.is_relative_to(mount.mountpoint))
    innermost = max(mounts, key=lambda mount: len(mount.mountpoint))
    return bool(innermost.fstype.startswith(_LOCAL_FILE_SYSTEMS))


@cache
def _mounts() -> list[Any]:
    return list(psutil.disk_partitions(all=True))


def _prefixes(folders: Iterable[str | Path]) -> tuple[str, ...]:
    """As given and with links resolved, each ending in a slash."""
    spellings = (spell(f) for f in folders for spell in (os.path.abspath, os.path.realpath))
    return tuple(dict.fromkeys(f"{folder}/" for folder in spellings))
