"""The shape of a space of embeddings: prototypes, neighbours and a picture. Arrays are [pairs, dimensions]."""

import warnings

import numpy as np
import torch

from cdetools.runs.scores import unit


def cosine(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (unit(one) * unit(other)).sum(axis=-1)


def mean_deltas(deltas: np.ndarray, actions: np.ndarray, count: int) -> np.ndarray:
    """Each action's mean delta; zero for one without pairs."""
    members = actions == np.arange(count)[:, None]
    return members @ deltas / np.maximum(members.sum(axis=1, keepdims=True), 1)


def outcome_cosines(before: np.ndarray, after: np.ndarray, actions: np.ndarray, means: np.ndarray) -> dict[str, float]:
    """How close z plus a prototype comes to z̃: with the right one, with none, and with the wrong ones."""
    moved = np.stack([cosine(before + mean, after) for mean in means], axis=1)  # [pairs, actions]
    right = actions[:, None] == np.arange(len(means))
    return {
        "right prototype": float(moved[right].mean()),
        "no prototype": float(cosine(before, after).mean()),
        "wrong prototype": float(moved[~right].mean()),
    }


def nearest_neighbours(known: np.ndarray, actions: np.ndarray, asked: np.ndarray, k: int = 5) -> np.ndarray:
    """The commonest action among the k known embeddings with the highest cosine."""
    from sklearn.neighbors import KNeighborsClassifier  # slow to import

    return KNeighborsClassifier(min(k, len(known)), metric="cosine").fit(known, actions).predict(asked)


def umap_projection(embeddings: np.ndarray, seed: int) -> np.ndarray:
    """UMAP's two coordinates under the cosine distance, the same on every call."""
    directions = unit(embeddings.astype(np.float64))
    distances = np.clip(1 - directions @ directions.T, 0, None)
    np.fill_diagonal(distances, 0)
    threads = torch.get_num_threads()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about TensorFlow, and that a precomputed metric has no inverse
        from umap import UMAP

        # A seed alone is not enough: the spectral start and the approximate neighbour search both ignore it.
        neighbours = min(15, len(embeddings) - 1)
        umap = UMAP(neighbours, metric="precomputed", init="random", random_state=seed, n_jobs=1)
        points = umap.fit_transform(distances)
    torch.set_num_threads(threads)  # UMAP leaves one for each core, which would change the rounding of later runs
    return points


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
