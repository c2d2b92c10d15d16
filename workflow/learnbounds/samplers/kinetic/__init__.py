"""Kinetic Langevin sampling near the trained weights of a network, on any framework's arrays.

The chains sample the density ∝ exp(−U) of the offset x = w − w* from the trained weights, where

    U = nβ·(L(w* + x) − L(w*)) + γ‖x‖²/2.

The first term is called the *energy*, and its mean is the local learning coefficient. The
*condition number* κ is the largest curvature of U divided by γ, which is the curvature along the
directions in which the loss is flat. A *relaxation time* is the number of steps in which such a
flat direction turns by one radian. It is about √κ, where SGLD would need κ steps. Step sizes are
given in radians of the fastest oscillation, so the dynamics become unstable at 2.

Read the files in this order. Each imports only from those before it.

| file | job |
|---|---|
| `target.py` | says what the sampler needs of a loss and of an array library |
| `thresholds.py` | holds every tuning number, with its reason |
| `deadline.py`, `status.py` | keep the time, and say how much more is needed |
| `step.py` | takes one step, from a state to a state |
| `batch_friction.py` | weighs the rows of a minibatch so that its noise does not heat the chains |
| `geometry.py` | learns the curvature, the weights' masses and the minibatches' noise |
| `outcome.py` | lists the ways in which a measurement can end |
| `trace.py` | labels the draws, as an xarray Dataset along chain and draw |
| `reductions.py` | computes the coefficient and its standard error from a trace |
| `tuning.py` | chooses the step size, the friction and the batch size |
| `sampler.py` | advances the chains by a block of steps, and undoes a block that diverges |
| `warmup.py` | starts the chains, and raises nβ |
| `judgement.py` | decides whether the estimate from a trace can be trusted |
| `fluctuation.py` | records and computes the singular fluctuation |
| `run.py` | extends a trace until it is good enough, and repeats it at a shorter step |
| `limit.py` | extrapolates estimates at rising nβ to their limit |
| `curve.py` | measures at a list of nβ, or up to the limit |
| `moments.py` | sums products of draws, and gives their means with standard errors |
| `moment_run.py` | records such moments until little of the result is noise |

The target alone knows which weights move and where a batch of rows comes from, since the sampler
sees only a vector of weights and a gradient. Every step is taken in `KineticSampler.advance`. To
record something new along the chains, give that an `Observer`. A few numbers for each draw can then
join the trace, as in `fluctuation.py`. Many numbers are summed as they come, as in `moment_run.py`.
"""
