"""Which of the paths that a study uses can be its inputs, and how a shard names them.

Every path counts, and so do data and model weights in a cache folder, except these:

- the caches of Python, Numba, Matplotlib, joblib, PyTorch, JAX and CUDA;
- files of credentials, such as ~/.netrc;
- installed libraries, which count by their versions;
- the system's programs and settings, in /etc and in the bin and lib folders of /usr and of Python.

On a cluster, a file on a node's own disk counts only where it can be seen.
"""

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
_NEVER_AN_INPUT = re.compile(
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
    """Judges and names paths. A `place` is an absolute path.

    `code` are the files that the study's source hash covers. A job `is_on_node` if it runs on
    another machine than the command that started the run.
    """

    def __init__(self, folders: Folders, code: Collection[str], is_on_node: bool) -> None:
        self._folders = folders
        self._is_on_node = is_on_node
        # A traceback reads the source of whatever has called the study.
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(None))
        self._code = {*code, *callers}
        self._home = f"{Path.home()}/"
        self._project = f"{folders.project}/"
        # Code that spells out its project's path goes on reading there after a move.
        source = b"".join(Path(file).read_bytes() for file in code)
        self._can_move = os.fsencode(self._project) not in source
        # In reverse order, an inner folder comes before the one that holds it.
        self._libraries = sorted(_prefixes(filter(is_library, sys.path)), reverse=True)
        self._ignored = _prefixes(_ignored_folders(folders))
        self._searched = _prefixes(_search_path())
        self._published = _prefixes(folders.published)
        # Resolving a path looks at the folders above it, which differ once a project has moved.
        usual = [str(folders.working), str(folders.results), self._home, tempfile.gettempdir()]
        python = [sys.executable, site.getusersitepackages(), *sys.path]
        self.on_the_way = folders_along([*usual, *code, *python, *self._ignored])

    def library_of(self, place: str) -> str | None:
        """The name under which an installed file lies, such as `numpy`. None for other files."""
        for folder in self._libraries:
            if place.startswith(folder):
                inner = place.removeprefix(folder).removeprefix("__pycache__/")
                return inner.partition("/")[0]
        return None

    def counts(self, place: str, is_content: bool) -> bool:
        """Whether a use of this path can make it an input."""
        if place in self._code or f"{place}/".startswith(self._ignored):
            return False
        if _NEVER_AN_INPUT.search(place.removeprefix(self._project)):
            return False
        # A run adds to its own results, so there only the content of a file counts.
        return is_content or not f"{place}/".startswith(self._published)

    def named(self, place: str, is_relative: bool, state: str | None, kind: Kind) -> list[Read]:
        """The reads to record for a path: none, one, or two if it is unclear how it would move.

        A path is named by where the study will look once the project has moved, and never by the
        name of a home folder.
        """
        if is_relative:
            return [Read(os.path.relpath(place, self._folders.working), "working", state, kind)]
        from_plugin = os.path.relpath(place, self._folders.plugin)
        is_in_project = f"{place}/".startswith(self._project)
        if is_in_project and self._can_move:
            return [Read(from_plugin, "plugin", state, kind)]
        if state is None and f"{Path(place).parent}/" in self._searched:
            return []  # A program was sought there, along the PATH.
        is_at_home = place.startswith(self._home) and self._home != "//"
        name = f"~/{place.removeprefix(self._home)}" if is_at_home else place
        if self._is_on_node and not (is_at_home or is_in_project) and _is_local(place):
            return [Read(name, "working", state, "optional")] if kind == "file" else []
        reads = [Read(name, "working", state, kind)]
        if kind == "file" and (not is_at_home or self._project.startswith(self._home)):
            # The study may have reached it as `../data`, which moves along with the project.
            reads.append(Read(from_plugin, "plugin", state, "optional"))
        return reads


def folders_along(paths: Iterable[str]) -> set[str]:
    """These paths, and every folder above them."""
    return {str(folder) for path in map(Path, paths) for folder in (path, *path.parents)}


def _ignored_folders(folders: Folders) -> list[str | Path]:
    """The folders of the system, of caches and of learnbounds itself."""
    installations = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    installations.discard(str(folders.project))
    ignored: list[str | Path] = [
        *_SYSTEM,
        *(Path(prefix, name) for prefix in installations for name in _SOFTWARE),
        *(platformdirs.user_cache_path(name) for name in _CACHES),
        *filter(None, [cache_folder(), *map(os.environ.get, _CACHE_VARIABLES)]),
        PACKAGE_DIR,
        project.SCRIPTS,
        *(folders.results / name for name in (layout.WORK, layout.SHARDS, layout.LOGS)),
    ]
    # A variable may point a cache at a folder that holds much else, such as the temporary folder.
    shared = (folders.project, Path(tempfile.gettempdir()), platformdirs.user_cache_path())
    return [folder for folder in ignored if not any(path.is_relative_to(folder) for path in shared)]


def _search_path() -> list[str]:
    """The folders in which programs and shared libraries are sought."""
    joined = ":".join(os.environ.get(name, "") for name in ("PATH", "LD_LIBRARY_PATH"))
    return [folder for folder in joined.split(":") if folder.startswith("/")]


def _is_local(place: str) -> bool:
    """Whether a path is on a disk of this machine's own, which other machines cannot see."""
    real = Path(place).resolve()
    mounts = (mount for mount in _mounts() if real.is_relative_to(mount.mountpoint))
    innermost = max(mounts, key=lambda mount: len(mount.mountpoint))
    return bool(innermost.fstype.startswith(_LOCAL_FILE_SYSTEMS))


@cache
def _mounts() -> list[Any]:
    return list(psutil.disk_partitions(all=True))


def _prefixes(folders: Iterable[str | Path]) -> tuple[str, ...]:
    """Each folder as given and with links resolved, ending in a slash."""
    prefixes = []
    for folder in folders:
        prefixes.append(f"{os.path.abspath(folder)}/")  # noqa: PTH100 - pathlib keeps `..`.
        prefixes.append(f"{os.path.realpath(folder)}/")
    return tuple(dict.fromkeys(prefixes))
