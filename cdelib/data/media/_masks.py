"""Which pixels a mask covers: all but the background's, whatever their class."""

import numpy as np
from PIL import Image

from cdelib.data.media._decoding import alpha_of

_LOSSY = ("JPEG", "MPO", "HEIF", "AVIF")
_NOISE = 40  # of 255: how far lossy compression lifts the black beside an edge
_FEW_LEVELS = 8


def covered(mask: Image.Image) -> np.ndarray:
    if mask.has_transparency_data:
        alpha = alpha_of(mask)
        if alpha.min() < alpha.max() or not alpha.any():
            return _foreground(alpha)
    if mask.mode == "P":
        coloured = np.asarray(mask.convert("RGB")).any(axis=-1)
        # Black is the background where the palette uses it, and otherwise the first entry is.
        return np.asarray(coloured if coloured.min() < coloured.max() else np.asarray(mask) > 0)
    values = np.asarray(mask.convert("RGB")).max(axis=-1) if len(mask.getbands()) > 1 else np.asarray(mask)
    if mask.mode == "F":
        return np.asarray(values > 0.5)
    return np.asarray(values > _NOISE) if mask.format in _LOSSY else _foreground(values)


def _foreground(values: np.ndarray) -> np.ndarray:
    """All above 0, less the fainter half of a soft edge. An edge has many levels, none of which fills an area."""
    if values.max() < 128 or len(np.unique(values)) <= _FEW_LEVELS:
        return np.asarray(values > 0)
    from scipy import ndimage

    classes = np.unique(values[ndimage.minimum_filter(values, 3) == ndimage.maximum_filter(values, 3)])
    return np.asarray((values > values.max() / 2) | np.isin(values, classes[classes > 0]))
