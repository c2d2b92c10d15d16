"""The residuals of a PCBM with linear or tanh units, and their Jacobian, for the annealed sampler.

A real output or concept gives its difference from the truth. A softmax or a Bernoulli concept
gives 2(√p − √p⁰), whose square has the same λ as the KL divergence. The weight vector holds B
(H×N), with the concepts last, and then A (outputs×H), with a row for every class. For each input in
turn, the residuals are those of the outputs and then those of the concepts.
"""

import math
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.compiled import Array3D, Matrix, Vector, inner_kernel, kernel
from learnbounds.support.arrays import Floats


class Architecture(NamedTuple):
    """The layers of a network. Random streams are named after these fields, in this order."""

    real_outputs: int
    classes: int
    tacit: int
    concepts: int
    binary_concepts: int  # The last this many of the concepts are Bernoulli.
    tanh: bool
    separate: bool  # The tacit units and the concepts each fit outputs of their own (eq. 48).


class NetworkResiduals:
    """The `Residuals` of `network` on the rows of `inputs`, against the weights `truth`."""

    def __init__(self, network: Architecture, inputs: Floats, truth: Floats) -> None:
        self._network = network
        self._inputs = np.ascontiguousarray(inputs)
        output_residuals = network.real_outputs + network.classes
        if network.separate:
            output_residuals *= 2
        # A Bernoulli concept has two residuals, one for each of its values.
        concept_residuals = network.concepts + network.binary_concepts
        self._count = len(inputs) * (output_residuals + concept_residuals)
        (self._true_predictions,) = self._predictions(truth[None])

    def values(self, weights: Floats) -> Floats:
        values = self._predictions(weights)
        values -= self._true_predictions
        return values

    def slopes(self, weights: Floats) -> Floats:
        predictions = np.empty((len(weights), self._count))
        slopes = np.zeros((*weights.shape, self._count))
        _evaluate(self._network, self._inputs, weights, predictions, slopes)
        return slopes

    def _predictions(self, weights: Floats) -> Floats:
        predictions = np.empty((len(weights), self._count))
        no_slopes = np.empty((len(weights), 0, 0))
        _evaluate(self._network, self._inputs, weights, predictions, no_slopes)
        return predictions


class _Activations(NamedTuple):
    """The state of one network at one input."""

    x: Floats
    units: Floats  # The values of the hidden units
    derivatives: Floats  # The derivative of the activation function at each unit
    outputs: Floats  # Working space for the outputs, or for the two values of a Bernoulli concept


class _Destination(NamedTuple):
    """Where one network's predictions and their slopes go. `slopes` is empty if none are wanted."""

    predictions: Floats
    slopes: Floats


def _evaluate(
    net: Architecture, inputs: Floats, weights: Floats, predictions: Floats, slopes: Floats
) -> None:
    """Fill `predictions`, and unless `slopes` is empty, those of its entries that are not 0."""
    hidden = net.tacit + net.concepts
    outputs = np.empty(max(net.real_outputs + net.classes, 2))
    units = np.empty(hidden)
    derivatives = np.empty(hidden)
    weights = np.ascontiguousarray(weights)
    _evaluate_all(net, inputs, weights, predictions, slopes, units, derivatives, outputs)


# The caller allocates the working space. Numba's runtime can then be turned off, which saves
# counting the references to every view of an array.
@kernel(_nrt=False)
def _evaluate_all(
    net: Architecture,
    inputs: Matrix,
    weights: Matrix,
    predictions: Matrix,
    slopes: Array3D,
    units: Vector,
    derivatives: Vector,
    outputs: Vector,
) -> None:
    hidden = net.tacit + net.concepts
    for p in range(len(weights)):
        w = weights[p]
        out = _Destination(predictions[p], slopes[p])
        row = 0
        for i in range(len(inputs)):
            state = _Activations(inputs[i], units, derivatives, outputs)
            _activate(net, w, state)
            if net.separate:
                row = _write_outputs(net, w, state, 0, net.tacit, out, row)
                row = _write_outputs(net, w, state, net.tacit, hidden, out, row)
            else:
                row = _write_outputs(net, w, state, 0, hidden, out, row)
            row = _write_concepts(net, state, out, row)


