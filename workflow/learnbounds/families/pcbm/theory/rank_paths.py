"""The cheapest path of a deep PCBM's running rank, without listing paths. See docs/deep.md.

The rank starts at N and ends at 0. A path's cost is a sum over its N unit drops, of which the
i-th in layer j has the price `base[j]` + i. So a cheapest path takes every drop below some price,
as far as the floors and ceilings allow, and bisection finds that price for each layer.

Arrays are (layers, networks). Arguments are not checked.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.families.pcbm.common.deep_shapes import TrueRanks
from learnbounds.support.arrays import Floats, Ints


class _DropPrices(NamedTuple):
    inputs: Ints
    base: Ints
    floor: Ints  # Of the rank after the layer
    ceiling: Ints


def cheapest_paths(
    inputs: Ints, widths: Ints, bottleneck: Ints, concepts: Ints, ranks: TrueRanks
) -> tuple[Floats, Ints]:
    """λ and m of each network.

    `widths` ends with the outputs'. Its row `bottleneck` counts the tacit units only.
    """
    layer = np.arange(len(widths))[:, None]
    floor = np.where(layer <= bottleneck, ranks.joint, ranks.output)
    room = widths + ranks.concept * (layer == bottleneck)
    floor[-1] = room[-1] = 0
    ceiling = np.minimum.accumulate(np.minimum(room, inputs))
    layers = _DropPrices(inputs, widths + floor + concepts * (layer >= bottleneck), floor, ceiling)

    price = _clearing_price(layers)
    left, usable = _ranks_at(layers, price)
    left_below, usable_below = _ranks_at(layers, price - 1)
    lowest, highest = np.maximum(left, usable_below), np.minimum(left_below, usable)
    drops = -np.diff(lowest, axis=0, prepend=inputs[None])
    cost = (drops * (2 * layers.base + drops + 1)).sum(axis=0) - inputs * (inputs + 1)
    # A layer with no drop at the clearing price only passes on the choices made before it.
    choices = ((highest - lowest) * (price > layers.base)).sum(axis=0)
    return cost / 4, 1 + choices


def _clearing_price(layers: _DropPrices) -> Ints:
    """For each layer, the least price at which the later layers can drop all that is left."""
    too_low = np.zeros_like(layers.base)
    for bit in reversed(range(int((layers.base + layers.inputs).max()).bit_length())):
        left, usable = _ranks_at(layers, too_low + 2**bit)
        too_low += 2**bit * (left > usable)
    return too_low + 1


def _ranks_at(layers: _DropPrices, price: Ints) -> tuple[Ints, Ints]:
    """The rank left after each layer, and the rank that the later layers can drop to 0.

    Row j of both takes every drop that costs at most `price[j]`.
    """
    inputs, base, floor, ceiling = layers
    left, usable = np.zeros_like(price) + inputs, np.zeros_like(price)
    for j in range(len(base)):
        left[j:] -= np.maximum(price[j:] - base[j], 0)
        np.minimum(np.maximum(left[j:], floor[j]), ceiling[j], out=left[j:])
    for j in range(len(base) - 1, 0, -1):
        usable[:j] += np.maximum(price[:j] - base[j], 0)
        np.minimum(np.maximum(usable[:j], floor[j - 1]), ceiling[j - 1], out=usable[:j])
    return left, usable
