"""A contact sheet: pairs side by side, each with a caption."""

import functools
import importlib.util
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from cdelib._util import CdelibError, atomic_write

THUMBNAIL = 160
_GAP, _MARGIN, _LINE = 3, 14, 18

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def contact_sheet(
    items: Sequence[tuple[Image.Image, Image.Image, str]], path: str | PathLike[str], *, columns: int = 4
) -> None:
    """Write (before, after, caption) items as one picture, in the format that the path's suffix names."""
    path = Path(path)
    file_format = Image.registered_extensions().get(path.suffix.lower())
    if file_format not in Image.SAVE:
        raise CdelibError(f"Cannot write a picture as {path.name}. End its name with .png or .jpg.")
    columns = max(1, min(columns, len(items)))
    lines = max((len(caption.splitlines()) for *_, caption in items), default=0)
    pair_width = 2 * THUMBNAIL + _GAP
    # Wide frames need less height, and the captions should stay close to them.
    shapes = [image.height / image.width for *images, _ in items for image in images[:2]]
    height = max(1, round(THUMBNAIL * min(1, max(shapes, default=1))))
    step_x, step_y = pair_width + _MARGIN, height + _GAP + lines * _LINE + _MARGIN
    rows = -(-len(items) // columns)
    sheet = Image.new("RGB", (_MARGIN + columns * step_x, _MARGIN + rows * step_y), "white")
    draw = ImageDraw.Draw(sheet)
    for at, (before, after, caption) in enumerate(items):
        left, top = _MARGIN + at % columns * step_x, _MARGIN + at // columns * step_y
        for image, x in ((before, left), (after, left + THUMBNAIL + _GAP)):
            small = _fitted(image, THUMBNAIL, height)
            sheet.paste(small, (x + (THUMBNAIL - small.width) // 2, top + (height - small.height) // 2))
        for number, line in enumerate(caption.splitlines()):
            place = (left, top + height + _GAP + number * _LINE)
            draw.text(place, _shortened(line, pair_width), fill="black", font=_font())
    with atomic_write(path) as scratch:
        sheet.save(scratch, format=file_format)


def _fitted(image: Image.Image, width: int, height: int) -> Image.Image:
    scale = min(width / image.width, height / image.height)
    return image.convert("RGB").resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def _shortened(line: str, width: int) -> str:
    """Cut from the middle, because a path says most at its two ends."""
    line = line.encode(errors="replace").decode()
    text, keep = line, min(len(line) // 2, 60)
    while keep > 1 and _font().getlength(text) > width:
        keep -= 1
        text = f"{line[:keep]}…{line[-keep:]}"
    return text


@functools.cache
def _font() -> Font:
    """matplotlib's DejaVu Sans covers far more scripts than Pillow's font. Importing matplotlib is slow."""
    package = importlib.util.find_spec("matplotlib")
    if package and package.origin:
        file = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
        if file.is_file():
            return ImageFont.truetype(file, 13)
    return ImageFont.load_default(13)
