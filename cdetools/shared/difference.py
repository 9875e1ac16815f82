"""Where two frames differ, from their pixels alone. A slightly moved camera and slightly other light do not count."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cdelib.data.media.views import Box

_MOST_GAIN = 1.3  # more is a light that was switched
_MOST_MOTION = 0.12  # of the side; a fit beyond it has followed an object
_LEAST_PEAK, _SURE_PEAK = 2.0, 12.0  # of 255, after blurring
_NOISE = 4.0
_MARGIN, _LEAST_SIDE = 1.25, 0.2  # of a crop: times the change, and of the frame


class Difference(NamedTuple):
    heat: np.ndarray  # [H, W], in levels of 255
    still: bool  # whether most of the picture is the same in both frames, so that `heat` can be believed

    @property
    def changed(self) -> bool:
        return bool(self.heat.max() > _LEAST_PEAK)

    def region(self, within: Box | None = None) -> Box | None:
        """A square around the change, as fractions of the picture of which the frames showed `within`."""
        if not (self.changed and self.still):
            return within
        parts, count = ndimage.label(self.heat > 0.25 * self.heat.max())
        weights = ndimage.sum_labels(self.heat, parts, range(1, count + 1))
        points = np.argwhere(np.isin(parts, 1 + np.flatnonzero(weights > 0.3 * weights.max())))[:, ::-1]
        low, high = points.min(axis=0) / self.heat.shape[::-1], (points.max(axis=0) + 1) / self.heat.shape[::-1]
        side = np.clip(_MARGIN * (high - low).max(), _LEAST_SIDE, 1)
        if side > 0.9:
            return within
        start = ((low + high - side) / 2).clip(0, 1 - side)
        origin, end = np.reshape(within or (0, 0, 1, 1), (2, 2))
        left, top, right, bottom = (origin + np.stack([start, start + side]) * (end - origin)).round(3).ravel().tolist()
        return left, top, right, bottom


def difference(before: np.ndarray, after: np.ndarray) -> Difference:
    """From two views of one size, as bytes [H, W, 3]. Swapping them gives the same."""
    one, other = (frame.astype(np.float32) for frame in sorted((before, after), key=np.ndarray.tobytes))
    gaps = np.abs(one - other).mean(axis=-1)
    exact = _blurred(gaps - _NOISE)
    if np.quantile(gaps, 0.6) <= 1 and exact.max() > _SURE_PEAK:  # a fixed camera and light, and no mere noise
        return Difference(exact, still=True)
    heat = _blurred(_unexplained(one, other) - 2 * _NOISE)
    return Difference(heat, bool((heat > 1).mean() < 0.4))


def _blurred(gaps: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(gaps.clip(min=0), len(gaps) / 75)


def _unexplained(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far each pixel lies outside the range of its neighbours in the other frame, once both are aligned."""
    flow = _affine_flow(one.mean(axis=-1), other.mean(axis=-1))
    one, other = (
        np.dstack([_moved(c, sign * flow / 2) for c in f.transpose(2, 0, 1)]) for f, sign in ((one, -1), (other, 1))
    )
    gain = np.median((other + 8) / (one + 8), axis=(0, 1)).clip(1 / _MOST_GAIN, _MOST_GAIN)
    one, other = (one * gain.clip(min=1)).clip(max=255), (other / gain.clip(max=1)).clip(max=255)
    near = (2 * (len(one) // 112) + 1,) * 2 + (1,)
    outside = [
        np.maximum(a - ndimage.maximum_filter(b, near), ndimage.minimum_filter(b, near) - a).clip(min=0).mean(axis=-1)
        for a, b in ((one, other), (other, one))
    ]
    ends = np.reshape(one.shape[:2], (2, 1, 1)) - 1
    inside = (np.abs(np.indices(one.shape[:2]) - ends / 2) + np.abs(flow) / 2 <= ends / 2 + 0.1).all(axis=0)
    return np.maximum(*outside) * inside


def _moved(channel: np.ndarray, flow: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(channel, np.indices(channel.shape) + flow, order=1, mode="nearest")


def _affine_flow(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """[2, H, W] in pixels, by Lucas and Kanade's method from coarse to fine. Pixels that fit badly count less."""
    step = max(1, len(one) // 56)
    design = np.stack([*(np.indices(one.shape) / len(one) - 0.5), np.ones(one.shape)])
    coarse, affine = design[:, ::step, ::step], np.zeros((2, 3))
    for blur in (3, 1.5, 0.7):
        small = [ndimage.gaussian_filter(np.log(frame + 16), blur * step)[::step, ::step] for frame in (one, other)]
        for _ in range(4):
            first, second = (
                _moved(f, s * np.tensordot(affine, coarse, 1) / 2) for f, s in zip(small, (-1, 1), strict=True)
            )
            error = (first - second - np.median(first - second)).ravel()
            slopes = (np.stack(np.gradient(first + second))[:, None] / 2 * coarse).reshape(6, -1)
            weighted = slopes / (1 + (error / (3 * np.median(np.abs(error)) + 1e-3)) ** 2) ** 2
            affine += np.linalg.solve(weighted @ slopes.T + 1e-4 * np.eye(6), weighted @ error).reshape(2, 3)
    flow = np.tensordot(affine, design, 1) * step
    return flow if np.abs(flow).max() < _MOST_MOTION * len(one) else 0 * flow
