"""A user's class, checked: as moments if all are linear networks, or else as a `Family`."""

import inspect
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from learnbounds.bounds.scipy_members import (
    SciPyMember,
    batch_shape,
    density,
    has_density,
    unbatched,
)
from learnbounds.families.backwards.theory.network import BackwardsNetwork
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

MAX_MEMBERS = 20_000
MAX_WIDTH = 500
# Of members × (width + 1)². Several arrays of this size are held at once, within 1 GiB.
MAX_VALUES = 10**7
# Of the rows drawn at once, and of the table that a family scores at once.
_DRAWN_VALUES, _SCORED_VALUES, _FEWEST_SCORED = 1 << 18, 1 << 18, 50

Rows: TypeAlias = NDArray[Any] | tuple[NDArray[Any], ...]
Score: TypeAlias = Callable[[Rows], Any]


def listed(networks: Any) -> tuple[list[Any], Score | None]:
    """The members, and the function that scores them all at once, if the class has one."""
    score_all: Any
    if batch_shape(networks):
        members, score_all = unbatched(networks), lambda rows: density(networks)(rows[:, None])
    elif isinstance(networks, str | dict) or not np.iterable(networks):
        if _takes_sample_shape(networks):
            raise _foreign("networks", networks)
        kind = "one distribution" if has_density(networks) else f"of type {type(networks).__name__}"
        raise InputError(f"networks: it is {kind}; give a list of the class's members")
    else:
        members, score_all = iter(networks), getattr(networks, "log_prob", None)
    found = list(islice(members, MAX_MEMBERS + 1))
    if not found:
        raise InputError("networks: the class is empty; give at least one member")
    if len(found) > MAX_MEMBERS:
        raise _too_many(f"{MAX_MEMBERS:,} members")
    return found, score_all


def _too_many(limit: str) -> InputError:
    return InputError(
        f"networks: the class is past the limit of {limit}; give a subset, whose lower bounds on "
        "exact recovery hold for the whole class too"
    )


def _changes(member: Any, method: str) -> bool:
    """Whether `member` has a method of its own in place of a linear network's."""
    function = getattr(getattr(member, method, None), "__func__", None)
    return function is not getattr(BackwardsNetwork, method)


def is_linear(member: Any) -> bool:
    changed = _changes(member, "sample") or _changes(member, "log_prob")
    return isinstance(member, BackwardsNetwork) and not changed


