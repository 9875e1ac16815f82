"""From whatever holds a picture to upright 8-bit RGB, and from there to what a model sees."""

import math
import re
import unicodedata
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cdelib._util import CdelibError, CdelibWarning
from cdelib.data.media._decoding import WARNING, array_to_rgb, decode_image, load, to_rgb, upright
from cdelib.data.media._frame_error import FrameError
from cdelib.data.media._frames import Frame, read_frame, read_stored
from cdelib.data.media._masks import covered

Box = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")


def as_image(source: Any) -> Image.Image:
    """An upright RGB image from a path, an open file, a PIL image, an array or a tensor, which is left as it is."""
    image = _rgb_of(source)
    if warning := image.info.pop(WARNING, None):
        name = source if isinstance(source, str | PathLike) else "The image"
        warnings.warn(f"{name} {warning}", CdelibWarning, stacklevel=2)
    return image


def _rgb_of(source: Any) -> Image.Image:
    if isinstance(source, str | PathLike):
        return read_frame(Frame(Path(source).expanduser(), str(source)))
    if isinstance(source, Image.Image):
        try:
            load(source)
        except (OSError, ValueError) as error:
            raise FrameError(f"Cannot read the PIL image ({error}). Pass its path instead.") from error
        return to_rgb(upright(source))
    if hasattr(source, "read") and not hasattr(source, "__array__"):
        return to_rgb(decode_image(_whole_content(source), str(getattr(source, "name", "The open file"))))
    if hasattr(source, "detach"):
        tensor = source.detach().cpu()
        source = (tensor.float() if tensor.is_floating_point() else tensor).numpy()  # numpy has no bfloat16
    if not hasattr(source, "__array__"):
        raise CdelibError(
            f"An image must be a path, an open file, a PIL image or an array, not {type(source).__name__}."
        )
    return array_to_rgb(np.asarray(source))


def _whole_content(file: Any) -> bytes:
    """From the start, as Pillow reads it, so that one file can be given twice."""
    try:
        if getattr(file, "seekable", bool)():
            file.seek(0)
        return bytes(file.read())
    except (OSError, ValueError, TypeError) as error:
        raise FrameError(f'Cannot read the open file ({error}). Open it with mode "rb", or give its path.') from error


def parse_box(value: Any) -> Box:
    """A box in pixels from four numbers, or from text such as `10,20,110,220` or `[10 20 110 220]`."""
    if "%" in str(value):
        raise CdelibError(f"The box {value!r} is in percent. Give xmin, ymin, xmax, ymax in pixels.")
    try:
        parts = _box_parts(value) if isinstance(value, str) else list(value)
        xmin, ymin, xmax, ymax = box = _numbers(parts)
    except CdelibError:
        raise
    except (TypeError, ValueError):
        box = [math.nan]
    if not all(map(math.isfinite, box)):
        raise CdelibError(f"The box {value!r} is not four numbers. Give xmin, ymin, xmax, ymax in pixels.")
    if xmax <= xmin or ymax <= ymin:
        raise CdelibError(
            f"The box {_written(box)} has no area. Give its corners xmin, ymin, xmax, ymax, not a width and a height."
        )
    if xmax <= 1 and ymax <= 1 and any(corner % 1 for corner in box):
        raise CdelibError(f"The box {_written(box)} looks like fractions of the image. Give it in pixels.")
    return (xmin, ymin, xmax, ymax)


def _box_parts(text: str) -> list[str]:
    # What Python prints around the numbers of a tuple, an array or a tensor.
    text = re.sub(r",\s*(?:dtype|device)=[^,)]+|[A-Za-z_][\w.]*\(|[][()]", "", text).strip()
    spaced = re.split(r"[;\s]+", text)  # leaves decimal commas in place
    return [part.rstrip(",") for part in spaced] if len(spaced) == 4 else re.split(r"\s*,\s*", text)


def _numbers(parts: list[Any]) -> list[float]:
    """Text may have a decimal comma or a mark after the thousands. The other corners tell which it is."""
    texts = {
        at: re.sub(r"(?<=\d)[ '’](?=\d{3})", "", unicodedata.normalize("NFKC", part).strip()).replace("−", "-")
        for at, part in enumerate(parts)
        if isinstance(part, str)
    }
    clear = [text for text in texts.values() if not _THOUSANDS.fullmatch(text)]
    decimal_marks = {marks[-1] for text in clear if (marks := re.findall("[.,]", text))}
    for at, text in texts.items():
        if _THOUSANDS.fullmatch(text) and text[1] == "." and not decimal_marks:
            raise CdelibError(f"The box's corner {text} is unclear. Write {text.replace('.', '')} or {text}0.")
        if (_THOUSANDS.fullmatch(text) and text[1] not in decimal_marks) or {",", "."} <= set(text):
            text = re.sub("[.,]", "", text, count=1)
        texts[at] = text.replace(",", ".")
    return [float(texts.get(at, part)) for at, part in enumerate(parts)]


def _written(box: Box | list[float]) -> str:
    return f"({', '.join(f'{corner:g}' for corner in box)})"


def box_region(box: Box, width: int, height: int) -> Box:
    """A pixel box as fractions of the image's width and height, so that it serves a frame of any size."""
    left, right = (min(max(x / width, 0.0), 1.0) for x in (box[0], box[2]))
    top, bottom = (min(max(y / height, 0.0), 1.0) for y in (box[1], box[3]))
    if right <= left or bottom <= top:
        raise CdelibError(
            f"The box {_written(box)} lies outside the {width}×{height} image. "
            "Give it in pixels of the upright before image."
        )
    return (left, top, right, bottom)


def view(image: Image.Image, size: tuple[int, int], region: Box | None = None, bilinear: bool = False) -> np.ndarray:
    """The whole image, or its `region` (fractions), stretched to `size` (height, width): uint8 [H, W, 3]."""
    return _resized(image, size, region, Image.Resampling.BILINEAR if bilinear else Image.Resampling.BICUBIC)


def mask_view(frame: Frame, size: tuple[int, int], region: Box | None = None, bilinear: bool = False) -> np.ndarray:
    """How much of each pixel of `view` the mask covers, from 0 to 255: uint8 [H, W]."""
    mask = Image.fromarray(covered(read_stored(frame)).astype(np.uint8) * 255)
    return _resized(mask, size, region, Image.Resampling.BILINEAR if bilinear else Image.Resampling.BOX)


def _resized(image: Image.Image, size: tuple[int, int], region: Box | None, resample: Image.Resampling) -> np.ndarray:
    if region is not None:
        left, right = _span(region[0], region[2], image.width)
        top, bottom = _span(region[1], region[3], image.height)
        image = image.crop((left, top, right, bottom))
    return np.array(image.resize((size[1], size[0]), resample))


def _span(start: float, stop: float, length: int) -> tuple[int, int]:
    first = min(round(start * length), length - 1)
    return first, max(round(stop * length), first + 1)
