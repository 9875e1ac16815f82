"""Times and boxes under other tools' names: read where the name is clear, and otherwise refused."""

import re
from collections.abc import Collection
from itertools import islice, pairwise

import pandas as pd

from cdelib.data.tables.labels import words_in
from cdelib.data.tables.reading import column_key
from cdelib.data.tables.video_times import parse_seconds, time_columns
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
    r"\b[tf]?(start|begin|stop|end|from|to|onset|offset|timestamp|timecode|time|frame|sec|second|ms|msec|duration"
    r"|segment|interval|span|range|window|pts|tc|in|out|t|min|max)(s|time|frame|sec|ms)?\b"
)
_BOX = re.compile(
    r"\b(b?box(es)?|boundingbox|bb|bndbox|roi|rect(angle)?|crop|region|coord(inate)?s|points|polygon|xyxy|xywh"
    r"|(min|max|tl|br|c)?[xy](min|max|tl|br|c|center|centre)?|left|top|right|bottom)\b"
)
_SIZE = re.compile(r"\b(w|h|width|height)\b")
_FOUR_NUMBERS = re.compile(r"[\[(]*(\d+\.?\d*[\s,;\[\]()]+){3}\d+\.?\d*[\])]*$")
# A number or a list that holds some, but no date and no file's name.
_NUMBERS = re.compile(r"(?!\d{4}-\d\d-|.*\.[A-Za-z]\w{2,3}$)(-?\.?|[\w.]*[\[({].*)\d", re.DOTALL)


def corner_aliases(table: pd.DataFrame) -> dict[str, str]:
    keys = set(map(column_key, table.columns))
    usable = [names for names in _CORNER_SETS if keys >= set(names) and not keys & {"box", *CORNERS}]
    return dict(zip(usable[0], CORNERS, strict=True)) if usable else {}


def refuse_unread_times(table: pd.DataFrame, where: str, read: Collection[str]) -> None:
    """A table of videos that lacks a start or a stop may have it under another name."""
    lacking = [end for end in ("start", "stop") if not time_columns(table, end)]
    numeric = _numeric_columns(table, read) if lacking else {}
    found = [name for name in numeric if len(lacking) == 1 or _TIME.search(" ".join(words_in(name)))]
    for both in pairwise(numeric):  # whatever their names, the first of two times is the earlier
        ends = [(parse_seconds(start), parse_seconds(stop)) for start, stop in table[list(both)][:100].to_numpy()]
        if (earlier := [start < stop for start, stop in ends if start is not None and stop]) and all(earlier):
            found += both
    if found:
        raise CdelibError(
            f"{where}: {listed([*map(repr, dict.fromkeys(found))])} may give times, but cdelib does not read that "
            "name. Name the columns start_time and stop_time (seconds), or start_frame and stop_frame. To use the "
            f"videos' own ends, add an empty column {' and another, '.join(lacking)}."
        )


def refuse_unread_box(table: pd.DataFrame, where: str, read: Collection[str], remedy: str) -> None:
    """Refuse columns that hold four numbers, in one cell or under the names of corners and sizes."""
    numeric = _numeric_columns(table, read)
    found = [n for n, cell in numeric.items() if _BOX.search(" ".join(words_in(n))) or _FOUR_NUMBERS.match(cell)]
    found += [name for name in numeric if found and name not in found and _SIZE.search(" ".join(words_in(name)))]
    if sum(len(re.findall(r"\d+\.?\d*", numeric[name])) for name in found) >= 4:
        raise CdelibError(f"{where}: {listed([*map(repr, found)])} may give a box. {remedy}")


def _numeric_columns(table: pd.DataFrame, read: Collection[str]) -> dict[str, str]:
    """The unread columns that hold numbers near their top, each with the first such cell."""
    tops = {name: islice(filter(None, map(str.strip, table[name])), 100) for name in table.columns if name not in read}
    return {name: cell for name, top in tops.items() if (cell := next(filter(_NUMBERS.match, top), None))}
