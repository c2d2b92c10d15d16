"""The deep coefficient against listed paths, the known special cases, and its proof's count."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from learnbounds import InputError, deep_linear_rlct, deep_pcbm_rlct, pcbm_rlct
from learnbounds.families.pcbm.theory.deep import deep_variables


def coefficient(inputs, encoder, tacit, concepts, decoder, outputs, k, q, s):
    ranks = {"concept_rank": k, "output_rank": q, "joint_rank": s}
    return deep_pcbm_rlct(
        inputs, outputs, tacit, concepts, encoder=encoder, decoder=decoder, **ranks
    )


def listed_paths(inputs, encoder, tacit, concepts, decoder, outputs, k, q, s):
    """The cost of every path, straight from the table in docs/appendix.md."""
    layers = [(w, w, s, 0) for w in encoder]
    layers += [(tacit, tacit + k, s, concepts), *((w, w, q, 0) for w in decoder)]
    paths = {(inputs,): 0}
    for width, ceiling, floor, labelled in layers:
        paths = {
            (*path, rank): cost + labelled * path[-1] + (path[-1] - rank) * (width - rank + floor)
            for path, cost in paths.items()
            for rank in range(floor, min(path[-1], ceiling) + 1)
        }
    return {path: cost + outputs * path[-1] for path, cost in paths.items()}


def below(lower, upper):
    return all(a <= b for a, b in zip(lower, upper, strict=True))


def test_it_is_the_cheapest_listed_path_and_refuses_where_there_is_none():
    rng, multiplicities, refused = np.random.default_rng(0), set(), 0
    for _ in range(1500):
        encoder, decoder = (rng.integers(2, 8, rng.integers(4)).tolist() for _ in range(2))
        inputs, outputs, tacit, concepts = rng.integers([1, 1, 0, 0], [9, 8, 7, 4]).tolist()
        k, q = int(rng.integers(concepts + 1)), int(rng.integers(min(outputs, 2) + 1))
        s = int(rng.integers(max(k, q), k + q + 1))
        network = (inputs, encoder, tacit, concepts, decoder, outputs, k, q, s)
        if not (costs := listed_paths(*network)):
            refused += 1
            with pytest.raises(InputError, match="cannot hold"):
                coefficient(*network)
            continue
        least, chains = min(costs.values()), {}
        for path in sorted(path for path, cost in costs.items() if cost == least):
            chains[path] = 1 + max((n for p, n in chains.items() if below(p, path)), default=0)
        assert coefficient(*network) == (least / 2, max(chains.values()))
        multiplicities.add(max(chains.values()))
    assert refused > 50
    assert multiplicities >= {1, 2, 3, 4, 5, 7}


def test_without_concepts_it_is_a_deep_linear_network_wherever_the_bottleneck_sits():
    rng = np.random.default_rng(1)
    for layers, low, high in [(5, 1, 9)] * 200 + [(102, 900, 1001), (40, 9 * 10**6, 10**7)] * 2:
        widths = rng.integers(low, high, layers).tolist()
        rank, at = int(rng.integers(min(widths) + 1)), int(rng.integers(1, layers - 1))
        sides = {"encoder": widths[1:at], "decoder": widths[at + 1 : -1]}
        found = deep_pcbm_rlct(widths[0], widths[-1], widths[at], 0, output_rank=rank, **sides)
        assert found == deep_linear_rlct(widths, rank)


def test_without_a_decoder_it_is_the_deep_linear_network_of_outputs_and_concepts_stacked():
    rng = np.random.default_rng(2)
    for _ in range(300):
        tacit, concepts, outputs = rng.integers([0, 1, 1], [5, 4, 6]).tolist()
        inputs, *encoder = rng.integers(concepts, 9, rng.integers(1, 5)).tolist()
        most = min(inputs, *encoder, concepts + min(tacit, outputs))
        s = int(rng.integers(concepts, most + 1))
        found = coefficient(
            inputs, encoder, tacit, concepts, [], outputs, concepts, min(s, outputs), s
        )
        assert found == deep_linear_rlct(
            [inputs, *encoder, tacit + concepts, outputs + concepts], s
        )


def test_without_extra_layers_it_is_the_three_layer_coefficient():
    for shape in itertools.product([1, 3, 6], [1, 4], [0, 2, 5], [0, 1, 4]):
        inputs, outputs, tacit, concepts = shape
        for k in range(min(concepts, inputs) + 1):
            for rank in range(min(inputs - k, outputs, tacit) + 1):
                found = deep_pcbm_rlct(*shape, concept_rank=k, joint_rank=k + rank)
                assert found == pcbm_rlct(*shape, rank, concept_rank=k)


def test_ranks_default_to_the_largest_that_fit():
    found = deep_pcbm_rlct(9, 7, 2, 3, encoder=np.array([8, 4]), decoder=range(3, 5))
    assert found == coefficient(9, [8, 4], 2, 3, [3, 4], 7, k=3, q=3, s=4)


def test_a_cube_holds_each_cells_own_network():
    axes = np.meshgrid([2, 6], [1, 5], [2, 3], [0, 4], [0, 1], [3, 7], [0, 2], [0, 1], sparse=True)
    values = deep_variables(*axes)
    values["rlct_shallow"] = np.broadcast_to(values["rlct_shallow"], values["rlct_exact"].shape)
    for index in np.ndindex(values["rlct_exact"].shape):
        inputs, outputs, tacit, concepts, rank, width, before, after = (
            int(axis[index]) for axis in np.broadcast_arrays(*axes)
        )
        encoder, decoder = [width] * before, [width] * after
        k, s = min(concepts, inputs, *encoder), min(concepts + rank, inputs, *encoder)
        ranks = (k, min(s, outputs, *decoder), s)
        expected = coefficient(inputs, encoder, tacit, concepts, decoder, outputs, *ranks)
        assert (values["rlct_exact"][index], values["multiplicity"][index]) == expected
        shallow = coefficient(inputs, [], tacit, concepts, [], outputs, *ranks)
        assert values["rlct_shallow"][index] == shallow.rlct >= expected.rlct


def exact_fits(inputs, encoder, tacit, concepts, decoder, outputs, k, q, s):
    """The share of all networks over the integers mod 4 that equal the truth, by enumeration."""
    rows = np.eye(inputs, dtype=np.int8)
    true_concepts, true_outputs = np.zeros((concepts, inputs)), np.zeros((outputs, inputs))
    true_concepts[:k], true_outputs[:q] = rows[:k], rows[s - q : s]
    products, counts, total = rows[None], np.array([1]), 1
    for layer, width in enumerate([*encoder, tacit + concepts, *decoder, outputs]):
        entries = list(itertools.product(range(4), repeat=width * products.shape[1]))
        weights = np.array(entries, dtype=np.int8).reshape(len(entries), 1, width, -1)
        reached = (weights @ products % 4).reshape(-1, width, inputs)
        codes = reached.reshape(len(reached), -1) @ 4 ** np.arange(width * inputs)
        _, first, which = np.unique(codes, return_index=True, return_inverse=True)
        products, counts = reached[first], np.bincount(which, np.tile(counts, len(weights)))
        total *= len(weights)
        if layer == len(encoder):
            counts = counts * (products[:, tacit:] == true_concepts).all(axis=(1, 2))
    return Fraction(int(counts[(products == true_outputs).all(axis=(1, 2))].sum()), total)


def spanning(count, dimension):
    """The chance that `count` random vectors span a space of this dimension, mod 2."""
    return math.prod(1 - Fraction(2**i, 2**count) for i in range(dimension))


@pytest.mark.parametrize(
    "network",
    [
        (2, [2], 1, 1, [2], 1, 1, 1, 1),
        (2, [2], 1, 1, [2], 2, 1, 1, 2),
        (2, [2], 2, 1, [1], 2, 0, 1, 1),
        (2, [2, 2], 1, 2, [], 1, 1, 0, 1),
        (2, [], 1, 1, [2], 2, 0, 0, 0),
    ],
)
def test_the_proofs_strata_account_for_every_exact_fit_to_second_order(network):
    """Mod 2², a stratum is a pair of nested paths, and its share is 2^−(their costs).

    The other factors tend to 1 as the prime grows. They are Birkhoff's count of submodules and
    the chance that a layer's rows generate one, each over its leading power.
    """
    _, encoder, tacit, _, decoder, _, k, q, s = network
    layers = [*((w, s, 0) for w in encoder), (tacit, s, k), *((w, q, 0) for w in decoder)]
    costs, share = listed_paths(*network), 0
    for lower, upper in itertools.product(costs, repeat=2):
        if not below(lower, upper):
            continue
        term = Fraction(1, 2 ** (costs[lower] + costs[upper]))
        for j, (width, floor, given) in enumerate(layers):
            for path, inner in ((lower, floor), (upper, lower[j + 1])):
                free, chosen = path[j] - inner, path[j + 1] - inner
                term *= spanning(free, chosen) / spanning(chosen, chosen)
            term *= spanning(width, upper[j + 1] - given)
        share += term
    assert share == exact_fits(*network)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"encoder": 3}, "encoder: 3 is not possible; give a list"),
        ({"decoder": [3, 0]}, "decoder: 0 is not possible"),
        ({"decoder": [2] * 1001}, "decoder: it has 1,001 layers"),
        ({"concept_rank": 3}, "concept_rank: .* since concept_dim is 2"),
        ({"concept_rank": 1.5}, "concept_rank: 1.5 is not possible"),
        ({"concept_rank": 2, "joint_rank": 1}, "concept_rank: .* since joint_rank is 1"),
        ({"encoder": [2], "joint_rank": 3}, "joint_rank: .* the narrowest encoder layer is 2"),
        ({"decoder": [1], "output_rank": 2}, "output_rank: .* the narrowest decoder layer is 1"),
        ({"output_rank": 1, "joint_rank": 4}, r"joint_rank: .* concept_rank \+ output_rank is 3"),
    ],
)
def test_a_refusal_names_the_argument_and_what_limits_it(arguments, message):
    with pytest.raises(InputError, match=message):
        deep_pcbm_rlct(5, 4, 3, 2, **arguments)
