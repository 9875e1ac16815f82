"""From a table of text to Pairs: its columns, paths, boxes and masks."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cdelib.data.media.faults import FrameError
from cdelib.data.media.frames import Frame, read_stored
from cdelib.data.media.video import LAST
from cdelib.data.media.views import Box, parse_box
from cdelib.data.pairs import Pairs
from cdelib.data.tables import other_columns
from cdelib.data.tables.labels import cells_of
from cdelib.data.tables.other_columns import CORNERS
from cdelib.data.tables.paths import PathFinder
from cdelib.data.tables.reading import column_key
from cdelib.data.tables.video_times import read_moments, video_frame
from cdelib.messages import CdelibError, did_you_mean, listed

COLUMNS = (
    *("before", "after", "action", "object", "group", "split", "white_level"),
    *("box", *CORNERS, "mask", "before_mask", "after_mask"),
    *("video", "start", "stop", "start_frame", "stop_frame", "start_time", "stop_time"),
)
# Each is used only where the proper name is absent.
ALIASES = {
    **{
        alias: side
        for side in ("before", "after", "video")
        for word in ("image", "img", "photo", "path", "file")
        for alias in (side + word, word + side)
    },
    "maskbefore": "before_mask",
    "maskafter": "after_mask",
}
_WHICH_FORM = (
    "Which form is it in? Name the corners xmin, ymin, xmax and ymax, in pixels, or put all four in a column box. "
    "Convert x, y, width and height, as in COCO, to those. To use whole pictures, add an empty column box."
)


def pairs_from_table(table: pd.DataFrame, root: Path, name: str, where: str) -> Pairs:
    written = table.columns
    table = with_proper_names(table, where, COLUMNS, ALIASES | other_columns.corner_aliases(table))
    for given, proper in zip(written, table.columns, strict=True):
        if "%" in given and proper in ("box", *CORNERS):
            raise CdelibError(f"{where}: the column {given!r} is in percent. Convert the box to pixels.")
    if "video" in table:
        table = with_proper_names(table, where, COLUMNS, other_columns.VIDEO_ALIASES)
    _require_pictures(table, where)
    finder = PathFinder(root)
    before, after = _frames(table, finder, where)
    boxes, faults = _boxes(table, where)
    if not table.filter(["box", *CORNERS]).map(lambda cell: "px" in cell).any(axis=None):
        _refuse_percentages(boxes or [], before, where)
    masks = _masks(table, finder)
    return Pairs(table, name, before, after, boxes=boxes, masks=masks, crop=boxes is not None, box_faults=faults)


def with_proper_names(
    table: pd.DataFrame, where: str, columns: Sequence[str], aliases: Mapping[str, str]
) -> pd.DataFrame:
    proper = {column_key(name): name for name in columns}
    written_as: dict[str, str] = {}
    for written in table.columns:
        name = proper.get(column_key(re.sub(r" \(\d+\)$", "", written)))  # read_table numbers repeated names
        if name in written_as and not table[written].equals(table[written_as[name]]):
            raise CdelibError(f"{where} has two columns named {name!r}. Rename or remove one.")
        if name:
            written_as.setdefault(name, written)
    for written in table.columns:
        if name := aliases.get(column_key(written)):
            written_as.setdefault(name, written)
    return table.rename(columns={written: name for name, written in written_as.items()})


def _require_pictures(table: pd.DataFrame, where: str) -> None:
    missing = [side for side in ("before", "after") if side not in table]
    if missing and "video" not in table:
        others = [name for name in table.columns if name not in COLUMNS]
        hint = did_you_mean(missing[0], others).replace("Did you mean", f"Is {missing[0]!r} the column")
        raise CdelibError(
            f"{where} has no column {' or '.join(map(repr, missing))}. Its header reads: "
            f"{listed(list(table.columns))}.{hint} A pair table starts with a header that names the columns "
            "before, after and action, or video and action."
        )
    if table.empty:
        raise CdelibError(f"{where} has a header but no pairs. Add a row for each pair.")


def _frames(table: pd.DataFrame, finder: PathFinder, where: str) -> tuple[list[Frame], list[Frame]]:
    videos, befores, afters = (cells_of(table, column) for column in ("video", "before", "after"))
    filmed = [bool(video) and not (b or a) for video, b, a in zip(videos, befores, afters, strict=True)]
    if any(filmed):
        other_columns.refuse_unread_times(table[filmed], where, COLUMNS)
    moments = read_moments(table[filmed], where)
    before, after, whites = [], [], cells_of(table, "white_level")
    for row, video, first, second, white in zip(table.index, videos, befores, afters, whites, strict=True):
        if row in moments:
            start, stop = moments[row]
            before.append(video_frame(finder.find(video), video, start))
            after.append(video_frame(finder.find(video), video, stop))
        else:
            before.append(frame_at(first, finder, white))
            after.append(frame_at(second, finder, white))
    return before, after


def frame_at(written: str, finder: PathFinder, white: str = "") -> Frame:
    """Also reads back the labels of video frames, tar members and stated scales, as a run's predictions list them."""
    file, _, stated = written.partition("#white_level=")
    if file and (white := stated or white):
        if not re.fullmatch(r"[1-9]\d*([.,]\d\d?)?|0[.,]0*[1-9]\d*", white):
            raise CdelibError(f"The white_level of {file} is {white!r}. Give a number above 0, such as 1023.")
        return replace(
            frame_at(file, finder), label=f"{file}#white_level={white}", white=float(white.replace(",", "."))
        )
    path = finder.find(written)
    file, _, part = written.rpartition("#")
    if not file or path.is_file():
        return Frame(path, written)
    if file.lower().endswith(".tar"):
        return Frame(finder.find(file), written, member=part)
    if moment := re.fullmatch(r"last|frame=(\d{1,9})|t=(\d{1,9}(?:\.\d+)?)", part):
        return video_frame(finder.find(file), file, float(moment[2]) if moment[2] else int(moment[1] or LAST))
    return Frame(path, written)


