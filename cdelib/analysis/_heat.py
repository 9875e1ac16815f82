"""Drawing where a change is."""

from pathlib import Path

import numpy as np
from PIL import Image

from cdelib._util import atomic_write
from cdelib.data import Box


def enlarged(heat: np.ndarray, size: tuple[int, int], region: Box | None = None) -> np.ndarray:
    """A map of patches, from 0 to 1 at its peak, as [height, width] of an image of which it covers `region`."""
    height, width = size
    left, top, right, bottom = (
        round(share * side) for share, side in zip(region or (0, 0, 1, 1), size[::-1] * 2, strict=True)
    )
    left, top = min(left, width - 1), min(top, height - 1)
    inner = (max(1, right - left), max(1, bottom - top))
    # The floor keeps the rounding noise of two equal frames from being stretched into a peak.
    small = Image.fromarray((heat / max(heat.max(), 0.05)).astype(np.float32))
    whole = np.zeros(size, np.float32)
    whole[top : top + inner[1], left : left + inner[0]] = np.asarray(small.resize(inner, Image.Resampling.BICUBIC))
    return whole.clip(0, 1)


def highlighted(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image, dimmed and grey where nothing changed."""
    weight = (1.4 * heat[..., None] ** 2).clip(max=1)
    return (weight * pixels + (1 - weight) * 0.35 * pixels.mean(axis=-1, keepdims=True)).astype(np.uint8)


def draw_heat(before: Image.Image, after: Image.Image, heat: np.ndarray, path: Path) -> None:
    frames = [np.asarray(before), np.asarray(after.resize(before.size))]
    picture = np.vstack([np.hstack(frames), np.hstack([highlighted(frame, heat) for frame in frames])])
    with atomic_write(path) as scratch:
        Image.fromarray(picture).save(scratch, format="jpeg" if path.suffix.lower() in (".jpg", ".jpeg") else "png")