def network_moments(networks: Sequence[BackwardsNetwork]) -> tuple[Floats, Floats]:
    """The means and the covariances, stacked in the order of the class."""
    width = networks[0].widths[-1]
    for index, network in enumerate(networks):
        if network.widths[-1] != width:
            raise InputError(
                f"networks[{index}]: its output width is {network.widths[-1]}, and that of "
                f"networks[0] is {width}; give every member the same output width"
            )
    if not 1 <= width <= MAX_WIDTH:
        raise InputError(f"networks: the output width is {width:,}; give 1 to {MAX_WIDTH}")
    if len(networks) > (limit := MAX_VALUES // (width + 1) ** 2):
        raise _too_many(f"{limit:,} members at width {width}")
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.array([network.mean for network in networks])
        covariance = np.array([network.covariance for network in networks])
    finite = np.isfinite(mean).all(axis=1) & np.isfinite(covariance).all(axis=(1, 2))
    if not finite.all():
        raise InputError(f"networks[{finite.argmin()}]: its moments overflow; give smaller weights")
    return mean, covariance


class Family:
    """Draws rows from any members and scores them, and checks what comes back."""

    def __init__(self, members: Sequence[Any], score_all: Score | None) -> None:
        self.given = members
        self.members = [_adapted(member, index) for index, member in enumerate(members)]
        self.size, self._score_all = len(members), score_all
        if len({m.discrete for m in self.members if isinstance(m, SciPyMember)}) > 1:
            raise InputError(
                "networks: some members are discrete and some continuous, so their likelihoods "
                "cannot be compared; give one kind"
            )
        self._row_shapes: list[tuple[int, ...]] | None = None
        probe = self.draw(np.zeros(1, dtype=np.int64), 2, np.random.default_rng(0))
        row_values = sum(part[0].size for part in _parts(probe))
        self.most_drawn = max(2, _DRAWN_VALUES // max(4, row_values))
        together = max(_FEWEST_SCORED, _SCORED_VALUES // self.size)
        self.most_scored = min(self.most_drawn, together) if score_all else self.most_drawn

    @property
    def has_kl(self) -> bool:
        """A formula may not know another type, and a changed network's inherited one is wrong."""
        first = self.members[0]
        own = hasattr(first, "kl_divergence") and _changes(first, "kl_divergence")
        return own and all(type(member) is type(first) for member in self.members)

    def draw(self, truths: Ints, count: int, rng: np.random.Generator) -> Rows:
        """`count` rows from each of the sorted `truths`, one after another."""
        drawn = []
        for truth, repeats in zip(*np.unique(truths, return_counts=True), strict=True):
            wanted = int(repeats * count)
            rows = _called(
                f"networks[{truth}].sample(n, rng)", self.members[truth].sample, wanted, rng
            )
            drawn.append([np.asarray(part) for part in _parts(rows)])
            shapes = [part.shape for part in drawn[-1]]
            self._row_shapes = self._row_shapes or [shape[1:] for shape in shapes]
            if shapes != (expected := [(wanted, *shape) for shape in self._row_shapes]):
                raise InputError(
                    f"networks[{truth}]: sample({wanted}, rng) returned the shape "
                    f"{_worded(shapes)}; return {_worded(expected)}: an array, or a tuple of "
                    "arrays, with n rows that are shaped alike in every member"
                )
        parts = tuple(np.concatenate(pieces) for pieces in zip(*drawn, strict=True))
        for part in parts:
            part.flags.writeable = False  # Every member scores these same rows.
        return parts if isinstance(rows, tuple) else parts[0]

    def score(self, rows: Rows, count: int = 1, among: Ints | None = None) -> Floats:
        """The log-likelihood of each run of `count` rows: a column for each member, or `among`."""
        total, ones = len(_parts(rows)[0]), np.ones(count)
        columns = np.arange(self.size) if among is None else among
        if self._score_all and among is None:
            sums, step = np.empty((total // count, self.size)), max(1, self.most_scored // count)
            for start in range(0, len(sums), step):
                out = sums[start : start + step]
                some = _sliced(rows, slice(start * count, (start + step) * count))
                table = _scored("networks", self._score_all, some, (len(out) * count, self.size))
                np.matmul(ones, table.reshape(len(out), count, -1), out=out)
        else:
            sums = np.empty((len(columns), total // count)).T
            for out, index in zip(sums.T, columns.tolist(), strict=True):
                values = _scored(f"networks[{index}]", self.members[index].log_prob, rows, (total,))
                np.matmul(values.reshape(-1, count), ones, out=out)
        if not sums.max() < np.inf:
            raise InputError(
                f"networks[{columns[(sums < np.inf).all(axis=0).argmin()]}]: its log_prob is NaN "
                "or +inf for some rows; return finite values, and -inf outside its support"
            )
        return sums

    def check_together(self, rows: Rows, among: Ints) -> None:
        """That the family's own `log_prob`, if it has one, agrees with these members'."""
        if self._score_all:
            same = np.isclose(self.score(rows)[:, among], self.score(rows, 1, among), 1e-4, 1e-4)
            if not same.all():
                index = among[same.all(axis=0).argmin()]
                raise InputError(
                    f"networks: column {index} of its log_prob is not networks[{index}].log_prob; "
                    "return a column for each member, in their order"
                )


def _scored(name: str, log_prob: Score, rows: Rows, shape: tuple[int, ...]) -> NDArray[Any]:
    values = np.asarray(_called(f"{name}.log_prob(rows)", log_prob, rows))
    if values.shape != shape or values.dtype.kind not in "fiu":
        each = (
            "a row for each row and a column for each member" if shape[1:] else "one for each row"
        )
        raise InputError(
            f"{name}: given {shape[0]} rows, log_prob returned {values.dtype} of the shape "
            f"{values.shape}; return numbers of the shape {shape}, {each}"
        )
    return values


def _called(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except Exception as error:
        error.add_note(f"class_bounds was calling {name}")
        raise


def _parts(rows: Any) -> tuple[Any, ...]:
    return rows if isinstance(rows, tuple) else (rows,)


def _sliced(rows: Rows, which: slice) -> Rows:
    return tuple(part[which] for part in rows) if isinstance(rows, tuple) else rows[which]


def _worded(shapes: Sequence[tuple[int, ...]]) -> str:
    return " and ".join(map(str, shapes))


def _adapted(member: Any, index: int) -> Any:
    kind = type(member).__name__
    if isinstance(member, BackwardsNetwork) and not (
        is_linear(member) or _changes(member, "log_prob")
    ):
        raise InputError(
            f"networks[{index}]: {kind} changes sample but keeps the linear network's log_prob; "
            "give it its own. If that has no closed form, sample and score the hidden layers too"
        )
    if hasattr(member, "sample") and hasattr(member, "log_prob"):
        if _takes_sample_shape(member):
            raise _foreign(f"networks[{index}]", member)
        return member
    if has_density(member):
        return SciPyMember(member, index)
    raise InputError(
        f"networks[{index}]: it is of type {kind}; give a BackwardsNetwork, a frozen SciPy "
        "distribution, or an object with sample(n, rng) and log_prob(rows)"
    )


def _takes_sample_shape(distribution: Any) -> bool:
    """As those of PyTorch, NumPyro and TensorFlow Probability do, with generators of their own."""
    if not (hasattr(distribution, "batch_shape") and hasattr(distribution, "sample")):
        return False
    return "sample_shape" in inspect.signature(distribution.sample).parameters


def _foreign(name: str, distribution: Any) -> InputError:
    kind = type(distribution)
    return InputError(
        f"{name}: {kind.__module__}.{kind.__name__} does not draw from a NumPy generator or score "
        "NumPy rows; give a list of the same distributions from scipy.stats, or of objects with "
        "sample(n, rng) and log_prob(rows) that return NumPy arrays"
    )
