"""Which of the graphs with k edges is behind the spins of an Ising model?"""

from itertools import combinations, product

import curves
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import log_softmax

import learnbounds as lb


class Finite:
    """A distribution on the states 0, 1, 2, …"""

    def __init__(self, logs: np.ndarray) -> None:
        self.logs = logs
        self.chances = np.exp(logs)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.logs), n, p=self.chances)

    def log_prob(self, rows: np.ndarray) -> np.ndarray:
        return self.logs[rows]

    def kl_divergence(self, other: "Finite") -> float:
        return float(self.chances @ (self.logs - other.logs))


class IsingGraphs(list[Finite]):
    """p(x) ∝ exp(coupling·Σ xᵢxⱼ), over a graph's edges. A state is a vector of spins."""

    def __init__(self, nodes: int, edges: int, coupling: float) -> None:
        self.nodes = nodes
        # A graph is a row of 0s and 1s, with a slot for each pair of nodes.
        first, second = np.triu_indices(nodes, 1)
        slots = np.eye(len(first))
        self.graphs = np.array([sum(chosen) for chosen in combinations(slots, edges)])
        spins = np.array(list(product([-1, 1], repeat=nodes)))
        agreements = spins[:, first] * spins[:, second]
        self.logs = log_softmax(coupling * agreements @ self.graphs.T, axis=0)
        super().__init__(map(Finite, self.logs.T))

    def log_prob(self, rows: np.ndarray) -> np.ndarray:
        return self.logs[rows]

    def shapes(self) -> np.ndarray:
        """One graph of each shape. Renumbering the nodes changes no chance of failure."""
        first, second = np.triu_indices(self.nodes, 1)
        slot = np.zeros((self.nodes, self.nodes), dtype=int)
        slot[first, second] = slot[second, first] = np.arange(len(first))
        index = {graph.tobytes(): number for number, graph in enumerate(self.graphs)}
        # Link each graph to its renumbered copies. A swap and a rotation generate all of those.
        swap = np.r_[1, 0, 2 : self.nodes]
        rotation = np.roll(np.arange(self.nodes), 1)
        links = []
        for order in (swap, rotation):
            renumbered = self.graphs[:, slot[order[first], order[second]]]
            links += [(number, index[graph.tobytes()]) for number, graph in enumerate(renumbered)]
        linked = coo_array((np.ones(len(links)), np.array(links).T), (len(self), len(self)))
        _, shapes = connected_components(linked)
        _, first_of_each = np.unique(shapes, return_index=True)
        return first_of_each


@lb.study(seconds=1)
def ising(
    rng: np.random.Generator,
    *,
    nodes: int,
    edges: int,
    coupling: float,
    misplaced: int,
    n_samples: int,
    trials: int = 2000,
) -> dict[str, float]:
    """Bounds on the chance of selecting the wrong Ising graph."""
    family = IsingGraphs(nodes, edges, coupling)
    near = {"distance": edges - family.graphs @ family.graphs.T, "radius": misplaced}
    return curves.results(family, n_samples, trials, rng, representatives=family.shapes(), **near)


def lines(cube: xr.Dataset) -> dict[str, xr.Dataset]:
    """The last nodes, edges and trials, at each coupling and number of misplaced edges."""
    cube = cube.isel(nodes=-1, edges=-1, trials=-1)
    return {
        f"coupling {c:g}, {m} misplaced": cube.sel(coupling=c, misplaced=m)
        for c, m in product(cube.coupling.values, cube.misplaced.values)
    }


@ising.plot
def errors(cube: xr.Dataset) -> Figure:
    """Lower bounds and the true error of selecting an Ising graph

    An answer fails if it misplaces more edges than the title allows. Answers are graphs of the
    class, except in the one bound that says otherwise. Bars are ±2 standard errors.
    """
    figure = Figure((7, 2.4 * cube.coupling.size + 0.9), layout="constrained")
    panels = figure.subplots(cube.coupling.size, cube.misplaced.size, squeeze=False)
    for axes, (title, line) in zip(panels.flat, lines(cube).items(), strict=True):
        curves.draw(axes, line)
        axes.set_title(title)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


@ising.finding
def how_loose(cube: xr.Dataset) -> str:
    return " ".join(f"At {title}, {curves.looseness(line)}" for title, line in lines(cube).items())
