"""How far stated probabilities can be believed."""

import numpy as np


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    places = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(places, weights=confidence - right)).sum() / len(right))
