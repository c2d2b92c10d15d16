"""Learning coefficients of a user's own model, written in NumPy, JAX or PyTorch.

`measure_rlct` takes a small analytic model, given by its residuals, to `samplers/general/`.

| file | job |
|---|---|
| `rlct.py` | checks the arguments, and calls the sampler |
| `numpy_residuals.py`, `jax_residuals.py` | evaluate the user's function for many particles |
| `reasons.py` | looks for faults of the model that would explain a failure |
| `result.py` | holds the result |

`measure_llc` takes a trained network to `samplers/kinetic/`.

| file | job |
|---|---|
| `llc.py` | checks the arguments, and calls the sampler |
| `model.py` | says what is needed of a framework |
| `jax_model.py`, `torch_model.py` | provide that, helped by the other files with their prefix |
| `weight_names.py` | chooses the weights that move |
| `data.py`, `trees.py` | bring the data into one form |
| `losses.py`, `cross_entropy.py`, `class_targets.py` | give one loss for each row |
| `network.py` | joins the model, the data and the loss into the sampler's target |
| `guard.py` | checks that target against plain calls of the model |
| `localization.py` | chooses the default γ |
| `llc_result.py`, `explanations.py` | hold the result, and put its outcome into words |

`curve_plot.py` draws the curve of either result.
"""
