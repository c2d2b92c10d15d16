"""Whether plans from simulated pilots buy the right concepts, and reach their target.

Each plan is carried out on new rows, with a reduced rank regression that shares no code with the
planner. The error of a fit is exact, from the true weights.
"""

import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.signal import lfilter

from learnbounds import PilotPlan, plan_from_pilot
from timing import print_table

PILOTS = 100
FITS = 40
GROUP_ROWS = 6
CORRELATION = 0.8


@dataclass(frozen=True)
class World:
    """Each output has noise 1. The concepts are the hidden units, then one irrelevant input.

    Rows that are `related` by "groups" or "time" have correlated inputs and noise. With `text`, two
    hidden units are recorded as one concept, whose level says in which third of the plane they lie.
    """

    name: str
    inputs: int
    outputs: int
    hidden: int
    strength: float
    concept_noise: float
    target_rmse: float
    pilot_rows: int
    related: str = ""
    text: bool = False

    @property
    def weights(self) -> np.ndarray:
        mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 9))).Q
        mixing = mixing[: self.outputs, : self.hidden]
        mixing = self.strength * mixing / np.sqrt(np.mean(mixing**2))
        directions = np.eye(self.hidden + 1, self.inputs)
        return np.vstack([mixing @ directions[:-1], directions])

    def normal(self, rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
        own = rng.normal(size=(rows, columns))
        if self.related == "groups":
            shared = rng.normal(size=own.shape)[np.arange(rows) // GROUP_ROWS]
            return np.sqrt(CORRELATION) * shared + np.sqrt(1 - CORRELATION) * own
        if self.related == "time":
            own[1:] *= np.sqrt(1 - CORRELATION**2)
            return lfilter([1], [1, -CORRELATION], own, axis=0)
        return own

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        x = self.normal(rows, self.inputs, rng)
        noise = np.repeat([1, self.concept_noise], [self.outputs, self.hidden + 1])
        z = x @ self.weights.T + noise * self.normal(rows, len(noise), rng)
        if self.text:
            third = np.arctan2(z[:, -3], z[:, -2]) // (2 * np.pi / 3) % 3
            z[:, -3:-1] = third[:, None] == [1, 2]
        return x, z

    def plan(self, rng: np.random.Generator) -> PilotPlan:
        """From a new pilot. Each concept is named by the digits of its columns."""
        x, z = self.draw(self.pilot_rows, rng)
        y, c = np.hsplit(z, [self.outputs])
        concepts = pd.DataFrame(c).rename(columns=str)
        if self.text:
            levels = np.array([*"abc"])[(c[:, 0] + 2 * c[:, 1]).astype(int)]
            concepts = pd.DataFrame({"01": levels, "2": c[:, 2]})
        order = np.arange(len(x)) // (GROUP_ROWS if self.related == "groups" else 1)
        keys = {self.related: order} if self.related else {}
        return plan_from_pilot(
            x, y, concepts, target_rmse=self.target_rmse, concept_cost=0.2, **keys
        )

    def errors(self, concepts: tuple[int, ...], rank: int, rows: int, fits: int) -> np.ndarray:
        """The mean squared error on the outputs of each of `fits` maximum-likelihood fits."""
        rng = np.random.default_rng([rows, rank])
        outputs = self.outputs
        columns = [*range(outputs), *(outputs + concept for concept in concepts)]
        found = []
        for _ in range(fits):
            x, z = self.draw(rows, rng)
            x_mean = x.mean(axis=0)
            z_mean = z[:, columns].mean(axis=0)
            x = x - x_mean
            z = z[:, columns] - z_mean
            plain = np.linalg.solve(x.T @ x, x.T @ z)
            fitted = x @ plain
            residual = (z - fitted).T @ (z - fitted)
            _, directions = eigh(fitted.T @ fitted, residual)
            kept = directions[:, ::-1][:, :rank]
            fit = (plain @ kept @ kept.T @ residual)[:, :outputs]
            slopes = np.sum((fit - self.weights[:outputs].T) ** 2)
            found.append(1 + (slopes + np.sum((z_mean[:outputs] - x_mean @ fit) ** 2)) / outputs)
        return np.array(found)


WORLDS = (
    World("one precise concept", 30, 1, 1, 1, 0.2, 1.05, 5000),
    World("the same, small pilot", 30, 1, 1, 1, 0.2, 1.1, 300),
    World("two that help only together", 40, 1, 2, 1, 0.2, 1.05, 2000),
    World("three outputs, two concepts", 50, 3, 2, 1, 0.3, 1.04, 1000),
    World("weak signal", 50, 3, 1, 0.3, 0.5, 1.03, 1000),
    World("noisy concept", 30, 2, 1, 1, 3, 1.05, 1000),
    World("a text concept of 3 levels", 40, 1, 2, 1, 0.2, 1.05, 2000, text=True),
    World("groups of 6", 30, 1, 1, 1, 0.2, 1.1, 3000, "groups"),
    World("groups of 6, noisy concept", 10, 1, 1, 1, 3, 1.15, 1200, "groups"),
    World("a series", 30, 1, 1, 1, 0.2, 1.1, 3000, "time"),
    World("a series, noisy concept", 10, 1, 1, 1, 3, 1.15, 1200, "time"),
)


def outcomes(world: World) -> list[str]:
    rng = np.random.default_rng(1)

    @cache
    def rmse(concepts: tuple[int, ...], rank: int, rows: int) -> float:
        return float(np.sqrt(world.errors(concepts, rank, rows, FITS).mean()))

    relevant = []
    irrelevant = []
    planned = []
    reached = []
    safe = []
    for _ in range(PILOTS):
        best = world.plan(rng).best
        bought = tuple(map(int, "".join(best.concepts))) if best else ()
        relevant.append(set(range(world.hidden)) <= set(bought))
        irrelevant.append(world.hidden in bought)
        if best:
            rank = len(bought) + best.tacit_dim
            planned.append(best.n_samples)
            reached.append(rmse(bought, rank, min(best.n_samples, 5000)))
            if best.n_samples_high:
                # More rows only help, so a cap cannot flatter the count.
                safe.append(rmse(bought, rank, min(best.n_samples_high, 1000)) <= world.target_rmse)
    return [
        f"{100 * np.mean(relevant):.0f}",
        f"{100 * np.mean(irrelevant):.0f}",
        f"{np.median(planned):.0f}",
        f"{np.median(reached):.3f}",
        f"{sum(safe)} of {len(safe)}",
    ]


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    header = ["case", "inputs, outputs", "pilot rows", "target RMSE", "relevant bought, %"]
    header += ["irrelevant bought, %", "median rows", "median RMSE reached", "high end is enough"]
    rows = (
        [w.name, f"{w.inputs}, {w.outputs}", f"{w.pilot_rows:,}", w.target_rmse, *outcomes(w)]
        for w in WORLDS
    )
    print_table(f"Plans from {PILOTS} pilots each", header, rows)


if __name__ == "__main__":
    main()
