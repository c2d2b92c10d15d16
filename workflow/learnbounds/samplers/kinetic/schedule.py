"""How long the chains run at which nβ, step, friction and batch size.

The chains start where κ is small, and nβ rises by decades. At each nβ that is asked for they run
until the checks pass and the error is small, and again at half the step. Lengths are counted in
*relaxations*, the steps in which a flat direction turns by one radian.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from learnbounds.samplers.kinetic.kernel import BLOCK_STEPS, Block, Chains, DivergedError, Target
from learnbounds.samplers.kinetic.trace import Estimate, estimate, is_flat, limit_of, scale_of

# In radians of the fastest oscillation; 2 is unstable.
_COARSE_STEP, _HALVINGS = 1.1, 5
_MAX_DIVERGENCES = 25
# In relaxations. A climb with less travel for each decade reads high, and then runs away.
_TRAVEL, _RUN = 2, 5
# In steps of each chain.
_SHORTEST_RUN, _LONGEST_RUN, _LONGEST_RUNG = 140, 20_000, 700
# Past this many steps a relaxation, one friction cannot serve the stiff and the flat directions.
# A run then travels at low friction, and reads the energy at high friction, by turns.
_ALTERNATE_FROM, _READING_FRICTION = 150, 0.1
# Past the first κ, the flat directions cannot be crossed. They are then given the time of the
# second, and the result holds only if the curve is flat, so that they do not matter.
_LAST_CONDITION, _FROZEN_CONDITION = 3e7, 1e5
# Where the chains start, and from where the curve counts towards its limit, and may end.
_FIRST_CONDITION, _FIT_FROM, _LIMIT_FROM = 30, 300, 5e4
# A run that fails a check grows to this many times its first length.
_PATIENCE = 16
# Shares of the estimate: what minibatches may add at the coarse step, before that is subtracted;
# the largest standard error; the largest rounding error; and the most that is extrapolated.
_HEAT, _MAX_SE, _MAX_ROUNDING, _MAX_REMAINDER = 0.16, 0.05, 0.005, 0.15

_DIVERGED = Estimate(
    math.nan, math.nan, math.nan, "every step diverges; is the loss finite nearby?"
)


@dataclass(frozen=True)
class Curve:
    """`result` is the last point, or the limit."""

    points: dict[float, Estimate]
    result: Estimate
    near_limit: bool


class Schedule:
    """Measures one target. `rounding` is its loss's error, and `precision` a share of the llc."""

    def __init__(
        self,
        target: Target,
        localization: float,
        precision: float,
        rounding: float,
        show: Callable[[str], None],
    ) -> None:
        self.chains = chains = Chains(target, localization, localization)
        self._precision, self._rounding, self._show = precision, rounding, show
        self._recent: list[Block] = []
        self._divergences, self._caution, self._frozen = 0, 1.0, False
        # At w* itself the Hessian can be 0.
        chains.find_curvature(spread=1)
        first = _FIRST_CONDITION * chains.nbeta / max(chains.condition - 1, 1e-6)
        chains.set_nbeta(10.0 ** math.floor(math.log10(first)))

    def at(self, nbetas: Sequence[float]) -> Curve:
        """The estimates at rising `nbetas`."""
        chains, points, frozen = self.chains, dict[float, Estimate](), []
        # Two decades below the top, a cheap run shows whether the curve is flat.
        below = nbetas[-1] / 100
        ladder = sorted({*nbetas, *[below] * (below > 10 * chains.nbeta)})
        chains.set_nbeta(min(chains.nbeta, ladder[0]))
        try:
            for nbeta in ladder:
                self._climb(nbeta, towards=min(asked for asked in nbetas if asked >= nbeta))
                frozen += [nbeta] * self._frozen
                if nbeta in nbetas:
                    self._travel(_COARSE_STEP, _TRAVEL)
                    coarse = self._run(_COARSE_STEP, 1.5 * self._precision)
                    points[nbeta] = self._refine(coarse, self._precision, brief=False)
                else:
                    points[nbeta] = self._run(_COARSE_STEP, self._precision / 2, brief=True)
        except DivergedError:
            points |= {nbeta: _DIVERGED for nbeta in ladder if nbeta not in points}
        flat = below in points and is_flat([points[nbeta] for nbeta in ladder if nbeta >= below])
        for nbeta in frozen:
            if not (flat and nbeta >= below):
                fault = "the chains cannot cross the flat directions; lower nβ or raise γ"
                points[nbeta] = replace(points[nbeta], fault=fault)
        return Curve({nbeta: points[nbeta] for nbeta in nbetas}, points[nbetas[-1]], flat)

    def to_limit(self) -> Curve:
        """An estimate at each decade, until what the curve has yet to rise is known well enough."""
        chains, points, fitted = self.chains, dict[float, Estimate](), []
        while True:
            nbeta = 10.0 ** round(math.log10(chains.nbeta) + 1)
            try:
                self._climb(nbeta)
                counts = chains.condition > _FIT_FROM
                precision = self._precision / 3 if counts else 1
                top = points[nbeta] = self._run(_COARSE_STEP, precision, brief=True)
                fitted += [top] * counts
                limit, end = top, self._end_of_curve(top)
                known = False
                if len(fitted) >= 3 and chains.condition > _LIMIT_FROM:
                    limit = limit_of(fitted)
                    # Each decade costs three times the last, so a larger error will do.
                    allowed = self._precision * (chains.condition / _LIMIT_FROM) ** 0.12
                    known = limit.se < allowed * limit.scale and not limit.fault
                if not (known or end):
                    continue
                fine = self._refine(top, self._precision / 2, brief=True)
            except DivergedError:
                return Curve(points | {nbeta: _DIVERGED}, _DIVERGED, False)
            remainder = limit.llc - top.llc
            near = abs(remainder) < _MAX_REMAINDER * top.scale and limit.se < _MAX_SE * top.scale
            if limit is top or limit.fault or not near or top.llc < 0:
                fault = end or "the curve is not flat"
                return Curve(points, replace(fine, fault=fault), False)
            # What the finer step changes counts if chance does not explain it.
            shift = fine.llc - top.llc
            shift *= abs(shift) > 2 * math.hypot(fine.se, top.se)
            limit = replace(limit, llc=limit.llc + shift, fault=fine.fault)
            return Curve(points, limit, not fine.fault)

    def _end_of_curve(self, top: Estimate) -> str:
        chains = self.chains
        if top.llc < -3 * top.se:
            return "the curve falls below 0, and has no limit"
        if 10 * chains.nbeta * self._rounding > _MAX_ROUNDING * top.scale:
            return "the curve is not flat where rounding errors begin; use float64"
        if 10 * chains.condition > _LAST_CONDITION or chains.nbeta > 1e20 * chains.localization:
            return "the curve is not flat at the largest nβ that can be sampled"
        return ""

    def _refine(self, coarse: Estimate, precision: float, *, brief: bool) -> Estimate:
        """Halve the step until the estimate stays."""
        for halvings in range(1, _HALVINGS + 1):
            fine = self._run(_COARSE_STEP / 2**halvings, precision, brief=brief)
            checked = fine.checked_by(coarse)
            if not checked.too_coarse:
                break
            coarse = fine
        if self.chains.nbeta * self._rounding > _MAX_ROUNDING * checked.scale:
            return replace(checked, fault="nβ magnifies the loss's rounding errors; use float64")
        if not checked.fault and checked.se > max(_MAX_SE, 2 * precision) * checked.scale:
            return replace(checked, fault="the chains move too slowly for a useful standard error")
        return checked

    def _climb(self, top: float, towards: float = 0) -> None:
        chains = self.chains
        if not chains.steps_taken:
            self._travel(_COARSE_STEP / 2, _TRAVEL / 2)
        while chains.nbeta < top:
            self._frozen = chains.condition * towards / chains.nbeta > _LAST_CONDITION
            start, goal = chains.nbeta, min(top, 10 * chains.nbeta)
            blocks = math.ceil(4 * math.log10(goal / start))
            for left in reversed(range(blocks)):
                chains.set_nbeta(goal * (start / goal) ** (left / blocks))
                self._advance(_COARSE_STEP, self._friction(_COARSE_STEP, 0.3), tune=True)
            chains.fit_mass()
            self._travel(_COARSE_STEP, _TRAVEL)

    def _travel(self, step: float, relaxations: float, *, tune: bool = True) -> None:
        """The friction falls like 1/time, which damps each direction critically in its turn."""
        time = 1.5 * BLOCK_STEPS
        while time < relaxations * self._relaxation(step) + 2 * BLOCK_STEPS:
            self._advance(step, self._friction(step, 4 / time), tune=tune)
            time += BLOCK_STEPS

    def _run(self, step: float, precision: float, *, brief: bool = False) -> Estimate:
        """Until the checks pass and the error is small, or the effort is spent.

        A `brief` run is one of a curve's, whose other points check the flat directions.
        """
        chains, relaxation = self.chains, self._relaxation(step)
        alternate = relaxation > _ALTERNATE_FROM
        # Of the blocks that are read, each turn has this many, and drops those that still cool.
        turn = math.ceil(max(_SHORTEST_RUN, relaxation / 3) / BLOCK_STEPS)
        if alternate:
            first, cooling = turn * (1 if brief else _RUN - 1), 3
        else:
            first = math.ceil(max(_SHORTEST_RUN, _RUN * relaxation) / BLOCK_STEPS)
            cooling = 0 if step == _COARSE_STEP else max(2, first // 5)
        friction = self._friction(step, _READING_FRICTION * alternate)
        last = chains.steps_taken + (_LONGEST_RUNG if brief else _LONGEST_RUN)
        travels = alternate and not (brief and step < _COARSE_STEP)
        blocks, start, length, restarted = list[Block](), 0, first, self._divergences
        while True:
            while len(blocks) < length:
                if not blocks or (alternate and len(blocks) % turn == 0):
                    if travels and (blocks or not brief):
                        self._travel(step, 1, tune=False)
                    for _ in range(cooling):
                        self._advance(step, friction, tune=False)
                blocks.append(self._advance(step, friction, tune=False))
                if self._divergences != restarted:
                    blocks, restarted = [], self._divergences
            found = estimate(blocks[start:], chains.target.dim, brief)
            # The error falls with the root of the length.
            lacking = (found.se / (precision * found.scale)) ** 2
            if chains.steps_taken > last + _LONGEST_RUN * bool(found.fault and not brief):
                return replace(found, too_coarse=found.too_coarse and brief)
            if found.fault and length < first * (2 if found.too_coarse else _PATIENCE):
                start, length = max(start, length // 2), 2 * length
            elif lacking > 1 and not found.fault:
                length = math.ceil(length * min(max(lacking, 1.3), 2))
            else:
                return found
            length += -length % turn * alternate

    def _advance(self, step: float, friction: float, *, tune: bool) -> Block:
        """One block, on as few rows as the heat allows. A divergence shortens all later steps."""
        chains, target = self.chains, self.chains.target
        while True:
            taken = step * self._caution
            if self._recent and target.rows_for(1) < target.n_rows:
                allowed = _HEAT * (step / _COARSE_STEP) ** 2 * scale_of(self._recent)
                # The heat goes with 1/rows − 1/n. Rows fall only once they are far too many.
                per_row = chains.heat(taken, friction, 1) / (1 - 1 / target.n_rows)
                wanted = per_row / (allowed + per_row / target.n_rows)
                if wanted > chains.rows or wanted < chains.rows / 2:
                    chains.rows = target.rows_for(wanted)
            try:
                block = chains.advance(taken, friction, tune=tune)
                break
            except DivergedError:
                self._divergences += 1
                if self._divergences > _MAX_DIVERGENCES:
                    raise
                chains.curvature *= 2
                self._caution *= 0.9
        self._recent = [*self._recent[-7:], block]
        self._show(
            f"nβ = {chains.nbeta:.3g}, {chains.steps_taken:,} steps of {chains.rows:,} rows, "
            f"llc ≈ {block.energy.mean() - block.heat:.4g}"
        )
        return block

    def _relaxation(self, step: float) -> float:
        most = _FROZEN_CONDITION if self._frozen else 10 * _LAST_CONDITION
        return math.sqrt(min(self.chains.condition, most)) / (step * self._caution)

    def _friction(self, step: float, least: float) -> float:
        """Critical damping of the flat directions, or `least` if that is more."""
        return max(2 / self._relaxation(step), least)
