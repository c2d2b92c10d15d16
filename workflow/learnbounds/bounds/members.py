"""Checks a user's class, and turns it into moments if it holds linear networks, or a `Family`."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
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
# The limit on members × (width + 1)². Several arrays of this size are held at once, within 1 GiB.
MAX_VALUES = 10**7
# A batch of drawn rows holds about this many values.
_DRAWN_VALUES = 1 << 18
# A narrower row counts as this many values, which caps the number of rows in a batch.
_LEAST_ROW_VALUES = 4
# A class's own `log_prob` is asked for a table of about this many scores at once.
_SCORED_VALUES = 1 << 18
# However large the class, it is given this many rows at once, so that the calls are few.
_FEWEST_ROWS_SCORED = 50
# A class's `log_prob` must agree with its members' to this relative and absolute tolerance.
_AGREEMENT = 1e-4

Rows: TypeAlias = NDArray[Any] | tuple[NDArray[Any], ...]
Score: TypeAlias = Callable[[Rows], Any]


def list_members(networks: Any) -> tuple[list[Any], Score | None]:
    """The members, and the function that scores them all at once, if the class has one."""
    members: Iterator[Any]
    score_all: Score | None
    if batch_shape(networks):
        members = unbatched(networks)
        score_all = partial(_score_batch, networks)
    elif isinstance(networks, str | dict) or not np.iterable(networks):
        if _takes_sample_shape(networks):
            raise _other_library_error("networks", networks)
        kind = "one distribution" if has_density(networks) else f"of type {type(networks).__name__}"
        raise InputError(f"networks: it is {kind}; give a list of the class's members")
    else:
        members = iter(networks)
        score_all = getattr(networks, "log_prob", None)
    found = list(islice(members, MAX_MEMBERS + 1))
    if not found:
        raise InputError("networks: the class is empty; give at least one member")
    if len(found) > MAX_MEMBERS:
        raise _too_many_error(f"{MAX_MEMBERS:,} members")
    return found, score_all


def _score_batch(batch: Any, rows: Any) -> Any:
    """Score rows under a SciPy distribution with vectors for parameters, a column a member."""
    return density(batch)(rows[:, None])


def _too_many_error(limit: str) -> InputError:
    return InputError(
        f"networks: the class is past the limit of {limit}; give a subset, whose lower bounds on "
        "exact recovery hold for the whole class too"
    )


def _overrides(member: Any, method: str) -> bool:
    """Whether `member` has a method of its own in place of a linear network's."""
    function = getattr(getattr(member, method, None), "__func__", None)
    return function is not getattr(BackwardsNetwork, method)


def is_linear(member: Any) -> bool:
    """Whether `member` is a `BackwardsNetwork` whose distribution no subclass has changed."""
    changed = _overrides(member, "sample") or _overrides(member, "log_prob")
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
    limit = MAX_VALUES // (width + 1) ** 2
    if len(networks) > limit:
        raise _too_many_error(f"{limit:,} members at width {width}")
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.array([network.mean for network in networks])
        covariance = np.array([network.covariance for network in networks])
    finite = np.isfinite(mean).all(axis=1) & np.isfinite(covariance).all(axis=(1, 2))
    if not finite.all():
        raise InputError(f"networks[{finite.argmin()}]: its moments overflow; give smaller weights")
    return mean, covariance


