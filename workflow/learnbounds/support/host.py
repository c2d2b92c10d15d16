"""Fits one of our own processes to its machine, which may be a cluster's login node.

Importing the library calls none of this, so a user's own program keeps its settings.

Commands use one thread, and those that fit a table use up to four. A job holds BLAS, OpenMP, Numba
and PyTorch to its own threads. A local run starts only as many jobs as the limit on threads allows.
"""

import io
import os
import subprocess
import sys

from learnbounds.support.caches import rehouse_caches

# The variables by which users usually ask for threads. Arrow follows the first.
_USUAL_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
THREAD_VARIABLES = (
    *_USUAL_THREAD_VARIABLES,
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ARROW_IO_THREADS",
)
# What a fit takes unless the user asks otherwise, which is polite on a shared machine.
_FEW_THREADS = 4
# A job is a thread of Snakemake, a shell, and Python with its libraries' helpers. Within one
# process, NumPy, SciPy, OpenMP and Arrow (twice) each have a pool.
_THREADS_PER_CORE = 6
# A program that starts up to so many threads, and prints how many it was allowed.
_COUNT_THREADS = """
import _thread, os, sys, time
_thread.stack_size(1 << 18)
started = 0
try:
    while started < int(sys.argv[1]):
        _thread.start_new_thread(time.sleep, (60,))
        started += 1
finally:
    print(started, flush=True)
    os._exit(0)
"""


def prepare_process(threads: int = 1) -> None:
    """Set up this process and its children. Call it before NumPy loads, which starts its pool."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    os.environ["HDF5_USE_FILE_LOCKING"] = "FALSE"  # It fails on many cluster file systems.
    rehouse_caches()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Not every locale has a λ.


def usable_cores(wanted: int) -> int:
    """How many of `wanted` cores can work within this user's limit on threads."""
    if wanted == 1:
        return 1
    return max(1, _spare_threads(wanted * _THREADS_PER_CORE) // _THREADS_PER_CORE)


def threads_for_a_fit() -> int:
    """As many as the user has asked their pools for, or else a few, where that is allowed."""
    settings = (os.environ.get(name, "") for name in _USUAL_THREAD_VARIABLES)
    asked = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    wanted = min(asked, default=_FEW_THREADS)
    return usable_cores(min(wanted, available_cores()))


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_pools() -> str:
    """The pools that this process really loaded, with their sizes."""
    from threadpoolctl import threadpool_info

    pools = {(pool["internal_api"], pool["num_threads"]) for pool in threadpool_info()}
    if numba := sys.modules.get("numba"):
        pools.add(("numba", numba.config.NUMBA_NUM_THREADS))
    return ", ".join(f"{name} {size}" for name, size in sorted(pools)) or "none"


def _spare_threads(wanted: int) -> int:
    """How many of `wanted` threads can be started.

    That is found by trying, since `ulimit` and every cgroup above us may each set a shared limit.
    """
    command = [sys.executable, "-I", "-S", "-c", _COUNT_THREADS, str(wanted)]
    try:
        return int(subprocess.run(command, capture_output=True, check=False).stdout)
    except (OSError, ValueError):
        return 0
