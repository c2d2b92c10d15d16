"""Decides whether a recomputed cell agrees with a stored one."""

import os
import platform
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import NamedTuple

import numpy as np

from learnbounds.support.fingerprint import key_of

# The relative difference that rounding explains, on another processor or with another library.
_ROUNDING = 1e-7
# Two Markov chains that rounding has separated can meet again. A diagnostic then differs by no
# more than this share of its value, and an estimate by this share of its standard error.
_BRIEF_SEPARATION = 1e-3
# The standard errors by which an estimate may differ, if the cell was computed with other draws.
_MAX_STANDARD_ERRORS = 5


class Agreement(NamedTuple):
    """The variables that differ, and whether the cell seems to have had other random draws."""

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
    """Compare two computations of a cell, which should differ only by rounding.

    `sampled` names the variables that depend on the random draws. If `may_redraw`, and those have
    changed as other draws would change them, then only the estimates among them are compared, and
    to within their standard errors.
    """

    def is_close(name: str, tolerance: float) -> bool:
        return bool(np.isclose(stored[name], fresh[name], rtol=tolerance, atol=0, equal_nan=True))

    def is_within_errors(name: str, standard_errors: float) -> bool:
        error = np.hypot(stored[f"{name}_se"], fresh[f"{name}_se"])
        return bool(abs(stored[name] - fresh[name]) <= standard_errors * error)

    def changed_slightly(name: str) -> bool:
        if name in estimates:
            return is_within_errors(name, _BRIEF_SEPARATION)
        return is_close(name, _BRIEF_SEPARATION)

    unequal = {name for name in stored if not is_close(name, _ROUNDING)}
    changed = unequal & set(sampled)
    estimates = {name for name in sampled if f"{name}_se" in stored}
    if not (may_redraw and estimates and changed):
        return Agreement(sorted(unequal), other_draws=False)
    # Other draws change several variables, and not only estimates, but their errors too.
    changed_together = len(changed) > 1 and bool(changed - estimates)
    if not changed_together and not all(map(changed_slightly, changed)):
        return Agreement(sorted(unequal), other_draws=False)
    too_far = {n for n in changed & estimates if not is_within_errors(n, _MAX_STANDARD_ERRORS)}
    return Agreement(sorted((unequal - changed) | too_far), other_draws=True)
