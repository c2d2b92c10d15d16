"""The folds of `select_model`'s regression on a small table, for scikit-learn."""

import numpy as np
from sklearn.model_selection import PredefinedSplit

from learnbounds.concepts.fit.splits import fold_cycle


def folds_of(outputs):
    """The first output must have no ties."""
    rows, folds = len(outputs), np.empty(len(outputs), dtype=int)
    shuffled = np.argsort(outputs[:, 0])[np.random.default_rng(0).permutation(rows)]
    folds[shuffled] = np.resize(fold_cycle(10), rows)
    return PredefinedSplit(folds)
