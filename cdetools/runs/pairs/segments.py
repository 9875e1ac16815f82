"""Whether a division of an image into segments, such as slots, follows its objects."""

import math

import numpy as np


def best_overlap(segments: np.ndarray, masks: np.ndarray) -> float:
    """The IoU of the segment that fits the object best, averaged over the images that show it.

    Both are [images, patches]; `masks` is the share of each patch that the object covers.
    """
    members = segments[:, None, :] == np.unique(segments)[None, :, None]  # [images, segments, patches]
    shared = (members * masks[:, None, :]).sum(axis=2)
    union = members.sum(axis=2) + masks.sum(axis=1, keepdims=True) - shared
    best = (shared / np.maximum(union, 1e-9)).max(axis=1)
    return float(best[masks.any(axis=1)].mean()) if masks.any() else 0.0


def foreground_agreement(segments: np.ndarray, instances: np.ndarray) -> float:
    """FG-ARI: the adjusted Rand index with the true objects, over the patches that show one (not 0)."""
    from sklearn.metrics import adjusted_rand_score  # slow to import

    both = zip(instances, segments, strict=True)
    return float(np.mean([adjusted_rand_score(true[true > 0], found[true > 0]) for true, found in both]))


def tiles(grid: tuple[int, int], count: int, images: int) -> np.ndarray:
    """About `count` equal rectangles: a control that never looks at the image."""
    side = math.ceil(math.sqrt(count))
    rows, columns = (np.arange(length) * side // length for length in grid)
    return np.tile((rows[:, None] * side + columns).ravel(), (images, 1))
