"""`measure_llc`: the local learning coefficient of a trained network."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from learnbounds.measure.chain_setup import ChainSetup, check_precision, default_nbeta
from learnbounds.measure.conclusion import (
    checked_where_the_chains_went,
    result_before_start,
    result_of,
)
from learnbounds.measure.llc_result import LocalCoefficient
from learnbounds.measure.model import Loss
from learnbounds.measure.network import NetworkLoss
from learnbounds.samplers.kinetic.curve import curve_at, curve_to_limit
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.judgement import Precision
from learnbounds.support.arguments import positive
from learnbounds.support.errors import InputError

# The default standard error, as a share of the result. Steps are cheap on a small network.
_SMALL_NETWORK_PRECISION = 0.01
# A large network gets twice that error, which takes a quarter of the steps.
_LARGE_NETWORK_PRECISION = 0.02
# The limit has one default, whatever the size of the network.
_LIMIT_PRECISION = 0.015
# Near 0 a share of the result would take very long, so the default error is at least a share of
# this, which is what one regular weight adds to a coefficient.
_LEAST_SCALE = 0.5


def measure_llc(
    model: Any,
    data: Any,
    loss: str | Loss | None = None,
    *,
    weights: Any = None,
    nbeta: float | Sequence[float] | Literal["limit"] | None = None,
    localization: float | None = None,
    labels: Literal["data", "model"] = "data",
    only: str | Sequence[str] | Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    seed: int | np.random.Generator = 0,
    precision: float | None = None,
    seconds: float | None = None,
    progress: bool = True,
) -> LocalCoefficient:
    """Measure the local learning coefficient of a trained network (Lau et al. 2023).

    It is nβ·(E[L(w)] − L(w*)) under the density ∝ exp(−nβ·L(w) − γ‖w − w*‖²/2), where L is the
    mean loss over n rows and w* the given weights. That is a definite number for each nβ and γ. It
    tends to the local λ as nβ grows, if w* is a local minimum. Where it is none, as early in
    training, lower losses lie nearby and the coefficient is small or negative.

    The density is devinterp's, so the same nβ, γ and loss should give the same number. The step
    size, the batch size, the chains and their length are chosen by the sampler, which uses kinetic
    Langevin dynamics. Install `learnbounds[torch]` or `learnbounds[jax]`.

    Parameters
    ----------
    model
        A `torch.nn.Module`, or a JAX function `model(weights, inputs)`.
    data
        `(inputs, targets)`, a dict of tensors, or a PyTorch Dataset or DataLoader of either. A
        module takes a tuple of inputs as its arguments, and a dict as its keywords. A dict's
        `labels` are the targets, as in Hugging Face's batches.
    loss
        `"cross_entropy"`, of logits; `"squared_error"`, which is half the sum over a row's outputs;
        or a function `f(outputs, targets)` that gives one loss a row. Leave it out for a module
        that computes its own loss from `labels`.
    weights
        For a JAX function, its weights as a tree of arrays.
    nbeta
        A number, a list for a curve, or `"limit"`. The default is n/log n for the n of the whole
        data set, so pass your own to compare with devinterp. `"limit"` climbs a decade at a time,
        and adds what the curve has yet to rise if that is under 15%. A network that was trained on
        noisy data seldom has a limit without `labels="model"`.
    localization
        γ. The coefficient depends on it, so give the same to all the networks or checkpoints that
        you compare. The notes describe the default.
    labels
        `"model"` puts the model's own predictions in place of the targets. That makes w* a minimum,
        and measures its geometry alone.
    only
        Names or globs of the weights or layers that move, such as `["blocks.3.*"]`. A dict
        `{name: mask}` moves the entries at which a boolean mask is True, or all if it is None.
        `attention_heads` makes such dicts. Frozen weights never move.
    batch_size
        The most rows in one pass through the model. A step takes as many passes as it needs to keep
        the bias from minibatches small.
    seed
        The same seed gives the same result on the same machine. It is a whole number, or a
        generator to draw one from, such as a study's `rng`.
    precision
        The standard error to aim for, as a share of the result, from 0.001 to 0.1. The default is
        0.01 for a small network, 0.02 for a large one, and 0.015 for the limit. Below a result of
        ½, the first two defaults are shares of ½, so the error is 0.005 or 0.01 at most.
    seconds
        A budget of wall time. When it is spent, the result is the best so far, and has not
        converged. `llc` is NaN if there was no time for a draw. The result then depends on the
        machine's speed, and not only on the seed. A list of nβ shares the time equally.
    progress
        Show how far the chains have come and how long they still need, once a call has taken a few
        seconds.

    Returns
    -------
    LocalCoefficient
        With `llc`, `llc_se`, `converged`, `near_limit`, `reason`, `singular_fluctuation`, `curve`,
        `trace` and `plot()`. A reason is also logged.

    Notes
    -----
    **The default γ** is the least at which a draw of all trainable weights from the localizing
    normal changes the outputs by a quarter of their variance over the rows. So the chains stay
    among networks that compute much the same function. It does not depend on `only`, the labels or
    the seed, so the coefficients of a network's parts can be compared. Outputs that are constant
    are measured against their own size, or against 1 if they are 0. The limit does not depend on γ,
    and takes a weaker one from the norms of the weights.

    **The model** is measured as it computes after `eval()`: with no dropout, and with batch norm's
    running statistics.

    - It is checked against plain calls, before sampling and again where the chains end. The
      sampler's loss must equal that of a plain call at the same weights, and must change as its
      gradient promises. A model that fails is refused, and the error names the weights.
    - It is left as it was, even after Ctrl-C. A PyTorch module works on copies of its weights,
      buffers, caches and inputs, and every pass starts from the same state. Objects that it reaches
      only through a global, a class attribute or a hook's closure are not put back, unless they are
      tensors.
    - It runs in full precision. Autocast and TF32 are off during the call, and half-precision
      weights are sampled in float32. Code that rounds to half precision itself, as a Flax layer
      with `dtype=jnp.bfloat16` does, is refused.
    - It runs on its own device, but only the CPU is tested.
    - At most 2·10⁸ weights can move. There are 2 to 4 chains, or up to 64 for a tiny model, each
      with about seven copies of those weights. A call that would not fit in memory is refused. The
      checks need room for two more copies of the whole module.

    **Unusual weights** are treated as follows.

    - Where weights are tied or share memory, each number moves once and every view of it follows.
    - A complex weight counts as two real ones.
    - Adapters that `eval()` or PEFT has merged are unmerged for the call.
    - A cache of something that is computed from the weights is computed afresh in each pass, if the
      model fills it when it is empty or `train()` clears it.
    - Of Flax's variables, Linen's `params` and NNX's `Param`s move, and `batch_stats` never do.
      `only` can name a collection of your own. In any other JAX tree every float moves, so keep
      state out of `weights`.
    - A hook that masks a gradient is refused, unless `only` masks those entries too. Other hooks on
      a weight's gradient are off during the call.
    - `detach`, `stop_gradient` and a forward pass that clips its weights are refused, unless `only`
      leaves those weights out. `nn.Embedding`'s `max_norm` works.

    **A Dataset or DataLoader,** or a wrapper around one, is read through its own `__iter__`. It is
    read again to check that its rows stay the same, so turn off augmentation. An iterator is read
    only once.

    - An array of more than 1 GiB, or a tenth of the free memory, is kept in a temporary file and
      read by batches, as a NumPy memory map is. Data that need more than half of the free disk
      under TMPDIR are refused.
    - L is a mean over a fixed set of rows, and one pass goes over them all. So a stream with no
      length is refused once it passes 10⁶ rows, 10⁵ batches or 4 GiB. Give the start of an endless
      one, with `itertools.islice`.
    - The model is called on a few rows at a time. Keep what all rows share, such as one graph, in
      the model, and give the rows' numbers as the inputs. Take derivatives by the input in the
      model's `forward`. To give a list as one argument, put it in a tuple.

    **With a dict of tokens,** n is the number of rows, which are whole texts. A cross-entropy is a
    mean over the `result.n_predictions` tokens that count. To take each token as a sample, give
    that number over its logarithm as `nbeta`.

    - Batches may be padded to any lengths, and a Dataset's rows need not be padded. A position with
      an `attention_mask` of 0 never counts, whatever its label, and predicts nothing. A loss of
      your own finds −100 in the labels there. A translator's labels need their own −100.
    - A causal model needs no `labels`. If it numbers its positions from the start of the row, as
      GPT-2 does, pad on the right or give `position_ids`.
    - A collator that masks tokens at random does so once, with PyTorch's seed 0.
    - The model's own loss is matched with the usual formulas, at w* and near it. If none fits, the
      model is called on one row at a time, which is slow. A loss that couples the rows is refused.

    **With `labels="model"`,** predictions of more than 64 MiB are not kept, but computed again for
    each batch. A loss of your own may take targets shaped like the logits, and then gets the logits
    at w*, their softmax or their sigmoid, whichever makes it least. Those are 0 on padding. It may
    also be a cross-entropy of class numbers, and is then averaged over the model's predictions.

    **With `"cross_entropy"`,** the classes may lie on the last axis of the logits or on the second.
    If the shapes fit both, the model's last linear or convolutional layer decides, and then the
    reading with a clearly lower loss. Failing those it is the last axis, but a PyTorch model with
    images of logits is refused.

    A causal language model may have its own tokens as targets, with −100 where they do not count.
    If the model shifts the `labels` that it is given, as Hugging Face's do, the targets are shifted
    too, and `result.loss` is the model's own loss. Targets that are already the next tokens stay as
    they are. For a causal model that takes no labels, its tokens are shifted if it predicts the
    next one clearly better than the present one. If neither is clearly better, the call is refused;
    give `(tokens[:, :-1], tokens[:, 1:])`.

    Examples
    --------
    A linear regression is regular, so λ is half its 20 weights:

    >>> x = np.random.default_rng(0).normal(size=(100, 5))
    >>> w = np.ones((5, 4))
    >>> result = measure_llc(lambda w, x: x @ w, (x, x @ w), "squared_error", weights=w, nbeta=1e3)
    >>> round(result.llc), result.converged
    (10, True)

    The trace has the draws that this was computed from:

    >>> result.trace.loss.dims
    ('chain', 'draw')
    >>> round(result.nbeta * (result.trace.loss.mean().item() - result.loss))
    10
    """
    to_limit = isinstance(nbeta, str) and nbeta == "limit"
    nbetas = None if nbeta is None or to_limit else _rising_nbetas(nbeta)
    check_precision(precision, coarsest=0.1)
    setup = ChainSetup(model, loss, weights, localization, labels, batch_size, seed, seconds)

    with setup.running("measure_llc", progress), ExitStack() as stack:
        network = None
        try:
            network = stack.enter_context(setup.network(setup.read(data), only))
            if nbetas is None and not to_limit:
                nbetas = [default_nbeta(network)]
            chains = setup.start(network, None if nbetas is None else max(nbetas))
        except OutOfTimeError:
            result = result_before_start(network, nbetas, setup.localization)
        else:
            sampler = chains.sampler
            if nbetas is None:
                curve = curve_to_limit(sampler, precision or _LIMIT_PRECISION, chains.rounding)
            else:
                wanted = _precision_for(network, precision)
                curve = curve_at(sampler, nbetas, wanted, chains.rounding)
            result = result_of(curve, network, sampler, chains.unused, to_limit)
            if result.converged:
                result = checked_where_the_chains_went(result, network, sampler)
    if result.reason:
        prefix = "" if result.converged else "not converged: "
        logging.getLogger("learnbounds").warning("measure_llc: %s%s", prefix, result.reason)
    return result


def _rising_nbetas(nbeta: Any) -> list[float]:
    if isinstance(nbeta, str) or not np.size(nbeta):
        raise InputError(f"nbeta: {nbeta!r} is not possible; give a number, a list or 'limit'")
    return sorted({positive("nbeta", value) for value in np.ravel(nbeta).tolist()})


def _precision_for(network: NetworkLoss, given: float | None) -> Precision:
    if given is not None:
        return Precision(given)
    share = _SMALL_NETWORK_PRECISION if network.plan.is_small else _LARGE_NETWORK_PRECISION
    return Precision(share, _LEAST_SCALE)