@inner_kernel(inline="always")
def _activate(net: Architecture, w: Floats, state: _Activations) -> None:
    """Compute the hidden units at the input `state.x`."""
    input_dim = len(state.x)
    for h in range(len(state.units)):
        total = 0.0
        for i in range(input_dim):
            total += w[h * input_dim + i] * state.x[i]
        if net.tanh:
            state.units[h] = math.tanh(total)
            state.derivatives[h] = 1 - state.units[h] * state.units[h]
        else:
            state.units[h] = total
            state.derivatives[h] = 1.0


@inner_kernel(inline="always")
def _write_outputs(
    net: Architecture,
    w: Floats,
    state: _Activations,
    start: int,
    stop: int,
    out: _Destination,
    row: int,
) -> int:
    """Write the outputs that the hidden units `start` to `stop` give, and return the next row."""
    hidden = len(state.units)
    a_offset = hidden * len(state.x)
    count = net.real_outputs + net.classes
    outputs = state.outputs
    for k in range(count):
        total = 0.0
        for h in range(start, stop):
            total += w[a_offset + k * hidden + h] * state.units[h]
        outputs[k] = total
    _root_softmax(outputs, net.real_outputs, count)

    for k in range(count):
        is_real = k < net.real_outputs
        out.predictions[row] = outputs[k] if is_real else 2 * outputs[k]
        if out.slopes.size:
            # A real output depends on its own row of A, and a class on the rows of all the classes.
            first = k if is_real else net.real_outputs
            last = k + 1 if is_real else count
            for h in range(start, stop):
                by_unit = 0.0
                for j in range(first, last):
                    by_logit = 1.0 if is_real else _root_softmax_slope(outputs, k, j)
                    out.slopes[a_offset + j * hidden + h, row] = by_logit * state.units[h]
                    by_unit += by_logit * w[a_offset + j * hidden + h]
                _write_unit_slopes(state, h, by_unit, out, row)
        row += 1
    return row


@inner_kernel(inline="always")
def _write_concepts(net: Architecture, state: _Activations, out: _Destination, row: int) -> int:
    """Write the concepts, and return the next row."""
    hidden = len(state.units)
    first_binary = hidden - net.binary_concepts
    for h in range(net.tacit, first_binary):
        out.predictions[row] = state.units[h]
        if out.slopes.size:
            _write_unit_slopes(state, h, 1.0, out, row)
        row += 1
    roots = state.outputs
    for h in range(first_binary, hidden):
        # A Bernoulli concept is a softmax over the two logits (unit, 0).
        roots[0] = state.units[h]
        roots[1] = 0.0
        _root_softmax(roots, 0, 2)
        for k in range(2):
            out.predictions[row] = 2 * roots[k]
            if out.slopes.size:
                _write_unit_slopes(state, h, _root_softmax_slope(roots, k, 0), out, row)
            row += 1
    return row


@inner_kernel(inline="always")
def _write_unit_slopes(
    state: _Activations, h: int, by_unit: float, out: _Destination, row: int
) -> None:
    """Write a prediction's slopes in the weights of unit h, given its slope in the unit."""
    input_dim = len(state.x)
    for i in range(input_dim):
        out.slopes[h * input_dim + i, row] = by_unit * state.derivatives[h] * state.x[i]


@inner_kernel(inline="always")
def _root_softmax(logits: Floats, start: int, stop: int) -> None:
    """Replace logits[start:stop] by the square roots of their softmax."""
    largest = -math.inf
    for k in range(start, stop):
        largest = max(largest, logits[k])
    total = 0.0
    for k in range(start, stop):
        logits[k] = math.exp((logits[k] - largest) / 2)
        total += logits[k] * logits[k]
    for k in range(start, stop):
        logits[k] /= math.sqrt(total)


@inner_kernel(inline="always")
def _root_softmax_slope(roots: Floats, k: int, j: int) -> float:
    """∂(2√p_k)/∂logit_j = √p_k·(δ_jk − p_j), where `roots` holds √p."""
    delta = 1.0 if j == k else 0.0
    slope: float = roots[k] * (delta - roots[j] * roots[j])
    return slope
