import numpy as np
import pandas as pd
import pytest

from learnbounds.concepts.fit import class_rows, scan, splits


@pytest.fixture
def xyc():
    """Six inputs, four outputs and two concepts, from one tacit unit and correlated noise."""
    rng = np.random.default_rng(5)
    x = rng.normal(size=(300, 6)) @ rng.normal(size=(6, 6)) + 1
    hidden = x @ rng.normal(size=(6, 3))
    z = np.hstack([hidden @ rng.normal(size=(3, 4)), hidden[:, 1:]])
    z += rng.normal(size=z.shape) @ (np.eye(6) + 0.1) + 2
    return x, z[:, :4], z[:, 4:]


@pytest.fixture
def frame(xyc):
    names = [
        f"{c}{i + 1}" for c, part in zip("xyc", xyc, strict=True) for i in range(part.shape[1])
    ]
    return pd.DataFrame(np.hstack(xyc), columns=names)


@pytest.fixture
def few_folds(monkeypatch):
    """Three folds with two inner folds each, for tests whose subject is not cross-validation.

    Nested cross-validation takes nearly all of a small fit's time.
    """
    monkeypatch.setattr(scan, "_FOLDS", 3)
    monkeypatch.setattr(class_rows, "_FOLDS", 3)
    monkeypatch.setattr(splits, "_INNER_SPLITS", 2)
