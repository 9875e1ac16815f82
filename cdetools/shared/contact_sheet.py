"""A contact sheet: pairs side by side, each with a caption."""

import io
import textwrap
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from cdelib.files import atomic_write
from cdetools.shared.fonts import drawable

THUMBNAIL = 160
_GAP, _MARGIN, _LINE, _COLUMNS = 3, 14, 18, 4
_PAIR_WIDTH = 2 * THUMBNAIL + _GAP
_LETTERS_IN_A_LINE, _LONGEST_TEXT = 44, 120

# Before, after, and a caption of one text or of several, each of which starts a line.
Item = tuple[Image.Image, Image.Image, str | Sequence[str]]


def contact_sheet(items: Sequence[Item], path: str | PathLike[str]) -> None:
    with atomic_write(Path(path)) as scratch:
        scratch.write_bytes(sheet_png(items))


def sheet_png(items: Sequence[Item]) -> bytes:
    captions = [[caption] if isinstance(caption, str) else caption for *_, caption in items]
    texts = drawable((text for caption in captions for text in caption), _LONGEST_TEXT)
    wrapped = [[line for text in caption for line in _lines(*texts[text])] for caption in captions]
    columns = max(1, min(_COLUMNS, len(items)))
    # Wide frames need less height, and the captions should stay close to them.
    shapes = [image.height / image.width for item in items for image in item[:2]]
    height = max(1, round(THUMBNAIL * min(1, max(shapes, default=1))))
    step_x, step_y = _PAIR_WIDTH + _MARGIN, height + _GAP + max(map(len, wrapped), default=0) * _LINE + _MARGIN
    rows = -(-len(items) // columns)
    sheet = Image.new("RGB", (_MARGIN + columns * step_x, _MARGIN + rows * step_y), "white")
    draw = ImageDraw.Draw(sheet)
    for at, (before, after, _) in enumerate(items):
        left, top = _MARGIN + at % columns * step_x, _MARGIN + at // columns * step_y
        for image, x in ((before, left), (after, left + THUMBNAIL + _GAP)):
            small = fitted(image, height)
            sheet.paste(small, (x + (THUMBNAIL - small.width) // 2, top + (height - small.height) // 2))
        for number, (line, font) in enumerate(wrapped[at]):
            draw.text((left, top + height + _GAP + number * _LINE), line, fill="black", font=font)
    # Photographs have few exact repeats, and the default compression spends most of its time looking for them.
    sheet.save(content := io.BytesIO(), format="PNG", compress_type=zlib.Z_RLE)
    return content.getvalue()


def fitted(image: Image.Image, height: int = THUMBNAIL) -> Image.Image:
    scale = min(THUMBNAIL / image.width, height / image.height)
    return image.convert("RGB").resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def _lines(text: str, font_file: str) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """The text, wrapped to the width of a pair."""
    font = ImageFont.truetype(font_file, 13)
    tries = (textwrap.wrap(text, letters) for letters in range(_LETTERS_IN_A_LINE, 0, -2))
    lines = next(lines for lines in tries if all(font.getlength(line) <= _PAIR_WIDTH for line in lines))
    return [(line, font) for line in lines]
