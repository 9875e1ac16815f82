"""Independence, sparsity and invariance of embeddings, [pairs, dimensions], as numbers."""

import numpy as np
import pandas as pd

from cdelib.analysis._geometry import unit


def readable_share(embeddings: np.ndarray, targets: np.ndarray, cells: np.ndarray) -> float:
    """The cross-validated R² of a ridge regression from the embeddings to `targets`, [pairs, values].

    Each (action, object) cell's mean is first taken from both sides: a stove tells the kitchen's colours by
    standing in kitchens, which is no fault of the embedding.
    """
    from sklearn.linear_model import RidgeCV  # slow to import
    from sklearn.model_selection import GroupKFold, cross_val_predict

    inputs, wanted = (_within(values, cells) for values in (embeddings, targets))
    if not inputs.any() or not wanted.any() or (groups := len(set(cells))) < 2:
        return 0.0
    # Whole cells are held out, since the centred members of one cell give each other away.
    ridge, folds = RidgeCV(np.logspace(-2, 7, 10)), GroupKFold(min(5, groups))
    guessed = cross_val_predict(ridge, inputs / inputs.std(), wanted, groups=cells, cv=folds).reshape(wanted.shape)
    return float(1 - ((wanted - guessed) ** 2).sum() / (wanted**2).sum())


def _within(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(values.astype(np.float64))
    return (table - table.groupby(cells).transform("mean")).to_numpy().round(12)


def active_share(embeddings: np.ndarray, mass: float = 0.9) -> float:
    """The mean share of the dimensions that it takes to hold `mass` of an embedding's squared length."""
    held = np.cumsum(-np.sort(-(embeddings.astype(np.float64) ** 2), axis=1), axis=1)
    needed = (held < mass * held[:, -1:]).sum(axis=1) + (held[:, -1] > 0)
    return float(needed.mean() / embeddings.shape[1])


def rotated(embeddings: np.ndarray, seed: int = 0) -> np.ndarray:
    """The same lengths and angles in random axes, where nothing is sparse."""
    width = embeddings.shape[1]
    return embeddings @ np.linalg.qr(np.random.default_rng(seed).normal(size=(width, width)))[0]


def mean_cosine(one: np.ndarray, other: np.ndarray, chosen: np.ndarray) -> float | None:
    """Over the `chosen` [len(one), len(other)] combinations; None if there are none."""
    return float((unit(one) @ unit(other).T)[chosen].mean()) if chosen.any() else None
