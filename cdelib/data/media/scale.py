"""From the numbers in an array to bytes, on the scale of their type.

Stretching each frame to its own range would invent a change between frames.
"""

import numpy as np

from cdelib.data.media.faults import FrameError

NEARLY_BLACK = 16  # of 255: the brightest that 12 bits in 16 can be
_STRAYS = 0.01  # the share of values that may lie beyond the scale unremarked, as glints and overshoots do
_USUAL_SCALES = "Give 0 to 1 as floats or 0 to 255 as integers, without normalising them."


def to_bytes(array: np.ndarray, white: int | None = None) -> tuple[np.ndarray, str]:
    """The array as uint8, and a warning or "". `white` is the largest value of the depth that a file declares."""
    kind = array.dtype.kind
    if kind not in "buif":
        raise FrameError(f"An array of {array.dtype} is not an image. Give numbers, such as uint8.")
    if array.dtype == np.uint8:
        return np.ascontiguousarray(array), ""
    white = white or (1 if kind in "bf" else 65535 if (kind, array.itemsize) == ("u", 2) else 255)
    white, warning = _checked(array, white)
    colours = array[..., :-1] if array.shape[-1] in (2, 4) else array
    if 0 < float(colours.max()) * 255 / white <= NEARLY_BLACK:
        warning = nearly_black(f"{white.bit_length()}-bit" if white > 255 else str(array.dtype), white)
    return np.clip(np.rint(array.astype(np.float32) * (255 / white)), 0, 255).astype(np.uint8), warning


def nearly_black(depth: str, white: int) -> str:
    cause = "holds fewer bits, such as a camera's 8, 10 or 12" if white > 255 else "is on another scale"
    return (
        f"looks nearly black: its depth is {depth}, so white is {white:,}. If it {cause}, multiply all pictures by "
        "one factor to fill the range, or save them with 8 bits."
    )


def _checked(array: np.ndarray, white: int) -> tuple[int, str]:
    """Floats and plain integers declare no depth, so they may be far off the usual scale. That is never silent."""
    low, high = float(array.min()), float(array.max())
    if -white / 4 <= low <= high <= white * 1.25:  # resampling overshoots a little
        return white, ""
    wider = {1: 255, 255: 65535}.get(white, 0)
    far_off = high > 2 * white and np.median(array[array > 0]) > 2 * white
    if not np.isfinite(low + high) or (array < -white / 4).mean() > _STRAYS or (far_off and high > wider * 1.25):
        raise FrameError(f"The image's values run from {low:g} to {high:g}. {_USUAL_SCALES}")
    if far_off:
        return wider, f"lies mostly far above {white}, so white was taken to be {wider:,}. {_USUAL_SCALES}"
    if (array > white * 1.25).mean() > _STRAYS:
        return white, f"has many values above {white:,}, which were cut off at white. {_USUAL_SCALES}"
    return white, ""