class Family:
    """Draws rows from any members and scores them, and checks what the user's methods return.

    `given` has the members as the user gave them, and `members` has them with `sample` and
    `log_prob`. `score_all` is the class's own `log_prob`, if it has one.
    """

    def __init__(self, members: Sequence[Any], score_all: Score | None) -> None:
        self.given = members
        self.members = [_adapted(member, index) for index, member in enumerate(members)]
        self.size = len(members)
        self._score_all = score_all
        if len({m.discrete for m in self.members if isinstance(m, SciPyMember)}) > 1:
            raise InputError(
                "networks: some members are discrete and some continuous, so their likelihoods "
                "cannot be compared; give one kind"
            )
        self._row_shapes: list[tuple[int, ...]] | None = None
        probe = self.draw(np.zeros(1, dtype=np.int64), 2, np.random.default_rng(0))
        row_values = sum(math.prod(part.shape[1:]) for part in _parts(probe))
        self.max_rows_drawn = max(2, _DRAWN_VALUES // max(_LEAST_ROW_VALUES, row_values))
        self.max_rows_scored = self.max_rows_drawn
        if score_all:
            rows_in_table = max(_FEWEST_ROWS_SCORED, _SCORED_VALUES // self.size)
            self.max_rows_scored = min(self.max_rows_drawn, rows_in_table)

    @property
    def has_kl(self) -> bool:
        """Whether the members have a `kl_divergence` that can be trusted.

        A formula may not know members of another type. The one that a changed network inherits
        from the linear network is wrong.
        """
        first = self.members[0]
        own = hasattr(first, "kl_divergence") and _overrides(first, "kl_divergence")
        return own and all(type(member) is type(first) for member in self.members)

    def draw(self, truths: Ints, count: int, rng: np.random.Generator) -> Rows:
        """Draw `count` rows from each of the sorted `truths`, one truth after another."""
        drawn = []
        for truth, repeats in zip(*np.unique(truths, return_counts=True), strict=True):
            wanted = int(repeats * count)
            name = f"networks[{truth}].sample(n, rng)"
            rows = _call_noting_name(name, self.members[truth].sample, wanted, rng)
            arrays = [np.asarray(part) for part in _parts(rows)]
            self._check_shapes(truth, wanted, [array.shape for array in arrays])
            drawn.append(arrays)
        parts = tuple(np.concatenate(pieces) for pieces in zip(*drawn, strict=True))
        for part in parts:
            part.flags.writeable = False  # Every member scores these same rows.
        return parts if isinstance(rows, tuple) else parts[0]

    def _check_shapes(self, truth: int, count: int, shapes: list[tuple[int, ...]]) -> None:
        """Check that a draw has `count` rows, shaped like those of the first draw."""
        if not self._row_shapes:
            self._row_shapes = [shape[1:] for shape in shapes]
        expected = [(count, *shape) for shape in self._row_shapes]
        if shapes != expected:
            raise InputError(
                f"networks[{truth}]: sample({count}, rng) returned the shape "
                f"{_shapes_text(shapes)}; return {_shapes_text(expected)}: an array, or a tuple of "
                "arrays, with n rows that are shaped alike in every member"
            )

    def score(self, rows: Rows, count: int = 1, among: Ints | None = None) -> Floats:
        """Return the log-likelihood of each data set, which is `count` consecutive rows.

        There is a column for each member, or for each of those in `among`.
        """
        columns = np.arange(self.size) if among is None else among
        if self._score_all and among is None:
            sums = self._score_jointly(self._score_all, rows, count)
        else:
            sums = self._score_separately(columns, rows, count)
        if not sums.max() < np.inf:
            index = columns[(sums < np.inf).all(axis=0).argmin()]
            raise InputError(
                f"networks[{index}]: its log_prob is NaN or +inf for some rows; return finite "
                "values, and -inf outside its support"
            )
        return sums

    def _score_jointly(self, score_all: Score, rows: Rows, count: int) -> Floats:
        ones = np.ones(count)
        sums = np.empty((_row_count(rows) // count, self.size))
        step = max(1, self.max_rows_scored // count)
        for start in range(0, len(sums), step):
            out = sums[start : start + step]
            batch = _sliced(rows, slice(start * count, (start + step) * count))
            table = _checked_scores("networks", score_all, batch, (len(out) * count, self.size))
            np.matmul(ones, table.reshape(len(out), count, -1), out=out)
        return sums

    def _score_separately(self, indices: Ints, rows: Rows, count: int) -> Floats:
        ones = np.ones(count)
        total = _row_count(rows)
        sums = np.empty((len(indices), total // count))
        for out, index in zip(sums, indices.tolist(), strict=True):
            log_prob = self.members[index].log_prob
            values = _checked_scores(f"networks[{index}]", log_prob, rows, (total,))
            np.matmul(values.reshape(-1, count), ones, out=out)
        return sums.T

    def check_joint_log_prob(self, rows: Rows, among: Ints) -> None:
        """Check that the class's own `log_prob`, if it has one, agrees with these members'."""
        if self._score_all:
            jointly = self.score(rows)[:, among]
            separately = self.score(rows, among=among)
            same = np.isclose(jointly, separately, rtol=_AGREEMENT, atol=_AGREEMENT)
            if not same.all():
                index = among[same.all(axis=0).argmin()]
                raise InputError(
                    f"networks: column {index} of its log_prob is not networks[{index}].log_prob; "
                    "return a column for each member, in their order"
                )


def _checked_scores(name: str, log_prob: Score, rows: Rows, shape: tuple[int, ...]) -> NDArray[Any]:
    values = np.asarray(_call_noting_name(f"{name}.log_prob(rows)", log_prob, rows))
    if values.shape != shape or values.dtype.kind not in "fiu":
        each = "one for each row"
        if len(shape) > 1:
            each = "a row for each row and a column for each member"
        raise InputError(
            f"{name}: given {shape[0]} rows, log_prob returned {values.dtype} of the shape "
            f"{values.shape}; return numbers of the shape {shape}, {each}"
        )
    return values


def _call_noting_name(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except Exception as error:
        error.add_note(f"class_bounds was calling {name}")
        raise


def _parts(rows: Any) -> tuple[Any, ...]:
    """Rows are one array, or a tuple of arrays such as inputs and labels."""
    return rows if isinstance(rows, tuple) else (rows,)


def _row_count(rows: Rows) -> int:
    return len(_parts(rows)[0])


def _sliced(rows: Rows, which: slice) -> Rows:
    return tuple(part[which] for part in rows) if isinstance(rows, tuple) else rows[which]


def _shapes_text(shapes: Sequence[tuple[int, ...]]) -> str:
    return " and ".join(map(str, shapes))


def _adapted(member: Any, index: int) -> Any:
    """Return the member as an object with `sample` and `log_prob`, or say why it is not one."""
    kind = type(member).__name__
    is_changed_network = isinstance(member, BackwardsNetwork) and not is_linear(member)
    if is_changed_network and not _overrides(member, "log_prob"):
        raise InputError(
            f"networks[{index}]: {kind} changes sample but keeps the linear network's log_prob; "
            "give it its own. If that has no closed form, sample and score the hidden layers too"
        )
    if hasattr(member, "sample") and hasattr(member, "log_prob"):
        if _takes_sample_shape(member):
            raise _other_library_error(f"networks[{index}]", member)
        return member
    if has_density(member):
        return SciPyMember(member, index)
    raise InputError(
        f"networks[{index}]: it is of type {kind}; give a BackwardsNetwork, a frozen SciPy "
        "distribution, or an object with sample(n, rng) and log_prob(rows)"
    )


def _takes_sample_shape(distribution: Any) -> bool:
    """Recognise PyTorch, NumPyro and TensorFlow Probability, which use their own generators."""
    if not (hasattr(distribution, "batch_shape") and hasattr(distribution, "sample")):
        return False
    return "sample_shape" in inspect.signature(distribution.sample).parameters


def _other_library_error(name: str, distribution: Any) -> InputError:
    kind = type(distribution)
    return InputError(
        f"{name}: {kind.__module__}.{kind.__name__} does not draw from a NumPy generator or score "
        "NumPy rows; give a list of the same distributions from scipy.stats, or of objects with "
        "sample(n, rng) and log_prob(rows) that return NumPy arrays"
    )
