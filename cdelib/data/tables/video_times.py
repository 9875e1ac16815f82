"""The `start` and `stop` cells of a video table, as frame numbers or times."""

import re
from pathlib import Path

import pandas as pd

from cdelib.data.media.frames import Frame
from cdelib.data.media.video import LAST
from cdelib.data.tables.labels import cells_of
from cdelib.messages import CdelibError

Moment = int | float  # a frame's number, or seconds

_DECIMAL = r"(?:\d{1,9}(?:[.,]\d*)?|\.\d+)"
_ENDS = {"first": 0, "last": LAST, "end": LAST}
_FORMS = "Write a frame number (120), seconds (4.5s) or a clock time (0:04.5)."


def video_frame(path: Path, written: str, moment: Moment) -> Frame:
    if isinstance(moment, float):
        return Frame(path, f"{written}#t={moment:.10g}", seconds=moment)
    return Frame(path, f"{written}#{'last' if moment == LAST else f'frame={moment}'}", number=moment)


def read_moments(table: pd.DataFrame, where: str) -> dict[int, tuple[Moment, Moment]]:
    """Each row's start and stop. Empty cells mean the first and the last frame."""
    starts, stops = _cells(table, "start"), _cells(table, "stop")
    decimals = [cell for column, cell in starts + stops if "_" not in column and _is_decimal(cell)]
    # pandas writes the frame 2 as 2.0, and a spreadsheet writes 2.0 seconds as 2.
    all_whole = all(re.fullmatch(r"\d+[.,]0*", cell) for cell in decimals)
    moments = {}
    for row, *written in zip(table.index, starts, stops, strict=True):
        in_seconds = not all_whole and any(_is_decimal(cell) for _, cell in written)
        ends = []
        for (column, cell), default in zip(written, (0, LAST), strict=True):
            unit = column.partition("_")[2] or ("time" if in_seconds else "")
            if not unit and decimals and re.fullmatch(_DECIMAL, cell) and cell.strip("0.,"):
                raise CdelibError(
                    f"{where}, row {row}: {column} {cell!r} could be a frame or seconds. Name the columns "
                    "start_frame and stop_frame if they are frames, or start_time and stop_time if they are seconds."
                )
            moment = _parse(cell.lower(), unit) if cell else default
            if moment is None:
                raise CdelibError(f"{where}, row {row}: cannot read {column} {cell!r}. {_FORMS}")
            ends.append(moment)
        start, stop = ends
        if type(start) is type(stop) and 0 <= stop < start:
            raise CdelibError(f"{where}, row {row}: stop {written[1][1]} precedes start {written[0][1]}. Swap them.")
        moments[row] = (start, stop)
    return moments


def time_columns(table: pd.DataFrame, end: str) -> list[str]:
    return [name for name in (end, f"{end}_frame", f"{end}_time") if name in table]


def _cells(table: pd.DataFrame, end: str) -> list[tuple[str, str]]:
    """For each row, the first column for a `start` or a `stop` that is filled in, and its cell."""
    names = time_columns(table, end) or [end]
    rows = zip(*(cells_of(table, name) for name in names), strict=True)
    return [max(zip(names, row, strict=True), key=lambda named: bool(named[1])) for row in rows]


def _is_decimal(cell: str) -> bool:
    return bool(re.fullmatch(_DECIMAL, cell)) and not cell.isdecimal()


def _parse(cell: str, unit: str) -> Moment | None:
    if cell in _ENDS or cell == "-1":
        return _ENDS.get(cell, LAST)
    if unit == "frame":
        whole = re.fullmatch(r"(\d{1,9})(?:[.,]0{0,2}|\s*f)?", cell)
        return int(whole[1]) if whole else None
    if frame := re.fullmatch(r"(\d{1,9})\s*f", cell):
        return int(frame[1])
    if not unit and re.fullmatch(r"\d{1,9}", cell):
        return int(cell)
    return parse_seconds(cell)


def parse_seconds(cell: str) -> float | None:
    """`4.5`, `4,5 s`, `1:04.5` or `0:01:04.5`, and pandas' `0 days 00:01:04.5`."""
    cell = cell.removeprefix("0 days ")
    clock = re.fullmatch(rf"(?:(?:(\d{{1,4}}):)?(\d{{1,4}}):)?({_DECIMAL})\s*(?:s|secs?|seconds?)?", cell)
    if clock is None:
        return None
    return round(3600 * int(clock[1] or 0) + 60 * int(clock[2] or 0) + float(clock[3].replace(",", ".")), 6)
