"""Whether a recomputed cell agrees with a stored one."""

import os
import platform
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import NamedTuple

import numpy as np

from learnbounds.support.fingerprint import key_of

# Relative. Another processor or maths library may round differently.
_ROUNDING = 1e-7
# Two chains that part ways can meet again, and leave a diagnostic only this far off, or an
# estimate this much of its standard error.
_BRIEF_PARTING = 1e-3
# Standard errors, for a cell whose draws were others.
_ERRORS = 5


class Agreement(NamedTuple):
    differing: list[str]
    other_draws: bool


def processor_key() -> str:
    """A hash of what decides how this machine rounds."""
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    tuning = [os.environ.get(name) for name in ("GLIBC_TUNABLES", "OPENBLAS_CORETYPE")]
    return key_of(platform.machine(), platform.libc_ver(), features, tuning)


def compare(
    stored: Mapping[str, float],
    fresh: Mapping[str, float],
    sampled: Collection[str],
    may_redraw: bool,
) -> Agreement:
    """Compare to rounding. `sampled` variables follow the random draws.

    If `may_redraw` and those moved together, as other draws make them, then only the estimates
    among them are compared, to their standard errors.
    """

    def close(name: str, tolerance: float) -> bool:
        return bool(np.isclose(stored[name], fresh[name], tolerance, 0, equal_nan=True))

    def within(name: str, errors: float) -> bool:
        error = np.hypot(stored[f"{name}_se"], fresh[f"{name}_se"])
        return bool(abs(stored[name] - fresh[name]) <= errors * error)

    unequal = {name for name in stored if not close(name, _ROUNDING)}
    moved = unequal & set(sampled)
    estimates = {name for name in sampled if f"{name}_se" in stored}
    together = len(moved) > 1 and bool(moved - estimates)
    slightly = all((within if n in estimates else close)(n, _BRIEF_PARTING) for n in moved)
    if not (may_redraw and estimates and moved and (together or slightly)):
        return Agreement(sorted(unequal), False)
    far = {name for name in moved & estimates if not within(name, _ERRORS)}
    return Agreement(sorted(unequal - moved | far), True)
