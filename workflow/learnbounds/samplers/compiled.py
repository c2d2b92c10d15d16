"""Compiles functions with Numba, and keeps their machine code on disk for later processes.

Numba's cache can hand back the wrong code in three ways, and each is ruled out here.

- It checks only a function's own file, so it misses an edit to a function that this one calls.
  The cache folder is therefore named after all the source that the function's module imports.
- The nodes of a cluster share a home but not a processor, so the folder is named after that too.
- It numbers a function's signatures in one index, with no lock. Two processes that compile
  different signatures at once can leave the code of one under the entry of the other, and that
  code then misreads its arrays without an error. So a cached function has exactly one signature,
  which its annotations give, and all processes write the same code under the same entry.

The cache lies in `NUMBA_CACHE_DIR` if that is set, else in the user's cache folder, else in a
temporary folder. Numba keeps no checksums, so a damaged cache has to be deleted by hand.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite import binding

from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.caches import cache_folder, can_write
from learnbounds.support.fingerprint import key_of, source_key

Function = TypeVar("Function", bound=Callable[..., Any])

# The arrays that a kernel takes, each with its dtype and its number of dimensions. They must be
# writable and C-contiguous, or the call raises TypeError.
Vector: TypeAlias = Annotated[Floats, np.float64, 1]
Matrix: TypeAlias = Annotated[Floats, np.float64, 2]
Array3D: TypeAlias = Annotated[Floats, np.float64, 3]
IntVector: TypeAlias = Annotated[Ints, np.int64, 1]
IntMatrix: TypeAlias = Annotated[Ints, np.int64, 2]
BoolVector: TypeAlias = Annotated[Bools, np.bool_, 1]

# Division by 0 gives infinity or NaN, as in NumPy. No C code calls a kernel.
_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Like `numba.njit(**options)`, for a function that Python calls. Its code is cached.

    Annotate each argument as one of the array types above, as `int`, `float`, `bool` or
    `np.random.Generator`, or as a NamedTuple of those.
    """

    def decorate(function: Function) -> Function:
        return cast(Function, CachedKernel(function, options))

    return decorate


def inner_kernel(**options: Any) -> Callable[[Function], Function]:
    """Like `numba.njit(**options)`, for a function that only kernels call.

    Its code is cached as a part of theirs, so it may have any number of signatures. It gets no
    wrapper for Python, which would double the time that it takes to compile.
    """
    decorator: Callable[[Function], Function] = numba.njit(
        no_cpython_wrapper=True, **_COMMON_OPTIONS, **options
    )
    return decorator


class CachedKernel:
    """A function that is compiled, or loaded from the cache, when it is first called."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function = function
        self._options = _COMMON_OPTIONS | options

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    @cached_property
    def dispatcher(self) -> Any:
        signature = tuple(numba.typeof(example) for example in _examples(self._function))
        folder = _folder_for(self._function.__module__)
        if folder is None:
            return numba.njit(signature, **self._options)(self._function)
        with _caching_in(folder):
            return numba.njit(signature, cache=True, **self._options)(self._function)


def _examples(annotated: Any) -> list[Any]:
    """A value of the right type for each argument of a function, or each field of a NamedTuple."""
    annotations = get_type_hints(annotated, include_extras=True)
    annotations.pop("return", None)
    return [_example(annotation) for annotation in annotations.values()]


def _example(annotation: Any) -> Any:
    if get_origin(annotation) is Annotated:
        dtype, dimensions = annotation.__metadata__
        return np.zeros([1] * dimensions, dtype)
    if annotation in (int, float, bool):
        return annotation()
    if annotation is np.random.Generator:
        return np.random.default_rng(0)
    if hasattr(annotation, "_fields"):
        return annotation(*_examples(annotation))
    raise TypeError(
        f"A kernel cannot take an argument of type {annotation}. Annotate an array with its "
        f"number of dimensions, as with Vector or Matrix from {__name__}."
    )


@contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    """Point Numba at `folder`, and then give the user's own functions their settings back."""
    users_folder = numba.config.CACHE_DIR
    users_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_DIR = str(folder)
    numba.config.CACHE_LOCATOR_CLASSES = ""  # Numba's default, which obeys CACHE_DIR.
    try:
        yield
    finally:
        numba.config.CACHE_DIR = users_folder
        numba.config.CACHE_LOCATOR_CLASSES = users_locators


@cache
def _folder_for(module: str) -> Path | None:
    """The cache folder of a module's kernels, or None if no folder can be written to."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    root = cache_folder(Path(chosen, "learnbounds").absolute() if chosen else None)
    if root is None:
        return None
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = (_host_features(), numba.config.CPU_FEATURES, numba.config.ENABLE_AVX)
    versions = (numba.__version__, sys.version_info.major, sys.version_info.minor)
    folder = root / f"{processor}-{key_of(source_key(module), module, features, versions)}"
    return folder if can_write(folder) else None


def _host_features() -> str:
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every platform.
        return ""
