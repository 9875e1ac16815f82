"""Independence, sparsity and invariance of embeddings, [pairs, dimensions], as numbers."""

import numpy as np

from cdelib.analysis._geometry import unit


def moved_share(embeddings: np.ndarray, twins: np.ndarray) -> float:
    """The mean squared distance from an embedding to its twin's, as a share of that between two unrelated pairs."""
    unrelated = 2 * embeddings.var(axis=0, ddof=1, dtype=np.float64).sum()
    return float(((embeddings - twins) ** 2).sum(axis=1).mean() / max(unrelated, 1e-30))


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
