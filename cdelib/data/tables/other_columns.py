"""Times and boxes under other tools' names: read where the name is clear, and otherwise pointed out."""

import re
from collections.abc import Collection

import pandas as pd

from cdelib.data.problems import add_note
from cdelib.data.tables.labels import words_in
from cdelib.data.tables.reading import column_key
from cdelib.messages import CdelibError, listed

CORNERS = ("xmin", "ymin", "xmax", "ymax")
VIDEO_ALIASES = {
    "end": "stop",
    "endframe": "stop_frame",
    "endtime": "stop_time",
    **{
        f"{written}{time}{unit}": f"{end}_time"
        for written, end in (("start", "start"), ("stop", "stop"), ("end", "stop"))
        for time in ("", "time")
        for unit in ("s", "sec", "secs", "second", "seconds")
    },
}
_CORNER_SETS = (("x1", "y1", "x2", "y2"), ("x0", "y0", "x1", "y1"), ("left", "top", "right", "bottom"))
# Matched against a name's words, joined by spaces.
_TIME = re.compile(
    r"\b(start|begin|stop|end|from|to|onset|offset|timestamp|timecode|time|frame|sec|second|ms|msec|duration|segment"
    r"|clip|pts|tc|in|out|t)(s|time|frame|sec|ms)?\b"
)
_BOX = re.compile(
    r"\b(b?box(es)?|boundingbox|bb|bndbox|roi|rect(angle)?|crop|region|coord(inate)?s|xyxy|xywh|c?[xy]c?"
    r"|[xy](min|max|center|centre)|(min|max)[xy]|left|top|right|bottom)\b"
)
# A number or a list that holds some, but no date and no file's name.
_NUMBERS = re.compile(r"(?!\d{4}-\d\d-|.*\.[A-Za-z]\w{2,3}$)(-?\.?|[\w.]*[\[({].*)\d", re.DOTALL)


def corner_aliases(table: pd.DataFrame) -> dict[str, str]:
    keys = set(map(column_key, table.columns))
    usable = [names for names in _CORNER_SETS if keys >= set(names) and not keys & {"box", *CORNERS}]
    return dict(zip(usable[0], CORNERS, strict=True)) if usable else {}


def refuse_percent(table: pd.DataFrame, where: str) -> None:
    """Punctuation in a column's name is otherwise ignored."""
    for name in table.columns:
        if "%" in name and column_key(name) in ("box", *CORNERS, *corner_aliases(table)):
            raise CdelibError(f"{where}: the column {name!r} is in percent. Convert the box to pixels.")


def note_unread(table: pd.DataFrame, where: str, read: Collection[str], *, videos: bool, boxes: bool) -> None:
    """`videos` and `boxes` tell whether any were read."""
    if videos and (times := [repr(name) for name in _named_like(table, _TIME, read)]):
        add_note(
            table,
            "unread-column",
            f"{where}: {listed(times)} may give times, but cdelib does not read that name. To use it, name the "
            "columns start_time and stop_time (seconds), or start_frame and stop_frame.",
        )
    places = _named_like(table, _BOX, read)
    for name in places:
        if not boxes and column_key(name) in ("bbox", "boundingbox"):
            raise CdelibError(
                f"{where}: which form is the column {name!r}? If it holds xmin, ymin, xmax, ymax in pixels, rename it "
                "to box. If it holds x, y, width, height, as in COCO, convert it to those corners. To use whole "
                "pictures, remove or rename it."
            )
    if places:
        add_note(
            table,
            "unread-column",
            f"{where}: {listed([repr(name) for name in places])} may give a box, but cdelib does not read that name. "
            "To crop to it, name the columns xmin, ymin, xmax and ymax, in pixels.",
        )


def note_uncropped(table: pd.DataFrame, where: str) -> None:
    if places := [repr(name) for name in _named_like(table, _BOX)]:
        text = f"{where}: {listed(places)} may give a box, but single images are used whole. Crop the files first."
        add_note(table, "unread-column", text)


def _named_like(table: pd.DataFrame, pattern: re.Pattern[str], read: Collection[str] = ()) -> list[str]:
    """The unread columns with such a name that hold numbers."""
    alike = [name for name in table.columns if name not in read and pattern.search(" ".join(words_in(name)))]
    return [name for name in alike if any(_NUMBERS.match(cell.strip()) for cell in table[name].tolist())]
