"""Telling two pictures of one thing from two unrelated ones, by the cosine between their embeddings.

The limits were set for the default model, on the pairs that its phrases were tuned on.
"""

import numpy as np
from PIL import Image

UNRELATED = "unrelated"
# A whole food and its slices are less alike than two different rooms, so the limit depends on the backdrop.
_IN_ONE_PLACE, _IN_TWO_PLACES = 0.67, 0.91
_EQUAL, _BLANK, _OTHER_LAYOUT, _OTHER_COLOURS = 3, 4, 25, (1, 3)  # in levels of 255
_BACKDROP = 0.05  # the least share of equal pixels that shows one backdrop, around a thing that fills the frame


def least_cosine(before: np.ndarray, after: np.ndarray) -> float:
    """That of a true pair with these two views, which are bytes [H, W, 3]."""
    one, other = (_colours(frame, 32) for frame in (before, after))
    if min(one.std(axis=0).max(), other.std(axis=0).max()) < _BLANK:  # a thing was added, or the light went out
        return -1.0
    layout = np.median(np.abs(_colours(before, 16) - _colours(after, 16)).mean(axis=1))
    if layout < _OTHER_LAYOUT or (np.abs(one - other).mean(axis=1) < _EQUAL).mean() > _BACKDROP:
        return _IN_ONE_PLACE
    # A camera that moved still sees some of the same colours.
    gaps = np.linalg.norm(one[:, None] - other, axis=2)
    nearest = max(np.quantile(gaps.min(axis=side), 0.25) for side in (0, 1))
    return float(np.interp(nearest, _OTHER_COLOURS, (_IN_ONE_PLACE, _IN_TWO_PLACES)))


def _colours(frame: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(frame).resize((side, side), Image.Resampling.BOX), np.float32).reshape(-1, 3)
