"""The shape of a space of embeddings: prototypes, neighbours and a picture. Arrays are [pairs, dimensions]."""

import warnings

import numpy as np
import torch


def unit(vectors: np.ndarray) -> np.ndarray:
    """A zero vector stays zero, and so is similar to nothing."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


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
