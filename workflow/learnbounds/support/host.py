"""Fits one of our own processes to its machine, which may be a cluster's login node.

Importing the library calls none of this, so a user's own program keeps its settings.
"""

import io
import os
import subprocess
import sys

from learnbounds.support.caches import rehouse_caches

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",  # Arrow's too.
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "ARROW_IO_THREADS",
)
_FEW_THREADS = 4
# A job is a thread of Snakemake, a shell, and Python with its libraries' helpers. Within one
# process, NumPy, SciPy, OpenMP and Arrow (twice) each have a pool.
_THREADS_PER_CORE = 6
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
    settings = (os.environ.get(name, "") for name in THREAD_VARIABLES[:3])
    asked = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    return usable_cores(min(min(asked, default=_FEW_THREADS), available_cores()))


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
    """Found by trying, since `ulimit` and every cgroup above us may each set a shared limit."""
    command = [sys.executable, "-I", "-S", "-c", _COUNT_THREADS, str(wanted)]
    try:
        return int(subprocess.run(command, capture_output=True, check=False).stdout)
    except (OSError, ValueError):
        return 0
