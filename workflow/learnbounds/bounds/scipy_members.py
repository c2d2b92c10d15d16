"""SciPy's distributions as members of a class, and as whole classes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from learnbounds.support.errors import InputError

# SciPy scores these with the rows along the last axis, though it draws them along the first.
_ROWS_LAST = ("dirichlet_frozen", "wishart_frozen", "invwishart_frozen")
# Those of SciPy's newer classes that show their parameters, so that a batch can be taken apart.
_PARAMETERS = {"Normal": ("mu", "sigma"), "Uniform": ("a", "b"), "Binomial": ("n", "p")}


def has_density(distribution: Any) -> bool:
    return hasattr(distribution, "logpdf") or hasattr(distribution, "logpmf")


def batch_shape(distribution: Any) -> tuple[int, ...]:
    """The shape of the array of distributions that this object stands for: () for just one."""
    if type(distribution).__name__ == "multinomial_frozen":
        return np.shape(distribution.mean())[:-1]
    is_frozen = hasattr(distribution, "dist") and hasattr(distribution, "kwds")
    if is_frozen or _inherits(distribution, "_ProbabilityDistribution"):
        return np.shape(distribution.support()[0])
    return ()


def unbatched(batch: Any) -> Iterator[Any]:
    """The members of a distribution that has vectors for parameters."""
    kind = type(batch)
    if len(batch_shape(batch)) > 1:
        raise InputError(
            "networks: its parameters are matrices; give vectors, with one value for each member"
        )
    if kind.__name__ == "poisson_binomial_frozen":
        return _poisson_binomials(batch.dist, *batch.args, **batch.kwds)
    if hasattr(batch, "dist"):
        return _frozen_members(batch)
    if names := _PARAMETERS.get(kind.__name__):
        vectors = np.broadcast_arrays(*(getattr(batch, name) for name in names))
        return (kind(**dict(zip(names, row, strict=True))) for row in zip(*vectors, strict=True))
    raise InputError(
        f"networks: a {kind.__name__} with vectors for parameters cannot be taken apart; give a "
        "list, with one distribution for each member"
    )


def density(distribution: Any) -> Any:
    """Return the distribution's method for log probabilities or log densities."""
    return distribution.logpmf if _is_discrete(distribution) else distribution.logpdf


class SciPyMember:
    """Gives a SciPy distribution `sample` and `log_prob`. `index` names it in messages."""

    def __init__(self, distribution: Any, index: int) -> None:
        kind = type(distribution).__name__
        if not (hasattr(distribution, "rvs") or hasattr(distribution, "sample")):
            raise InputError(
                f"networks[{index}]: a {kind} has no rvs or sample; give an object with "
                "sample(n, rng) and log_prob(rows)"
            )
        if not isinstance(distribution, _BatchMember) and math.prod(batch_shape(distribution)) > 1:
            raise InputError(
                f"networks[{index}]: it has vectors for parameters, and so is several "
                "distributions. If those are the class, give it in place of the list. If they are "
                "the coordinates of one member, give a multivariate distribution, such as "
                "stats.multivariate_normal"
            )
        self._distribution = distribution
        self.discrete = _is_discrete(distribution)

    def sample(self, count: int, rng: np.random.Generator) -> Any:
        if not hasattr(self._distribution, "rvs"):
            return self._distribution.sample(count, rng=rng)
        # A multivariate distribution drops the axis of a single row.
        return self._distribution.rvs(size=max(count, 2), random_state=rng)[:count]

    def log_prob(self, rows: Any) -> Any:
        if type(self._distribution).__name__ in _ROWS_LAST:
            rows = np.moveaxis(rows, 0, -1)
        return np.atleast_1d(density(self._distribution)(rows))


def _inherits(distribution: Any, name: str) -> bool:
    """Test for a base class by its name, since SciPy does not export those of its newer classes."""
    return any(kind.__name__ == name for kind in type(distribution).__mro__)


def _is_discrete(distribution: Any) -> bool:
    # Newer classes and frozen distributions have both `logpdf` and `logpmf`, whatever their kind.
    inner = getattr(distribution, "dist", distribution)
    return not hasattr(inner, "logpdf") or _inherits(inner, "DiscreteDistribution")


class _BatchMember:
    """One member of a frozen distribution with vectors for parameters.

    It acts like a frozen distribution, which SciPy is too slow to make for each of many members.
    """

    def __init__(self, dist: Any, args: Sequence[Any], kwds: dict[str, Any]) -> None:
        self.dist = dist
        self.args = args
        self.kwds = kwds

    def __getattr__(self, method: str) -> Any:
        function = getattr(self.dist, method)
        return lambda *args, **kwds: function(*args, *self.args, **self.kwds, **kwds)


def _frozen_members(frozen: Any) -> Iterator[_BatchMember]:
    parameters = np.broadcast_arrays(*frozen.args, *frozen.kwds.values())
    positional = len(frozen.args)
    for values in zip(*parameters, strict=True):
        keywords = dict(zip(frozen.kwds, values[positional:], strict=True))
        yield _BatchMember(frozen.dist, values[:positional], keywords)


def _poisson_binomials(dist: Any, p: Any, loc: Any = 0) -> Iterator[Any]:
    """One member has a vector of chances already, so a batch has a row for each."""
    chances, shifts = np.broadcast_arrays(p, np.expand_dims(loc, -1))
    return (dist(row, loc=shift) for row, shift in zip(chances, shifts[:, 0], strict=True))
