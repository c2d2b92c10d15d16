"""Hayashi and Sawada's proposed experiment: a PCBM on the features of a frozen network.

The images are Fashion-MNIST, the network is a ResNet-18, and the concepts are model-labelled. It
needs PyTorch, `timm`, and Debian's `dataset-fashion-mnist` or a folder of the images. In this
folder, run `python features.py` and then `learnbounds run`.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import log_loss

import learnbounds as lb

HERE = Path(__file__).parent


def load():
    """The features and classes, and a row of concepts for each class."""
    if not (HERE / "features.npz").exists():
        raise lb.InputError(f"there are no features yet; run python {HERE / 'features.py'}")
    concepts = pd.read_csv(HERE / "model_labelled_concepts.csv", index_col="class")
    return dict(np.load(HERE / "features.npz")), concepts.to_numpy()


def scores(model, x, classes, concepts):
    """Score a model on the test images. It is given none of their concepts."""
    chances = pd.DataFrame(model.predict_proba(x), columns=list(map(int, model.classes)))
    chances = chances.reindex(columns=range(len(concepts)), fill_value=0)
    return {
        "error": np.mean(chances.idxmax(axis=1) != classes),
        "log_loss": log_loss(classes, chances, labels=chances.columns),
        "concept_error": np.mean((model.predict_concepts(x) > 0.5) != concepts[classes]),
    }


@lb.study(seconds=lambda n_samples: 1 + n_samples / 300)
def fashion(rng, *, n_samples: int, labelled: int):
    """A PCBM against CBMs, on a frozen ResNet's features of Fashion-MNIST."""
    data, concepts = load()
    rows = rng.choice(len(data["train_x"]), n_samples, replace=False)
    x = data["train_x"][rows]
    classes = data["train_class"][rows]
    width = concepts.shape[1]
    some = concepts[:, rng.choice(width, labelled, replace=False)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        partial = lb.select_model(x, label=classes, concepts=some[classes])
        full = lb.select_model(x, label=classes, concepts=concepts[classes])
    # As in the paper, the PCBM is as wide as the full CBM, and the other units are tacit.
    tacit_dim = min(width - labelled, int(partial.tacit_dim[-1]))
    models = {
        "pcbm": (partial.fit(tacit_dim), some),
        "full_cbm": (full.fit(0), concepts),
        "narrow_cbm": (partial.fit(0), some),
    }
    found = {}
    for name, (model, known) in models.items():
        for score, value in scores(model, data["test_x"], data["test_class"], known).items():
            found[f"{name}_{score}"] = value
    # The models share their rows, so a difference has a smaller error than its two terms.
    for score in ("error", "log_loss"):
        found[f"{score}_gain"] = found[f"full_cbm_{score}"] - found[f"pcbm_{score}"]
    return found


@fashion.finding
def verdict(cube):
    gain = cube.log_loss_gain
    margin = 3 * cube.log_loss_gain_se
    return (
        f"In test log loss, by more than three standard errors, the PCBM beats the full CBM in "
        f"{int((gain > margin).sum())} of {gain.size} cells and loses in "
        f"{int((gain < -margin).sum())}. Its mean gain is {float(gain.mean()):+.3f} nats, and "
        f"{100 * float(cube.error_gain.mean()):+.2f} points of accuracy. The concepts are "
        "model-labelled, a row for each class."
    )


@fashion.plot
def against_cbms(cube):
    """The PCBM against concept bottleneck models

    Left: solid lines are PCBMs, and dashed ones CBMs with the same concepts and no tacit unit.
    Middle and right: the full CBM's score minus the PCBM's, so above 0 the PCBM is better. Bars
    are ±2 standard errors over draws of the rows and concepts.
    """
    figure = Figure((11, 3.6), layout="constrained")
    errors, *gains = figure.subplots(1, 3, sharex=True)
    n = cube.n_samples.to_numpy()
    for index, labelled in enumerate(cube.labelled.to_numpy()):
        cell = cube.sel(labelled=labelled)
        colour = f"C{index}"
        errors.plot(n, 100 * cell.pcbm_error, color=colour, label=f"PCBM, {labelled} concepts")
        errors.plot(n, 100 * cell.narrow_cbm_error, "--", color=colour)
        for axes, name, scale in zip(gains, ("error_gain", "log_loss_gain"), (100, 1), strict=True):
            bars = 2 * scale * cell[f"{name}_se"]
            shifted_n = n * 1.05**index  # So that the bars do not hide each other.
            axes.errorbar(shifted_n, scale * cell[name], bars, fmt="o", color=colour)
    errors.plot(n, 100 * cube.full_cbm_error.mean("labelled"), "k:", label="full CBM")
    errors.plot([], "--", color="grey", label="no tacit unit")
    errors.legend()
    titles = ("test error, %", "PCBM's gain in accuracy, points", "PCBM's gain in log loss, nats")
    for axes, title in zip(figure.axes, titles, strict=True):
        axes.set(xscale="log", xlabel="training rows", ylabel=title)
        axes.set_xticks(n, map(str, n))
        axes.minorticks_off()
    for axes in gains:
        axes.axhline(0, color="grey", linewidth=1)
    return figure
