"""The `start` and `stop` cells of a video table, as frame numbers or times."""

import re
from pathlib import Path

import pandas as pd

from cdelib.data.media.frames import Frame
from cdelib.data.media.video import LAST
from cdelib.data.tables.labels import stripped
from cdelib.messages import CdelibError

Moment = int | float  # a frame's number, or seconds

_DECIMAL = r"(?:\d{1,9}(?:[.,]\d*)?|\.\d+)"
_ENDS = {"first": 0, "last": LAST, "end": LAST}
_FORMS = "Write a frame number (120), seconds (4.5s) or a clock time (0:04.5)."


def video_frame(path: Path, written: str, moment: Moment) -> Frame:
    if isinstance(moment, float):
        return Frame(path, f"{written}#t={moment:.10g}", seconds=moment)
    return Frame(path, f"{written}#{'last' if moment == LAST else f'frame={moment}'}", number=moment)


def time_columns(table: pd.DataFrame) -> list[str]:
    return [_column(table, end) for end in ("start", "stop")]


def doubt_about_units(table: pd.DataFrame, where: str) -> str | None:
    """pandas writes frame numbers as 1.0 and 2.0 once a cell is empty."""
    cells = [stripped(cell) for name in ("start", "stop") if name in table for cell in table[name]]
    decimals = [cell for cell in cells if _is_decimal(cell)]
    if not decimals or not all(re.fullmatch(r"\d+[.,]0*", cell) for cell in decimals):
        return None
    return (
        f"{where}: {decimals[-1]!r} and its like were read as seconds, but all are whole, so they may be frames. "
        "Name the columns start_frame and stop_frame, or start_time and stop_time."
    )


def read_moments(table: pd.DataFrame, where: str) -> dict[int, tuple[Moment, Moment]]:
    """Each row's start and stop. Empty cells mean the first and the last frame."""
    columns = time_columns(table)
    cells = [[stripped(cell) for cell in table[name]] if name in table else [""] * len(table) for name in columns]
    any_decimal = any(_is_decimal(cell) for column in cells for cell in column)
    moments = {}
    for row, *written in zip(table.index, *cells, strict=True):
        decimal = any(map(_is_decimal, written))
        ends = []
        for column, cell, default in zip(columns, written, (0, LAST), strict=True):
            unit = column.partition("_")[2] or ("time" if decimal else "")
            if not unit and any_decimal and cell.isdecimal() and cell.strip("0"):
                # A spreadsheet writes 2.0 seconds as 2, which is also how one writes the frame 2.
                raise CdelibError(
                    f"{where}, row {row}: {column} {cell!r} could be a frame or seconds, because other rows "
                    f"have decimals. Write {cell}s or {cell}f, or name the columns start_time and stop_time."
                )
            moment = _parse(cell.lower(), unit) if cell else default
            if moment is None:
                raise CdelibError(f"{where}, row {row}: cannot read {column} {cell!r}. {_FORMS}")
            ends.append(moment)
        start, stop = ends
        if type(start) is type(stop) and 0 <= stop < start:
            raise CdelibError(f"{where}, row {row}: stop {written[1]} precedes start {written[0]}. Swap them.")
        moments[row] = (start, stop)
    return moments


def _column(table: pd.DataFrame, end: str) -> str:
    return next((name for name in (end, f"{end}_frame", f"{end}_time") if name in table), end)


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
