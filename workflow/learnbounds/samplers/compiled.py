"""Numba compilation with a disk cache that is never stale, foreign or damaged."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import codegen, serialize

from learnbounds.support.caches import cache_folder, can_write
from learnbounds.support.fingerprint import key_of, source_key

Function = TypeVar("Function", bound=Callable[..., Any])

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def kernel(**options: Any) -> Callable[[Function], Function]:
    """`numba.njit(**options)`, cached between processes, with no need of a writable install."""

    def compile_lazily(function: Function) -> Function:
        folder = _folder_for(function.__module__)
        previous = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder or previous)
        try:
            settings = {"cache": folder is not None, "error_model": "numpy", **options}
            compiled = numba.njit(**settings)(function)
        finally:
            numba.config.CACHE_DIR = previous
        if folder and not numba.config.DISABLE_JIT:
            name = f"{function.__qualname__}-{function.__code__.co_firstlineno}"
            # Private, so Numba has an upper pin. Raise it when test_compiled.py passes.
            compiled._cache._cache_file = _CheckedFiles(folder, name)
        return cast(Function, compiled)

    return compile_lazily


@cache
def _folder_for(module: str) -> Path | None:
    """Named after the processor, since nodes share a home, and after all that `module` imports.

    Numba checks only a function's own file, and would miss an edit to a kernel that it calls.
    """
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    root = cache_folder(Path(chosen, "learnbounds").absolute() if chosen else None)
    if root is None:
        return None
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    key = key_of(source_key(module), module, features, numba.__version__, sys.version_info[:2])
    folder = root / f"{processor}-{key}"
    return folder if can_write(folder) else None


@dataclass(frozen=True)
class _CheckedFiles:
    """Stands in for Numba's files, which share an index and have no checksum.

    Jobs that start together can mix that index up, and a flipped bit would run as machine code.
    Here each signature has one file, and one that fails its checksum is compiled again.
    """

    folder: Path
    name: str

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        stored_key, code = pickle.loads(payload)
        return code if stored_key == key else None

    def save(self, key: Any, code: Any) -> None:
        payload = serialize.dumps((key, code))
        with suppress(OSError):  # A full disk costs only the next job's time.
            self._path(key).write_bytes(hashlib.sha256(payload).digest() + payload)

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.name}-*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.name}-{key_of(repr(key))}.nbc"
