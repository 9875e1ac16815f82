"""From a table of text to Pairs: its columns, paths, boxes and masks."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cdelib.data.media.frames import Frame
from cdelib.data.media.video import LAST
from cdelib.data.media.views import Box, parse_box
from cdelib.data.pairs import Pairs
from cdelib.data.problems import add_note
from cdelib.data.tables.labels import stripped
from cdelib.data.tables.other_columns import CORNERS, VIDEO_ALIASES, corner_aliases, note_unread, refuse_percent
from cdelib.data.tables.paths import PathFinder
from cdelib.data.tables.reading import column_key
from cdelib.data.tables.video_times import doubt_about_units, read_moments, time_columns, video_frame
from cdelib.messages import CdelibError, did_you_mean, listed

COLUMNS = (
    *("before", "after", "action", "object", "group", "split"),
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


def pairs_from_table(table: pd.DataFrame, root: Path, name: str, where: str) -> Pairs:
    refuse_percent(table, where)
    table = with_proper_names(table, where, COLUMNS, ALIASES | corner_aliases(table))
    if "video" in table:
        table = with_proper_names(table, where, COLUMNS, VIDEO_ALIASES)
    _require_pictures(table, where)
    finder = PathFinder(root)
    before, after = _frames(table, finder, where)
    boxes, box_faults = _boxes(table, where)
    read = {name for name in COLUMNS if not name.startswith(("start", "stop"))}.union(time_columns(table))
    note_unread(table, where, read, videos="video" in table, boxes=bool(boxes))
    return Pairs(
        table,
        name,
        before,
        after,
        boxes=boxes,
        masks=_masks(table, finder),
        crop=boxes is not None,
        box_faults=box_faults,
    )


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


def cells_of(table: pd.DataFrame, column: str) -> list[str]:
    return [stripped(cell) for cell in table[column].tolist()] if column in table else [""] * len(table)


def _frames(table: pd.DataFrame, finder: PathFinder, where: str) -> tuple[list[Frame], list[Frame]]:
    videos, befores, afters = (cells_of(table, column) for column in ("video", "before", "after"))
    filmed = [bool(video) and not (b or a) for video, b, a in zip(videos, befores, afters, strict=True)]
    moments = read_moments(table[filmed], where) if any(filmed) else {}
    if moments and (doubt := doubt_about_units(table[filmed], where)):
        add_note(table, "frames-or-seconds", doubt)
    before, after = [], []
    for row, video, first, second in zip(table.index, videos, befores, afters, strict=True):
        if row in moments:
            start, stop = moments[row]
            before.append(video_frame(finder.find(video), video, start))
            after.append(video_frame(finder.find(video), video, stop))
        else:
            before.append(frame_at(first, finder))
            after.append(frame_at(second, finder))
    return before, after


def frame_at(written: str, finder: PathFinder) -> Frame:
    """Also reads back the labels of video frames and tar members, as a run's predictions list them."""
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


def _masks(table: pd.DataFrame, finder: PathFinder) -> list[tuple[Frame, Frame] | None] | None:
    masks: list[tuple[Frame, Frame] | None] = []
    for first, second, both in zip(
        *(cells_of(table, f"{side}mask") for side in ("before_", "after_", "")), strict=True
    ):
        # One mask serves both frames where a row has no other.
        first, second = first or both or second, second or both or first
        masks.append((frame_at(first, finder), frame_at(second, finder)) if first else None)
    return masks if any(masks) else None


def named_frame(written: str) -> Frame:
    """A file, or a video's frame or a tar file's member as a table would name it."""
    path = Path(written).expanduser()
    return Frame(path, written) if "#" not in written or path.exists() else frame_at(written, PathFinder(Path.cwd()))
