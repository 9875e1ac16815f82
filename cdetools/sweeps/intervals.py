"""The 95% interval of a mean difference between two methods. The `protocol` notebook measures how often it covers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

# A shift holds out one object or cell for every two that it keeps, however few of their pairs are tested.
LEAST_OVERLAP = 0.5


class Difference(NamedTuple):
    mean: float | None
    low: float | None
    high: float | None
    repeats: int


def half_width(spread: ArrayLike, repeats: int, overlap: ArrayLike) -> np.ndarray:
    """Nadeau and Bengio's t · s · √(1/J + overlap). With an overlap of 0 it is the plain t interval."""
    return np.asarray(stdtrit(repeats - 1, 0.975) * np.asarray(spread) * np.sqrt(1 / repeats + np.asarray(overlap)))


def over_splits(differences: Sequence[float], tested_per_trained: float = 0) -> Difference:
    """Splits share their pairs and objects, so more of them narrow this interval only so far."""
    return _interval(differences, max(tested_per_trained, LEAST_OVERLAP))


def over_seeds(differences: Sequence[float]) -> Difference:
    """Seeds on one split are independent, but say nothing of another split."""
    return _interval(differences, 0)


def _interval(differences: Sequence[float], overlap: float) -> Difference:
    mean, repeats = float(np.mean(differences)) if differences else None, len(differences)
    if mean is None or repeats < 2:
        return Difference(mean, None, None, repeats)
    half = float(half_width(np.std(differences, ddof=1), repeats, overlap))
    return Difference(mean, mean - half, mean + half, repeats)
