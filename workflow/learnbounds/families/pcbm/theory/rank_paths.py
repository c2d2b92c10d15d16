"""The cheapest path of a deep PCBM's running rank, without listing paths. See docs/appendix.md.

The rank starts at N and ends at 0. A path's cost is a sum over its N unit drops, of which the
i-th in layer j has the price `base[j]` + i. So a cheapest path takes every drop below some price,
as far as the floors and ceilings allow, and bisection finds that price for each layer.

The time grows as depth² × log(width). Arrays have the shape (layers, networks), and arguments are
not checked.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.families.pcbm.deep_shapes import TrueRanks
from learnbounds.families.pcbm.theory.rlct import Coefficients
from learnbounds.support.arrays import Ints


class _DropPrices(NamedTuple):
    """What a drop of rank costs in each layer, and the limits on the rank after that layer."""

    inputs: Ints
    base: Ints
    floor: Ints
    ceiling: Ints


def cheapest_paths(
    inputs: Ints, widths: Ints, bottleneck: Ints, concepts: Ints, ranks: TrueRanks
) -> Coefficients:
    """λ and m of each network.

    The last row of `widths` is the outputs'. Its row `bottleneck` counts the tacit units only.
    """
    layers = _drop_prices(inputs, widths, bottleneck, concepts, ranks)
    price = _clearing_price(layers)
    # The lowest and the highest of the cheapest paths differ only in drops at the clearing price.
    lowest = np.maximum(_rank_left(layers, price), _rank_droppable(layers, price - 1))
    highest = np.minimum(_rank_left(layers, price - 1), _rank_droppable(layers, price))
    drops = -np.diff(lowest, axis=0, prepend=inputs[None])
    twice_cost = (drops * (2 * layers.base + drops + 1)).sum(axis=0) - inputs * (inputs + 1)
    # A layer with no drop at the clearing price only passes on the choices made before it.
    choices = np.where(price > layers.base, highest - lowest, 0).sum(axis=0)
    return Coefficients(rlct=twice_cost / 4, multiplicity=1 + choices)


def _drop_prices(
    inputs: Ints, widths: Ints, bottleneck: Ints, concepts: Ints, ranks: TrueRanks
) -> _DropPrices:
    layer = np.arange(len(widths))[:, None]
    floor = np.where(layer <= bottleneck, ranks.joint, ranks.output)
    capacity = np.where(layer == bottleneck, widths + ranks.concept, widths)
    # The output layer drops all the rank that is left.
    floor[-1] = 0
    capacity[-1] = 0
    ceiling = np.minimum.accumulate(np.minimum(capacity, inputs))
    base = widths + floor + np.where(layer >= bottleneck, concepts, 0)
    return _DropPrices(inputs, base, floor, ceiling)


def _clearing_price(layers: _DropPrices) -> Ints:
    """For each layer, the least price at which the later layers can drop all that is left.

    The highest price that is too low is found bit by bit, from the largest bit down.
    """
    too_low = np.zeros_like(layers.base)
    highest_price = int((layers.base + layers.inputs).max())
    for bit in reversed(range(highest_price.bit_length())):
        trial = too_low + 2**bit
        falls_short = _rank_left(layers, trial) > _rank_droppable(layers, trial)
        too_low = np.where(falls_short, trial, too_low)
    return too_low + 1


def _rank_left(layers: _DropPrices, price: Ints) -> Ints:
    """The rank after each layer j, if it and those before take every drop up to `price[j]`."""
    left = np.zeros_like(price) + layers.inputs
    for j in range(len(price)):
        left[j:] -= np.maximum(price[j:] - layers.base[j], 0)
        np.minimum(np.maximum(left[j:], layers.floor[j]), layers.ceiling[j], out=left[j:])
    return left


def _rank_droppable(layers: _DropPrices, price: Ints) -> Ints:
    """The rank that the layers after each layer j can bring to 0, by drops up to `price[j]`."""
    droppable = np.zeros_like(price)
    for j in range(len(price) - 1, 0, -1):
        earlier = droppable[:j]
        earlier += np.maximum(price[:j] - layers.base[j], 0)
        np.minimum(np.maximum(earlier, layers.floor[j - 1]), layers.ceiling[j - 1], out=earlier)
    return droppable
