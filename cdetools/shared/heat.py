"""Drawing where a change is."""

import io
from os import PathLike

import numpy as np
from PIL import Image

from cdelib.data.media.views import Box
from cdetools.shared.difference import difference
from cdetools.shared.outputs import Output

_FORMATS = {
    **{".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pdf": "PDF", ".webp": "WEBP"},
    **{".tif": "TIFF", ".tiff": "TIFF", ".bmp": "BMP", ".gif": "GIF"},
}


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


def sharpened(attention: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """A model's map of patches at the size of the two views. Where the camera is still, their pixels are more exact."""
    found, heat = difference(before, after), enlarged(attention, before.shape[:2])
    if not (found.changed and found.still):
        return heat * (heat.max() > 0.1)  # less is the rounding noise of two equal frames
    # The root lifts the faintly changed parts of an object. Attention says which of several changes matters.
    heat = np.sqrt(found.heat) * (0.3 + heat)
    return heat / heat.max()


def highlighted(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The image, dimmed and grey where nothing changed."""
    weight = (1.4 * heat[..., None] ** 2).clip(max=1)
    return (weight * pixels + (1 - weight) * 0.35 * pixels.mean(axis=-1, keepdims=True)).astype(np.uint8)


def draw_heat(
    before: Image.Image,
    after: Image.Image,
    heat: np.ndarray,
    place: str | PathLike[str],
    *,
    overwrite: bool = False,
    command: str = "predict",
) -> None:
    output = Output(place, f"{command} --draw", overwrite=overwrite)
    frames = [np.asarray(before), np.asarray(after.resize(before.size))]
    picture = np.vstack([np.hstack(frames), np.hstack([highlighted(frame, heat) for frame in frames])])
    Image.fromarray(picture).save(content := io.BytesIO(), format=output.format(_FORMATS))
    output.write(content.getvalue())
