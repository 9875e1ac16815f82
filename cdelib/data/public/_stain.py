"""The intervention for tissue patches: another laboratory's staining."""

import numpy as np

# The optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston, 2001).
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_MOST_CHANGE = 0.3


def restained(pixels: np.ndarray, strength: float, seed: int) -> np.ndarray:
    """Each stain's amount is scaled by a random factor, so that blank glass stays blank."""
    factors = 1 + strength * np.random.default_rng(seed).uniform(-_MOST_CHANGE, _MOST_CHANGE, 3)
    amounts = -np.log((pixels + 1.0) / 256) @ np.linalg.inv(STAINS)
    return (256 * np.exp(-(amounts * factors) @ STAINS) - 1).round().clip(0, 255).astype(np.uint8)
