"""Whether influences find wrong labels, and predict what leaving a row out does.

`make bench-llc` runs it, in about 3 minutes on one thread. The networks and the options of
`measure_influence` were fixed before any score was seen.
"""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import xarray as xr
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional

import learnbounds as lb
from llc_cases import Case, perceptron, timed, trained
from timing import print_table

PRECISION = 0.2
FLIPPED_SHARE = 0.05
# The narrow network cannot learn the wrong labels by heart, and the wide one may.
WIDTHS = (16, 128)
# The logistic regression is fitted to this many digits, and the next few are its queries.
FITTED_ROWS = 400
QUERIES = 100
# At this many times n for nβ, the density is about normal, and its mean is about its mode.
COLD = 100
# Taking this share of a row away gives the fit's derivative, which a cold influence estimates.
SLIVER = 0.01


def influences(case: Case, queries: Any, **options: Any) -> tuple[xr.Dataset, str]:
    """Return the result, and a remark on how it went."""
    result, seconds = timed(
        lambda: lb.measure_influence(
            *case, queries=queries, precision=PRECISION, progress=False, **options
        )
    )
    remark = f"γ = {result.localization:g}, {result.noise_share:.0%} noise, {seconds:.0f} s"
    return result, f"{remark}; {result.reason}" if result.reason else remark


def row_losses(model: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> np.ndarray:
    return functional.cross_entropy(model(inputs), targets, reduction="none").detach().numpy()


def wrong_labels() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    pixels, true_labels = load_digits(return_X_y=True)
    flipped = rng.choice(len(pixels), round(FLIPPED_SHARE * len(pixels)), replace=False)
    labels = true_labels.copy()
    labels[flipped] = (labels[flipped] + rng.integers(1, 10, len(flipped))) % 10
    is_wrong = labels != true_labels

    def scores(suspicion: np.ndarray) -> list[str]:
        top = np.argsort(-suspicion)[: len(flipped)]
        return [f"{roc_auc_score(is_wrong, suspicion):.4f}", f"{is_wrong[top].mean():.0%}"]

    for width in WIDTHS:
        case = trained(perceptron(64, width, 10), pixels / 16, labels)
        inputs, _ = case.data
        learnt = (case.model(inputs).argmax(1).numpy() == labels)[flipped].mean()
        result, remark = influences(case, case.data)
        yield [
            f"64-{width}-10",
            f"{learnt:.0%}",
            *scores(-np.diag(result.influence)),
            *scores(row_losses(case.model, *case.data)),
            remark,
        ]


def linear(weight: np.ndarray) -> nn.Module:
    classes, inputs = weight.shape
    model = nn.Linear(inputs, classes, bias=False)
    model.weight.data = torch.tensor(weight)
    return model


def rows_left_out() -> Iterator[list[object]]:
    """The fit minimizes Σℓᵢ + ‖w‖²/2, so a density with the same penalty has γ = nβ/n."""
    pixels, labels = (part[: FITTED_ROWS + QUERIES] for part in load_digits(return_X_y=True))
    pixels = np.column_stack([pixels / 16, np.ones(len(pixels))])
    data = torch.tensor(pixels[:FITTED_ROWS]), torch.tensor(labels[:FITTED_ROWS])
    queries = torch.tensor(pixels[FITTED_ROWS:]), torch.tensor(labels[FITTED_ROWS:])
    solver = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-10, warm_start=True)

    def fit(row_weights: np.ndarray) -> nn.Module:
        return linear(solver.fit(*data, sample_weight=row_weights).coef_)

    fitted = fit(np.ones(FITTED_ROWS))
    query_losses = row_losses(fitted, *queries)

    def changes_without(share: float) -> np.ndarray:
        """Take this share of each row's weight away in turn, and return (query, row)."""
        refitted = [row_losses(fit(1 - share * row), *queries) for row in np.eye(FITTED_ROWS)]
        return (np.array(refitted) - query_losses).T

    changes = changes_without(1).ravel()

    def scores(predicted: np.ndarray, same_unit: bool = True) -> list[str]:
        predicted = predicted.ravel()
        pairs = [(predicted, changes), (abs(predicted), abs(changes))]
        slope = f"{predicted @ changes / (changes @ changes):.2f}" if same_unit else ""
        return [*(f"{np.corrcoef(pair)[0, 1]:.2f}" for pair in pairs), slope]

    losses = row_losses(fitted, *data)
    yield ["the row's loss", *scores(np.tile(losses, QUERIES), same_unit=False), ""]
    yield ["that times the query's", *scores(np.outer(query_losses, losses), same_unit=False), ""]
    yield ["the fit's own derivative", *scores(changes_without(SLIVER) / SLIVER), ""]

    cold = {"nbeta": COLD * FITTED_ROWS, "localization": COLD}
    for name, model, options in [
        ("influence, defaults", fitted, {}),
        (f"nβ = {COLD}n, γ = nβ/n", fitted, cold),
        ("the same, centred on 0", linear(np.zeros_like(solver.coef_)), cold),
    ]:
        result, remark = influences(Case(model, data, "cross_entropy"), queries, **options)
        # Leaving a row out adds −(nβ/n) times its loss to minus the log density.
        predicted = -result.nbeta / FITTED_ROWS * result.influence
        yield [name, *scores(predicted.to_numpy()), remark]


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    header = ["network", "wrong labels learnt", "influence's AUC", "found", "loss's AUC", "found"]
    print_table("Finding wrong labels", [*header, "remarks"], wrong_labels())
    header = ["predictor", "correlation", "of sizes", "predicted over real", "remarks"]
    print_table("Leaving a row out", header, rows_left_out())
