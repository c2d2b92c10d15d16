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
| `heads.py`, `attention_layouts.py` | find the weights of each attention head |
| `data.py`, `dict_batches.py`, `trees.py` | bring the data into one form |
| `row_file.py`, `lazy_rows.py` | hold data that do not fit in memory |
| `tokens.py` | finds the padding |
| `objective.py` | chooses the function that gives one loss for each row, and its targets |
| `losses.py`, `cross_entropy.py`, `class_targets.py`, `own_labels.py` | provide those |
| `passes.py` | chooses the number of chains, and of rows in a pass |
| `batches.py` | hands out batches of rows |
| `network.py` | joins the model, the data and the loss into the sampler's target |
| `guard.py` | checks that target against plain calls of the model |
| `localization.py`, `weight_norms.py` | choose the default γ |
| `llc_result.py`, `conclusion.py` | hold the result, and fill it in |
| `explanations.py` | puts its outcome into words |

`curve_plot.py` draws the curve of either result.
"""