def _boxes(table: pd.DataFrame, where: str) -> tuple[list[Box | None] | None, dict[int, str]]:
    absent = [corner for corner in CORNERS if corner not in table]
    if 0 < len(absent) < len(CORNERS):
        raise CdelibError(f"{where} has only part of a box. Add the columns {listed(absent)}.")
    if absent and "box" not in table:
        other_columns.refuse_unread_box(table, where, COLUMNS, _WHICH_FORM)
        return None, {}
    corners = zip(*(cells_of(table, corner) for corner in CORNERS), strict=True)
    boxes: list[Box | None] = []
    faults = {}
    for row, four, one in zip(table.index, corners, cells_of(table, "box"), strict=True):
        try:
            boxes.append(parse_box(four) if any(four) else parse_box(one) if one else None)
        except CdelibError as error:
            boxes.append(None)
            faults[row] = str(error)
    return (boxes if faults or any(boxes) else None), faults


def _refuse_percentages(boxes: list[Box | None], frames: list[Frame], where: str) -> None:
    """Boxes in percent all fit into the first 100 pixels, which true ones in larger pictures seldom do."""
    boxed = {box: frame for box, frame in zip(boxes, frames, strict=False) if box}
    corners = [corner for box in boxed for corner in box]
    telling = len(boxed) >= 5 or any(corner % 1 for corner in corners)
    for frame in list(boxed.values())[:5] if max(corners, default=0) <= 100.5 else ():
        with suppress(FrameError):  # the check reports it
            if max(read_stored(frame).size) >= (150 if telling else 300):
                raise CdelibError(
                    f"{where}: no box reaches beyond 100, although {frame.label} does, so they may be in percent. If "
                    "so, convert them to pixels. If they are pixels, write px after any one number, as in 80px."
                )


def _masks(table: pd.DataFrame, finder: PathFinder) -> list[tuple[Frame, Frame] | None] | None:
    masks: list[tuple[Frame, Frame] | None] = []
    for first, second, both in zip(
        *(cells_of(table, f"{side}mask") for side in ("before_", "after_", "")), strict=True
    ):
        # One mask serves both frames where a row has no other.
        first, second = first or both or second, second or both or first
        masks.append((frame_at(first, finder), frame_at(second, finder)) if first else None)
    return masks if any(masks) else None
